"""Measures of work for functions whose kernels start to pay well above the small size.

A function that is made of others spends 30 to 300 µs in Python, in which NumPy gets through a
medium array. Each states the multiple of the small size at which `bench.sweep` finds the two even.
"""

from typing import Any

import numpy as np

from karray.api.host import small_work
from karray.api.host.small_calls import elements
from karray.api.host.small_table import TIMES_SHORT as TIMES_SHORT
from karray.api.host.small_table import Work
from karray.settings import TIMES_SMALL

_FLOATS = np.dtype(float)


def at(times: float) -> Work:
    """NumPy gets the calls whose largest argument has under so many `times` the small size."""

    def work(*args: Any, **options: Any) -> Any:
        return max(map(elements, (*args, *options.values()) if options else args)) / times

    return work


SHORT = at(TIMES_SHORT)
"""For a function that fuses several of NumPy's passes."""
MEDIUM = at(TIMES_SMALL)
"""For one that gains only from threads."""
NEVER: Work = small_work.of_nothing
"""For one that NumPy computes on the CPU at every size."""


def _adds_in_pairs(a: Any, axis: Any, has_mask: bool) -> bool:
    """NumPy does so only along adjacent elements. Elsewhere its error grows with their number."""
    if has_mask or not hasattr(a, "flags"):
        return False
    return bool(a.flags.c_contiguous) and (axis is None or axis in (-1, a.ndim - 1))


def of_sums(work: Work, axis_at: int = 1, usual_axis: int | None = None) -> Work:
    """`work`, for a function of sums, where NumPy's are as accurate as the kernels'."""

    def measure(a: Any, *args: Any, **options: Any) -> Any:
        axis = args[axis_at - 1] if len(args) >= axis_at else options.get("axis", usual_axis)
        # A mask is the last parameter.
        has_mask = options.get("where", True) is not True or len(args) > axis_at + 3
        return work(a, *args, **options) if _adds_in_pairs(a, axis, has_mask) else elements(a)

    return measure


def of_method(work: Work, axis_at: int) -> Work:
    """For a method of ufuncs, whose axis is 0 by default."""
    of_add = of_sums(work, axis_at, 0)

    def measure(ufunc: np.ufunc, a: Any, *args: Any, **options: Any) -> Any:
        rounds = ufunc is np.add and (dtype_of(a).kind in "fc" or "dtype" in options)
        return (of_add if rounds else work)(a, *args, **options)

    return measure


def of_outer(a: Any, b: Any) -> Any:
    return small_work.of_outer(a, b) / TIMES_SHORT


def dtype_of(x: Any) -> np.dtype[Any]:
    """An argument's, for a measure. A list is not converted to find out, and counts as floats."""
    return getattr(x, "dtype", _FLOATS)
