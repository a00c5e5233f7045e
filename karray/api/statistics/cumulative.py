"""Cumulative sums and products along an axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import Array
from karray.api.host.mirroring import mirrors
from karray.api.statistics import plain_reductions, reducing, ufunc_methods
from karray.kernels.common.problem import Fold

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]

_STANDARD: dict[str, Callable[..., Any]] = {
    "add": np.cumulative_sum,
    "multiply": np.cumulative_prod,
}


def _scan(name: str, x: Array, axis: Any, dtype: Any, out: Any, include_initial: bool) -> Array:
    computed_in = ufunc_methods.loop_for(getattr(np, name), x, dtype, out)[0]
    options = {"axis": axis, "dtype": computed_in, "include_initial": include_initial}
    result = reducing.if_small(x, _STANDARD[name], **options)
    if result is None:
        x = x if x.shape else x.reshape(1)
        axes = reducing.checked_axes(x, _STANDARD[name], axis)
        if len(axes) > 1:
            raise ValueError("axis is required for an array of more than one dimension")
        result = reducing.fold(Fold(name, computed_in, axes, True, bool(include_initial)), x)
    return reducing.cast_into(out, result)


def _flat_by_default(a: Any, axis: Any) -> Array:
    x = values.as_array(a)
    if isinstance(axis, tuple):
        raise TypeError("the axis of a cumulative function must be an integer, not a tuple")
    return x.reshape(x.size) if axis is None and x.ndim != 1 else x


@mirrors(np.cumulative_sum, is_bounded=True)
def cumulative_sum(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """Running sums along an axis, after a leading 0 if `include_initial`."""
    return _scan("add", values.as_array(x), axis, dtype, out, include_initial)


@mirrors(np.cumulative_prod, is_bounded=True)
def cumulative_prod(
    x: Any,
    /,
    *,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    include_initial: bool = False,
) -> Array:
    """Running products along an axis, after a leading 1 if `include_initial`."""
    return _scan("multiply", values.as_array(x), axis, dtype, out, include_initial)


@mirrors(np.cumsum, cached=plain_reductions.of_function("cumsum"))
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    """Running sums along an axis, or of the flattened array."""
    return _scan("add", _flat_by_default(a, axis), axis, dtype, out, False)


@mirrors(np.cumprod, cached=plain_reductions.of_function("cumprod"))
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    """Running products along an axis, or of the flattened array."""
    return _scan("multiply", _flat_by_default(a, axis), axis, dtype, out, False)
