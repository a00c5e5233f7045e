"""Keeps work and memory in program order on CuPy's streams, whichever the user selects."""

import threading
from typing import Any, NamedTuple

import cupy
from cupy.cuda import runtime

from karray.backends.queued import ForkGuard

RUNTIME = "ROCm" if runtime.is_hip else "CUDA"
fork_guard = ForkGuard(f"a {RUNTIME}")


class Stream(NamedTuple):
    """The per-thread default stream has one handle, but is another stream in each `thread`."""

    handle: Any
    thread: threading.Thread | None


class Queue:
    """Keeps a device's work in program order, whichever streams and devices the user selects.

    Inside `with queue.lock, queue as stream` the device is current, and its current stream follows
    all the work queued before. If Python code released the lock, Ctrl-C could leave it held.
    """

    def __init__(self, index: int) -> None:
        self._index = index
        self._last: Stream | None = None
        self.lock = threading.RLock()
        self._devices_before: list[int] = []

    def __enter__(self) -> Stream:
        fork_guard.enter()
        before = runtime.getDevice()
        self._devices_before.append(before)
        try:
            if before != self._index:
                runtime.setDevice(self._index)
            handle = cupy.cuda.get_current_stream(self._index)
            per_thread = handle.ptr == runtime.streamPerThread
            thread = threading.current_thread() if per_thread else None
            if (last := self._last) is None or last != (handle, thread):
                stream = Stream(handle, thread)
                if last is not None:
                    order(last, stream)
                self._last = last = stream
        except BaseException:
            self.__exit__()
            raise
        return last

    def __exit__(self, *_: object) -> None:
        before = self._devices_before.pop()
        if before != self._index:
            runtime.setDevice(before)


def order(first: Stream, then: Stream) -> None:
    """Make later work on `then` wait for what `first` has been given so far."""
    if {first.thread, then.thread} <= {None, threading.current_thread()}:
        then.handle.wait_event(first.handle.record(cupy.cuda.Event(disable_timing=True)))
    else:
        runtime.deviceSynchronize()


_queues: dict[int, Queue] = {}


def queue_of(index: int) -> Queue:
    return _queues.setdefault(index, Queue(index))


class Buffer:
    """Once it is dropped, CuPy's pool reuses the memory on the `home` stream without waiting."""

    __slots__ = ("__weakref__", "home", "nbytes", "pointer")

    def __init__(self, pointer: Any, nbytes: int, home: Stream) -> None:
        self.pointer = pointer
        self.nbytes = nbytes
        self.home = home
