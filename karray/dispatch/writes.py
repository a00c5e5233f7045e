"""Writes, and the rules that keep deferred reads from seeing them too early."""

import math

from karray.dispatch import graph, layout, plans, retention, structures
from karray.dispatch.evaluation import evaluate, run_fixed_folds
from karray.dispatch.graph import Operand
from karray.dispatch.layout import Shape
from karray.dispatch.storage import Node, Read, Storage, View, lock
from karray.kernels.problem import Fold
from karray.lang import ir

_COPY_RATIO = 16


def _live_readers(storage: Storage, spared: Storage | None) -> tuple[list[Storage], bool]:
    """The pending arrays that read a storage, directly or through values that no array shows.

    Also whether `spared` is one of them; it is left out, and hides the readers behind it.
    """
    live: list[Storage] = []
    seen, stack = set(), [storage]
    while stack:
        for reader in stack.pop().pending_readers():
            if reader not in seen:
                seen.add(reader)
                if reader is not spared:
                    (live if reader.is_live else stack).append(reader)
    return live, spared in seen


def _secure(storage: Storage, readers: list[Storage]) -> bool:
    """Compute the readers; or if they are far larger, give all readers a copy, and return True."""
    needed = sum([reader.nbytes for reader in readers])
    if needed <= max(retention.PINNED_BYTES, _COPY_RATIO * storage.nbytes):
        evaluate(*readers)
        return False
    shape = (storage.nbytes,)
    everything = Read(storage, ir.UINT8, (1,), 0)
    previous = Storage(storage.device, storage.nbytes, None, None)
    previous.define(graph.copy_node(everything, ir.UINT8, shape, (1,)))
    evaluate(previous)
    _hand_over_readers(storage, previous)
    return True


def before_write(storage: Storage) -> None:
    """Bring a storage into memory, and compute everything that needs its present values."""
    with lock:
        evaluate(storage)
        _secure(storage, _live_readers(storage, None)[0])
        storage.readers = []


def _is_whole(view: View, node: Node) -> bool:
    """Whether a view shows all of its pending storage, as it was recorded."""
    read = view.read_over(view.shape)
    return view.shape == node.shape and read[1:] == (node.signature[-1], node.strides, 0)


def _byte_range(read: Read, shape: Shape, base: int) -> tuple[int, int]:
    low, high = layout.reach(shape, read.strides, read.offset)
    return base + low * read.dtype.itemsize, base + high * read.dtype.itemsize


def _address(storage: Storage) -> int | None:
    return storage.device._engine.backend.address(storage.buffer)


def may_alias(one: Storage, other: Storage) -> bool:
    """Two storages can show the same bytes only if both are shared with the outside."""
    return one is other or bool(one.outsiders and other.outsiders)


def _clobbers(write: Read, read: Read, shape: Shape) -> bool:
    """Whether one pass could overwrite an element before another position has read it."""
    assert write.storage is not None
    if read.storage is None or read == write or not may_alias(read.storage, write.storage):
        return False
    distance = 0
    if read.storage is not write.storage:
        ours, theirs = map(_address, (write.storage, read.storage))
        if ours is None or theirs is None:
            return True
        distance = theirs - ours
    start, stop = _byte_range(write, shape, 0)
    other_start, other_stop = _byte_range(read, shape, distance)
    if start >= other_stop or other_start >= stop:
        return False
    # Views that interleave, such as two columns, keep to their own part of a common period.
    period = math.gcd(*(s * each.dtype.itemsize for each in (write, read) for s in each.strides))
    gap = (other_start - start) % period if period else 0
    return not write.dtype.itemsize <= gap <= period - read.dtype.itemsize


def _redefine(target: View, old: Node, source: Operand) -> None:
    """Overwrite a whole pending storage by giving it a new node: `x = a * b; x += c` fuses."""
    storage = target.storage
    new = graph.copy_node(source, target.dtype, old.shape, old.strides)
    if storage.node is None:
        # Reading the source needed the target's bytes.
        store(target, source)
        return
    previous = Storage(storage.device, storage.nbytes, None, None)
    previous.define(old)
    _hand_over_readers(storage, previous)
    _repoint(new, storage, previous)
    storage.define(new)
    graph.release(target)


def _hand_over_readers(storage: Storage, previous: Storage) -> None:
    for reader in storage.pending_readers():
        assert reader.node is not None
        previous.add_reader(reader)
        _repoint(reader.node, storage, previous)
    storage.readers = []


def _repoint(node: Node, old: Storage, new: Storage) -> None:
    node.sources = tuple(
        s._replace(storage=new) if isinstance(s, Read) and s.storage is old else s
        for s in node.sources
    )


def _plan_store(target: View, write: Read, source: Operand) -> plans.Write:
    return plans.write(graph.copy_node(source, target.dtype, target.shape, target.strides), write)


def _takes_target_values(source: Operand, target: View) -> Storage | None:
    """The source's pending storage, if the store will leave exactly its values in the target."""
    if not isinstance(source, View) or (node := source.storage.node) is None:
        return None
    same = (source.shape, source.dtype) == (target.shape, target.dtype) and _is_whole(source, node)
    deferrable = not target.storage.outsiders and not isinstance(node.operation, Fold)
    return source.storage if same and deferrable else None


def _become_copy(storage: Storage, target: View) -> None:
    """The values that this storage was to be computed from are going; the target will hold it."""
    if (node := storage.node) is not None:
        storage.define(graph.copy_node(target, target.dtype, node.shape, node.strides))


def store(target: View, source: Operand, *, disposable: bool = False) -> None:
    """Write `source`, cast and broadcast, into a writable view.

    `disposable` says that no array shows the source, which then need not outlive the write.
    """
    if target.dtype.names is not None:
        assert isinstance(source, View)
        target, source = structures.words(target), structures.words(source)
    storage, shape = target.storage, target.shape
    if not math.prod(shape):
        return
    write = target.read_over(shape)
    if isinstance(source, View) and source.read_over(shape) == write:
        return
    with lock:
        if storage.node is not None and _is_whole(target, storage.node):
            _redefine(target, storage.node, source)
            return
        evaluate(storage)
        if isinstance(source, View):
            run_fixed_folds(source.storage)
        spared = _takes_target_values(source, target)
        if disposable and isinstance(source, View):
            spared = source.storage
        readers, source_reads_target = _live_readers(storage, spared)
        if _secure(storage, readers):
            source_reads_target = False
        plan = _plan_store(target, write, source)
        looks_up = any(may_alias(table, storage) for table in plan.tables)
        if looks_up or any(_clobbers(write, read, shape) for read in plan.inputs):
            source = _set_aside(source)
            plan = _plan_store(target, write, source)
        plans.run(plan.earlier)
        launch = plan.last.prepare()
        # Before the launch, so that an interrupt during a long kernel finds the graph true.
        storage.readers = []
        if spared is not None and source_reads_target and not disposable:
            _become_copy(spared, target)
        launch()


def _set_aside(source: Operand) -> View:
    """The source's values in memory that the target does not overlap."""
    assert isinstance(source, View)
    node = source.storage.node
    aside = source if node is not None and _is_whole(source, node) else graph.copy(source)
    evaluate(aside.storage)
    return aside
