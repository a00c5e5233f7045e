"""Reductions over any set of axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import inspection
from karray.api.base.arrays import Array
from karray.api.host import break_even, equivalents
from karray.api.host.mirroring import NOT_GIVEN, mirrors
from karray.api.statistics import moments, plain_reductions, ufunc_methods
from karray.api.statistics.reducing import Slices, fold, reduction
from karray.kernels.common.problem import Fold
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


def _cached(
    *originals: Callable[..., Any],
) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Register a reduction.

    Calls with no action take far more Python, so NumPy gets more of them.
    """
    cached = plain_reductions.of_function(originals[0].__name__)
    work = break_even.of_sum if np.sum in originals else break_even.MEDIUM
    return mirrors(*originals, cached=cached, work=work)


def _total(original: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Array]:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        return ufunc_methods.reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    return _cached(original)(total)


def _extreme(ufunc: np.ufunc, *originals: Callable[..., Any]) -> Callable[..., Array]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        return ufunc_methods.reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    return _cached(*originals)(extreme)


def _truth(original: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Array]:
    def truth(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Array:
        return ufunc_methods.reduce(ufunc, a, axis, ir.BOOL, out, keepdims, where=where)

    return _cached(original)(truth)


sum = _total(np.sum, np.add)
"""The sum over these axes, or over all. Small integers are widened to 64 bits."""
prod = _total(np.prod, np.multiply)
"""The product over these axes, or over all. Small integers are widened to 64 bits."""
min = _extreme(np.minimum, np.min, np.amin)
"""The least element over these axes, or over all. A NaN wins."""
amin = min
"""Another name for `min`."""
max = _extreme(np.maximum, np.max, np.amax)
"""The greatest element over these axes, or over all. A NaN wins."""
amax = max
"""Another name for `max`."""
all = _truth(np.all, np.logical_and)
"""Whether every element is true, over these axes or over all."""
any = _truth(np.any, np.logical_or)
"""Whether some element is true, over these axes or over all."""


def least_and_greatest(x: Array, axis: Any = None, keepdims: Any = False) -> tuple[Array, Array]:
    """The minimum and maximum. Both are recorded before either is computed, to share one pass."""

    def extreme(ufunc: np.ufunc) -> Array:
        result = plain_reductions.recorded(ufunc.__name__, x, axis, keepdims)
        return ufunc_methods.reduce(ufunc, x, axis, keepdims=keepdims) if result is None else result

    keepdims = keepdims is not NOT_GIVEN and keepdims
    least, greatest = extreme(np.minimum), extreme(np.maximum)
    if not least.shape:
        inspection.evaluate(least, greatest)
    return least, greatest


def _position_of_extreme(original: Callable[..., Any]) -> Callable[..., Array]:
    name = original.__name__

    def kernel(slices: Slices) -> Array:
        x, axes, _ = slices
        positions = fold(Fold(name, x.dtype, axes), x, ir.INT64)
        # Unlike other reductions, NumPy's positions are in C order whatever the operand's order.
        return positions.astype(ir.INT64, "C", copy=False)

    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
        return reduction(original, kernel, a, axis, out, keepdims)

    return _cached(original)(position)


argmin = _position_of_extreme(np.argmin)
"""The first position of the least element, along an axis or in C order."""
argmax = _position_of_extreme(np.argmax)
"""The first position of the greatest element, along an axis or in C order."""


@_cached(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero, over these axes or over all."""

    def kernel(slices: Slices) -> Array:
        return slices._replace(x=slices.x.astype(bool, copy=False)).fold("add", ir.INT64)

    return reduction(equivalents.count_nonzero, kernel, a, axis, None, keepdims)


@mirrors(np.mean, work=break_even.of_sums(moments.work))
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """The arithmetic mean over these axes, or over all. Integers give float64."""

    def kernel(slices: Slices) -> Array:
        return moments.mean(slices, dtype, out)

    plain = dtype is None and out is None and where is True
    result: Array | None = moments.plain_mean(a, axis, keepdims) if plain else None
    if result is None and plain and axis is None and keepdims in (False, NOT_GIVEN):
        result = moments.mean_without_float64(a)
    if result is not None:
        return result
    return reduction(np.mean, kernel, a, axis, out, keepdims, where, dtype=dtype)


var = mirrors(np.var, work=break_even.of_sums(moments.work))(moments.spread(np.var, root=False))
"""The sum of squared deviations from the mean, divided by their number less `ddof`."""
std = mirrors(np.std, work=break_even.of_sums(moments.work))(moments.spread(np.std, root=True))
"""The square root of `var`."""
