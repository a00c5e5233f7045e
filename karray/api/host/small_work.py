"""Measures of work for the short path: about how many elements NumPy would read or make.

Each takes the arguments of its functions, with NumPy's arrays for ours. Any error means "large".
"""

import math
from typing import Any

import numpy as np

from karray import native
from karray.api.base import routing, small_keys
from karray.api.base.arrays import DTYPES
from karray.api.host import small_calls
from karray.settings import TIMES_COPIED, TIMES_SMALL, settings

_ndarray = np.ndarray


def _product(shape: Any) -> Any:
    if type(shape) is not tuple and type(shape) is not list:
        return shape
    size = 1.0
    for extent in shape:
        size *= float(extent)
    return size


def of_nothing(*_: Any, **__: Any) -> Any:
    return 0


def of_shape(shape: Any, *_: Any, **__: Any) -> Any:
    return _product(shape)


def of_like(a: Any, *args: Any, shape: Any = None, **_: Any) -> Any:
    if len(args) > 3:
        # The shape may be among them.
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
    return (len(v) + abs(k)) ** 2 if v.ndim == 1 else 0


def of_diagonal(a: Any, *_: Any, **__: Any) -> Any:
    return len(a)


def of_outer(a: Any, b: Any) -> Any:
    return small_calls.elements(a) * small_calls.elements(b)


def of_grid(*lines: Any, **_: Any) -> Any:
    return _product([small_calls.elements(line) for line in lines])


def of_broadcast(*operands: Any) -> Any:
    size = 1.0
    for x in operands:
        size *= float(small_calls.elements(x))
    return size if size < settings.small else np.broadcast(*operands).size


def of_where(*operands: Any) -> Any:
    """With one operand it is `nonzero`, at which NumPy is quick along one axis."""
    if len(operands) == 1 and native.rank_of(operands[0]) == 1:
        return native.size_of(operands[0]) / TIMES_SMALL
    return of_broadcast(*operands)


def of_take(a: Any, indices: Any, axis: Any = None, **_: Any) -> Any:
    return small_calls.elements(indices) * (1 if axis is None else a.size // a.shape[axis])


def of_put(a: Any, *_: Any, **__: Any) -> Any:
    """Unless the array is dense in C order, NumPy works on a copy and writes all of that back."""
    return 0 if native.is_c_contiguous(a) else a.size


def _has_few_runs(mask: Any) -> Any:
    return type(mask) is _ndarray and mask.dtype.type is np.bool and small_keys.has_few_runs(mask)


def of_compress(condition: Any, a: Any, axis: Any = None) -> Any:
    return 0 if axis is None and _has_few_runs(condition) else of_take(a, condition, axis)


def of_putmask(a: Any, mask: Any, values: Any) -> Any:
    """NumPy is quick where it can predict the flags, and a kernel wherever they are."""
    return a.size / TIMES_SMALL if _has_few_runs(mask) else a.size


def of_copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> Any:
    """NumPy copies a run at a time."""
    if where is True:
        return dst.size / (TIMES_COPIED if routing.is_plain_copy(dst, src) else TIMES_SMALL)
    return dst.size / TIMES_COPIED if _has_few_runs(where) else dst.size


def of_diff(a: Any, n: Any = 1, axis: Any = -1, *ends: Any, **named_ends: Any) -> Any:
    """A plain difference fuses, but one with ends begins with a copy."""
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
    """A dense array has views of any shape."""
    return 0 if native.is_c_contiguous(a) else small_calls.elements(a)


def of_flatten(a: Any, order: Any = "C") -> Any:
    is_one_run = order == "C" and native.is_c_contiguous(a)
    return a.size * TIMES_SMALL / TIMES_COPIED if is_one_run else a.size


def of_copy(a: Any, *_: Any, **__: Any) -> Any:
    """Only NumPy can read a list."""
    return a.size if type(a) is _ndarray else 0


def of_conversion(a: Any, dtype: Any = None, order: Any = None) -> Any:
    is_kept = order is None and (dtype is None or type(a) is not _ndarray or a.dtype == dtype)
    return 0 if is_kept else of_copy(a)


def of_dense_conversion(a: Any, dtype: Any = None) -> Any:
    return of_conversion(a, dtype) if native.is_c_contiguous(a) else of_copy(a)


def of_require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    """NumPy cannot tell whether an array of ours owns its memory."""
    return math.inf if "O" in {name[0].upper() for name in requirements or ()} else of_copy(a)


def of_view(a: Any, dtype: Any = ...) -> Any:
    """Kernels could not address wider elements at every offset."""
    if dtype is ...:
        return 0
    wanted = np.dtype(dtype)
    return 0 if wanted in DTYPES and not a.itemsize % wanted.itemsize else math.inf
