"""Means and variances of the elements that a mask selects, or of all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import scalars, values
from karray.api.base.arrays import Array, Ours
from karray.api.base.values import NoKernel
from karray.api.host import break_even, errstate, vendor_calls
from karray.api.host.mirroring import NOT_GIVEN
from karray.api.math import elementwise
from karray.api.statistics import plain_reductions
from karray.api.statistics.reducing import (
    Slices,
    afterwards,
    as_dtype_of,
    fold,
    nans_replaced,
    reduction,
)
from karray.dispatch.ops import fallback
from karray.kernels.common.problem import Fold
from karray.lang import ir

_PLAIN_OPTIONS = frozenset({"keepdims", "ddof", "correction"})


def _holds_anywhere(condition: Any) -> bool:
    return bool(condition.any() if isinstance(condition, Ours) else condition)


def _average(slices: Slices, divisor: Any, dtype: Any, out: Any = None) -> Array:
    """A sum divided by `divisor`.

    As in NumPy, integers give float64 and float16 is summed wider.
    """
    own = slices.x.dtype
    default = ir.FLOAT64 if own.kind in "biu" else own
    if out is not None and out.dtype.kind in "fc":
        default = np.promote_types(default, out.dtype)
    result = default if dtype is None else np.dtype(dtype)
    summed = ir.FLOAT32 if result == ir.FLOAT16 else result
    if isinstance(divisor, Ours) and summed.kind in "fc":
        divisor = divisor.astype(np.finfo(summed).dtype)
    quotient = afterwards("divide", slices.fold("add", summed), divisor)
    return quotient.astype(result, copy=False)


def without_nans(slices: Slices, dtype: Any, out: Any) -> Slices:
    x, _, mask = slices
    if x.dtype.kind not in "fc":
        return slices
    for name, given in (("dtype", dtype), ("out", getattr(out, "dtype", None))):
        if given is not None and np.dtype(given).kind not in "fc":
            raise TypeError(f"If a is inexact, then {name} must be inexact")
    return slices._replace(mask=x == x if mask is None else (x == x) & mask)


def mean(slices: Slices, dtype: Any, out: Any) -> Array:
    count = slices.sizes()
    result = _average(slices, count, dtype, out)
    if _holds_anywhere(count == 0):
        fallback.warn(RuntimeWarning("Mean of empty slice"))
    return as_dtype_of(out, result)


def _takes_one_pass(x: Array) -> bool:
    """Whether to use Welford's method. A GPU has time to divide while it waits for memory."""
    is_real = x.dtype.char in "fd" or x.dtype.kind in "biu"
    return is_real and x.device.tuning.cooperative and errstate.is_quiet()


def _variance(
    slices: Slices, dtype: Any, out: Any, ddof: float, centre: Any, skips_nans: bool
) -> Array:
    """The variance from squared deviations. Plain squares would cancel when the mean is large."""
    x, count = slices.x, slices.sizes()
    is_plain = all(
        given is None or given is NOT_GIVEN for given in (slices.mask, dtype, out, centre)
    )
    if is_plain and count > ddof and _takes_one_pass(x):
        summed = x.dtype if x.dtype.kind == "f" else ir.FLOAT64
        total = fold(Fold("squared_deviations", summed, slices.axes), x)
        return afterwards("divide", total, count - ddof)
    if centre is None or centre is NOT_GIVEN:
        centre = slices.with_axes(_average(slices, count, dtype))
    deviation = x - values.numeric(centre)
    if deviation.shape != x.shape:
        raise NoKernel("mean= has more elements than the array")
    if skips_nans:
        deviation = deviation.astype(x.dtype, copy=False)
    elif deviation.dtype.kind in "iu":
        deviation = deviation.astype(ir.FLOAT64)
    if deviation.dtype.kind == "c":
        squares = deviation.real * deviation.real + deviation.imag * deviation.imag
    else:
        squares = deviation * deviation
    if slices.mask is None:
        freedom = max(count - ddof, 0.0)
    else:
        # A device may lack float64, so a whole number is not subtracted as a float.
        freedom = (count - (int(ddof) if ddof.is_integer() else ddof)).clip(0)
    result = _average(slices._replace(x=squares), freedom, dtype, out)
    if _holds_anywhere(freedom == 0):
        fallback.warn(RuntimeWarning("Degrees of freedom <= 0 for slice" + "." * skips_nans))
        if skips_nans:
            result = vendor_calls.scalar_if_0d(elementwise.where(freedom == 0, np.nan, result))
    return result


