"""Indivisible updates of one element of a global or local array. Each returns its old value."""

from typing import Any

import numpy as np

from karray.lang.errors import KernelError
from karray.lang.frontend import function
from karray.lang.ir.builder import current
from karray.lang.values.arrays import KernelArray, atomic
from karray.lang.values.convert import cast
from karray.lang.values.memory import Pointer
from karray.lang.values.symbol import OPERATORS, Symbol, constant, from_bits, to_bits

_OF_FLOATS = {"add": "add", "min": "minimum", "max": "maximum"}


def _unsigned(x: Symbol) -> Symbol:
    return cast(to_bits(x) if x.dtype.kind == "f" else x, np.dtype(f"u{x.dtype.itemsize}"))


def _as(dtype: np.dtype[Any], bits: Symbol) -> Symbol:
    if dtype.kind == "f":
        return from_bits(cast(bits, np.dtype(f"i{dtype.itemsize}")))
    return cast(bits, dtype)


@function
def _by_swapping(name: str, pointer: Pointer, place: Any, value: Symbol) -> Symbol:
    """The first guess is zero, since a plain read would race with other items' updates."""
    seen, done = _unsigned(constant(0, value.dtype)), False
    while not done:
        expected = seen
        new = OPERATORS[_OF_FLOATS[name]](_as(value.dtype, expected), value)
        seen = atomic("cas", pointer, place, expected, _unsigned(new))
        done = seen == expected
    return _as(value.dtype, seen)


def _update(name: str, array: Any, index: Any, *values: Any) -> Any:
    if not isinstance(array, KernelArray):
        raise KernelError(f"give an array and an index, as in lang.atomic_{name}(x, i, ...)")
    dtype = array.dtype
    kinds = "iu" if name in ("and", "or", "xor") else "iuf"
    if dtype.kind not in kinds or dtype.itemsize not in (4, 8):
        numbers = "integers and floats" if "f" in kinds else "integers"
        raise KernelError(f"atomic_{name} takes 32- and 64-bit {numbers}, not {dtype}")
    operands = [cast(value, dtype) for value in values]

    def action(pointer: Pointer, place: Any) -> Symbol:
        if pointer.buffer.space == "private" or not pointer.buffer.writable:
            raise KernelError(f"atomic_{name} needs a writable array that items share")
        if dtype.kind == "f" and name in _OF_FLOATS:
            if name == "add" and current().features.float_atomics:
                return atomic(name, pointer, place, *operands)
            return _by_swapping(name, pointer, place, operands[0])
        if name in ("min", "max"):
            return atomic(name, pointer, place, *operands)
        return _as(dtype, atomic(name, pointer, place, *map(_unsigned, operands)))

    return array.access(index, action)


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Add `value` to `array[index]` indivisibly; return its old value."""
    return _update("add", array, index, value)


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lower `array[index]` to at most `value` indivisibly; return its old value."""
    return _update("min", array, index, value)


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raise `array[index]` to at least `value` indivisibly; return its old value."""
    return _update("max", array, index, value)


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Clear the bits of `array[index]` that `value` lacks indivisibly; return its old value."""
    return _update("and", array, index, value)


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Set the bits of `array[index]` that `value` has indivisibly; return its old value."""
    return _update("or", array, index, value)


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Flip the bits of `array[index]` that `value` has indivisibly; return its old value."""
    return _update("xor", array, index, value)


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Set `array[index]` to `value` indivisibly; return its old value."""
    return _update("exchange", array, index, value)


def atomic_cas(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Set `array[index]` to `value` if it has the bits of `expected`; return its old value."""
    return _update("cas", array, index, expected, value)
