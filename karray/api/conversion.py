"""Arrays from what a program has already: lists, numbers, buffers and other arrays."""

from typing import Any

import numpy as np

from karray.api import dtypes, hostcall, manipulation, values
from karray.api.arrays import NUMBERS, Array, wrap
from karray.api.hosted import mirrors
from karray.api.values import NoKernel
from karray.dispatch import host, sharing
from karray.dispatch.layout import Shape
from karray.lang import ir
from karray.lang.records import is_structure
from karray.launch.device import CPU, Device, DeviceLike, resolve

__all__ = ["array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "copy"]

_ON_HOST = NUMBERS | {list, tuple, np.ndarray}


@mirrors(np.asarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:
    """The data as an array. Unlike in NumPy, a NumPy array is copied unless `copy=False`.

    An array of CuPy, dpnp or PyOpenCL stays where it is, and shares its memory. Data of a dtype
    that kernels do not have, such as text, stays a NumPy array.
    """
    if type(a) is Array and order is device is None and not copy:
        if dtype is None or a.dtype == dtype:
            return a
    elif type(a) is list and order is device is None and copy is None:
        # A list is copied in any case, and `array` has the short path.
        return array(a, dtype)
    if type(a) not in _ON_HOST and not isinstance(a, Array) and (runtime := sharing.runtime_of(a)):
        a = values.from_view(sharing.borrow(a, runtime, resolve(device)))
    if isinstance(a, Array):
        return _from_array(a, dtype, order, a.device if device is None else Device(device), copy)
    target = resolve(device)
    if type(a) in (list, tuple):
        if target is not CPU and copy is not False and _stacked_shape(a, target):
            stacked = _stacked(a, None if dtype is None else values.supported(dtype))
            return _from_array(stacked, None, "F" if order in ("F", "f") else "C", target, None)
        a = hostcall.map_nested(values.for_numpy, a) if _holds_arrays(a) else a
    data = np.asarray(a, dtype, order, copy=False if copy is False else None)
    if data.dtype.type is np.record:
        data = data.view((np.void, data.dtype))
    if not (values.is_supported(data.dtype) or is_structure(data.dtype)):
        values.supported(data.dtype.newbyteorder("=") if dtype is None else data.dtype)
    if copy is False:
        if target is not CPU or not host.is_addressable(data):
            raise ValueError(f"{target} cannot use this array's memory as it is, and copy=False")
        return values.from_view(host.adopt(data, shared=True))
    if values.is_small(target, data.size) and data.dtype.isnative:
        return wrap(data.copy("K"))
    strides = dtypes.ordered_strides(data.shape, "K", data)
    return values.from_view(host.upload(data, target, strides))


@mirrors(np.asanyarray)
def asanyarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Any:
    """As `asarray`, but an instance of a subclass of NumPy's array stays what it is."""
    if isinstance(a, np.ndarray) and type(a) is not np.ndarray:
        return np.asanyarray(a, dtype, order, copy=copy)
    return asarray(a, dtype, order, device=device, copy=copy)


def _holds_arrays(nested: Any) -> bool:
    """A quick look, since NumPy converts any that it misses, only more slowly."""
    while type(nested) in (list, tuple) and nested:
        nested = nested[0]
    return isinstance(nested, Array)


def _stacked_shape(nested: Any, device: Device) -> Shape:
    """The shape of lists of like arrays that are on `device` already. Anything else has none."""
    if type(nested) is Array:
        return nested.shape if nested.device is device and nested.dtype.names is None else ()
    if type(nested) not in (list, tuple) or not _holds_arrays(nested):
        return ()
    shape, *others = {_stacked_shape(item, device) for item in nested}
    return (len(nested), *shape) if shape and not others else ()


def _stacked(nested: Any, dtype: ir.DType | None) -> Any:
    if type(nested) is Array:
        return nested
    return np.stack([_stacked(item, dtype) for item in nested], dtype=dtype, casting="unsafe")


def _from_array(x: Array, dtype: Any, order: Any, device: Device, copy: bool | None) -> Array:
    dtype = x.dtype if dtype is None else dtypes.castable(x, dtype)
    result = values.mutable(x)
    if order in ("A", "a") and not (copy and dtype == x.dtype):
        # Here, unlike in `astype`, any order will do unless a plain copy is asked for.
        order = None
    if order is not None or dtype != x.dtype:
        result = dtypes.cast(result, dtype, order, "unsafe", False)
    result = values.moved(result, device)
    if copy is False and result is not x:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return result.copy("K") if copy and result is x else result


@mirrors(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    device: DeviceLike | None = None,
) -> Array:
    """As `asarray`, but it copies by default, and can add leading axes up to `ndmin`."""
    if ndmax:
        raise NoKernel("ndmax= is for arrays of objects")
    if subok and isinstance(object, np.ndarray):
        values.numeric(object)
    x = asarray(object, dtype, None if order == "K" else order, device=device, copy=copy)
    return manipulation.with_rank(x, ndmin) if ndmin > 0 else x


@mirrors(np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Array:
    """A copy, with the same layout by default."""
    return array(a, order=order, subok=subok)


@mirrors(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    """The array in C order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@mirrors(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    """The array in Fortran order with at least one axis, copied only if need be."""
    return array(a, dtype, copy=None, order="F", ndmin=1)
