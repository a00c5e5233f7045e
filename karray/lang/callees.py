"""What Python's, `math`'s and NumPy's functions mean when a kernel calls them on its values."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.calls import TRANSLATIONS, WIDE_MATH, callee
from karray.lang.control import Range
from karray.lang.convert import cast
from karray.lang.errors import KernelError
from karray.lang.expressions import python_bool
from karray.lang.math import gamma, gaussian
from karray.lang.math.common import library
from karray.lang.symbol import (
    Symbol,
    as_weak_as,
    common_dtype,
    example_of,
    is_weak,
    make_complex,
    weakened,
)
from karray.lang.table import OPERATIONS

_Function = Callable[..., Any]


def _inexact(x: Any) -> Any:
    """`math` works on Python's floats, but leaves float32 as it is unless told otherwise."""
    if not isinstance(x, Symbol):
        return complex(x) if isinstance(x, complex | np.complexfloating) else float(x)
    if x.dtype.char in "efF" and not WIDE_MATH.get():
        return x
    return weakened(cast(x, np.promote_types(x.dtype, ir.FLOAT64)), x)


def _of_reals(operation: _Function) -> _Function:
    def call(*values: Any) -> Any:
        if common_dtype(*values).kind == "c":
            raise KernelError("`math` takes real numbers; use `cmath` or NumPy's function")
        return operation(*map(_inexact, values))

    return call


def _of_integers(operation: _Function, neutral: int) -> _Function:
    def call(*values: Any) -> Any:
        if common_dtype(*values).kind not in "biu":
            raise KernelError("this takes integers of which one type holds all; convert them")
        wide = (_to_python(ir.INT64)(x) if isinstance(x, Symbol) else int(x) for x in values)
        return functools.reduce(operation, wide, neutral)

    return call


def _predicate(operation: _Function) -> _Function:
    return lambda x: python_bool(operation(x))


def _in_one_type(definition: _Function) -> _Function:
    def call(*values: Any) -> Symbol:
        dtype = common_dtype(*values)
        computed = np.promote_types(dtype, ir.FLOAT32)
        return as_weak_as(cast(definition(*(cast(x, computed) for x in values)), dtype), *values)

    return _of_reals(call)


def _to_python(dtype: ir.DType, before: str = "positive") -> _Function:
    """The result is weakly typed, as Python's own number would be."""

    def convert(x: Symbol) -> Symbol:
        whole = x.dtype.kind in "biu"
        if x.dtype.kind == "c":
            raise KernelError("this needs a real number; take `.real` or `abs()` first")
        if x.dtype == ir.UINT64 and dtype == ir.INT64:
            # No other type holds it.
            return x
        return weakened(cast(x if whole else OPERATIONS[before](x), dtype), x)

    return convert


def _round(x: Symbol, digits: int | None = None) -> Symbol:
    if digits is not None:
        raise KernelError("a kernel cannot round to decimals; scale the value and round that")
    rounded: Symbol = _to_python(ir.INT64, "rint")(x)
    return rounded


def _log(x: Any, *base: Any) -> Symbol:
    logarithms = [OPERATIONS["log"](_inexact(value)) for value in (x, *base)]
    return functools.reduce(OPERATIONS["divide"], logarithms)


def _complex(*given: Any) -> Symbol:
    parts = [_inexact(x) for x in given]
    dtype = np.promote_types(common_dtype(*parts), "f4")
    if len(parts) == 1:
        return as_weak_as(cast(parts[0], np.promote_types(dtype, "c8")), *parts)
    if dtype.kind == "c":
        raise KernelError("complex(real, imag) takes real numbers in a kernel; write a + 1j * b")
    return as_weak_as(make_complex(*(cast(x, dtype) for x in parts)), *parts)


def _ldexp(x: Any, shift: Any) -> Symbol:
    x = _inexact(x)
    scaled = OPERATIONS["ldexp"](x, shift)
    return weakened(scaled, x, shift) if is_weak(x) else scaled


def _phase(z: Any) -> Symbol:
    z = _complex(z)
    return OPERATIONS["arctan2"](z.imag, z.real)


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    # A captured class is a copy.
    return isinstance(example_of(value), getattr(kinds, "$original", kinds))


def _constant_array(make: _Function) -> _Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if _has_symbol(args):
            raise KernelError("a kernel cannot make a NumPy array of its values; use a tuple")
        array = np.array(make(*args, **kwargs))
        array.flags.writeable = False
        return array

    return call


