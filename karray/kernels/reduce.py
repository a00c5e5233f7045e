"""Reductions.

When outputs are too few to occupy the device, the reduced axes are split, and a final pass
combines the parts. Splits depend on the shape alone, so results repeat on any number of threads.
"""

import dataclasses
import functools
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
    bind,
    consecutive,
    scale_of,
    stride_classes,
    vector_lanes,
)
from karray.kernels.monoids import Monoid, State
from karray.kernels.packs import Columns, aligned, pack_length
from karray.kernels.problem import Problem
from karray.lang.collectives import team_reduce
from karray.lang.items import unravel
from karray.lang.subgroups import rank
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

    def _number(self, position: Sequence[Any]) -> Any:
        return self.numbering.read(position) if self.numbering else None

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        position = (*output, *reduced) if self.along else (*reduced, *output)
        return monoid.accumulate(state, self.fused.evaluate(position)[0], self._number(position))

    def pack(self, first: Sequence[Any], count: int) -> list[tuple[Any, Any]]:
        """The value and number of each of `count` consecutive elements."""
        pairs = zip(self.fused.evaluate_pack(first, count), consecutive(first, count), strict=True)
        return [(value, self._number(position)) for (value,), position in pairs]

    def prefetch(self, position: Sequence[Any]) -> None:
        self.fused.prefetch(position)


class Parts(NamedTuple):
    """The source of a final pass."""

    partials: Partials

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        return monoid.combine(state, self.partials.read(reduced[-1], output))

    def prefetch(self, position: Sequence[Any]) -> None:
        """The first pass has left them in the cache."""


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
    team, item = unravel(rank(), teams)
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
                for element in source.pack((*output, *outer, column), pack):
                    state = monoid.accumulate(state, *element)
        for column in range(rest + item, left + length, size):
            state = source.fold(monoid, state, output, (*outer, column))
    total = team_reduce(monoid.combine, state, size)
    if wanted and item == 0:
        sink.put(monoid, split, output, total)


@lang.function
def reduce_across_lanes(
    source: Any, monoid: Monoid, sink: Sink, tiling: Tiling, columns: Columns, lanes: int
) -> None:
    """A work-item takes a tile of neighbouring outputs, and adds one row at a time to them."""
    split, *outer, number = lang.index()
    top, bottom, start, length = tiling.bounds(split)
    left = number * columns.pack
    width = min(columns.pack, columns.length - left)
    states = lang.private_array(columns.pack, monoid.identity)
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

    def along_lanes(
        self, source: Any, sink: Sink, tiling: Tiling, splits: int, batch: int, lanes: int
    ) -> Request:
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
            return Request(reduce_across_packs, arguments, shape, **scale)
        return Request(reduce_across_lanes, (*arguments, lanes), shape, **scale, **folding.ALONE)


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

    capacity = folding.tile_capacity(problem, walk, monoid, tuning)
    tiling, splits = _tiling(walk.folded, folding.split_count(walk, capacity, tuning))
    partials, scratch = folding.partials_for(problem, walk, monoid, splits)
    lanes = vector_lanes(problem, walk.axes[-1], tuning)
    given = source, Sink(result, partials, Size(splits)), tiling, splits
    if not walk.along:
        first = shared.across(*given, capacity, lanes)
    elif tuning.cooperative:
        first = shared.along_group(*given, pack_length(problem, walk.folded[-1], tuning))
    else:
        first = shared.along_lanes(*given, folding.outputs_per_item(walk), lanes)

    over = _tiling([Axis(splits, ())], 1)[0]
    parts = Parts(partials), Sink(result, None, None), over, int(splits > 1)
    if tuning.cooperative:
        final = shared.along_group(*parts, pack=1)
    else:
        final = shared.across(*parts, capacity, lanes=8)
    final = dataclasses.replace(final, work=8 * splits * walk.outputs, name="reduce_final")
    return Schedule((first, final), scratch)
