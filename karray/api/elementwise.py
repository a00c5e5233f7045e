"""The elementwise functions: the table's ufuncs, and those that are made of them."""

import math
from typing import Any

import numpy as np

from karray.api import dtypes, ufuncs, values
from karray.api.arrays import Array, Scalar, wrap
from karray.api.hosted import mirrors, refuse_options
from karray.api.ufuncs import UFUNCS
from karray.api.values import NoKernel
from karray.dispatch import graph
from karray.lang.table import OPERATIONS

# Each ufunc goes by every name that it has in NumPy, which include the standard's.
BY_NUMPY_NAME = {
    name: UFUNCS[value.__name__]
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.__name__ in UFUNCS
}
__all__ = ["around", "clip", "imag", "real", "round", "where"]


@mirrors(np.where)
def where(condition: Any, /, *choices: Any) -> Array:
    if len(choices) != 2:
        raise NoKernel("it is given no choices")
    inputs = [values.numeric(x) for x in (condition, *choices)]
    device, shape = values.common_device(inputs), ufuncs.broadcast_shape(inputs)
    operation = OPERATIONS["where"]
    signature = operation.signature(*map(ufuncs.weak_type, inputs))
    if values.is_small(device, math.prod(shape)):
        return wrap(np.where(*map(values.for_numpy, inputs)))
    # Unlike a ufunc, NumPy's `where` wraps a Python integer that its dtype cannot hold.
    inputs = [
        np.asarray(x).astype(dtype) if type(x) is int else x
        for x, dtype in zip(inputs, signature, strict=False)
    ]
    return values.from_view(
        graph.release(ufuncs.record(operation, signature, inputs, shape, device))
    )


def _part(x: Array, imaginary: bool) -> Array:
    if type(x) is Scalar:
        operation = OPERATIONS["imag" if imaginary else "real"]
        if values.is_small(x.device, 1):
            return wrap(getattr(values.host_of(x), operation.name))
        signature = operation.signature(x.dtype)
        return values.result_of(ufuncs.record(operation, signature, [x], (), x.device))
    view = values.view_of(x)
    if x.dtype.kind == "c":
        strides, dtype = tuple(2 * stride for stride in view.strides), x.dtype.type(0).real.dtype
        return values.from_view(view.derive(x.shape, strides, 2 * view.offset + imaginary, dtype))
    zeros = graph.release(graph.convert(x.dtype.type(0), x.dtype, x.shape, x.device))
    return values.from_view(zeros.derive(zeros.shape, zeros.strides, 0, writable=False))


@mirrors(np.real)
def real(val: Any) -> Array:
    x = values.as_array(val)
    return _part(x, imaginary=False) if x.dtype.kind == "c" else x


@mirrors(np.imag)
def imag(val: Any) -> Array:
    return _part(values.as_array(val), imaginary=True)


@mirrors(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    **options: Any,
) -> Array:
    refuse_options(options)
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("give the bounds as a_min and a_max or as min and max, not both")
    x = values.as_array(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":
        # A Python integer beyond the dtype's range bounds nothing.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    steps = [
        (name, bound) for name, bound in (("maximum", low), ("minimum", high)) if bound is not None
    ]
    if len(steps) == 2:
        types = [ufuncs.weak_type(values.numeric(operand)) for operand in (x, low, high)]
        dtype = np.result_type(*(kind() if type(kind) is type else kind for kind in types))
        x = UFUNCS["maximum"](x, low, dtype=dtype)
    name, *bound = steps[-1] if steps else ("positive",)
    result: Array = UFUNCS[name](x, *bound, out=out)
    return result


@mirrors(np.round, np.around)
def round(a: Any, decimals: int = 0, out: Any = None) -> Array:
    x = values.as_array(a)
    if out is None and values.is_small(x.device, x.size):
        return wrap(np.round(values.host_of(x), decimals).copy("K"))
    if out is not None or (decimals and x.dtype.char not in "fd"):
        raise NoKernel("kernels round to decimals in float32 and float64 only, and not into out=")
    if x.dtype.kind in "iu":
        return dtypes.cast(x, x.dtype, "K", "no", True)
    factor = 10.0 ** abs(decimals)
    scaled = x * factor if decimals > 0 else x / factor if decimals else x
    rounded: Array = UFUNCS["rint"](scaled)
    return rounded / factor if decimals > 0 else rounded * factor if decimals else rounded


around = round
