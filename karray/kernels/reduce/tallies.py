"""Histogram kernels, which count small integers, or on a GPU also sum their weights.

The input is divided into parts, and each part has its own row of totals. No part touches another's
row, so no earlier launch has to clear them. An ordinary sum then adds the rows.
"""

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import axes_of
from karray.kernels.common.fused import Fused, Operand, bind, scale_of, vector_lanes
from karray.kernels.common.lines import Line
from karray.kernels.common.problem import Fold, Problem
from karray.kernels.common.tile_sort import DIGITS, Tile, workgroup_for
from karray.kernels.reduce.splitting import ALONE
from karray.lang import ir
from karray.lang.intrinsics import collectives
from karray.lang.values import memory
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import primitive, select
from karray.launch.arguments import BufferSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div, fit_workgroup, local_room, power_of_two_below
from karray.launch.tuning import Tuning

TALLY = Fold("tally", ir.INT64, (0,), cumulative=True)
"""Marks a problem as a tally into `parts_of` rows of totals, as wide as the output's stride.

On a CPU the input is a 1-D array of bins. On a GPU it may have any shape, and may consist of (bin,
weight) structures. A bin that is out of range is counted in the row's last element.
"""

_CPU_PARTS, _BLOCK = 16, 256
# More counts than this do not stay in a core's cache.
_MOST_CPU_BINS = 2**16
# A part should read far more than its row of totals writes, unless that leaves the device idle.
_ELEMENTS_PER_TOTAL, _SHORT_PART = 128, 2**14
# Each part costs a row, so the parts fill the device at most once, and at least an eighth of it.
_GROUPS_PER_PART = 4
_WHOLE_TILES, _BANKS = 2048, 32
# With weights, a tile has this many entries for each item. An entry has its bin from this bit up,
# and its position in the bits below.
_PER_ITEM, _BIN_SHIFT = 8, 16


