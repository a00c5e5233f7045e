"""Questions about what kind of thing a value is, which need none of an array's elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api import hostcall, values
from karray.api.arrays import Array, Scalar
from karray.api.hosted import mirrors

__all__ = [
    "common_type",
    "iscomplexobj",
    "isfortran",
    "isrealobj",
    "isscalar",
    "iterable",
    "min_scalar_type",
]


def _blank(value: Any) -> Any:
    if type(value) is Scalar:
        return value.dtype.type(0)
    return values.stand_in(value) if isinstance(value, Array) else value


def _of_kind(original: Any) -> Callable[..., Any]:
    def answer(*args: Any, **kwargs: Any) -> Any:
        return original(*hostcall.map_nested(_blank, args), **hostcall.map_nested(_blank, kwargs))

    return mirrors(original)(answer)


common_type, iscomplexobj, isrealobj, isscalar, iterable = map(
    _of_kind, (np.common_type, np.iscomplexobj, np.isrealobj, np.isscalar, np.iterable)
)


@mirrors(np.isfortran)
def isfortran(a: Any) -> bool:
    return bool(a.flags.fnc)


@mirrors(np.min_scalar_type)
def min_scalar_type(a: Any, /) -> Any:
    # Only a single number is judged by its value.
    return np.min_scalar_type(_blank(a) if np.ndim(a) else values.for_numpy(a))
