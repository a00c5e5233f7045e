"""What reductions and scans share: which way to walk, when to split, and the partial results.

A kernel either runs its lanes or work-items *along* the folded axis, or *across* many outputs
while each walks that axis in turn. The one that reads adjacent memory wins, unless it is short.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray.backends.base import Limits
from karray.kernels import monoids
from karray.kernels.axes import Axis, axes_of, longest_last, memory_order, merge
from karray.kernels.monoids import Monoid, State
from karray.kernels.packs import pack_length
from karray.kernels.problem import Fold, Problem
from karray.lang.memory import Records
from karray.launch.arguments import BufferSlot, Size
from karray.launch.planning import ceil_div, fit_workgroup
from karray.launch.tuning import GPU, Tuning

TASK_ELEMENTS = 16384
"""What a CPU's work-item or a GPU's workgroup must do to be worth splitting off."""

ALONE: dict[str, Any] = {"workgroup": (1,), "masked": False}
"""The launch options of a CPU's kernels, whose work-items are tasks."""

# Fewer large elements make a task.
_TASK_BYTES = 2**20
# The accumulators of a CPU's tile of outputs stay in the first-level cache.
_TILE_BYTES = 16384
# Those of a GPU's work-item stay in registers.
_MOST_ACCUMULATORS = 4
# A larger state takes more shuffles, one for every four bytes, than a trip through local memory.
_SHUFFLED_BYTES = 64


class Walk(NamedTuple):
    kept: list[Axis]
    folded: list[Axis]
    along: bool

    @property
    def axes(self) -> list[Axis]:
        """All axes; lanes or neighbouring work-items run along the last."""
        return self.kept + self.folded if self.along else self.folded + self.kept

    @property
    def outputs(self) -> int:
        return math.prod(axis.extent for axis in self.kept)

    @property
    def length(self) -> int:
        return math.prod(axis.extent for axis in self.folded)


def choose_walk(problem: Problem, tuning: Tuning, *more_strides: Sequence[int]) -> Walk:
    assert problem.fold is not None
    shape, folded_axes = problem.shape, problem.fold.axes
    reads = [access.strides for access in problem.reads]
    strides = [*reads, problem.outputs[0].strides, *more_strides]
    axes = axes_of(shape, strides)
    order = [axis for axis in memory_order(shape, reads) if shape[axis] != 1]
    short = 32 if tuning.cooperative else 16
    kept = merge([axes[axis] for axis in order if axis not in folded_axes])
    ordered = problem.fold.operator is not None
    folded = merge([axes[a] for a in (sorted(order) if ordered else order) if a in folded_axes])
    folded = folded or [Axis(1, (0,) * len(strides))]
    if problem.fold.serial:
        return Walk(
            longest_last(kept, short) if kept else [Axis(1, (0,) * len(strides))], folded, False
        )
    along = not kept or order[-1] in folded_axes
    if kept:
        fastest, other = (folded, kept) if along else (kept, folded)
        if fastest[-1].extent < min(short, longest_last(other, short)[-1].extent):
            along = not along
    if along:
        return Walk(kept, folded if ordered else longest_last(folded, short), along)
    return Walk(longest_last(kept, short), folded, along)


def tuning_for(fold: Fold, tuning: Tuning) -> Tuning:
    """A CPU's own schedules have no workgroups, so asking for a size gets it a GPU's."""
    if fold.workgroup is None or tuning.cooperative:
        return tuning
    return dataclasses.replace(tuning, cooperative=True, vector_bytes=GPU.vector_bytes)


def workgroup_for(fold: Fold, limits: Limits, tuning: Tuning) -> int:
    """The size whose partial results fit local memory. Raises if the one asked for does not."""
    if fold.cumulative:
        size = monoids.for_scan(fold, regrouped=True).state_bytes
    else:
        size = monoids.for_reduction(fold, tuning, in_order=False).state_bytes
    if not tuning.cooperative:
        # A group whose items run in turn keeps one state more.
        limits = dataclasses.replace(limits, local_memory_bytes=limits.local_memory_bytes - size)
    return fit_workgroup(size, limits, tuning, fold.workgroup)


def suits_shuffles(size: int, monoid: Monoid) -> bool:
    """Whether a workgroup can be made of whole sub-groups, and gains by it."""
    return size >= 32 and size.bit_count() == 1 and monoid.state_bytes <= _SHUFFLED_BYTES


def across_workgroup(fold: Fold, size: int, tuning: Tuning) -> dict[str, Any]:
    """The launch options of a GPU's walk across. A state that crowds local memory would crowd
    the registers too, so it gets the same size as when walking along."""
    return (
        {} if fold.workgroup is None and size >= tuning.workgroup_size else {"workgroup": (size,)}
    )


def cached_states(monoid: Monoid) -> int:
    """How many states a CPU's work-item may keep on its stack."""
    return max(1, _TILE_BYTES // monoid.state_bytes)


def tile_capacity(problem: Problem, walk: Walk, monoid: Monoid, tuning: Tuning) -> int:
    """The outputs that one work-item takes when walking across."""
    if tuning.cooperative:
        return min(_MOST_ACCUMULATORS, pack_length(problem, walk.axes[-1], tuning))
    count = cached_states(monoid)
    return count // 64 * 64 or count


def split_count(walk: Walk, capacity: int, monoid: Monoid, tuning: Tuning) -> int:
    """How many parts of the folded axes it takes to occupy the device."""
    task = max(64, min(TASK_ELEMENTS, _TASK_BYTES // monoid.state_bytes))
    if walk.along:
        return max(1, min(tuning.saturating_groups // walk.outputs, walk.length // task))
    columns = walk.kept[-1].extent
    items = walk.outputs // columns * ceil_div(columns, capacity)
    if tuning.cooperative:
        wanted, shortest = tuning.saturating_groups * tuning.workgroup_size, 64
    else:
        wanted, shortest = tuning.saturating_groups, max(128, task // columns)
    return max(1, min(wanted // items, walk.length // shortest))


def outputs_per_item(walk: Walk) -> int:
    """How many short rows a CPU's work-item takes when walking along."""
    return max(1, TASK_ELEMENTS // 4 // walk.length)


def sizes(axes: Sequence[Axis]) -> tuple[Size, ...]:
    return tuple(Size(axis.extent) for axis in axes)


class Partials(NamedTuple):
    """One state for each split and output, in a buffer for each part of the state."""

    pointers: tuple[Any, ...]
    outputs: Any
    kept: tuple[Any, ...]

    def _locate(self, split: Any, output: Sequence[Any]) -> Any:
        number = 0
        for position, extent in zip(output, self.kept, strict=True):
            number = number * extent + position
        return split * self.outputs + number

    def read(self, split: Any, output: Sequence[Any]) -> State:
        return tuple(Records(self.pointers)[self._locate(split, output)])

    def write(self, split: Any, output: Sequence[Any], state: State) -> None:
        Records(self.pointers)[self._locate(split, output)] = state


def partials_for(
    problem: Problem, walk: Walk, monoid: Monoid, splits: int
) -> tuple[Partials, tuple[int, ...]]:
    """The partial results, and their buffers' sizes. An unsplit fold needs none."""
    slots = range(problem.slots, problem.slots + len(monoid.identity))
    pointers = tuple(
        BufferSlot(slot, part.dtype, writable=True)
        for slot, part in zip(slots, monoid.identity, strict=True)
    )
    count = splits * walk.outputs if splits > 1 else 0
    partials = Partials(pointers, Size(walk.outputs), sizes(walk.kept))
    return partials, tuple(count * part.nbytes for part in monoid.identity)
