"""Data types, which are NumPy's own, and conversions between them."""

from typing import Any

import numpy as np

from karray.api import hosted, values
from karray.api.arrays import Array, wrap
from karray.api.hosted import mirrors
from karray.dispatch import fallback, graph, layout
from karray.dispatch.layout import Shape, Strides
from karray.lang.ir import DType
from karray.launch.device import Device, DeviceLike

__all__ = ["astype", "can_cast", "finfo", "iinfo", "result_type"]


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array) else value


@mirrors(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


@mirrors(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(_dtype_of(from_), to, casting)


def finfo(dtype: Any, /) -> Any:
    """As `numpy.finfo`, of a dtype or an array."""
    return np.finfo(_dtype_of(dtype))


def iinfo(dtype: Any, /) -> Any:
    """As `numpy.iinfo`, of a dtype or an array."""
    return np.iinfo(_dtype_of(dtype))


def ordered_strides(shape: Shape, order: str | None, like: Array | None = None) -> Strides:
    """The layout that an `order=` argument asks for. Only with a model can it be A or K."""
    allowed = "CF" if like is None else "CFAK"
    letter = allowed[-1 if like is not None else 0] if order is None else str(order).upper()
    if len(letter) != 1 or letter not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}, not {order!r}")
    if like is not None and letter in "AK":
        own = values.view_of(like).strides
        if layout.is_contiguous(like.shape, own):
            letter = "C"
        elif layout.is_contiguous(like.shape[::-1], own[::-1]):
            letter = "F"
        elif letter == "K" and len(shape) == like.ndim:
            return layout.dense_strides(shape, sorted(range(like.ndim), key=lambda a: -abs(own[a])))
    return layout.dense_strides(shape, range(len(shape))[:: -1 if letter == "F" else 1])


def has_order(x: Array, order: str | None) -> bool:
    """Whether an array satisfies `order=` as it is."""
    ordered_strides(x.shape, order, x)
    letter, shape, strides = str(order or "K").upper(), x.shape, values.view_of(x).strides
    c, f = layout.is_contiguous(shape, strides), layout.is_contiguous(shape[::-1], strides[::-1])
    return {"C": c, "F": f, "A": c or f, "K": True}[letter]


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        fallback.warn(np.exceptions.ComplexWarning(message))


def cast(x: Array, dtype: Any, order: str | None, casting: Any, copy: bool) -> Array:
    """`x.astype`."""
    dtype = np.dtype(dtype)
    if not values.is_supported(dtype):
        arguments, reason = (x, dtype, order, casting), f"kernels do not compute in {dtype}"
        result: Array = hosted.fall_back(
            lambda a, *rest: a.astype(*rest), reason, arguments, {}, name="astype"
        )
        return result
    if not copy and dtype == x.dtype and (order == "K" or has_order(x, order)):
        return x
    if values.is_small(x.device, x.size):
        return wrap(values.host_of(x).astype(dtype, order, casting))
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {x.dtype!r} to {dtype!r} according to the rule {casting!r}"
        )
    strides = ordered_strides(x.shape, order, x)
    warn_if_imaginary_is_lost(x.dtype, dtype)
    view = graph.convert(values.view_of(x), dtype, x.shape, x.device, strides)
    return values.from_view(graph.release(view), type(x))


@mirrors(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    array = values.as_array(x)
    if device is None or Device(device) is array.device:
        return cast(array, dtype, "K", "unsafe", copy)
    # Converting first lets float64 values reach a device that lacks that type.
    return values.moved(cast(array, values.supported(dtype), "K", "unsafe", False), Device(device))
