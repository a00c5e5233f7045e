"""Measures of work for the short path: about how many elements NumPy would read or make.

Each takes the arguments of its functions, with NumPy's arrays for ours. Any error means "large".
"""

import math
from typing import Any

import numpy as np

from karray import native
from karray.api.base import small_keys
from karray.api.base.arrays import DTYPES
from karray.api.host import small_calls
from karray.settings import TIMES_SMALL, settings

_ndarray = np.ndarray


def _product(shape: Any) -> Any:
    if type(shape) is not tuple and type(shape) is not list:
        return shape
    size = 1.0
    for extent in shape:
        size *= float(extent)
    return size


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


def of_broadcast(*operands: Any) -> Any:
    size = 1.0
    for x in operands:
        size *= float(small_calls.elements(x))
    return size if size < settings.small else np.broadcast(*operands).size


def of_take(a: Any, indices: Any, axis: Any = None, **_: Any) -> Any:
    return small_calls.elements(indices) * (1 if axis is None else a.size // a.shape[axis])


def of_put(a: Any, *_: Any, **__: Any) -> Any:
    """Unless the array is dense in C order, NumPy works on a copy and writes all of that back."""
    return 0 if native.is_c_contiguous(a) else a.size


def of_compress(condition: Any, a: Any, axis: Any = None) -> Any:
    if native.number_type(condition) is np.bool and small_keys.has_few_runs(condition):
        return np.count_nonzero(condition) * (1 if axis is None else a.size // a.shape[axis])
    return of_take(a, condition, axis)


def of_masked_store(a: Any, mask: Any, *_: Any, **__: Any) -> Any:
    """NumPy is quick where it can predict the flags, and a kernel wherever they are."""
    is_quick = mask is True or (mask.dtype.type is np.bool and small_keys.has_few_runs(mask))
    return a.size / TIMES_SMALL if is_quick else a.size


def of_copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> Any:
    return of_masked_store(dst, where)


def of_repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    return small_calls.elements(a) * max(repeats if type(repeats) is int else np.max(repeats), 1.0)


def of_tile(A: Any, reps: Any) -> Any:
    return small_calls.elements(A) * _product(reps)


def of_resize(a: Any, new_shape: Any) -> Any:
    return max(small_calls.elements(a), _product(new_shape))


def of_reshape(a: Any, *_: Any, **__: Any) -> Any:
    """A dense array has views of any shape."""
    return 0 if native.is_c_contiguous(a) else small_calls.elements(a)


def of_copy(a: Any, *_: Any, **__: Any) -> Any:
    """Only NumPy can read a list."""
    return a.size if type(a) is _ndarray else 0


def of_conversion(a: Any, dtype: Any = None, order: Any = None) -> Any:
    is_kept = order is None and (dtype is None or type(a) is not _ndarray or a.dtype == dtype)
    return 0 if is_kept else of_copy(a)


def of_dense_conversion(a: Any, dtype: Any = None) -> Any:
    return of_conversion(a, dtype) if native.is_c_contiguous(a) else of_copy(a)


def of_view(a: Any, dtype: Any = ...) -> Any:
    """Kernels could not address wider elements at every offset."""
    if dtype is ...:
        return 0
    wanted = np.dtype(dtype)
    return 0 if wanted in DTYPES and not a.itemsize % wanted.itemsize else math.inf


def of_update(ufunc: Any, *_: Any) -> Any:
    """NumPy would meet a negative exponent only after it has spoilt the array."""
    return math.inf if ufunc is np.power else 0
