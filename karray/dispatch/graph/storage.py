"""Storages, which are in memory or pending, and the views that arrays are.

A signal handler can raise, or use karray, at any call or turn of a loop. So the graph must be true
at each of them, and changes that only hold together are a `Change`.
"""

import functools
import itertools
import math
import operator
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from karray import caches
from karray.dispatch.graph.layout import Shape, Strides, broadcast_strides
from karray.kernels.common.problem import Fold
from karray.lang.ir import DType
from karray.lang.ops.operation import Operation, Signature
from karray.launch.device import CPU, Device

lock = threading.RLock()
"""Held while the graph changes or runs. Each kernel uses the whole device anyway."""

Change: TypeAlias = Iterator[None]
"""Native iterators that assign as they are exhausted, so that nothing can come in between."""
commit: Callable[[Change], None] = deque[None](maxlen=0).extend
_node_of, _readers_of = operator.attrgetter("node"), operator.attrgetter("readers")

FEWEST_READERS_PRUNED = 64

_forms: caches.Table[Hashable, int] = caches.Table(1 << 15)
_form_numbers = itertools.count(1)


def form_of(description: Hashable) -> int:
    """A number that stands for a description in a cache's key, where it is quicker to hash."""
    return _forms.entries.get(description) or _forms.keep(description, next(_form_numbers))


class Read(NamedTuple):
    """A walk through a storage over a node's domain; without a storage, the offsets themselves.

    Unlike a `View`, it does not keep the storage *live*.
    """

    storage: "Storage | None"
    dtype: DType
    strides: Strides
    offset: int


new_read: Callable[[tuple[Any, ...]], Read] = functools.partial(tuple.__new__, Read)
"""Three times as quick as calling the class."""

Source: TypeAlias = Read | np.generic


class Node:
    """How to compute a pending storage, which will be dense with `shape` and `strides`."""

    __slots__ = (
        "domain",
        "form",
        "operation",
        "pinned",
        "shape",
        "signature",
        "sources",
        "spent",
        "strides",
        "urgent",
        "visits",
        "weight",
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
        self.strides = broadcast_strides(shape, strides, shape) if 1 in shape else strides
        # Upper bounds on the size of the graph below, and on the memory that it keeps alive.
        self.weight = self.pinned = 0
        # Whether it must be computed before control returns to the user.
        self.urgent = False
        # How many plans have computed it without storing it, and over how many elements.
        self.visits = self.spent = 0
        self.form = 0

    def classify(self) -> int:
        """Set `form`, which tells all but the storages, offsets and scalars that it reads."""
        walks = tuple([s[1:3] if type(s) is Read else s.dtype for s in self.sources])
        self.form = form_of((self.operation, self.signature, self.domain, self.strides, walks))
        return self.form


class Storage:
    """Bytes on a device: `buffer` once they exist, and until then the `node` that makes them."""

    __slots__ = (
        "__weakref__",
        "buffer",
        "device",
        "nbytes",
        "node",
        "outsiders",
        "owner",
        "prune_at",
        "readers",
        "twins",
    )

    def __init__(self, device: Device, nbytes: int, buffer: Any, node: Node | None) -> None:
        self.device = device
        self.nbytes = nbytes
        self.buffer = buffer
        self.node = node
        # The pending storages that read this one directly; some may have gone or been computed.
        self.readers: list[weakref.ref[Storage]] = []
        self.prune_at = FEWEST_READERS_PRUNED
        # An entry for each holder outside karray, which can use this memory at any time.
        self.outsiders: list[Literal["lender", "pointer"] | weakref.ref[Any]] = []
        self.owner: weakref.ref[View] | None = None
        # The twins that hold some of these bytes again, and the one that owns this storage.
        self.twins: tuple[weakref.ref[Any], ...] = ()

    @property
    def is_live(self) -> bool:
        """Whether an array still shows this storage, and not only the graph."""
        return self.owner is not None and self.owner() is not None

    def is_shared(self) -> bool:
        """Whether anything outside karray can still use this memory."""
        if self.outsiders == ["lender"] and self.device is CPU and self.buffer.is_only_holder():
            self.outsiders.clear()
        return bool(self.outsiders)

    def add_reader(self, reader: "Storage") -> None:
        if len(self.readers) > self.prune_at:
            self.prune_readers()
        self.readers.append(weakref.ref(reader))

    def prune_readers(self) -> list["Storage"]:
        """Start a new list, and return the pending readers."""
        known = self.readers[:]
        readers = self.pending_readers()
        kept = [*map(weakref.ref, readers)]
        # A signal handler may have added one.
        self.readers = kept if self.readers == known else self.readers[:]
        self.prune_at = 2 * len(kept) + FEWEST_READERS_PRUNED
        return readers

    def watch(self) -> object:
        """For `is_unwritten_since`. Every write to a storage with readers starts a new list."""
        if not self.readers:
            self.readers.append(_NOBODY)
        return self.readers

    def is_unwritten_since(self, watch: object) -> bool:
        return self.readers is watch

    def pending_readers(self) -> list["Storage"]:
        alive: dict[Storage, None] = {}
        for reference in self.readers:
            reader = reference()
            if reader is not None and reader.node is not None and reader.reads(self):
                alive[reader] = None
        return list(alive)

    def reads(self, other: "Storage") -> bool:
        for source in self.node.sources if self.node else ():
            if type(source) is Read and source[0] is other:
                return True
        return False

    def define(self, node: Node) -> None:
        """For a new storage."""
        self.node = node
        for source in node.sources:
            if type(source) is Read and source[0] is not None:
                source[0].add_reader(self)

    def redefinition(self, node: Node) -> Change:
        """Gives a storage another node, if it is pending still."""
        lists = map(_readers_of, storages_of(node))
        return itertools.chain(
            map(list.append, lists, itertools.repeat(weakref.ref(self))),
            map(setattr, filter(_node_of, (self,)), ("node",), (node,)),
        )


_NOBODY = weakref.ref(object.__new__(Storage))


def set_nodes(storages: Iterable[Storage], node: Node | None) -> Change:
    return map(setattr, storages, itertools.repeat("node"), itertools.repeat(node))


def storages_of(node: Node) -> list[Storage]:
    return [s[0] for s in node.sources if type(s) is Read and s[0] is not None]


class View:
    """Elements of a storage. The first view made of a storage owns it; the others hold that one."""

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
        offset: int = 0,
        base: "View | None" = None,
        writable: bool = True,
    ) -> None:
        self.storage = storage
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.offset = offset
        self.base = base
        self.writable = writable
        self.form = 0
        if base is None:
            storage.owner = weakref.ref(self)

    def classify(self) -> int:
        """Set `form`, which tells the device, dtype and layout."""
        self.form = form_of((self.storage.device.engine, self.dtype, self.shape, self.strides))
        return self.form

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def derive(
        self,
        shape: Shape,
        strides: Strides,
        offset: int,
        dtype: DType | None = None,
        writable: bool = True,
    ) -> "View":
        dtype = self.dtype if dtype is None else dtype
        base, writable = self.base or self, writable and self.writable
        return View(self.storage, dtype, shape, strides, offset, base, writable)

    def read_over(self, domain: Shape) -> Read:
        strides = broadcast_strides(self.shape, self.strides, domain)
        return new_read((self.storage, self.dtype, strides, self.offset))


def allocate(device: Device, dtype: DType, shape: Shape, strides: Strides) -> View:
    nbytes = math.prod(shape) * dtype.itemsize
    storage = Storage(device, nbytes, device.engine.allocate(nbytes), None)
    return View(storage, dtype, shape, strides)
