"""The call cache's entries for reductions and scans that are given only axes and `keepdims`.

Such a call cannot fail, and what it records depends only on its operand's dtype and layout.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karray import native
from karray.api.base import call_cache, entries, routing, values
from karray.api.base.arrays import Array
from karray.api.base.call_cache import Action, Call
from karray.api.host import equivalents
from karray.api.ufunc import ufuncs
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.recording import ASTYPE, folds
from karray.dispatch.recording.nodes import ElementwiseRecipe, Recipe
from karray.kernels.common.problem import Fold
from karray.kernels.reduce import grouping
from karray.lang import ir
from karray.launch.device import CPU
from karray.settings import TIMES_SMALL, settings

# Up to this size, NumPy's vector loops take no longer than kernels on several threads.
_BYTES_FOR_NUMPY = 2 * 2**20
_SCANNED_BY_NUMPY = 2**21
# From this length, NumPy spends less on starting a row than on its elements.
_LONG_ROW = 64

_BITWISE = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor"})
_EXACT_UFUNCS = _BITWISE | {"maximum", "minimum", "fmax", "fmin", "logical_or", "logical_and"}
NAMES = _EXACT_UFUNCS | {"add", "multiply"}
"""The ufuncs whose reductions have actions."""
_NUMPYS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name).reduce for name in NAMES},
    "argmax": np.ndarray.argmax,
    "argmin": np.ndarray.argmin,
    "count_nonzero": equivalents.count_nonzero,
}
"""NumPy's version of each reduction. It takes an array, its axes and `keepdims=`."""
_FOLDS = {"logical_or": "maximum", "logical_and": "minimum", "count_nonzero": "add"}
_SCANS = {"cumsum": "add", "cumprod": "multiply"}

_UFUNCS_OF = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
_UFUNCS_OF |= {"any": "logical_or", "all": "logical_and"}
_WIDE = frozenset({np.float32, np.float64, np.complex128, np.int64})
_KEPT_TYPES: dict[str, Any] = dict.fromkeys(("sum", "min", "max"), _WIDE)
_KEPT_TYPES |= dict.fromkeys(("any", "all"), frozenset({np.bool}))
"""For some reductions, the usual types of elements that are reduced with no cast."""


def _has_long_rows(view: View) -> bool:
    return view.shape[-1] >= _LONG_ROW and view.strides[-1] == 1


def _suits_memory(name: str, view: View, is_whole: bool) -> bool:
    """Whether NumPy is as exact, and quicker on an operand that is in memory."""
    dtype = view.dtype
    if name in ("add", "multiply") or not layout.is_contiguous(view.shape, view.strides):
        return False
    if dtype == ir.BOOL and name not in ("count_nonzero", "bitwise_xor"):
        # NumPy stops at the first element that decides the answer.
        return is_whole or (name in _FOLDS and _has_long_rows(view))
    vectorised = dtype.kind in "biu" if name == "count_nonzero" else name not in _FOLDS
    fits = view.size * dtype.itemsize <= _BYTES_FOR_NUMPY
    return is_whole and vectorised and fits and dtype.char not in "eFD"


def _with_options(function: Callable[..., Any], axis: Any, keepdims: bool) -> Callable[..., Any]:
    """Bind the options, by position where possible, since NumPy is slower with keywords."""
    if keepdims:
        return functools.partial(function, axis=axis, keepdims=True)
    return lambda a: function(a, axis)


def _suits_scan(how: Fold, view: View) -> bool:
    """Like `_suits_memory`, for a scan.

    Kernels read a long 1-D array twice, and gain only by avoiding the faults of fresh pages.
    """
    is_line = how.cumulative and len(view.shape) == 1 and view.size < _SCANNED_BY_NUMPY
    return is_line and view.dtype == how.dtype and how.dtype.kind in "iu"


def _break_even(name: str, how: Fold, view: View, is_whole: bool) -> float:
    """The multiple of the small size under which NumPy gets the fold, whatever is pending."""
    if how.cumulative or grouping.is_short(how, view.shape):
        return 1
    if how.rounds and name == "multiply":
        # Kernels keep a product's exponent separately, and take 2.4 ns per element. NumPy takes 1
        # ns along a row, and 0.2 ns across rows.
        is_across = _has_long_rows(view) and len(view.shape) - 1 not in how.axes
        return math.inf if is_across else TIMES_SMALL
    if how.rounds:
        return TIMES_SMALL if is_whole and how.dtype.kind == "c" else 1
    scans_rows = how.is_numbered or (name.startswith("logical") and view.dtype == ir.BOOL)
    return TIMES_SMALL if scans_rows and not is_whole and _has_long_rows(view) else 1


