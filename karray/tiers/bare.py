"""*Bare* problems: folds of one array in memory, with no expression before or after them.

They have a fixed number of axes and fixed slots, so that a few kernels serve every shape. A fold
keeps the grouping that it was recorded with, and so its bits.
"""

from collections.abc import Sequence

from karray.kernels.common.axes import Axis
from karray.kernels.common.problem import Access, Fold, Grouping, Problem, Reduced
from karray.kernels.reduce.tallies import TALLY
from karray.lang import ir

# A stride that no kernel has compiled in, for an axis of one element.
_ANY_STRIDE = 8


def _padded(axes: Sequence[Axis], count: int, arrays: int, last: int) -> list[Axis]:
    axes = axes or [Axis(1, (last,) * arrays)]
    return [*[Axis(1, (_ANY_STRIDE,) * arrays)] * (count - len(axes)), *axes]


def _problem(
    axes: Sequence[Axis], dtype: ir.DType, output: Access, fold: Fold, *terms: Reduced
) -> Problem:
    """Its bindings are the operand and its offset, then the output and its offset."""
    shape = tuple([axis.extent for axis in axes])
    operand = Access(0, dtype, 1, tuple([axis.strides[0] for axis in axes]))
    return Problem(shape, (operand, *terms), (len(terms),), (output,), fold, 4, False, is_bare=True)


def reduction(
    fold: Fold, element: ir.DType, result: ir.DType, kept: Sequence[Axis], folded: Sequence[Axis]
) -> Problem:
    """Of at most two axes of each kind, with the operand's strides. The results lie densely."""
    _, along, adjacent = fold.grouping
    kept = _padded(kept, 2, 1, _ANY_STRIDE if along else 1)
    folded = _padded(folded, 2, 1, 1 if along else _ANY_STRIDE)
    fold = Fold(fold.name, fold.dtype, (2, 3), grouping=Grouping(((2,), (3,)), along, adjacent))
    output = Access(2, result, 3, (kept[1].extent, 1, 0, 0))
    return _problem([*kept, *folded], element, output, fold, Reduced(fold, 0, result))


def scan(fold: Fold, result: ir.DType, kept: Sequence[Axis], folded: Axis) -> Problem:
    """The axes have the strides of the operand and of the output."""
    _, along, adjacent = fold.grouping
    axes = [*_padded(kept, 2, 2, _ANY_STRIDE if along else 1), folded]
    last = len(axes) - 1
    fold = fold._replace(axes=(last,), grouping=Grouping(((last,),), along, adjacent))
    output = Access(2, result, 3, tuple([axis.strides[1] for axis in axes]))
    return _problem(axes, fold.dtype, output, fold)


def tally(length: int, width: int) -> Problem:
    return _problem([Axis(length, (1,))], ir.INT64, Access(2, ir.INT64, 3, (width,)), TALLY)


def compaction(fold: Fold, shape: Sequence[int], rows: Access, output: Access) -> Problem:
    """Its bindings are the buffers and offsets of the rows, the mask, its counts and the output."""
    still = (0,) * len(shape)
    terms = (
        Access(None if rows.buffer_slot is None else 0, rows.dtype, 1, rows.strides),
        Access(2, ir.BOOL, 3, still),
        Access(4, ir.INT64, 5, still),
    )
    outputs = (Access(6, output.dtype, 7, output.strides),)
    return Problem(tuple(shape), terms, (0,), outputs, fold, 8, False, is_bare=True)
