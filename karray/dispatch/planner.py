"""Fusion: divides a pending graph into stages, each of which is one algorithm's launches.

Storages are visited consumers first. Each is either computed inside the stages that ask for it,
which then ask for its sources in turn, or stored by a stage of its own.
"""

import math
import operator
from collections.abc import Container, Iterable, Sequence
from typing import Any

from karray.dispatch.layout import Shape, Strides, as_positions
from karray.dispatch.storage import Node, Read, Source, Storage, storages_of
from karray.kernels.lookups import Lookup
from karray.kernels.problem import (
    LARGE_OFFSET,
    Access,
    Apply,
    Fold,
    Problem,
    Scalar,
    Scatter,
    Term,
    Whole,
)
from karray.lang.convert import stored_dtypes, stored_numbers
from karray.lang.ir import DType

# Up to this many instructions, computing a value again beats storing it and reading it back.
CHEAP = 12
_READ_COST = 2
# A launch takes about as long as computing this many elements.
_LAUNCH_ELEMENTS = 65536
# More streams than this defeat the prefetchers, whatever the device's own limit.
_MOST_ARGUMENT_BYTES = 2048


class Stage:
    """One fused expression over `shape`, and the `outputs` that it fills."""

    def __init__(self, node: Node, fold: Fold | None, argument_bytes: int) -> None:
        self.shape = shape = node.domain
        self.layout = node.strides
        self.size = math.prod(shape)
        self.fold = fold
        self.outputs: list[Read] = []
        self.inputs: list[Read] = []
        self.tables: dict[Read, int] = {}
        self.scatter: Scatter | None = None
        self.inlined: list[Node] = []
        self._results: list[int] = []
        self._terms: list[Term] = []
        self._numbers: dict[Read, int] = {}
        self.bindings: list[Any] = []
        # The slots of the bindings that another run of the same graph may fill differently.
        self.buffers: dict[tuple[Storage, Any], int] = {}
        self.offsets: list[tuple[int, Storage]] = []
        self.scalars: list[tuple[int, Source]] = []
        self._large = False
        # Arguments are counted in 8-byte words; the launch itself takes some for each axis.
        rank = sum(extent > 1 for extent in shape)
        self._array_words = 2 + rank
        self._words_left = min(argument_bytes, _MOST_ARGUMENT_BYTES) // 8 - 4 * rank - 24
        self._asked: set[Read] = set()

    def _words(self, sources: Sequence[Source], stored: bool) -> int:
        """A stored value adds an output; an inlined one replaces the input that it was."""
        arrays = {source for source in sources if type(source) is Read}
        scalars = sum(1 + (s.dtype.kind == "c") for s in sources if type(s) is not Read)
        return (len(arrays - self._asked) + (1 if stored else -1)) * self._array_words + scalars

    def has_room(self, sources: Sequence[Source], stored: bool) -> bool:
        return self._words(sources, stored) <= self._words_left

    def ask(self, sources: Sequence[Source], stored: bool) -> None:
        self._words_left -= self._words(sources, stored)
        self._asked.update(source for source in sources if type(source) is Read)

    def _slot(self, storage: Storage, dtype: DType) -> int:
        slot = self.buffers.setdefault((storage, dtype), len(self.bindings))
        if slot == len(self.bindings):
            self.bindings.append(storage)
        self._large |= storage.nbytes * len(stored_dtypes(dtype)) // dtype.itemsize >= LARGE_OFFSET
        return slot

    def _access(self, read: Read) -> Access:
        storage, dtype, strides, offset = read
        if storage is None:
            span = abs(offset) + sum(abs(s) * n for s, n in zip(strides, self.shape, strict=True))
            self._large |= span >= LARGE_OFFSET
        slot = None if storage is None else self._slot(storage, dtype)
        if storage is not None:
            self.offsets.append((len(self.bindings), storage))
        self.bindings.append(offset)
        return Access(slot, dtype, len(self.bindings) - 1, strides)

    def _table(self, source: Source) -> int:
        assert isinstance(source, Read) and source.storage is not None
        if source not in self.tables:
            self.tables[source] = len(self._terms)
            slot = self._slot(source.storage, source.dtype)
            self._terms.append(Whole(slot, source.dtype, len(self.bindings)))
            self.bindings.append(source.storage.nbytes // source.dtype.itemsize - 1)
        return self.tables[source]

    def _term(self, source: Source) -> int:
        if not isinstance(source, Read):
            self._terms.append(Scalar(len(self.bindings), source.dtype))
            self.scalars.append((len(self.bindings), source))
            self.bindings += stored_numbers(source)
            return len(self._terms) - 1
        if source not in self._numbers:
            self._numbers[source] = len(self._terms)
            self._terms.append(self._access(source))
            self.inputs.append(source)
        return self._numbers[source]

    def compute(self, node: Node, sources: Sequence[Source], value: Read, stored: bool) -> None:
        """Add the terms of `node`, which later terms know as `value`."""
        if type(node.operation) is Lookup:
            operands = self._table(sources[0]), *map(self._term, sources[1:])
        else:
            operands = tuple([self._term(source) for source in sources])
        if isinstance(node.operation, Fold):
            number = operands[0]
        else:
            number = self._numbers[value] = len(self._terms)
            self._terms.append(Apply(node.operation, node.signature, operands))
        if stored:
            self.outputs.append(value)
            self._results.append(number)
        else:
            self.inlined.append(node)

    def problem(self) -> Problem:
        """Call once, when all terms are in."""
        outputs = tuple([self._access(output) for output in self.outputs])
        terms, results, slots = tuple(self._terms), tuple(self._results), len(self.bindings)
        return Problem(
            self.shape, terms, results, outputs, self.fold, slots, self._large, self.scatter
        )


def pending_below(roots: Iterable[Storage], done: Container[Any] = ()) -> dict[Storage, Node]:
    """Every pending storage that `roots` need, each after its sources, but for those `done`."""
    ordered: dict[Storage, Node] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        storage, expanded = stack.pop()
        node = storage.node
        if node is None or storage in ordered or storage in done:
            continue
        if expanded:
            ordered[storage] = node
        else:
            stack.append((storage, True))
            stack += [(source, False) for source in reversed(storages_of(node))]
    return ordered


def _costs(graph: dict[Storage, Node]) -> dict[Storage | None, int]:
    """What computing each elementwise storage costs, with all below it."""
    costs: dict[Storage | None, int] = {}
    for storage, node in graph.items():
        if not isinstance(node.operation, Fold):
            reads = {source for source in node.sources if type(source) is Read}
            below = sum([costs.get(read.storage, _READ_COST) for read in reads])
            costs[storage] = min(node.operation.cost(node.signature) + below, 2 * CHEAP)
    return costs


def _through(node: Node, shape: Shape, read: Read) -> Sequence[Source] | None:
    """The node's sources as `read` sees them, or None if strides cannot express that."""
    _, _, strides, offset = read
    if strides == node.strides and shape == node.shape and not offset:
        return node.sources
    positions = None
    sources: list[Source] = []
    for source in node.sources:
        if not isinstance(source, Read):
            sources.append(source)
            continue
        storage, dtype, own, start = source
        if own == node.strides:
            sources.append(Read(storage, dtype, strides, start + offset))
        elif not any(own):
            sources.append(Read(storage, dtype, (0,) * len(shape), start))
        else:
            positions = positions or as_positions(node.shape, node.strides, shape, strides, offset)
            if positions is None:
                return None
            first, steps = positions
            walked = tuple([_dot(step, own) for step in steps])
            sources.append(Read(storage, dtype, walked, start + _dot(first, own)))
    return sources


def _dot(position: Sequence[int], strides: Strides) -> int:
    return sum(map(operator.mul, position, strides))


def history(storage: Storage, node: Node) -> tuple[bool, bool]:
    """Whether earlier plans, which did not store a value, have already cost as much as storing it:
    in launches for a few elements each, and in elements."""
    size = math.prod(node.shape)
    # A value that no array shows has only its present readers left, so it waits a round longer.
    return node.visits * _LAUNCH_ELEMENTS >= size, node.spent >= size * (2 - storage.is_live)


def _worth_storing(storage: Storage, node: Node, cost: int, stages: list[Stage]) -> bool:
    size, work = math.prod(node.shape), sum([stage.size for stage in stages])
    often_launched, often_computed = history(storage, node)
    if 2 * work <= size:
        # Reading a few elements computes only those, until the launches add up to the whole.
        return often_launched
    return cost > CHEAP and (2 * work > 3 * size or often_computed)


def _result_of(storage: Storage, node: Node) -> Read:
    """Where each position of the node's domain goes."""
    strides, fold = node.strides, node.operation
    if isinstance(fold, Fold) and len(node.shape) < len(node.domain):
        kept = iter(strides)
        strides = tuple(0 if axis in fold.axes else next(kept) for axis in range(len(node.domain)))
    return Read(storage, node.signature[-1], strides, 0)


def plan(roots: Sequence[Storage], argument_bytes: int, done: Container[Any] = ()) -> list[Stage]:
    """The stages that compute `roots`, all on one device, in the order they must run."""
    graph = pending_below(roots, done)
    costs = _costs(graph)
    wanted = set(roots)
    stages: list[Stage] = []
    demands: dict[Storage, dict[tuple[Stage, Read], None]] = {storage: {} for storage in graph}
    work: list[tuple[Stage, Node, Sequence[Source], Read, bool]] = []

    def place(
        stage: Stage, node: Node, sources: Sequence[Source], value: Read, stored: bool
    ) -> None:
        work.append((stage, node, sources, value, stored))
        stage.ask(sources, stored)
        for source in sources:
            if type(source) is Read and source.storage in demands:
                demands[source.storage][stage, source] = None

    for storage, node in reversed(graph.items()):
        asked = list(demands[storage])
        fold = node.operation if isinstance(node.operation, Fold) else None
        if not (
            fold
            or storage in wanted
            or _worth_storing(storage, node, costs[storage], [stage for stage, _ in asked])
        ):
            inlined = _inline(node, asked)
            if inlined is not None:
                for (stage, read), sources in zip(asked, inlined, strict=True):
                    place(stage, node, sources, read, stored=False)
                continue
        result = _result_of(storage, node)
        shared = None if fold else _stage_to_join(node, result, asked, stages)
        if shared is None:
            shared = Stage(node, fold, argument_bytes)
            stages.append(shared)
        place(shared, node, node.sources, result, stored=True)

    for stage, node, sources, value, stored in reversed(work):
        stage.compute(node, sources, value, stored)
    return stages[::-1]


def _inline(node: Node, asked: list[tuple[Stage, Read]]) -> list[Sequence[Source]] | None:
    """The sources for each demand, or None if some stage cannot take the node in."""
    inlined = []
    added: dict[Stage, list[Source]] = {}
    for stage, read in asked:
        sources = _through(node, stage.shape, read)
        if sources is None:
            return None
        added.setdefault(stage, []).extend(sources)
        if not stage.has_room(added[stage], stored=False):
            return None
        inlined.append(sources)
    return inlined


def _stage_to_join(
    node: Node, result: Read, asked: list[tuple[Stage, Read]], stages: list[Stage]
) -> Stage | None:
    """A stage of the same shape and layout that can store the node as one more output.

    It must be the first to run of those that read the node, and read it only in place; so no
    order of stages changes.
    """
    readers = {stage for stage, _ in asked}
    for stage in [stage for stage in stages if stage in readers][-1:] or stages:
        if (
            stage.fold is None
            and (stage.shape, stage.layout) == (node.shape, node.strides)
            and all(read == result for reader, read in asked if reader is stage)
            and stage.has_room(node.sources, stored=True)
        ):
            return stage
    return None
