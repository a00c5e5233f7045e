"""The short path of a ufunc's call. As in `arithmetic`, the commonest cases call nothing more."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.arrays import (
    ARRAY,
    NUMBERS,
    SCALAR,
    UNMEASURED,
    Array,
    Scalar,
    measure,
    small_operand,
    wrap,
)
from karray.launch.device import CPU, resolve
from karray.settings import settings

_new: Callable[..., Array] = object.__new__


def _are_numbers(x: Any, y: Any) -> bool:
    """Whether these are numbers for the CPU. An integer may be too big for any dtype."""
    numbers = type(x) in NUMBERS and type(y) in NUMBERS
    return numbers and (type(x) is not int or x.bit_length() < 64) and resolve(None) is CPU


def with_short_path(ufunc: np.ufunc, general: Callable[..., Any]) -> Callable[..., Any]:
    """A function that answers small calls without options, and hands `general` the others."""

    def unary(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1:
            return general(args, kwargs)
        x = args[0]
        if type(x) is Array:
            extent = x._extent
            if extent is UNMEASURED and x._np is not None:
                extent = measure(x)
            if extent.size >= settings.small:
                return general(args, kwargs)
            result = _new(*ARRAY)
            result._np = ufunc(x._np)
            result._extent = extent
        else:
            a = x._np if type(x) is Scalar else x if _are_numbers(x, x) else None
            if a is None or settings.small <= 1:
                return general(args, kwargs)
            result = _new(*SCALAR)
            result._np = ufunc(a)
        result._view = result._base = None
        return result

    def binary(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 2:
            return general(args, kwargs)
        x, y = args
        if type(x) is Array or type(x) is Scalar:
            if (a := x._np) is not None and (b := small_operand(a, y)) is not None:
                return wrap(ufunc(a, b))
        elif type(y) is Array or type(y) is Scalar:
            if (b := y._np) is not None and (a := small_operand(b, x)) is not None:
                return wrap(ufunc(a, b))
        elif settings.small > 1 and _are_numbers(x, y):
            return wrap(ufunc(x, y))
        return general(args, kwargs)

    if ufunc.nout == 1:
        return unary if ufunc.nin == 1 else binary
    return lambda *args, **kwargs: general(args, kwargs)
