"""Lists the functions that take the short path, other than those that `composes` marks."""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api.base import entries, small_keys, viewing
from karray.api.base.arrays import Array
from karray.api.host import break_even, equivalents, makers, small_calls, small_work
from karray.api.host.break_even import Work as Work
from karray.api.host.break_even import functions
from karray.api.host.small_calls import ShortPath, Threshold
from karray.dispatch.ops import host_sorting
from karray.settings import TIMES_SMALL

_Function: TypeAlias = Callable[..., Any]


def _each(names: str, value: Any) -> dict[Any, Any]:
    return dict.fromkeys(functions(names), value)


# These keep no argument, write to none, and return little more than they are given.
_BOUNDED = {
    *break_even.VIEWS,
    *functions("array asarray asanyarray ascontiguousarray asfortranarray copy astype"),
    *functions("reshape ravel ix_ choose roll diff tril triu round"),
    *functions("concatenate stack hstack vstack dstack column_stack"),
    *functions("sum prod min max any all argmin argmax count_nonzero mean var std trace"),
    *functions("vecdot cumsum cumprod median percentile quantile nansum nanmin nanmax"),
    *functions("searchsorted flatnonzero unique isin take_along_axis"),
    *functions("issubdtype promote_types broadcast_shapes binary_repr base_repr geterr"),
    *functions("isposinf isneginf angle"),
    *functions("norm solve inv det slogdet cholesky eigh eigvalsh eig eigvals", np.linalg),
    *functions("qr svd pinv lstsq matrix_power", np.linalg),
}
# Likewise, but these have no kernel.
_BOUNDED_FALLBACKS = {
    *functions("poly polyadd polyder polydiv polyfit polyint polymul polysub roots"),
    *functions("i0 packbits unpackbits sort_complex unwrap"),
}
_PURE_MODULES = "numpy.polynomial.", "numpy.lib.scimath"
_WINDOWS = set(functions("bartlett blackman hamming hanning kaiser"))
WRITERS = set(functions("copyto fill_diagonal place put put_along_axis putmask"))
"""The functions that write to their first argument."""
_MAKERS = set(functions("empty zeros ones full arange linspace eye identity indices tri"))
_FILL_VALUES = {np.empty: None, np.zeros: False, np.ones: True}
_KEEPING_ARRAYS = set(functions("asarray asanyarray from_dlpack"))
_COPYING = set(functions("array asarray asanyarray ascontiguousarray"))
_IF_AT_HAND = Threshold(0, None, math.inf)
_PRODUCTS: dict[Any, _Function] = {np.dot: np.ndarray.dot, np.matmul: np.matmul}

# Measures for functions that may return far more than they are given, or always need measuring.
_GROWING: dict[Any, Work] = {
    **_each("empty zeros ones full", small_work.of_shape),
    **_each("empty_like zeros_like ones_like full_like", small_work.of_like),
    np.where: small_work.of_where,
    np.clip: small_work.of_broadcast,
    np.arange: small_work.of_range,
    np.linspace: small_work.of_samples,
    **_each("eye tri", small_work.of_matrix),
    np.indices: small_work.of_shape,
    np.meshgrid: small_work.of_grid,
    np.identity: small_work.of_identity,
    np.diag: small_work.of_diag,
    np.take: small_work.of_take,
    np.repeat: small_work.of_repeat,
    np.tile: small_work.of_tile,
    np.resize: small_work.of_resize,
    np.require: small_work.of_require,
}
# Measures for bounded functions that may have little to do even on a large array.
_SPARING: dict[Any, Work] = {
    **_each("reshape ravel", small_work.of_reshape),
    **_each("asarray asanyarray", small_work.of_conversion),
    **_each("compress extract", small_work.of_compress),
    np.array: small_work.of_copy,
    np.ascontiguousarray: small_work.of_dense_conversion,
    np.putmask: small_work.of_putmask,
    np.diff: small_work.of_diff,
    np.copyto: small_work.of_copyto,
    np.put: small_work.of_put,
    np.fill_diagonal: small_work.of_diagonal,
}


_EQUIVALENTS: dict[Any, _Function] = {
    **equivalents.REDUCTIONS,
    np.count_nonzero: equivalents.count_nonzero,
    np.full: equivalents.full,
    np.isscalar: equivalents.isscalar,
}
_METHODS: dict[Any, _Function] = {
    **{
        function: getattr(np.ndarray, function.__name__)
        for function in (
            *functions("argmin argmax cumsum repeat round nonzero trace"),
            *functions("transpose swapaxes squeeze diagonal ravel"),
        )
    },
    **{f: operator.attrgetter(f.__name__) for f in functions("shape ndim size real imag")},
    np.copy: equivalents.copy_in_layout,
    np.zeros_like: equivalents.filling_like(np.zeros_like, False),
    np.ones_like: equivalents.filling_like(np.ones_like, True),
    np.take: small_keys.take,
    np.put: small_keys.put,
    np.searchsorted: small_keys.searchsorted,
    np.iterable: viewing.has_axes,
    np.flipud: viewing.flipped_rows,
    np.fliplr: viewing.flipped_columns,
    np.reshape: lambda a, shape, order="C": a.reshape(shape, order=order),
    np.matrix_transpose: operator.attrgetter("mT"),
}


