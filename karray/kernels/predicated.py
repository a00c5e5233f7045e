"""Stores of `where(mask, new, old)` into `old` itself, which is what a masked update becomes.

Vectors or packs with no true flag are skipped, so a sparse mask costs little more than its reading.
"""

import functools
import operator
from typing import Any, NamedTuple

from karray import lang
from karray.kernels.axes import Axis
from karray.kernels.folding import ALONE
from karray.kernels.fused import Fused, Operand, bind, scale_of, vector_lanes
from karray.kernels.packs import Columns, aligned, pack_length
from karray.kernels.passes import restricted
from karray.kernels.problem import Access, Apply, Problem
from karray.lang import ir
from karray.lang.table import OPERATIONS
from karray.launch.arguments import Size
from karray.launch.engine import Request
from karray.launch.planning import ceil_div
from karray.launch.tuning import Tuning

_ASTYPE, _WHERE = OPERATIONS["astype"], OPERATIONS["where"]
_TILE_ELEMENTS = 8192
# Shorter rows are quicker joined end to end, as the plain kernels do.
_SHORTEST_ROW = 4


class _Update(NamedTuple):
    new: Fused
    mask: Fused
    old: Operand
    target: Operand

    def is_needed(self, flags: list[Any]) -> Any:
        """Offsets are arguments, so only the launch tells that `old` is the very target."""
        return functools.reduce(operator.or_, flags, self.old.offset != self.target.offset)

    @lang.function
    def store_pack(self, outer: Any, first: Any, count: int) -> None:
        position = (*outer, first)
        if self.is_needed([flag for (flag,) in self.mask.evaluate_pack(position, count)]):
            self.target.write_pack(
                position, [x for (x,) in self.new.evaluate_pack(position, count)]
            )


@lang.function
def update_tiles(update: _Update, extents: Any, rows: Any, lanes: int) -> None:
    *outer, row_tile, column_tile = lang.index()
    top, left = row_tile * rows, column_tile * _TILE_ELEMENTS
    for row in range(top, min(top + rows, extents[0])):
        for column, _ in lang.simd(min(_TILE_ELEMENTS, extents[1] - left), lanes):
            position = (*outer, row, left + column)
            if update.is_needed(update.mask.evaluate(position)):
                update.target.write(position, update.new.evaluate(position)[0])


def update_packs(update: _Update, columns: Columns) -> None:
    *outer, item = lang.index()
    packed = aligned([*update.new.reads, update.target], (*outer, 0), columns.pack)
    columns.visit(item, packed, functools.partial(update.store_pack, outer))


def _choice(problem: Problem) -> Apply | None:
    """The `where` that is stored, if its last operand walks the output's buffer as that does."""
    (output, *others), terms = problem.outputs, problem.terms
    number = problem.results[0]
    while type(term := terms[number]) is Apply and term.operation is _ASTYPE:
        if problem.dtype_of(number) != output.dtype:
            return None
        number = term.operands[0]
    if others or type(term) is not Apply or term.operation is not _WHERE:
        return None
    mask, old = term.operands[0], terms[term.operands[2]]
    in_place = type(old) is Access and old._replace(offset_slot=output.offset_slot) == output
    dtypes = problem.dtype_of(mask), problem.dtype_of(number)
    return term if in_place and dtypes == (ir.BOOL, output.dtype) else None


def request(problem: Problem, axes: list[Axis], tuning: Tuning) -> Request | None:
    """The launch for a problem over merged axes, if it is such a store with nothing transposed."""
    choice, last = _choice(problem), axes[-1]
    if choice is None or last.extent < _SHORTEST_ROW:
        return None
    if any(0 < abs(s) < abs(t) for a in axes for s, t in zip(a.strides, last.strides, strict=True)):
        return None
    if len(axes) == 1 and not tuning.cooperative:
        axes = [Axis(1, (0,) * len(last.strides)), last]
    fused, (target,) = bind(problem, axes)
    mask, _, old = choice.operands
    update = _Update(fused, restricted(fused, [mask], {}), fused.terms[old], target)
    *extents, width = (axis.extent for axis in axes)
    if tuning.cooperative:
        columns = Columns.of(width, pack_length(problem, last, tuning))
        shape = (*extents, columns.items.value)
        return Request(update_packs, (update, columns), shape, **scale_of(problem))
    *outer, height = extents
    rows, lanes = ceil_div(_TILE_ELEMENTS, width), vector_lanes(problem, last, tuning)
    arguments = update, (Size(height), Size(width)), Size(rows), lanes
    shape = (*outer, ceil_div(height, rows), ceil_div(width, _TILE_ELEMENTS))
    return Request(update_tiles, arguments, shape, **scale_of(problem), **ALONE)
