"""The elementwise functions: the table's ufuncs, and those that are made of them."""

import functools
import math
import operator
from typing import Any

import numpy as np

from karray import caches
from karray.api.base import values
from karray.api.base.arrays import NUMBERS, Array, Scalar, wrap
from karray.api.base.call_cache import Action, Call
from karray.api.base.values import NoKernel
from karray.api.host import break_even, equivalents
from karray.api.host.mirroring import NOT_GIVEN, mirrors
from karray.api.ufunc import actions, dtypes, ufunc_call, ufuncs
from karray.api.ufunc.ufuncs import UFUNCS
from karray.dispatch import recording
from karray.dispatch.graph.storage import View
from karray.lang.ir import DType
from karray.lang.ops.table import OPERATIONS
from karray.settings import settings

# Each ufunc has every name that it has in NumPy, including the array API standard's.
BY_NUMPY_NAME = {
    name: UFUNCS[value.__name__]
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.__name__ in UFUNCS
}
__all__ = ["around", "clip", "imag", "real", "round", "where"]


WHERE = Call(np.where, 3, functools.partial(actions.elementwise, OPERATIONS["where"]), exact=True)


@mirrors(np.where, cached=WHERE)
def where(condition: Any, x: Any = NOT_GIVEN, y: Any = NOT_GIVEN, /) -> Any:
    """`x` where `condition` holds and `y` elsewhere; without them, `nonzero(condition)`."""
    if x is NOT_GIVEN:
        return values.as_array(condition).nonzero()
    if y is NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    args = condition, x, y
    inputs = values.numerics(args)
    device, shape = values.common_device(inputs), ufunc_call.broadcast_shape(inputs)
    operation = OPERATIONS["where"]
    signature = operation.signature(*map(ufuncs.weak_type, inputs))
    if values.is_small(device, math.prod(shape)):
        return wrap(np.where(*map(values.for_numpy, inputs)))
    # Before version 2.5, NumPy's `where` wraps a Python integer that its dtype cannot hold.
    test, *chosen = inputs
    inputs = [
        bool(test) if type(test) is int else test,
        *(np.where(True, x, signature[1].type()) if type(x) is int else x for x in chosen),
    ]
    view = ufuncs.record(operation, signature, inputs, shape, device)
    return values.from_view(recording.release(view))


def _part(x: Array, imaginary: bool) -> Array:
    if type(x) is Scalar:
        operation = OPERATIONS["imag" if imaginary else "real"]
        if values.is_small(x.device, 1):
            return wrap(getattr(values.host_of(x), operation.name))
        signature = operation.signature(x.dtype)
        return values.result_of(ufuncs.record(operation, signature, [x], (), x.device))
    if x.dtype.kind == "c":
        if (shown := values.resident(x)) is not None:
            return values.alias(x, shown.imag if imaginary else shown.real)
        view = values.view_of(x)
        strides, dtype = tuple(2 * stride for stride in view.strides), x.dtype.type(0).real.dtype
        return values.showing(x, view.derive(x.shape, strides, 2 * view.offset + imaginary, dtype))
    if values.is_small(x.device, x.size):
        return wrap(values.host_of(x).imag)
    strides = dtypes.ordered_strides(x.shape, "A", x)
    zeros = recording.release(
        recording.convert(x.dtype.type(0), x.dtype, x.shape, x.device, strides)
    )
    return values.from_view(zeros.derive(zeros.shape, zeros.strides, 0, writable=False))


@mirrors(np.real)
def real(val: Any) -> Any:
    """The real parts, as a view."""
    if type(val) in NUMBERS and not settings.array_scalars:
        return val.real
    x = values.as_array(val)
    return _part(x, imaginary=False) if x.dtype.kind == "c" else x


@mirrors(np.imag)
def imag(val: Any) -> Any:
    """The imaginary parts, as a view; for a real array, read-only zeros."""
    if type(val) in NUMBERS and not settings.array_scalars:
        return val.imag
    return _part(values.as_array(val), imaginary=True)


@caches.memoized(256)
def _widened_by_high(*types: Any) -> DType | None:
    """The promoted dtype of a clip's three operands, or None if the first two already give it."""
    *firsts, high = [kind() if type(kind) is type else kind for kind in types]
    dtype = np.result_type(*firsts, high)
    return None if dtype == np.result_type(*firsts) else dtype


@mirrors(np.clip, cached=Call(equivalents.clip, 3, actions.clip))
def clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    a_min: Any = None,
    a_max: Any = None,
    **options: Any,
) -> Array:
    """The elements limited to a range, of which either bound may be absent."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("give the bounds as a_min and a_max or as min and max, not both")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = values.as_array(a, values.common_device((a, low, high, out)))
    if x.dtype.kind in "iu":
        # A Python integer beyond the dtype's range bounds nothing.
        low = None if type(low) is int and low <= np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(x.dtype).max else high
    steps = [
        (name, bound) for name, bound in (("maximum", low), ("minimum", high)) if bound is not None
    ]
    if "signature" in options:
        raise NoKernel("kernels do not take signature=")
    if len(steps) == 2:
        types = [ufuncs.weak_type(values.numeric(operand)) for operand in (x, low, high)]
        dtype = options.pop("dtype", None) or _widened_by_high(*types)
        typing = {"casting": options["casting"]} if "casting" in options else {}
        x = UFUNCS["maximum"](x, low, **(typing if dtype is None else {**typing, "dtype": dtype}))
    name, *bound = steps[-1] if steps else ("positive",)
    result: Array = UFUNCS[name](x, *bound, **(options if out is None else {**options, "out": out}))
    return result


def _rounded_by_numpy(a: Any) -> Any:
    rounded = a.round()
    # Some versions of NumPy return an integer array itself, and not a copy.
    return a.copy("K") if rounded is a else rounded


def _rounding(x: View) -> Action | None:
    return actions.elementwise(OPERATIONS["rint"], x) if x.dtype.kind == "f" else None


_ROUND = Call(_rounded_by_numpy, 1, _rounding, exact=True)


@mirrors(np.round, np.around, cached=_ROUND, work=break_even.SHORT)
def round(a: Any, decimals: int = 0, out: Any = None) -> Array:
    """The elements rounded to `decimals` places, with ties to even."""
    x, decimals = values.as_array(a), operator.index(decimals)
    if decimals and (x.dtype.kind in "bc" or out is not None):
        raise NoKernel("kernels round to decimals only real numbers, and not into out=")
    if out is None and values.is_small(x.device, x.size):
        return wrap(np.round(values.host_of(x), decimals).copy("K"))
    if x.dtype.kind in "iu" and decimals >= 0:
        rounded = UFUNCS["positive"](x, out=out)
    elif not decimals:
        rounded = UFUNCS["rint"](x, out=out)
    else:
        # Compute the power of ten as NumPy does, rounding at each step.
        factor = math.prod([10.0] * min(abs(decimals), 400))
        scaled = UFUNCS["rint"](x * factor if decimals > 0 else x / factor)
        rounded = scaled / factor if decimals > 0 else scaled * factor
        rounded = rounded.astype(x.dtype, "F" if dtypes.is_fortran(x) else "C", copy=False)
    result: Array = rounded
    return result


around = round
"""Another name for `round`."""
