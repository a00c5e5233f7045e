"""Elementwise kernels for CPUs: each work-item takes a tile, with a vector loop inside.

The loop needs long runs of adjacent elements. An operand that has none, because it is transposed or
broadcast over a short axis, is first *staged*: copied to a buffer in the cache. A transposed
operand is then called *turned*, and short rows that are copied end to end are *joined*.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import Axis, crosswise_axis, longest_last
from karray.kernels.common.fused import Fused, Operand, bind, scale_of, store, vector_lanes
from karray.kernels.common.lookups import GATHER_ROWS
from karray.kernels.common.predicated import skipping_flag
from karray.kernels.common.problem import Apply, Problem
from karray.kernels.map import staging
from karray.kernels.map.staging import Turned
from karray.kernels.reduce.passes import restricted
from karray.lang.math.integer import maximum
from karray.launch.arguments import Size
from karray.launch.engine import Request
from karray.launch.geometry import ceil_div, power_of_two_below
from karray.launch.tuning import Tuning

_TILE_ELEMENTS = 8192
# From this cost per element, it is better to vectorise along a long, strided axis than to leave
# lanes idle along a short one.
_COMPUTE_BOUND = 30
# Up to this stride, loading the gaps too and shuffling beats a load for each lane.
_SHUFFLED_STRIDE = 4
# Shorter rows do not bypass the cache, as the partial cache lines at their ends cost too much.
_STREAMED_ROW_BYTES = 4096
_AHEAD_BYTES = 4096

# A transposed operand that is not staged needs one cache line per column to stay in the cache.
_CROSSWISE_COLUMNS = 64
_TURNED_ROWS, _TURNED_ROW_BYTES = 64, 2048
_NONE_TURNED: tuple[tuple[int, ...], Turned] = (), Turned(0, 0)

# The longest rows that are joined in three cases: operands are only repeated; an operand must be
# copied element by element; and the vector loop would read that operand element by element anyway.
_SHORT_ROW, _COPIED_ROW, _STRIDED_ROW = 63, 9, 16
# From this length, a gathered row is better loaded as a vector than element by element.
_GATHERED_ROW = 8
_JOINED_ELEMENTS = 512
_JOINED_STEPS = 32
_MANY_ROWS = 8
# Very short rows that cannot be joined, since the result has gaps, use a narrow masked vector.
_NARROW_LANES = 4
# From this row length, it is quicker to skip the rows that a mask leaves out than to join rows. The
# same holds for elements too narrow for AVX2's masked stores, since each then costs a branch.
_SKIPPED_ROW, _MASKED_BYTES = 4, 4


class _Sweep(NamedTuple):
    """The vector loop of an expression."""

    fused: Fused
    outputs: tuple[Operand, ...]
    lanes: int
    stream: Any
    flag: int | None
    """The term that masks a predicated store. Vectors in which it is all false are skipped."""

    @lang.function
    def run(self, start: Any, width: Any, staged: Any, at: Any, prefetched: Any) -> None:
        """Compute `width` elements of a row. `staged` reads use their buffers, from index `at`."""
        *row, left = start
        streaming = self.stream != 0
        for column, _ in lang.simd(width, self.lanes):
            position = (*row, left + column)
            for operand, distance in prefetched:
                operand.pointer.prefetch(operand.locate(position) + distance)
            if self.flag is None:
                loaded = [
                    staged[n][at + column] if n in staged else operand.read(position)
                    for n, operand in enumerate(self.fused.reads)
                ]
                store(self.outputs, position, self.fused.compute(loaded), streaming)
            elif restricted(self.fused, [self.flag], {}).evaluate(position)[0]:
                rest = restricted(self.fused, self.fused.results, {self.flag: True})
                store(self.outputs, position, rest.evaluate(position))


def _prefetched(fused: Fused, corner: Any, narrow: bool) -> list[tuple[Operand, Any]]:
    """The reads to prefetch, and how far ahead.

    The hardware's prefetcher falls behind on jumps between rows, and in stencils.
    """
    dense = [operand for operand in fused.reads if operand.is_dense]
    if narrow:
        return [(operand, 2 * operand.strides[-2]) for operand in dense]
    sharing: dict[Any, list[Operand]] = {}
    for operand in dense:
        sharing.setdefault(operand.pointer, []).append(operand)
    found = []
    for first, *others in sharing.values():
        if others:
            # Among the reads of one buffer, only the one that is furthest ahead misses the cache.
            foremost = functools.reduce(maximum, [x.locate(corner) for x in (first, *others)])
            ahead = _AHEAD_BYTES // first.dtype.itemsize
            found.append((first, foremost - first.locate(corner) + ahead))
    return found


@lang.function
def map_tiles(
    sweep: _Sweep, extents: Any, tile: Any, narrow: bool, turned: Any, layout: Turned
) -> None:
    *outer, row_tile, column_tile = lang.index()
    top, left = row_tile * tile[0], column_tile * tile[1]
    # PoCL's code runs half as fast if the loop's bound is written as `top + height`.
    bottom, width = min(top + tile[0], extents[0]), min(tile[1], extents[1] - left)
    size = bottom - top, width
    staged = {n: layout.copy(sweep.fused.reads[n], outer, (top, left), size) for n in turned}
    prefetched = _prefetched(sweep.fused, (*outer, top, left), narrow)
    for row in range(top, bottom):
        sweep.run((*outer, row, left), width, staged, layout.place(row - top), prefetched)


@lang.function
def map_short_rows(sweep: _Sweep, extent: Any, short: Any, step: Any, joined: Any) -> None:
    """Treat `step` short rows as one long row.

    The `joined` reads must be copied for that, and the others are laid out that way already.
    """
    *outer, number = lang.index()
    first, width, reads = number * step * _JOINED_STEPS, math.prod(short), sweep.fused.reads
    last = min(first + step * _JOINED_STEPS, extent)
    staged = {n: staging.buffer_for(reads[n], _JOINED_ELEMENTS + staging.FILLED) for n in joined}
    for top in range(first, last, step):
        height = min(step, last - top)
        for n in joined:
            if not staging.is_constant(reads[n].strides[len(outer)]):
                staging.join(reads[n], staged[n], outer, top, height, short)
            elif top == first:
                staging.join(reads[n], staged[n], outer, top, 1, short)
                staging.repeat(staged[n], width, height * width)
        sweep.run((*outer, top, *(0,) * len(short)), height * width, staged, 0, ())


def tiles(problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning) -> Request:
    return _short_rows(problem, axes, limits, tuning) or _long_rows(problem, axes, limits, tuning)


def _short_rows(
    problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning
) -> Request | None:
    split, width = len(axes), 1
    while split > 1 and width * axes[split - 1].extent <= _SHORT_ROW:
        split -= 1
        width *= axes[split].extent
    (*outer, down), short = axes[:split], axes[split:]
    if not short or down.extent < _MANY_ROWS or problem.scatter:
        return None
    narrow = problem.outputs[-1].dtype.itemsize < _MASKED_BYTES
    if (narrow or axes[-1].extent >= _SKIPPED_ROW) and skipping_flag(problem) is not None:
        return None
    if width >= _GATHERED_ROW and any(
        type(t) is Apply and t.operation is GATHER_ROWS for t in problem.terms
    ):
        return None
    joined = tuple(n for n in range(len(down.strides)) if not _is_one_run([down, *short], n))
    copied = [n for n in joined if down.strides[n] and any(axis.strides[n] for axis in short)]
    longest = [_STRIDED_ROW if abs(short[-1].strides[n]) > 1 else _COPIED_ROW for n in copied]
    if width > min(longest, default=width) or any(n >= len(problem.reads) for n in joined):
        return None
    if _capacity(problem, joined, limits) < _JOINED_ELEMENTS + staging.FILLED:
        return None
    # A multiple of eight rows keeps every step as well aligned as the first.
    step = _JOINED_ELEMENTS // width // 8 * 8
    sweep = _sweep(problem, axes, down.extent * width, joined, tuning)
    extents = tuple(Size(axis.extent) for axis in short)
    shape = (*(axis.extent for axis in outer), ceil_div(down.extent, step * _JOINED_STEPS))
    return _request(
        map_short_rows, problem, shape, sweep, Size(down.extent), extents, Size(step), joined
    )


def _is_one_run(axes: list[Axis], array: int) -> bool:
    pairs = itertools.pairwise(axes)
    return all(slow.strides[array] == fast.extent * fast.strides[array] for slow, fast in pairs)


def _long_rows(problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning) -> Request:
    if problem.cost >= _COMPUTE_BOUND:
        axes = longest_last(axes, vector_lanes(problem, axes[-1], tuning) // 2 + 1)
    columns, (turned, layout) = _TILE_ELEMENTS, _NONE_TURNED
    if (crosswise := crosswise_axis(axes)) is not None:
        axes.insert(len(axes) - 2, axes.pop(crosswise))
        columns = max(_CROSSWISE_COLUMNS, _TILE_ELEMENTS // 64 // axes[-2].extent * 64)
        turned, layout = _turned(problem, axes[-2], axes[-1], limits)
    if len(axes) == 1:
        axes.insert(0, Axis(1, (0,) * len(axes[0].strides)))
    *outer, height, width = (axis.extent for axis in axes)
    rows, columns = layout if turned else (_TILE_ELEMENTS // min(columns, width), columns)
    extents, tile = (Size(height), Size(width)), (Size(rows), Size(columns))
    sweep, narrow = _sweep(problem, axes, width, turned, tuning), crosswise is not None
    shape = (*outer, ceil_div(height, rows), ceil_div(width, columns))
    return _request(map_tiles, problem, shape, sweep, extents, tile, narrow, turned, layout)


def _turned(
    problem: Problem, down: Axis, across: Axis, limits: Limits
) -> tuple[tuple[int, ...], Turned]:
    """The reads to transpose in registers, and the widest tile that has room for them."""
    turned = tuple(
        n
        for n, read in enumerate(problem.reads)
        if down.strides[n] == 1 < abs(across.strides[n]) and read.buffer_slot is not None
    )
    if not turned or min(down.extent, across.extent) < staging.SQUARE:
        return _NONE_TURNED
    widest = max(problem.reads[n].dtype.itemsize for n in turned)
    columns = power_of_two_below(max(1, _TURNED_ROW_BYTES // widest))
    while columns >= 4 * staging.SQUARE:
        layout = Turned(_TURNED_ROWS, columns)
        if layout.length <= _capacity(problem, turned, limits):
            return turned, layout
        columns //= 2
    return _NONE_TURNED


def _capacity(problem: Problem, numbers: tuple[int, ...], limits: Limits) -> int:
    """How many elements fit in the staging buffer of each of these reads."""
    dtypes = [problem.reads[number].dtype for number in numbers]
    if any(dtype.names for dtype in dtypes):
        return 0
    return limits.local_memory_bytes // max(1, sum(dtype.itemsize for dtype in dtypes))


def _overflows_cache(problem: Problem, tuning: Tuning) -> bool:
    """Whether the results are too large to stay in the cache, beside what is read for them."""
    written = math.prod(problem.shape) * sum(output.dtype.itemsize for output in problem.outputs)
    if written < tuning.streaming_bytes:
        return False
    read = sum(
        each.dtype.itemsize * math.prod(itertools.compress(problem.shape, each.strides))
        for each in problem.reads
        if each.buffer_slot is not None
    )
    return written + read >= 2 * tuning.streaming_bytes


def _sweep(
    problem: Problem, axes: list[Axis], width: int, staged: tuple[int, ...], tuning: Tuning
) -> _Sweep:
    strides = tuple(1 if n in staged else stride for n, stride in enumerate(axes[-1].strides))
    lanes = vector_lanes(problem, Axis(width, strides), tuning)
    if width <= _NARROW_LANES and math.prod(problem.shape) >= _MANY_ROWS * _NARROW_LANES:
        lanes = min(lanes, _NARROW_LANES)
    last = problem.outputs[-1]
    stream = (
        _overflows_cache(problem, tuning)
        and width * last.dtype.itemsize >= _STREAMED_ROW_BYTES
        and not any(read.buffer_slot == last.buffer_slot for read in problem.reads)
    )
    fused, outputs = bind(problem, axes, 1 if staged else _SHUFFLED_STRIDE)
    return _Sweep(fused, outputs, lanes, Size(stream), None if staged else skipping_flag(problem))


def _request(
    kernel: Callable[..., None], problem: Problem, shape: tuple[int, ...], *arguments: Any
) -> Request:
    return Request(kernel, arguments, shape, **scale_of(problem), workgroup=(1,), masked=False)
