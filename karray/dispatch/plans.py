"""The cache of whole plans. A loop records the same graph again and again, and plans it once.

A graph's key holds all that the planner looks at. It leaves out what only becomes an argument:
which buffers and scalars are read, and where in each buffer the first read starts.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from karray.dispatch import planner
from karray.dispatch.planner import Stage
from karray.dispatch.storage import Node, Read, Storage
from karray.kernels.map import schedule_map
from karray.kernels.problem import Scatter
from karray.kernels.reduce import schedule_reduce
from karray.kernels.scan import schedule_scan
from karray.lang.convert import stored_numbers
from karray.launch.engine import Algorithm, Engine

_PLANS_KEPT = 1024


def algorithm_of(stage: Stage) -> Algorithm:
    if stage.fold is None:
        return schedule_map
    return schedule_scan if stage.fold.cumulative else schedule_reduce


class _Survey:
    """A pending graph as a `key`, which knows its `storages` and `scalars` by their numbers."""

    __slots__ = ("key", "numbers", "origins", "scalar_numbers", "scalars", "storages")

    def __init__(self, roots: Sequence[Storage], output: Read | None) -> None:
        self.numbers = numbers = {root: n for n, root in enumerate(dict.fromkeys(roots))}
        self.storages = storages = list(numbers)
        self.origins = origins = [0] * len(storages)
        self.scalars: list[Any] = []
        self.scalar_numbers: dict[int, int] = {}
        key: list[Any] = [len(storages)]
        extra = () if output is None else (output,)
        for storage in storages:
            node = storage.node
            if node is None:
                key.append(storage.nbytes)
                continue
            history = node.visits and planner.history(storage, node)
            key += node.operation, node.signature, node.domain, node.strides, history
            sources, extra = node.sources + extra, ()
            for source in sources:
                if type(source) is not Read:
                    key.append((self._number_of(source), source.dtype))
                    continue
                below, dtype, strides, offset = source
                if below is None:
                    key.append((dtype, strides, offset))
                    continue
                number = numbers.get(below)
                if number is None:
                    number = numbers[below] = len(storages)
                    storages.append(below)
                    origins.append(0 if below.node else offset)
                key.append((number, dtype, strides, offset - origins[number]))
        self.key = tuple(key)

    def _number_of(self, scalar: Any) -> int:
        number = self.scalar_numbers.setdefault(id(scalar), len(self.scalars))
        if number == len(self.scalars):
            self.scalars.append(scalar)
        return number


class _Step:
    """A stage with the survey's numbers in place of its storages, offsets and scalars."""

    def __init__(self, stage: Stage, survey: _Survey) -> None:
        numbers, origins = survey.numbers, survey.origins
        self.algorithm, self.problem, self.size = algorithm_of(stage), stage.problem(), stage.size
        self.launch: Callable[[list[Any]], None] | None = None
        self.buffers = [(slot, numbers[storage]) for (storage, _), slot in stage.buffers.items()]
        self.offsets = [(slot, numbers[storage]) for slot, storage in stage.offsets]
        self.scalars = [(slot, survey.scalar_numbers[id(x)]) for slot, x in stage.scalars]
        self.template = list(stage.bindings)
        for slot, _ in self.buffers:
            self.template[slot] = None
        for slot, number in self.offsets:
            self.template[slot] -= origins[number]
        self.fresh = [numbers[x.storage] for x in stage.outputs if x.storage and x.storage.node]
        by_node = {storage.node: number for storage, number in numbers.items()}
        self.inlined = [by_node[node] for node in stage.inlined]
        self.tables = [numbers[x.storage] for x in stage.tables if x.storage]
        self.inputs = [
            (numbers[storage], dtype, strides, offset - origins[numbers[storage]])
            for storage, dtype, strides, offset in stage.inputs
            if storage is not None
        ]


class Task(NamedTuple):
    """A step, and what it works on. It holds no other storage, which may thus be freed."""

    step: _Step
    engine: Engine
    bindings: list[Any]
    fresh: list[Storage]
    inlined: list[Any]

    def prepare(self) -> Callable[[], None]:
        """Compile and allocate. The result launches, and is unlikely to fail."""
        step, engine, bindings, fresh, inlined = self
        launch = step.launch = step.launch or engine.prepare(step.algorithm, step.problem)
        buffers = {storage: engine.allocate(storage.nbytes) for storage in fresh}

        def run() -> None:
            for slot, _ in step.buffers:
                storage = bindings[slot]
                bindings[slot] = buffers[storage] if storage.node else storage.buffer
            launch(bindings)
            # A storage stays pending until its values exist, so a failure can be tried again.
            for storage, buffer in buffers.items():
                storage.buffer, storage.node = buffer, None
            for node in inlined:
                node.visits += 1
                node.spent += step.size

        return run


def _steps(
    survey: _Survey, roots: Sequence[Storage], output: Read | None, scatter: Scatter | None
) -> list[_Step]:
    engine = roots[0].device._engine
    key = survey.key, scatter
    steps: list[_Step] | None = engine.plans.get(key)
    if steps is None:
        stages = planner.plan(roots, engine.limits.argument_bytes)
        if output is not None:
            stages[-1].outputs[-1], stages[-1].scatter = output, scatter
        if len(engine.plans) >= _PLANS_KEPT:
            del engine.plans[next(iter(engine.plans))]
        steps = engine.plans[key] = [_Step(stage, survey) for stage in stages]
    return steps


def _task(step: _Step, survey: _Survey) -> Task:
    storages, origins, bindings = survey.storages, survey.origins, step.template.copy()
    for slot, number in step.buffers:
        bindings[slot] = storages[number]
    for slot, number in step.offsets:
        bindings[slot] += origins[number]
    for slot, number in step.scalars:
        parts = stored_numbers(survey.scalars[number])
        bindings[slot : slot + len(parts)] = parts
    fresh, inlined = [storages[n] for n in step.fresh], [storages[n].node for n in step.inlined]
    return tuple.__new__(Task, (step, storages[0].device._engine, bindings, fresh, inlined))


def tasks(roots: Sequence[Storage]) -> list[Task]:
    """What computes those of `roots` that are pending, all on one device, in order."""
    roots = [root for root in roots if root.node]
    if not roots:
        return []
    survey = _Survey(roots, None)
    return [_task(step, survey) for step in _steps(survey, roots, None, None)]


class Write(NamedTuple):
    """The tasks that must run first and the one that writes, with all that this one reads."""

    earlier: list[Task]
    last: Task
    inputs: list[Read]
    tables: list[Storage]


def write(node: Node, output: Read, scatter: Scatter | None = None) -> Write:
    """Plan to compute a node straight into `output`, whose storage is in memory."""
    assert output.storage is not None
    # No layout equals these strides, so no other value joins the writing stage as an output.
    node.strides = tuple([0 if extent == 1 else -1 for extent in node.shape])
    roots = [Storage(output.storage.device, 0, None, node)]
    survey = _Survey(roots, output)
    *earlier, last = _steps(survey, roots, output, scatter)
    storages, origins = survey.storages, survey.origins
    return Write(
        [_task(step, survey) for step in earlier],
        _task(last, survey),
        [Read(storages[n], dtype, walk, at + origins[n]) for n, dtype, walk, at in last.inputs],
        [storages[number] for number in last.tables],
    )


def run(pending: list[Task]) -> None:
    """Run and empty a list of tasks, so that each frees its inputs for the next to reuse."""
    pending.reverse()
    while pending:
        pending.pop().prepare()()