def work(a: Any, axis: Any = None, *others: Any, **options: Any) -> Any:
    """The work of a mean or variance. Calls that `plain_mean` cannot take need far more Python."""
    is_plain = a.dtype.char in "fd" and not others and options.keys() <= _PLAIN_OPTIONS
    return a.size if is_plain else a.size / break_even.TIMES_SHORT


def plain_mean(x: Any, axis: Any, keepdims: Any, lost: Any = 0) -> Any:
    """A float array's sum divided by its count minus `lost`, or None if this fast path fails."""
    if type(x) is not Array or x.dtype.char not in "fd":
        return None
    total = plain_reductions.reduced("add", x, axis, keepdims)
    if total is None or (divisor := x.size // total.size - lost) <= 0:
        return None
    return afterwards("divide", total, divisor) if isinstance(total, Ours) else total / divisor


def plain_mean_without_nans(x: Any, axis: Any, keepdims: Any) -> Any:
    """Like `plain_mean`, leaving out NaNs. It also fails if they are all that some mean has."""
    if type(x) is not Array or x.dtype.char not in "fd" or not values.calls_numpy(x.device):
        return None
    zeroed, present = nans_replaced(x, 0)
    count = plain_reductions.reduced("add", present, axis, keepdims)
    if count is None or not count.all():
        return None
    total = plain_reductions.reduced("add", zeroed, axis, keepdims)
    return None if total is None else total / count.astype(x.dtype)


def mean_without_float64(x: Any) -> Any:
    """The mean of all of an array of integers, if its device has no float64. Otherwise None.

    The device sums them exactly, and the host divides.
    """
    if type(x) is not Array or x.device.limits.float64 or x.dtype.kind not in "biu":
        return None
    if scalars.are_deferred() or not 0 < x.size < 2**31:
        return None
    if x.itemsize < 8:
        total = int(x.sum())
    else:
        total = (int((x >> 32).sum()) << 32) + int((x & 0xFFFFFFFF).sum())
    return np.float64(total / x.size)


def _plain_variance(x: Any, axis: Any, keepdims: Any, lost: Any) -> Any:
    is_plain = type(lost) is int and type(x) is Array and not _takes_one_pass(x)
    centre = plain_mean(x, axis, axis is not None) if is_plain else None
    if centre is None:
        return None
    deviation = x - centre
    return plain_mean(deviation * deviation, axis, keepdims, lost)


def spread(
    original: Callable[..., Any], root: bool, skips_nans: bool = False
) -> Callable[..., Array]:
    """Our version of NumPy's variance, or with `root` of its standard deviation."""

    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = NOT_GIVEN,
        correction: float | None = None,
    ) -> Array:
        corrected = correction is not None and correction is not NOT_GIVEN
        if corrected and ddof:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        lost: Any = correction if corrected else ddof

        plain = dtype is None and out is None and where is True and mean is NOT_GIVEN
        variance = _plain_variance(a, axis, keepdims, lost) if plain and not skips_nans else None
        if variance is not None:
            return afterwards("sqrt", variance) if root else variance

        def kernel(slices: Slices) -> Array:
            skips = skips_nans and slices.x.dtype.kind in "fc"
            slices = without_nans(slices, dtype, out) if skips else slices
            for given in (dtype, getattr(out, "dtype", None)):
                if given is not None and np.dtype(given).kind not in "fc":
                    raise NoKernel("kernels find a variance in floating point only")
            variance = as_dtype_of(out, _variance(slices, dtype, out, float(lost), mean, skips))
            return afterwards("sqrt", variance) if root else variance

        return reduction(
            original, kernel, a, axis, out, keepdims, where, dtype=dtype, ddof=lost, mean=mean
        )

    return function
