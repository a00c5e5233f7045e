"""Several passes over each row in one launch, as in a softmax or a normalisation.

A row stays in the cache between its reductions and the values that are computed from them. Each
reduction combines its elements in the same order as it would alone. A CPU's work-item saves costly
values for later passes in private arrays, whereas a GPU computes them again.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray import lang
from karray.kernels.common.fused import (
    Fused,
    Operand,
    bind,
    scale_of,
    store,
    stride_classes,
    vector_lanes,
)
from karray.kernels.common.packs import aligned, pack_length
from karray.kernels.common.problem import CHEAP, Apply, Problem, Reduced
from karray.kernels.monoids.siblings import Siblings, siblings_of
from karray.kernels.reduce import reducers, splitting
from karray.kernels.reduce.passes import Elements, Tiling, needed, restricted, varying_costs
from karray.kernels.reduce.rows import Teams, interleaved_items, interleaved_lanes
from karray.kernels.reduce.splitting import Walk, sizes
from karray.lang import ir
from karray.lang.intrinsics.items import unravel
from karray.lang.values import memory
from karray.lang.values.convert import as_index
from karray.launch.arguments import Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div
from karray.launch.tuning import Tuning

LONGEST_ROW = 2 * splitting.TASK_ELEMENTS - 1
"""A row of up to this length is never split, and fits in a CPU's second-level cache."""

# The most bytes that a work-item saves for each element of a row.
_KEPT_BYTES = 8


class Pass(NamedTuple):
    """One pass over a row, which computes the reductions whose term numbers are `numbers`.

    `division` says how lanes or items share the row. `kept` has the number and dtype of each term
    that is saved for later passes. The `steady` terms follow from this pass's results and are
    constant along the row, so they are computed once.
    """

    monoid: Siblings
    numbers: tuple[int, ...]
    operands: tuple[int, ...]
    division: Any
    kept: tuple[tuple[int, ir.DType], ...]
    steady: tuple[int, ...]


class Program(NamedTuple):
    """The passes over a row, and the outputs. `vary` says which outputs vary along the row."""

    fused: Fused
    numbering: Operand | None
    passes: tuple[Pass, ...]
    outputs: tuple[Operand, ...]
    vary: tuple[bool, ...]
    length: Any
    pack: int

    def reduce(self, row: Any, fold: Any) -> dict[int, Any]:
        """Run each pass with `fold(source, monoid, division)`, and return the terms now known."""
        known: dict[int, Any] = {}
        for monoid, numbers, operands, division, kept, steady in self.passes:
            copies = {n: memory.private_array(LONGEST_ROW, dtype.type(0)) for n, dtype in kept}
            fused = restricted(self.fused, [*operands, *copies], known)
            ahead = self.fused if kept else None
            source = Elements(fused, self.numbering, True, (), tuple(copies.values()), ahead)
            known.update(zip(numbers, monoid.finish(fold(source, monoid, division)), strict=True))
            if steady:
                values = restricted(self.fused, steady, known).evaluate((*row, 0))
                known.update(zip(steady, values, strict=True))
            along = (*[0] * (len(self.outputs[0].strides) - 1), 1)
            known.update({number: Operand(copy, 0, along) for number, copy in copies.items()})
        return known

    def _ending(self, known: dict[int, Any], varying: bool) -> tuple[Fused, list[Operand]]:
        """The outputs that vary along the row, or the others, and the expression for them."""
        chosen = [n for n, varies in enumerate(self.vary) if varies == varying]
        fused = restricted(self.fused, [self.fused.results[n] for n in chosen], known)
        return fused, [self.outputs[n] for n in chosen]

    def write(self, known: dict[int, Any], varying: bool, position: Any, *streaming: Any) -> None:
        if varying in self.vary:
            fused, outputs = self._ending(known, varying)
            store(outputs, position, fused.evaluate(position), *streaming)

    @lang.function
    def write_along(self, known: Any, row: Any, item: Any, items: Any, length: Any) -> None:
        """Write one of a GPU's `items` shares of a row, in packs if the row is aligned for them."""
        (fused, outputs), pack, done = self._ending(known, True), self.pack, as_index(0)
        if pack > 1 and aligned([*fused.reads, *outputs], (*row, 0), pack):
            done = length & -pack
            for first in range(item * pack, done, items * pack):
                results = zip(*fused.evaluate_pack((*row, first), pack), strict=True)
                for output, values in zip(outputs, results, strict=True):
                    output.write_pack((*row, first), values)
        for column in range(done + item, length, items):
            self.write(known, True, (*row, column))


@lang.function
def rows_in_lanes(program: Program, kept: Any, batch: Any, lanes: int, stream: Any) -> None:
    """The CPU's kernel, in which a work-item takes `batch` rows, one at a time."""
    (number,) = lang.index()
    tiling = Tiling((program.length,), 1, 1, 1, program.length)
    for flat in range(number * batch, min((number + 1) * batch, math.prod(kept))):
        _row_in_lanes(program, unravel(flat, kept), tiling, lanes, stream != 0)


@lang.function
def _row_in_lanes(program: Program, row: Any, tiling: Tiling, lanes: int, streaming: Any) -> None:
    def fold(source: Elements, monoid: Siblings, own_lanes: int) -> Any:
        return interleaved_lanes(source, monoid, row, tiling, 0, own_lanes)

    known = program.reduce(row, fold)
    program.write(known, False, (*row, 0))
    if any(program.vary):
        for column, _ in lang.simd(program.length, lanes):
            # If a pass is costly, the next row is prefetched there, where the wait is better
            # hidden.
            if not any(each.kept for each in program.passes):
                program.fused.prefetch((*row[:-1], row[-1] + 1, column))
            program.write(known, True, (*row, column), streaming)


