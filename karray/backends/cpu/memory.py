"""Host memory. Large blocks are reused, since faulting in fresh pages costs more than a kernel."""

import ctypes
import operator
import os
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.backends.base import Bytes
from karray.settings import settings

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
POOL_BYTES = PHYSICAL_BYTES // 8
"""The most that the pool keeps of memory no array uses."""

_SMALLEST_POOLED = 1 << 14
_MOST_BLOCKS = 64
_MOST_SLACK = 1.5
_ALIGNMENT = 64

_capacity_of = operator.attrgetter("capacity")
_pointer_at = ctypes.c_size_t.from_address
_OBJECT_HEADER = object.__basicsize__


def address_of(array: Any) -> int:
    """The first field of an array in NumPy's C interface. `ctypes.data` takes ten times as long."""
    return _pointer_at(id(array) + _OBJECT_HEADER).value


class HostBuffer:
    """Bytes in the memory of `owner`. It is the base of NumPy's views, and so outlives them."""

    __slots__ = ("address", "nbytes", "owner", "writable")

    def __init__(self, owner: Any, address: int, nbytes: int, writable: bool = True) -> None:
        self.owner = owner
        self.address = address
        self.nbytes = nbytes
        self.writable = writable

    def __index__(self) -> int:
        return self.address

    @property
    def __array_interface__(self) -> dict[str, Any]:
        data = self.address, not self.writable
        return {"version": 3, "shape": (self.nbytes,), "typestr": "|u1", "data": data}

    @property
    def bytes(self) -> Bytes:
        return np.asarray(self)


class _Block:
    __slots__ = ("address", "capacity", "data")

    def __init__(self, nbytes: int, create: Callable[..., Bytes]) -> None:
        # Eight sizes to each doubling let arrays that grow keep their blocks for a while.
        step = 1 << (nbytes.bit_length() - 4)
        self.capacity = -(-nbytes // step) * step
        self.data = create(self.capacity + _ALIGNMENT, np.uint8)
        self.address = -(-address_of(self.data) // _ALIGNMENT) * _ALIGNMENT

    def fits(self, nbytes: int) -> bool:
        return nbytes <= self.capacity < _MOST_SLACK * nbytes


class _Pool:
    """Idle blocks, oldest first.

    Blocks come back from finalisers, which can interrupt any code of any thread. So there is no
    lock: each step is one atomic operation of the deque, and one that loses a race is harmless.
    """

    def __init__(self) -> None:
        self.idle: deque[_Block] = deque(maxlen=_MOST_BLOCKS)

    def take(self, nbytes: int) -> _Block:
        """The latest block that fits, as it may still be in a cache; or a new one."""
        for block in tuple(self.idle)[::-1]:
            if block.fits(nbytes) and self._remove(block):
                return block
        return self.new(nbytes, np.empty)

    def new(self, nbytes: int, create: Callable[..., Bytes]) -> _Block:
        try:
            return _Block(nbytes, create)
        except MemoryError:
            self.idle.clear()
            return _Block(nbytes, create)

    def give_back(self, block: _Block, bound: int = POOL_BYTES) -> None:
        self.idle.append(block)
        idle = tuple(self.idle)
        excess = sum(map(_capacity_of, idle)) - min(bound, settings.pool_bytes)
        for oldest in idle:
            if excess <= 0:
                break
            excess -= oldest.capacity
            self._remove(oldest)

    def _remove(self, block: _Block) -> bool:
        try:
            self.idle.remove(block)
        except ValueError:
            return False
        return True


pool = _Pool()


class _Lease(HostBuffer):
    """When it dies, nothing can reach its block."""

    __slots__ = ()
    _pool = pool

    def __del__(self) -> None:
        self._pool.give_back(self.owner)


def allocate(nbytes: int) -> HostBuffer:
    if nbytes < _SMALLEST_POOLED:
        data = np.empty(nbytes, np.uint8)
        return HostBuffer(data, address_of(data), nbytes)
    block = pool.take(nbytes)
    return _Lease(block, block.address, nbytes)


def untouched_zeros(nbytes: int) -> HostBuffer | None:
    """Pages that take no memory until written; None if filling an idle block is quicker."""
    if any(block.fits(nbytes) for block in tuple(pool.idle)):
        return None
    block = pool.new(nbytes, np.zeros)
    return _Lease(block, block.address, nbytes)
