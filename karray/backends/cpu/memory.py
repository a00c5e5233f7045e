"""Host memory. Large blocks are reused, since faulting in fresh pages costs more than a kernel."""

import contextlib
import functools
import operator
import sys
import weakref
from collections.abc import Callable, Iterator
from itertools import filterfalse, repeat
from types import MethodType
from typing import Any

import numpy as np

from karray import native, system
from karray.backends.base import POOL_SHARE, Bytes, pooled_size
from karray.settings import settings

PHYSICAL_BYTES = system.PHYSICAL_BYTES
POOL_BYTES = PHYSICAL_BYTES // POOL_SHARE
"""The most idle memory that the pool keeps, if the process may use all of the machine's."""

_SMALLEST_POOLED = 1 << 14
_LARGEST_TEMPORARY = 10 * 2**20
_MOST_BLOCKS = 64
_MOST_SLACK = 1.5
_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)

_capacity_of = operator.attrgetter("capacity")
_allowed_of = operator.attrgetter("_allowed")


class HostBuffer:
    """A range of the memory of `owner`. NumPy's views have it as their base, and keep it alive."""

    __slots__ = ("address", "nbytes", "owner", "writable")

    def __init__(self, owner: Any, address: int, nbytes: int, writable: bool = True) -> None:
        self._start(owner, address, nbytes, writable)

    def _start(self, owner: Any, address: Any, nbytes: Any, writable: Any) -> None:
        self.owner = owner
        self.address: int = address
        self.nbytes: int = nbytes
        self.writable: bool = writable

    def __index__(self) -> int:
        return self.address

    @property
    def bytes(self) -> Bytes:
        shown: Bytes = native.array_at(
            self, self.address, _BYTE, (self.nbytes,), (1,), self.writable
        )
        return shown

    def is_only_holder(self) -> bool:
        """Whether `owner` is a NumPy array whose memory nothing but this buffer can reach."""
        array = self.owner
        while type(array) is np.ndarray:
            if native.references_to(array) != _HELD_ONCE or weakref.getweakrefcount(array):
                break
            if array.base is None:
                return array.flags.owndata
            array = array.base
        return False


native.recycle_instances(HostBuffer)


def _references_if_held_once() -> int:
    """The reference count of an array with one holder, which differs among Python's versions."""
    holder = [np.empty(0)]
    array = holder[0]
    return native.references_to(array)


_HELD_ONCE = _references_if_held_once()


