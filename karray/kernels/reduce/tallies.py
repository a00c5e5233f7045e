"""Counts small integers on a CPU. Each part of the line has its own counts, so none is atomic."""

from typing import Any

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import axes_of
from karray.kernels.common.fused import Fused, Operand, bind, scale_of, vector_lanes
from karray.kernels.common.problem import Fold, Problem
from karray.kernels.reduce.splitting import ALONE
from karray.lang import ir
from karray.lang.values import memory
from karray.lang.values.convert import as_index, cast
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div
from karray.launch.tuning import Tuning

TALLY = Fold("tally", ir.INT64, (0,), cumulative=True)
"""Of a line, into `PARTS` rows of counts whose length is the output's stride. Whatever lies
outside a row is counted in its last place."""
PARTS = 16
_BLOCK = 256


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


def schedule_tally(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    (length,), (width,) = problem.shape, problem.outputs[0].strides
    axes = axes_of(problem.shape, [x.strides for x in (*problem.reads, *problem.outputs)])
    bins, (counts,) = bind(problem, axes)
    sizes = map(Size, (length, ceil_div(length, PARTS), width))
    arguments = bins, counts, *sizes, vector_lanes(problem, axes[0], tuning)
    return Schedule((Request(tally, arguments, (PARTS,), **scale_of(problem), **ALONE),))
