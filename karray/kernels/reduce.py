"""Reductions.

When outputs are too few to occupy the device, the reduced axes are split, and a final pass
combines the parts. Splits depend on the shape alone, so results repeat on any number of threads.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels import folding, monoids
from karray.kernels.axes import Axis
from karray.kernels.folding import Partials, Walk, sizes
from karray.kernels.fused import (
    Fused,
    Operand,
    aligned,
    bind,
    consecutive,
    pack_length,
    scale_of,
    stride_classes,
    vector_lanes,
)
from karray.kernels.monoids import Monoid, State
from karray.kernels.problem import Problem
from karray.lang.collectives import team_reduce
from karray.lang.items import unravel
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div, fit_workgroup, power_of_two_above
from karray.launch.tuning import Tuning

_PACKS_PER_ITEM = 4


class Elements(NamedTuple):
    """The source of a first pass. `numbering` gives the index that `argmax` reports."""

    fused: Fused
    numbering: Operand | None
    along: bool

    def _position(self, output: Sequence[Any], reduced: Sequence[Any]) -> tuple[Any, ...]:
        return (*output, *reduced) if self.along else (*reduced, *output)

    def _number(self, position: Sequence[Any]) -> Any:
        return self.numbering.read(position) if self.numbering else None

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        position = self._position(output, reduced)
        if not self.along:
            self.fused.prefetch(self._position(output, (*reduced[:-1], reduced[-1] + 1)))
        return monoid.accumulate(state, self.fused.evaluate(position)[0], self._number(position))

    def fold_pack(self, monoid: Monoid, state: State, first: Any, pack: int) -> State:
        results = self.fused.evaluate_pack(first, pack)
        for position, (value,) in zip(consecutive(first, pack), results, strict=True):
            state = monoid.accumulate(state, value, self._number(position))
        return state


class Parts(NamedTuple):
    """The source of a final pass."""

    partials: Partials

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        return monoid.combine(state, self.partials.read(reduced[-1], output))


class Sink(NamedTuple):
    """Where a state goes. One kernel serves split and unsplit reductions alike."""

    result: Operand
    partials: Partials | None
    splits: Any

    @lang.function
    def put(self, monoid: Monoid, split: Any, output: Any, state: State) -> None:
        if self.partials is not None and self.splits > 1:
            self.partials.write(split, output, state)
        else:
            self.result.write(output, monoid.finish(state))


class Tiling(NamedTuple):
    """The reduced axes as rows of the last one, cut into tiles: one for each split."""

    extents: tuple[Any, ...]
    rows: Any
    row_tiles: Any
    tile_rows: Any
    tile_length: Any

    @lang.function
    def bounds(self, split: Any) -> tuple[Any, Any, Any, Any]:
        top, bottom = 0, 1
        if len(self.extents) > 1:
            split, row_tile = unravel(split, (None, self.row_tiles))
            top = row_tile * self.tile_rows
            bottom = min(top + self.tile_rows, self.rows)
        left = split * self.tile_length
        return top, bottom, left, min(self.tile_length, self.extents[-1] - left)


@lang.function
def reduce_along_lanes(
    source: Elements, monoid: Monoid, sink: Sink, kept: Any, tiling: Tiling, batch: Any, lanes: int
) -> None:
    """A work-item takes some outputs, and for each keeps a vector of accumulators."""
    split, number = lang.index()
    top, bottom, left, length = tiling.bounds(split)
    states = lang.private_array(lanes, monoid.identity)
    for flat in range(number * batch, min((number + 1) * batch, math.prod(kept))):
        output = unravel(flat, kept)
        for _, lane in lang.simd(lanes, lanes):
            states[lane] = monoid.identity
        for row in range(top, bottom):
            outer = unravel(row, tiling.extents[:-1])
            for column, lane in lang.simd(length, lanes):
                states[lane] = source.fold(monoid, states[lane], output, (*outer, left + column))
        for half in [lanes >> level for level in range(1, lanes.bit_length())]:
            for _, lane in lang.simd(half, half):
                states[lane] = monoid.combine(states[lane], states[lane + half])
        sink.put(monoid, split, output, states[0])


@lang.function
def reduce_along_group(
    source: Any, monoid: Monoid, sink: Sink, kept: Any, tiling: Tiling, teams: Any, pack: int
) -> None:
    """A team of a workgroup's items takes one output, and strides along its rows."""
    split, group = lang.group_index()
    count, size = teams
    team, item = unravel(lang.local_linear_index(), teams)
    flat = group * count + team
    wanted = flat < math.prod(kept)
    top, bottom, left, length = tiling.bounds(split)
    output = unravel(flat, kept)
    state = monoid.neutral()
    for row in range(top, bottom if wanted else top):
        outer = unravel(row, tiling.extents[:-1])
        rest = left
        if pack > 1 and aligned(source.fused.reads, (*output, *outer, left), pack):
            rest = left + (length & -pack)
            for column in range(left + item * pack, rest, size * pack):
                state = source.fold_pack(monoid, state, (*output, *outer, column), pack)
        for column in range(rest + item, left + length, size):
            state = source.fold(monoid, state, output, (*outer, column))
    total = team_reduce(monoid.combine, state, size)
    if wanted and item == 0:
        sink.put(monoid, split, output, total)


