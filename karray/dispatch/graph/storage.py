"""The graph's classes: `Storage` (in memory or pending), `View`, `Node` and `Read`.

An array is a view of a storage, and a pending storage has a node that reads other storages.

A signal handler can raise, or use karray, at any call or loop iteration, so the graph must be
consistent at each of those points. Updates that are valid only together are made as one `Change`.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from karray import caches, native
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.kernels.common.problem import Fold
from karray.lang.ir import DType
from karray.lang.ops.operation import Operation, Signature
from karray.launch.device import CPU, Device

Change: TypeAlias = Iterator[None]
"""An iterator, built from C iterators, that makes assignments as it is consumed.

No bytecode runs meanwhile, so no signal handler can come between the assignments.
"""
commit: Callable[[Change], None] = deque[None](maxlen=0).extend
_node_of, _readers_of = operator.attrgetter("node"), operator.attrgetter("readers")

_FEWEST_READERS_PRUNED = 32
_NO_OUTSIDERS: list[Any] = []

_forms: caches.Table[Hashable, int] = caches.Table(1 << 15)
_form_numbers = itertools.count(1)


def form_of(description: Hashable) -> int:
    """A number that stands for `description` in cache keys, since a number is quicker to hash."""
    return _forms.entries.get(description) or _forms.keep(description, next(_form_numbers))


def form_of_view(device: Device, dtype: DType, shape: Shape, strides: Strides) -> int:
    # NumPy's `long` and `longlong` compare equal, but a result must keep the right type.
    return form_of((device.engine, dtype, type(dtype), shape, strides))


class Read:
    """A strided read of a storage over a node's domain.

    With no storage, the values read are the offsets themselves. Unlike a `View`, a read does not
    keep its storage live (see `Storage.is_live`). It is immutable and compares by value.
    """

    __slots__ = ("dtype", "offset", "storage", "strides")

    def __init__(
        self, storage: Storage | None, dtype: DType, strides: Strides, offset: Any
    ) -> None:
        self._start(storage, dtype, strides, offset)

    def _start(self, storage: Storage | None, dtype: DType, strides: Strides, offset: Any) -> Read:
        self.storage, self.dtype, self.strides = storage, dtype, strides
        self.offset: int = offset
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is Read and self.equals(other)

    def equals(self, other: Read) -> bool:
        if self.storage is not other.storage or self.offset != other.offset:
            return False
        same_walk = self.strides is other.strides or self.strides == other.strides
        return same_walk and (self.dtype is other.dtype or self.dtype == other.dtype)

    def __hash__(self) -> int:
        # Reads that differ only in their strides are too rare to be worth hashing those.
        return native.identity(self.storage) // 16 + self.offset

    def __repr__(self) -> str:
        walk = f"dtype={self.dtype!r}, strides={self.strides}, offset={self.offset}"
        return f"Read(storage={self.storage!r}, {walk})"

    def along(self, strides: Strides) -> Read:
        """A read that starts at the same element, with other strides."""
        return Read(self.storage, self.dtype, strides, self.offset)


def new_read(storage: Storage | None, dtype: DType, strides: Strides, offset: Any) -> Read:
    """Like `new_storage` and `new_view`, twice as fast as the constructor in compiled code."""
    read: Read = Read.__new__(Read)
    return read._start(storage, dtype, strides, offset)


Source: TypeAlias = Read | np.generic


class Node:
    """How to compute a pending storage, which will be dense with `shape` and `strides`."""

    __slots__ = (
        "domain",
        "form",
        "on_repeat",
        "operation",
        "own_weight",
        "pinned",
        "shape",
        "signature",
        "size",
        "sources",
        "spent",
        "strides",
        "urgent",
        "visits",
        "weight",
        "widest",
    )

    def __init__(
        self,
        operation: Operation | Fold,
        signature: Signature,
        sources: tuple[Source, ...],
        domain: Shape,
        shape: Shape,
        strides: Strides,
    ) -> None:
        self.operation = operation
        self.signature = signature
        self.sources = sources
        self.domain = domain
        self.shape = shape
        self.strides = layout.broadcast_strides(shape, strides, shape)
        self.size: float = layout.size_of(domain)
        # Roughly how many instructions this node adds to a kernel, or 0 until first needed.
        self.own_weight = 0
        # Upper bounds on the total weight of the graph below, and on the bytes it keeps alive.
        self.weight = self.pinned = 0
        # The most elements that this node, or any node below it, works on.
        self.widest: float = self.size
        # Whether the node must be computed before control returns to the user.
        self.urgent = False
        # How many plans have computed the node without storing it, and over how many elements.
        self.visits = 0
        self.spent: float = 0.0
        # If not None, this is called when a plan next computes most of the node's elements.
        self.on_repeat: Any = None
        self.form = 0

    def reading(self, sources: tuple[Source, ...]) -> Node:
        """A new node of the same form. Its `sources` must have the strides of this node's."""
        node: Node = Node.__new__(Node)
        node.operation, node.signature, node.sources = self.operation, self.signature, sources
        node.domain, node.shape, node.strides = self.domain, self.shape, self.strides
        node.size, node.widest = self.size, self.size
        node.own_weight, node.form, node.on_repeat = self.own_weight, self.form, None
        node.weight, node.pinned, node.urgent, node.visits, node.spent = 0, 0, False, 0, 0.0
        return node

    def classify(self) -> int:
        """Set `form`, which identifies the node apart from its storages, offsets and scalars."""
        walks = tuple([(s.dtype, s.strides) if type(s) is Read else s.dtype for s in self.sources])
        self.form = form_of((self.operation, self.signature, self.domain, self.strides, walks))
        return self.form


