"""Interpolation, convolution, and functions that are evaluated point by point."""

from typing import Any

import numpy as np

from karray import caches
from karray.api.base import probes, values
from karray.api.base.arrays import Array
from karray.api.creation import filled
from karray.api.host import break_even, vendor_calls
from karray.api.host.mirroring import by_numpy, composes
from karray.api.host.small_calls import elements
from karray.api.indexing import gathering
from karray.api.manipulation import joining
from karray.api.math.elementwise import where
from karray.api.sorting import searching, sorting
from karray.api.ufunc.ufuncs import UFUNCS
from karray.dispatch.ops import products
from karray.lang.ir import DType
from karray.launch.device import CPU

__all__ = ["convolve", "correlate", "interp", "polyval", "sinc"]

# Kernels pay from this many times the small size in multiplications, for integers and for floats.
_BREAK_EVEN_PRODUCTS = 8, 20


def _on_segments(x: Array, segment: Array, knots: Array, heights: Array, slopes: Array) -> Any:
    x0, x1 = (gathering.pick(line, segment) for line in (knots, knots[1:]))
    y0, y1 = (gathering.pick(line, segment) for line in (heights, heights[1:]))
    slope = gathering.pick(slopes, segment)
    # As in NumPy, if an infinite value gives NaN from one end of the segment, try the other end.
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1
    mended = where((backward != backward) & (y0 == y1), y0, backward)
    return where(x == x0, y0, where(forward == forward, forward, mended))


def _between_knots(x: Array, knots: Array, heights: Array) -> Any:
    segment = searching.searchsorted(knots[1:-1], x, "right")
    widths = knots[1:] - knots[:-1]
    if heights.dtype.kind != "c":
        return _on_segments(x, segment, knots, heights, (heights[1:] - heights[:-1]) / widths)
    result = filled.empty(x.shape, heights.dtype, device=x.device)
    for target, part in (result.real, heights.real), (result.imag, heights.imag):
        target[...] = _on_segments(x, segment, knots, part, (part[1:] - part[:-1]) * (1 / widths))
    return result


def _one_period(knots: Array, heights: Array, period: Any) -> tuple[Array, Array]:
    """The knots reduced to `[0, period)` and sorted, with one more on either side."""
    knots, order = sorting.sorted_with_order(knots % period)
    heights = gathering.pick(heights, order)
    return (
        joining.concatenate([knots[-1:] - period, knots, knots[:1] + period]),
        joining.concatenate([heights[-1:], heights, heights[:1]]),
    )


@composes(np.interp, work=break_even.NEVER)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """Piecewise linear interpolation at `x` through the points `(xp, fp)`. `xp` must ascend."""
    arrays = vendor_calls.operands(x, xp, fp)
    left, right, period = map(values.for_numpy, (left, right, period))
    if values.calls_numpy(arrays[0].device):
        # NumPy starts each search where the last ended, and points usually come in order.
        return by_numpy(np.interp, *arrays, left, right, period)
    # Make tiny stand-ins for a trial call, which differ in length only where NumPy checks that.
    shapes = [tuple(min(n, 1 + (n > arrays[1].size)) for n in each.shape) for each in arrays]
    zeros = [np.zeros(shape, each.dtype) for shape, each in zip(shapes, arrays, strict=True)]
    dtype = np.interp(zeros[0], zeros[1], zeros[2], left, right, period).dtype
    if arrays[1].size != arrays[2].size:
        raise ValueError("fp and xp are not of the same length.")
    points, knots = (each.astype(np.float64, copy=False) for each in arrays[:2])
    heights, points = arrays[2].astype(dtype, copy=False), points.reshape(-1)
    if not points.size:
        return values.from_numpy(np.empty(arrays[0].shape, dtype), points.device)
    # The branches that are not chosen may divide by zero.
    with np.errstate(all="ignore"):
        if period is not None:
            points, left, right = points % abs(period), None, None
            knots, heights = _one_period(knots, heights, abs(period))
        first, last = heights[:1], heights[-1:]
        result = last
        if knots.size > 1:
            result = where(points >= knots[-1:], last, _between_knots(points, knots, heights))
            result = where(points == points, result, points)
        result = where(points < knots[:1], first if left is None else dtype.type(left), result)
        if right is not None:
            result = where(points > knots[-1:], dtype.type(right), result)
    return vendor_calls.scalar_if_0d(result.reshape(arrays[0].shape))


@caches.memoized(256)
def _numpy_slides(dtype: DType, taps: int) -> bool:
    """Whether NumPy's unrolled loops and BLAS apply, and we have only a slower reduction."""
    return dtype.char in "fdFD" and not products.suits_windows(CPU, dtype, taps)


def _sliding_work(a: Any, v: Any, mode: Any = None) -> Any:
    dtype = np.promote_types(break_even.dtype_of(a), break_even.dtype_of(v))
    m, n = elements(a), elements(v)
    return 0 if _numpy_slides(dtype, min(m, n)) else m * n / _BREAK_EVEN_PRODUCTS[dtype.kind == "f"]


def _sliding_sums(original: Any, a: Any, v: Any, mode: Any) -> Any:
    x, y = vendor_calls.operands(a, v)
    dtype = np.promote_types(x.dtype, y.dtype)
    if values.calls_numpy(x.device) and _numpy_slides(dtype, min(x.size, y.size)):
        return by_numpy(original, x, y, mode)
    original(probes.at_most_one(x), probes.at_most_one(y), mode)
    x, y = (each.astype(dtype, copy=False).reshape(-1) for each in (x, y))
    swapped = y.size > x.size
    if original is np.convolve:
        line, taps = (y, x[::-1]) if swapped else (x, y[::-1])
    else:
        line, taps = (y.conj()[::-1], x[::-1]) if swapped else (x, y.conj())
    # NumPy has several spellings of each mode, and the length of its result tells which it is.
    overhangs = {1: (0, 0), 2: (taps.size // 2, (taps.size - 1) // 2), 3: (taps.size - 1,) * 2}
    before, after = overhangs[np.correlate([0, 0], [0, 0], mode).size]
    if swapped and original is np.correlate:
        before, after = after, before
    views = values.view_of(line), values.view_of(taps)
    return values.result_of(products.sliding(*views, before, after))


@composes(np.correlate, work=_sliding_work)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    """The sums of `a` times `conj(v)`, at each shift of one vector along the other."""
    return _sliding_sums(np.correlate, a, v, mode)


@composes(np.convolve, work=_sliding_work)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    """The sums of `a` times the reversed `v`, at each shift of one vector along the other."""
    return _sliding_sums(np.convolve, a, v, mode)


@composes(np.polyval, work=break_even.SHORT)
def polyval(p: Any, x: Any) -> Any:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    if isinstance(x, np.poly1d):
        raise values.NoKernel("kernels do not compose polynomials")
    points = values.as_array(x, values.common_device((p, x)))
    result = filled.zeros_like(points)
    for coefficient in values.numeric(p):
        result = result * points + coefficient
    return result


@composes(np.sinc)
def sinc(x: Any) -> Any:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    angle = np.pi * values.as_array(x)
    # Replace 0 by epsilon, whose sine equals itself, so that the quotient is 1.
    angle = where(angle, angle, np.finfo(angle.dtype).eps)
    return UFUNCS["sin"](angle) / angle