@lang.function
def reduce_across(
    source: Any, monoid: Monoid, sink: Sink, reduced: Any, span: Any, tile: Any, lanes: int
) -> None:
    """A work-item takes a tile of neighbouring outputs (one, on a GPU) and `span` of their rows."""
    split, *outer, number = lang.index()
    capacity, columns = tile
    left = number * capacity
    width = 1 if capacity == 1 else min(capacity, columns - left)
    states = lang.private_array(capacity, monoid.identity)
    for column, _ in lang.simd(width, lanes):
        states[column] = monoid.identity
    for row in range(split * span, min((split + 1) * span, math.prod(reduced))):
        position = unravel(row, reduced)
        for column, _ in lang.simd(width, lanes):
            states[column] = source.fold(monoid, states[column], (*outer, left + column), position)
    for column, _ in lang.simd(width, lanes):
        sink.put(monoid, split, (*outer, left + column), states[column])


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
    row_tiles = ceil_div(rows, tile_rows)
    tiling = Tiling(sizes(reduced), *map(Size, (rows, row_tiles, tile_rows, tile_length)))
    return tiling, row_tiles * ceil_div(length, tile_length)


@dataclasses.dataclass(frozen=True)
class _Pass:
    """What the launches of one reduction share."""

    problem: Problem
    limits: Limits
    tuning: Tuning
    monoid: Monoid
    kept: list[Axis]

    def along_group(
        self, source: Any, sink: Sink, tiling: Tiling, splits: int, pack: int
    ) -> Request:
        size = fit_workgroup(self.monoid.state_bytes, self.limits, self.tuning)
        length = min(tiling.tile_length.value, tiling.extents[-1].value)
        team = min(size, power_of_two_above(length // (_PACKS_PER_ITEM * pack)))
        teams, outputs = size // team, math.prod(axis.extent for axis in self.kept)
        return Request(
            reduce_along_group,
            (source, self.monoid, sink, sizes(self.kept), tiling, (Size(teams), Size(team)), pack),
            (splits, ceil_div(outputs, teams) * size),
            **scale_of(self.problem),
            workgroup=(1, size),
            masked=False,
        )

    def across(
        self, source: Any, sink: Sink, reduced: list[Axis], span: int, splits: int, lanes: int
    ) -> Request:
        *outer, columns = (axis.extent for axis in self.kept)
        capacity = folding.tile_capacity(self.monoid, self.tuning)
        tile, alone = (capacity, Size(columns)), not self.tuning.cooperative
        return Request(
            reduce_across,
            (source, self.monoid, sink, sizes(reduced), Size(span), tile, lanes if alone else 1),
            (splits, *outer, ceil_div(columns, capacity)),
            **scale_of(self.problem),
            workgroup=(1,) if alone else None,
            masked=not alone,
        )


def schedule_reduce(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    assert problem.fold is not None
    numbered = problem.fold.name.startswith("arg")
    walk = folding.choose_walk(problem, tuning, *[_c_order_numbering(problem)] * numbered)
    arrays = len(walk.folded[0].strides)
    walk = Walk(walk.kept or [Axis(1, (0,) * arrays)], walk.folded, walk.along)
    monoid = monoids.for_reduction(problem.fold, tuning, in_order=len(walk.folded) == 1)
    shared = _Pass(problem, limits, tuning, monoid, walk.kept)

    fused, (result,) = bind(problem, walk.axes)
    result = result._replace(strides=stride_classes(walk.kept, len(problem.reads)))
    numbering = Operand(None, 0, stride_classes(walk.axes, -1)) if numbered else None
    source = Elements(fused, numbering, walk.along)
    lanes = vector_lanes(problem, tuning)

    splits = folding.split_count(walk, folding.tile_capacity(monoid, tuning), tuning)
    span = ceil_div(walk.length, splits)
    tiling, tiles = _tiling(walk.folded, splits)
    splits = tiles if walk.along else ceil_div(walk.length, span)
    partials, scratch = folding.partials_for(problem, walk, monoid, splits)
    sink = Sink(result, partials, Size(splits))
    if not walk.along:
        first = shared.across(source, sink, walk.folded, span, splits, lanes)
    elif tuning.cooperative:
        dense = all(abs(stride) <= 1 for stride in walk.folded[-1].strides[: len(problem.reads)])
        pack = pack_length(problem, tuning) if dense else 1
        first = shared.along_group(source, sink, tiling, splits, pack)
    else:
        batch = folding.outputs_per_item(walk)
        first = Request(
            reduce_along_lanes,
            (source, monoid, sink, sizes(walk.kept), tiling, Size(batch), lanes),
            (splits, ceil_div(walk.outputs, batch)),
            **scale_of(problem),
            workgroup=(1,),
            masked=False,
        )

    parts, whole, over = Parts(partials), Sink(result, None, None), [Axis(splits, ())]
    launched = int(splits > 1)
    if tuning.cooperative:
        final = shared.along_group(parts, whole, _tiling(over, 1)[0], launched, pack=1)
    else:
        final = shared.across(parts, whole, over, splits, launched, lanes=8)
    final = dataclasses.replace(final, work=8 * splits * walk.outputs, name="reduce_final")
    return Schedule((first, final), scratch)
