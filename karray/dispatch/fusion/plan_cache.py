"""The cache of whole plans. A loop records the same graph again and again, and plans it once.

A graph's key holds all that the planner looks at. It leaves out what only becomes an argument:
which buffers and scalars are read, and where in each buffer the first read starts.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from karray import caches
from karray.backends.cpu import errands
from karray.dispatch.fusion import planner
from karray.dispatch.fusion.stages import Stage
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Change, Node, Read, Storage, new_read, set_nodes
from karray.kernels.common.problem import Scatter
from karray.kernels.map import schedule_map
from karray.kernels.reduce import schedule_reduce
from karray.kernels.reduce.tallies import TALLY, schedule_tally
from karray.kernels.scan import schedule_scan
from karray.kernels.scan.compaction import COMPACT, EXPAND, schedule_compaction
from karray.lang.values.convert import stored_numbers
from karray.launch.engine import Algorithm, Launcher, LongLauncher

_OWN_SCHEDULES: dict[Any, Algorithm] = {
    COMPACT: schedule_compaction,
    EXPAND: schedule_compaction,
    TALLY: schedule_tally,
}
# A plan takes about 200 bytes for each item of its key, and a long graph's has hundreds.
_KEY_ITEMS_PER_ENTRY = 200


def algorithm_of(stage: Stage) -> Algorithm:
    if stage.fold is None:
        return schedule_map
    if stage.fold in _OWN_SCHEDULES:
        return _OWN_SCHEDULES[stage.fold]
    return schedule_scan if stage.fold.cumulative else schedule_reduce


class Plan:
    """The steps that compute pending storages of one device, and what they work on.

    With an `output`, which is in memory, the first root is computed last, straight into that.
    """

    __slots__ = ("_given", "_steps", "engine", "origins", "scalars", "storages")

    storages: list[Any]

    def __init__(
        self, roots: Sequence[Storage], output: Read | None = None, scatter: Scatter | None = None
    ) -> None:
        self.engine = engine = roots[0].device.engine
        self._given = roots, output, scatter
        key = self._survey(roots, output, scatter)
        if errands.running:
            # This is a signal handler. What it is about to fill may be in use, or nearly computed.
            filled = [each for each in self.storages if each.node or (output and each is output[0])]
            errands.wait_for([each.buffer for each in filled])
            key = self._survey(roots, output, scatter)
        steps: list[_Step] | None = engine.plans.entries.get(key)
        while steps is None:
            planned = key
            # A signal handler may compute part of the graph while the planner looks at it.
            try:
                made = self._make_steps(roots, output, scatter)
            except Exception:
                if (key := self._survey(roots, output, scatter)) == planned:
                    raise
            else:
                if (key := self._survey(roots, output, scatter)) == planned:
                    steps = engine.plans.keep(key, made, 1 + len(key) // _KEY_ITEMS_PER_ENTRY)
        self._steps = steps

    def _survey(
        self, roots: Sequence[Storage], output: Read | None, scatter: Scatter | None
    ) -> tuple[Any, ...]:
        """List the storages and scalars, which steps know by their places. Returns the key."""
        self.storages = storages = [*roots]
        self.origins = origins = [0] * len(roots)
        scalars: list[Any] = []
        self.scalars = scalars
        numbers: dict[Any, int] = {storages[0]: 0}
        if len(roots) > 1:
            for root in storages[1:]:
                numbers[root] = len(numbers)
        key: list[Any] = [len(storages), scatter, output and output[1:3]]
        visited = []
        for storage in storages:
            node = storage.node
            if node is None:
                key.append(~storage.nbytes)
                continue
            key.append(node.form or node.classify())
            if node.visits:
                visited.append((numbers[storage], planner.history(storage, node)))
            sources = node.sources
            if output:
                sources, output = (*sources, output), None
            for source in sources:
                if type(source) is not Read:
                    number = numbers.setdefault(id(source), len(scalars))
                    if number == len(scalars):
                        scalars.append(source)
                    key.append(number)
                elif (below := source[0]) is None:
                    key += None, source[3]
                elif below in numbers:
                    number = numbers[below]
                    key += number, source[3] - origins[number]
                else:
                    number = numbers[below] = len(storages)
                    storages.append(below)
                    origins.append(0 if below.node else source[3])
                    key += number, source[3] - origins[number]
        if visited:
            key += visited
            key += [each.node and each.is_live for each in storages]
        return tuple(key)

    def _make_steps(
        self, roots: Sequence[Storage], output: Read | None, scatter: Scatter | None
    ) -> list["_Step"]:
        if not any(root.node for root in roots):
            return []
        ordered = roots if output is None else roots[::-1]
        stages = planner.plan(ordered, self.engine.limits.argument_bytes, output is not None)
        if output is not None:
            stages[-1].outputs[-1], stages[-1].scatter = output, scatter
        numbers: dict[Any, int] = {id(scalar): n for n, scalar in enumerate(self.scalars)}
        for number, storage in enumerate(self.storages):
            numbers[storage] = numbers[storage.node] = number
        steps = [_Step(stage, numbers, self.origins) for stage in stages]
        steps[-1].overwrites = output is not None
        # No array shows a tally's counts until they are complete.
        steps[-1].is_stoppable = output is None or stages[-1].fold == TALLY
        needed_later = {number for _, number in steps[-1].buffers} | {*steps[-1].inlined}
        for step in reversed(steps[:-1]):
            step.last_uses = (
                {number for _, number in step.buffers} | {*step.inlined}
            ) - needed_later
            needed_later |= step.last_uses
        return steps

    def last_reads(self, wanted: Callable[[Storage], bool]) -> list[Read]:
        """The last step's reads of the storages that are `wanted`."""
        reads = []
        for number, dtype, strides, offset in self._steps[-1].inputs:
            if wanted(storage := self.storages[number]):
                reads.append(new_read((storage, dtype, strides, offset + self.origins[number])))
        return reads

    def last_tables(self) -> list[Storage]:
        """The storages that the last step reads anywhere."""
        return [self.storages[number] for number in self._steps[-1].tables]

    def run(self, then: Change | None = None) -> None:
        """A storage stays pending until its values exist, so a failure can be tried again.

        `then` is made in one step with the last launch.
        """
        engine, storages, origins, steps = self.engine, self.storages, self.origins, self._steps
        for step in steps:
            launch = step.launch
            if launch is None:
                launch = engine.prepare(step.algorithm, step.problem, step.is_stoppable)
                step.launch = launch
            for number in step.fresh:
                storage = storages[number]
                buffer = engine.allocate(storage.nbytes)
                # An array may show the memory already, if a signal handler has computed it.
                if storage.buffer is None:
                    storage.buffer = buffer
            bindings = step.template.copy()
            for slot, number in step.buffers:
                bindings[slot] = storages[number].buffer
            for slot, number in step.offsets:
                bindings[slot] += origins[number]
            for slot, number in step.numbers:
                bindings[slot] = self.scalars[number]
            for slot, number in step.encoded:
                parts = stored_numbers(self.scalars[number])
                bindings[slot : slot + len(parts)] = parts
            for number in step.inlined:
                node = storages[number].node
                if node is not None:
                    node.visits += 1
                    node.spent += step.size
            if type(launch) is LongLauncher:
                if not self._run_long(step, launch, bindings):
                    Plan(*self._given).run(then)
                    return
            elif not step.overwrites:
                launch(bindings)
                for number in step.fresh:
                    storages[number].node = None
            elif step.fresh:
                # They could not be computed again from what the launch overwrites.
                finished = set_nodes(map(storages.__getitem__, step.fresh), None)
                launch(bindings, chain(finished, then or ()))
            else:
                launch(bindings, then or ())
            # The next step may then reuse their memory.
            node = storage = buffer = None
            for number in step.last_uses:
                storages[number] = None

    def _run_long(self, step: "_Step", launch: Launcher, bindings: list[Any]) -> bool:
        """Whether the later steps still hold: signal handlers may have changed the graph."""
        fresh = [self.storages[number] for number in step.fresh]
        pending = [(x, x.node.sources) for x in self.storages if x and x.node and x not in fresh]
        target = self._given[1] and self._given[1].storage
        readers = target.pending_readers() if target else []
        launch(bindings, set_nodes(fresh, None))
        # What a handler has recorded meanwhile must not see the write that is still to come.
        if target and (late := [x for x in target.pending_readers() if x not in readers]):
            Plan(late).run()
        is_last = step is self._steps[-1]
        return is_last or all(x.node and x.node.sources is sources for x, sources in pending)


