"""Reductions.

When outputs are too few to occupy the device, the reduced axes are split, and a final pass
combines the parts. Splits depend on the shape alone, so results repeat on any number of threads.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from karray import lang
from karray.backends.base import Limits
from karray.kernels import folding, monoids
from karray.kernels.axes import Axis
from karray.kernels.folding import Walk, sizes
from karray.kernels.fused import (
    Operand,
    bind,
    consecutive,
    scale_of,
    stride_classes,
    vector_lanes,
)
from karray.kernels.monoids import Monoid
from karray.kernels.packs import Columns, aligned, pack_length
from karray.kernels.passes import Elements, Parts, Sink, Tiling
from karray.kernels.problem import Problem
from karray.kernels.rows import Teams, reduce_along_group, reduce_along_lanes
from karray.lang import memory
from karray.lang.items import unravel
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div, plan_launch, power_of_two_above
from karray.launch.tuning import Tuning

_PACKS_PER_ITEM = 4
# Each lane of an ordered walk is a stream of its own for the processor to prefetch.
_ORDERED_LANES = 8


@lang.function
def reduce_across_lanes(
    source: Any, monoid: Monoid, sink: Sink, tiling: Tiling, columns: Columns, lanes: int
) -> None:
    """A work-item takes a tile of neighbouring outputs, and adds one row at a time to them."""
    split, *outer, number = lang.index()
    top, bottom, start, length = tiling.bounds(split)
    left = number * columns.pack
    width = min(columns.pack, columns.length - left)
    states = memory.private_array(columns.pack, monoid.identity)
    for column, _ in lang.simd(width, lanes):
        states[column] = monoid.identity
    for row in range(top, bottom):
        slower = unravel(row, tiling.extents[:-1])
        for step in range(start, start + length):
            for column, _ in lang.simd(width, lanes):
                output = (*outer, left + column)
                source.prefetch((*slower, step + 1, *output))
                states[column] = source.fold(monoid, states[column], output, (*slower, step))
    for column, _ in lang.simd(width, lanes):
        sink.put(monoid, split, (*outer, left + column), states[column])


def reduce_across_packs(
    source: Elements, monoid: Monoid, sink: Sink, tiling: Tiling, columns: Columns
) -> None:
    """A work-item takes a pack of neighbouring outputs."""
    _, *outer, item = lang.index()
    reduced = len(tiling.extents)
    packed = aligned(source.fused.reads, (*[0] * reduced, *outer, 0), columns.pack, reduced)
    columns.visit(item, packed, functools.partial(_reduce_pack, source, monoid, sink, tiling))


@lang.function
def _reduce_pack(
    source: Elements, monoid: Monoid, sink: Sink, tiling: Tiling, first: Any, count: int
) -> None:
    split, *outer, _ = lang.index()
    top, bottom, start, length = tiling.bounds(split)
    states = [monoid.neutral()] * count
    for row in range(top, bottom):
        slower = unravel(row, tiling.extents[:-1])
        for step in range(start, start + length):
            pairs = zip(states, source.pack((*slower, step, *outer, first), count), strict=True)
            states = [monoid.accumulate(state, *element) for state, element in pairs]
    for output, state in zip(consecutive((*outer, first), count), states, strict=True):
        sink.put(monoid, split, output, state)


def _c_order_numbering(problem: Problem) -> list[int]:
    assert problem.fold is not None
    shape, axes = problem.shape, problem.fold.axes
    return [
        math.prod(shape[later] for later in axes if later > axis) if axis in axes else 0
        for axis in range(len(shape))
    ]


def _tiling(reduced: Sequence[Axis], splits: int) -> tuple[Tiling, int]:
    """A tiling into about `splits` parts, and how many they are."""
    length = reduced[-1].extent
    rows = math.prod(axis.extent for axis in reduced[:-1])
    tile_rows = ceil_div(rows, splits)
    # Whole cache lines keep every part as well aligned as the first.
    tile_length = ceil_div(length, max(1, splits // rows) * 64) * 64
    column_tiles = ceil_div(length, tile_length)
    tiling = Tiling(sizes(reduced), *map(Size, (rows, column_tiles, tile_rows, tile_length)))
    return tiling, ceil_div(rows, tile_rows) * column_tiles


@dataclasses.dataclass(frozen=True)
class _Pass:
    """What the launches of one reduction share."""

    problem: Problem
    tuning: Tuning
    monoid: Monoid
    kept: list[Axis]
    workgroup: int

    def along_group(
        self, source: Any, sink: Sink, tiling: Tiling, splits: int, pack: int, fewer: int = 0
    ) -> Request:
        """A launch may have `fewer` items than its kernel serves, which compiles nothing."""
        size = fewer or self.workgroup
        shuffled = folding.suits_shuffles(size, self.monoid)
        length = min(tiling.tile_length.value, tiling.extents[-1].value)
        needed = power_of_two_above(length // (_PACKS_PER_ITEM * pack))
        team = min(size, needed) if shuffled else size
        teams, outputs = size // team, math.prod(axis.extent for axis in self.kept)
        division = Teams(Size(teams), Size(team), shuffled)
        return Request(
            reduce_along_group,
            (source, self.monoid, sink, sizes(self.kept), tiling, division, pack),
            (splits, ceil_div(outputs, teams) * size),
            **scale_of(self.problem),
            workgroup=(1, size),
            workgroup_bound=self.workgroup if fewer else None,
            masked=False,
        )

    def along_lanes(
        self, source: Any, sink: Sink, tiling: Tiling, splits: int, batch: int, lanes: int
    ) -> Request:
        lanes = lanes if self.monoid.commutes else min(lanes, _ORDERED_LANES)
        return Request(
            reduce_along_lanes,
            (source, self.monoid, sink, sizes(self.kept), tiling, Size(batch), lanes),
            (splits, ceil_div(math.prod(axis.extent for axis in self.kept), batch)),
            **scale_of(self.problem),
            **folding.ALONE,
        )

    def across(
        self, source: Any, sink: Sink, tiling: Tiling, splits: int, capacity: int, lanes: int
    ) -> Request:
        *outer, last = (axis.extent for axis in self.kept)
        columns = Columns.of(last, capacity)
        arguments = (source, self.monoid, sink, tiling, columns)
        shape, scale = (splits, *outer, columns.items.value), scale_of(self.problem)
        if self.tuning.cooperative:
            assert self.problem.fold is not None
            options = folding.across_workgroup(self.problem.fold, self.workgroup, self.tuning)
            return Request(reduce_across_packs, arguments, shape, **scale, **options)
        return Request(reduce_across_lanes, (*arguments, lanes), shape, **scale, **folding.ALONE)


def schedule_reduce(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    assert problem.fold is not None
    workgroup = folding.workgroup_for(problem.fold, limits, tuning)
    tuning = folding.tuning_for(problem.fold, tuning)
    numbered = problem.fold.name.startswith("arg")
    walk = folding.choose_walk(problem, tuning, *[_c_order_numbering(problem)] * numbered)
    arrays = len(walk.folded[0].strides)
    walk = Walk(walk.kept or [Axis(1, (0,) * arrays)], walk.folded, walk.along)
    monoid = monoids.for_reduction(problem.fold, tuning, in_order=len(walk.folded) == 1)
    shared = _Pass(problem, tuning, monoid, walk.kept, workgroup)

    fused, (result,) = bind(problem, walk.axes)
    result = result._replace(strides=stride_classes(walk.kept, len(problem.reads)))
    numbering = Operand(None, 0, stride_classes(walk.axes, -1)) if numbered else None
    # Items that keep order share one long row, since they would have to join after each of many.
    flatten = walk.along and len(walk.folded) > 1 and not monoid.commutes
    source = Elements(fused, numbering, walk.along, sizes(walk.folded) if flatten else ())
    reduced = [Axis(walk.length, ())] if flatten else walk.folded

    capacity = folding.tile_capacity(problem, walk, monoid, tuning)
    tiling, splits = _tiling(reduced, folding.split_count(walk, capacity, monoid, tuning))
    partials, scratch = folding.partials_for(problem, walk, monoid, splits)
    lanes = vector_lanes(problem, walk.axes[-1], tuning)
    given = source, Sink(result, partials, Size(splits)), tiling, splits
    if not walk.along:
        first = shared.across(*given, capacity, lanes)
    elif tuning.cooperative:
        pack = 1 if flatten else pack_length(problem, walk.folded[-1], tuning)
        first = shared.along_group(*given, pack)
    else:
        first = shared.along_lanes(*given, folding.outputs_per_item(walk), lanes)

    over = _tiling([Axis(splits, ())], 1)[0]
    parts = Parts(partials), Sink(result, None, None), over, int(splits > 1)
    if not tuning.cooperative:
        final = shared.across(*parts, capacity, lanes=8 if lanes > 1 else 1)
    elif first.workgroup is None:
        chosen = math.prod(plan_launch(first.shape, limits, tuning).workgroup)
        fewer = min(chosen, workgroup) if splits > 1 else workgroup
        final = shared.along_group(*parts, pack=1, fewer=fewer)
    else:
        final = shared.along_group(*parts, pack=1)
    final = dataclasses.replace(final, work=8 * splits * walk.outputs, name="reduce_final")
    return Schedule((first, final), scratch)
