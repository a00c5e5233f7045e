"""Python's operators and NumPy's ufunc protocol, where the call cache has no action."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import core, scalars, subscripting, values
from karray.api.base.arrays import NUMBERS, Array, Ours, Scalar, wrap
from karray.api.base.call_cache import Action
from karray.api.host import mirroring, overrides
from karray.api.indexing import ufunc_at
from karray.api.linalg import gufuncs, products
from karray.api.math import special
from karray.api.statistics import ufunc_methods
from karray.api.ufunc import actions
from karray.api.ufunc.ufuncs import UFUNCS, Ufunc
from karray.backends.base import NoFloat64Error
from karray.dispatch.graph.storage import View
from karray.lang.ops.table import OPERATIONS
from karray.settings import settings

# NumPy's `**` has exact paths for these Python exponents, in every inexact dtype.
_POWERS = {(int, 2): "square", (int, -1): "reciprocal", (float, 0.5): "sqrt"}
_EQUALITIES = ("equal", "not_equal")
_OPERANDS = NUMBERS | {Array, Scalar, np.ndarray}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "divmod": builtins.divmod,
    "power": operator.pow,
    "matmul": operator.matmul,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


def _unless_deferring(name: str, compute: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """An operator's result, from the other operand's own method where NumPy would call that."""
    other = b if isinstance(a, Ours) else a
    if type(other) in _OPERANDS:
        return compute(a, b)
    if getattr(type(other), overrides.UFUNCS, True) is None:
        return NotImplemented
    if overrides.outranks(other) or (isinstance(other, np.ndarray) and values.has_own_rules(other)):
        return overrides.with_numpys(_OPERATORS[name], (a, b), {})
    return compute(a, b)


def _repeats(a: Any, b: Any) -> bool:
    """Whether a product is Python's repetition of a sequence, as in `[0] * x.max()`."""
    count, other = (a, b) if type(a) is Scalar else (b, a)
    return type(count) is Scalar and isinstance(other, list | tuple | str | bytes)


def _exact_power(a: Any, b: Any) -> str | None:
    """The ufunc of one operand that `a ** b` calls instead of `power`, if any."""
    is_array = type(a) is Array or (isinstance(a, View) and bool(a.shape))
    exact = _POWERS.get((type(b), b)) if type(b) in (int, float) and is_array else None
    return exact if exact == "square" or (exact and a.dtype.kind in "fc") else None


def _action(name: str, *operands: Any) -> Action | None:
    if name == "power" and (exact := _exact_power(*operands)):
        return actions.elementwise(OPERATIONS[exact], operands[0])
    return actions.elementwise(OPERATIONS[name], *operands)


def connect() -> None:
    """Give the operators of `core` their general functions."""
    for call, name in core.OPERATORS.items():
        call.resolve = functools.partial(_action, name)
        call.general = functools.partial(_binary, name) if call.arity == 2 else UFUNCS[name]
    subscripting.ASSIGNMENT.resolve = actions.assignment


def _binary(name: str, a: Any, b: Any) -> Any:
    exact = name == "power" and _exact_power(a, b)
    if name == "multiply" and _repeats(a, b):
        return NotImplemented
    if name in _EQUALITIES:
        return _unless_deferring(name, functools.partial(_compared, name), a, b)
    return UFUNCS[exact](a) if exact else _unless_deferring(name, UFUNCS[name], a, b)


def _compared(name: str, a: Any, b: Any) -> Any:
    if not overrides.claimants(overrides.UFUNCS, (a, b), {}):
        try:
            b = values.numeric(b)
        except values.NoKernel as missing:
            # The ufunc refuses text and dates, but the operator finds them unequal to any number.
            return mirroring.fall_back(_OPERATORS[name], str(missing), (a, b), {}, name=name)
    return UFUNCS[name](a, b)


def in_place(name: str, target: Array, other: Any) -> Any:
    if name == "power" and (exact := _exact_power(target, other)):
        return UFUNCS[exact](target, out=target)
    return NotImplemented if overrides.outranks(other) else UFUNCS[name](target, other, out=target)


def divmod(a: Any, b: Any) -> Any:
    if small := values.small_operands((a, b)):
        return scalars.handed(tuple(map(wrap, np.divmod(*small))), (a, b))
    return _unless_deferring("divmod", UFUNCS["divmod"], a, b)


def reflected_divmod(b: Array, a: Any) -> Any:
    return divmod(a, b)


def matmul(a: Any, b: Any) -> Any:
    return _unless_deferring("matmul", products.matmul, a, b)


def matmul_in_place(a: Array, b: Any) -> Any:
    if overrides.outranks(b):
        return NotImplemented
    if not a.shape or np.ndim(b) < 2:
        raise ValueError("`a @= b` needs at least one axis in a, and at least two in b")
    return products.matmul(a, b, out=a)


def _method(ufunc: Ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method == "at":
        return ufunc_at.at(ufunc, *inputs)
    if method == "outer":
        return ufunc_methods.outer(ufunc, *inputs, **kwargs)
    # NumPy passes operands that were given by name both as inputs and as keywords.
    options = {k: v for k, v in kwargs.items() if k not in ("array", "indices")}
    options["out"] = kwargs.get("out", (None,))[0]
    return getattr(ufunc_methods, method)(ufunc._numpy, *inputs, **options)


def _is_small(inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether SciPy computes a call of its own ufunc, as NumPy computes a small call of its."""
    operands = [*inputs, *kwargs.get("out", ()), kwargs.get("where", True)]
    shapes = [x.shape if isinstance(x, Ours) else np.shape(x) for x in operands]
    size = math.prod(np.broadcast_shapes(*shapes))
    return values.is_small(values.common_device(operands), size) and not settings.array_scalars


def array_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if overrides.claimants(overrides.UFUNCS, inputs, kwargs):
        return overrides.ufunc_turns(x, ufunc, method, inputs, kwargs)
    ours = UFUNCS.get(ufunc.__name__)
    ours = ours if ours and ours._numpy is ufunc else None
    called = method == "__call__"
    if "where" in kwargs:
        # NumPy drops `out=None`, which says that unset results are intended, so restore it.
        kwargs.setdefault("out", (None,) * ufunc.nout)
    of_scipy = special.counterpart(ufunc) if called else None
    if of_scipy and _is_small(inputs, kwargs):
        return mirroring.by_numpy(ufunc, *inputs, **kwargs)
    if called and (kernel := ours or of_scipy or gufuncs.OURS.get(ufunc)):
        return kernel(*inputs, **kwargs)
    name = ufunc.__name__ if called else f"{ufunc.__name__}.{method}"
    written = inputs[0] if method == "at" else None
    function = getattr(ufunc, method)
    try:
        if ours:
            return scalars.handed(_method(ours, method, inputs, kwargs), inputs)
        reason = "no kernel"
    except values.NoKernel as missing:
        reason = str(missing)
    except NoFloat64Error as refusal:
        return mirroring.through_float64(
            refusal, function, inputs, kwargs, written=written, name=name
        )
    return mirroring.fall_back(function, reason, inputs, kwargs, written=written, name=name)
