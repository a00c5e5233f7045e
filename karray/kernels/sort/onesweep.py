"""A radix sort that counts all the bytes at once, and then takes one launch for each byte.

The algorithm is from Adinets and Merrill, "Onesweep: a faster least significant digit radix sort
for GPUs". A row's digit counts do not depend on the order of its elements, so they can all be made
first. A tile then lacks only the counts of the tiles before it, and gets them by a decoupled
look-back. Counts are integers, so the result does not depend on how far back it looks.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from karray import lang
from karray.kernels.common.tile_sort import DIGITS
from karray.kernels.sort.keys import Sort
from karray.kernels.sort.radix_gpu import COUNTED_AT_ONCE, move_tile, per_item
from karray.kernels.sort.radix_pass import Part, Pass, Route, differences, nonzero_bytes
from karray.lang import ir
from karray.lang.intrinsics import coherence
from karray.lang.values import memory
from karray.lang.values.arrays import atomic
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import select
from karray.launch.arguments import BufferSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div
from karray.launch.tuning import Tuning

# A note has a count below this bit. The mark above says if it covers the earlier tiles too.
_MARK_SHIFT = 30
LONGEST_ROW = 2**_MARK_SHIFT - 1
_TILE_ALONE, _UP_TO_TILE = 1, 2
# Each part's counts are read again by a single workgroup, so the parts are few and long.
_GROUPS_PER_PART, _LEAST_TILES_PER_PART = 8, 4
# A look-back loads this many notes together. On an H200, a sort of 2**27 float32 took 3.3 ms with
# 1, 3.1 with 2 or 3, and 3.9 with 8.
_WINDOW = 2
# All tiles wait for a row's first, which therefore loads this many parts' counts together.
_PARTS_AHEAD = 8


class Ledger(NamedTuple):
    """What the counting launch leaves for the passes.

    Each row is counted in `parts` parts. For each part, `varying` has a bit for every byte of the
    key that varies. For each part, byte and digit, `below` has the number of elements with a
    smaller digit. `notes` starts as zeros. It has an entry for each tile and digit, and from index
    `tickets` on a ticket counter for each pass.
    """

    varying: Any
    below: Any
    notes: Any
    parts: Any
    tickets: Any
    key_bytes: int

    def cell(self, task: Any, byte: Any, digit: Any) -> Any:
        return (task * self.key_bytes + byte) * DIGITS + digit


@lang.function
def sort_count_bytes(sweep: Pass, ledger: Ledger) -> None:
    (task,), item, size = lang.group_index(), lang.local_linear_index(), lang.group_size()
    part, rows, key_bytes = sweep.part(task), sweep.rows, ledger.key_bytes
    for note in range(
        task * size + item, ledger.tickets + key_bytes, rows.number * sweep.parts * size
    ):
        ledger.notes[note] = 0
    # With a gap after each byte's counts, the items that sum them use different banks.
    counts = lang.local_array((key_bytes, DIGITS + 1), ir.UINT32)
    varying = lang.local_array(1, ir.UINT32)
    for byte in range(key_bytes):
        for digit in range(item, DIGITS, size):
            counts[byte, digit] = 0
    if item == 0:
        varying[0] = 1
    memory.barrier()
    model, seen = rows.key_at(part.start), rows.blank_key
    for first in range(part.first + item, part.stop, size * COUNTED_AT_ONCE):
        places = [first + n * size for n in range(COUNTED_AT_ONCE)]
        keys = [rows.key_at(np.minimum(place, part.stop - 1)) for place in places]
        seen = functools.reduce(lambda bits, key: differences(bits, key, model), keys, seen)
        for byte in range(key_bytes):
            for place, key in zip(places, keys, strict=True):
                if place < part.stop:
                    digit = sweep._replace(byte=as_index(byte)).digit(key)
                    lang.atomic_add(counts, (byte, cast(digit, ir.UINT8)), 1)
    lang.atomic_or(varying, 0, nonzero_bytes(seen))
    memory.barrier()
    for byte in range(item, key_bytes, size):
        below = np.uint32(0)
        for digit in range(DIGITS):
            counts[byte, digit], below = below, below + counts[byte, digit]
    memory.barrier()
    for byte in range(key_bytes):
        for digit in range(item, DIGITS, size):
            ledger.below[ledger.cell(task, byte, digit)] = counts[byte, digit]
    if item == 0:
        ledger.varying[task] = varying[0]


@lang.function
def _look_back(
    sweep: Pass, ledger: Ledger, route: Route, tile: Part, digit: Any, count: Any
) -> Any:
    """The destination of the first of a tile's `count` elements that have this digit."""
    own, before = (tile.row * sweep.parts + tile.number) * DIGITS + digit, as_index(0)
    # A pass leaves its final mark on every note. Consecutive passes use different final marks, so
    # the notes need no clearing between them.
    final = select(route.to_spare, as_index(_UP_TO_TILE + 1), _UP_TO_TILE)
    if tile.number == 0:
        last = (tile.row + 1) * ledger.parts - 1
        for first in range(tile.row * ledger.parts, last + 1, _PARTS_AHEAD):
            for task in [first + n for n in range(_PARTS_AHEAD)]:
                below = ledger.below[ledger.cell(np.minimum(task, last), sweep.byte, digit)]
                before += select(task <= last, as_index(below), 0)
    else:
        coherence.store(ledger.notes, own, _TILE_ALONE << _MARK_SHIFT | count)
        earlier, oldest, is_done = own - DIGITS, own - tile.number * DIGITS, cast(False, ir.BOOL)
        while not is_done:
            window = [np.maximum(earlier - n * DIGITS, oldest) for n in range(_WINDOW)]
            goes_on = cast(True, ir.BOOL)
            for note in [coherence.load(ledger.notes, place) for place in window]:
                mark = as_index(note >> _MARK_SHIFT)
                ends = goes_on & (mark == final)
                goes_on &= mark == _TILE_ALONE
                before += select(goes_on | ends, as_index(note & LONGEST_ROW), 0)
                earlier -= select(goes_on, as_index(DIGITS), 0)
                is_done |= ends
    coherence.store(ledger.notes, own, final << _MARK_SHIFT | (before + count))
    return tile.start + before


