"""NumPy's random functions, made to take and return karray's arrays.

Their streams are sequential, so the host draws them: a transfer perhaps, but never a fallback.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from karray.api.base import values
from karray.api.base.arrays import DTYPES, Array, Scalar, wrap
from karray.api.base.values import NoKernel
from karray.api.host import lending
from karray.api.indexing import gathering
from karray.launch.device import CPU, Device, resolve

_Function: TypeAlias = Callable[..., Any]

_OURS = frozenset({Array, Scalar})
_REORDERINGS = frozenset({"choice", "permutation", "shuffle"})


class _Thread(threading.local):
    is_drawing = False
    """NumPy's methods call each other on `self`, and take only their own arrays back."""


_thread = _Thread()


def _received(result: Any, given: tuple[Any, ...], device: Device) -> Any:
    """A new array as ours. The caller's `out`, or an element of theirs, stays as it is."""
    for x in given:
        if type(x) is np.ndarray and (x is result or x.dtype.hasobject):
            return result
    if device is CPU and result.dtype in DTYPES:
        return wrap(result)
    try:
        values.storable(result.dtype)
    except NoKernel:
        return result
    return values.from_numpy(result, device)


def drawing(original: _Function) -> _Function:
    """Our version of a function of `numpy.random`, or of a method of its generators."""

    @functools.wraps(original)
    def draw(*args: Any, **kwargs: Any) -> Any:
        thread = _thread
        if thread.is_drawing:
            return original(*args, **kwargs)
        try:
            thread.is_drawing = True
            given = (*args, *kwargs.values()) if kwargs else args
            for x in given:
                if type(x) in _OURS:
                    return _with_arrays(original, args, kwargs, given)
            result = original(*args, **kwargs)
        finally:
            thread.is_drawing = False
        return _received(result, given, resolve(None)) if type(result) is np.ndarray else result

    draw.__module__ = "karray.random"
    return draw


@functools.cache
def _parameters(original: _Function) -> list[str]:
    return list(inspect.signature(original).parameters)


def _with_arrays(
    original: _Function, args: tuple[Any, ...], kwargs: dict[str, Any], given: tuple[Any, ...]
) -> Any:
    name = original.__name__
    named = dict(zip(_parameters(original), args, strict=False), **kwargs)
    source = named.get("a", named.get("x")) if name in _REORDERINGS else None
    if type(source) is Array and source.device is not CPU and source.ndim and source.size:
        return _by_positions(original, source, args, kwargs)
    written = source if name == "shuffle" else named.get("out")
    if type(written) is Array:
        arrays = [x for x in given if type(x) in _OURS]
        return lending.HostCall(arrays, [written], written.device).run(original, args, kwargs)
    # A scalar on the CPU is a number like any other, and does not choose the device.
    device = values.common_device(x for x in given if type(x) is Array)
    shown = {key: values.for_numpy(x) for key, x in kwargs.items()}
    result = original(*map(values.for_numpy, args), **shown)
    return _received(result, given, device) if type(result) is np.ndarray else result


def _by_positions(
    original: _Function, source: Array, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """NumPy draws the same positions whatever the elements are, so these stay on their device."""
    name, call = original.__name__, inspect.signature(original).bind(*args, **kwargs)
    if name == "choice" and source.ndim > 1 and "axis" not in _parameters(original):
        raise ValueError("a must be 1-dimensional")
    if name == "shuffle":
        values.writable_view(source)
    axis = normalize_axis_index(call.arguments.pop("axis", 0), source.ndim)
    positions = call.arguments["a" if name == "choice" else "x"] = np.arange(source.shape[axis])
    call.arguments.update({key: values.for_numpy(x) for key, x in call.arguments.items()})
    drawn = original(*call.args, **call.kwargs)
    if name != "shuffle":
        return gathering.take(source, drawn, axis)
    source[...] = gathering.take(source, positions, axis)
    return None
