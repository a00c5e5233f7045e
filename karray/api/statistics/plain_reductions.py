"""The short path of a large reduction or scan that is given no more than axes and `keepdims`.

Such a call cannot fail, and all that it records follows from its operand's dtype and layout.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from karray import caches
from karray.api.base import values
from karray.api.base.arrays import Array, wrap
from karray.api.host import errstate
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.recording import folds
from karray.kernels.common.problem import Fold
from karray.lang import ir
from karray.launch.device import CPU
from karray.settings import settings

# NumPy's vector loops get through this much in about the time that threads would save.
_BYTES_FOR_NUMPY = 2 * 2**20


class _Known(NamedTuple):
    recipe: folds.FoldRecipe
    rounds: bool
    size: float
    """To compare with the small-array threshold, which only the CPU has."""
    numpys: Callable[[Any], Any] | None
    """NumPy's function, if that is as exact and quicker on an array in memory."""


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

_known: caches.Table[tuple[Any, ...], _Known] = caches.Table(4096)


def _suits_numpy(name: str, view: View) -> bool:
    dtype = view.dtype
    if dtype == ir.BOOL and name != "count_nonzero":
        # NumPy stops at the first element that settles the answer.
        return True
    vectorised = dtype.char not in "eFD" and (dtype == ir.BOOL or name not in _FOLDS)
    return vectorised and view.size * dtype.itemsize <= _BYTES_FOR_NUMPY


def _learn(name: str, view: View, axis: Any, keepdims: bool) -> _Known | None:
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
    how, on_cpu = Fold(_FOLDS.get(name, name), dtype, axes, cumulative), view.storage.device is CPU
    # Unlike NumPy's other reductions, its positions are in C order whatever the operand's.
    result = ir.INT64 if how.is_numbered else dtype
    recipe = folds.FoldRecipe(how, view, result, how.is_numbered, keepdims)
    whole = len(axes) == rank and not keepdims and layout.is_contiguous(view.shape, view.strides)
    numpys = _EXACT.get(name) if on_cpu and whole and _suits_numpy(name, view) else None
    return _Known(recipe, how.rounds, view.size if on_cpu else math.inf, numpys)


def _are_integers(axes: Any) -> bool:
    return type(axes) is tuple and all(type(axis) is int for axis in axes)


def reduced(name: str, x: Any, axis: Any, keepdims: Any) -> Array | None:
    """The result by one of `NAMES`, `cumsum` or `cumprod`, unless the call needs more checks."""
    if type(x) is not Array or type(keepdims) is not bool:
        return None
    if not (axis is None or type(axis) is int or _are_integers(axis)):
        return None
    view = x.graph_view
    if view is None:
        if x.host_array.size < settings.small:
            return None
        view = values.view_of(x)
    key = name, view.form or view.classify(), axis, keepdims
    known = _known.entries.get(key)
    if known is None:
        if (known := _learn(name, view, axis, keepdims)) is None:
            return None
        _known.keep(key, known)
    recipe, rounds, size, numpys = known
    if size < settings.small or (rounds and not errstate.is_quiet()):
        return None
    if numpys and settings.small and view.storage.node is None:
        return wrap(numpys(values.resident(x)))
    return values.result_of(recipe.record(view))
