"""Data types, which are NumPy's own, and conversions between them."""

import functools
from typing import Any

import numpy as np

from karray.api.base import call_cache, values
from karray.api.base.arrays import Array, Ours, wrap
from karray.api.base.values import NoKernel
from karray.api.host import equivalents, errstate, mirroring
from karray.api.host.mirroring import mirrors
from karray.api.ufunc import actions
from karray.dispatch import recording
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import View
from karray.dispatch.memory.host import HostArray
from karray.dispatch.ops import fallback
from karray.lang.ir import FLOAT16, DType
from karray.launch.device import Device, DeviceLike
from karray.settings import TIMES_COPIED, TIMES_SMALL, settings

__all__ = ["astype", "can_cast", "finfo", "iinfo", "result_type"]

_ORDERS = ("K", "A", "C", "F")


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Ours) else value


@mirrors(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that these arrays, dtypes and numbers promote to."""
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


@mirrors(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the rule `casting` allows a conversion between two dtypes."""
    return np.can_cast(_dtype_of(from_), to, casting)


def finfo(dtype: Any, /) -> Any:
    """The precision and range of a floating-point dtype, or of an array's."""
    return np.finfo(_dtype_of(dtype))


def iinfo(dtype: Any, /) -> Any:
    """The range of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(dtype))


def order_letter(order: Any, allowed: str) -> str:
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if len(order) != 1 or order.upper() not in allowed:
        raise ValueError(f"order must be one of {', '.join(allowed)}, not {order!r}")
    return order.upper()


def _contiguity(x: Array | HostArray) -> tuple[bool, bool]:
    """Whether the array is dense in C order, and in Fortran order."""
    shape, itemsize = x.shape, x.itemsize
    own = tuple([stride // itemsize for stride in x.strides])
    return layout.is_contiguous(shape, own), layout.is_contiguous(shape[::-1], own[::-1])


def ordered_strides(shape: Shape, order: Any, like: Array | HostArray | None = None) -> Strides:
    """The strides that an `order=` argument asks for. "A" and "K" need an array to be `like`."""
    allowed = "FC" if like is None else "CFAK"
    letter = allowed[-1] if order is None else order_letter(order, allowed)
    if like is not None and len(shape) > 1 and letter in ("AK" if len(shape) == like.ndim else "A"):
        c, fortran = _contiguity(like)
        if c or fortran:
            letter = "C" if c else "F"
        if letter == "K":
            own = like.strides
            return layout.dense_strides(shape, sorted(range(like.ndim), key=lambda a: -abs(own[a])))
    return layout.dense_strides(shape, range(len(shape))[:: -1 if letter == "F" else 1])


def has_order(x: Array, order: Any) -> bool:
    """Whether an array satisfies `order=` as it is."""
    letter = "K" if order is None else order_letter(order, "CFAK")
    if letter == "K":
        return True
    c, fortran = _contiguity(x)
    return {"C": c, "F": fortran, "A": c or fortran}[letter]


def is_fortran(x: Array) -> bool:
    return _contiguity(x) == (False, True)


def before_cast(source: DType, target: DType) -> None:
    """Give NumPy's warning for a cast, or raise `NoKernel` if NumPy must check it for overflow."""
    can_overflow = (source.kind in "fc" and target.kind != "b") or target == FLOAT16
    if can_overflow and not np.can_cast(source, target):
        errstate.require_quiet()
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        fallback.warn(np.exceptions.ComplexWarning(message))


def castable(x: Array, dtype: Any) -> DType:
    """`dtype`, if kernels can convert `x` to it. They can copy structures but not convert them."""
    if x.dtype.names is not None and np.dtype(dtype) != x.dtype:
        raise NoKernel("kernels do not convert structures")
    return x.dtype if x.dtype.names else values.supported(dtype)


def cast(x: Array, dtype: Any, order: str | None, casting: Any, copy: bool) -> Array:
    """`x.astype`."""
    if not copy and order == "K" and x.dtype == dtype:
        return x
    try:
        return _cast(x, castable(x, dtype), order, casting, copy)
    except NoKernel as missing:
        reason = str(missing)
    arguments = (x, dtype, order, casting)
    result: Array = mirroring.fall_back(
        lambda a, *rest: a.astype(*rest), reason, arguments, {}, name="astype"
    )
    return result


def _cast(x: Array, dtype: DType, order: str | None, casting: Any, copy: bool) -> Array:
    if not copy and dtype == x.dtype and has_order(x, order):
        return x
    if values.is_small(x.device, x.size):
        return wrap(values.host_of(x).astype(dtype, order, casting))
    if casting == "same_value":
        raise NoKernel("kernels do not check that a cast keeps values")
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"cannot cast from {x.dtype} to {dtype} according to the rule {casting!r}")
    strides = ordered_strides(x.shape, order, x)
    before_cast(x.dtype, dtype)
    view = recording.convert(values.view_of(x), dtype, x.shape, x.device, strides)
    return values.from_view(recording.release(view), type(x))


def _is_plain_cast(dtype: Any, order: Any = "K") -> bool:
    return values.is_supported(np.dtype(dtype)) and order in _ORDERS


def _cast_action(view: View, dtype: Any, order: str = "K") -> call_cache.Action | None:
    """The action for a cast, or None if it drops imaginary parts or is of structures.

    The first must warn on every call, and structures are copied as words.
    """
    source, target = view.dtype, np.dtype(dtype)
    if source.names is not None or (source.kind == "c" and target.kind != "c"):
        return None
    strides = ordered_strides(view.shape, order, values.from_view(view))
    # A float that is out of an integer's range converts differently with different instructions.
    is_exact = target.kind != "c" and (source.kind != "f" or target.kind not in "iu")
    return actions.recording(recording.ASTYPE, (target, target), [view], is_exact, strides)


def _copied_by_numpy(order: Any, times: int, a: HostArray) -> HostArray | None:
    return a.copy(order) if a.size < settings.small * times else None


def _copy_action(view: View, order: str = "C") -> call_cache.Action | None:
    """A copy is usually made in order to be written, so there is little to gain by deferring it."""
    action, device = _cast_action(view, view.dtype, order), view.storage.device
    if action is None or action.recipe is None:
        return None
    times = TIMES_COPIED if action.recipe.strides == view.strides else TIMES_SMALL
    by_numpy = functools.partial(_copied_by_numpy, order, times)
    return call_cache.Action(
        action.recipe, device, view.size, exact=action.is_exact, in_memory=by_numpy
    )


CASTS = {
    "astype": call_cache.Call(equivalents.astype, 1, _cast_action, allows=_is_plain_cast),
    "copy": call_cache.Call(
        equivalents.copy,
        1,
        _copy_action,
        allows=lambda order: order in _ORDERS,
    ),
}
"""The call cache's entries for these methods."""


@mirrors(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: DeviceLike | None = None) -> Array:
    """The array converted to `dtype`, and moved if a `device` is given."""
    array = values.any_array(x)
    if device is None or Device(device) is array.device:
        return cast(array, dtype, "K", "unsafe", copy)
    # Converting first lets float64 values reach a device that lacks that type.
    return values.moved(cast(array, castable(array, dtype), "K", "unsafe", False), Device(device))
