"""Python's operators and NumPy's ufunc protocol, when the short path has not answered."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api import (
    generalized,
    hosted,
    products,
    recipes,
    special,
    ufunc_methods,
    updates,
    values,
)
from karray.api.arrays import NUMBERS, Array, Scalar, wrap
from karray.api.ufuncs import UFUNCS, Ufunc
from karray.settings import settings

# NumPy's `**` has exact paths for these Python exponents, in every inexact dtype.
_POWERS = {(int, 2): "square", (int, -1): "reciprocal", (float, 0.5): "sqrt"}
_EQUALITIES = {"equal": operator.eq, "not_equal": operator.ne}
_OPERANDS = NUMBERS | {Array, Scalar, np.ndarray}
_FLOATS = frozenset({np.float32, np.float64})
_CALLS = {each._numpy: each.__call__ for each in UFUNCS.values()}
_OF_SCALARS: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
}


def _defers_to(other: Any) -> bool:
    if type(other) in NUMBERS or isinstance(other, Array):
        return False
    if values.is_foreign(other):
        # Libraries such as pandas know their operators' operands better than their ufuncs' ones.
        return type(other).__array_ufunc__ is None or hasattr(other, "__radd__")
    return getattr(other, "__array_priority__", 0.0) > Array.__array_priority__


def _repeats(a: Any, b: Any) -> bool:
    """Whether a product is Python's repetition of a sequence, as in `[0] * x.max()`."""
    count, other = (a, b) if type(a) is Scalar else (b, a)
    return type(count) is Scalar and isinstance(other, list | tuple | str | bytes)


def _exact_power(a: Any, b: Any) -> str | None:
    """The ufunc of one operand that `a ** b` calls instead of `power`, if any."""
    exact = _POWERS.get((type(b), b)) if type(b) in (int, float) and type(a) is Array else None
    return exact if exact == "square" or (exact and a.dtype.kind in "fc") else None


def unary(name: str, x: Array) -> Any:
    return UFUNCS[name](x)


def binary(name: str, a: Any, b: Any) -> Any:
    exact = name == "power" and _exact_power(a, b)
    result = recipes.recorded(exact, a) if exact else recipes.recorded(name, a, b)
    if result is not None:
        return result
    if _defers_to(b) or (name == "multiply" and _repeats(a, b)):
        return NotImplemented
    if name in _EQUALITIES and not values.is_foreign(b):
        try:
            b = values.numeric(b)
        except values.NoKernel as missing:
            # The ufunc refuses text and dates, but the operator finds them unequal to any number.
            return hosted.fall_back(_EQUALITIES[name], str(missing), (a, b), {}, name=name)
    return UFUNCS[exact](a) if exact else UFUNCS[name](a, b)


def in_place(name: str, target: Array, other: Any) -> Any:
    if name == "power" and (exact := _exact_power(target, other)):
        return UFUNCS[exact](target, out=target)
    if recipes.stored(name, target, target, other):
        return target
    return UFUNCS[name](target, other, out=target)


def divmod(a: Any, b: Any) -> Any:
    if small := values.small_operands((a, b)):
        return tuple(map(wrap, np.divmod(*small)))
    return NotImplemented if _defers_to(b) else UFUNCS["divmod"](a, b)


def reflected_divmod(b: Array, a: Any) -> Any:
    return divmod(a, b)


def matmul(a: Any, b: Any) -> Any:
    return NotImplemented if _defers_to(b) else products.matmul(a, b)


def matmul_in_place(a: Array, b: Any) -> Any:
    if not a.shape or np.ndim(b) < 2:
        raise ValueError("`a @= b` needs at least one axis in a, and at least two in b")
    return products.matmul(a, b, out=a)


def _method(ufunc: Ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method == "at":
        return updates.at(ufunc, *inputs)
    if method == "outer":
        return ufunc_methods.outer(ufunc, *inputs, **kwargs)
    # Operands that were given by name come both ways.
    options = {k: v for k, v in kwargs.items() if k not in ("array", "indices")}
    options["out"] = kwargs.get("out", (None,))[0]
    return getattr(ufunc_methods, method)(ufunc._numpy, *inputs, **options)


def array_ufunc(_: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if method == "__call__" and not kwargs and (call := _CALLS.get(ufunc)):
        first, last = inputs[0], inputs[-1]
        if type(last) is Scalar and type(first) in _FLOATS and ufunc in _OF_SCALARS:
            # NumPy sends `float64(2) * x[0]` here, but its operator is far quicker than its ufunc.
            if last._np is not None and settings.small > 1:
                return wrap(_OF_SCALARS[ufunc](first, last._np))
        elif type(first) in _OPERANDS and type(last) in _OPERANDS:
            return call(*inputs)
    ours = UFUNCS.get(ufunc.__name__)
    ours = ours if ours and ours._numpy is ufunc else None
    called = method == "__call__"
    if any(map(values.is_foreign, (*inputs, *kwargs.get("out", ()), kwargs.get("where")))):
        return NotImplemented
    if "where" in kwargs:
        # NumPy does not pass on `out=None`, which says that unset results are meant.
        kwargs.setdefault("out", (None,) * ufunc.nout)
    if called and (kernel := ours or special.counterpart(ufunc) or generalized.OURS.get(ufunc)):
        return kernel(*inputs, **kwargs)
    try:
        if ours:
            return _method(ours, method, inputs, kwargs)
        reason = "no kernel"
    except values.NoKernel as missing:
        reason = str(missing)
    name = ufunc.__name__ if called else f"{ufunc.__name__}.{method}"
    written = inputs[0] if method == "at" else None
    function = getattr(ufunc, method)
    return hosted.fall_back(function, reason, inputs, kwargs, written=written, name=name)
