"""Radix selection on a GPU: finds a few order statistics of each long row, without sorting it.

Each step counts the next digit of the keys that share a wanted key's known prefix, and so learns
that key's next byte. Once a part of a row has few such keys left, it copies them aside, and later
steps read only those. Rows that are split into parts take one launch for each step. Other rows take
one launch in all.
"""

from typing import Any, NamedTuple

import numpy as np

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.tile_sort import DIGITS
from karray.kernels.sort.keys import Ordering
from karray.lang import ir
from karray.lang.intrinsics.items import unravel
from karray.lang.values import memory
from karray.lang.values.arrays import atomic
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import select
from karray.launch.arguments import BufferSlot, IndexSlot, ScalarSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div, fit_workgroup
from karray.launch.tuning import Tuning

MOST_RANKS = 16
"""The most ranks of one selection. Each takes a kilobyte of local memory."""
LONGEST_ROW = 2**31 - 1

_IN_FLIGHT, _BAND = 8, 16
_SHORT_PART, _GROUPS_PER_PART = 2**14, 4
# A part sets aside at most one key in this many.
_SHARE_SET_ASIDE = 8
_NOT_SET_ASIDE = -1


class Selection(NamedTuple):
    """The problem of finding the elements of `ranks` ranks in each dense row of real numbers.

    The bindings are the source, its offset, the int64 ranks, the result and an `Ordering`. All rows
    have the same ranks unless `ranks_vary` is set.
    """

    word: ir.DType
    rows: int
    length: int
    ranks: int
    ranks_vary: bool
    large_offsets: bool


class _Rows(NamedTuple):
    source: Any
    offset: Any
    wanted: Any
    result: Any
    ordering: Ordering
    length: Any
    ranks: Any
    wanted_stride: Any
    parts: Any
    span: Any


class _Progress(NamedTuple):
    """The state kept between launches.

    `counts` is indexed by row, step, rank and digit, and the other buffers by part.
    """

    counts: Any
    prefixes: Any
    remaining: Any
    set_aside: Any
    candidates: Any
    capacity: Any


class _Search(NamedTuple):
    """The state of the search, in local memory.

    For each rank, it has the known bytes of the key, the rank among the keys with that prefix, and
    the counts of those keys' next digits.
    """

    prefixes: Any
    remaining: Any
    counts: Any

    @lang.function
    def narrow(self, ranks: Any, shift: Any) -> None:
        """Extend each prefix by the digit at which the running count passes its remaining rank."""
        item, size = lang.local_linear_index(), lang.group_size()
        bands = memory.local_array(MOST_RANKS * _BAND, np.uint32(0))
        sharers = memory.local_array(MOST_RANKS, as_index(0))
        for band in range(item, ranks * _BAND, size):
            total = np.uint32(0)
            for n in range(band, band + _BAND):
                total += self.counts[band * _BAND + (n & (_BAND - 1))]
            bands[band] = total
        for rank in range(item, ranks, size):
            # Ranks with the same prefix share their counts, which the last of them holds.
            for other in range(ranks):
                if self.prefixes[other] == self.prefixes[rank]:
                    sharers[rank] = other
        memory.barrier()
        for rank in range(item, ranks, size):
            band, left = _passing(bands, sharers[rank] * _BAND, self.remaining[rank])
            cell, left = _passing(self.counts, band * _BAND, left)
            word = self.prefixes[rank].dtype
            self.prefixes[rank] |= cast(cell & (DIGITS - 1), word) << cast(shift, word)
            self.remaining[rank] = left
        memory.barrier()

    @lang.function
    def match(self, keys: list[Any], known: Any, ranks: Any) -> list[Any]:
        """For each key, the last rank whose prefix matches the key's `known` bits, or -1."""
        matches = [as_index(-1) for _ in keys]
        for rank in range(ranks):
            prefix, pairs = self.prefixes[rank], zip(keys, matches, strict=True)
            matches = [select(key & known == prefix, rank, match) for key, match in pairs]
        return matches


@lang.function
def _passing(counts: Any, first: Any, rank: Any) -> tuple[Any, Any]:
    """Which of a band of counts contains the element of this rank, and its rank within that."""
    place = first
    while place < first + _BAND - 1 and rank >= counts[place]:
        rank, place = rank - counts[place], place + 1
    return place, rank


