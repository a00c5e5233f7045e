"""Sorting along an axis, with the arguments of both NumPy and the standard."""

import functools
import operator
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import Array, wrap
from karray.api.base.call_cache import Call
from karray.api.host import break_even, equivalents, mirroring, vendor_calls
from karray.api.host.mirroring import by_numpy, composes, mirrors
from karray.api.indexing import gathering
from karray.api.ufunc import dtypes
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View, allocate
from karray.dispatch.memory import host
from karray.dispatch.ops import host_sorting, sorting
from karray.launch import timing

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort"]


def _check(kind: Any, order: Any, stable: Any) -> None:
    if kind is not None or order is not None:
        np.empty(0).sort(kind=kind, order=order, stable=stable)  # Only to raise NumPy's errors.


def _is_stable(kind: Any, order: Any, stable: Any) -> bool:
    """A sort is stable unless it is asked not to be, as in the standard."""
    _check(kind, order, stable)
    if kind is None:
        return stable is None or bool(stable)
    return kind[:1].lower() not in ("q", "h", b"q", b"h")


def _numpy_sorts(x: Array, axis: int) -> bool:
    if values.is_small(x.device, x.size):
        return True
    return values.calls_numpy(x.device) and host_sorting.suits_sort(x.shape, axis, x.dtype)


def _numpy_argsorts(x: Array, axis: int) -> bool:
    if values.is_small(x.device, x.size):
        return True
    return values.calls_numpy(x.device) and host_sorting.suits_argsort(values.host_of(x), axis)


def _laid_out(view: View, strides: layout.Strides) -> Array:
    view = sorting.laid_out(view, strides)
    if values.calls_numpy(view.storage.device):
        # A timing may have chosen kernels over NumPy. Compute the result, as NumPy would have,
        # since a later sum groups a pending copy differently and results must repeat.
        evaluate(view.storage)
    return values.result_of(view)


def _takes_plainly(axis: Any = -1, kind: Any = None, *, stable: Any = None) -> bool:
    """Whether the options ask for no more than the default: a stable, ascending sort."""
    return type(axis) is int and (kind, stable) in ((None, None), (None, True), ("stable", None))


@mirrors(np.sort, cached=Call(equivalents.sort, 1, allows=_takes_plainly))
def sort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """A sorted copy, with NaNs last in either direction. It is stable whatever is asked."""
    x, axis = gathering.along(values.as_array(a), axis)
    _check(kind, order, stable)
    descending = bool(descending)
    if values.is_small(x.device, x.size):
        return wrap(timing.in_numpy(host_sorting.sorted_copy)(values.host_of(x), axis, descending))
    strides = dtypes.ordered_strides(x.shape, "K", x)
    if _numpy_sorts(x, axis):
        # Pooled memory avoids the page faults of a fresh array.
        view = allocate(x.device, x.dtype, x.shape, strides)
        timing.in_numpy(host_sorting.sort)(
            values.host_of(x), host.numpy_view(view), axis, descending
        )
        return values.from_view(view)
    view, _ = sorting.sort(values.view_of(x), axis, descending, indexed=False)
    return _laid_out(view, strides)


@mirrors(np.argsort, cached=Call(equivalents.argsort, 1, allows=_takes_plainly))
def argsort(
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Array:
    """The indices that sort, with NaNs last in either direction. Stable unless asked otherwise."""
    x = values.as_array(a)
    x, axis = gathering.along(x if x.shape else x.reshape(1), axis)
    stable, descending = _is_stable(kind, order, stable), bool(descending)
    if _numpy_argsorts(x, axis):
        return wrap(
            timing.in_numpy(host_sorting.argsort)(values.host_of(x), axis, descending, stable)
        )
    _, indices = sorting.sort(values.view_of(x), axis, descending, indexed=True)
    assert indices is not None
    return _laid_out(indices, layout.dense_strides(x.shape))


def sorted_with_order(line: Array) -> tuple[Array, Array]:
    """The stable `sort` and `argsort` of an array with one axis. Kernels give both at once."""
    if _numpy_argsorts(line, 0):
        return sort(line), argsort(line)
    ordered, order = sorting.sort(values.view_of(line), 0, descending=False, indexed=True)
    assert order is not None
    return values.from_view(ordered), values.from_view(order)


def sort_in_place(
    x: Array,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> None:
    """Sort the array in place along an axis, in the same order as `sort`."""
    if x.dtype.names is not None:
        options: dict[str, Any] = {"descending": descending} if descending else {}
        method = functools.partial(np.ndarray.sort, stable=stable, **options)
        reason = "kernels do not compare structures"
        mirroring.fall_back(method, reason, (x, axis, kind, order), {}, written=x, name="sort")
        return
    axis, descending = gathering.along(x, operator.index(axis))[1], bool(descending)
    _check(kind, order, stable)
    if not (x.host_array.flags.writeable if x.graph_view is None else x.graph_view.writable):
        raise ValueError("sort array is read-only")
    if _numpy_sorts(x, axis):
        memory = values.writable_host(x)
        timing.in_numpy(host_sorting.sort)(memory, memory, axis, descending)
    else:
        sorting.sort_in_place(values.view_of(x), axis, descending)


def _partitioning(original: Any, by_sorting: Any) -> Any:
    def partition(
        a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
    ) -> Any:
        x, kth = values.as_array(a), values.for_numpy(kth)
        if vendor_calls.is_for_numpy(x):
            return by_numpy(original, x, kth, axis, kind, order)
        original(np.empty([0] * x.ndim), kth, axis, kind, order)  # Only to raise NumPy's errors.
        x, axis = gathering.along(x if x.shape else x.reshape(1), axis)
        for rank in np.ravel(kth):
            if not -x.shape[axis] <= rank < x.shape[axis]:
                raise ValueError(f"kth(={rank}) out of bounds ({x.shape[axis]})")
        # A fully sorted array is a valid partition.
        return by_sorting(x, axis)

    return mirrors(original, is_bounded=True, work=break_even.NEVER)(partition)


partition = _partitioning(np.partition, sort)
"""A copy with the elements of rank `kth` in their sorted places, and none greater before."""
argpartition = _partitioning(np.argpartition, argsort)
"""The indices that give a `partition`."""


@composes(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    """The indices that sort by the last key, with ties settled by the keys before it."""
    if not hasattr(keys, "__getitem__") or not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    first, *others = arrays = vendor_calls.operands(*keys)
    if len(shapes := {key.shape for key in arrays}) > 1:
        raise ValueError(f"all keys need to be the same shape, not {sorted(shapes)}")
    if first.size <= 1:
        return values.from_numpy(np.lexsort([values.stand_in(first)], axis), first.device)
    order = argsort(first, operator.index(axis))
    for key in others:
        moves = argsort(gathering.take_along_axis(key, order, axis), axis)
        order = gathering.take_along_axis(order, moves, axis)
    return order
