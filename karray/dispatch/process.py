"""Brings the graph and the devices to rest before the process forks or exits.

A child then inherits no half-made change, and no driver is torn down under its own work.
"""

import atexit
import contextlib
import importlib
import os
import sys
import threading

from karray.backends.base import DeviceUnavailableError
from karray.dispatch.storage import lock
from karray.launch.device import opened


def _wait_for_devices() -> None:
    for device in opened():
        # An inherited device is the parent's to wait for.
        with contextlib.suppress(DeviceUnavailableError):
            device._engine.backend.synchronize()


def _wait_for_imports() -> None:
    """Any call may load a module, which a child would wait on for ever if it were half loaded."""
    # Only Python's private table has those that are still being looked for.
    begun = getattr(importlib._bootstrap, "_module_locks", sys.modules)
    awaited: set[str] = set()
    # A thread may go straight on to its next import.
    while names := {*begun} - awaited:
        awaited |= names
        for name in names:
            if name.startswith(("karray.", "numpy.")):
                with contextlib.suppress(ImportError):
                    importlib.import_module(name)


class _Exit:
    """Keeps daemon threads out of karray for good, when `atexit` lets go of its arguments.

    That is after every exit handler, any of which may wait for such a thread.
    """

    def __del__(self) -> None:
        # `multiprocessing` also empties `atexit`, as a child starts.
        if not threading.main_thread().is_alive():
            lock.acquire()
            _wait_for_devices()


atexit.register(id, _Exit())
# The last to be registered runs first.
os.register_at_fork(before=_wait_for_imports)
os.register_at_fork(before=_wait_for_devices)
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
