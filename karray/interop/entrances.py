"""Libraries that would misread any array but NumPy's get NumPy's, where karray's enter them.

Elsewhere they convert through `__array__`. Here pandas would take a mask for a list of labels and
a scalar for an object, Matplotlib a matrix for a list of rows, and Pillow would want a buffer.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api import values
from karray.api.arrays import Array, Scalar
from karray.launch.device import CPU

_Function: TypeAlias = Callable[..., Any]


def _numpys(value: Any) -> Any:
    kind = type(value)
    if kind is Scalar:
        return values.host_of(value)
    if kind is Array:
        return values.to_numpy(value, None, None if value.device is CPU else True)
    if kind not in (dict, list, tuple):
        return value
    items = value.values() if kind is dict else value
    if {Array, Scalar}.isdisjoint(map(type, items)):
        return value
    converted = [_numpys(item) for item in items]
    return dict(zip(value, converted, strict=True)) if kind is dict else kind(converted)


def _converting(function: _Function) -> _Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_numpys, args), **{k: _numpys(v) for k, v in kwargs.items()})

    return call


def _holds_scalars(objects: Any) -> bool:
    is_plain = type(objects) is np.ndarray and objects.ndim == 1
    return is_plain and objects.dtype == object and Scalar in map(type, objects)


def _inferring(function: _Function) -> _Function:
    """For the routine with which pandas finds the dtype of a column of objects."""

    @functools.wraps(function)
    def call(objects: Any, *args: Any, **kwargs: Any) -> Any:
        result = function(objects, *args, **kwargs)
        if not _holds_scalars(result):
            return result
        numpys = (values.host_of(x) if type(x) is Scalar else x for x in objects)
        return function(np.fromiter(numpys, object, len(objects)), *args, **kwargs)

    return call


def _mapping(function: _Function) -> _Function:
    """For the routine behind `Series.map` and `apply`, which infers a dtype by itself."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if not (kwargs.get("convert", True) and _holds_scalars(result)):
            return result
        return importlib.import_module("pandas._libs.lib").maybe_convert_objects(result)

    return call


def _encoding(function: _Function) -> _Function:
    """JSON takes NumPy's float64, which is a Python float."""

    @functools.wraps(function)
    def default(self: Any, o: Any) -> Any:
        return float(o) if type(o) is Scalar and o.dtype == np.float64 else function(self, o)

    return default


# Not pandas's `__setitem__` itself, which counts references to detect a chained assignment.
ENTRANCES: dict[str, dict[str, Callable[[_Function], _Function]]] = {
    "json": {"json:JSONEncoder.default": _encoding},
    "matplotlib": {"matplotlib.cbook:_unpack_to_numpy": _converting},
    "PIL.Image": {"PIL.Image:fromarray": _converting},
    "pandas": {
        "pandas.core.common:apply_if_callable": _converting,
        "pandas:Index.__getitem__": _converting,
        "pandas:MultiIndex.__getitem__": _converting,
        "pandas:RangeIndex.__getitem__": _converting,
        "pandas:Series.__init__": _converting,
        "pandas:Series.groupby": _converting,
        "pandas:DataFrame.__init__": _converting,
        "pandas:DataFrame.groupby": _converting,
        "pandas:DataFrame.set_index": _converting,
        "pandas.core.internals.blocks:Block.fillna": _converting,
        "pandas:DataFrame._sanitize_column": _converting,
        "pandas.core.indexing:_iLocIndexer._setitem_with_indexer": _converting,
        "pandas._libs.lib:maybe_convert_objects": _inferring,
        "pandas._libs.lib:map_infer": _mapping,
    },
}


def adapt(library: str) -> None:
    for entrance, wrap in ENTRANCES[library].items():
        module, _, path = entrance.partition(":")
        *inner, name = path.split(".")
        owner = functools.reduce(getattr, inner, importlib.import_module(module))
        setattr(owner, name, wrap(getattr(owner, name)))