def _positional(ours: _Function) -> int:
    """How many positional arguments can be given before reaching one in `NOT_FOR_NUMPY`."""
    code = getattr(inspect.unwrap(ours), "__code__", None)
    if code is None or not code.co_argcount:
        return np.iinfo(np.intp).max
    names = code.co_varnames[: code.co_argcount]
    most = np.iinfo(np.intp).max if code.co_flags & inspect.CO_VARARGS else len(names)
    return next((n for n, name in enumerate(names) if name in small_calls.NOT_FOR_NUMPY), most)


def _path(
    original: Any,
    numpys: _Function,
    positional: int,
    is_bounded: bool,
    work: Work | None,
    method: Any = None,
) -> ShortPath | None:
    module = getattr(original, "__module__", None) or ""
    if original in _BOUNDED_FALLBACKS or module.startswith(_PURE_MODULES):
        return small_calls.FallbackPath(numpys, positional, Threshold(0, None, 1))
    if original in _WINDOWS:
        threshold = Threshold(0, small_work.of_shape, 1)
        return small_calls.FallbackPath(numpys, positional, threshold, is_bounded=False)
    writes = original in WRITERS
    is_bounded = (is_bounded or writes or original in _BOUNDED) and original not in _GROWING
    measure = _GROWING.get(original) or _SPARING.get(original)
    if not (is_bounded or work or measure):
        return None
    return (small_calls.BuiltinPath if inspect.isbuiltin(original) else ShortPath)(
        numpys,
        positional,
        break_even.threshold_of(original, work, measure),
        is_bounded=is_bounded,
        method=method,
        written=0 if writes else -1,
        takes_out=original is np.take,
        makes_arrays=original in _MAKERS,
    )


def quickened(
    ours: _Function, original: _Function, is_bounded: bool = False, work: Work | None = None
) -> _Function:
    """Our version of a function of NumPy's, behind the short path if it has one."""
    numpys = _EQUIVALENTS.get(original) or getattr(original, "_implementation", original)
    path = _path(original, numpys, _positional(ours), is_bounded, work, _METHODS.get(original))
    quick = ours if path is None else path.before(ours)
    if original in _PRODUCTS:
        return small_calls.Product(quick, _PRODUCTS[original])
    if original in _FILL_VALUES:
        return makers.Filler(quick, _FILL_VALUES[original], break_even.IN_MEMORY[original])
    if original is np.arange:
        return makers.Ranger(quick, None)
    if original in (np.frombuffer, np.fromiter):
        return makers.Reader(quick, original)
    kept_type = Array if original in _KEEPING_ARRAYS else None
    if original in _COPYING:
        return makers.Copier(quick, kept_type, original is not np.array, original(0).shape)
    return quick if kept_type is None else entries.Converter(quick, kept_type)


def quickened_method(ours: _Function, name: str, work: Work | None = None) -> _Function:
    """Like `quickened`, for a ufunc method.

    Its first argument is the ufunc, and its fifth `out`.
    """
    numpys = getattr(np.ufunc, name)
    threshold = break_even.threshold_of(numpys, work, None)
    return ShortPath(numpys, 4, threshold, is_bounded=name != "outer").before(ours)


def quickened_ufunc(ours: _Function, ufunc: np.ufunc, exact_types: frozenset[type]) -> _Function:
    """A ufunc's short path, for calls that have no action: those with options or two results."""
    threshold = Threshold(0, small_work.of_ufunc(exact_types, ufunc is np.power), 1)
    return ShortPath(ufunc, ufunc.nin, threshold, is_bounded=False, takes_out=True).before(ours)


def quickened_update(ufunc: np.ufunc) -> _Function:
    """A ufunc's `at`. On the CPU, one thread that updates in order beats sorting the indices."""
    if ufunc is np.power:
        # NumPy would find a negative exponent only after it had changed part of the array.
        return ufunc.at
    path = ShortPath(ufunc.at, 3, _IF_AT_HAND, written=0).before(ufunc.at)
    path.__name__, path.__doc__ = "at", ufunc.at.__doc__
    return path


def _of_own_compress(a: Any, condition: Any, axis: Any = None) -> Any:
    return small_work.of_compress(condition, a, axis)


_ANY_NUMBER = np.iinfo(np.intp).max
MEMBERS: dict[str, Any] = {
    **{
        name: _path(getattr(np, name), _METHODS[getattr(np, name)], positional, True, None)
        for name, positional in {"repeat": _ANY_NUMBER, "put": _ANY_NUMBER, "take": 3}.items()
    },
    "compress": ShortPath(np.ndarray.compress, 3, Threshold(0, _of_own_compress, TIMES_SMALL)),
    "flatten": ShortPath(equivalents.flatten, 2, Threshold(0, small_work.of_flatten, TIMES_SMALL)),
    "fill": ShortPath(np.ndarray.fill, 2, Threshold(0, None, 1), written=0),
    "sort": ShortPath(host_sorting.sort_in_place, 2, Threshold(0, None, 1), written=0),
}
"""The short paths of the methods of arrays, by name."""
