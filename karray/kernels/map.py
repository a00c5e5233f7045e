"""Elementwise kernels.

On a CPU each work-item takes a tile of the two fastest axes, with a vector loop inside. On a GPU
neighbouring items take neighbouring packs of elements, so that a sub-group's accesses coalesce.
"""

import math
from typing import Any

from karray import lang
from karray.backends.base import Limits
from karray.kernels.axes import Axis, axes_of, longest_last, memory_order, merge
from karray.kernels.fused import (
    Fused,
    Operand,
    aligned,
    bind,
    pack_length,
    scale_of,
    vector_lanes,
)
from karray.kernels.problem import Problem
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div
from karray.launch.tuning import Tuning

_TILE_ELEMENTS = 8192
# Of a transposed operand, one cache line for each column must stay cached from row to row.
_TRANSPOSED_COLUMNS = 64
# From this cost, idle lanes along a short axis lose more than strided access along a long one.
_COMPUTE_BOUND = 30


def _store(fused: Fused, outputs: tuple[Operand, ...], position: Any, streaming: Any) -> None:
    for output, value in zip(outputs, fused.evaluate(position), strict=True):
        output.write(position, value, streaming)


@lang.function
def map_tiles(
    fused: Fused,
    outputs: tuple[Operand, ...],
    extents: Any,
    tile: Any,
    lanes: int,
    stream: Any,
    narrow: bool,
) -> None:
    *outer, row_tile, column_tile = lang.index()
    top, left = row_tile * tile[0], column_tile * tile[1]
    width, streaming = min(tile[1], extents[1] - left), stream != 0
    for row in range(top, min(top + tile[0], extents[0])):
        for column, _ in lang.simd(width, lanes):
            if narrow:
                fused.prefetch((*outer, row + 2, left + column))
            _store(fused, outputs, (*outer, row, left + column), streaming)


@lang.function
def map_packs(fused: Fused, outputs: tuple[Operand, ...], columns: Any, pack: int) -> None:
    *outer, number = lang.index()
    first = (*outer, number * pack)
    if pack == 1:
        _store(fused, outputs, first, None)
    elif columns - first[-1] >= pack and aligned([*fused.reads, *outputs], first, pack):
        results = fused.evaluate_pack(first, pack)
        for which, output in enumerate(outputs):
            output.write_pack(first, [values[which] for values in results])
    else:
        for column in range(first[-1], min(first[-1] + pack, columns)):
            _store(fused, outputs, (*outer, column), None)


def schedule_map(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    strides = [access.strides for access in (*problem.reads, *problem.outputs)]
    axes = axes_of(problem.shape, strides)
    order = memory_order(problem.shape, [problem.outputs[0].strides])
    axes = merge([axes[axis] for axis in order]) or [Axis(1, tuple(map(any, strides)))]
    request = _packs if tuning.cooperative else _tiles
    return Schedule((request(problem, axes, tuning),))


def _packs(problem: Problem, axes: list[Axis], tuning: Tuning) -> Request:
    fused, outputs = bind(problem, axes)
    *outer, columns = (axis.extent for axis in axes)
    strided = any(abs(stride) > 1 for stride in axes[-1].strides)
    pack = 1 if strided else pack_length(problem, tuning)
    arguments = (fused, outputs, Size(columns), pack)
    return Request(map_packs, arguments, (*outer, ceil_div(columns, pack)), **scale_of(problem))


def _crosswise_axis(axes: list[Axis]) -> int | None:
    """The fastest axis of the first array that is transposed against the last axis."""
    for array, last in enumerate(axes[-1].strides):
        faster = [(abs(a.strides[array]), n) for n, a in enumerate(axes) if a.strides[array]]
        if faster and min(faster)[0] < abs(last):
            return min(faster)[1]
    return None


def _tiles(problem: Problem, axes: list[Axis], tuning: Tuning) -> Request:
    lanes = vector_lanes(problem, tuning)
    if problem.cost >= _COMPUTE_BOUND:
        axes = longest_last(axes, lanes // 2 + 1)
    columns = _TILE_ELEMENTS
    if (crosswise := _crosswise_axis(axes)) is not None:
        axes.insert(len(axes) - 2, axes.pop(crosswise))
        columns = max(_TRANSPOSED_COLUMNS, _TILE_ELEMENTS // 64 // axes[-2].extent * 64)
    if len(axes) == 1:
        axes.insert(0, Axis(1, (0,) * len(axes[0].strides)))
    *outer, height, width = (axis.extent for axis in axes)
    rows = _TILE_ELEMENTS // min(columns, width)
    written = math.prod(problem.shape) * sum(output.dtype.itemsize for output in problem.outputs)
    in_place = any(read.buffer_slot == problem.outputs[0].buffer_slot for read in problem.reads)
    stream = written >= tuning.streaming_bytes and not in_place
    extents, tile = (Size(height), Size(width)), (Size(rows), Size(columns))
    arguments = (*bind(problem, axes), extents, tile, lanes, Size(stream), crosswise is not None)
    shape = (*outer, ceil_div(height, rows), ceil_div(width, columns))
    return Request(map_tiles, arguments, shape, **scale_of(problem), workgroup=(1,), masked=False)
