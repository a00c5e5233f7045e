"""Stores into arrays, and the hazard rules that keep earlier, deferred reads from seeing them."""

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from karray import caches, native
from karray.backends.cpu import flights
from karray.backends.cpu.flights import running
from karray.dispatch import recording
from karray.dispatch.fusion import evaluation, plan_cache
from karray.dispatch.fusion.plan_cache import Plan
from karray.dispatch.graph import layout, structures, twins
from karray.dispatch.graph import storage as graph
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import Change, Node, Read, Source, Storage, View, commit
from karray.dispatch.memory import broadcasts, elements
from karray.dispatch.recording import Operand, nodes, retention
from karray.kernels.common.predicated import PREDICATED
from karray.kernels.common.problem import Fold
from karray.lang import ir
from karray.lang.ops.operation import Operation
from karray.lang.ops.table import OPERATIONS
from karray.launch import timing
from karray.native import IS_COMPILED, Lock

_WHERE = OPERATIONS["where"]
_COPY_RATIO = 16
# Only so many readers are tested for overlap, since each one left pending is tested again at the
# next write.
_MOST_READERS_COMPARED = 8
_MOST_READERS_BESIDE = 4

_store_models: caches.Table[int, dict[Any, Node]] = caches.Table(4096)
"""Template nodes for stores, keyed by the target's form and then by the source's."""
_known_stores = _store_models.entries


def _live_readers(direct: list[Storage], spared: Storage | None) -> tuple[list[Storage], bool]:
    """The live pending storages among `direct` readers, or reached through dead intermediates.

    Also returns whether `spared` was reached. It is left out, as are readers reached only through
    it.
    """
    live: list[Storage] = []
    if len(direct) == 1 and direct[0] is spared:
        # The only reader is the store's own source, as in `x += y`.
        return live, True
    seen, stack = set(), direct[:]
    reader: Storage
    while stack:
        reader = stack.pop()
        if reader not in seen:
            seen.add(reader)
            if reader is spared:
                continue
            if reader.is_live:
                live.append(reader)
            else:
                stack += reader.pending_readers()
    return live, spared in seen


def _reads_elsewhere(reader: Storage, write: Read, shape: Shape) -> bool:
    """Whether a write misses every element that a pending storage reads directly."""
    node = reader.node
    if node is None or type(node.operation) is not Operation:
        return False
    # Use the axes of both shapes, so that each element read is compared with each one written.
    both, written = (*shape, *node.domain), (*write.strides, *[0] * len(node.domain))
    for read in node.sources:
        if type(read) is Read and read.storage is write.storage:
            walk = read.along((*[0] * len(shape), *read.strides))
            if _overlaps(write.along(written), walk, both, 0):
                return False
    return True


def _affected_readers(
    target: View, write: Read, spared: Storage | None
) -> tuple[list[Storage], bool]:
    """Like `_live_readers`, but without the readers of elements that the write does not touch."""
    direct = target.storage.prune_readers()
    readers, found = _live_readers(direct, spared)
    is_part = readers and target.size * target.dtype.itemsize < target.storage.nbytes
    if not is_part or len(direct) > _MOST_READERS_COMPARED:
        return readers, found
    affected = [each for each in direct if not _reads_elsewhere(each, write, target.shape)]
    return _live_readers(affected, spared)


def _secure(storage: Storage, readers: list[Storage]) -> bool:
    """Protect pending readers from a write, by computing them or by copying the old values.

    If the readers are far larger than the storage, all its readers get a copy and this returns
    True.
    """
    timing.explain(
        "pending work had to be done first, as an array that it reads is written or lent"
    )
    needed = sum([reader.nbytes for reader in readers])
    if needed <= max(retention.PINNED_BYTES, _COPY_RATIO * storage.nbytes):
        evaluation.evaluate(*readers)
        return False
    shape = (storage.nbytes,)
    everything = Read(storage, ir.UINT8, (1,), 0)
    previous = Storage(storage.device, storage.nbytes, None, None)
    previous.define(nodes.copy_node(everything, ir.UINT8, shape, (1,)))
    evaluation.evaluate_one(previous)
    commit(_hand_over_readers(storage, previous))
    return True


