"""Measures of work for the short path: about how many elements NumPy would read or make.

Each measure takes the same arguments as the functions that it serves, with NumPy's arrays in place
of ours. If a measure raises, the call counts as large.
"""

import math
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, routing, small_keys
from karray.api.base.arrays import DTYPES, NUMBERS
from karray.api.host import small_calls
from karray.settings import TIMES_COPIED, TIMES_SMALL, settings

_ndarray, _bool = np.ndarray, np.bool


def _product(shape: Any) -> Any:
    if type(shape) is not tuple and type(shape) is not list and not native.rank_of(shape):
        return shape
    size = 1.0
    for extent in shape:
        size *= float(extent)
    return size


def of_shape(shape: Any, *_: Any, **__: Any) -> Any:
    return _product(shape)


def of_like(a: Any, *args: Any, shape: Any = None, **_: Any) -> Any:
    if len(args) > 3:
        # The shape may be one of the positional arguments.
        return math.inf
    return small_calls.elements(a) if shape is None else _product(shape)


def of_range(start: Any, stop: Any = 0, step: Any = 1, dtype: Any = None) -> Any:
    return abs((float(stop) - float(start)) / float(step))


def of_samples(start: Any, stop: Any, num: Any = 50, *_: Any, **__: Any) -> Any:
    return num * small_calls.elements(start) * small_calls.elements(stop)


def of_matrix(N: Any, M: Any = None, *_: Any, **__: Any) -> Any:
    return N * (N if M is None else M)


def of_identity(n: Any, dtype: Any = None) -> Any:
    return n * n


def of_diag(v: Any, k: Any = 0) -> Any:
    is_line = v.ndim == 1 if hasattr(v, "ndim") else type(v[0]) in NUMBERS
    return (len(v) + abs(k)) ** 2 if is_line else 0


def of_diagonal(a: Any, *_: Any, **__: Any) -> Any:
    return len(a)


def of_outer(a: Any, b: Any) -> Any:
    return small_calls.elements(a) * small_calls.elements(b)


def of_grid(*lines: Any, **_: Any) -> Any:
    return _product([small_calls.elements(line) for line in lines])


def of_broadcast(*operands: Any, **bounds: Any) -> Any:
    size, operands = 1.0, (*operands, *bounds.values()) if bounds else operands
    for x in operands:
        size *= float(small_calls.elements(x))
    return size if size < settings.small else np.broadcast(*operands).size


def of_where(*operands: Any) -> Any:
    """With one operand `where` is `nonzero`, which NumPy does quickly on 1-D arrays."""
    if len(operands) == 1 and native.rank_of(operands[0]) == 1:
        return native.size_of(operands[0]) / TIMES_SMALL
    return of_broadcast(*operands)


