"""Public tools to list devices, to run, profile and explain deferred work, and to clear caches."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from karray import caches, native
from karray.api.base import entries, handles
from karray.backends import diskcache
from karray.backends.base import DeviceUnavailableError
from karray.dispatch.fusion import evaluation
from karray.dispatch.ops.fallback import FallbackError, FallbackWarning
from karray.launch.device import Device, default_device, devices, offline_target, opened
from karray.launch.events import Launches, Profile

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

_F = TypeVar("_F", bound=Callable[..., Any])


def _skipped_for_memory(function: _F) -> _F:
    return cast(_F, functools.wraps(function)(entries.Evaluator(function)))


@_skipped_for_memory
def evaluate(*arrays: Any) -> None:
    """Compute any of these arrays that are pending, and wait until they are ready.

    karray computes an array by itself as soon as its values are needed. So this is only for code
    that times or profiles a computation.

    Parameters
    ----------
    *arrays : Array
        NumPy's arrays and scalars are accepted too, and ignored.

    Examples
    --------
    >>> y = ka.linspace(0, 1, 10**6) * 2
    >>> len(ka.explain(y))
    1
    >>> ka.evaluate(y)
    >>> ka.explain(y)
    no launches
    """
    handles.finish(arrays)


def explain(*arrays: Any, target: str | None = None) -> Launches:
    """List the kernel launches that would compute these arrays, without running them.

    The list shows the fused kernels, even if the expression is new and would be interpreted first.

    Parameters
    ----------
    *arrays : Array
        The arrays to plan for. Those that are not pending add no launches.
    target : {"cuda", "hip", "opencl"}, optional
        Plan for a GPU of this kind, which need not be present, instead of the arrays' device.

    Returns
    -------
    list of Launch
        It prints as a table.

    Examples
    --------
    >>> x = ka.linspace(0, 1, 10**6)
    >>> (launch,) = ka.explain(ka.sqrt(x) + 1, target="cuda")
    >>> "__global__" in launch.source
    True
    """
    return evaluation.explain(
        handles.storages_of(arrays), None if target is None else offline_target(target)
    )


def profile() -> Profile:
    """Record what karray does, in every thread, during a `with` block.

    Pending work is recorded when it runs, so call `evaluate` inside the block.

    Returns
    -------
    Profile
        A context manager, which collects the events and prints as a table.

    Examples
    --------
    >>> x = ka.linspace(0, 1, 10**6)
    >>> with ka.profile() as p:
    ...     ka.evaluate(2 * x + 1)
    >>> len(p.launches), p.fallbacks
    (1, [])
    """
    return Profile()


def clear_caches(*, disk: bool = False) -> None:
    """Free every device's idle memory, and forget this process's kernels and plans.

    Arrays are unaffected, whether they are pending or not.

    Parameters
    ----------
    disk : bool
        Also delete the compiled kernels in the disk cache.

    Examples
    --------
    >>> x = ka.linspace(0, 1, 10**6)
    >>> ka.clear_caches()
    >>> print(x[-1])
    1.0
    """
    for device in opened():
        # A forked child cannot reach its parent's GPU.
        with device.lock, contextlib.suppress(DeviceUnavailableError):
            device.engine.synchronize()
            device.engine.allocator.free_idle()
    caches.clear()
    native.forget_keys()
    if disk:
        diskcache.clear()