def _before_changing(storage: Storage) -> None:
    """Raise pending faults if the storage is shared, and wait for launches that use it.

    The caller holds the lock.
    """
    if storage.outsiders:
        # Outside code reads shared memory with no call that could raise an earlier kernel's error.
        storage.device.engine.faults.raise_any()
    if running:
        flights.wait_for((), storage)


def before_write(storage: Storage) -> None:
    """Bring a storage into memory, and compute everything that needs its present values."""
    # Other threads can go on meanwhile, unless the caller has the lock.
    evaluation.evaluate_one(storage)
    if not (storage.readers or storage.outsiders or running):
        return
    with storage.device.lock:
        _before_changing(storage)
        direct = storage.prune_readers()
        if direct and (readers := _live_readers(direct, None)[0]):
            _secure(storage, readers)
            storage.prune_readers()


def is_whole(view: View, node: Node) -> bool:
    """Whether a view covers all of its pending storage, in the layout that was recorded."""
    whole = Read(view.storage, node.signature[-1], node.strides, 0)
    return view.shape == node.shape and view.read_over(view.shape).equals(whole)


def _address(storage: Storage) -> int | None:
    return storage.device.engine.backend.address(storage.buffer)


def may_alias(one: Storage, other: Storage) -> bool:
    """Whether two storages may share bytes. Distinct ones can only if both are shared outside."""
    return one is other or bool(one.outsiders and other.outsiders)


def _clobbers(write: Read, read: Read, shape: Shape) -> bool:
    """Whether a single pass could overwrite an element before `read` has read it."""
    assert write.storage is not None
    distance = 0
    if read.storage is not write.storage:
        if read.storage is None or not may_alias(read.storage, write.storage):
            return False
        ours, theirs = map(_address, (write.storage, read.storage))
        if ours is None or theirs is None:
            return True
        distance = theirs - ours
    return _overlaps(write, read, shape, distance)


def _overlaps(write: Read, read: Read, shape: Shape, distance: Any) -> bool:
    size, other_size = write.dtype.itemsize, read.dtype.itemsize
    distance += read.offset * other_size - write.offset * size
    # This test separates distinct rows in less time than a lookup in `may_overlap`'s cache.
    if layout.lie_apart(shape, write.strides, size, read.strides, other_size, distance):
        return False
    return layout.may_overlap(shape, write.strides, size, read.strides, other_size, distance)


def _overwritten(target: View, old: Node, source: Operand, where: Source | None) -> Node:
    dtype, shape = target.dtype, old.shape
    if where is None:
        return nodes.copy_node(source, dtype, shape, old.strides)
    sources = where, nodes.source_of(source, shape), target.read_over(shape)
    return nodes.measure(Node(_WHERE, (ir.BOOL, *[dtype] * 3), sources, shape, shape, old.strides))


def _redefine(target: View, old: Node, source: Operand, where: Source | None) -> None:
    """Overwrite a whole pending storage by giving it a new node: `x = a * b; x += c` fuses."""
    storage = target.storage
    new = _overwritten(target, old, source, where)
    previous = Storage(storage.device, storage.nbytes, None, None)
    previous.define(old)
    new.sources = _repointed(new, storage, previous)
    change = itertools.chain(_hand_over_readers(storage, previous), storage.redefinition(new))
    if storage.node is not old:
        # Reading the source has computed the target, so it can no longer be redefined.
        store(target, source, where=where)
        return
    try:
        commit(change)
        nodes.release(target)
    except BaseException:
        # The result had to be computed at once and that failed, so undo the assignment.
        if storage.node is new:
            before = Read(previous, target.dtype, old.strides, 0)
            commit(storage.redefinition(_copy_of(before, old)))
        raise


def _hand_over_readers(storage: Storage, previous: Storage) -> Change:
    """A change that makes the readers of `storage` read `previous`, which has the same values."""
    changes = []
    for reader in storage.prune_readers():
        if node := reader.node:
            previous.readers.append(weakref.ref(reader))
            changes.append((node, "sources", _repointed(node, storage, previous)))
    return itertools.starmap(setattr, changes)


def _repointed(node: Node, old: Storage, new: Storage) -> tuple[Source, ...]:
    return tuple(
        [
            Read(new, s.dtype, s.strides, s.offset)
            if isinstance(s, Read) and s.storage is old
            else s
            for s in node.sources
        ]
    )


def _copy_of(source: View | Read, like: Node) -> Node:
    return nodes.copy_node(source, source.dtype, like.shape, like.strides)


