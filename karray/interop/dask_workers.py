"""Fits karray to a worker of dask.distributed: to its device, and into its memory limit."""

import os
from typing import Any

from distributed.worker import DEFAULT_EXTENSIONS, Worker
from tornado.ioloop import PeriodicCallback

from karray.launch.device import opened
from karray.settings import settings

# Dask starts to spill at 60% of the limit and pauses at 80%, and cannot spill a pool.
_POOL_SHARE = 16
_TRIM_MILLISECONDS = 100


def _trim_pools() -> None:
    """A paused worker allocates nothing, so nothing else would free what it has spilled."""
    for device in opened():
        if device.lock.acquire(blocking=False):
            try:
                device.engine.backend.trim()
            finally:
                device.lock.release()


def _settle_in(worker: Any) -> None:
    # A nanny sets a worker's variables only after the main module, and so karray, is imported.
    if spec := os.environ.get("KARRAY_DEVICE", "").strip():
        settings.device, settings.pickles_move = spec, True
    if limit := worker.memory_manager.memory_limit:
        settings.pool_bytes = min(settings.pool_bytes, limit // _POOL_SHARE)
        trimming = PeriodicCallback(_trim_pools, _TRIM_MILLISECONDS)
        worker.periodic_callbacks["karray"] = trimming
        worker.loop.add_callback(trimming.start)


DEFAULT_EXTENSIONS["karray"] = _settle_in
for _worker in list(Worker._instances):
    _settle_in(_worker)
