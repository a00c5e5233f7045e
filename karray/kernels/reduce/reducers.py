"""Chooses how many lanes or work-items share a row of a reduction.

Where the number affects the result, it depends only on the reduction's dtype and length, and not on
the expression. So a reduction has the same bits whatever it is fused with.
"""

from karray.kernels.common.fused import VECTORISED_SCALARS, vector_lanes
from karray.kernels.common.packs import pack_length
from karray.kernels.common.problem import Fold, Problem, Reduced, real_itemsize
from karray.kernels.monoids import Monoid
from karray.kernels.reduce import splitting
from karray.kernels.reduce.rows import Packs, Teams
from karray.kernels.reduce.splitting import Walk
from karray.lang.values.convert import stored_dtypes
from karray.launch.arguments import Size
from karray.launch.geometry import power_of_two_above
from karray.launch.tuning import Tuning

_PACKS_PER_ITEM = 4
# A larger team must also join its states through local memory, so its items take twice as many
# packs. On an H200, a layer norm of rows of 1,000 then takes 0.41 ms in place of 0.53.
_SHUFFLING_TEAM = 32
# With more arrays than this, an item needs only one pack of each, and larger teams coalesce better.
_MANY_READS = 16
# With an operator that must keep order, each lane is a separate stream for the CPU to prefetch.
_ORDERED_LANES = 8


def _rounding(reductions: list[Reduced]) -> Fold | None:
    """The first reduction that rounds. The planner ensures that all such have the same dtype."""
    return next((reduced.fold for reduced in reductions if reduced.fold.rounds), None)


def _order_bound(reductions: list[Reduced]) -> Fold | None:
    return next((reduced.fold for reduced in reductions if reduced.fold.depends_on_order), None)


PARTS = Packs(1, False, Size(0), 1, _PACKS_PER_ITEM)
"""How a GPU's items take the parts of a split reduction."""


def lanes_for(
    problem: Problem, reductions: list[Reduced], monoid: Monoid, walk: Walk, tuning: Tuning
) -> int:
    fold = _order_bound(reductions)
    if fold and fold.operator:
        small = len(stored_dtypes(fold.dtype)) <= VECTORISED_SCALARS
        if walk.along or not small:
            return _ORDERED_LANES if small and fold.operator.vectorises else 1
    if fold and walk.along:
        return tuning.vector_bytes // real_itemsize(fold.dtype)
    widest = max(real_itemsize(part.dtype) for part in monoid.block.identity)
    return min(vector_lanes(problem, walk.axes[-1], tuning), 2 * tuning.vector_bytes // widest)


def packs_for(
    problem: Problem, reductions: list[Reduced], walk: Walk, flattened: bool, tuning: Tuning
) -> Packs:
    widest = 1 if flattened else pack_length(problem, walk.folded[-1], tuning)
    fold = _rounding(reductions)
    length = splitting.pack_of(fold, tuning) if fold else widest
    row = walk.folded[-1].extent
    # Most rows of such a length start unaligned for packs. Single elements still coalesce.
    is_ragged = not (flattened or reductions[0].fold.operator) and row % length != 0
    is_ragged &= row < walk.outputs * walk.length
    ahead = min(_PACKS_PER_ITEM, splitting.loads_ahead(problem.cost))
    least = 1 if fold is None and len(problem.reads) > _MANY_READS else _PACKS_PER_ITEM
    return Packs(length, 1 < length <= widest, Size(is_ragged), ahead, least)


def teams_for(length: int, packs: Packs, workgroup: int, monoid: Monoid) -> Teams:
    shuffled = splitting.suits_shuffles(workgroup, monoid)
    taken = 1 if packs.singly.value else packs.length
    needed = power_of_two_above(length // (packs.least * taken))
    if needed > _SHUFFLING_TEAM:
        needed //= 2
    team = min(workgroup, needed) if shuffled else workgroup
    return Teams(Size(workgroup // team), Size(team), shuffled)
