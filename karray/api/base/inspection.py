"""Devices, and running, watching and explaining deferred work; emptying caches."""

import contextlib
from typing import Any

import numpy as np

from karray import caches
from karray.backends import diskcache
from karray.backends.base import DeviceUnavailableError
from karray.dispatch.fusion import evaluation
from karray.dispatch.graph.storage import Storage, View
from karray.dispatch.ops.fallback import FallbackError, FallbackWarning
from karray.launch.device import CPU, Device, default_device, devices, offline_target, opened
from karray.launch.events import Launches, Profile
from karray.native import Handle

__all__ = [
    "Device",
    "FallbackError",
    "FallbackWarning",
    "clear_caches",
    "default_device",
    "devices",
    "evaluate",
    "explain",
    "profile",
]


def _storages(arrays: tuple[Any, ...]) -> list[Storage]:
    storages = []
    for x in arrays:
        if isinstance(x, Handle):
            handle: Handle = x
            view: View | None = handle.graph_view
            if view is not None:
                storages.append(view.storage)
        elif not isinstance(x, np.generic | np.ndarray):
            raise TypeError(f"expected arrays or their scalars, got a {type(x).__name__}")
    return storages


def evaluate(*arrays: Any) -> None:
    """Run what is pending for these arrays, and wait for it. Only timing code needs this."""
    storages = _storages(arrays)
    if storages:
        evaluation.evaluate(*storages)
    storage: Storage
    for storage in storages:
        if (device := storage.device) is not CPU:
            with device.lock:
                device.engine.synchronize()


def explain(*arrays: Any, target: str | None = None) -> Launches:
    """The launches that evaluating these arrays would make, without running them.

    `target` is `cuda`, `hip` or `opencl` to plan for such a GPU, which need not be there.
    """
    return evaluation.explain(_storages(arrays), None if target is None else offline_target(target))


def profile() -> Profile:
    """`with profile() as p:` lists `p.launches`, `compiles`, `allocations`, `transfers` and
    `fallbacks`. Deferred work is recorded when it runs, so call `evaluate` inside the block."""
    return Profile()


def clear_caches(*, disk: bool = False) -> None:
    """Free every device's idle memory, and forget the kernels and plans kept in this process.

    With `disk`, delete the compiled kernels on disk too. Arrays, pending or not, are unaffected.
    """
    for device in opened():
        # A forked child cannot reach its parent's GPU.
        with device.lock, contextlib.suppress(DeviceUnavailableError):
            device.engine.synchronize()
            device.engine.backend.free_idle()
    caches.clear()
    if disk:
        diskcache.clear()
