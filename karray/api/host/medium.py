"""Arrays on the CPU that are not small, but that NumPy handles in less time than planning takes.

They go to NumPy where nothing could fuse, and in loops whose shapes keep changing. Only operations
that give the same bits either way do so.
"""

from typing import Any

import numpy as np

from karray import caches
from karray.api.base import values
from karray.api.base.arrays import NUMBERS, Array, Scalar, wrap
from karray.settings import TIMES_SMALL, settings

_EXACT = {
    name: getattr(np, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "negative", "absolute", "square", "sqrt"),
        *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    )
}
_REALS = frozenset(np.dtype(code) for code in "?bhilqBHILQfd")
_REAL_NUMBERS = NUMBERS - {complex, np.complex64, np.complex128, np.float16}

# The first sizes that a program uses are trusted to recur. Later ones must show it.
_SIZES_TRUSTED = 32
_CALLS_TO_PROVE = 32
_calls_left: caches.Table[int, int] = caches.Table(1 << 14)


def holds(size: int) -> bool:
    return size < TIMES_SMALL * settings.small


def is_passing(size: int) -> bool:
    """Count a call on a medium size. Whether that may be one of a series, never to come again."""
    left = _calls_left.entries.get(size)
    if left is None:
        left = _CALLS_TO_PROVE if len(_calls_left.entries) >= _SIZES_TRUSTED else 0
    _calls_left.keep(size, max(left - 1, 0))
    return left > 0


def at_hand(name: Any, *operands: Any) -> list[Any] | None:
    """The operands as NumPy's, if they are in memory and it would compute what a kernel does."""
    if name not in _EXACT:
        return None
    shown = []
    for x in operands:
        if type(x) is Array or type(x) is Scalar:
            x = values.resident(x)
            if x is None or x.dtype not in _REALS:
                return None
        elif type(x) not in _REAL_NUMBERS:
            return None
        shown.append(x)
    return shown


def computed(name: str, operands: list[Any], out: Array | None) -> Array:
    if out is None:
        return wrap(_EXACT[name](*operands))
    _EXACT[name](*operands, out=values.writable_host(out))
    return out
