"""The products in `linalg`, which have stricter signatures than NumPy's top-level ones."""

import functools
from typing import Any

import numpy as np

from karray.api.base.arrays import Array
from karray.api.host import break_even, small_work, vendor_calls
from karray.api.host.mirroring import composes, mirrors
from karray.api.linalg import products
from karray.api.manipulation import reshaping


@mirrors(np.linalg.matmul, work=products.work_of_matmul)
def matmul(x1: Any, x2: Any, /) -> Any:
    """Matrix products over the last two axes. The others broadcast."""
    return products.matmul(x1, x2)


@mirrors(np.linalg.vecdot, is_bounded=True, work=products.work_of_vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    """The sums of `conj(x1) * x2` along `axis`. The other axes broadcast."""
    return products.vecdot(x1, x2, axis=axis)


@mirrors(np.linalg.tensordot, is_bounded=True, work=products.work_of_dot)
def tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Array:
    """Sums of products over pairs of axes, or the last `axes` of `x1` and first of `x2`."""
    return products.tensordot(x1, x2, axes)


@mirrors(np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Array:
    """A view with the last two axes exchanged."""
    return reshaping.matrix_transpose(x)


@mirrors(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    """A read-only view of the diagonals over the last two axes."""
    return reshaping.diagonal(x, offset, -2, -1)


@mirrors(np.linalg.trace, is_bounded=True, work=small_work.of_last_trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sums of the diagonals over the last two axes."""
    return products.trace(x, offset, -2, -1, dtype)


@mirrors(np.linalg.outer, work=break_even.of_outer)
def outer(x1: Any, x2: Any, /) -> Array:
    """The matrix of each element of one vector times each of another."""
    first, second = map(reshaping.ndim, (x1, x2))
    if first != 1 or second != 1:
        raise ValueError(f"outer needs one-dimensional arrays, not of {first} and {second} axes")
    return products.outer(x1, x2)


@mirrors(np.linalg.cross, is_bounded=True, work=break_even.SHORT)
def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    """The vector products of the three-element vectors along `axis`."""
    first, second = (reshaping.shape(x)[axis] for x in (x1, x2))
    if first != 3 or second != 3:
        raise ValueError(f"cross needs 3-dimensional vectors, not of {first} and {second} elements")
    return products.cross(x1, x2, axis=axis)


def _work_of_chain(arrays: Any) -> Any:
    return 0 if all(map(products.suits_blas, arrays)) else max(x.size for x in arrays)


@composes(np.linalg.multi_dot, work=_work_of_chain)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    """The product of a chain of matrices, grouped for the fewest multiplications."""
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    first, *middle, last = vendor_calls.operands(*arrays, out=out)
    if not middle:
        return products.dot(first, last, out)
    chain = [first[None] if first.ndim == 1 else first, *middle]
    chain.append(last[:, None] if last.ndim == 1 else last)
    for x in chain:
        if x.ndim != 2:
            raise np.linalg.LinAlgError(f"multi_dot needs two-dimensional arrays, not {x.shape}")
    extents = [*map(len, chain), chain[-1].shape[1]]

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The fewest multiplications for a part of the chain, and where to split it for that."""
        ends = extents[start] * extents[stop]
        splits = (
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * extents[cut], cut)
            for cut in range(start + 1, stop)
        )
        return min(splits, default=(0, start))

    def product(start: int, stop: int, out: Any = None) -> Any:
        if stop == start + 1:
            return chain[start]
        cut = cheapest(start, stop)[1]
        return products.dot(product(start, cut), product(cut, stop), out)

    result = product(0, len(chain), out)
    if first.ndim == last.ndim == 1:
        return result[0, 0]
    return result.ravel() if 1 in (first.ndim, last.ndim) else result