def _store_node(target: View, write: Read, source: Operand, where: Source | None) -> Node:
    shape, dtype = target.shape, target.dtype
    if where is not None:
        sources = nodes.source_of(source, shape), where
        node = Node(PREDICATED, (dtype, ir.BOOL, dtype), sources, shape, shape, write.strides)
        return plan_cache.aim(node, write)
    value: Any = source
    if isinstance(source, View):
        view: View = nodes.readable(source)
        form: Any = view.classify()
        value = view.read_over(shape)
    else:
        form = type(value)
    models = _known_stores.get(target.classify())
    if models is None:
        models = _store_models.keep(target.classify(), {})
    model: Node | None = models.get(form)
    if model is None:
        node = Node(nodes.ASTYPE, (dtype, dtype), (value,), shape, shape, write.strides)
        _store_models.grow()
        model = models[form] = plan_cache.aim(node, write).reading(())
    return model.reading((value,))


def _plan_store(
    target: View, write: Read, source: Operand, where: Source | None, beside: Sequence[Storage]
) -> Plan:
    """Plan a store. The storages in `beside` are computed too, in the same pass if possible."""
    node = _store_node(target, write, source, where)
    roots = [graph.new_storage(target.storage.device, 0, None, node)]
    return Plan([*roots, *beside] if beside else roots, write)


def _plan_with_readers(
    target: View, write: Read, source: Operand, where: Source | None, readers: list[Storage]
) -> Plan | None:
    """One pass for a store and for arrays that read its target in place, as in `x += f(x)`."""
    shape = target.shape
    if len(readers) > _MOST_READERS_BESIDE:
        return None
    reader: Storage
    for reader in readers:
        node = reader.node
        if node is None or not (_is_reduced(node, shape) or _is_alike(node, shape)):
            return None
    plan = _plan_store(target, write, source, where, readers)
    return None if _needs_temporary(plan, target, write) else plan


def _is_alike(node: Node, shape: Shape) -> bool:
    return node.shape == shape and type(node.operation) is not Fold


def _is_reduced(node: Node, shape: Shape) -> bool:
    """Whether a node's shape has one value per row, as in `x -= x.max(1, keepdims=True)`."""
    return len(shape) > 1 and node.shape in (shape[:-1], (*shape[:-1], 1))


def _needs_temporary(plan: Plan, target: View, write: Read) -> bool:
    read: Read
    for read in plan.last_reads(target.storage):
        if not read.equals(write) and _clobbers(write, read, target.shape):
            return True
    for table in plan.last_tables():  # noqa: SIM110
        if may_alias(target.storage, table):
            return True
    return False


def _clobbers_only_broadcasts(plan: Plan, target: View, write: Read) -> bool:
    """Whether `broadcasts.detach` would save a temporary, and be the quicker."""
    if not broadcasts.may_repay(target) or plan.last_tables():
        return False
    read: Read
    for read in plan.last_reads(target.storage):
        is_spared = read.equals(write) or broadcasts.is_slight(read, target.shape, target)
        if not is_spared and _clobbers(write, read, target.shape):
            return False
    return True


def _takes_target_values(source: Operand, target: View) -> Storage | None:
    """The source's pending storage, if the store will leave exactly its values in the target."""
    if not isinstance(source, View):
        return None
    view: View = source
    node = view.storage.node
    if node is None or view.shape != target.shape or view.dtype != target.dtype:
        return None
    deferrable = not target.storage.is_shared() and not isinstance(node.operation, Fold)
    return view.storage if deferrable and is_whole(view, node) else None


def _become_copy(storage: Storage, target: View | Read) -> Change | None:
    """A change that makes a pending source a copy of the target, as its inputs are overwritten."""
    node = storage.node
    return None if node is None else storage.redefinition(_copy_of(target, node))


def store(
    target: View, source: Operand, where: Source | None = None, disposable: bool = False
) -> None:
    """Write `source`, cast and broadcast, into a writable view.

    `disposable` says that no array views the source, which then need not outlive the write.

    `where` reads a mask over the target's shape, and unselected elements are never written. With a
    mask no array may view the source, since only its selected elements outlive the write.
    """
    if native.has_fields(target.dtype):
        assert isinstance(source, View) and where is None
        _store_structures(target, source)
        return
    for extent in target.shape:
        if extent == 0:
            return
    lock: Lock = target.storage.device.lock
    if not IS_COMPILED:
        with lock:
            _store_locked(target, source, where, disposable)
        return
    # Explicit calls are quicker than `with`. `Recipe.record` says why they are safe here.
    lock.acquire()
    try:
        _store_locked(target, source, where, disposable)
    finally:
        lock.release()


