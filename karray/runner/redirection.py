"""Installs the runner's hooks in a process, and in those that it starts."""

import builtins
import functools
import gc
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from karray import native
from karray.api.base import routing
from karray.api.base.arrays import Array
from karray.interop import as_numpy, hooks
from karray.launch.device import Device, DeviceLike
from karray.runner import boundary, import_hook, loading, ownership, pickling
from karray.settings import settings


class _InChild:
    """Installs the runner in a spawned process when unpickled, before the script is imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (None, sorted(ownership.included))


def _redirect_spawned() -> None:
    spawn: Any = sys.modules["multiprocessing.spawn"]
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "karray": _InChild()}


def _stop_preloading() -> None:
    """The fork server would otherwise import the script without the runner."""
    sys.modules["multiprocessing.forkserver"].set_forkserver_preload([])


def _dispatch_on_arrays() -> None:
    """Make `singledispatch` match arrays, whose bases do not include the program's `np.ndarray`."""
    tools: Any = functools
    find, ours = tools._find_impl, as_numpy.ndarray

    def find_impl(kind: type, registry: Mapping[type, Any]) -> Any:
        return find(kind, {ours.__base__ if x is ours else x: f for x, f in registry.items()})

    tools._find_impl = find_impl


def _adopt_special_functions() -> None:
    for found in vars(sys.modules["scipy.special"]).values():
        if type(found) is np.ufunc and found is not getattr(np, found.__name__, None):
            routing.adopt(found)


@functools.cache
def _redirect() -> None:
    builtins.__import__, settings.shadows = import_hook.redirected, True
    gc.callbacks.append(boundary.before_collection)
    _dispatch_on_arrays()
    native.outrank_scalars(Array)
    loading.install()
    pickling.install()
    hooks.once_imported("scipy.special", _adopt_special_functions)
    hooks.once_imported("multiprocessing.spawn", _redirect_spawned)
    hooks.once_imported("multiprocessing.forkserver", _stop_preloading)


def install(device: DeviceLike | None = None, include: Iterable[str] = ()) -> None:
    """Redirect NumPy imports in this process, and in those that `multiprocessing` starts."""
    chosen = None if device is None else Device(device)
    for package in include:
        ownership.include(package)
        boundary.gate.forget()
    if chosen is not None:
        settings.device = os.environ["KARRAY_DEVICE"] = str(chosen)
    _redirect()