class _Counting(Recipe):
    """Records `count_nonzero`, as a cast to bool and then a sum."""

    def __init__(self, flags: Recipe, fold: Recipe) -> None:
        super().__init__(fold.device, fold.dtype, fold.shape, fold.strides)
        self._flags, self._fold = flags, fold

    def record(self, operands: list[Any]) -> View:
        return self._fold.record([self._flags.record(operands)])


def _action(name: str, view: View, axis: Any = None, *, keepdims: bool = False) -> Action | None:
    rank, dtype = len(view.shape), view.dtype
    given = range(rank) if axis is None else axis if type(axis) is tuple else (axis,)
    if not (given and view.size and dtype.names is None and all(-rank <= a < rank for a in given)):
        return None
    axes = tuple(sorted({a % rank for a in given}))
    if len(axes) < len(given) or (type(axis) is tuple and name.startswith(("arg", "cum"))):
        return None
    if name in _BITWISE and dtype.kind not in "biu":
        return None
    cumulative = name in _SCANS
    if cumulative and axis is None and rank > 1:
        return None
    name = _SCANS.get(name, name)
    if name.startswith("logical"):
        dtype = ir.BOOL
    elif name == "count_nonzero":
        dtype = ir.INT64
    elif name in ("add", "multiply") and dtype.kind in "biu":
        dtype = ir.UINT64 if dtype.kind == "u" else ir.INT64
    how, device = Fold(_FOLDS.get(name, name), dtype, axes, cumulative), view.storage.device
    # Unlike other reductions, NumPy's `argmin` and `argmax` give C order whatever the operand's.
    result = ir.INT64 if how.is_numbered else dtype
    recipe: Recipe
    if name == "count_nonzero" and view.dtype != ir.BOOL:
        flags = ElementwiseRecipe(ASTYPE, (ir.BOOL, ir.BOOL), [view], view.shape, device)
        recipe = _Counting(flags, folds.FoldRecipe(how, flags.stand_in(), result, False, keepdims))
    else:
        recipe = folds.FoldRecipe(how, view, result, how.is_numbered, keepdims)
    is_whole = len(axes) == rank and not keepdims
    times, numpys = _break_even(name, how, view, is_whole), None
    if device is CPU and _suits_memory(name, view, is_whole):
        numpys = _with_options(_NUMPYS[name], axis, keepdims)
    elif device is CPU and _suits_scan(how, view):
        numpys = getattr(np, name).accumulate
    is_exact = not how.rounds and view.dtype.type in call_cache.REALS and times == 1
    return Action(
        recipe,
        device,
        view.size / times,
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
    """The `Call` of a NumPy reduction or scan. One with no action handles only small calls."""
    function = getattr(np, name)
    numpys = equivalents.REDUCTIONS.get(function) or getattr(np.ndarray, name, None)
    fold = _UFUNCS_OF.get(name, name)
    resolve = functools.partial(_action, fold) if fold in _NUMPYS or fold in _SCANS else None
    allows = _is_axis if name in _SCANS else _are_axes
    call = Call(numpys or equivalents.count_nonzero, 1, resolve, allows=allows)
    if name in _KEPT_TYPES:
        call.loops, call.sums = native.InnerLoops(getattr(np, fold)), name == "sum"
        call.reduced_types = _KEPT_TYPES[name]
    return call


def _of_reduce(name: str) -> Call:
    def resolve(view: View, axis: Any = 0, *, keepdims: bool = False) -> Action | None:
        return _action(name, view, axis, keepdims=keepdims)

    return Call(_NUMPYS[name], 1, resolve, allows=_are_axes)


_REDUCE = {name: _of_reduce(name) for name in NAMES}
ufuncs.REDUCTIONS.update({getattr(np, name): call for name, call in _REDUCE.items()})


def reduced(name: str, x: Any, axis: Any, keepdims: Any) -> Any:
    """Reduce by one of `NAMES`, or return None if the array is small or needs more checks.

    On the CPU, a single number is returned as the caller of a public function would get it.
    """
    if type(x) is not Array or x.device is not CPU or x.size < settings.small:
        return recorded(name, x, axis, keepdims)
    call = entries.with_options(_REDUCE[name], axis, keepdims=keepdims)
    return None if call is None else routing.served(call, (x,))


def recorded(name: str, x: Any, axis: Any, keepdims: Any) -> Array | None:
    """Like `reduced`, but the result is always pending."""
    if type(x) is not Array or values.is_small(x.device, x.size):
        return None
    call = entries.with_options(_REDUCE[name], axis, keepdims=keepdims)
    view = None if call is None else routing.recorded(call, (x,))
    return None if view is None else values.result_of(view)
