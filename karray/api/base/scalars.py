"""Whether a call gives a single number as NumPy's scalar, or as a `Scalar` that stays deferred.

Functions compute with `Scalar`s, and their results are converted as they leave.
"""

from collections.abc import Iterable
from typing import Any

from karray.api.base import values
from karray.api.base.arrays import Scalar
from karray.settings import settings


def are_deferred(operands: Iterable[Any] = ()) -> bool:
    """Code that follows the array API standard must get an array back for the `Scalar` it gives."""
    return settings.array_scalars or Scalar in map(type, operands)


def handed(result: Any, operands: Iterable[Any] = ()) -> Any:
    """A call's result, or its tuple or list of results, as the caller gets it."""
    if type(result) is Scalar:
        return result if are_deferred(operands) else values.host_of(result)
    several = issubclass(type(result), tuple | list) and Scalar in map(type, result)
    if not several or are_deferred(operands):
        return result
    items = [values.host_of(x) if type(x) is Scalar else x for x in result]
    return getattr(result, "_make", type(result))(items)
