"""Products of vectors, matrices and tensors, and traces."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from karray.api.base import values
from karray.api.base.arrays import Array, wrap
from karray.api.base.values import NoKernel
from karray.api.creation import filled
from karray.api.host import break_even, errstate, small_work, vendor_calls
from karray.api.host.mirroring import composes, mirrors, refuse_options
from karray.api.host.small_calls import elements
from karray.api.manipulation import reshaping
from karray.api.statistics import reducing, reductions
from karray.api.ufunc import dtypes
from karray.api.ufunc.ufunc_call import broadcast_shape, checked_out, deliver, spell_shape
from karray.api.ufunc.ufuncs import UFUNCS
from karray.dispatch.fusion import payoff
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape
from karray.dispatch.ops import products, vendor
from karray.kernels.matmul import suits_tiles
from karray.lang.ir import DType
from karray.launch.device import CPU, Device
from karray.settings import TIMES_SMALL

__all__ = [
    "cross",
    "dot",
    "inner",
    "matmul",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
]

# Starting a row costs NumPy as much as `_STEPS_PER_ROW` multiplications. Kernels pay from
# `_BREAK_EVEN_STEPS` times the small size.
_STEPS_PER_ROW, _BREAK_EVEN_STEPS = 64, 32
# A sum of so few integer products, as of a pixel's channels, fuses with its operands.
_MOST_WEIGHTS = 4


def suits_blas(x: Any) -> bool:
    """Whether NumPy hands a product of two such arrays to one call of BLAS."""
    return x.dtype.char in "fdFD" and 0 < x.ndim < 3


def work_of_dot(a: Any, b: Any, *_: Any, **__: Any) -> Any:
    """The work of a function built on `dot`. It is 0 if BLAS applies, so that NumPy gets it."""
    return 0 if suits_blas(a) and suits_blas(b) else max(elements(a), elements(b))


def work_of_matmul(x1: Any, x2: Any) -> Any:
    by_blas = x1.dtype.char in "fdFD" and x2.dtype.char in "fdFD"
    return 0 if by_blas else max(x1.size, x2.size)


def work_of_vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    """A kernel gains most on short rows, since NumPy calls BLAS once for each row."""
    if x1.ndim == x2.ndim == 1:
        return work_of_dot(x1, x2)
    length = x1.shape[axis]
    return max(x1.size, x2.size) * (length + _STEPS_PER_ROW) / length / _BREAK_EVEN_STEPS


def _are_small(a: Array, b: Array) -> bool:
    return values.is_small(a.device, max(a.size, b.size))


def _suits_numpy(a: Array, b: Array) -> bool:
    """Our tiled kernel beats NumPy's plain loops, but not BLAS or its early exit for booleans."""
    if not values.calls_numpy(a.device):
        return False
    dtype = np.promote_types(a.dtype, b.dtype)
    if _are_small(a, b) or dtype.kind == "b" or vendor.offers("matmul", CPU, dtype):
        return True
    has_weights = any(x.ndim == 1 and x.size <= _MOST_WEIGHTS for x in (a, b))
    if dtype.kind in "iu" and has_weights and not payoff.is_medium(max(a.size, b.size)):
        return False
    return min(a.ndim, b.ndim) < 2 or not suits_tiles(a.shape[-2], a.shape[-1], b.shape[-1])


def _result_dtype(a: Array, b: Array) -> DType:
    dtype = np.promote_types(a.dtype, b.dtype)
    if dtype.kind in "fc":
        errstate.require_checkable(a.device, max(a.size, b.size))
    return dtype


def single_out(out: Any) -> Any:
    if type(out) is tuple and len(out) == 1:
        (out,) = out
    return checked_out(out)


def numpys_product(function: Any, a: Array, b: Array, out: Any, **options: Any) -> Any:
    shown = values.host_of(a), values.host_of(b)
    if out is None:
        return wrap(function(*shown, **options))
    function(*shown, out=values.writable_host(out), **options)
    return out


