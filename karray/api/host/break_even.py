"""The sizes at which each function's kernels beat NumPy, as multiples of the small size.

A function that is composed of others spends 30 to 300 µs in Python, in which time NumPy processes a
medium array. Each function states the multiple at which `bench.sweep` finds that the two break
even. A function that gives NumPy's bits may have a larger multiple for arrays already in memory,
since nothing could fuse with those.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api.host import small_work
from karray.api.host.small_calls import Threshold, elements
from karray.settings import TIMES_COPIED, TIMES_SMALL

Work: TypeAlias = Callable[..., float]
"""A `Threshold`, or a function that measures a call's work, to be compared with the small size."""

TIMES_SHORT = TIMES_SMALL // 3
"""The lower part of the medium sizes ends at this many times the small one."""

_FLOATS = np.dtype(float)


def at(times: float) -> Work:
    """A threshold: NumPy gets calls whose largest argument is under `times` the small size."""
    return Threshold(times)


SHORT = at(TIMES_SHORT)
"""For a function that fuses several of NumPy's passes."""
MEDIUM = at(TIMES_SMALL)
"""For a function that gains only from threads."""
NEVER = at(math.inf)
"""For a function that NumPy computes on the CPU at every size."""


def functions(names: str, module: Any = np) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


# These functions do no work per element.
VIEWS = {
    *functions("transpose matrix_transpose swapaxes moveaxis rollaxis squeeze expand_dims"),
    *functions("flip fliplr flipud rot90 diagonal broadcast_to atleast_1d atleast_2d atleast_3d"),
    *functions("split array_split hsplit vsplit dsplit unstack real imag"),
    *functions("shape ndim size result_type can_cast may_share_memory shares_memory"),
    *functions("isscalar iscomplexobj isrealobj iterable isfortran common_type min_scalar_type"),
    *functions("diagonal matrix_transpose", np.linalg),
    np.einsum_path,
}
# These functions copy long runs of elements.
_COPIES = {
    *functions("concatenate stack hstack vstack dstack column_stack block append insert delete"),
    *functions("resize tile repeat roll eye identity diag array copy"),
}
# These functions only move, count or enumerate elements. On medium arrays NumPy finishes before a
# general function has launched its kernel. Larger arrays gain from threads, pooled memory and
# fusion.
_MEDIUM = {
    *functions("zeros ones full zeros_like ones_like full_like"),
    *functions("arange linspace indices tri meshgrid"),
    *functions(
        "asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite astype require"
    ),
    *functions("reshape ravel take put place compress extract fill_diagonal"),
    *functions("flatnonzero bincount array_equal"),
}
# For these functions kernels save more per element, so they pay sooner.
_SHORT_MEDIUM = {
    *functions("take_along_axis put_along_axis choose ravel_multi_index unravel_index diff"),
}
IN_MEMORY = {
    **dict.fromkeys(VIEWS, math.inf),
    **dict.fromkeys(_COPIES, TIMES_COPIED),
    # Up to this size `malloc` reuses freed memory, so karray's pool would save no page faults.
    **dict.fromkeys(functions("empty empty_like"), TIMES_COPIED),
    **dict.fromkeys(_MEDIUM, TIMES_SMALL),
    **dict.fromkeys(_SHORT_MEDIUM, TIMES_SHORT),
}
"""The factor by which each of these exact functions' thresholds rises for arrays in memory."""


def threshold_of(original: Any, work: Work | None, measure: Work | None) -> Threshold:
    """The threshold for a function's stated `work`. Without one, pending arrays go to kernels."""
    raised = IN_MEMORY.get(original, 1)
    if work is None:
        return Threshold(0, measure, raised)
    stated = work if isinstance(work, Threshold) else Threshold(1, work)
    return Threshold(stated.times, stated.measure, stated.times * raised)


def _adds_in_pairs(a: Any, axis: Any, has_mask: bool) -> bool:
    """Whether NumPy would use pairwise summation, which it does only along contiguous elements.

    Elsewhere its error grows with the number of elements.
    """
    if has_mask or not hasattr(a, "flags"):
        return False
    return bool(a.flags.c_contiguous) and (axis is None or axis in (-1, a.ndim - 1))


def of_sums(work: Work, axis_at: int = 1, usual_axis: int | None = None) -> Work:
    """Apply `work` to a function that sums, but only where NumPy is as accurate as the kernels."""

    def measure(a: Any, *args: Any, **options: Any) -> Any:
        size, lessened = elements(a), work(a, *args, **options)
        if lessened == size:
            return size
        axis = args[axis_at - 1] if len(args) >= axis_at else options.get("axis", usual_axis)
        # A mask is the last parameter.
        has_mask = options.get("where", True) is not True or len(args) > axis_at + 3
        return lessened if _adds_in_pairs(a, axis, has_mask) else size

    return measure


def of_sum(a: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    """The work of `sum`.

    With a sparse mask, NumPy can select the elements and add them pairwise.
    """
    if not args and small_work.is_sparse_whole(a, axis, options):
        return 0
    return _OF_MEDIUM_SUMS(a, axis, *args, **options)


_OF_MEDIUM_SUMS = of_sums(MEDIUM)


def of_method(work: Work, axis_at: int) -> Work:
    """Like `of_sums`, for a ufunc method, whose axis is 0 by default. Only `add` is affected."""
    of_add = of_sums(work, axis_at, 0)

    def measure(ufunc: np.ufunc, a: Any, *args: Any, **options: Any) -> Any:
        rounds = ufunc is np.add and (dtype_of(a).kind in "fc" or "dtype" in options)
        return (of_add if rounds else work)(a, *args, **options)

    return measure


def of_outer(a: Any, b: Any) -> Any:
    return small_work.of_outer(a, b) / TIMES_SHORT


def dtype_of(x: Any) -> np.dtype[Any]:
    """An argument's dtype, for measuring work. A list is not converted, and counts as floats."""
    return getattr(x, "dtype", _FLOATS)
