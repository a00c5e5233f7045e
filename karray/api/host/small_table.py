"""Which of NumPy's functions take the short path, beside those that `composes` marks."""

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api.base.arrays import Array
from karray.api.host import small_calls
from karray.api.host.small_calls import ShortPath, elements
from karray.settings import TIMES_SMALL, settings

_Function: TypeAlias = Callable[..., Any]
Work: TypeAlias = Callable[..., float]
"""From a call's arguments, the elements that NumPy would read or make. See `ShortPath`."""


def _functions(names: str, module: Any = np) -> list[Any]:
    return [getattr(module, name) for name in names.split()]


# Each keeps no argument, writes to none, and returns not much more than it was given.
_BOUNDED = {
    *_functions("array ascontiguousarray asfortranarray copy astype expand_dims broadcast_to"),
    *_functions("flip roll diff tril triu round"),
    *_functions("concatenate stack hstack vstack dstack column_stack"),
    *_functions("sum prod min max any all argmin argmax count_nonzero mean var std trace"),
    *_functions("vecdot cumsum cumprod median percentile quantile nansum nanmin nanmax"),
    *_functions("searchsorted flatnonzero unique isin take_along_axis"),
    *_functions("issubdtype promote_types result_type can_cast size"),
    *_functions("isscalar iscomplexobj isrealobj iterable isposinf isneginf angle"),
    *_functions("norm solve inv det slogdet cholesky eigh eigvalsh eig eigvals", np.linalg),
    *_functions("qr svd pinv lstsq matrix_power", np.linalg),
}
# These only move or count elements, which NumPy finishes on medium arrays before a launch would.
_MEDIUM = {
    *_functions("delete insert resize tile repeat take diag fill_diagonal"),
    *_functions("flatnonzero bincount array_equal"),
}
# So it does with these on shorter ones, before a general function has checked its arguments.
# Longer ones gain from the pool of memory, and from fusing.
_SHORT_MEDIUM = {
    *_functions("empty zeros ones full empty_like zeros_like ones_like full_like"),
    *_functions("concatenate stack hstack vstack dstack column_stack"),
}
_TIMES = dict.fromkeys(_MEDIUM, TIMES_SMALL) | dict.fromkeys(_SHORT_MEDIUM, TIMES_SMALL // 3)
WRITERS = set(_functions("copyto fill_diagonal place put put_along_axis putmask"))
"""These write to their first argument."""
_PRODUCTS: dict[Any, _Function] = {np.dot: np.ndarray.dot, np.matmul: np.matmul}


def _of_shape(shape: Any, *_: Any, **__: Any) -> Any:
    return math.prod(shape) if type(shape) is tuple or type(shape) is list else shape


def _of_like(*args: Any, shape: Any = None, **_: Any) -> Any:
    # The shape is the fifth or sixth parameter.
    if len(args) > 4 or type(args[0]) is Array:
        # A pending model is not worth computing.
        return math.inf
    return elements(args[0]) if shape is None else _of_shape(shape)


def _of_range(start: Any, stop: Any = 0, step: Any = 1, dtype: Any = None) -> float:
    return abs((float(stop) - float(start)) / float(step))


def _of_samples(start: Any, stop: Any, num: int = 50, *_: Any, **__: Any) -> Any:
    return num * elements(start) * elements(stop)


def _of_matrix(N: int, M: int | None = None, *_: Any, **__: Any) -> int:
    return N * (N if M is None else M)


def _of_diag(v: Any, k: int = 0) -> int:
    return (len(v) + abs(k)) ** 2 if v.ndim == 1 else v.size


def _of_broadcast(*operands: Any) -> int:
    size = 1
    for x in operands:
        size *= elements(x)
    if size < settings.small:
        return size
    return math.prod(np.broadcast_shapes(*[np.shape(x) for x in operands]))


def _of_outer(a: Any, b: Any) -> Any:
    return elements(a) * elements(b)


def _of_take(a: Any, indices: Any, axis: int | None = None, **_: Any) -> Any:
    return elements(indices) * (1 if axis is None else a.size // a.shape[axis])


def _of_repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    if type(repeats) is Array:
        return math.inf
    return elements(a) * max(repeats if type(repeats) is int else int(np.max(repeats)), 1)


# The work of those that may return far more than they are given.
_GROWING: dict[Any, Work] = {
    **dict.fromkeys(_functions("empty zeros ones full"), _of_shape),
    **dict.fromkeys(_functions("empty_like zeros_like ones_like full_like"), _of_like),
    **dict.fromkeys(_functions("where clip"), _of_broadcast),
    np.arange: _of_range,
    np.linspace: _of_samples,
    np.eye: _of_matrix,
    np.identity: lambda n, dtype=None: n * n,
    np.diag: _of_diag,
    np.outer: _of_outer,
    np.take: _of_take,
    np.repeat: _of_repeat,
    np.tile: lambda A, reps: elements(A) * _of_shape(reps),
}


def _reducing(ufunc: Any, dtype: Any = None) -> _Function:
    def reduce(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return ufunc.reduce(a, axis, dtype, None, keepdims)

    return reduce


def _by_method(function: Any) -> _Function:
    method = getattr(np.ndarray, function.__name__)

    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        return (method if type(a) is np.ndarray else function)(a, *args, **kwargs)

    return call


def count_nonzero(*args: Any, **kwargs: Any) -> Any:
    """NumPy's, but always with a result that has a dtype."""
    count = np.count_nonzero(*args, **kwargs)
    return np.intp(count) if type(count) is int else count


# NumPy's functions reach ufuncs and methods through about as much Python as the short path takes.
REDUCTIONS: dict[Any, _Function] = {
    np.sum: _reducing(np.add),
    np.prod: _reducing(np.multiply),
    np.min: _reducing(np.minimum),
    np.max: _reducing(np.maximum),
    np.any: _reducing(np.logical_or, bool),
    np.all: _reducing(np.logical_and, bool),
}
_EQUIVALENTS: dict[Any, _Function] = {
    **REDUCTIONS,
    **{
        f: _by_method(f)
        for f in _functions("argmin argmax cumsum take repeat searchsorted round put")
    },
    np.count_nonzero: count_nonzero,
}


def _positional(ours: _Function) -> int:
    """How many arguments can be given by position, before one that NumPy may not get."""
    code = getattr(inspect.unwrap(ours), "__code__", None)
    if code is None or not code.co_argcount:
        return np.iinfo(np.intp).max
    names = code.co_varnames[: code.co_argcount]
    return next(
        (n for n, name in enumerate(names) if name in small_calls.NOT_FOR_NUMPY), len(names)
    )


def quickened(
    ours: _Function, original: _Function, is_bounded: bool = False, work: Work | None = None
) -> _Function:
    """Our version of a function of NumPy's, behind the short path if it has one."""
    if original in _PRODUCTS:
        return small_calls.for_product(ours, _PRODUCTS[original])
    writes = original in WRITERS
    is_bounded = (is_bounded or writes or original in _BOUNDED) and original not in _GROWING
    work = work or _GROWING.get(original)
    if not (is_bounded or work):
        return ours
    numpys = _EQUIVALENTS.get(original) or getattr(original, "_implementation", original)
    times = _TIMES.get(original, 1)
    path = ShortPath(
        numpys, _positional(ours), work, is_bounded=is_bounded, writes_first=writes, times=times
    )
    return path.before(ours)


def quickened_method(ours: _Function, name: str) -> _Function:
    """As `quickened`, for a method of ufuncs. It takes the ufunc first, and `out` fifth."""
    work = (lambda _, a, b, **__: _of_outer(a, b)) if name == "outer" else None
    return ShortPath(getattr(np.ufunc, name), 4, work, is_bounded=not work).before(ours)
