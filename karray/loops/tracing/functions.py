"""The built-in, `math` and NumPy functions that a compiled loop can call, by name."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.frontend import expressions
from karray.lang.ops.table import OPERATIONS
from karray.lang.values import control, watch
from karray.lang.values.convert import cast
from karray.lang.values.narrowing import EXACT_IN_FLOAT64, fitted, require_within
from karray.lang.values.symbol import (
    NUMBER_TYPES,
    Symbol,
    common_dtype,
    is_python,
    make_complex,
    weakened,
)
from karray.lang.vectorize import python_numbers
from karray.loops import known, routines
from karray.loops.computing import calls, composed, creation, elementwise, reductions, scalars
from karray.loops.computing.machine import natively
from karray.loops.tracing import operations, sequences
from karray.loops.tracing.operations import on_numbers, operate

_Function = Callable[..., Any]

# Python passes these straight to the C library, and raises only where a result is not finite.
_OF_LIBM = {"sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"}
_OF_LIBM |= {"atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "erf", "erfc", "cbrt"}
_OF_TWO = {"atan2", "pow"}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "int": "trunc", "round": "rint"}
_CONVERSIONS = {"int", "float", "complex", "round"}
_TESTS = {"isnan", "isinf", "isfinite"}


def _as_float(x: Any) -> Symbol:
    return cast(x, ir.FLOAT64)


def _rounded(name: str, x: Any) -> Symbol:
    if common_dtype(x).kind == "f":
        return fitted(OPERATIONS[_ROUNDINGS[name]](_as_float(x)), ir.INT64)
    if name in ("floor", "ceil") and not is_python(x):
        # For NumPy's integers, these functions convert to a float first.
        require_within(x, EXACT_IN_FLOAT64, watch.INEXACT)
    return fitted(x, ir.INT64, watch.OVERFLOW)


def _inlined(name: str, *numbers: Any) -> Symbol | None:
    """A function of real numbers as inline code, or None if it needs a call into Python."""
    x, is_unary = numbers[0], len(numbers) == 1
    if is_unary and name in _ROUNDINGS:
        return _rounded(name, x)
    if is_unary and (name in _TESTS or name == "fabs"):
        return OPERATIONS[name](_as_float(x))
    if name == "sqrt":
        watch.notice(_as_float(x) < 0, watch.DOMAIN)
        return OPERATIONS[name](_as_float(x))
    if name in (_OF_LIBM if is_unary else _OF_TWO):
        return scalars.require_finite(calls.libm(name, *map(_as_float, numbers)))
    if name == "float":
        return _as_float(x)
    if name == "complex" and not is_unary:
        return make_complex(*map(_as_float, numbers))
    if name == "copysign":
        return OPERATIONS[name](*map(_as_float, numbers))
    if name == "gcd" and len(numbers) == 2:
        whole = [weakened(cast(scalars.as_index(n), ir.INT64)) for n in numbers]
        result: Symbol = python_numbers.operate(name, *whole)
        return result
    return None


def _of_numbers(name: str, *numbers: Any) -> Any:
    """Apply a function of `math` or `cmath`, or a built-in conversion such as `int`."""
    module, _, own = name.partition(".")
    if not any(isinstance(x, Symbol) for x in numbers) and own in _CONVERSIONS:
        return routines.named(name)(*numbers)
    calls.rehearsed(name, *numbers)
    is_real = module != "cmath" and all(common_dtype(x).kind != "c" for x in numbers)
    inlined = _inlined(own, *numbers) if is_real else None
    return calls.through_python(name, *numbers) if inlined is None else weakened(inlined)


def _numeric(function: _Function, name: str) -> _Function:
    def call(*numbers: Any) -> Any:
        if name == "builtins.float" and list(map(type, numbers)) == [str]:
            return float(*numbers)
        if not (numbers and all(map(control.is_number, numbers))):
            raise KernelError(f"it gives {name} something else than numbers")
        return on_numbers(functools.partial(function, name), *numbers)

    return call


def _as_scalar(name: str, x: Any) -> Symbol:
    """Call a NumPy scalar type. It wraps NumPy's integers, but refuses Python's that do not fit."""
    dtype = np.dtype(routines.named(name))
    calls.rehearsed(name, x)
    is_wrapped = not is_python(x) and common_dtype(x).kind in "biu" and dtype.kind in "iu"
    return cast(x, dtype) if is_wrapped else scalars.converted(x, dtype)


def _ufunc(ufunc: np.ufunc, *given: Any, out: Any = None) -> Any:
    operands, outs = given[: ufunc.nin], [*given[ufunc.nin :], *[out] * (out is not None)]
    if all(map(control.is_number, operands)) and not outs:
        return on_numbers(functools.partial(elementwise.apply, ufunc), *operands)
    with watch.suspended():
        operands = tuple(x if control.is_number(x) else creation.as_array(x) for x in operands)
        result = elementwise.apply(ufunc, *operands)
        return elementwise.deliver(result, *outs) if outs else result


def extreme(beats: str, *values: Any) -> Any:
    """Python's `min` or `max`. A later value wins only if it compares better, even with NaNs."""
    best, *others = values
    for value in others:
        if not (control.is_number(best) and control.is_number(value)):
            raise KernelError("it takes the least or the greatest of something else than numbers")
        wins = control.truth(operate(beats, value, best))
        best = control.pick(wins, value, best) if isinstance(wins, Symbol) else (best, value)[wins]
    return best


_BUILTINS: dict[str, _Function] = {
    "range": sequences.make_range,
    "zip": sequences.make_zip,
    "enumerate": sequences.make_enumerate,
    "reversed": sequences.make_reversed,
    "len": operations.length_of,
    "bool": expressions.python_bool,
    "abs": functools.partial(operate, "abs"),
    "pow": lambda base, exponent: operate("pow", base, exponent),
    "divmod": lambda a, b: (operate("floordiv", a, b), operate("mod", a, b)),
}
_OF_ARRAYS = creation.FUNCTIONS | reductions.FUNCTIONS | composed.FUNCTIONS


def named(name: str) -> _Function:
    module, _, own = name.partition(".")
    if module == "builtins" and own in _BUILTINS:
        return _BUILTINS[own]
    if module in ("math", "cmath") or (module == "builtins" and own in _CONVERSIONS):
        return _numeric(_of_numbers, name)
    if module == "numpy" and own in _OF_ARRAYS:
        return natively(_OF_ARRAYS[own])
    if name.startswith(known.SCIPYS) and known.can_be_called(name):
        if known.scipy_warns():
            raise KernelError("SciPy's special functions are set to warn")
        return functools.partial(_ufunc, routines.named(name))
    found = vars(np).get(own) if module == "numpy" else None
    if isinstance(found, np.ufunc):
        return functools.partial(_ufunc, found)
    if isinstance(found, type) and found in NUMBER_TYPES:
        return _numeric(_as_scalar, name)
    raise KernelError(f"it calls {name.removeprefix('builtins.')}")
