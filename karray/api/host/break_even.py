"""Measures of work for functions whose kernels start to pay well above the small size.

A function that is made of others spends 30 to 300 µs in Python, in which NumPy gets through a
medium array. Each states the multiple of the small size at which `bench.sweep` finds the two even.
"""

from typing import Any

import numpy as np

from karray.api.host import small_work
from karray.api.host.small_calls import elements
from karray.api.host.small_table import Work
from karray.settings import TIMES_SMALL

TIMES_SHORT = TIMES_SMALL // 3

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


def of_outer(a: Any, b: Any) -> Any:
    return small_work.of_outer(a, b) / TIMES_SHORT


def dtype_of(x: Any) -> np.dtype[Any]:
    """An argument's, for a measure. A list is not converted to find out, and counts as floats."""
    return getattr(x, "dtype", _FLOATS)
