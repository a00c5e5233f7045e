"""The short path of a ufunc's call. As in `arithmetic`, the commonest cases call nothing more."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.arrays import ARRAY, NUMBERS, SCALAR, Array, Scalar, wrap
from karray.api.extents import UNMEASURED, measure
from karray.api.short import small_operand
from karray.launch.device import CPU, resolve
from karray.settings import settings

_new: Callable[..., Array] = object.__new__


def _are_numbers(x: Any, y: Any) -> bool:
    """Whether these are numbers for the CPU. An integer may be too big for any dtype."""
    numbers = type(x) in NUMBERS and type(y) in NUMBERS
    return numbers and (type(x) is not int or x.bit_length() < 64) and resolve(None) is CPU


def with_short_path(ufunc: np.ufunc, general: Callable[..., Any]) -> Callable[..., Any]:
    """A function that answers small calls without options, and hands `general` the others."""
    count = ufunc.nargs

    def with_options(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = (*args, kwargs.get("out")) if len(kwargs) == 1 else () if kwargs else args
        # NumPy would find a negative exponent only after writing the powers before it.
        if len(given) != count or type(out := given[-1]) is not Array or ufunc is np.power:
            return general(args, kwargs)
        # The operands must broadcast to `out`, so its size is all that matters.
        if out._np is None or out._np.size >= settings.small:
            return general(args, kwargs)
        shown = []
        for x in given:
            shown.append(x._np if type(x) is Array or type(x) is Scalar else x)
            if shown[-1] is None or (shown[-1] is x and type(x) not in NUMBERS):
                return general(args, kwargs)
        out._before_small_write()
        ufunc(*shown[:-1], out=shown[-1])
        return out

    def unary(*args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != 1:
            return with_options(args, kwargs)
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
            return with_options(args, kwargs)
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
