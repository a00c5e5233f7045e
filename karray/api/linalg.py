"""The products as `linalg` has them: stricter, and along the last axes."""

from typing import Any

import numpy as np

from karray.api import manipulation, products
from karray.api.arrays import Array
from karray.api.hosted import mirrors


@mirrors(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    return products.matmul(x1, x2)


@mirrors(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    return products.vecdot(x1, x2, axis=axis)


@mirrors(np.linalg.tensordot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Array:
    return products.tensordot(x1, x2, axes)


@mirrors(np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    return manipulation.matrix_transpose(x)


@mirrors(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    return products.diagonal(x, offset, -2, -1)


@mirrors(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return products.trace(x, offset, -2, -1, dtype)


@mirrors(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Array:
    first, second = map(manipulation.ndim, (x1, x2))
    if first != 1 or second != 1:
        raise ValueError(f"outer needs one-dimensional arrays, not of {first} and {second} axes")
    return products.outer(x1, x2)


@mirrors(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    first, second = (manipulation.shape(x)[axis] for x in (x1, x2))
    if first != 3 or second != 3:
        raise ValueError(f"cross needs 3-dimensional vectors, not of {first} and {second} elements")
    return products.cross(x1, x2, axis=axis)
