"""Makes arrays from existing data: lists, numbers, buffers and other arrays."""

import functools
from typing import Any, cast

import numpy as np

from karray.api.base import nested, values
from karray.api.base.arrays import NUMBERS, Array, Ours, wrap
from karray.api.base.values import NoKernel
from karray.api.host.mirroring import fall_back, mirrors
from karray.api.manipulation import reshaping
from karray.api.ufunc import dtypes
from karray.dispatch.graph.layout import Shape
from karray.dispatch.memory import host, sharing
from karray.lang import ir
from karray.lang.values.records import is_structure
from karray.launch.device import CPU, Device, DeviceLike, resolve
from karray.settings import settings

__all__ = [
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "asnumpy",
    "copy",
]

# Libraries pass this enum's members for `copy`, and one member raises if tested for truth.
_CopyMode: Any = vars(np)["_CopyMode"]
_COPY_MODES = {_CopyMode.ALWAYS: True, _CopyMode.NEVER: False, _CopyMode.IF_NEEDED: None}

_NEVER_SHARED = NUMBERS | {list, tuple, range}
_ON_HOST = _NEVER_SHARED | {np.ndarray}


@mirrors(np.asarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:
    """The data as an array, which on `cpu` shares its memory wherever NumPy's would.

    An array of CuPy, dpnp or PyOpenCL stays where it is, and shares its memory. What kernels cannot
    use, such as text or byte-swapped memory, stays a NumPy array.
    """
    copy = _COPY_MODES[copy] if type(copy) is _CopyMode else copy
    is_kept = type(a) is Array and order is device is None and not copy
    if is_kept and (dtype is None or a.dtype == dtype):
        return cast(Array, a)
    if type(a) not in _ON_HOST and not isinstance(a, Ours) and (runtime := sharing.runtime_of(a)):
        a = values.from_view(sharing.borrow(a, runtime, resolve(device)))
    if isinstance(a, Ours):
        return _from_array(a, dtype, order, a.device if device is None else Device(device), copy)
    target = resolve(device)
    if type(a) in (list, tuple):
        if target is not CPU and copy is not False and _stacked_shape(a, target):
            stacked = _stacked(a, None if dtype is None else values.supported(dtype))
            return _from_array(stacked, None, "F" if order in ("F", "f") else "C", target, None)
        a = nested.map_nested(values.for_numpy, a) if _holds_arrays(a) else a
    convert = functools.partial(np.asarray, order=order, copy=False if copy is False else None)
    data = nested.read_by(convert, a, dtype)
    if data.dtype.type is np.record:
        data = data.view((np.void, data.dtype))
    is_fresh = type(a) in _NEVER_SHARED
    if (target is CPU or (settings.shadows and device is None)) and not (copy or is_fresh):
        if _is_storable(data.dtype) and host.is_addressable(data):
            shared = values.sharing(data)
            del data
            return cast(Array, values.placed(shared, target))
        if not data.dtype.isnative or _is_storable(data.dtype):
            return cast(Array, data)
    if not _is_storable(data.dtype):
        try:
            values.supported(data.dtype.newbyteorder("=") if dtype is None else data.dtype)
        except NoKernel as missing:
            is_new = is_fresh or (type(a) is np.ndarray and a.dtype != data.dtype)
            if data.dtype.hasobject or not is_new:
                raise
            # A second conversion would repeat the warnings of the first.
            return cast(Array, fall_back(lambda _: data, str(missing), (a,), {}, name="asarray"))
    if copy is False:
        raise ValueError(f"{target} cannot use this array's memory as it is, and copy=False")
    is_numpys = values.is_small(target, data.size) or (is_fresh and values.calls_numpy(target))
    if is_numpys and data.dtype.isnative:
        return wrap(data if is_fresh else data.copy("K"))
    strides = dtypes.ordered_strides(data.shape, "K", data)
    return values.from_view(host.upload(data, target, strides))


def _is_storable(dtype: ir.DType) -> bool:
    return values.is_supported(dtype) or is_structure(dtype)


def asnumpy(x: Any, /) -> host.HostArray:
    """Convert to a real `numpy.ndarray`, for code that accepts nothing else.

    Parameters
    ----------
    x : array_like
        Anything but a karray array is passed to `numpy.asarray`.

    Returns
    -------
    numpy.ndarray
        On `cpu` it shares the memory of `x`. While it or a view of it is alive, operations on that
        memory run at once and do not fuse. From other devices it is a writable copy.

    Examples
    --------
    >>> x = ka.zeros(3)
    >>> a = ka.asnumpy(x)
    >>> type(a)
    <class 'numpy.ndarray'>
    >>> a[0] = 5
    >>> x
    array([5., 0., 0.])
    """
    if isinstance(x, Ours):
        return values.to_numpy(x, None, None if x.device is CPU else True)
    return np.asarray(x)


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
    if issubclass(type(a), np.ndarray) and type(a) is not np.ndarray:
        return np.asanyarray(a, dtype, order, copy=copy)
    return asarray(a, dtype, order, device=device, copy=copy)


def _holds_arrays(items: Any) -> bool:
    """Whether nested lists start with a karray array.

    NumPy converts any missed ones, but slowly.
    """
    for _ in range(nested.DEEPEST):
        if type(items) not in (list, tuple) or not items:
            break
        items = items[0]
    return isinstance(items, Ours)


def _stacked_shape(items: Any, device: Device) -> Shape:
    """The shape of nested lists of equal-shaped arrays on `device`, or `()` for anything else."""
    if type(items) is Array:
        return items.shape if items.device is device and items.dtype.names is None else ()
    if type(items) not in (list, tuple) or not _holds_arrays(items):
        return ()
    shape, *others = {_stacked_shape(item, device) for item in items}
    return (len(items), *shape) if shape and not others else ()


def _stacked(items: Any, dtype: ir.DType | None) -> Any:
    if type(items) is Array:
        return items
    return np.stack([_stacked(item, dtype) for item in items], dtype=dtype, casting="unsafe")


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
    if subok and issubclass(type(object), np.ndarray) and type(object) is not np.ndarray:
        return cast(Array, np.array(object, dtype, copy=copy, order=order, subok=True, ndmin=ndmin))
    x = asarray(object, dtype, None if order == "K" else order, device=device, copy=copy)
    return reshaping.with_rank(x, ndmin) if ndmin > 0 else x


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
