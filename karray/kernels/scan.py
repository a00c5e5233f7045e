"""Cumulative sums and products.

When rows are too few to occupy the device, each is split, and one kernel runs twice: first for
the total of each part, then for the results. That reads the input twice, but needs none of the
forward-progress guarantees of a single pass, which several GPUs do not keep.

A part's results are its own running values joined to the fold of the earlier totals. On a CPU,
the running sum of non-negative numbers therefore never steps down at the edge of a part.
"""

import math
from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels import folding, monoids
from karray.kernels.folding import Partials, sizes
from karray.kernels.fused import Fused, Operand, bind, scale_of, vector_lanes
from karray.kernels.monoids import Monoid, State
from karray.kernels.problem import Problem
from karray.lang.items import unravel
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div, fit_workgroup, power_of_two_above
from karray.launch.tuning import Tuning

_BLOCK = 256
_ELEMENTS_PER_ITEM = 8


class Scan(NamedTuple):
    """`initial` is the value before the first result, if that is wanted."""

    fused: Fused
    monoid: Monoid
    result: Operand
    initial: int | None
    along: bool
    totals: Partials
    length: Any
    span: Any
    totals_only: Any

    def _position(self, row: Any, step: Any) -> tuple[Any, ...]:
        return (*row, step) if self.along else (step, *row)

    def element(self, row: Any, step: Any) -> State:
        if not self.along:
            self.fused.prefetch(self._position(row, step + 1))
        return self.monoid.lift(self.fused.evaluate(self._position(row, step))[0], None)

    def put(self, row: Any, step: Any, state: State) -> None:
        step = step + int(self.initial is not None)
        self.result.write(self._position(row, step), self.monoid.finish(state))

    @lang.function
    def bounds(self, split: Any) -> tuple[Any, Any, Any]:
        """The steps of one part, and how many earlier totals lead into it."""
        first = split * self.span
        return first, min(first + self.span, self.length), split * (1 - self.totals_only)

    @lang.function
    def carried_into(self, row: Any, earlier: Any) -> State:
        carry = self.monoid.neutral()
        for split in range(earlier):
            carry = self.monoid.combine(carry, self.totals.read(split, row))
        return carry

    @lang.function
    def close(self, row: Any, split: Any, total: State) -> None:
        if self.totals_only:
            self.totals.write(split, row, total)
        elif self.initial is not None and split == 0:
            self.result.write(self._position(row, 0), self.initial)


@lang.function
def scan_along_serial(scan: Scan, kept: Any, batch: Any, lanes: int) -> None:
    """A work-item takes some rows. Only the running value itself is computed without vectors."""
    split, number = lang.index()
    monoid = scan.monoid
    first, stop, earlier = scan.bounds(split)
    block = lang.private_array(_BLOCK, monoid.identity)
    for flat in range(number * batch, min((number + 1) * batch, math.prod(kept))):
        row = unravel(flat, kept)
        carry, total = scan.carried_into(row, earlier), monoid.neutral()
        for start in range(first, stop, _BLOCK):
            count = min(_BLOCK, stop - start)
            for step, _ in lang.simd(count, lanes):
                block[step] = scan.element(row, start + step)
            for step in range(count):
                total = monoid.combine(total, block[step])
                block[step] = total
            if not scan.totals_only:
                for step, _ in lang.simd(count, lanes):
                    scan.put(row, start + step, _joined(monoid, split, carry, block[step]))
        scan.close(row, split, total)


@lang.function
def _joined(monoid: Monoid, split: Any, carry: State, running: State) -> State:
    return running if split == 0 else monoid.combine(carry, running)


@lang.function
def scan_along_group(scan: Scan, kept: Any, each: int) -> None:
    """A workgroup takes one row, in tiles of `each` consecutive elements for every item."""
    split, flat = lang.group_index()
    item, size, monoid = lang.local_linear_index(), lang.group_size(), scan.monoid
    first, stop, earlier = scan.bounds(split)
    row = unravel(flat, kept)
    carry = scan.carried_into(row, earlier)
    last = lang.local_array(1, monoid.identity)
    running = lang.private_array(each, monoid.identity)
    for tile in range(first, stop, size * each):
        start = tile + item * each
        total = monoid.neutral()
        for step in range(each):
            if start + step < stop:
                total = monoid.combine(total, scan.element(row, start + step))
            running[step] = total
        before = lang.group_scan(monoid.combine, total, monoid.identity, inclusive=False)
        before = monoid.combine(carry, before)
        for step in range(each):
            if start + step < stop and not scan.totals_only:
                scan.put(row, start + step, monoid.combine(before, running[step]))
        if item == size - 1:
            last[0] = monoid.combine(before, total)
        lang.barrier()
        carry = last[0]
    if item == 0:
        scan.close(row, split, carry)


