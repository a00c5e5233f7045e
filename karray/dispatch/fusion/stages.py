"""`Stage`: a group of fused values, and their translation into a kernel's terms and bindings."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray.dispatch.graph.storage import Node, Read, Source, Storage
from karray.kernels.common.lookups import Lookup
from karray.kernels.common.problem import (
    LARGE_OFFSET,
    Access,
    Apply,
    Fold,
    Problem,
    Reduced,
    Scalar,
    Scatter,
    Term,
    Whole,
)
from karray.kernels.reduce import grouping
from karray.lang.ir import DType
from karray.lang.values.convert import stored_dtypes, stored_numbers

# More arrays than fit in these bytes defeat the prefetchers, whatever the device's own limit.
_MOST_ARGUMENT_BYTES = 2048


class Work(NamedTuple):
    """A node in a stage: its `sources` over the stage's shape, and the `value` that others read."""

    node: Node
    sources: Sequence[Source]
    value: Read
    stored: bool


class Stage:
    """One fused expression over `shape`, and the `outputs` that it fills."""

    def __init__(self, node: Node, fold: Fold | None, argument_bytes: int) -> None:
        self.shape = shape = node.domain
        self.layout = node.strides
        self.size = math.prod(shape)
        self.fold = fold
        # Consumers come first, until `finish` turns the work into terms.
        self.work: list[Work] = []
        self.asked: set[Read] = set()
        self.outputs: list[Read] = []
        self.inputs: list[Read] = []
        self.tables: dict[Read, int] = {}
        # Whether the last output will be replaced by a view of an array in memory.
        self.writes = False
        self.scatter: Scatter | None = None
        self.inlined: list[Node] = []
        self._results: list[int] = []
        self._terms: list[Term] = []
        self._numbers: dict[Read | Term, int] = {}
        self.bindings: list[Any] = []
        # The binding slots that may get other values when the same graph runs again.
        self.buffers: dict[tuple[Storage, Any], int] = {}
        self.offsets: list[tuple[int, Storage]] = []
        self.scalars: list[tuple[int, Source]] = []
        self._large = False
        # Arguments are counted in 8-byte words; the launch itself takes some for each axis.
        rank = sum([extent > 1 for extent in shape])
        self._array_words = 2 + rank
        self._words_left = min(argument_bytes, _MOST_ARGUMENT_BYTES) // 8 - 4 * rank - 24
        self._words_at_first = self._words_left

    def _words(self, sources: Sequence[Source], stored: bool) -> int:
        """The argument words that a node adds.

        Storing it adds an output, and inlining it removes an input.
        """
        arrays, scalars = set(), 0
        for source in sources:
            if type(source) is not Read:
                scalars += 1 + (source.dtype.kind == "c")
            elif source not in self.asked:
                arrays.add(source)
        return (len(arrays) + (1 if stored else -1)) * self._array_words + scalars

    def has_room(self, sources: Sequence[Source], stored: bool) -> bool:
        return self._words(sources, stored) <= self._words_left

    def accepts(self, sources: Sequence[Source] | set[Read]) -> bool:
        """Whether these sources' strides allow the axes that the fold's grouping has merged."""
        if self.fold is None or len(self.fold.axes) == 1:
            return True
        runs = self.fold.grouping.runs
        return all(
            grouping.follows(runs, self.shape, s.strides) for s in sources if type(s) is Read
        )

    def add(self, work: Work) -> None:
        self.work.append(work)
        self._words_left -= self._words(work.sources, work.stored)
        self.asked.update([source for source in work.sources if type(source) is Read])

    def take_over(self, other: "Stage", work: list[Work]) -> bool:
        """Append another stage's `work` to this stage.

        Returns False if its arguments do not fit.
        """
        words = (other._words_at_first - other._words_left) * self._array_words
        words = -(-words // other._array_words)
        if words > self._words_left:
            return False
        self._words_left -= words
        self.work = work + self.work
        self.asked.update([s for each in work for s in each.sources if type(s) is Read])
        # Schedules split the axes by `self.fold`, which matters only to a fold that rounds.
        if self.fold is None or (other.fold and other.fold.rounds):
            self.fold = other.fold
        return True

    def _slot(self, storage: Storage, dtype: DType) -> int:
        slot = self.buffers.setdefault((storage, dtype), len(self.bindings))
        if slot == len(self.bindings):
            self.bindings.append(storage)
        if storage.nbytes >= LARGE_OFFSET:
            units = storage.nbytes * len(stored_dtypes(dtype)) // dtype.itemsize
            self._large |= units >= LARGE_OFFSET
        return slot

    def _access(self, read: Read) -> Access:
        storage, dtype, strides, offset = read.storage, read.dtype, read.strides, read.offset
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

    def finish(self) -> None:
        for node, sources, value, stored in reversed(self.work):
            if stored or value not in self._numbers:
                self._numbers[value] = self._compute(node, sources)
                if not stored:
                    self.inlined.append(node)
            if stored:
                self.outputs.append(value)
                self._results.append(self._numbers[value])

    def _compute(self, node: Node, sources: Sequence[Source]) -> int:
        operation = node.operation
        if type(operation) is Lookup:
            operands = self._table(sources[0]), *map(self._term, sources[1:])
        else:
            operands = tuple([self._term(source) for source in sources])
        if not isinstance(operation, Fold):
            self._terms.append(Apply(operation, node.signature, operands))
            return len(self._terms) - 1
        if operation.cumulative:
            return operands[0]
        # A mean and a variance both sum the same operand.
        reduced = Reduced(operation, operands[0], node.signature[-1])
        if reduced not in self._numbers:
            self._numbers[reduced] = len(self._terms)
            self._terms.append(reduced)
        return self._numbers[reduced]

    def problem(self) -> Problem:
        """The stage as a `Problem`. Call this only once, after `finish`."""
        outputs = tuple([self._access(output) for output in self.outputs])
        terms, results, slots = tuple(self._terms), tuple(self._results), len(self.bindings)
        return Problem(
            self.shape, terms, results, outputs, self.fold, slots, self._large, self.scatter
        )
