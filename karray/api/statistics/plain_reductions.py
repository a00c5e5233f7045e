"""The call cache's entries for reductions and scans that are given only axes and `keepdims`.

Such a call cannot fail, and all that it records follows from its operand's dtype and layout.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import call_cache, routing, values
from karray.api.base.arrays import Array
from karray.api.base.call_cache import Action, Call
from karray.api.host import small_table
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.recording import folds
from karray.kernels.common.problem import Fold
from karray.lang import ir
from karray.launch.device import CPU

# NumPy's vector loops get through this much in about the time that threads would save.
_BYTES_FOR_NUMPY = 2 * 2**20


def _of_all(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda a: ufunc.reduce(a, None)


_EXACT: dict[str, Callable[[Any], Any]] = {
    **{f.__name__: _of_all(f) for f in (np.maximum, np.minimum, np.fmax, np.fmin)},
    **{f.__name__: _of_all(f) for f in (np.logical_or, np.logical_and)},
    "argmax": np.ndarray.argmax,
    "argmin": np.ndarray.argmin,
    "count_nonzero": lambda a: np.intp(np.count_nonzero(a)),
}
_FOLDS = {"logical_or": "maximum", "logical_and": "minimum", "count_nonzero": "add"}
_SCANS = {"cumsum": "add", "cumprod": "multiply"}
NAMES = frozenset({"add", "multiply", *_EXACT})

_UFUNCS_OF = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
_UFUNCS_OF |= {"any": "logical_or", "all": "logical_and"}


def _suits_numpy(name: str, view: View) -> bool:
    dtype = view.dtype
    if dtype == ir.BOOL and name != "count_nonzero":
        # NumPy stops at the first element that settles the answer.
        return True
    vectorised = dtype.char not in "eFD" and (dtype == ir.BOOL or name not in _FOLDS)
    return vectorised and view.size * dtype.itemsize <= _BYTES_FOR_NUMPY


def _action(name: str, view: View, axis: Any = None, *, keepdims: bool = False) -> Action | None:
    rank, dtype = len(view.shape), view.dtype
    given = range(rank) if axis is None else axis if type(axis) is tuple else (axis,)
    if not (given and view.size and dtype.names is None and all(-rank <= a < rank for a in given)):
        return None
    axes = tuple(sorted({a % rank for a in given}))
    if len(axes) < len(given) or (type(axis) is tuple and name.startswith(("arg", "cum"))):
        return None
    if name == "count_nonzero" and dtype != ir.BOOL:
        return None
    cumulative = name in _SCANS
    if cumulative and axis is None and rank > 1:
        return None
    name = _SCANS.get(name, name)
    if name.startswith("logical"):
        dtype = ir.BOOL
    elif name in ("add", "multiply", "count_nonzero") and dtype.kind in "biu":
        dtype = ir.UINT64 if dtype.kind == "u" else ir.INT64
    how, device = Fold(_FOLDS.get(name, name), dtype, axes, cumulative), view.storage.device
    # Unlike NumPy's other reductions, its positions are in C order whatever the operand's.
    result = ir.INT64 if how.is_numbered else dtype
    recipe = folds.FoldRecipe(how, view, result, how.is_numbered, keepdims)
    whole = len(axes) == rank and not keepdims and layout.is_contiguous(view.shape, view.strides)
    numpys = _EXACT.get(name) if device is CPU and whole and _suits_numpy(name, view) else None
    is_exact = not how.rounds and view.dtype.type in call_cache.REALS
    return Action(
        recipe,
        device,
        view.size,
        exact=is_exact,
        may_raise=how.rounds,
        in_memory=numpys,
        has_ties=result.kind == "f" and not how.rounds,
    )


def _are_axes(axis: Any = None, *, keepdims: Any = False) -> bool:
    return type(axis) in (type(None), int, tuple) and type(keepdims) is bool


def _is_axis(axis: Any = None) -> bool:
    return _are_axes(axis)


@functools.cache
def of_function(name: str) -> Call:
    """For one of NumPy's reductions or scans. Those that have no action get only small calls."""
    function = getattr(np, name)
    numpys = small_table.REDUCTIONS.get(function) or getattr(np.ndarray, name, None)
    fold = _UFUNCS_OF.get(name, name)
    resolve = functools.partial(_action, fold) if fold in NAMES or fold in _SCANS else None
    allows = _is_axis if name in _SCANS else _are_axes
    return Call(numpys or small_table.count_nonzero, 1, resolve, allows=allows)


@functools.cache
def _of_fold(name: str) -> Call:
    return Call(None, 1, functools.partial(_action, name), allows=_are_axes)


def reduced(name: str, x: Any, axis: Any, keepdims: Any) -> Array | None:
    """The result by one of `NAMES`, unless the array is small or the call needs more checks."""
    if type(x) is not Array or values.is_small(x.device, x.size):
        return None
    view = routing.recorded(_of_fold(name), (x, axis), {"keepdims": keepdims})
    return None if view is None else values.result_of(view)
