"""Arrays computed from their positions. Large ones are pending, and fuse into their readers."""

import math
import operator
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import Array, wrap
from karray.api.base.values import NoKernel
from karray.api.creation import conversion
from karray.api.creation.filled import check_room, checked_shape
from karray.api.host.mirroring import NOT_GIVEN, mirrors
from karray.api.manipulation import reshaping
from karray.api.math import elementwise
from karray.api.ufunc import dtypes
from karray.api.ufunc.ufuncs import UFUNCS
from karray.dispatch import recording
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.ops import without_float64
from karray.lang import ir
from karray.launch.device import Device, DeviceLike, resolve

__all__ = ["arange", "eye", "linspace"]


def _positions(shape: Shape, weights: Strides, dtype: ir.DType, device: Device) -> Array:
    check_room(shape, dtype, device)
    return values.from_view(recording.positions(shape, weights, device))


@mirrors(np.arange)
def arange(
    start: Any = NOT_GIVEN,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: DeviceLike | None = None,
) -> Array:
    """Numbers from `start` in steps of `step`, stopping short of `stop`."""
    if stop is None:
        start, stop = 0, start
    if stop is None or stop is NOT_GIVEN:
        raise TypeError("arange() requires stop to be specified.")
    if start is None:
        raise TypeError("arange() cannot start at None")
    bounds = (0 if start is NOT_GIVEN else start, stop, 1 if step is None else step)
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
    """`num` evenly spaced numbers from `start` to `stop`."""
    start, stop = values.numeric(start), values.numeric(stop)
    if np.ndim(start) or np.ndim(stop):
        x, step = _between_arrays(start, stop, operator.index(num), endpoint, device)
        result = values.supported(x.dtype if dtype is None else dtype)
        x = _samples_as(reshaping.moveaxis(x, 0, axis), result)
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
        if values.lacks(target, step.dtype) and _is_plain_progression(first, last, step, result):
            x = _between_without_float64(first, last, step, counter, parts, result)
        else:
            x = _samples_as(_between(first, last, step, counter, parts), result)
    return (x, step) if retstep else x


def _between(first: Any, last: Any, step: Any, counter: Array, parts: int) -> Array:
    x = counter.astype(step.dtype)
    # A step that underflows would lose the whole span.
    x = (x / parts * (last - first) if (step == 0).any() else x * step) + first
    samples: Array = elementwise.where(counter == parts, last, x)
    return samples


def _is_plain_progression(first: Any, last: Any, step: Any, dtype: ir.DType) -> bool:
    """Whether `without_float64.progression` can give the samples, which lie between the ends."""
    if step.dtype.kind == "c" or dtype.kind not in "iuf" or (step == 0 and first != last):
        return False
    low, high = sorted(map(float, (first, last)))
    if dtype.kind == "f":
        return abs(low) < 1e300 and abs(high) < 1e300
    return bool(np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)


def _between_without_float64(
    first: Any, last: Any, step: Any, counter: Array, parts: int, dtype: ir.DType
) -> Array:
    x = values.from_view(without_float64.progression(values.view_of(counter), step, first, dtype))
    end = (last if dtype.kind == "f" else np.floor(last)).astype(dtype)
    samples: Array = elementwise.where(counter == parts, end, x)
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
    first, last = (conversion.asarray(end, dtype, device=target) for end in ends)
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
    """A matrix with ones on its diagonal `k`, and zeros elsewhere."""
    shape, result = checked_shape((N, N if M is None else M)), values.supported(dtype)
    target = resolve(device)
    dtypes.ordered_strides(shape, order)
    if values.is_small(target, math.prod(shape)):
        return wrap(np.eye(shape[0], shape[1], k, result, order))
    diagonal: Array = _positions(shape, (-1, 1), result, target) == operator.index(k)
    return diagonal.astype(result, order or "C")
