"""A plan as reusable data: its stages, with indices in place of storages, offsets and scalars."""

from collections.abc import Sequence
from typing import Any

from karray.dispatch.fusion import payoff, planner, reuse
from karray.dispatch.fusion.stages import Stage
from karray.dispatch.graph.storage import Read, Storage
from karray.kernels.common.durations import work_of
from karray.kernels.common.problem import Scatter
from karray.kernels.map import schedule_map
from karray.kernels.reduce import schedule_reduce
from karray.kernels.reduce.tallies import TALLY, schedule_tally
from karray.kernels.scan import schedule_scan
from karray.kernels.scan.compaction import FOLDS, schedule_compaction
from karray.lang.values.convert import stored_numbers
from karray.launch.allocator import Allocator
from karray.launch.engine import Algorithm
from karray.launch.launcher import Launcher
from karray.tiers import selection

_OWN_SCHEDULES: dict[Any, Algorithm] = {
    **dict.fromkeys(FOLDS, schedule_compaction),
    TALLY: schedule_tally,
}


def algorithm_of(stage: Stage) -> Algorithm:
    if stage.fold is None:
        return schedule_map
    if stage.fold in _OWN_SCHEDULES:
        return _OWN_SCHEDULES[stage.fold]
    return schedule_scan if stage.fold.cumulative else schedule_reduce


class Slot:
    """Fills binding `place` from the plan's storage or scalar `number`.

    For an offset binding, `offset` is relative to that storage's origin, the start of its first
    read.
    """

    __slots__ = ("number", "offset", "place")

    def __init__(self, place: Any, number: Any, offset: Any = 0) -> None:
        self.place, self.number, self.offset = place, number, offset


class Step:
    """One stage, ready to run. It refers to the plan's storages and scalars by index."""

    def __init__(
        self, stage: Stage, numbers: dict[Any, int], origins: list[int], allocator: Allocator
    ) -> None:
        self.allocator = allocator
        self.algorithm, self.problem, self.size = algorithm_of(stage), stage.problem(), stage.size
        self.gain, self._is_optional = payoff.gain_of(stage), payoff.is_optional(stage)
        self.toll = 0.0
        """What the last run lost of its `gain` by being interpreted, if NumPy could have had it."""
        self.launcher: Launcher | None = None
        self._candidate: Any = None
        self._work = 0
        self.overwrites = False
        self.is_stoppable = True
        self.template: list[Any] = [None if isinstance(x, Storage) else x for x in stage.bindings]
        self.buffers = [Slot(place, numbers[x]) for (x, _), place in stage.buffers.items()]
        self.offsets = [
            Slot(place, numbers[x], stage.bindings[place] - origins[numbers[x]])
            for place, x in stage.offsets
        ]
        self.numbers: list[Slot] = []
        self.encoded: list[Slot] = []
        for place, number in stage.scalars:
            is_plain = stored_numbers(number)[0] is number
            (self.numbers if is_plain else self.encoded).append(Slot(place, numbers[id(number)]))
        self.fresh = [numbers[x.storage] for x in stage.outputs if x.storage and x.storage.node]
        self.inlined = [numbers[node] for node in stage.inlined]
        self.tables = [numbers[x.storage] for x in stage.tables if x.storage]
        self.inputs: list[tuple[int, Read]] = []
        for x in stage.inputs:
            if x.storage is not None:
                offset = x.offset - origins[numbers[x.storage]]
                self.inputs.append((numbers[x.storage], Read(None, x.dtype, x.strides, offset)))
        self.last_uses: list[int] = []
        self.reuse: Any = None

    def launcher_for_now(self, engine: Any) -> Launcher:
        """The launcher for this run, when the step has no permanent `launcher` yet."""
        request = self.algorithm, self.problem, self.is_stoppable
        if self._candidate is None:
            self._work = work_of(self.problem)
            self._candidate = selection.tiered(engine, *request, self._work)
        if self._candidate is None:
            kernel: Launcher = engine.prepare(*request)
            self.launcher = kernel
            return kernel
        for_now: Launcher = self._candidate.launcher()
        self.launcher = self._candidate.kernel
        is_tolled = self.launcher is None and self._is_optional and self._candidate.loss > 0
        self.toll = payoff.toll_of(self._candidate.loss, self._work) if is_tolled else 0
        return for_now

    def forgo(self, calls: float) -> None:
        """Note that NumPy gets this many calls instead, so that the kernel is compiled in time."""
        if self.toll and self.gain > 0:
            runs = calls / (len(self.inlined) + 1)
            self._candidate.book(runs * self.gain * payoff.UNIT_NS)

    def uses(self) -> set[int]:
        return {slot.number for slot in self.buffers} | {*self.inlined}


def planned(
    roots: Sequence[Storage],
    output: Read | None,
    scatter: Scatter | None,
    storages: list[Storage],
    origins: list[int],
    scalars: list[Any],
) -> list[Step]:
    """The steps for a graph. They refer to `storages` and `scalars` by index."""
    if not any(root.node for root in roots):
        return []
    ordered = roots if output is None else roots[::-1]
    engine = roots[0].device.engine
    stages = planner.plan(ordered, engine.limits.argument_bytes, output is not None)
    if output is not None:
        stages[-1].outputs[-1], stages[-1].scatter = output, scatter
    numbers: dict[Any, int] = {id(scalar): n for n, scalar in enumerate(scalars)}
    for number, storage in enumerate(storages):
        numbers[storage] = numbers[storage.node] = number
    steps = [Step(stage, numbers, origins, engine.allocator) for stage in stages]
    last: Step = steps[-1]
    last.overwrites = output is not None
    # A tally can be interrupted, since no array views its counts until they are complete.
    last.is_stoppable = output is None or stages[-1].fold == TALLY
    # A GPU takes longer to store a value than to compute it again.
    if output is None and not roots[0].device.tuning.cooperative:
        last.reuse = reuse.of_step(last.inlined, last.size, storages)
    needed_later = last.uses()
    for step in reversed(steps[:-1]):
        step.last_uses = list(step.uses() - needed_later)
        needed_later.update(step.last_uses)
    return steps
