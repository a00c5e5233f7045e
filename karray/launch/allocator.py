"""Allocates a device's memory. If that fails, it frees unused memory and tries again."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

from karray.backends.base import Backend
from karray.backends.cpu import memory
from karray.launch import board, events
from karray.launch.events import active

_Result = TypeVar("_Result")


class Allocator:
    def __init__(self, device: str, backend: Backend) -> None:
        self.device, self.backend = device, backend
        self._unused: Any = None

    def allocate(self, nbytes: Any, zeros: Any = False) -> Any:
        """A new buffer. With `zeros`, the result of the back end's `untouched_zeros`, or None."""
        allocate = self.backend.untouched_zeros if zeros else self.backend.allocate
        try:
            buffer = allocate(nbytes)
        except MemoryError:
            buffer = self._allocate_again(allocate, nbytes)
        if active and buffer is not None:
            events.report(events.Allocation(self.device, nbytes))
        return buffer

    def scratch(self, nbytes: Any) -> Any:
        """A scratch buffer for a launch. A negative size asks for that much of the board.

        A size of 0 is for a parameter that the launch never touches, and all such parameters share
        one buffer.
        """
        if nbytes < 0:
            return self.retrying(board.buffer_of, self.backend, -nbytes)
        if nbytes:
            return self.allocate(nbytes)
        if self._unused is None:
            self._unused = self.backend.allocate(1)
        return self._unused

    def _allocate_again(self, allocate: Callable[[int], Any], nbytes: Any) -> Any:
        self._free_unused()
        try:
            return allocate(nbytes)
        except MemoryError as error:
            most = self.backend.memory_bytes
            reason = f", whose largest array has {most:,}" if nbytes > most else ""
            message = f"unable to allocate {nbytes:,} bytes on {self.device}{reason}"
            raise MemoryError(message) from error

    def retrying(self, attempt: Callable[..., _Result], *given: Any) -> _Result:
        """Call `attempt`. After a `MemoryError`, free all that no array uses and try once more."""
        try:
            return attempt(*given)
        except MemoryError:
            pass
        self._free_unused()
        return attempt(*given)

    def free_idle(self) -> None:
        """Free the device's memory that no array uses.

        That includes the buffers kept for launches. They are small, but a pool that has cut one
        out of a large block cannot free that block.
        """
        self._unused = None
        board.free(self.backend)
        self.backend.free_idle()

    def _free_unused(self) -> None:
        gc.collect()
        self.free_idle()
        # The device may take its memory from the host's, so the host's pool is emptied too.
        memory.pool.idle.clear()
