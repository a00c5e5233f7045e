"""Reductions and scans that leave out NaNs. The test for NaN fuses into the fold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import Array
from karray.api.host import break_even
from karray.api.host.mirroring import NOT_GIVEN, composes
from karray.api.host.small_table import Work
from karray.api.statistics import cumulative, moments, reducing, reductions, ufunc_methods
from karray.dispatch.ops import fallback

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]

_ALL_NAN = "All-NaN slice encountered"
_OF_SUMS = break_even.of_sums(break_even.SHORT)


def _filled(a: Any, value: float, *others: Any) -> Array:
    x = values.as_array(a, values.common_device((a, *others)))
    if x.dtype.kind not in "fc":
        return x
    return reducing.nans_replaced(x, value)[0]


def _total(original: Callable[..., Any], ufunc: np.ufunc, work: Work) -> Callable[..., Array]:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        x = _filled(a, ufunc.identity, out, where)
        return ufunc_methods.reduce(ufunc, x, axis, dtype, out, keepdims, initial, where)

    return composes(original, work=work)(total)


def _running(
    original: Callable[..., Any], plain: Callable[..., Array], neutral: int
) -> Callable[..., Array]:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        return plain(_filled(a, neutral, out), axis, dtype, out)

    return composes(original)(running)


def _extreme(original: Callable[..., Any], ufunc: np.ufunc) -> Callable[..., Array]:
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NOT_GIVEN,
        where: Any = True,
    ) -> Array:
        result = ufunc_methods.reduce(ufunc, a, axis, None, out, keepdims, initial, where)
        if result.dtype.kind in "fc" and (result != result).any():
            fallback.warn(RuntimeWarning(_ALL_NAN))
        return result

    return composes(original, work=break_even.MEDIUM)(extreme)


def _position(
    original: Callable[..., Any], plain: Callable[..., Array], loser: float
) -> Callable[..., Array]:
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
        x = values.as_array(a, values.common_device((a, out)))
        if x.dtype.kind in "fc" and x.size and (x != x).all(axis).any():
            raise ValueError(_ALL_NAN)
        return plain(_filled(x, loser), axis, out, keepdims=keepdims)

    return composes(original, work=break_even.SHORT)(position)


@composes(np.nanmean, work=_OF_SUMS)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    """As `mean`, leaving out NaNs."""

    def kernel(slices: reducing.Slices) -> Array:
        return moments.mean(moments.without_nans(slices, dtype, out), dtype, out)

    plain = dtype is None and out is None and where is True
    result: Array | None = moments.plain_mean_without_nans(a, axis, keepdims) if plain else None
    if result is not None:
        return result
    return reducing.reduction(np.nanmean, kernel, a, axis, out, keepdims, where, dtype=dtype)


nansum = _total(np.nansum, np.add, _OF_SUMS)
"""As `sum`, with NaNs as 0."""
nanprod = _total(np.nanprod, np.multiply, break_even.at(24))
"""As `prod`, with NaNs as 1."""
nancumsum = _running(np.nancumsum, cumulative.cumsum, 0)
"""As `cumsum`, with NaNs as 0."""
nancumprod = _running(np.nancumprod, cumulative.cumprod, 1)
"""As `cumprod`, with NaNs as 1."""
nanmin = _extreme(np.nanmin, np.fmin)
"""As `min`, leaving out NaNs. A slice of nothing else gives NaN and a warning."""
nanmax = _extreme(np.nanmax, np.fmax)
"""As `max`, leaving out NaNs. A slice of nothing else gives NaN and a warning."""
nanargmin = _position(np.nanargmin, reductions.argmin, np.inf)
"""As `argmin`, leaving out NaNs. A slice of nothing else is a `ValueError`."""
nanargmax = _position(np.nanargmax, reductions.argmax, -np.inf)
"""As `argmax`, leaving out NaNs. A slice of nothing else is a `ValueError`."""
nanvar = composes(np.nanvar, work=_OF_SUMS)(moments.spread(np.nanvar, root=False, skips_nans=True))
"""As `var`, leaving out NaNs."""
nanstd = composes(np.nanstd, work=_OF_SUMS)(moments.spread(np.nanstd, root=True, skips_nans=True))
"""As `std`, leaving out NaNs."""