def _aligned(data: Any) -> int:
    """The first cache line in `data`. A vector that straddles two takes twice as long to store."""
    return (native.address_of(data) + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def new_buffer(owner: Any, address: Any, nbytes: Any, writable: Any) -> HostBuffer:
    """A new `HostBuffer`. Compiled code calls this in half the time of the constructor."""
    buffer: HostBuffer = HostBuffer.__new__(HostBuffer)
    buffer._start(owner, address, nbytes, writable)
    return buffer


class _Block:
    __slots__ = ("address", "capacity", "data")

    def __init__(self, nbytes: int, create: Callable[..., Bytes]) -> None:
        self.capacity = pooled_size(nbytes)
        self.data = create(self.capacity + _ALIGNMENT, np.uint8)
        self.address = _aligned(self.data)

    def fits(self, nbytes: Any) -> bool:
        return bool(nbytes <= self.capacity < _MOST_SLACK * nbytes)


class _Lease(HostBuffer):
    """A buffer in a pooled block. Once it is collected, nothing can reach the block."""

    __slots__ = ("__weakref__", "_watch")

    _watch: Any


class _Pool:
    """A pool of idle blocks, oldest first.

    A block returns to the pool when its lease is collected, which can interrupt any code on any
    thread. So there is no lock. Each step is one atomic operation on the list, and a step that
    loses a race does no harm.

    The callback that returns a block is made of native iterators. One written in Python would
    swallow Ctrl-C, and could outlive its module's names as the interpreter exits.
    """

    def __init__(self) -> None:
        self.idle: list[_Block] = []
        self._give_back = self.idle.append
        self._bound = self._allowed = POOL_BYTES
        self._is_roomy: Callable[[], bool] | None = None
        self._trimmings = self._endless_trimmings()

    def _endless_trimmings(self) -> Iterator[object]:
        """An iterator whose every step drops the oldest blocks until the pool is within bounds."""
        idle = self.idle
        held = map(sum, map(map, repeat(_capacity_of), repeat(idle)))
        is_over = map(operator.gt, held, map(_allowed_of, repeat(self)))
        keep_latest = functools.partial(idle.__delitem__, slice(-_MOST_BLOCKS))
        # Unlike `pop`, this does not fail if another thread has just emptied the list.
        drop_oldest = map(operator.not_, map(idle.__delitem__, repeat(slice(1)))).__next__
        actions: dict[bool, Any] = {True: drop_oldest, False: keep_latest}
        # One step repeats for as long as the action returns true.
        return filterfalse(None, map(operator.call, map(actions.__getitem__, is_over)))

    def take(self, nbytes: Any) -> HostBuffer:
        """The most recently freed block that fits, as it may still be cached, or else a new one."""
        if self._is_roomy is not None:
            self.trim()
        block: _Block
        for block in self.idle[::-1]:
            if block.fits(nbytes) and self._remove(block):
                return self._lease(block, nbytes)
        return self.new(nbytes, np.empty)

    def new(self, nbytes: int, create: Callable[..., Bytes]) -> HostBuffer:
        if nbytes > PHYSICAL_BYTES:
            # A system that overcommits would grant the memory, and kill the process on its use.
            raise MemoryError(f"the machine has {PHYSICAL_BYTES:,} bytes")
        block = _Block(nbytes, create)
        # A finaliser may compute an array as Python exits, when nothing can be imported.
        if not sys.is_finalizing():
            self._read_limits()
        self.trim()
        return self._lease(block, nbytes)

    def _lease(self, block: _Block, nbytes: Any) -> HostBuffer:
        giving_back = zip(map(self._give_back, (block,)), self._trimmings)  # noqa: B905
        lease: _Lease = _Lease.__new__(_Lease)
        lease._start(block, block.address, nbytes, True)
        # If the lease is in a garbage cycle, the callback never runs and the block is freed.
        lease._watch = weakref.ref(lease, MethodType(next, giving_back))
        return lease

    def _read_limits(self) -> None:
        from karray.backends.cpu import room

        cap = system.address_cap()
        allowed = min(PHYSICAL_BYTES, room.group_limit(), cap or PHYSICAL_BYTES)
        self._bound = allowed // POOL_SHARE
        self._is_roomy = functools.partial(room.is_free, allowed // 2) if cap else None

    def bound(self) -> int:
        """The most idle memory that the pool would keep."""
        self._read_limits()
        return self._bound

    def trim(self) -> None:
        """Drop excess idle blocks.

        Near a limit on address space it drops them all, since NumPy and Python cannot reclaim them
        when they run short.
        """
        is_tight = self._is_roomy is not None and not self._is_roomy()
        self._allowed = 0 if is_tight else min(self._bound, settings.pool_bytes)
        next(self._trimmings)

    def make_way(self) -> None:
        """Under a limit, empty the pool before work that allocates and cannot be retried."""
        if self._is_roomy is not None:
            self.idle.clear()

    def _remove(self, block: _Block) -> bool:
        try:
            self.idle.remove(block)
        except ValueError:
            return False
        return True


def _keep_numpys_temporaries() -> None:
    """Raise glibc's threshold for returning memory to the system, by freeing one large block.

    glibc returns a freed block to the system unless it has seen a larger one freed. Under NumPy, a
    program's large temporaries soon raise that threshold. Under karray they stay in the pool, so
    the pages of each of NumPy's medium results would be faulted in again. This block's pages are
    never touched.
    """
    with contextlib.suppress(MemoryError):
        np.empty(_LARGEST_TEMPORARY, np.uint8)


pool = _Pool()
_keep_numpys_temporaries()


def allocate(nbytes: Any) -> HostBuffer:
    if nbytes < _SMALLEST_POOLED:
        data = native.new_bytes(nbytes + _ALIGNMENT)
        return new_buffer(data, _aligned(data), nbytes, True)
    return pool.take(nbytes)


def untouched_zeros(nbytes: int) -> HostBuffer | None:
    """Zero pages that take no memory until written, or None if filling an idle block is quicker."""
    if any(block.fits(nbytes) for block in [*pool.idle]):
        return None
    return pool.new(nbytes, np.zeros)


def require_room(nbytes: int, purpose: str) -> None:
    """Raise `MemoryError` unless `nbytes` are free, before work that would crash without them."""
    from karray.backends.cpu import room

    if not room.is_free(nbytes):
        raise MemoryError(f"unable to allocate {nbytes:,} bytes on cpu {purpose}")