def _extreme(beats: str) -> _Function:
    """As in Python, a later value wins only if it compares better, so NaN is not special."""

    def better(a: Any, b: Any) -> Any:
        return OPERATIONS["where"](OPERATIONS[beats](b, a), b, a)

    return lambda *values: functools.reduce(better, values if len(values) > 1 else values[0])


def _all_or_any(operation: str, empty: bool) -> _Function:
    combine: _Function = OPERATIONS[operation]
    return lambda values: python_bool(functools.reduce(combine, values, empty))


def _math_functions() -> dict[Any, _Function]:
    renamed = {name.replace("arc", "a"): name for name in OPERATIONS}
    # `math.remainder` rounds its quotient to the nearest, unlike NumPy's.
    renamed |= {"pow": "power", "fabs": "absolute", "remainder": ""}
    table: dict[Any, _Function] = {}
    for name, own in renamed.items():
        if own and hasattr(math, name):
            table[getattr(math, name)] = _of_reals(OPERATIONS[own])
        if own and hasattr(cmath, name):
            table[getattr(cmath, name)] = lambda z, own=own: OPERATIONS[own](_complex(z))
    for name in ("gcd", "lcm"):
        table[getattr(math, name)] = _of_integers(OPERATIONS[name], int(name == "lcm"))
    for name in ("isnan", "isinf", "isfinite"):
        for test in (getattr(math, name), getattr(cmath, name)):
            table[test] = _predicate(table[test])
    for name in ("floor", "ceil", "trunc"):
        table[getattr(math, name)] = _to_python(ir.INT64, name)
    return table | {
        math.log: _log,
        math.hypot: _of_reals(
            lambda x, *rest: functools.reduce(OPERATIONS["hypot"], rest or (0,), x)
        ),
        cmath.phase: _phase,
        cmath.polar: lambda z: (abs(_complex(z)), _phase(z)),
        math.erf: _in_one_type(gaussian.erf),
        math.erfc: _in_one_type(gaussian.erfc),
        math.lgamma: _in_one_type(gamma.lgamma),
        math.gamma: _in_one_type(library("tgamma")),
        math.ldexp: _ldexp,
        math.degrees: lambda x: _inexact(x) * (180 / math.pi),
        math.radians: lambda x: _inexact(x) * (math.pi / 180),
    }


_SYMBOLIC: dict[Any, _Function] = {
    **_math_functions(),
    **{np.dtype(c).type: functools.partial(cast, dtype=np.dtype(c)) for c in "?bhilqBHILQefdFD"},
    min: _extreme("less"),
    max: _extreme("greater"),
    all: _all_or_any("logical_and", True),
    any: _all_or_any("logical_or", False),
    range: lambda *bounds: Range(0, *bounds) if len(bounds) == 1 else Range(*bounds),
    bool: python_bool,
    int: _to_python(ir.INT64),
    float: _to_python(ir.FLOAT64),
    complex: _complex,
    round: _round,
    np.where: lambda *values: cast(picked := OPERATIONS["where"](*values), picked.dtype),
    np.clip: lambda x, low, high: OPERATIONS["minimum"](OPERATIONS["maximum"](x, low), high),
    np.real: lambda z: z.real,
    np.imag: lambda z: z.imag,
}


def _has_symbol(value: Any) -> bool:
    return isinstance(value, Symbol) or (
        isinstance(value, tuple | list) and any(map(_has_symbol, value))
    )


def _translate(original: _Function, symbolic: _Function) -> _Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(tuple(x) if hasattr(x, "__next__") else x for x in args)
        return (symbolic if _has_symbol(args) else original)(*args, **kwargs)

    return call


def _length(value: Any) -> Any:
    """`len` insists on a Python integer, which an array's extent is not."""
    return value.__len__() if hasattr(value, "__len__") else len(value)


TRANSLATIONS.update({id(old): _translate(old, new) for old, new in _SYMBOLIC.items()})
TRANSLATIONS.update({id(make): _constant_array(make) for make in (np.array, np.asarray, np.arange)})
TRANSLATIONS[id(len)] = _length
TRANSLATIONS[id(isinstance)] = _is_instance
TRANSLATIONS[id(type)] = lambda x: getattr(type(example_of(x)), "$original", type(example_of(x)))
TRANSLATIONS[id(reversed)] = lambda x: x.__reversed__() if type(x) is Range else reversed(x)
TRANSLATIONS[id(map)] = lambda f, *columns: map(callee(f), *columns)
TRANSLATIONS[id(functools.reduce)] = lambda f, *rest: functools.reduce(callee(f), *rest)
