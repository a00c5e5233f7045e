"""Quicker equivalents of NumPy's functions and methods, on NumPy's own arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray import native
from karray.api.host import small_work
from karray.dispatch.ops import host_sorting
from karray.settings import settings

_ndarray, _intp = np.ndarray, np.intp
_astype, _clip, _copy, _flatten = _ndarray.astype, _ndarray.clip, _ndarray.copy, _ndarray.flatten
_count_nonzero = getattr(np.count_nonzero, "_implementation", np.count_nonzero)
_add_reduce: Any = np.add.reduce
_sorted_copy, _argsort = host_sorting.sorted_copy, host_sorting.argsort


def _keeps_c_order(order: Any) -> bool:
    return type(order) is str and (order == "K" or order == "C")


def astype(a: Any, dtype: Any, order: Any = "K") -> Any:
    made = native.converted(a, dtype) if dtype is not None and _keeps_c_order(order) else None
    return _astype(a, dtype, order) if made is None else made


def copy(a: Any, order: Any = "C") -> Any:
    made = native.converted(a, None) if _keeps_c_order(order) else None
    return _copy(a, order) if made is None else made


def copy_in_layout(a: Any, order: Any = "K") -> Any:
    """`numpy.copy`, whose default order is not the method's."""
    made = native.converted(a, None) if _keeps_c_order(order) else None
    return np.copy(a, order) if made is None else made


def flatten(a: Any, order: Any = "C") -> Any:
    is_one_run = native.is_c_contiguous(a) and _keeps_c_order(order)
    made = native.converted(native.flattened(a), None) if is_one_run else None
    return _flatten(a, order) if made is None else made


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    made = None
    if fill_value is not None and type(order) is str and order == "C":
        kind = type(fill_value) if dtype is None else dtype
        made = native.filled(shape, kind, fill_value, settings.small)
    return np.full(shape, fill_value, dtype, order) if made is None else made


def filling_like(original: Any, value: Any) -> Callable[..., Any]:
    """`zeros_like` or a similar function. `native.filled` describes the `value`."""

    def filled_like(a: Any, *args: Any, **options: Any) -> Any:
        made = None
        if native.is_c_contiguous(a) and not (args or options):
            made = native.filled(native.shape_of(a), native.dtype_of(a), value, settings.small)
        return original(a, *args, **options) if made is None else made

    return filled_like


def isscalar(element: Any) -> Any:
    kind = type(element)
    return kind is not _ndarray and (kind is float or kind is int or np.isscalar(element))


def clip(a: Any, low: Any, high: Any) -> Any:
    return _clip(a, low, high) if type(a) is _ndarray else np.clip(a, low, high)


def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """A stable sort, whatever the options."""
    return _sorted_copy(a, axis)


def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Like `sort`."""
    return _argsort(a, axis)


def _reducing(ufunc: Any, names: str, dtype: Any = None) -> Callable[..., Any]:
    """The ufunc's `reduce`, for a function that takes the options with these `names`."""
    allowed, method = frozenset(names.split()), ufunc.reduce

    def reduce(a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
        if not options:
            return method(a, axis, dtype, None, keepdims)
        if not allowed.issuperset(options):
            raise TypeError("the general function must look at these options")
        return method(a, axis, options.pop("dtype", dtype), None, keepdims, **options)

    return reduce


_add = _reducing(np.add, "dtype initial where")


def _sum(a: Any, axis: Any = None, *, keepdims: Any = False, **options: Any) -> Any:
    if not options:
        return _add_reduce(a, axis, None, None, keepdims)
    is_masked = keepdims is False and small_work.is_masked_whole(a, axis, options)
    if is_masked and a.size >= settings.small:
        # With a mask NumPy adds sequentially, and its error grows. Selecting first makes it
        # pairwise.
        a = a[options.pop("where")]
    return _add(a, axis, keepdims=keepdims, **options)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """Like NumPy's, but the result always has a dtype, and is never a Python int."""
    count = _count_nonzero(a, axis, keepdims=True) if keepdims else _count_nonzero(a, axis)
    return _intp(count) if type(count) is int else count


# These call the ufunc directly, since NumPy's wrappers cost about as much as the short path.
REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.prod: _reducing(np.multiply, "dtype initial where"),
    np.min: _reducing(np.minimum, "initial where"),
    np.max: _reducing(np.maximum, "initial where"),
    np.any: _reducing(np.logical_or, "where", bool),
    np.all: _reducing(np.logical_and, "where", bool),
}