class Storage:
    """A block of device memory. It has a `buffer` once computed, and a `node` until then."""

    __slots__ = (
        "__weakref__",
        "buffer",
        "device",
        "nbytes",
        "node",
        "number",
        "outsiders",
        "owner",
        "padding",
        "prune_at",
        "readers",
        "twins",
    )

    def __init__(self, device: Device, nbytes: Any, buffer: Any, node: Node | None) -> None:
        self._start(device, nbytes, buffer, node)

    def _start(self, device: Device, nbytes: Any, buffer: Any, node: Node | None) -> Storage:
        self.device = device
        self.nbytes: int = nbytes
        self.buffer = buffer
        self.node = node
        # The pending storages that read this one directly. Some may since be freed or computed.
        self.readers: list[weakref.ref[Storage]] = []
        self.prune_at = _FEWEST_READERS_PRUNED
        # An entry for each holder outside karray, which can use this memory at any time.
        # It is "lender", "pointer", or the entry of a loan.
        self.outsiders: list[object] = _NO_OUTSIDERS
        self.owner: weakref.ref[View] | None = None
        # The twins that duplicate some of these bytes, and the twin that owns this storage.
        self.twins: tuple[weakref.ref[Any], ...] = ()
        # The padded copy of these values, if `ops.rolling` has made one.
        self.padding: Any = None
        # The storage's index in the last plan that listed it, which saves a search.
        self.number = -1
        return self

    def outsider_list(self) -> list[Any]:
        """`outsiders`, made safe to append to. Storages start out sharing one empty list.

        The caller has the device's lock, unless the storage is new.
        """
        if self.outsiders is _NO_OUTSIDERS:
            self.outsiders = []
        return self.outsiders

    @property
    def is_live(self) -> bool:
        """Whether an array still views this storage, as opposed to only nodes reading it."""
        return self.owner is not None and native.referent(self.owner) is not None

    def is_shared(self) -> bool:
        """Whether anything outside karray can still use this memory."""
        if not self.outsiders:
            return False
        if self.outsiders == ["lender"] and self.device is CPU and self.buffer.is_only_holder():
            # Another thread may have removed it too, or have added a loan meanwhile.
            with contextlib.suppress(ValueError):
                self.outsiders.remove("lender")
        return bool(self.outsiders)

    def add_reader(self, reader: weakref.ref[Storage]) -> None:
        if len(self.readers) > self.prune_at:
            self.prune_readers()
        self.readers.append(reader)

    def prune_readers(self) -> list[Storage]:
        """Replace `readers` with a new list of those still pending, and return them."""
        known = self.readers
        count = len(known)
        readers = self.pending_readers()
        kept = [native.weak(reader) for reader in readers]
        # A signal handler may have added a reader, so no call may separate test and assignment.
        self.readers = kept if self.readers is known and not known[count:] else self.readers[:]
        self.prune_at = 2 * len(kept) + _FEWEST_READERS_PRUNED
        return readers

    def watch(self) -> object:
        """A token for `is_unwritten_since`.

        The token is the list of readers, which every write replaces unless it is empty.
        """
        if not self.readers:
            self.readers.append(_NOBODY)
        return self.readers

    def is_unwritten_since(self, watch: object) -> bool:
        return self.readers is watch

    def pending_readers(self) -> list[Storage]:
        alive: list[Storage] = []
        reader: Storage | None
        for reference in self.readers:
            reader = native.referent(reference)
            if reader is not None and reader.reads(self):
                alive.append(reader)
        return alive if len(alive) < 2 else list(dict.fromkeys(alive))

    def reads(self, other: Storage) -> bool:
        node = self.node
        if node is not None:
            for source in node.sources:
                if storage_of(source) is other:
                    return True
        return False

    def define(self, node: Node) -> None:
        """Give a new storage its node, and register it as a reader of the node's sources."""
        self.node = node
        reader, previous = native.weak(self), None
        for source in node.sources:
            storage = storage_of(source)
            if storage is not None and storage is not previous:
                storage.add_reader(reader)
                previous = storage

    def redefinition(self, node: Node) -> Change:
        """A change that gives this storage another node, if it is still pending."""
        lists = map(_readers_of, storages_of(node))
        return itertools.chain(
            map(list.append, lists, itertools.repeat(native.weak(self))),
            map(setattr, filter(_node_of, (self,)), ("node",), (node,)),
        )