def _store_locked(target: View, source: Operand, where: Source | None, disposable: bool) -> None:
    storage, write = target.storage, target.read_over(target.shape)
    _before_changing(storage)
    if isinstance(source, View):
        view: View = source
        if view.storage is storage and view.read_over(target.shape).equals(write):
            return
    if storage.twins:
        write_through(target, functools.partial(_store, target, write, source, where, disposable))
    else:
        _store(target, write, source, where, disposable)


def _store_structures(target: View, source: View) -> None:
    """Store structures but not their padding, which may hold fields that the view leaves out."""
    flags = structures.in_fields(target)
    target, source = structures.field_words(target), structures.field_words(source)
    if flags is None:
        store(target, source)
        return
    with target.storage.device.lock:
        store(target, recording.copy(source), where=flags.read_over(target.shape), disposable=True)


def _store(
    target: View, write: Read, source: Operand, where: Source | None, disposable: bool
) -> None:
    storage = target.storage
    if (node := storage.node) is not None:
        if is_whole(target, node):
            _redefine(target, node, source, where)
            return
        evaluation.evaluate_one(storage)
    plan: Plan | None = None
    outliving: Storage | None = None
    if storage.readers:
        is_spared = disposable and isinstance(source, View)
        spared = source.storage if is_spared else _takes_target_values(source, target)  # type: ignore[union-attr]
        readers, source_reads_target = _affected_readers(target, write, spared)
        if readers:
            plan = _plan_with_readers(target, write, source, where, readers)
        copied = readers and plan is None and _secure(storage, readers)
        if spared and source_reads_target and not (copied or disposable):
            outliving = spared
    if plan is None:
        if where is None and elements.stored(target, source):
            return
        plan = _plan_store(target, write, source, where, ())
        overlaps = _needs_temporary(plan, target, write)
        if overlaps and _clobbers_only_broadcasts(plan, target, write):
            plan = None
            broadcasts.detach(target)
            plan = _plan_store(target, write, source, where, ())
            overlaps = _needs_temporary(plan, target, write)
        if overlaps:
            timing.explain("the right-hand side overlaps its target, so it took a temporary")
            plan = None
            plan = _plan_store(target, write, _set_aside(source), _flags_aside(where, target), ())
    plan.run(None if outliving is None else _become_copy(outliving, write))


def write_through(written: View, write: Callable[[], object]) -> None:
    """Write to a view in memory, then to every twin of its bytes. The caller holds the lock."""
    if not written.storage.twins:
        write()
        return
    # A long launch releases one level of the lock, so take a second to keep other threads out.
    with written.storage.device.lock:
        try:
            write()
            update_twins(written)
        except BaseException:
            # Ctrl-C may have come between the write and the update.
            update_twins(written)
            raise


def update_twins(written: View) -> None:
    for target, source in twins.copies_after(written):
        _before_changing(target.storage)
        _store(target, target.read_over(target.shape), source, None, False)


def move(target: View, source: View) -> None:
    """Store into new memory. A pending source is then redefined as a copy of that memory."""
    with target.storage.device.lock:
        stored = _takes_target_values(source, target)
        store(target, source)
        if stored and (change := _become_copy(stored, target)):
            commit(change)


def _flags_aside(where: Source | None, target: View) -> Source | None:
    if not isinstance(where, Read) or (storage := where.storage) is None:
        return where
    if storage.node is None and not may_alias(storage, target.storage):
        return where
    shape = target.shape
    strides = layout.strides_like(shape, [target.strides])
    flags = recording.pending(
        nodes.copy_node(where, ir.BOOL, shape, strides), storage.device, strides
    )
    evaluation.evaluate_one(flags.storage)
    return flags.read_over(shape)


def _set_aside(source: Operand) -> Operand:
    """The source's values in memory that the target does not overlap."""
    if not isinstance(source, View):
        return source
    node = source.storage.node
    aside = source if node is not None and is_whole(source, node) else recording.copy(source)
    evaluation.evaluate_one(aside.storage)
    return aside
