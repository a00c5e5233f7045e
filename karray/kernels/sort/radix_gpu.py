"""A radix pass on a GPU, where a workgroup takes a part, in tiles."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray import lang
from karray.kernels.sort.keys import Words
from karray.kernels.sort.radix_pass import DIGITS, Part, Pass, Route, differences, nonzero_bytes
from karray.lang import ir
from karray.lang.intrinsics.collectives import scan_lanes, scan_subgroups
from karray.lang.intrinsics.subgroups import rank
from karray.lang.values import memory
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import primitive, select

PER_ITEM = 8
LOCAL_BYTES_PER_ITEM = 96
"""An item's entries and nibble counters with their gaps, and its share of the tables."""

_NIBBLES = 16
# An entry of a tile has its element's digit from this bit up, and its position below.
_DIGIT_SHIFT = 16


def _tile_keys(sweep: Pass, route: Route, part: Part, places: Sequence[Any]) -> list[Words]:
    """Past the end it reads the last element again, so that no load waits on a branch."""
    elements = sweep.read(route, [np.minimum(place, part.stop - 1) for place in places])
    return [*map(sweep.rows.ordering.key, elements)]


@lang.function
def sort_count_group(sweep: Pass) -> None:
    part, route, rows = sweep.part(lang.group_index()[0]), sweep.counting_route(), sweep.rows
    item, size = lang.local_linear_index(), lang.group_size()
    counts, varying = lang.local_array(DIGITS, ir.UINT32), lang.local_array(1, ir.UINT32)
    for digit in range(item, DIGITS, size):
        counts[digit] = 0
    if item == 0:
        varying[0] = 0
    memory.barrier()
    model, seen = rows.key_at(part.start), rows.blank_key
    for first in range(part.first + item, part.stop if route.runs else 0, size * PER_ITEM):
        places = [first + n * size for n in range(PER_ITEM)]
        for place, key in zip(places, _tile_keys(sweep, route, part, places), strict=True):
            seen = differences(seen, key, model)
            if place < part.stop:
                lang.atomic_add(counts, cast(sweep.digit(key), ir.UINT8), 1)
    if sweep.byte == 0:
        lang.atomic_or(varying, 0, nonzero_bytes(seen))
    memory.barrier()
    for digit in range(item, DIGITS if route.runs else 0, size):
        sweep.counts[sweep.cell(part, digit)] = counts[digit]
    if sweep.byte == 0 and item == 0:
        sweep.report(varying[0])


class _Banked:
    """A local array with a gap after every `run` elements, so that items that each walk a run of
    their own use different banks."""

    def __init__(self, run: int, like: Any) -> None:
        self._shift = run.bit_length() - 1
        self._array = memory.local_array((run + 1) * lang.group_size(), like)

    def __getitem__(self, index: Any) -> Any:
        return as_index(self._array[index + (index >> self._shift)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[index + (index >> self._shift)] = value


@lang.function
def _sort_by_nibble(entries: _Banked, counters: _Banked, shift: Any) -> None:
    """A stable counting sort of a tile. Each item counts a run of it in counters of its own."""
    item, size = rank(), lang.group_size()
    own = [entries[item * PER_ITEM + n] for n in range(PER_ITEM)]
    cells = [(primitive("shr", entry, shift) & (_NIBBLES - 1)) * size + item for entry in own]
    for nibble in lang.unrolled(_NIBBLES):
        counters[nibble * size + item] = 0
    ranks = [_increment(counters, cell) for cell in cells]
    memory.barrier()
    counts = [counters[item * _NIBBLES + n] for n in range(_NIBBLES)]
    counted = sum(counts)
    in_subgroup, total = scan_lanes(operator.add, [counted])
    before = scan_subgroups(operator.add, in_subgroup, total, as_index(0))[0][0] - counted
    for n, count in enumerate(counts):
        counters[item * _NIBBLES + n] = before
        before += count
    memory.barrier()
    for entry, cell, earlier in zip(own, cells, ranks, strict=True):
        entries[counters[cell] + earlier] = entry
    memory.barrier()


def _increment(counters: _Banked, cell: Any) -> Any:
    old = counters[cell]
    counters[cell] = old + 1
    return old


@lang.function
def sort_move_group(sweep: Pass) -> None:
    """A tile's positions are first sorted by their digits in local memory, so that neighbouring
    items write neighbouring places."""
    part, route = sweep.part(lang.group_index()[0]), sweep.route()
    item, size = lang.local_linear_index(), lang.group_size()
    entries, counters = _Banked(PER_ITEM, np.int32(0)), _Banked(_NIBBLES, np.uint16(0))
    # For each digit: its next free place, and that less where its run starts in the sorted tile.
    free, offsets = (memory.local_array(DIGITS, as_index(0)) for _ in range(2))
    for digit in range(item, DIGITS if route.runs else 0, size):
        free[digit] = sweep.first_place(part, digit)
    numbers = [item + n * size for n in range(PER_ITEM)]
    for tile in range(part.first, part.stop if route.runs else 0, size * PER_ITEM):
        count = min(part.stop - tile, size * PER_ITEM)
        keys = _tile_keys(sweep, route, part, [tile + number for number in numbers])
        for number, key in zip(numbers, keys, strict=True):
            # Padding has the last digit, and so stays at the end.
            padded = select(number < count, sweep.digit(key), DIGITS - 1)
            entries[number] = padded << _DIGIT_SHIFT | number
        memory.barrier()
        for shift in range(_DIGIT_SHIFT, _DIGIT_SHIFT + 8, 4):
            _sort_by_nibble(entries, counters, shift)
        for n in range(item, count, size):
            own = entries[n] >> _DIGIT_SHIFT
            if n == 0 or entries[n - 1] >> _DIGIT_SHIFT != own:
                offsets[own] = free[own] - n
        memory.barrier()
        for n in range(item, count, size):
            own, origin = entries[n] >> _DIGIT_SHIFT, tile + (entries[n] & (2**_DIGIT_SHIFT - 1))
            place = offsets[own] + n
            (element,) = sweep.read(route, [origin])
            sweep.write(route, place, element, sweep.column(route, part, origin))
            if n == count - 1 or entries[n + 1] >> _DIGIT_SHIFT != own:
                free[own] = place + 1
        memory.barrier()