def new_storage(device: Device, nbytes: Any, buffer: Any, node: Node | None) -> Storage:
    storage: Storage = Storage.__new__(Storage)
    return storage._start(device, nbytes, buffer, node)


_NOBODY = weakref.ref(Storage.__new__(Storage))


def set_nodes(storages: Iterable[Storage], node: Node | None) -> Change:
    return map(setattr, storages, itertools.repeat("node"), itertools.repeat(node))


def storage_of(source: Source) -> Storage | None:
    if type(source) is not Read:
        return None
    read: Read = source
    return read.storage


def storages_of(node: Node) -> list[Storage]:
    return [storage for source in node.sources if (storage := storage_of(source)) is not None]


class View:
    """A strided view of a storage.

    The first view of a storage is its owner, and later views hold the owner as their `base`.
    """

    __slots__ = (
        "__weakref__",
        "base",
        "dtype",
        "form",
        "offset",
        "shape",
        "storage",
        "strides",
        "writable",
    )

    def __init__(
        self,
        storage: Storage,
        dtype: DType,
        shape: Shape,
        strides: Strides,
        offset: Any = 0,
        base: View | None = None,
        writable: Any = True,
    ) -> None:
        self._start(storage, dtype, shape, strides, None)
        self.place(offset, base, writable)

    def _start(
        self, storage: Storage, dtype: DType, shape: Shape, strides: Strides, form: Any
    ) -> View:
        self.storage, self.dtype, self.shape, self.strides = storage, dtype, shape, strides
        self.form: int | None = form
        return self

    def place(self, offset: Any, base: View | None, writable: Any) -> View:
        self.offset: int = offset
        self.base = base
        self.writable: bool = writable
        if base is None:
            self.storage.owner = native.weak(self)
        return self

    def classify(self) -> int:
        """The view's `form`: a number that identifies its device, dtype, shape and strides."""
        if self.form is None:
            self.form = form_of_view(self.storage.device, self.dtype, self.shape, self.strides)
        return self.form

    @property
    def size(self) -> int:
        return layout.size_of(self.shape)

    def derive(
        self,
        shape: Shape,
        strides: Strides,
        offset: Any,
        dtype: Any = None,
        writable: Any = True,
    ) -> View:
        dtype = self.dtype if dtype is None else dtype
        base = self if self.base is None else self.base
        view = new_view(self.storage, dtype, shape, strides, None)
        return view.place(offset, base, writable and self.writable)

    def read_over(self, domain: Shape) -> Read:
        strides = layout.broadcast_strides(self.shape, self.strides, domain)
        return new_read(self.storage, self.dtype, strides, self.offset)


def new_view(storage: Storage, dtype: DType, shape: Shape, strides: Strides, form: Any) -> View:
    """An incomplete view, on which the caller must call `place`."""
    view: View = View.__new__(View)
    return view._start(storage, dtype, shape, strides, form)


def allocate(device: Device, dtype: DType, shape: Shape, strides: Strides) -> View:
    nbytes = layout.size_of(shape) * dtype.itemsize
    storage = Storage(device, nbytes, device.engine.allocate(nbytes), None)
    return View(storage, dtype, shape, strides)


native.recycle_instances(Read, Node, Storage, View)