@lang.function
def select_ranks(rows: _Rows, progress: _Progress, first_step: Any, stop_step: Any) -> None:
    """Run the steps from `first_step` to `stop_step`.

    Each step uses the counts of the one before, so there is one more step than a key has bytes.
    """
    (task,), item, size = lang.group_index(), lang.local_linear_index(), lang.group_size()
    word, ranks = rows.source.dtype, rows.ranks
    row, part = unravel(task, (None, rows.parts))
    first = rows.offset + row * rows.length + part * rows.span
    search = _Search(
        memory.local_array(MOST_RANKS, word.type(0)),
        memory.local_array(MOST_RANKS, np.uint32(0)),
        lang.local_array(MOST_RANKS * DIGITS, ir.UINT32),
    )
    found, cells = lang.local_array(1, ir.UINT32), ranks * DIGITS
    for rank in range(item, ranks, size):
        if first_step == 0:
            search.prefixes[rank] = 0
            search.remaining[rank] = rows.wanted[row * rows.wanted_stride + rank]
        else:
            search.prefixes[rank] = progress.prefixes[task * ranks + rank]
            search.remaining[rank] = progress.remaining[task * ranks + rank]
    set_aside = as_index(progress.set_aside[task]) if first_step > 0 else _NOT_SET_ASIDE
    for cell in range(item, cells if first_step > 0 else 0, size):
        search.counts[cell] = progress.counts[(row * word.itemsize + first_step - 1) * cells + cell]
    for step in range(first_step, stop_step):
        unknown = 8 * (word.itemsize - step)
        memory.barrier()
        search.narrow(ranks if step > 0 else 0, unknown)
        for cell in range(item, cells, size):
            search.counts[cell] = 0
        if item == 0:
            found[0] = 0
        memory.barrier()
        count = min(rows.span, rows.length - part * rows.span) if set_aside < 0 else set_aside
        gathers = (set_aside < 0) & (step > 0) & (step < word.itemsize - 1)
        known, own = ~word.type(0) << cast(unknown, word), task * progress.capacity
        for start in range(item, count if unknown > 0 else 0, size * _IN_FLIGHT):
            numbers = [start + n * size for n in range(_IN_FLIGHT)]
            inside = [min(number, count - 1) for number in numbers]
            if set_aside < 0:
                keys = [rows.ordering.distinct_key(rows.source[first + n]) for n in inside]
            else:
                keys = [progress.candidates[own + n] for n in inside]
            for n, key, match in zip(numbers, keys, search.match(keys, known, ranks), strict=True):
                if (n < count) & (match >= 0):
                    digit = as_index(key >> cast(unknown - 8, word)) & (DIGITS - 1)
                    lang.atomic_add(search.counts, match * DIGITS + digit, 1)
                    if gathers:
                        place = as_index(lang.atomic_add(found, 0, 1))
                        if place < progress.capacity:
                            progress.candidates[own + place] = key
        memory.global_barrier()
        if gathers & (as_index(found[0]) <= progress.capacity):
            set_aside = as_index(found[0])
    if stop_step > word.itemsize:
        for rank in range(item, ranks if part == 0 else 0, size):
            rows.result[row * ranks + rank] = rows.ordering.element(search.prefixes[rank])
    else:
        for rank in range(item, ranks, size):
            progress.prefixes[task * ranks + rank] = search.prefixes[rank]
            progress.remaining[task * ranks + rank] = search.remaining[rank]
        if item == 0:
            progress.set_aside[task] = set_aside
        for cell in range(item, cells, size):
            if search.counts[cell] != 0:
                place = (row * word.itemsize + first_step) * cells + cell
                atomic("add", progress.counts, place, search.counts[cell])


def select_begin(counts: Any) -> None:
    counts[lang.index()[0]] = 0


def schedule_selection(selection: Selection, limits: Limits, tuning: Tuning) -> Schedule:
    word, count, length, ranks, ranks_vary, large = selection
    wanted = ceil_div(tuning.saturating_groups, _GROUPS_PER_PART * count)
    span = min(length, _SHORT_PART * ceil_div(length, _SHORT_PART * wanted))
    parts, capacity = ceil_div(length, span), span // _SHARE_SET_ASIDE
    tasks, is_split = count * parts, parts > 1
    ordering = Ordering(*(ScalarSlot(4 + n, word) for n in range(len(Ordering._fields))))
    buffers = BufferSlot(0, word), IndexSlot(1), BufferSlot(2, ir.INT64), BufferSlot(3, word, True)
    sizes = map(Size, (length, ranks, ranks * ranks_vary, parts, span))
    cells, saved = count * word.itemsize * ranks * DIGITS * is_split, tasks * ranks * is_split
    scratch: list[tuple[ir.DType, int]] = [
        (ir.UINT32, cells),
        (word, saved),
        (ir.UINT32, saved),
        (ir.INT32, tasks * is_split),
        (word, tasks * capacity),
    ]
    slots = [BufferSlot(n, x[0], True) for n, x in enumerate(scratch, 4 + len(ordering))]
    given = _Rows(*buffers, ordering, *sizes), _Progress._make([*slots, Size(capacity)])
    size, steps = fit_workgroup(1, limits, tuning), word.itemsize + 1
    requests = [Request(select_begin, (slots[0],), (cells,), cells, cells)]
    for step in range(steps if is_split else 1):
        arguments = *given, Size(step), Size(step + 1 if is_split else steps)
        scale = 2**31 * large, 10 * count * length
        requests.append(
            Request(select_ranks, arguments, (tasks * size,), *scale, (size,), masked=False)
        )
    return Schedule(tuple(requests), tuple(dtype.itemsize * n for dtype, n in scratch))