def delivered(name: str, result: Array, out: Any, core_axes: int) -> Any:
    """The result, or `out` filled with it. As for a ufunc, `out` may be wider and may broadcast."""
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc '{name}' output from {result.dtype!r} to {out.dtype!r} "
            "with casting rule 'same_kind'"
        )
    pairs = enumerate(zip(result.shape[::-1], out.shape[::-1], strict=False))
    if out.ndim < result.ndim or any(n != m and (n != 1 or i < core_axes) for i, (n, m) in pairs):
        raise ValueError(
            f"{name}: mismatch between out= of shape {spell_shape(out.shape)} "
            f"and a result of shape {spell_shape(result.shape)}"
        )
    dtypes.before_cast(result.dtype, out.dtype)
    return deliver(values.view_of(result), out)


def _zeros(shape: Shape, dtype: DType, device: Device) -> Array:
    return vendor_calls.scalar_if_0d(filled.zeros(shape, dtype, device=device))


def matrix_product(a: Array, b: Array) -> Array:
    if _suits_numpy(a, b):
        return wrap(np.matmul(values.host_of(a), values.host_of(b)))
    if not (a.shape and b.shape and a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        np.matmul(values.stand_in(a), values.stand_in(b))
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    batch, dtype = layout.broadcast_shapes(a.shape[:-2], b.shape[:-2]), _result_dtype(a, b)
    shape = (*batch, *a.shape[-2:-1], *b.shape[-1:] * (b.ndim > 1))
    if not (a.size and b.size):
        return _zeros(shape, dtype, a.device)
    view = products.matrix_product(values.view_of(left), values.view_of(right), batch, dtype)
    errstate.require_finite(view)
    return vendor_calls.scalar_if_0d(
        values.result_of(view).astype(dtype, "C", copy=False).reshape(shape)
    )


@mirrors(np.matmul, work=work_of_matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Any:
    """Matrix products over the last two axes. The others broadcast."""
    refuse_options(options)
    out = single_out(out)
    a, b = vendor_calls.operands(x1, x2, out=out)
    if _suits_numpy(a, b):
        return numpys_product(np.matmul, a, b, out)
    return delivered("matmul", matrix_product(a, b), out, (a.ndim > 1) + (b.ndim > 1))


@mirrors(np.vecdot, is_bounded=True, work=work_of_vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, **options: Any) -> Any:
    """The sums of `conj(x1) * x2` along `axis`. The other axes broadcast."""
    if options.get("keepdims") is False:
        del options["keepdims"]
    refuse_options(options)
    out = single_out(out)
    a, b = vendor_calls.operands(x1, x2, out=out)
    if _are_small(a, b):
        return numpys_product(np.vecdot, a, b, out, axis=axis)
    a, b = reshaping.moveaxis(a, axis, -1), reshaping.moveaxis(b, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        np.vecdot(values.stand_in(a), values.stand_in(b))
    shape, dtype = broadcast_shape((a, b)), _result_dtype(a, b)
    if 0 in shape:
        sums = _zeros(shape[:-1], dtype, a.device)
    else:
        views = values.view_of(a.conj()), values.view_of(b)
        sums = values.result_of(errstate.require_finite(products.inner(*views, shape, dtype)))
    return delivered("vecdot", sums, out, 0)


def _contracted(a: Array, b: Array, first: tuple[int, ...], second: tuple[int, ...]) -> Array:
    """The sums of products over the `first` axes of `a` and the `second` axes of `b`."""
    summed = [a.shape[axis] for axis in first]
    if summed != [b.shape[axis] for axis in second]:
        raise ValueError(
            f"shape-mismatch for sum: axes {first} of shape {spell_shape(a.shape)} are not "
            f"aligned with axes {second} of shape {spell_shape(b.shape)}"
        )
    down = [axis for axis in range(a.ndim) if axis not in first]
    across = [axis for axis in range(b.ndim) if axis not in second]
    rows, columns = [a.shape[axis] for axis in down], [b.shape[axis] for axis in across]
    left = a.transpose([*down, *first]).reshape(math.prod(rows), math.prod(summed))
    right = b.transpose([*second, *across]).reshape(math.prod(summed), math.prod(columns))
    return matrix_product(left, right).reshape([*rows, *columns])


@mirrors(np.tensordot, is_bounded=True, work=work_of_dot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    """Sums of products over pairs of axes, or the last `axes` of `a` and first of `b`."""
    x, y = vendor_calls.operands(a, b)
    if _are_small(x, y):
        return wrap(np.tensordot(values.host_of(x), values.host_of(y), axes))
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, x.ndim), normalize_axis_tuple(second, y.ndim)
    return _contracted(x, y, first, second)


def _work_of_product(a: Any, b: Any) -> Any:
    """With a scalar operand, `dot` is only an elementwise multiplication."""
    fewer, more = sorted((elements(a), elements(b)))
    return work_of_dot(a, b) if fewer > 1 else more / TIMES_SMALL


@mirrors(np.dot, work=_work_of_product)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    """Sums of products over the last axis of `a`, and the second last or only axis of `b`."""
    x, y = vendor_calls.operands(a, b, out=single_out(out))
    # With more than two axes, NumPy's `dot` calls BLAS for each element of the result.
    if _are_small(x, y) or (_suits_numpy(x, y) and {x.ndim, y.ndim} <= {1, 2}):
        return numpys_product(np.dot, x, y, out)
    if x.shape and y.shape:
        result = vendor_calls.scalar_if_0d(_contracted(x, y, (x.ndim - 1,), (max(y.ndim - 2, 0),)))
    else:
        result = x * y
    if out is not None and (out.dtype != result.dtype or not dtypes.has_order(out, "C")):
        raise ValueError(f"output array is not acceptable: it must be {result.dtype}, in C order")
    return reducing.into(out, result)


@composes(np.vdot, work=work_of_dot)
def vdot(a: Any, b: Any, /) -> Any:
    """The sum of `conj(a) * b`, with both flattened."""
    x, y = vendor_calls.operands(a, b)
    if x.size != y.size:
        raise ValueError(f"vdot needs arrays of one size, not of {x.size} and {y.size} elements")
    return vecdot(x.reshape(x.size), y.reshape(y.size))


@composes(np.inner, work=work_of_dot)
def inner(a: Any, b: Any, /) -> Any:
    """Sums of products over the last axis of each, for every pair of rows."""
    x, y = vendor_calls.operands(a, b)
    if not (x.shape and y.shape):
        return x * y
    return vendor_calls.scalar_if_0d(_contracted(x, y, (x.ndim - 1,), (y.ndim - 1,)))


@mirrors(np.outer, work=break_even.of_outer)
def outer(a: Any, b: Any, out: Any = None) -> Array:
    """The matrix of each element of `a` times each of `b`."""
    x, y = vendor_calls.operands(a, b, out=out)
    column, row = (each if each.ndim == 1 else each.reshape(each.size) for each in (x, y))
    result: Array = UFUNCS["multiply"](column[:, None], row, out=out)
    return result


@mirrors(np.trace, work=small_work.of_trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Array:
    """The sums of the diagonals over two axes."""
    diagonal = reshaping.diagonal(values.as_array(a), offset, axis1, axis2)
    return reductions.sum(diagonal, -1, dtype, out)


@mirrors(np.cross, is_bounded=True, work=break_even.SHORT)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    """The vector products of the vectors along an axis."""
    x, y = vendor_calls.operands(a, b)
    if axis is not None:
        axisa = axisb = axisc = axis
    if _are_small(x, y):
        return wrap(np.cross(values.host_of(x), values.host_of(y), axisa, axisb, axisc))
    if not (x.shape and y.shape):
        raise ValueError("At least one array has zero dimension")
    u, v = reshaping.moveaxis(x, axisa, -1), reshaping.moveaxis(y, axisb, -1)
    if not {u.shape[-1], v.shape[-1]} <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    if 2 in (u.shape[-1], v.shape[-1]):
        raise NoKernel("NumPy has deprecated it for vectors of two elements")
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    result = filled.empty((*parts[0].shape, 3), parts[0].dtype, device=x.device)
    for number, part in enumerate(parts):
        result[..., number] = part
    return reshaping.moveaxis(result, -1, axisc)
