"""Joining arrays and taking them apart. What computes each piece fuses into its store."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from karray.api import dtypes, manipulation, statistics, values
from karray.api.arrays import Array, wrap
from karray.api.hosted import mirrors
from karray.dispatch import graph, layout, storage, writes
from karray.kernels.axes import memory_order

__all__ = ["concat", "concatenate", "stack", "unstack"]


def _pieces(arrays: Any) -> list[Array]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, dict):
        raise TypeError(f"arrays to join must be a sequence, not a {type(arrays).__name__}")
    if len(arrays) >= 2**31:
        raise ValueError(f"concatenate() only supports up to {2**31 - 1} arrays")
    arrays = list(arrays)
    if not arrays:
        raise ValueError("need at least one array to concatenate or stack")
    return values.together(*arrays)


def _joined_shape(pieces: Sequence[Array], axis: int) -> tuple[int, ...]:
    first = pieces[0].shape
    for number, piece in enumerate(pieces):
        shape = piece.shape
        if len(shape) != len(first):
            raise ValueError(
                "all the input arrays must have same number of dimensions, but the array at "
                f"index 0 has {len(first)} and the array at index {number} has {len(shape)}"
            )
        if shape[:axis] != first[:axis] or shape[axis + 1 :] != first[axis + 1 :]:
            raise ValueError(
                "all the input array dimensions except for the concatenation axis must match "
                f"exactly, but the array at index 0 has shape {first} and the array at index "
                f"{number} has shape {shape}"
            )
    return (*first[:axis], sum(piece.shape[axis] for piece in pieces), *first[axis + 1 :])


@mirrors(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, not both")
    pieces = _pieces(arrays)
    dtype = getattr(out, "dtype", None) if dtype is None else dtype
    if dtype is None:
        # Python's numbers, which only a flat join takes, are weak.
        given = zip(arrays, pieces, strict=True)
        dtype = np.result_type(*(a if type(a) in (int, float) else x.dtype for a, x in given))
    dtype = values.storable(dtype)
    # A launch for each small piece would take longer than copying it.
    if values.is_small(pieces[0].device, sum(piece.size for piece in pieces) // len(pieces)):
        shown = [values.host_of(piece) for piece in pieces]
        result = wrap(np.concatenate(shown, axis, dtype=dtype, casting=casting))
    else:
        result = _join(
            [x.ravel() for x in pieces] if axis is None else pieces, axis or 0, dtype, casting
        )
    final: Array = statistics.into(out, result)
    return final


def _axis_order(shape: tuple[int, ...], views: list[storage.View]) -> list[int]:
    """NumPy ranks the axes of a join as for a ufunc, but starting from the slowest."""
    top = 1 + max(abs(stride) for view in views for stride in view.strides)
    mirrored = {
        tuple((top - abs(s)) * (n != 1) for n, s in zip(view.shape, view.strides, strict=True))[
            ::-1
        ]
        for view in views
    }
    return [len(shape) - 1 - axis for axis in reversed(memory_order(shape[::-1], mirrored))]


def _join(pieces: list[Array], axis: Any, dtype: Any, casting: Any) -> Array:
    if not pieces[0].shape:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis, device = normalize_axis_index(axis, pieces[0].ndim), pieces[0].device
    shape, views = _joined_shape(pieces, axis), [values.view_of(piece) for piece in pieces]
    for piece in pieces:
        if not np.can_cast(piece.dtype, dtype, casting):
            raise TypeError(
                f"cannot cast from {piece.dtype} to {dtype} according to the rule {casting!r}"
            )
        if piece.dtype != dtype:
            dtypes.before_cast(piece.dtype, dtypes.castable(piece, dtype))
    graph.check_float64(device, dtype)
    strides = layout.dense_strides(shape, _axis_order(shape, views))
    with storage.lock:
        whole, start = storage.allocate(device, dtype, shape, strides), 0
        for view in views:
            writes.store(whole.derive(view.shape, strides, start * strides[axis]), view)
            start += view.shape[axis]
    return values.from_view(whole)


concat = concatenate


@mirrors(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    pieces = _pieces(arrays)
    if len(shapes := {piece.shape for piece in pieces}) > 1:
        raise ValueError(f"all input arrays must have the same shape, not {sorted(shapes)}")
    axis = normalize_axis_index(axis, pieces[0].ndim + 1)
    key = (*[slice(None)] * axis, None)
    return concatenate([piece[key] for piece in pieces], axis, out, dtype=dtype, casting=casting)


@mirrors(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Array, ...]:
    array = values.any_array(x)
    if not array.shape:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(manipulation.moveaxis(array, axis, 0))