@lang.function
def sort_move_onesweep(sweep: Pass, ledger: Ledger) -> None:
    """One pass. Workgroups take tiles in the order of starting, so none waits for a later one."""
    item, size = lang.local_linear_index(), lang.group_size()
    ticket, varying = lang.local_array(1, ir.UINT32), lang.local_array(1, ir.UINT32)
    if item == 0:
        ticket[0] = atomic("add", ledger.notes, ledger.tickets + sweep.byte, cast(1, ir.UINT32))
        varying[0] = 0
    memory.barrier()
    tile, seen = sweep.part(as_index(ticket[0])), np.uint32(0)
    for number in range(item, ledger.parts, size):
        seen |= ledger.varying[tile.row * ledger.parts + number]
    # Most items would only repeat the first item's bits, so they skip the atomic.
    if item == 0 or seen & ~ledger.varying[tile.row * ledger.parts]:
        lang.atomic_or(varying, 0, seen)
    memory.barrier()
    route = sweep.route(varying[0])
    if route.runs:
        claim = functools.partial(_look_back, sweep, ledger, route, tile)
        move_tile(sweep, route, tile, tile.first, claim)


def schedule_passes(sort: Sort, sweep: Pass, slot: int, size: int, tuning: Tuning) -> Schedule:
    """The launches of the sort. Its scratch buffers take the slots from `slot` on."""
    tile = size * per_item(sort.itemsize)
    tiles = ceil_div(sort.length, tile)
    wanted = ceil_div(tuning.saturating_groups, _GROUPS_PER_PART * sort.rows)
    span = tile * max(_LEAST_TILES_PER_PART, ceil_div(tiles, wanted))
    parts, notes = ceil_div(sort.length, span), sort.rows * tiles * DIGITS
    tasks = sort.rows * parts
    scratch: list[tuple[ir.DType, int]] = [
        (ir.UINT16, tasks),
        (ir.UINT32, tasks * sort.itemsize * DIGITS),
        (ir.UINT32, notes + sort.itemsize),
    ]
    varying, below, noted = (BufferSlot(n, x[0], True) for n, x in enumerate(scratch, slot))
    ledger = Ledger(varying, below, noted, Size(parts), Size(notes), sort.itemsize)
    options: dict[str, Any] = sort.scale(20) | {"workgroup": (size,), "masked": False}
    options["largest_offset"] = max(options["largest_offset"], *(2 * n for _, n in scratch))
    counting = sweep.over(0, parts, span), ledger
    requests = [Request(sort_count_bytes, counting, (tasks * size,), **options)]
    for byte in range(sort.itemsize):
        given = sweep.over(byte, tiles, tile), ledger
        requests.append(Request(sort_move_onesweep, given, (sort.rows * tiles * size,), **options))
    return Schedule(tuple(requests), tuple(dtype.itemsize * n for dtype, n in scratch))
