"""Devices, and running, watching and explaining deferred work."""

from typing import Any

from karray.api.arrays import Array
from karray.dispatch import evaluation
from karray.dispatch.fallback import FallbackError, FallbackWarning
from karray.dispatch.storage import Storage
from karray.launch.device import Device, default_device, devices, offline_target
from karray.launch.events import Launches, Profile

__all__ = [
    "Device",
    "FallbackError",
    "FallbackWarning",
    "default_device",
    "devices",
    "evaluate",
    "explain",
    "profile",
]


def _storages(arrays: tuple[Any, ...]) -> list[Storage]:
    storages = []
    for x in arrays:
        if not isinstance(x, Array):
            raise TypeError(f"expected karray arrays, got a {type(x).__name__}")
        if x._view is not None:
            storages.append(x._view.storage)
    return storages


def evaluate(*arrays: Array) -> None:
    """Run what is pending for these arrays, and wait for it. Only timing code needs this."""
    storages = _storages(arrays)
    evaluation.evaluate(*storages)
    for storage in storages:
        storage.device._engine.backend.synchronize()


def explain(*arrays: Array, target: str | None = None) -> Launches:
    """The launches that evaluating these arrays would make, without running them.

    `target` is `cuda`, `hip` or `opencl` to plan for such a GPU, which need not be there.
    """
    return evaluation.explain(_storages(arrays), None if target is None else offline_target(target))


def profile() -> Profile:
    """`with profile() as p:` lists `p.launches`, `compiles`, `allocations`, `transfers` and
    `fallbacks`. Deferred work is recorded when it runs, so call `evaluate` inside the block."""
    return Profile()