@lang.function
def rows_in_teams(program: Program, kept: Any, teams: Teams) -> None:
    """The GPU's kernel, in which a team of items takes a row. Spare teams get an empty row."""
    (group,) = lang.group_index()
    team, item = teams.place()
    flat, rows = group * teams.number + team, math.prod(kept)
    row, length = unravel(min(flat, rows - 1), kept), program.length if flat < rows else 0

    def fold(source: Elements, monoid: Siblings, division: Any) -> Any:
        return interleaved_items(source, monoid, row, (0, 1, 0, length), (None,), teams, division)

    known = program.reduce(row, fold)
    if flat < rows and item == 0:
        program.write(known, False, (*row, 0))
    if any(program.vary):
        program.write_along(known, row, item, teams.size, length)


def _depths(problem: Problem) -> list[int]:
    """For each term, how many passes must come before it is known."""
    depths: list[int] = []
    for term in problem.terms:
        if type(term) is Reduced:
            depths.append(depths[term.operand] + 1)
        else:
            depths.append(max([depths[n] for n in term.operands]) if type(term) is Apply else 0)
    return depths


def revisits_rows(problem: Problem) -> bool:
    if any(map(problem.varies, problem.outputs)):
        return True
    return len(problem.reductions) > 1 and max(_depths(problem)) > 1


def _worth_keeping(
    problem: Problem, costs: list[int], results: Sequence[Sequence[int]]
) -> list[list[int]]:
    """For each pass, the terms to save for a later pass. `results` has what each pass computes."""
    room = _KEPT_BYTES
    kept: list[list[int]] = [[] for _ in results]
    costly: dict[int, int] = {}
    known: set[int] = set()
    for number, wanted in enumerate(results):
        for term in sorted(needed(problem.terms, wanted, costly).intersection(costly) - known):
            dtype = problem.dtype_of(term)
            if dtype.names is None and dtype.itemsize <= room:
                room -= dtype.itemsize
                kept[costly[term]].append(term)
                known.add(term)
        for term in needed(problem.terms, wanted, known):
            if costs[term] > CHEAP:
                costly.setdefault(term, number)
    return kept


def schedule_rows(problem: Problem, walk: Walk, workgroup: int, tuning: Tuning) -> Schedule:
    depths, reductions = _depths(problem), problem.reductions
    levels = [[n for n in reductions if depths[n] == d] for d in range(1, max(depths) + 1)]
    operands = [tuple(reductions[n].operand for n in level) for level in levels]
    vary = tuple(map(problem.varies, problem.outputs))
    last = [result for result, varies in zip(problem.results, vary, strict=True) if varies]
    costs = varying_costs(problem)
    steady = [n for n, term in enumerate(problem.terms) if type(term) is Apply and not costs[n]]
    keeps = _worth_keeping(problem, costs, [*operands, last or operands[-1]])
    everything = list(reductions.values())
    packs = reducers.packs_for(problem, everything, walk, False, tuning)
    passes = []
    for level, folded, kept in zip(levels, operands, keeps, strict=False):
        own = [reductions[number] for number in level]
        monoid = siblings_of(problem, own, tuning)
        once = tuple(number for number in steady if depths[number] == depths[level[0]])
        if tuning.cooperative:
            passes.append(Pass(monoid, tuple(level), folded, packs, (), once))
            continue
        lanes = reducers.lanes_for(problem, own, monoid, walk, tuning)
        copies = tuple((number, problem.dtype_of(number)) for number in kept)
        passes.append(Pass(monoid, tuple(level), folded, lanes, copies, once))
    fused, outputs = bind(problem, walk.axes)
    terms = tuple(None if type(term) is Reduced else term for term in fused.terms)
    numbered = any(reduced.fold.is_numbered for reduced in everything)
    numbering = Operand(None, 0, stride_classes(walk.axes, -1)) if numbered else None
    pack = pack_length(problem, walk.folded[-1], tuning) if tuning.cooperative else 1
    given = numbering, tuple(passes), outputs, vary, Size(walk.length), pack
    program = Program(fused._replace(terms=terms), *given)
    kept_axes, scale = sizes(walk.kept), scale_of(problem)
    if tuning.cooperative:
        teams = reducers.teams_for(walk.length, packs, workgroup, passes[0].monoid)
        shape = (ceil_div(walk.outputs, teams.number.value) * workgroup,)
        options: dict[str, Any] = {"workgroup": (workgroup,), "masked": False}
        request = Request(rows_in_teams, (program, kept_axes, teams), shape, **scale, **options)
        return Schedule((request,))
    batch, lanes = splitting.outputs_per_item(walk), vector_lanes(problem, walk.axes[-1], tuning)
    read = {access.buffer_slot for access in problem.reads}
    fresh = [x for x in problem.outputs if problem.varies(x) and x.buffer_slot not in read]
    written = math.prod(problem.shape) * sum(output.dtype.itemsize for output in fresh)
    arguments = program, kept_axes, Size(batch), lanes, Size(written >= tuning.streaming_bytes)
    shape = (ceil_div(walk.outputs, batch),)
    return Schedule((Request(rows_in_lanes, arguments, shape, **scale, **splitting.ALONE),))
