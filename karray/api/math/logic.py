"""Comparisons of whole arrays, and tests of each element that are not ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import PYTHON_NUMBERS, Array, Ours
from karray.api.creation import filled
from karray.api.host import break_even
from karray.api.host.mirroring import composes
from karray.api.ufunc.ufuncs import UFUNCS

__all__ = [
    "allclose",
    "array_equal",
    "array_equiv",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
]


def _greatest(tolerance: Any) -> Any:
    if np.ndim(tolerance):
        tolerance = abs(tolerance).max() if tolerance.size else 0
    return values.for_numpy(tolerance)


@composes(np.isclose, work=break_even.SHORT)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Array:
    """Where `abs(a - b)` is at most `atol + rtol * abs(b)`, or the two are equal."""
    given = a, b, rtol, atol
    device = values.common_device(given)
    x, y, rtol, atol = (
        each if type(each) in PYTHON_NUMBERS else values.as_array(each, device) for each in given
    )
    # This call makes NumPy report a non-finite tolerance, as `errstate` says.
    np.isclose(1.0, 1.0, _greatest(rtol), _greatest(atol))
    if isinstance(y, Ours):
        y = y.astype(np.result_type(y.dtype, 1.0), copy=False)
    else:
        x, y = x if isinstance(x, Ours) else values.as_array(x, device), y + 0.0
    with np.errstate(invalid="ignore"):
        close: Array = (abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y) | (x == y)
    return close | ((x != x) & (y != y)) if equal_nan else close


@composes(np.allclose, work=break_even.SHORT)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def _comparable(a1: Any, a2: Any) -> list[Any]:
    """Both as arrays, or an empty list if one is ragged and therefore equal to nothing."""
    try:
        pair = [each if isinstance(each, Ours) else np.asanyarray(each) for each in (a1, a2)]
    except (TypeError, ValueError):
        return []
    ours = [x for x in pair if isinstance(x, Ours)]
    if len(ours) == 1 and any(values.lacks(ours[0].device, x.dtype) for x in pair):
        # A comparison takes float64 from the host, even on a device without it.
        return pair
    return values.together(*pair)


@composes(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements."""
    if not (pair := _comparable(a1, a2)) or pair[0].shape != pair[1].shape:
        return False
    x, y = pair
    return bool(((x == y) | ((x != x) & (y != y)) if equal_nan else x == y).all())


@composes(np.array_equiv, work=break_even.SHORT)
def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast together, and are then equal."""
    if not (pair := _comparable(a1, a2)):
        return False
    x, y = pair
    extents = zip(x.shape[::-1], y.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in extents) and bool((x == y).all())


def _infinity_test(original: Any, side: str) -> Callable[..., Array]:
    def test(x: Any, out: Any = None) -> Array:
        array = values.as_array(x, values.common_device((x, out)))
        if array.dtype.kind == "c":
            raise TypeError(f"the sign of an infinity is ambiguous for {array.dtype} values")
        found: Array = UFUNCS["logical_and"](UFUNCS["isinf"](array), UFUNCS[side](array, 0), out)
        return found

    return composes(original, work=break_even.SHORT)(test)


isposinf = _infinity_test(np.isposinf, "greater")
"""Where the elements are positive infinity."""
isneginf = _infinity_test(np.isneginf, "less")
"""Where the elements are negative infinity."""


@composes(np.isreal, work=break_even.MEDIUM)
def isreal(x: Any) -> Array:
    """Where the imaginary part is zero."""
    array = values.as_array(x)
    if array.ndim and array.dtype.kind in "biuf":
        return filled.full_like(array, True, bool, "A")
    real: Array = array.imag == 0
    return real


def _work_of_iscomplex(x: Any) -> float:
    """For a real array NumPy only allocates zeros, which is no work."""
    return x.size / break_even.TIMES_SHORT if x.dtype.kind == "c" else 0


@composes(np.iscomplex, work=_work_of_iscomplex)
def iscomplex(x: Any) -> Array:
    """Where the imaginary part is not zero."""
    array = values.as_array(x)
    if array.dtype.kind == "c":
        found: Array = array.imag != 0
    else:
        found = filled.zeros(array.shape, bool, device=array.device)
    return found if found.shape else found[()]
