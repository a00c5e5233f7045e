"""Which of NumPy's functions take the short path, beside those that `composes` marks."""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api.host import small_calls, small_work
from karray.api.host.small_calls import ShortPath
from karray.settings import TIMES_COPIED, TIMES_SMALL

_Function: TypeAlias = Callable[..., Any]
Work: TypeAlias = Callable[..., float]
"""From a call's arguments, the elements that NumPy would read or make. See `ShortPath`."""

TIMES_SHORT = TIMES_SMALL // 3
"""The lower part of the medium sizes ends at this many times the small one."""


def _functions(names: str, module: Any = np) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


def _each(names: str, value: Any) -> dict[Any, Any]:
    return dict.fromkeys(_functions(names), value)


# These have no work to do for each element.
_VIEWS = {
    *_functions("transpose matrix_transpose swapaxes moveaxis rollaxis squeeze expand_dims"),
    *_functions("flip fliplr flipud rot90 diagonal broadcast_to atleast_1d atleast_2d atleast_3d"),
    *_functions("split array_split hsplit vsplit dsplit unstack real imag"),
    *_functions("shape ndim size result_type can_cast may_share_memory shares_memory"),
    *_functions("isscalar iscomplexobj isrealobj iterable isfortran common_type min_scalar_type"),
    *_functions("diagonal matrix_transpose", np.linalg),
    np.einsum_path,
}
# Each keeps no argument, writes to none, and returns not much more than it was given.
_BOUNDED = {
    *_VIEWS,
    *_functions("array asarray asanyarray ascontiguousarray asfortranarray copy astype"),
    *_functions("reshape ravel ix_ choose roll diff tril triu round"),
    *_functions("concatenate stack hstack vstack dstack column_stack"),
    *_functions("sum prod min max any all argmin argmax count_nonzero mean var std trace"),
    *_functions("vecdot cumsum cumprod median percentile quantile nansum nanmin nanmax"),
    *_functions("searchsorted flatnonzero unique isin take_along_axis"),
    *_functions("issubdtype promote_types"),
    *_functions("isposinf isneginf angle"),
    *_functions("norm solve inv det slogdet cholesky eigh eigvalsh eig eigvals", np.linalg),
    *_functions("qr svd pinv lstsq matrix_power", np.linalg),
}
# These copy long runs of elements.
_COPIES = {
    *_functions("concatenate stack hstack vstack dstack column_stack block append insert delete"),
    *_functions("resize tile repeat roll eye identity diag array copy"),
}
# These only move, count or number elements, which NumPy finishes on medium arrays before a general
# function has launched its kernel. Longer ones gain from threads, the pool of memory and fusing.
_MEDIUM = {
    *_functions("empty zeros ones full empty_like zeros_like ones_like full_like"),
    *_functions("arange linspace indices tri meshgrid"),
    *_functions("asarray asanyarray ascontiguousarray asfortranarray astype require"),
    *_functions("reshape ravel take put place compress extract fill_diagonal"),
    *_functions("flatnonzero bincount array_equal"),
}
# Here kernels save more for each element.
_SHORT_MEDIUM = {
    *_functions("take_along_axis put_along_axis choose ravel_multi_index unravel_index diff"),
}
_TIMES = {
    **dict.fromkeys(_VIEWS, math.inf),
    **dict.fromkeys(_COPIES, TIMES_COPIED),
    **dict.fromkeys(_MEDIUM, TIMES_SMALL),
    **dict.fromkeys(_SHORT_MEDIUM, TIMES_SHORT),
}
WRITERS = set(_functions("copyto fill_diagonal place put put_along_axis putmask"))
"""These write to their first argument."""
_MAKERS = set(_functions("empty zeros ones full arange linspace eye identity indices tri"))
_PRODUCTS: dict[Any, _Function] = {np.dot: np.ndarray.dot, np.matmul: np.matmul}

# The work of those that may return far more than they are given, or that must be asked anyway.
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
# That of bounded ones which may have little to do on a large array.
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