def of_take(a: Any, indices: Any, axis: Any = None, **_: Any) -> Any:
    return small_calls.elements(indices) * (1 if axis is None else a.size // a.shape[axis])


def of_put(a: Any, *_: Any, **__: Any) -> Any:
    """Unless the array is C-contiguous, NumPy works on a copy and writes all of it back."""
    return 0 if native.is_c_contiguous(a) else a.size


def _has_few_runs(mask: Any) -> Any:
    return (
        type(mask) is _ndarray
        and native.number_type(mask) is _bool
        and small_keys.has_few_runs(mask)
    )


def of_compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return 0 if axis is None and _has_few_runs(condition) else of_take(a, condition, axis)


def of_putmask(a: Any, mask: Any, values: Any) -> Any:
    """NumPy is quick only if the flags are predictable, while a kernel is quick for any mask."""
    return a.size / TIMES_SMALL if _has_few_runs(mask) else a.size


def of_copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> Any:
    """NumPy copies one run of true flags at a time, so it is quick if there are few runs."""
    if where is True:
        return dst.size / (TIMES_COPIED if routing.is_plain_copy(dst, src) else TIMES_SMALL)
    return dst.size / TIMES_COPIED if _has_few_runs(where) else dst.size


def of_ufunc(exact_types: frozenset[type], is_power: Any) -> Any:
    """The measure for a ufunc call that has no action.

    NumPy finishes exact work on medium arrays before the general function has recorded it. With a
    mask it computes only the runs of true flags, where a kernel would read every element.
    """

    def work(*operands: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
        has_arrays, is_exact = False, not options
        for x in operands:
            if (kind := native.number_type(x)) not in NUMBERS:
                return math.inf
            has_arrays, is_exact = (
                has_arrays or type(x) is _ndarray,
                is_exact and kind in exact_types,
            )
        if not has_arrays or (options and not _are_usual(options)):
            return math.inf
        times = TIMES_SMALL if is_exact and where is True else 1
        if out is None:
            return native.broadcast_size(list(operands)) / times if where is True else math.inf
        # NumPy would find a negative exponent only after writing the powers before it.
        if is_power or not native.has_plain_dtype(out):
            return math.inf
        if not is_exact or native.number_type(out) is not native.number_type(operands[0]):
            return native.size_of(out)
        return native.size_of(out) / (TIMES_COPIED if _has_few_runs(where) else times)

    return work


def _are_usual(options: dict[str, Any]) -> Any:
    """Whether a ufunc's options select a loop that kernels have too."""
    if "signature" in options or options.get("dtype") is None:
        return "signature" not in options
    # Where `longdouble` is as narrow as float64, their dtypes are equal but their types are not.
    dtype = np.dtype(options["dtype"])
    return dtype in DTYPES and dtype.type in NUMBERS


def is_masked_whole(a: Any, axis: Any, options: dict[str, Any]) -> Any:
    """Whether a call reduces a whole array to one number, through a mask of the same shape."""
    mask: Any = options.get("where")
    if axis is not None or "keepdims" in options or not _is_array(mask):
        return False
    # NumPy refuses a mask if there is no initial value.
    has_start = options.get("initial", 0) is not None
    return has_start and _is_array(a) and mask.dtype.type is _bool and mask.shape == a.shape


def is_sparse_whole(a: Any, axis: Any, options: dict[str, Any]) -> Any:
    """Like `is_masked_whole`, for a sparse mask.

    A pending mask is computed, since the choice must not depend on whether it was pending.
    """
    if not is_masked_whole(a, axis, options):
        return False
    mask = options["where"]
    return small_keys.is_sparse(mask if type(mask) is _ndarray else handles.whole_host(mask))


def _is_array(x: Any) -> Any:
    return type(x) is _ndarray or handles.is_array(x)


def of_diff(a: Any, n: Any = 1, axis: Any = -1, *ends: Any, **named_ends: Any) -> Any:
    """A plain difference fuses, but one with `prepend` or `append` begins with a copy."""
    return small_calls.elements(a) / (TIMES_SMALL if ends or named_ends else 1)


def of_repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    return small_calls.elements(a) * max(
        repeats if type(repeats) is int else np.maximum.reduce(repeats, None), 1.0
    )


def of_tile(A: Any, reps: Any) -> Any:
    return small_calls.elements(A) * _product(reps)


def of_resize(a: Any, new_shape: Any) -> Any:
    return max(small_calls.elements(a), _product(new_shape))


def of_reshape(a: Any, *_: Any, **__: Any) -> Any:
    """Reshaping a C-contiguous array makes only a view."""
    return 0 if native.is_c_contiguous(a) else small_calls.elements(a)


def of_flatten(a: Any, order: Any = "C") -> Any:
    is_one_run = order == "C" and native.is_c_contiguous(a)
    return a.size * TIMES_SMALL / TIMES_COPIED if is_one_run else a.size


def of_copy(a: Any, *_: Any, **__: Any) -> Any:
    """A list counts as no work, since only NumPy can convert it anyway."""
    return a.size if type(a) is _ndarray else 0


def of_conversion(a: Any, dtype: Any = None, order: Any = None) -> Any:
    is_kept = order is None and (dtype is None or type(a) is not _ndarray or a.dtype == dtype)
    return 0 if is_kept else of_copy(a)


def of_dense_conversion(a: Any, dtype: Any = None) -> Any:
    return of_conversion(a, dtype) if native.is_c_contiguous(a) else of_copy(a)


def of_keys(a: Any, v: Any, side: Any = None, sorter: Any = None) -> Any:
    return small_calls.elements(v)


def of_trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    shape = a.shape
    return a.size / max(shape[axis1], shape[axis2])


def of_last_trace(x: Any, **_: Any) -> Any:
    return of_trace(x, 0, -2, -1)


def of_require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    """A request for OWNDATA never goes to NumPy, which cannot tell if our array owns its memory."""
    return math.inf if "O" in {name[0].upper() for name in requirements or ()} else of_copy(a)
