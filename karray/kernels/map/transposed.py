"""A GPU's elementwise kernel for transposed operands.

A workgroup copies a tile of each such operand into local memory along the operand's fast axis, and
then computes along the result's fast axis. So both the loads and the stores coalesce.
"""

from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import Axis, crosswise_axis
from karray.kernels.common.fused import Fused, Operand, bind, scale_of, store
from karray.kernels.common.problem import Problem
from karray.kernels.map.items import fills_device
from karray.lang.intrinsics.items import unravel
from karray.lang.math.integer import minimum
from karray.lang.values import memory
from karray.launch.arguments import Size
from karray.launch.engine import Request
from karray.launch.geometry import ceil_div, local_room, power_of_two_above, power_of_two_below
from karray.launch.tuning import Tuning

_SIDE = 32
_AREA = _SIDE * _SIDE


class _Tile(NamedTuple):
    """A square tile, or a strip of the same area if one axis is short, as that of colours is."""

    rows: int
    columns: int

    @property
    def pitch(self) -> int:
        """The distance between columns. It is padded to avoid bank conflicts."""
        return self.rows + max(1, _SIDE // self.columns)


@lang.function
def map_squares(
    fused: Fused, outputs: tuple[Operand, ...], extents: Any, tile: _Tile, turned: Any
) -> None:
    """Each workgroup takes a tile of the last two axes, and reads `turned` operands by columns."""
    *outer, top, left = lang.group_index()
    top, left, pitch = top * tile.rows, left * tile.columns, tile.pitch
    own, size, reads = lang.local_linear_index(), lang.group_size(), fused.reads
    staged = {n: memory.local_array(tile.columns * pitch, reads[n].dtype.type(0)) for n in turned}

    def nearest(row: Any, column: Any) -> tuple[Any, ...]:
        """Past the edge, an item reads the last element again, so no load waits on a branch."""
        row, column = minimum(top + row, extents[0] - 1), minimum(left + column, extents[1] - 1)
        return *outer, row, column

    for n in turned:
        for x, y in [unravel(own + ahead, (None, tile.rows)) for ahead in range(0, _AREA, size)]:
            staged[n][x * pitch + y] = reads[n].read(nearest(y, x))
    # Loading the other operands before the barrier overlaps their wait with that of the tile. On an
    # H200, `a + b.T` then takes 0.43 ms in place of 0.53.
    cells = [unravel(own + ahead, (None, tile.columns)) for ahead in range(0, _AREA, size)]
    held = [
        {n: operand.read(nearest(*cell)) for n, operand in enumerate(reads) if n not in turned}
        for cell in cells
    ]
    memory.barrier()
    for (row, column), kept in zip(cells, held, strict=True):
        if top + row < extents[0] and left + column < extents[1]:
            loaded = [
                staged[n][column * pitch + row] if n in turned else kept[n]
                for n in range(len(reads))
            ]
            store(outputs, (*outer, top + row, left + column), fused.compute(loaded))


def _tile_for(rows: int, columns: int, is_large: bool) -> _Tile | None:
    if min(rows, columns) >= _SIDE // 2:
        return _Tile(_SIDE, _SIDE)
    short = power_of_two_above(min(rows, columns))
    if not is_large or max(rows, columns) < _AREA // short:
        return None
    return _Tile(short, _AREA // short) if rows < columns else _Tile(_AREA // short, short)


def transposed(
    problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning
) -> Request | None:
    crosswise = crosswise_axis(axes)
    size = power_of_two_below(min(tuning.workgroup_size, limits.max_workgroup_size, _AREA))
    if crosswise is None or size < _SIDE:
        return None
    *others, down, across = *axes[:crosswise], *axes[crosswise + 1 : -1], axes[crosswise], axes[-1]
    if (tile := _tile_for(down.extent, across.extent, fills_device(problem, tuning))) is None:
        return None
    turned, room = [], local_room(limits, tuning)
    for number, read in enumerate(problem.reads):
        needed = tile.columns * tile.pitch * read.dtype.itemsize
        if 0 < abs(down.strides[number]) < abs(across.strides[number]) and needed <= room:
            turned.append(number)
            room -= needed
    extents = Size(down.extent), Size(across.extent)
    groups = ceil_div(down.extent, tile.rows), ceil_div(across.extent, tile.columns)
    return Request(
        map_squares,
        (*bind(problem, [*others, down, across]), extents, tile, tuple(turned)),
        (*(axis.extent for axis in others), groups[0], groups[1] * size),
        **scale_of(problem),
        workgroup=(1, size),
        masked=False,
    )
