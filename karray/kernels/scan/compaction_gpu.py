"""Compaction on a GPU, in two launches. A workgroup takes the same part of the mask in both.

The first launch counts each part and saves the flags as bits, so a computed mask is never stored as
bytes. There are so few parts that the host adds their counts to get the result's shape, and each
workgroup adds up the counts of the parts before its own. So no launch has to scan the counts, and
no workgroup waits for another.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import axes_of
from karray.kernels.common.fused import scale_of
from karray.kernels.common.lines import Line
from karray.kernels.common.lookups import Lookup, Table
from karray.kernels.common.packs import aligned, pack_length
from karray.kernels.common.problem import Problem
from karray.lang import ir
from karray.lang.intrinsics import collectives
from karray.lang.intrinsics.items import unravel
from karray.lang.values import memory
from karray.lang.values.convert import as_index, cast
from karray.launch.arguments import BufferSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div, fit_workgroup
from karray.launch.tuning import Tuning

# An item takes one word of flags at a time.
_WORD = 32
_LARGEST_GROUP = 256
_LOCAL_BYTES_PER_ITEM = 2 * (_WORD + 1) + 24
_STAGED_PER_ITEM = 8
# Every workgroup reads the counts of all earlier parts, so the parts fill the device only once.
_GROUPS_PER_PART = 4
# How many elements an item loads before it stores any, and the highest cost at which it does so.
_IN_FLIGHT, _CHEAP_ELEMENT = 4, 32


class Parts(NamedTuple):
    """How a mask is divided. Its census is an int64 count for each part, followed by the bits."""

    number: int
    span: int
    words: int

    @classmethod
    def of(cls, length: int, tuning: Tuning) -> "Parts":
        tile, most = _WORD * _LARGEST_GROUP, ceil_div(tuning.saturating_groups, _GROUPS_PER_PART)
        span = tile * ceil_div(length, tile * most)
        return cls(ceil_div(length, span), span, ceil_div(length, _WORD))

    @property
    def census_length(self) -> int:
        return self.number + ceil_div(self.words, 2)

    @property
    def first_bit(self) -> int:
        return 64 * self.number


def _flag(census: Table, bit: Any) -> Any:
    return census.at(bit >> 5) >> cast(bit & 31, ir.UINT32) & 1 != 0


FLAG = Lookup("flag", 6, _flag)
"""The operation that reads one bit of a census, which it treats as an array of uint32."""


class _Census(NamedTuple):
    counts: Any
    words: Any
    parts: Any
    span: Any
    length: Any

    @classmethod
    def at(cls, slot: int, parts: Parts, length: int, writable: bool) -> "_Census":
        counts, words = (BufferSlot(slot, dtype, writable) for dtype in (ir.INT64, ir.UINT32))
        return cls(counts, words, Size(parts.number), Size(parts.span), Size(length))

    def bounds(self, part: Any) -> tuple[Any, Any]:
        return part * self.span, np.minimum((part + 1) * self.span, self.length)

    def word_of(self, position: Any) -> Any:
        return 2 * self.parts + (position >> 5)


def _ones(word: Any) -> Any:
    return as_index(np.bitwise_count(word))


@lang.function
def count_group(mask: Line, census: _Census) -> None:
    (part,), item, size = lang.group_index(), lang.local_linear_index(), lang.group_size()
    words, count = lang.local_array(size, ir.UINT32), as_index(0)
    start, stop = census.bounds(part)
    for first in range(start, stop, size * _WORD):
        words[item] = 0
        memory.barrier()

        def note(position: Any, values: list[Any], first: Any = first) -> None:
            bits = sum([cast(value, ir.UINT32) << n for n, value in enumerate(values)])
            lang.atomic_or(words, (position - first) >> 5, bits << cast(position & 31, ir.UINT32))

        mask.visit(first, min(first + size * _WORD, stop), note)
        memory.barrier()
        if first + item * _WORD < stop:
            census.words[census.word_of(first) + item] = word = words[item]
            count += _ones(word)
    total = collectives.group_reduce(operator.add, count, as_index(0))
    if item == 0:
        census.counts[part] = total


class _Tile(NamedTuple):
    """One tile of the mask, from `first` to `stop`. Its packed rows start at `packed`.

    In local memory, `words` has each item's word of flags, and `places` the number of true flags
    before each word. The last element of `places` is the tile's total.
    """

    first: Any
    stop: Any
    packed: Any
    words: Any
    places: Any


class _Banked:
    """A local array with one element of padding after every `run`.

    Items that each step through a run of their own then have no bank conflicts.
    """

    def __init__(self, run: int, like: Any) -> None:
        self._shift = run.bit_length() - 1
        self._array = memory.local_array((run + 1) * lang.group_size(), like)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index + (index >> self._shift)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[index + (index >> self._shift)] = value


@lang.function
def _move_listed(tile: _Tile, rows: Any, share: Any, shares: Any, in_flight: int) -> None:
    """List the true positions, and then share the elements of their rows among the items."""
    item, size, kept = lang.local_linear_index(), lang.group_size(), _Banked(_WORD, np.uint16(0))
    word, place = tile.words[item], tile.places[item]
    while word != 0:
        kept[place] = item * _WORD + _ones(~word & (word - 1))
        place, word = place + 1, word & (word - 1)
    memory.barrier()
    width = 1 if rows.width is None else rows.width
    count = tile.places[size] * width
    for element in range(share * size * in_flight + item, count, shares * size * in_flight):
        numbers = [element + n * size for n in range(in_flight)]
        cells = [unravel(min(number, count - 1), (None, width)) for number in numbers]
        moves = [(tile.first + as_index(kept[n]), tile.packed + n, column) for n, column in cells]
        values = [rows.take(*move) for move in moves]
        for number, move, value in zip(numbers, moves, values, strict=True):
            if number < count:
                rows.put(*move, value)


@lang.function
def _move_streamed(tile: _Tile, rows: Any, pack: int) -> None:
    """Compact a 1-D array through local memory, loading each pack that has a true flag.

    Only the selected elements are computed, since a user's function may be unsafe on the others.
    """
    item, size, source = lang.local_linear_index(), lang.group_size(), rows.source
    step = max(_STAGED_PER_ITEM * size, _WORD)
    staged = memory.local_array(step, rows.target.dtype.type(0))
    for start in range(0, tile.stop - tile.first, step):
        before = tile.places[start >> 5]
        for offset in range(start + item * pack, start + step, size * pack):
            word, bit = tile.words[offset >> 5], cast(offset & 31, ir.UINT32)
            flags, position = word >> bit & (2**pack - 1), tile.first + offset
            if flags != 0:
                if aligned(source.reads, (0,), pack) and position + pack <= tile.stop:
                    packs = [each.read_pack((position,), pack) for each in source.reads]
                else:
                    inside = [(min(position + n, tile.stop - 1),) for n in range(pack)]
                    packs = [[each.read(at) for at in inside] for each in source.reads]
                place = tile.places[offset >> 5] + _ones(word ^ word >> bit << bit) - before
                for n in lang.unrolled(pack):
                    if flags >> n & 1:
                        staged[place] = source.compute([each[n] for each in packs])[0]
                        place += 1
        memory.barrier()
        for place in range(item, tile.places[(start + step) >> 5] - before, size):
            rows.put(0, tile.packed + before + place, 0, staged[place])
        memory.barrier()


@lang.function
def compact_group(census: _Census, rows: Any, shares: Any, in_flight: int, pack: int) -> None:
    """Move the rows. Neighbouring items take neighbouring packed elements, so those coalesce.

    Wide rows are divided among `shares` workgroups.
    """
    share, part = lang.group_index()
    item, size, earlier = lang.local_linear_index(), lang.group_size(), as_index(0)
    for other in range(item, part, size):
        earlier += as_index(census.counts[other])
    packed = collectives.group_reduce(operator.add, earlier, as_index(0))
    words, places = memory.local_array(size, np.uint32(0)), memory.local_array(size + 1, packed)
    start, stop = census.bounds(part)
    for first in range(start, stop, size * _WORD):
        word = np.uint32(0)
        if first + item * _WORD < stop:
            word = census.words[census.word_of(first) + item]
        words[item] = word
        places[item + 1] = collectives.group_scan(operator.add, _ones(word), as_index(0))
        if item == 0:
            places[0] = 0
        memory.barrier()
        tile = _Tile(first, min(first + size * _WORD, stop), packed, words, places)
        if pack > 1:
            _move_streamed(tile, rows, pack)
        else:
            _move_listed(tile, rows, share, shares, in_flight)
        packed += places[size]
        memory.barrier()


def _workgroup(limits: Limits, tuning: Tuning) -> int:
    return min(_LARGEST_GROUP, fit_workgroup(_LOCAL_BYTES_PER_ITEM, limits, tuning))


def schedule_census(mask: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    length, size = math.prod(mask.shape), _workgroup(limits, tuning)
    parts, slot = Parts.of(length, tuning), mask.outputs[0].buffer_slot
    assert slot is not None
    arguments = Line.of(mask, tuning), _Census.at(slot, parts, length, True)
    options: dict[str, Any] = scale_of(mask) | {"workgroup": (size,), "masked": False}
    return Schedule((Request(count_group, arguments, (parts.number * size,), **options),))


def schedule_moves(
    problem: Problem, slot: int, rows: Any, limits: Limits, tuning: Tuning
) -> Schedule:
    length, width, size = problem.shape[0], math.prod(problem.shape[1:]), _workgroup(limits, tuning)
    parts = Parts.of(length, tuning)
    filled = ceil_div(min(length, parts.span) * width, parts.span)
    shares = min(filled, ceil_div(tuning.saturating_groups, parts.number))
    in_flight = _IN_FLIGHT if problem.cost <= _CHEAP_ELEMENT else 1
    pack = 1
    if rows.width is None and not rows.expands and any(x.is_dense for x in rows.source.reads):
        (axis,) = axes_of((length,), [x.strides[:1] for x in problem.streams])
        pack = min(pack_length(problem, axis, tuning), _STAGED_PER_ITEM)
    arguments = _Census.at(slot, parts, length, False), rows, Size(shares), in_flight, pack
    options: dict[str, Any] = scale_of(problem) | {"workgroup": (1, size), "masked": False}
    return Schedule((Request(compact_group, arguments, (shares, parts.number * size), **options),))
