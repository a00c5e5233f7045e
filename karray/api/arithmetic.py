"""Python's operators on arrays and scalars: the short path. `operators` takes what is left.

NumPy adds two scalars in the time of a dozen bytecodes, and one more call would add a third to
ours. So `wrap` and the commonest cases of `small_operand` are inline. Each class has methods of
its own, and each kind of operand a branch, since the interpreter specialises an attribute's
lookup for one class at a time.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.api import operators, ufuncs
from karray.api.arrays import ARRAY, NUMBERS, PYTHON_NUMBERS, SCALAR, Array, Scalar, wrap
from karray.api.extents import UNMEASURED, joined, measure
from karray.api.short import small_operand
from karray.settings import settings

_Unary: TypeAlias = Callable[[Any], Any]
_Binary: TypeAlias = Callable[[Any, Any], Any]

_new: Callable[..., Array] = object.__new__
_ndarray = np.ndarray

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


_FLOAT64 = np.dtype(np.float64)
_CONSTANTS_KEPT = 256
_constants: dict[float, Any] = {}
"""Numbers as 0-d float64 arrays. NumPy takes two thirds as long to convert one as to add."""


def _constant(number: float) -> Any:
    """Not for the two zeros, which would be one key."""
    if not abs(number) < 2**53:
        return number
    if len(_constants) >= _CONSTANTS_KEPT:
        _constants.clear()
    array = _constants[number] = np.array(number, _FLOAT64)
    return array


def _unary(name: str) -> _Unary:
    call = ufuncs.UFUNCS[name].__call__
    return lambda self: call(self)


def _unary_of_scalar(name: str, on_host: _Unary) -> _Unary:
    def method(self: Scalar) -> Any:
        a = self._np
        if a is None or settings.small <= 1:
            return ufuncs.UFUNCS[name](self)
        result = _new(*SCALAR)
        result._np = on_host(a)
        result._view = result._base = None
        return result

    return method


def _binary(name: str, on_host: _Binary, direct: _Binary) -> _Binary:
    # NumPy has exact paths for some exponents, but only if they are Python's numbers.
    converts = name != "power"

    def method(self: Array, other: Any) -> Any:
        extent = self._extent
        if type(other) is Array and other._extent is extent and extent.size < settings.small:
            result = _new(*ARRAY)
            result._np = direct(self._np, other._np)
            result._view = result._base = None
            result._extent = extent
            return result
        if extent.size >= settings.small:
            if extent is not UNMEASURED or self._np is None:
                return operators.binary(name, on_host, self, other)
            if (extent := measure(self)).size >= settings.small:
                return _unlike(name, on_host, self, other)
        if type(other) is Array:
            if (extent := joined(self, other)).size >= settings.small:
                return operators.binary(name, on_host, self, other)
            b = other._np
        elif type(other) is float or type(other) is int:
            b = other
            if b and self._np.dtype is _FLOAT64 and converts and (b := _constants.get(b)) is None:
                b = _constant(other)
        elif type(other) in NUMBERS:
            b = other
        elif type(other) is not Scalar or (b := other._np) is None:
            return _unlike(name, on_host, self, other)
        result = _new(*ARRAY)
        result._np = direct(self._np, b)
        result._view = result._base = None
        result._extent = extent
        return result

    return method


def _unlike(name: str, on_host: _Binary, x: Array, other: Any) -> Any:
    """An operation whose result may not have the shape of `x`, or may not be small."""
    a = x._np
    if a is None or (b := small_operand(a, other)) is None:
        return operators.binary(name, on_host, x, other)
    return wrap(on_host(a, b))


def _binary_of_scalar(name: str, on_host: _Binary) -> _Binary:
    def method(self: Scalar, other: Any) -> Any:
        a, kind = self._np, type(other)
        if kind is Scalar:
            b = other._np
        elif kind is float or kind is int or kind in NUMBERS:
            b = other
        elif kind is Array and a is not None and (b := other._np) is not None:
            if b.size >= settings.small:
                return operators.binary(name, on_host, self, other)
            return wrap(on_host(a, b))
        else:
            return _unlike(name, on_host, self, other)
        if a is None or b is None or settings.small <= 1:
            return operators.binary(name, on_host, self, other)
        result = _new(*SCALAR)
        result._np = on_host(a, b)
        result._view = result._base = None
        return result

    return method


def _reflected(name: str, on_host: _Binary, direct: _Binary, reflection: str) -> _Binary:
    def method(self: Array, other: Any) -> Any:
        extent = self._extent
        if extent.size >= settings.small:
            if extent is not UNMEASURED or self._np is None:
                return operators.binary(name, on_host, other, self)
            if (extent := measure(self)).size >= settings.small:
                return _reflected_unlike(name, on_host, reflection, self, other)
        if type(other) is not float and type(other) is not int:
            return _reflected_unlike(name, on_host, reflection, self, other)
        a = self._np
        b: Any = other
        if b and a.dtype is _FLOAT64 and (b := _constants.get(b)) is None:
            b = _constant(other)
        result = _new(*ARRAY)
        result._np = direct(b, a)
        result._view = result._base = None
        result._extent = extent
        return result

    return method


def _reflected_of_scalar(
    name: str, on_host: _Binary, of_array: _Binary, reflection: str
) -> _Binary:
    def method(self: Scalar, other: Any) -> Any:
        if type(other) is Array:
            # Python asks the subclass first.
            return of_array(other, self)
        a = self._np
        if (
            (type(other) is not float and type(other) is not int)
            or a is None
            or settings.small <= 1
        ):
            return _reflected_unlike(name, on_host, reflection, self, other)
        result = _new(*SCALAR)
        result._np = on_host(other, a)
        result._view = result._base = None
        return result

    return method


def _reflected_unlike(name: str, on_host: _Binary, reflection: str, x: Array, other: Any) -> Any:
    a = x._np
    if a is None or type(other) not in PYTHON_NUMBERS or a.size >= settings.small:
        return operators.binary(name, on_host, other, x)
    # Not `on_host`: Python's complex would take a float64 for a float, and answer itself.
    return wrap(getattr(a, reflection)(other))


def _in_place(name: str, update: _Binary) -> _Binary:
    # NumPy would find a negative exponent in an array only after writing the powers before it.
    takes_arrays = name != "power"

    def method(self: Array, other: Any) -> Any:
        a, kind = self._np, type(other)
        if a is None or a.size >= settings.small:
            return operators.in_place(name, self, other)
        if (kind is Array and takes_arrays) or kind is Scalar:
            b = other._np
        elif kind in NUMBERS:
            b = other
        else:
            b = small_operand(a, other) if takes_arrays else None
        if b is None:
            return operators.in_place(name, self, other)
        view = (self if self._base is None else self._base)._view
        if view is not None and view.storage.readers:
            self._before_small_write()
        update(a, b)
        return self

    return method


def _install() -> None:
    for stem, name in _UNARY.items():
        setattr(Array, f"__{stem}__", _unary(name))
        setattr(Scalar, f"__{stem}__", _unary_of_scalar(name, getattr(operator, stem)))
    for stem, name in (_COMPARISONS | _ARITHMETIC).items():
        special, reflection, update = (f"__{prefix}{stem}__" for prefix in ("", "r", "i"))
        forward = getattr(operator, special)
        # NumPy's other operators do no more than call the ufunc.
        direct = forward if stem in ("eq", "ne", "pow") else getattr(np, name)
        setattr(Array, special, of_array := _binary(name, forward, direct))
        setattr(Scalar, special, _binary_of_scalar(name, forward))
        if stem in _ARITHMETIC:
            setattr(Array, reflection, _reflected(name, forward, direct, reflection))
            setattr(Scalar, reflection, _reflected_of_scalar(name, forward, of_array, reflection))
            setattr(Array, update, _in_place(name, getattr(operator, update)))
            # Like a NumPy scalar, ours is not updated in place: `s += 1` rebinds the name.
            setattr(Scalar, update, getattr(Scalar, special))


_install()
