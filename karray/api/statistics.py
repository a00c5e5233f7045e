"""Reductions over any set of axes."""

import builtins
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from karray.api import dtypes, ufuncs, values
from karray.api.arrays import Array, Scalar, wrap
from karray.api.hosted import NOT_GIVEN, mirrors, refuse_options
from karray.api.values import NoKernel
from karray.dispatch import fallback, graph
from karray.kernels.problem import Fold
from karray.lang import ir

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]

Axes: TypeAlias = tuple[int, ...]


def by_numpy(x: Array, function: Callable[..., Any], **options: Any) -> Array | None:
    """NumPy's answer if the array is small, or is empty and so has no values to fetch."""
    if values.is_small(x.device, x.size):
        return wrap(function(values.host_of(x), **options))
    if not x.size:
        return values.from_numpy(function(np.empty(x.shape, x.dtype), **options), x.device)
    return None


def into(out: Any, result: Array) -> Any:
    """The result, or `out` filled with it."""
    if out is None:
        return result
    if type(out) is Scalar:
        raise TypeError("output must be an array, not a scalar")
    if type(out) not in (Array, np.ndarray) or out.dtype != result.dtype:
        raise NoKernel("out= is not an array of the result's dtype")
    if out.shape != result.shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {result.shape}")
    values.common_device((result, out))
    if isinstance(out, Array) and not values.is_small(out.device, out.size):
        ufuncs.deliver(values.view_of(result), out)
    else:
        out[...] = values.host_of(result)
    return out


def accumulator(x: Array, dtype: Any) -> ir.DType:
    """The dtype of a sum or product."""
    if dtype is not None:
        return values.supported(dtype)
    return {"b": ir.INT64, "i": ir.INT64, "u": ir.UINT64}.get(x.dtype.kind, x.dtype)


def fold(how: Fold, x: Array, result: ir.DType | None = None) -> Array:
    if how.rounds:
        values.require_quiet_errors()
    view = values.view_of(x)
    if x.dtype != how.dtype:
        dtypes.before_cast(x.dtype, how.dtype)
        view = graph.convert(view, how.dtype, x.shape, x.device)
    return values.result_of(graph.fold(how, view, how.dtype if result is None else result))


