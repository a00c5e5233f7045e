"""Elementwise kernels.

On a CPU each work-item takes a tile of the two fastest axes, with a vector loop inside. On a GPU
neighbouring items take neighbouring packs of elements, so that a sub-group's accesses coalesce;
operands that lie the other way round are turned in local memory.
"""

import functools
import math
from typing import Any

from karray import lang
from karray.backends.base import Limits
from karray.kernels import predicated
from karray.kernels.axes import Axis, axes_of, longest_last, memory_order, merge
from karray.kernels.fused import Fused, Operand, bind, scale_of, vector_lanes
from karray.kernels.packs import Columns, aligned, pack_length
from karray.kernels.problem import Problem
from karray.lang import memory
from karray.lang.items import unravel
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div, power_of_two_below
from karray.launch.tuning import Tuning

_TILE_ELEMENTS = 8192
# Of a transposed operand, one cache line for each column must stay cached from row to row.
_TRANSPOSED_COLUMNS = 64
# From this cost, idle lanes along a short axis lose more than strided access along a long one.
_COMPUTE_BOUND = 30
_SQUARE = 32
# With one element of padding, a square's columns fall in different banks of local memory.
_PITCH = _SQUARE + 1


def _store(outputs: tuple[Operand, ...], position: Any, values: Any, streaming: Any = None) -> None:
    for output, value in zip(outputs, values, strict=True):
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
            position = (*outer, row, left + column)
            _store(outputs, position, fused.evaluate(position), streaming)


def _store_pack(fused: Fused, outputs: Any, outer: Any, first: Any, count: int) -> None:
    results = fused.evaluate_pack((*outer, first), count)
    for output, values in zip(outputs, zip(*results, strict=True), strict=True):
        output.write_pack((*outer, first), values)


def map_packs(fused: Fused, outputs: tuple[Operand, ...], columns: Columns) -> None:
    *outer, item = lang.index()
    packed = aligned([*fused.reads, *outputs], (*outer, 0), columns.pack)
    columns.visit(item, packed, functools.partial(_store_pack, fused, outputs, outer))


@lang.function
def map_squares(fused: Fused, outputs: tuple[Operand, ...], extents: Any, turned: Any) -> None:
    """A workgroup takes a square of the last two axes. It reads the `turned` operands down."""
    *outer, top, left = lang.group_index()
    top, left = top * _SQUARE, left * _SQUARE
    y, x = unravel(lang.local_linear_index(), (None, _SQUARE))
    step, reads = lang.group_size() // _SQUARE, fused.reads
    squares = {n: memory.local_array(_SQUARE * _PITCH, reads[n].dtype.type(0)) for n in turned}
    for n in turned:
        for column in [y + ahead for ahead in range(0, _SQUARE, step)]:
            # Past the edge it reads the last element again, so that no load waits on a branch.
            inside = min(top + x, extents[0] - 1), min(left + column, extents[1] - 1)
            squares[n][column * _PITCH + x] = reads[n].read((*outer, *inside))
    memory.barrier()
    if left + x < extents[1]:
        for row in range(y, min(_SQUARE, extents[0] - top), step):
            position = (*outer, top + row, left + x)
            loaded = [
                squares[n][x * _PITCH + row] if n in turned else operand.read(position)
                for n, operand in enumerate(reads)
            ]
            _store(outputs, position, fused.compute(loaded))


def schedule_map(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    strides = [access.strides for access in (*problem.reads, *problem.outputs)]
    axes = axes_of(problem.shape, strides)
    order = memory_order(problem.shape, [problem.outputs[0].strides])
    axes = merge([axes[axis] for axis in order]) or [Axis(1, tuple(map(any, strides)))]
    if update := predicated.request(problem, axes, tuning):
        return Schedule((update,))
    if not tuning.cooperative:
        return Schedule((_tiles(problem, axes, tuning),))
    return Schedule((_squares(problem, axes, limits, tuning) or _packs(problem, axes, tuning),))


def _packs(problem: Problem, axes: list[Axis], tuning: Tuning) -> Request:
    *outer, last = axes
    columns = Columns.of(last.extent, pack_length(problem, last, tuning))
    shape = (*(axis.extent for axis in outer), columns.items.value)
    return Request(map_packs, (*bind(problem, axes), columns), shape, **scale_of(problem))


def _squares(problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning) -> Request | None:
    crosswise = _crosswise_axis(axes)
    size = power_of_two_below(min(tuning.workgroup_size, limits.max_workgroup_size))
    if crosswise is None or min(axes[crosswise].extent, axes[-1].extent, size // 2) < _SQUARE // 2:
        return None
    *others, down, across = *axes[:crosswise], *axes[crosswise + 1 : -1], axes[crosswise], axes[-1]
    turned, room = [], min(tuning.local_memory_bytes, limits.local_memory_bytes)
    for number, read in enumerate(problem.reads):
        needed = _SQUARE * _PITCH * read.dtype.itemsize
        if 0 < abs(down.strides[number]) < abs(across.strides[number]) and needed <= room:
            turned.append(number)
            room -= needed
    extents, rows = (Size(down.extent), Size(across.extent)), size // _SQUARE
    return Request(
        map_squares,
        (*bind(problem, [*others, down, across]), extents, tuple(turned)),
        (*(axis.extent for axis in others), ceil_div(down.extent, _SQUARE) * rows, across.extent),
        **scale_of(problem),
        workgroup=(rows, _SQUARE),
        masked=False,
    )


def _crosswise_axis(axes: list[Axis]) -> int | None:
    """The fastest axis of the first array that is transposed against the last axis."""
    for array, last in enumerate(axes[-1].strides):
        faster = [(abs(a.strides[array]), n) for n, a in enumerate(axes) if a.strides[array]]
        if faster and min(faster)[0] < abs(last):
            return min(faster)[1]
    return None


def _tiles(problem: Problem, axes: list[Axis], tuning: Tuning) -> Request:
    if problem.cost >= _COMPUTE_BOUND:
        axes = longest_last(axes, vector_lanes(problem, axes[-1], tuning) // 2 + 1)
    lanes = vector_lanes(problem, axes[-1], tuning)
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
