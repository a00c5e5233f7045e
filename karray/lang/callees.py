"""What Python's, `math`'s and NumPy's functions mean when a kernel calls them on its values."""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.control import Range
from karray.lang.convert import cast
from karray.lang.errors import KernelError
from karray.lang.frontend import TRANSLATIONS
from karray.lang.math import real
from karray.lang.math.common import library
from karray.lang.symbol import Symbol, common_dtype, make_complex, weakened
from karray.lang.table import OPERATIONS

_Function = Callable[..., Any]


def _inexact(x: Any) -> Any:
    """`math` takes integers as float64. Unlike Python, it leaves float32 as it is."""
    if not isinstance(x, Symbol):
        return x if isinstance(x, complex) else float(x)
    if x.dtype.kind in "fc":
        return x
    return weakened(cast(x, ir.FLOAT64), x) if x.weak is not None else cast(x, ir.FLOAT64)


def _of_reals(operation: _Function) -> _Function:
    return lambda *values: operation(*map(_inexact, values))


def _in_one_type(definition: _Function) -> _Function:
    def call(*values: Any) -> Symbol:
        dtype = common_dtype(*map(_inexact, values))
        computed = np.promote_types(dtype, ir.FLOAT32)
        return cast(definition(*(cast(x, computed) for x in values)), dtype)

    return call


def _to_python(dtype: ir.DType, before: str = "positive") -> _Function:
    """The result is weakly typed, as Python's own number would be."""

    def convert(x: Symbol) -> Symbol:
        whole = x.dtype.kind in "biu"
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


def _complex(x: Any, y: Any = None) -> Symbol:
    dtype = np.promote_types(common_dtype(_inexact(x), _inexact(0 if y is None else y)), "f4")
    if y is None:
        return cast(x, np.promote_types(dtype, "c8"))
    return make_complex(cast(x, dtype), cast(y, dtype))


def _extreme(beats: str) -> _Function:
    """As in Python, a later value wins only if it compares better, so NaN is not special."""

    def better(a: Any, b: Any) -> Any:
        return OPERATIONS["where"](OPERATIONS[beats](b, a), b, a)

    return lambda *values: functools.reduce(better, values if len(values) > 1 else values[0])


def _all_or_any(operation: str, empty: bool) -> _Function:
    combine: _Function = OPERATIONS[operation]
    return lambda values: functools.reduce(combine, values, empty)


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
    for name in ("erf", "erfc", "lgamma", "cbrt", "exp2"):
        table[getattr(math, name)] = _in_one_type(library(name))
    for name in ("floor", "ceil", "trunc"):
        table[getattr(math, name)] = _to_python(ir.INT64, name)
    return table | {
        math.log: _log,
        math.gamma: _in_one_type(library("tgamma")),
        math.fmod: _in_one_type(real.fmod),
        math.degrees: lambda x: x * (180 / math.pi),
        math.radians: lambda x: x * (math.pi / 180),
    }


_SYMBOLIC: dict[Any, _Function] = {
    **_math_functions(),
    **{np.dtype(c).type: functools.partial(cast, dtype=np.dtype(c)) for c in "?bhilqBHILQefdFD"},
    min: _extreme("less"),
    max: _extreme("greater"),
    all: _all_or_any("logical_and", True),
    any: _all_or_any("logical_or", False),
    range: lambda *bounds: Range(0, *bounds) if len(bounds) == 1 else Range(*bounds),
    bool: functools.partial(cast, dtype=ir.BOOL),
    int: _to_python(ir.INT64),
    float: _to_python(ir.FLOAT64),
    complex: _complex,
    round: _round,
    np.where: OPERATIONS["where"],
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
TRANSLATIONS[id(len)] = _length
