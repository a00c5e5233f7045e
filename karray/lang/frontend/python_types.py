"""The type that a number has in Python, which in a vectorized function may depend on the path."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.ir.trees import map_leaves
from karray.lang.values import control, watch
from karray.lang.values.convert import cast
from karray.lang.values.narrowing import bounded, bounds_of, fitted
from karray.lang.values.symbol import (
    Actual,
    Symbol,
    common_dtype,
    is_integer,
    is_python,
    is_vague,
    is_weak,
    weakened,
)


def as_python(x: Any) -> Any:
    """The Python number that a scalar's `item` gives."""
    if not isinstance(x, Symbol):
        return x.item() if isinstance(x, np.generic) else x
    if x.dtype.kind in "iu":
        return weakened(fitted(x, ir.INT64, watch.OVERFLOW), x)
    wide = x.dtype if x.dtype.kind == "b" else np.promote_types(x.dtype, ir.FLOAT64)
    return _whole_as(weakened(cast(x, wide), x), x)


def standing_for_python(x: Symbol) -> Symbol:
    """As `as_python`, but `x` keeps its type until an operator needs the wider one."""
    number = Symbol(x.dtype, *x.parts)
    number.actual = Actual(True, False)
    return number


def _whole_as(new: Symbol, old: Symbol) -> Symbol:
    if old.actual and old.actual.is_integer is not False:
        new.actual = Actual(False, old.actual.is_integer)
        bounded(new, bounds_of(old))
    return new


def as_numpy(x: Symbol) -> Symbol:
    return _whole_as(Symbol(x.dtype, *x.parts), x)


def _typed_like(x: Symbol, value: Symbol) -> Symbol:
    return weakened(value) if is_weak(x) else value


def _as_integer(x: Symbol) -> Symbol:
    low, high = bounds_of(x)
    whole = cast(low, ir.INT64) if low == high else bounded(cast(x, ir.INT64), (low, high))
    return _typed_like(x, whole)


def as_float(x: Symbol) -> Symbol:
    return _typed_like(x, cast(x, x.dtype))


def by_actual_type(function: Callable[..., Any], *operands: Any, promotes: bool = True) -> Any:
    """Call `function` on operands of one type each, branching on those that have several.

    If it `promotes` them to a common type, fewer branches will do.
    """
    result = _branching(function, operands, promotes)
    return map_leaves(_vague, result) if any(map(is_vague, operands)) else result


def _vague(x: Any) -> Any:
    if not isinstance(x, Symbol) or x.dtype == ir.BOOL:
        return x
    vague = Symbol(x.dtype, *x.parts)
    vague.weak, vague.actual = x.weak, (x.actual or Actual(False, False))._replace(is_vague=True)
    return vague


def _branching(function: Callable[..., Any], operands: tuple[Any, ...], promotes: bool) -> Any:
    place = next((n for n, x in enumerate(operands) if isinstance(x, Symbol) and x.actual), None)
    if place is None:
        return function(*operands)
    x = operands[place]

    def taking(convert: Callable[[Symbol], Symbol]) -> Callable[[], Any]:
        before, after = operands[:place], operands[place + 1 :]
        return lambda: _branching(function, (*before, convert(x), *after), promotes)

    # Beside these, all of its types give the same result, which is so in most sums.
    others = [y for y in operands if promotes and is_integer(y) is False]
    floats = [y for y in others if common_dtype(y).char in "dD"]
    if x.dtype == ir.FLOAT64 and any(is_python(y) is False for y in floats):
        return taking(as_float)()
    if x.actual.is_python is not False:
        return control.choose(x.actual.is_python, taking(as_python), taking(as_numpy))
    if floats and is_weak(x):
        return taking(as_float)()
    return control.choose(x.actual.is_integer, taking(_as_integer), taking(as_float))


def from_numba(call: Callable[..., Any], *args: Any) -> Any:
    """Numba compiles for each type of its arguments, and gives Python's numbers to Python."""

    def boxed(x: Any) -> Any:
        unsigned = isinstance(x, Symbol) and x.dtype == ir.UINT64
        return standing_for_python(x) if unsigned else as_python(x)

    return by_actual_type(lambda *values: map_leaves(boxed, call(*values)), *args, promotes=False)
