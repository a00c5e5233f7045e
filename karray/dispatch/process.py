"""Brings the graph and the devices to rest before the process forks or exits.

A child then inherits no half-made change, and no driver is torn down under its own work.
"""

import atexit
import contextlib
import os
import threading

from karray.backends.base import DeviceUnavailableError
from karray.dispatch.storage import lock
from karray.launch.device import opened


def _wait_for_devices() -> None:
    for device in opened():
        # An inherited device is the parent's to wait for.
        with contextlib.suppress(DeviceUnavailableError):
            device._engine.backend.synchronize()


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
os.register_at_fork(before=_wait_for_devices)
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