class _Step:
    """A stage with a plan's numbers in place of its storages, offsets and scalars."""

    def __init__(self, stage: Stage, numbers: dict[Any, int], origins: list[int]) -> None:
        self.algorithm, self.problem, self.size = algorithm_of(stage), stage.problem(), stage.size
        self.launch: Launcher | None = None
        self.overwrites = False
        self.is_stoppable = True
        self.buffers = [(slot, numbers[storage]) for (storage, _), slot in stage.buffers.items()]
        self.offsets = [(slot, numbers[storage]) for slot, storage in stage.offsets]
        self.numbers: list[tuple[int, int]] = []
        self.encoded: list[tuple[int, int]] = []
        for slot, x in stage.scalars:
            is_plain = stored_numbers(x)[0] is x
            (self.numbers if is_plain else self.encoded).append((slot, numbers[id(x)]))
        self.template = stage.bindings
        for slot, _ in self.buffers:
            self.template[slot] = None
        for slot, number in self.offsets:
            self.template[slot] -= origins[number]
        self.fresh = [numbers[x.storage] for x in stage.outputs if x.storage and x.storage.node]
        self.inlined = [numbers[node] for node in stage.inlined]
        self.tables = [numbers[x.storage] for x in stage.tables if x.storage]
        self.inputs = [
            (numbers[storage], dtype, strides, offset - origins[numbers[storage]])
            for storage, dtype, strides, offset in stage.inputs
            if storage is not None
        ]
        self.last_uses: set[int] = set()


@caches.memoized(256)
def _layout_of_write(shape: Shape, strides: Strides, is_scatter: bool) -> Strides:
    """Values of this layout may join the stage as outputs. None has that of a scatter."""
    chosen = (-1,) * len(shape) if is_scatter else layout.strides_like(shape, [strides])
    return layout.broadcast_strides(shape, chosen, shape)


def write(
    node: Node, output: Read, scatter: Scatter | None = None, beside: Sequence[Storage] = ()
) -> Plan:
    """Plan to compute a node straight into `output`, whose storage is in memory.

    The storages `beside` it are computed too: in the same pass if they can.
    """
    assert output.storage is not None
    node.strides, node.form = _layout_of_write(node.shape, output.strides, scatter is not None), 0
    return Plan([Storage(output.storage.device, 0, None, node), *beside], output, scatter)
