"""Long launches that Ctrl-C can stop.

Python runs signal handlers in the main thread, and never during a native call. So that thread
hands such launches to another, as an *errand*, and waits in Python. The kernels run on while a
handler does. If it raises, a flag that they test in their loops ends them.

An errand overwrites no array, and records its results only once they are complete. So nothing has
to be undone. But a handler must `wait_for` it before touching what it reads or fills.
"""

import _thread
import ctypes
import itertools
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from karray.backends.base import Then
from karray.backends.cpu import threads
from karray.backends.queued import issue

# Estimated instructions for each thread: from several milliseconds to a fraction of a second.
_LONG_WORK = 2**28
# A signal that another thread takes, or that Python only imitates, does not end a wait.
_WAIT_SECONDS = 0.05
_NAP_MICROSECONDS = 1000

Job = Callable[[int], object]
"""Runs a kernel, given the address of the flag that stops it."""

running: list["_Errand"] = []
"""At most one. Its kernels have the pool of threads to themselves."""
_exiting = threading.Event()


def is_long(groups: int, work: int) -> bool:
    return work >= _LONG_WORK and work >= _LONG_WORK * min(groups, threads.busy_cores())


class _Errand:
    def __init__(self, jobs: Sequence[Job], arguments: list[Any], then: Then) -> None:
        self._jobs, self._then = jobs, then
        self.arguments = arguments
        """They include the buffers, which have to outlive the kernels."""
        self.stop = ctypes.c_int64()
        self.error: BaseException | None = None
        self.is_awaited_by_handler = False
        self._over = threading.Lock()
        self._over.acquire()

    def start(self) -> bool:
        """False if the system has no thread to spare."""
        try:
            issue(_thread.start_new_thread, (self._work, ()), map(running.append, (self,)))
        except RuntimeError as error:
            # Any other comes from a signal handler.
            if "new thread" not in str(error):
                raise
            return False
        return True

    def run_here(self) -> None:
        """Other threads than the main one run no handlers, so only an exit stops their kernels."""
        running.append(self)
        if _exiting.is_set():
            self.stop.value = 1
        self._work()
        if self.stop:
            raise SystemExit

    def _work(self) -> None:
        try:
            for job in self._jobs:
                job(ctypes.addressof(self.stop))
            if not self.stop:
                deque(self._then, maxlen=0)
        except BaseException as error:
            self.error = error
        finally:
            running.remove(self)
            self._over.release()

    def wait(self) -> None:
        while self in running:
            self._over.acquire(timeout=_WAIT_SECONDS)


def run(jobs: Sequence[Job], arguments: list[Any], then: Then) -> bool:
    """Run the jobs in turn and then exhaust `then`. False if that is left to the caller."""
    # A new thread would never get to run once Python is finalising.
    if running or sys.is_finalizing():
        return False
    errand = _Errand(jobs, arguments, then)
    try:
        if threading.get_ident() != threading.main_thread().ident:
            errand.run_here()
        elif threads.has_room() and errand.start():
            errand.wait()
        else:
            return False
    except BaseException:
        errand.stop.value = 1
        errand.wait()
        raise
    if errand.error:
        raise errand.error
    return True


def stop_for_exit() -> None:
    """A daemon thread's long kernel would keep the process alive."""
    _exiting.set()
    for errand in running[:]:
        errand.stop.value = 1


def wait_for(buffers: Iterable[Any] | None = None) -> None:
    """Wait for the errand, if it uses one of these buffers or none are named."""
    for errand in running[:]:
        if buffers is not None and set(map(id, buffers)).isdisjoint(map(id, errand.arguments)):
            continue
        if errand.is_awaited_by_handler:
            _wait_natively()
            continue
        try:
            errand.is_awaited_by_handler = True
            errand.wait()
        finally:
            errand.is_awaited_by_handler = False


def _wait_natively() -> None:
    """No handler runs meanwhile. Those of a timer would otherwise pile up inside each other."""
    while_running = itertools.takewhile(len, itertools.repeat(running))
    naps = map(ctypes.CDLL(None).usleep, itertools.repeat(_NAP_MICROSECONDS))
    deque(zip(while_running, naps, strict=False), maxlen=0)
