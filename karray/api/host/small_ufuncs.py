"""The short path of a ufunc's call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import core
from karray.api.base.arrays import NUMBERS, Array, Scalar, answer
from karray.launch.device import CPU, resolve
from karray.settings import settings


def _are_numbers(x: Any, y: Any) -> bool:
    """Whether these are numbers for the CPU. An integer may be too big for any dtype."""
    numbers = type(x) in NUMBERS and type(y) in NUMBERS
    return numbers and (type(x) is not int or x.bit_length() < 64) and resolve(None) is CPU


def with_short_path(ufunc: np.ufunc, general: Callable[..., Any]) -> Callable[..., Any]:
    """A function that answers small calls with no option but `out`, and hands on the others."""
    arity = ufunc.nin

    def call(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and len(args) == arity:
            is_plain = type(args[0]) is not Array and _are_numbers(args[0], args[-1])
            return (
                answer(ufunc(*args)) if is_plain and settings.small > 1 else general(args, kwargs)
            )
        given = (*args, kwargs.get("out")) if len(kwargs) == 1 else () if kwargs else args
        # NumPy would find a negative exponent only after writing the powers before it.
        if len(given) != arity + 1 or type(out := given[-1]) is not Array or ufunc is np.power:
            return general(args, kwargs)
        # The operands must broadcast to `out`, so its size is all that matters.
        if out.host_array is None or out.host_array.size >= settings.small:
            return general(args, kwargs)
        shown = []
        for x in given:
            shown.append(x.host_array if type(x) is Array or type(x) is Scalar else x)
            if shown[-1] is None or (shown[-1] is x and type(x) not in NUMBERS):
                return general(args, kwargs)
        out._before_small_write()
        ufunc(*shown[:-1], out=shown[-1])
        return out

    if ufunc.nout == 1:
        return core.for_ufunc(ufunc, arity, call)
    return lambda *args, **kwargs: general(args, kwargs)