def checked_axes(x: Array, function: Callable[..., Any], axis: Any) -> Axes:
    """The axes that NumPy's `function` would work along. Its rules vary, so it is asked."""
    axis = int(axis) if type(axis) is Scalar and axis.dtype.kind in "iu" else axis
    if not (axis is None or (type(axis) is int and x.shape)):
        function(np.zeros((1,) * x.ndim), axis=axis)
    if axis is None or not x.shape:
        return tuple(range(x.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _reduce(
    function: Callable[..., Any],
    kernel: Callable[[Array, Axes], Array],
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    **options: Any,
) -> Array:
    """What all reductions share. `function` is NumPy's, and takes `options`."""
    x = values.as_array(a, out.device if isinstance(out, Array) else None)
    if options.get("dtype") is not None:
        values.supported(options["dtype"])
    keepdims = keepdims is not NOT_GIVEN and keepdims
    result = by_numpy(x, function, axis=axis, keepdims=keepdims, **options)
    if result is None:
        axes = checked_axes(x, function, axis)
        result = kernel(x, axes)
        if keepdims and x.shape:
            result = _with_axes(result, x, axes)
    final: Array = into(out, result)
    return final


def _with_axes(reduced: Array, x: Array, axes: Axes) -> Array:
    return reduced.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _folding(name: str, dtype: Callable[[Array], ir.DType]) -> Callable[[Array, Axes], Array]:
    return lambda x, axes: fold(Fold(name, dtype(x), axes), x)


@mirrors(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Array:
    refuse_options({"initial": initial, "where": where})
    kernel = _folding("add", lambda x: accumulator(x, dtype))
    return _reduce(np.add.reduce, kernel, a, axis, out, keepdims, dtype=dtype)


@mirrors(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = NOT_GIVEN,
    where: Any = True,
) -> Array:
    refuse_options({"initial": initial, "where": where})
    kernel = _folding("multiply", lambda x: accumulator(x, dtype))
    return _reduce(np.multiply.reduce, kernel, a, axis, out, keepdims, dtype=dtype)


def _plain(
    original: Callable[..., Any],
    on_host: Callable[..., Any],
    kernel: Callable[[Array, Axes], Array],
    *aliases: Callable[..., Any],
) -> Callable[..., Array]:
    def reduction(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        refuse_options({"initial": initial, "where": where})
        return _reduce(on_host, kernel, a, axis, out, keepdims)

    return mirrors(original, *aliases)(reduction)


min = amin = _plain(np.min, np.minimum.reduce, _folding("minimum", lambda x: x.dtype), np.amin)
max = amax = _plain(np.max, np.maximum.reduce, _folding("maximum", lambda x: x.dtype), np.amax)
all = _plain(np.all, np.all, _folding("minimum", lambda _: ir.BOOL))
any = _plain(np.any, np.any, _folding("maximum", lambda _: ir.BOOL))


def _position_of_extreme(original: Callable[..., Any]) -> Callable[..., Array]:
    def kernel(x: Array, axes: Axes) -> Array:
        positions = fold(Fold(original.__name__, x.dtype, axes), x, ir.INT64)
        # Unlike other reductions, NumPy's are in C order whatever the operand's.
        return positions.astype(ir.INT64, "C", copy=False)

    def reduction(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
        return _reduce(original, kernel, a, axis, out, keepdims)

    return mirrors(original)(reduction)


argmin, argmax = _position_of_extreme(np.argmin), _position_of_extreme(np.argmax)


@mirrors(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    def kernel(x: Array, axes: Axes) -> Array:
        return fold(Fold("add", ir.INT64, axes), x.astype(bool, copy=False))

    def on_host(array: Any, **options: Any) -> Any:
        count = np.count_nonzero(array, **options)
        return np.intp(count) if type(count) is int else count

    return _reduce(on_host, kernel, a, axis, None, keepdims)


def _average(x: Array, axes: Axes, dtype: Any, divisor: Any) -> Array:
    """A sum over `divisor`. As in NumPy, integers give float64 and float16 is summed wider."""
    default = ir.FLOAT64 if x.dtype.kind in "biu" else x.dtype
    result = default if dtype is None else np.dtype(dtype)
    summed = ir.FLOAT32 if result == ir.FLOAT16 else result
    quotient: Array = fold(Fold("add", summed, axes), x) / divisor
    return quotient.astype(result, copy=False)


@mirrors(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    **rest: Any,
) -> Array:
    def kernel(x: Array, axes: Axes) -> Array:
        return _average(x, axes, dtype, _count(x, axes))

    refuse_options(rest)
    return _reduce(np.mean, kernel, a, axis, out, keepdims, dtype=dtype)


def _spread(original: Callable[..., Any], finish: Callable[[Array], Array]) -> Callable[..., Array]:
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
        **rest: Any,
    ) -> Array:
        refuse_options(rest)
        if correction is not None and ddof:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        lost = ddof if correction is None else correction

        def kernel(x: Array, axes: Axes) -> Array:
            if dtype is not None and np.dtype(dtype).kind not in "fc":
                raise NoKernel("kernels find a variance in floating point only")
            return finish(_variance(x, axes, dtype, float(lost)))

        return _reduce(original, kernel, a, axis, out, keepdims, dtype=dtype, ddof=lost)

    return mirrors(original)(reduction)


def _variance(x: Array, axes: Axes, dtype: Any, ddof: float) -> Array:
    """Two passes, as in NumPy: a sum of squares alone cancels when the mean is large."""
    count = _count(x, axes)
    if ddof >= count:
        fallback.warn(RuntimeWarning("Degrees of freedom <= 0 for slice"))
    deviation = x - _with_axes(_average(x, axes, dtype, count), x, axes)
    if deviation.dtype.kind == "c":
        squares = deviation.real * deviation.real + deviation.imag * deviation.imag
    else:
        squares = deviation * deviation
    return _average(squares, axes, dtype, builtins.max(count - ddof, 0.0))


var = _spread(np.var, lambda variance: variance)
std = _spread(np.std, ufuncs.UFUNCS["sqrt"])