@lang.function
def scan_across(scan: Scan, capacity: int, columns: Any, lanes: int) -> None:
    """A work-item takes a tile of neighbouring rows (one, on a GPU) and steps them together."""
    split, *outer, number = lang.index()
    monoid, left = scan.monoid, number * capacity
    width = 1 if capacity == 1 else min(capacity, columns - left)
    first, stop, earlier = scan.bounds(split)
    carries = lang.private_array(capacity, monoid.identity)
    totals = lang.private_array(capacity, monoid.identity)
    for column, _ in lang.simd(width, lanes):
        carries[column] = totals[column] = monoid.identity
    for part in range(earlier):
        for column, _ in lang.simd(width, lanes):
            before = scan.totals.read(part, (*outer, left + column))
            carries[column] = monoid.combine(carries[column], before)
    for step in range(first, stop):
        for column, _ in lang.simd(width, lanes):
            row = (*outer, left + column)
            total = monoid.combine(totals[column], scan.element(row, step))
            totals[column] = total
            if not scan.totals_only:
                scan.put(row, step, _joined(monoid, split, carries[column], total))
    for column, _ in lang.simd(width, lanes):
        scan.close((*outer, left + column), split, totals[column])


def schedule_scan(problem: Problem, limits: Limits, tuning: Tuning) -> Schedule:
    fold = problem.fold
    assert fold is not None
    walk = folding.choose_walk(problem, tuning)
    if walk.length == 1:
        # Merging dropped the axis, but `include_initial` still steps along it.
        step = problem.outputs[0].strides[fold.axes[0]]
        walk.folded[0] = walk.folded[0]._replace(strides=(*walk.folded[0].strides[:-1], step))
    monoid = monoids.for_scan(fold, regrouped=tuning.cooperative)
    capacity = folding.tile_capacity(monoid, tuning)
    splits = folding.split_count(walk, capacity, tuning)
    if not tuning.cooperative:
        # A running product is quicker whole than scaled, and rows that can be shared out as they
        # are should not be read twice.
        inexact_product = fold.name == "multiply" and fold.dtype.kind in "fc"
        if inexact_product or splits <= tuning.saturating_groups // 8:
            splits = 1
    # Each part folds all earlier totals, which should not outweigh its own elements.
    splits = min(splits, math.isqrt(walk.length))
    span = ceil_div(walk.length, 64 * splits) * 64
    splits = ceil_div(walk.length, span)
    totals, scratch = folding.partials_for(problem, walk, monoid, splits)
    fused, (result,) = bind(problem, walk.axes)
    initial = int(fold.name == "multiply") if fold.include_initial else None
    lanes = 1 if tuning.cooperative else vector_lanes(problem, tuning)

    options: dict[str, Any] = {"workgroup": (1,), "masked": False}
    extra: tuple[Any, ...]
    if not walk.along:
        *outer, columns = (axis.extent for axis in walk.kept)
        kernel: Any = scan_across
        extra, shape = (capacity, Size(columns), lanes), (*outer, ceil_div(columns, capacity))
        options = {} if tuning.cooperative else options
    elif tuning.cooperative:
        bound = fit_workgroup(3 * monoid.state_bytes, limits, tuning)
        size = min(bound, max(32, power_of_two_above(span // _ELEMENTS_PER_ITEM)))
        kernel = scan_along_group
        extra, shape = (sizes(walk.kept), _ELEMENTS_PER_ITEM), (walk.outputs * size,)
        options |= {"workgroup": (size,), "workgroup_bound": bound}
    else:
        batch = folding.outputs_per_item(walk)
        kernel = scan_along_serial
        extra, shape = (sizes(walk.kept), Size(batch), lanes), (ceil_div(walk.outputs, batch),)

    def request(totals_only: bool, parts: int) -> Request:
        counts = map(Size, (walk.length, span, totals_only))
        scan = Scan(fused, monoid, result, initial, walk.along, totals, *counts)
        return Request(kernel, (scan, *extra), (parts, *shape), **scale_of(problem), **options)

    # Nothing follows the last part, so its total is not needed.
    return Schedule((request(True, splits - 1), request(False, splits)), scratch)
