"""The short path of functions: NumPy answers a call whole if its arrays are small and at hand.

It only ever saves time. Whatever it does not know, and any error, is left to the general function.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray import native
from karray.api.base import core, handles
from karray.api.base.arrays import DTYPES, NUMBERS, PYTHON_NUMBERS, Array, Scalar
from karray.launch import timing
from karray.launch.device import CPU, resolve
from karray.settings import settings

_Function: TypeAlias = Callable[..., Any]

NOT_FOR_NUMPY = frozenset({"out", "overwrite_input", "copy", "device", "like"})
"""Parameters that write, share memory or name a device."""

_ndarray, _SMALL = np.ndarray, timing.SMALL
_SEQUENCES, _NUMPYS = (tuple, list), (np.generic, np.ndarray)
_NUMPY_NUMBERS = NUMBERS - PYTHON_NUMBERS
_PLAIN = NUMBERS | {type(None), str, type, slice, np.ufunc, *map(type, DTYPES)}
# A longer list that starts with a number is data. NumPy can still convert any array in it.
_LONGEST_SEARCHED = 16


class _Declined(Exception):
    pass


def _lent(items: Any, arrays: list[Any], times: Any) -> list[Any] | None:
    """The items as NumPy should get them, if it can. The arrays in them are added to `arrays`."""
    shown = []
    for x in items:
        kind = type(x)
        if kind is Array:
            arrays.append(x)
            x = handles.resident(x)
            if x is None or native.size_of(x) >= settings.small * times:
                return None
        elif kind in _PLAIN:
            pass
        elif kind is Scalar:
            if (x := x.host_array) is None or not settings.array_scalars:
                return None
        elif kind is tuple or kind is list:
            if len(x) <= _LONGEST_SEARCHED or type(x[0]) not in NUMBERS:
                if (inner := _lent(x, arrays, times)) is None:
                    return None
                x = inner if kind is list else tuple(inner)
            elif len(x) >= settings.small:
                return None
        elif kind is _ndarray and x.size < settings.small and x.dtype in DTYPES:
            arrays.append(x)
        else:
            return None
        shown.append(x)
    return shown


def _lent_options(options: dict[str, Any], arrays: list[Any]) -> dict[str, Any] | None:
    if not NOT_FOR_NUMPY.isdisjoint(options):
        return None
    for value in options.values():
        if type(value) not in _PLAIN:
            shown = _lent(options.values(), arrays, 1)
            return None if shown is None else dict(zip(options, shown, strict=True))
    return options


def _received(result: Any, arrays: list[Any]) -> Any:
    """What NumPy returned, as karray's."""
    kind = type(result)
    if kind is not _ndarray:
        if kind in _NUMPY_NUMBERS:
            return handles.answer(result)
        if isinstance(result, _SEQUENCES):
            return getattr(result, "_make", kind)([_received(item, arrays) for item in result])
        if isinstance(result, _NUMPYS):
            raise _Declined
        return result
    if result.dtype not in DTYPES:
        raise _Declined
    # NumPy gives a view the base of the array that it was made from, if that has one.
    base = result.base
    for x in arrays:
        a = x if type(x) is _ndarray else x.host_array
        if result is a or (base is not None and (base is a or base is a.base)):
            if result is a is not x:
                return x
            if a is x or len(arrays) > 1:
                raise _Declined
            return handles.wrap(result, handles.root_of(x))
    if base is not None and (type(base) is not _ndarray or base.base is not None):
        raise _Declined
    return handles.wrap(result)


def with_short_path(
    general: _Function,
    numpys: _Function,
    positional: int,
    size_of: Callable[..., float] | None = None,
    writes_first: bool = False,
    times: int = 1,
) -> _Function:
    """`general`, but with small calls of up to so many `positional` arguments given to `numpys`.

    `size_of` takes the same arguments, and bounds a result that may be far larger than they are.
    A call still counts as small with so many `times` the elements.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        arrays: list[Any] = []
        options: Any = kwargs
        shown = _lent(args, arrays, times)
        if shown is None or len(args) > positional:
            return general(*args, **kwargs)
        if kwargs and (options := _lent_options(kwargs, arrays)) is None:
            return general(*args, **kwargs)
        # The default device has a say, unless the call is certainly about an array of ours.
        about_ours = size_of is None and args and type(args[0]) is Array
        if not (about_ours or (settings.small and resolve(None) is CPU)):
            return general(*args, **kwargs)
        try:
            given = tuple(shown)
            if size_of is None or size_of(*given, **options) < settings.small * times:
                if writes_first and type(args[0]) is not _ndarray:
                    handles.before_numpy_writes(args[0])
                return _received(timing.in_numpy(numpys, _SMALL)(*given, **options), arrays)
        except (Warning, FloatingPointError):
            # The program asked for these, and NumPy may have written before it raised them.
            raise
        except Exception:
            pass
        return general(*args, **kwargs)

    return call


def for_product(general: _Function, numpys: _Function) -> _Function:
    """`general`, but NumPy gets small products, and those of a vector, with no tiles to reuse."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 2 and not kwargs:
            x, y = args
            if type(x) is Array and type(y) is Array and core.numpy_multiplies(x, y):
                return handles.answer(timing.in_numpy(numpys)(x.host_array, y.host_array))
        return general(*args, **kwargs)

    return call