def _reducing(ufunc: Any, names: str, dtype: Any = None) -> _Function:
    """The ufunc's `reduce`, for a function that takes the options with these `names`."""
    allowed = frozenset(names.split())

    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Any:
        if not options:
            return ufunc.reduce(a, axis, dtype, None, keepdims)
        if not allowed.issuperset(options):
            raise TypeError("the general function must look at these options")
        return ufunc.reduce(a, axis, options.pop("dtype", dtype), None, keepdims, **options)

    return reduce


_count_nonzero = getattr(np.count_nonzero, "_implementation", np.count_nonzero)


def count_nonzero(*args: Any, **kwargs: Any) -> Any:
    """NumPy's, but always with a result that has a dtype."""
    count = _count_nonzero(*args, **kwargs)
    return np.intp(count) if type(count) is int else count


# NumPy's functions reach ufuncs and methods through about as much Python as the short path takes.
REDUCTIONS: dict[Any, _Function] = {
    np.sum: _reducing(np.add, "dtype initial where"),
    np.prod: _reducing(np.multiply, "dtype initial where"),
    np.min: _reducing(np.minimum, "initial where"),
    np.max: _reducing(np.maximum, "initial where"),
    np.any: _reducing(np.logical_or, "where", bool),
    np.all: _reducing(np.logical_and, "where", bool),
}
_EQUIVALENTS: dict[Any, _Function] = {**REDUCTIONS, np.count_nonzero: count_nonzero}
_METHODS: dict[Any, _Function] = {
    **{
        function: getattr(np.ndarray, function.__name__)
        for function in (
            *_functions("argmin argmax cumsum take repeat searchsorted round put"),
            *_functions("transpose swapaxes squeeze diagonal ravel"),
        )
    },
    **{f: operator.attrgetter(f.__name__) for f in _functions("shape ndim size real imag")},
    np.reshape: lambda a, shape, order="C": a.reshape(shape, order=order),
    np.matrix_transpose: operator.attrgetter("mT"),
}


def _positional(ours: _Function) -> int:
    """How many arguments can be given by position, before one that NumPy may not get."""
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
    writes = original in WRITERS
    is_bounded = (is_bounded or writes or original in _BOUNDED) and original not in _GROWING
    measure = work or _GROWING.get(original) or _SPARING.get(original)
    if not (is_bounded or measure):
        return None
    return ShortPath(
        numpys,
        positional,
        measure,
        is_bounded=is_bounded,
        times=math.inf if work is small_work.of_nothing else _TIMES.get(original, 1),
        computes=work is not None,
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
    return small_calls.for_product(quick, _PRODUCTS[original]) if original in _PRODUCTS else quick


def quickened_method(ours: _Function, name: str, work: Work | None = None) -> _Function:
    """As `quickened`, for a method of ufuncs. It takes the ufunc first, and `out` fifth."""
    numpys = getattr(np.ufunc, name)
    return ShortPath(numpys, 4, work, is_bounded=name != "outer", computes=True).before(ours)


def quickened_update(ufunc: np.ufunc) -> _Function:
    """A ufunc's `at`. On the CPU, one thread that updates in order beats sorting the indices."""
    if ufunc is np.power:
        # NumPy would meet a negative exponent only after it has spoilt the array.
        return ufunc.at
    return ShortPath(ufunc.at, 3, times=math.inf, written=0).before(ufunc.at)


def _of_own_compress(a: Any, condition: Any, axis: Any = None) -> Any:
    return small_work.of_compress(condition, a, axis)


_ANY_NUMBER = np.iinfo(np.intp).max
MEMBERS: dict[str, Any] = {
    **{
        name: _path(getattr(np, name), getattr(np.ndarray, name), positional, True, None)
        for name, positional in {
            **dict.fromkeys(("reshape", "ravel", "transpose", "swapaxes"), _ANY_NUMBER),
            **dict.fromkeys(("squeeze", "diagonal", "repeat", "put"), _ANY_NUMBER),
            "take": 3,
        }.items()
    },
    "compress": ShortPath(np.ndarray.compress, 3, _of_own_compress, times=TIMES_SMALL),
    "flatten": ShortPath(np.ndarray.flatten, 2, small_work.of_flatten, times=TIMES_SMALL),
    "fill": ShortPath(np.ndarray.fill, 2, written=0),
    "view": ShortPath(np.ndarray.view, 2, small_work.of_view, is_bounded=False),
}
"""The short paths of the methods of arrays, by name."""
