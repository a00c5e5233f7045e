"""Python's operators on arrays and scalars: the short path. `operators` takes what is left."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api import operators, ufuncs
from karray.api.arrays import NUMBERS, PYTHON_NUMBERS, Array, Scalar, small_operand, wrap
from karray.settings import settings

_new, _ndarray = object.__new__, np.ndarray

# The stem of each special method's name, and the ufunc that it stands for.
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}


def _unary(name: str, on_host: Callable[[Any], Any]) -> Callable[[Array], Array]:
    def method(self: Array) -> Array:
        a = self._np
        if a is not None and a.size < settings.small:
            return wrap(on_host(a))
        result: Array = ufuncs.UFUNCS[name](self)
        return result

    return method


def _binary(name: str, on_host: Callable[[Any, Any], Any]) -> Callable[[Array, Any], Any]:
    def method(self: Array, other: Any) -> Any:
        # The commonest cases of `small_operand`, and `wrap`, are inline: calls would add a third.
        a, kind = self._np, type(other)
        if a is None:
            return operators.binary(name, on_host, self, other)
        if kind is Array or kind is Scalar:
            b = other._np
            is_small = b is not None and a.size * b.size < settings.small
        else:
            b, is_small = other, kind in NUMBERS and a.size < settings.small
        if not is_small and (b := small_operand(a, other)) is None:
            return operators.binary(name, on_host, self, other)
        value = on_host(a, b)
        result = _new(Array if type(value) is _ndarray else Scalar)
        result._np, result._view, result._base = value, None, None
        return result

    return method


def _arithmetic(name: str, stem: str) -> tuple[Callable[[Array, Any], Any], ...]:
    """An operator, its reflection and its in-place form."""
    forward, update = (getattr(operator, f"__{prefix}{stem}__") for prefix in ("", "i"))
    reflection = f"__r{stem}__"

    def reflected(self: Array, other: Any) -> Any:
        a = self._np
        if a is not None and type(other) in PYTHON_NUMBERS and a.size < settings.small:
            # Not `forward`: Python's complex would take a float64 for a float, and answer itself.
            return wrap(getattr(a, reflection)(other))
        return operators.binary(name, forward, other, self)

    def in_place(self: Array, other: Any) -> Any:
        a = self._np
        # NumPy would find a negative exponent in an array only after writing the powers before it.
        at_once = a is not None and (stem != "pow" or type(other) in NUMBERS)
        if at_once and (b := small_operand(a, other)) is not None:
            self._before_small_write()
            update(a, b)
            return self
        return operators.in_place(name, self, other)

    return _binary(name, forward), reflected, in_place


def _install() -> None:
    for stem, name in _UNARY.items():
        setattr(Array, f"__{stem}__", _unary(name, getattr(operator, stem)))
    for stem, name in _COMPARISONS.items():
        setattr(Array, f"__{stem}__", _binary(name, getattr(operator, stem)))
    for stem, name in _ARITHMETIC.items():
        for prefix, method in zip(("", "r", "i"), _arithmetic(name, stem), strict=True):
            setattr(Array, f"__{prefix}{stem}__", method)
        # Like a NumPy scalar, ours is not updated in place: `s += 1` binds the name to another.
        setattr(Scalar, f"__i{stem}__", getattr(Scalar, f"__{stem}__"))


_install()
