"""Python's operators and NumPy's ufunc protocol, when the short path has not answered."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api import cumulative, hosted, statistics, values
from karray.api.arrays import NUMBERS, Array
from karray.api.ufuncs import UFUNCS

_METHODS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): statistics.sum,
    (np.multiply, "reduce"): statistics.prod,
    (np.minimum, "reduce"): statistics.min,
    (np.maximum, "reduce"): statistics.max,
    (np.logical_or, "reduce"): statistics.any,
    (np.logical_and, "reduce"): statistics.all,
    (np.add, "accumulate"): cumulative.cumsum,
    (np.multiply, "accumulate"): cumulative.cumprod,
}
# NumPy's `**` has exact paths for these Python exponents, in every inexact dtype.
_POWERS = {(int, 2): "square", (int, -1): "reciprocal", (float, 0.5): "sqrt"}


def _defers_to(other: Any) -> bool:
    if type(other) in NUMBERS or isinstance(other, Array):
        return False
    if values.is_foreign(other):
        return True
    return getattr(other, "__array_priority__", 0.0) > Array.__array_priority__


def _resolved(name: str, a: Any, b: Any) -> tuple[Any, ...]:
    """The ufunc that an operator calls, and its operands."""
    if name == "power" and type(b) in (int, float) and type(a) is Array:
        exact = _POWERS.get((type(b), b))
        if exact == "square" or (exact and a.dtype.kind in "fc"):
            return UFUNCS[exact], a
    return UFUNCS[name], a, b


def binary(name: str, on_host: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if _defers_to(b):
        return NotImplemented
    if name in ("equal", "not_equal") and isinstance(b, str | bytes):
        # The ufunc refuses text, but the operator finds it unequal to every number.
        return hosted.fall_back(on_host, "the operand is text", (a, b), {}, name=name)
    ufunc, *operands = _resolved(name, a, b)
    return ufunc(*operands)


def in_place(name: str, target: Array, other: Any) -> Any:
    ufunc, *operands = _resolved(name, target, other)
    return ufunc(*operands, out=target)


def array_ufunc(_: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if any(map(values.is_foreign, (*inputs, *kwargs.get("out", ())))):
        return NotImplemented
    ours = UFUNCS.get(ufunc.__name__)
    if method == "__call__" and ours is not None and ours._numpy is ufunc:
        return ours(*inputs, **kwargs)
    function = _METHODS.get((ufunc, method))
    if function and np.ndim(inputs[0]) and {"axis", "keepdims"}.issuperset(kwargs):
        return function(*inputs, **{"axis": 0, **kwargs})
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    written = inputs[0] if method == "at" else None
    function = getattr(ufunc, method)
    return hosted.fall_back(function, "no kernel", inputs, kwargs, written=written, name=name)
