"""Host memory. Large blocks are reused, since faulting in fresh pages costs more than a kernel."""

import os
from collections import deque
from typing import Any

import numpy as np

from karray.backends.base import Bytes
from karray.settings import settings

PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
POOL_BYTES = PHYSICAL_BYTES // 8
"""The most that the pool keeps of memory no array uses."""

_SMALLEST_POOLED = 1 << 16
_MOST_BLOCKS = 64
_ALIGNMENT = 64


class HostBuffer:
    """Bytes of host memory, which live as long as any NumPy view of them."""

    __slots__ = ("address", "bytes")

    def __init__(self, data: Bytes, address: int) -> None:
        self.bytes = data
        self.address = address

    def __index__(self) -> int:
        return self.address


class _Block:
    __slots__ = ("address", "capacity", "data")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.data = np.empty(capacity + _ALIGNMENT, np.uint8)
        self.address = -(-self.data.ctypes.data // _ALIGNMENT) * _ALIGNMENT


class _Pool:
    """Idle blocks, oldest first.

    Blocks come back from finalisers, which can interrupt any code of any thread. So there is no
    lock: each step is one atomic operation of the deque, and one that loses a race is harmless.
    """

    def __init__(self) -> None:
        self.idle: deque[_Block] = deque(maxlen=_MOST_BLOCKS)

    def take(self, capacity: int) -> _Block:
        for block in reversed(tuple(self.idle)):
            if block.capacity == capacity and self._remove(block):
                return block
        try:
            return _Block(capacity)
        except MemoryError:
            self.idle.clear()
            return _Block(capacity)

    def give_back(self, block: _Block, bound: int = POOL_BYTES) -> None:
        self.idle.append(block)
        idle = tuple(self.idle)
        excess = sum([block.capacity for block in idle]) - min(bound, settings.pool_bytes)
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


class _Lease:
    """The base of every view of a pooled block: when it dies, nothing can reach the block."""

    __slots__ = ("__array_interface__", "_block", "_pool")

    def __init__(self, block: _Block, nbytes: int) -> None:
        self._block = block
        self._pool = pool
        self.__array_interface__: dict[str, Any] = {
            "version": 3,
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (block.address, False),
        }

    def __del__(self) -> None:
        self._pool.give_back(self._block)


def allocate(nbytes: int) -> HostBuffer:
    if nbytes < _SMALLEST_POOLED:
        data = np.empty(nbytes, np.uint8)
        return HostBuffer(data, data.ctypes.data)
    # Eight sizes to each doubling let similar arrays share blocks.
    step = 1 << (nbytes.bit_length() - 4)
    block = pool.take(-(-nbytes // step) * step)
    return HostBuffer(np.asarray(_Lease(block, nbytes)), block.address)
