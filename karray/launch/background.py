"""Compiles on another thread, one job at a time.

Nothing is queued: work that is still hot asks again. So an exit or a fork waits for at most one.
"""

import sys
import threading
from collections.abc import Callable

from karray.backends.cpu import threads

# Tracing holds the GIL, which the program needs back after each launch. By default it would wait
# 5 ms for that.
_SWITCH_SECONDS = 0.0002

turn = threading.RLock()
"""Held during a job. Whoever else holds it finds LLVM at rest, as `fork` and exit must."""

_latest: threading.Thread | None = None


def _run(job: Callable[[], object]) -> None:
    with turn:
        interval = sys.getswitchinterval()
        sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
        shortened = sys.getswitchinterval()
        try:
            job()
        finally:
            # Unless the program has set one of its own meanwhile.
            if sys.getswitchinterval() == shortened:
                # Python rounds down to microseconds.
                sys.setswitchinterval(interval + 1e-7)


def is_busy() -> bool:
    return _latest is not None and _latest.is_alive()


def start(job: Callable[[], object]) -> bool:
    """False if the system has no thread to spare. The caller holds the lock of `cpu`."""
    global _latest
    _latest = threads.started(lambda: _run(job), daemon=True)
    return _latest is not None


def wait() -> None:
    if (latest := _latest) is not None:
        latest.join()