def _capacity(weights: ir.DType | None, limits: Limits, tuning: Tuning) -> int:
    """How many totals fit in local memory. With weights, most of it goes to the sorted tile."""
    room = local_room(limits, tuning)
    if weights is None:
        return room // ir.UINT32.itemsize
    return min(room * 3 // 8 // weights.itemsize, 2**15)


def suits(size: int, width: int, weights: ir.DType | None, limits: Limits, tuning: Tuning) -> bool:
    """Whether there are so few bins that each part can have a copy of them."""
    if tuning.cooperative:
        return width <= _capacity(weights, limits, tuning)
    return weights is None and width <= min(_MOST_CPU_BINS, size // _CPU_PARTS)


def parts_of(size: int, width: int, tuning: Tuning) -> int:
    if not tuning.cooperative:
        return _CPU_PARTS
    most = ceil_div(tuning.saturating_groups, _GROUPS_PER_PART)
    few = min(ceil_div(size, _SHORT_PART), ceil_div(most, 8))
    wanted = min(max(size // (_ELEMENTS_PER_TOTAL * width), few), most)
    # A part's counts must fit 32 bits.
    return ceil_div(size, _span(size, max(wanted, ceil_div(size, 2**31))))


def _span(size: int, parts: int) -> int:
    return _WHOLE_TILES * ceil_div(size, _WHOLE_TILES * parts)


def count_dtype(tuning: Tuning) -> ir.DType:
    return ir.UINT32 if tuning.cooperative else ir.INT64


@lang.function
def tally(bins: Fused, counts: Operand, length: Any, span: Any, width: Any, lanes: int) -> None:
    (part,) = lang.index()
    own, stop = counts.offset + part * width, min((part + 1) * span, length)
    for column, _ in lang.simd(width, 8):
        counts.pointer[own + column] = 0
    found, last = memory.private_array(_BLOCK, ir.UINT32.type(0)), cast(width - 1, ir.UINT64)
    for first in range(part * span, stop, _BLOCK):
        count = min(_BLOCK, stop - first)
        for step, _ in lang.simd(count, lanes):
            found[step] = min(cast(bins.evaluate((first + step,))[0], ir.UINT64), last)
        for step in range(count):
            counts.pointer[own + as_index(found[step])] += 1


class _Rows(NamedTuple):
    """The rows of totals, of `width` bins each. Each row counts `span` of the `length` elements."""

    totals: Any
    width: Any
    length: Any
    span: Any

    def bounds(self, part: Any) -> tuple[Any, Any]:
        first = part * self.span
        return first, first + np.minimum(self.span, self.length - first)

    def clamped(self, found: Any) -> Any:
        unsigned, last = cast(found, ir.UINT64), cast(self.width - 1, ir.UINT64)
        return as_index(select(unsigned < last, unsigned, last))


@lang.function
def tally_group(bins: Line, rows: _Rows, copies: Any, capacity: int) -> None:
    """Count in local memory.

    Neighbouring items use different `copies` of each bin, so that their atomic additions seldom
    collide.
    """
    (part,), item, size = lang.group_index(), lang.local_linear_index(), lang.group_size()
    counts = lang.local_array(capacity, ir.UINT32)
    for cell in range(item, rows.width * copies, size):
        counts[cell] = 0
    memory.barrier()

    def count(_: Any, values: list[Any]) -> None:
        for value in values:
            lang.atomic_add(counts, rows.clamped(value) * copies + (item & (copies - 1)), 1)

    bins.visit(*rows.bounds(part), count)
    memory.barrier()
    for column in range(item, rows.width, size):
        total = np.uint32(0)
        for copy in range(item, item + copies):
            total += counts[column * copies + (copy & (copies - 1))]
        rows.totals[part * rows.width + column] = total


def _run_on(earlier: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    """The operator of a segmented sum of (bin, weight) pairs that are sorted by bin."""
    return later[0], select(earlier[0] == later[0], earlier[1] + later[1], later[1])


def _entry(tile: Tile, place: Any) -> tuple[Any, Any]:
    """The bin at a place in the tile, and the position at which it was entered."""
    entry = as_index(tile.words[place])
    return entry >> _BIN_SHIFT, entry & (2**_BIN_SHIFT - 1)


@lang.function
def _sort_entries(tile: Tile, bits: Any) -> None:
    """Sort the entries in `tile.words` by their bins, which have `bits` bits."""
    memory.barrier()
    for shift in range(_BIN_SHIFT, _BIN_SHIFT + bits, 8):
        entries = [as_index(tile.words[position]) for position in tile.positions]
        memory.barrier()
        places = tile.sort([primitive("shr", entry, shift) & (DIGITS - 1) for entry in entries])[0]
        for place, entry in zip(places, entries, strict=True):
            tile.words[place] = entry
        memory.barrier()


@lang.function
def tally_weights(updates: Line, rows: _Rows, bits: Any, capacity: int) -> None:
    """Sum the weights of each bin.

    Atomic additions of floats would give different bits from run to run. So each tile is sorted by
    bin, and a scan sums each run of equal bins. That takes the same time for any distribution.
    """
    (part,), item, size = lang.group_index(), lang.local_linear_index(), lang.group_size()
    tile, zero = Tile(_PER_ITEM), rows.totals.dtype.type(0)
    weights, totals = memory.local_array(tile.length, zero), memory.local_array(capacity, zero)
    for column in range(item, rows.width, size):
        totals[column] = zero
    start, stop = rows.bounds(part)
    for first in range(start, stop, tile.length):
        count = min(stop - first, tile.length)
        for position in range(count + item, tile.length, size):
            tile.words[position] = position
            weights[position] = zero

        def enter(place: Any, values: list[Any], first: Any = first) -> None:
            for n, (found, weight) in enumerate(values):
                position = place - first + n
                tile.words[position] = rows.clamped(found) << _BIN_SHIFT | position
                weights[position] = weight

        updates.visit(first, first + count, enter)
        _sort_entries(tile, bits)
        own = [_entry(tile, item * _PER_ITEM + n) for n in range(_PER_ITEM)]
        sums = list(itertools.accumulate([(key, weights[at]) for key, at in own], _run_on))
        before = collectives.group_scan(_run_on, sums[-1], (as_index(-1), zero), False)
        beyond = _entry(tile, (item + 1) * _PER_ITEM)[0] if item < size - 1 else -1
        for run, following in zip(sums, [*[key for key, _ in own[1:]], beyond], strict=True):
            if run[0] != following:
                totals[run[0]] += _run_on(before, run)[1]
        memory.barrier()
    for column in range(item, rows.width, size):
        rows.totals[part * rows.width + column] = totals[column]


def _schedule_groups(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    length, (output,) = math.prod(problem.shape), problem.outputs
    assert output.buffer_slot is not None
    width, line = output.strides[0], Line.of(problem, tuning)
    parts = parts_of(length, width, tuning)
    span, totals = _span(length, parts), BufferSlot(output.buffer_slot, output.dtype, True)
    rows = _Rows(totals, Size(width), Size(length), Size(span))
    kernel: Any
    if problem.dtype_of(problem.results[0]).names:
        capacity, itemsize = _capacity(output.dtype, limits, tuning), output.dtype.itemsize
        room = local_room(limits, tuning) - capacity * itemsize
        item_bytes = (_PER_ITEM + 1) * itemsize + 8
        size = workgroup_for(item_bytes, limits, replace(tuning, local_memory_bytes=room))
        line = line._replace(pack=min(line.pack, _PER_ITEM))
        kernel, more = tally_weights, (Size((width - 1).bit_length()), capacity)
    else:
        kernel, size = tally_group, fit_workgroup(1, limits, tuning)
        capacity = _capacity(None, limits, tuning)
        # Each copy has to be cleared and added up, so a short part gets few.
        copies = power_of_two_below(max(1, min(_BANKS, min(capacity, span // 4) // width)))
        more = Size(copies), capacity
    options: dict[str, Any] = scale_of(problem) | {"workgroup": (size,), "masked": False}
    return Schedule((Request(kernel, (line, rows, *more), (parts * size,), **options),))


def schedule_tally(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    if tuning.cooperative:
        return _schedule_groups(problem, limits, tuning)
    (length,), (width,) = problem.shape, problem.outputs[0].strides
    axes = axes_of(problem.shape, [x.strides for x in (*problem.reads, *problem.outputs)])
    bins, (counts,) = bind(problem, axes)
    sizes = map(Size, (length, ceil_div(length, _CPU_PARTS), width))
    arguments = bins, counts, *sizes, vector_lanes(problem, axes[0], tuning)
    return Schedule((Request(tally, arguments, (_CPU_PARTS,), **scale_of(problem), **ALONE),))
