"""Creation functions. Large regular arrays are pending, so they fuse into what reads them."""

import math
import operator
from typing import Any

import numpy as np

from karray.api import dtypes, elementwise, hostcall, manipulation, values
from karray.api.arrays import NUMBERS, Array, wrap
from karray.api.hosted import mirrors
from karray.api.ufuncs import UFUNCS
from karray.api.values import NoKernel
from karray.dispatch import graph, host, sharing, storage
from karray.dispatch.layout import Shape, Strides
from karray.lang import ir
from karray.lang.records import is_structure
from karray.launch.device import CPU, Device, DeviceLike, resolve
from karray.settings import settings

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "copy",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

_ON_HOST = NUMBERS | {list, tuple, np.ndarray}
_NOTHING = np.dtype("V0")


@mirrors(np.asarray)
def asarray(
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Array:
    """As `numpy.asarray`, but a NumPy array is copied unless `copy=False`.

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
    if ndmax:
        raise NoKernel("ndmax= is for arrays of objects")
    if subok and isinstance(object, np.ndarray):
        values.numeric(object)
    x = asarray(object, dtype, None if order == "K" else order, device=device, copy=copy)
    return manipulation.with_rank(x, ndmin) if ndmin > 0 else x


@mirrors(np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Array:
    return array(a, order=order, subok=subok)


@mirrors(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@mirrors(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def _unpickle(value: Any, device: str | None) -> Array:
    target = resolve(None if settings.pickles_move else device)
    # The value may lie in the sender's buffer. Any other device makes its own copy.
    return values.from_numpy(value.copy("K") if target is CPU else value, target)


def checked_shape(shape: Any) -> Shape:
    """NumPy checks the argument, for elements that take no memory."""
    extents: Shape = np.empty(values.for_numpy(shape), _NOTHING).shape
    return extents


def check_room(shape: Shape, dtype: ir.DType, device: Device) -> None:
    """Refuse now what would otherwise fail only when it is first needed."""
    graph.check_size(shape, dtype, device, stored=True)
    graph.check_float64(device, dtype)


def _filled(shape: Shape, value: Any, dtype: Any, strides: Strides, device: Device) -> Array:
    """An array of `value`, broadcast; or if that is None, of whatever its memory holds."""
    dtype = values.storable(dtype)
    if values.is_small(device, math.prod(shape)):
        bytewise = [stride * dtype.itemsize for stride in strides]
        small = (
            np.ndarray(shape, dtype, strides=bytewise) if 0 not in shape else np.empty(shape, dtype)
        )
        if value is not None:
            np.copyto(small, values.for_numpy(value), casting="unsafe")
        return wrap(small)
    check_room(shape, dtype, device)
    if value is None:
        with storage.lock:
            return values.from_view(storage.allocate(device, dtype, shape, strides))
    if dtype.names is not None:
        pattern = np.asarray(values.for_numpy(value)).astype(dtype)
        np.broadcast_to(pattern, shape)
        filled = graph.convert(host.upload(pattern, device), dtype, shape, device, strides)
        return values.from_view(graph.release(filled))
    if isinstance(value, Array) or np.ndim(value):
        result = values.from_view(graph.convert(dtype.type(0), dtype, shape, device, strides))
        # As an array, a value is cast as `copyto` does it, without assignment's checks.
        result[...] = asarray(value, device=device)
        return result
    number: Any = np.full((), value, dtype)[()]
    return values.from_view(graph.release(graph.convert(number, dtype, shape, device, strides)))


@mirrors(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: DeviceLike | None = None,
) -> Array:
    if fill_value is None:
        raise NoKernel("None is not a number")
    if dtype is None:
        dtype = (fill_value if isinstance(fill_value, Array) else np.asarray(fill_value)).dtype
    return _new(shape, fill_value, dtype, order, device)


def _new(shape: Any, value: Any, dtype: Any, order: Any, device: DeviceLike | None) -> Array:
    extents = checked_shape(shape)
    return _filled(extents, value, dtype, dtypes.ordered_strides(extents, order), resolve(device))


def _like(
    a: Any, value: Any, dtype: Any, order: Any, shape: Any, device: DeviceLike | None
) -> Array:
    model = a if isinstance(a, Array) else values.numeric(a)
    model = np.asarray(model) if type(model) in NUMBERS else model
    extents = model.shape if shape is None else checked_shape(shape)
    strides = dtypes.ordered_strides(extents, order, model)
    target = model.device if device is None and isinstance(model, Array) else resolve(device)
    if dtype is None:
        dtype = model.dtype if model.dtype.names else model.dtype.newbyteorder("=")
    return _filled(extents, value, dtype, strides, target)


@mirrors(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    if fill_value is None:
        raise NoKernel("None is not a number")
    return _like(a, fill_value, dtype, order, shape, device)


def _constant(original: Any, original_like: Any, value: int | None) -> tuple[Any, Any]:
    def new(
        shape: Any, dtype: Any = None, order: Any = "C", *, device: DeviceLike | None = None
    ) -> Array:
        return _new(shape, value, dtype, order, device)

    def like(
        a: Any,
        dtype: Any = None,
        order: Any = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: DeviceLike | None = None,
    ) -> Array:
        return _like(a, value, dtype, order, shape, device)

    return mirrors(original)(new), mirrors(original_like)(like)


empty, empty_like = _constant(np.empty, np.empty_like, None)
zeros, zeros_like = _constant(np.zeros, np.zeros_like, 0)
ones, ones_like = _constant(np.ones, np.ones_like, 1)


def _positions(shape: Shape, weights: Strides, dtype: ir.DType, device: Device) -> Array:
    check_room(shape, dtype, device)
    return values.from_view(graph.positions(shape, weights, device))


@mirrors(np.arange)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    if stop is None:
        start, stop = 0, start
    if stop is None:
        raise TypeError("arange() requires stop to be specified.")
    bounds = (0 if start is None else start, stop, 1 if step is None else step)
    start, stop, step = map(values.for_numpy, bounds)
    natural = np.result_type(np.intp, *(np.asarray(x).dtype for x in (start, stop, step)))
    result, target = values.supported(natural if dtype is None else dtype), resolve(device)
    if natural.kind not in "iuf" or result.kind not in "iuf" or result == ir.FLOAT16:
        raise NoKernel(f"kernels do not count in {result}")
    span = (stop - start) / step if step else math.nan
    length = math.ceil(span) if math.isfinite(span) else 0
    if length <= 2 or values.is_small(target, length):
        return values.from_numpy(np.arange(start, stop, step, dtype=result), target)
    # NumPy converts the first two values, and steps by their difference.
    ends = np.empty(2, result)
    ends[0], ends[1] = (np.asarray(end).item() for end in (start, start + step))
    counter = _positions((length,), (1,), result, target)
    stepped: Array = counter.astype(result, copy=False) * np.diff(ends)[0] + ends[0]
    if result.kind == "f":
        stepped = elementwise.where(counter < 2, elementwise.where(counter, *ends[::-1]), stepped)
    return stepped


@mirrors(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: DeviceLike | None = None,
) -> Any:
    start, stop = values.numeric(start), values.numeric(stop)
    if np.ndim(start) or np.ndim(stop):
        x, step = _between_arrays(start, stop, operator.index(num), endpoint, device)
        result = values.supported(x.dtype if dtype is None else dtype)
        x = _samples_as(manipulation.moveaxis(x, 0, axis), result)
        return (x, step) if retstep else x
    start, stop = values.for_numpy(start), values.for_numpy(stop)
    num, target = operator.index(num), resolve(device)
    ends = np.linspace(start, stop, 2, axis=axis)
    result = values.supported(ends.dtype if dtype is None else dtype)
    if num < 2 or values.is_small(target, num):
        samples, step = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype)
        x = values.from_numpy(samples, target)
    else:
        first, last = np.array([start, stop], values.supported(ends.dtype))
        parts = num - bool(endpoint)
        step = (last - first) / parts
        counter = _positions((num,), (1,), result, target)
        x = _samples_as(_between(first, last, step, counter, parts), result)
    return (x, step) if retstep else x


def _between(first: Any, last: Any, step: Any, counter: Array, parts: int) -> Array:
    x = counter.astype(step.dtype)
    # A step that underflows would lose the whole span.
    x = (x / parts * (last - first) if (step == 0).any() else x * step) + first
    samples: Array = elementwise.where(counter == parts, last, x)
    return samples


def _between_arrays(
    start: Any, stop: Any, num: int, endpoint: bool, device: DeviceLike | None
) -> tuple[Array, Any]:
    """Samples along a new first axis, and their step."""
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = start, stop
    dtype = values.supported(dtypes.result_type(*ends, 1.0))
    target = values.common_device(ends) if device is None else Device(device)
    first, last = (asarray(end, dtype, device=target) for end in ends)
    span, parts = last - first, num - bool(endpoint)
    counter = arange(num, device=target).reshape(num, *[1] * span.ndim)
    if parts <= 0:
        return counter.astype(dtype) * span + first, math.nan
    step = span / parts
    return _between(first, last, step, counter, parts), step


def _samples_as(x: Array, dtype: ir.DType) -> Array:
    whole: Array = UFUNCS["floor"](x) if dtype.kind in "iu" else x
    return whole.astype(dtype, copy=False)


@mirrors(np.eye)
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: DeviceLike | None = None,
) -> Array:
    shape, result = checked_shape((N, N if M is None else M)), values.supported(dtype)
    target = resolve(device)
    dtypes.ordered_strides(shape, order)
    if values.is_small(target, math.prod(shape)):
        return wrap(np.eye(shape[0], shape[1], k, result, order))
    diagonal: Array = _positions(shape, (-1, 1), result, target) == operator.index(k)
    return diagonal.astype(result, order or "C")
