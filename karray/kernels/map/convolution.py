"""Products of a few taps with each window of a line, on a CPU.

Each lane keeps one window's sum in registers, so a tap costs one unaligned load for a vector.
"""

from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.fused import Operand
from karray.kernels.reduce.splitting import ALONE, TASK_ELEMENTS
from karray.lang import ir
from karray.lang.values.convert import cast
from karray.launch.arguments import BufferSlot, IndexSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div
from karray.launch.tuning import Tuning

MOST_TAPS = 2048
# Runs of this many products are summed apart, as in NumPy's pairwise summation.
_RUN = 32


class Windows(NamedTuple):
    """The bindings are the dense line and its offset, the taps with theirs and their stride, and
    the result. Windows start from `before` elements ahead of the line."""

    dtype: ir.DType
    length: int
    taps: int
    before: int
    results: int


@lang.function
def _product(line: Operand, taps: Operand, start: Any, first: Any, stop: Any) -> Any:
    total = cast(0, line.dtype)
    for run in range(first, stop, _RUN):
        part = cast(0, line.dtype)
        for tap in range(run, min(run + _RUN, stop)):
            part += line.read((start + tap,)) * taps.read((tap,))
        total += part
    return total


@lang.function
def slide(line: Operand, taps: Operand, result: Any, sizes: Any, lanes: int) -> None:
    (task,), (length, width, before, count) = lang.index(), sizes
    first, stop = task * TASK_ELEMENTS, min((task + 1) * TASK_ELEMENTS, count)
    low = min(max(first, before), stop)
    high = max(min(stop, before + length - width + 1), low)
    for step, _ in lang.simd(high - low, lanes):
        result[low + step] = _product(line, taps, low + step - before, 0, width)
    # The windows that overhang either end.
    for number in range(first, stop - (high - low)):
        window = number if number < low else number + high - low
        start = window - before
        result[window] = _product(line, taps, start, max(-start, 0), min(width, length - start))


def schedule_windows(problem: Windows, limits: Limits, tuning: Tuning) -> Schedule:
    line = Operand(BufferSlot(0, problem.dtype), IndexSlot(1), (1,))
    taps = Operand(BufferSlot(2, problem.dtype), IndexSlot(3), (IndexSlot(4),))
    lanes = min(64, 4 * tuning.vector_bytes // problem.dtype.itemsize)
    result = BufferSlot(5, problem.dtype, writable=True)
    arguments = line, taps, result, tuple(map(Size, problem[1:])), lanes
    shape, work = (ceil_div(problem.results, TASK_ELEMENTS),), 2 * problem.results * problem.taps
    return Schedule((Request(slide, arguments, shape, 2**62, work, **ALONE),))
