"""Functions that ask about a value's type, and need none of an array's elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import nested, probes, values
from karray.api.base.arrays import Ours, Scalar
from karray.api.host.mirroring import mirrors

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
    return probes.at_most_one(value) if isinstance(value, Ours) else value


def _of_kind(original: Any) -> Callable[..., Any]:
    def answer(*args: Any, **kwargs: Any) -> Any:
        blanks = [nested.map_nested(_blank, x) for x in args]
        return original(*blanks, **(kwargs and nested.map_nested(_blank, kwargs)))

    return mirrors(original)(answer)


common_type = _of_kind(np.common_type)
"""The floating-point or complex scalar type that suits all these arrays."""
iscomplexobj = _of_kind(np.iscomplexobj)
"""Whether the dtype is complex, whatever the values."""
isrealobj = _of_kind(np.isrealobj)
"""Whether the dtype is not complex, whatever the values."""
isscalar = _of_kind(np.isscalar)
"""Whether this is a single number or string. A `Scalar` is one, and a 0-d array is not."""
iterable = _of_kind(np.iterable)
"""Whether the value can be looped over."""


@mirrors(np.isfortran)
def isfortran(a: Any) -> bool:
    """Whether an array is dense in Fortran order, and not in C order too."""
    return bool(np.isfortran(a))


@mirrors(np.min_scalar_type)
def min_scalar_type(a: Any, /) -> Any:
    """The smallest dtype that holds a number; for an array, its own dtype."""
    # Only a single number is judged by its value.
    return np.min_scalar_type(_blank(a) if np.ndim(a) else values.for_numpy(a))
