"""The call cache's actions for elementwise work, from the dtypes and layouts of its operands."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray import caches
from karray.api.base import values
from karray.api.base.arrays import PYTHON_NUMBERS
from karray.api.base.call_cache import REALS, Action
from karray.api.host.break_even import TIMES_SHORT
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Strides
from karray.dispatch.graph.storage import View
from karray.dispatch.recording.nodes import ElementwiseRecipe, NestedRecipe
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature
from karray.lang.ops.table import OPERATIONS, constant_power

# A call that raises one of these gets no action. The general function then raises NumPy's error.
_REFUSALS = TypeError, ValueError, MemoryError, OverflowError
_WEAK = int, float, complex
# NumPy's vector loops for these dtypes beat a kernel on one thread, unless they must cast first.
# Their bits differ from ours, so only the size may decide which one runs.
_QUICK_IN_NUMPY = {"multiply": "FD", "square": "FD", "fmax": "fd", "fmin": "fd"}


def weak_type(operand: Any) -> Any:
    """An operand's dtype, or for a Python number its type, which promotes weakly."""
    kind = type(operand)
    return kind if kind in _WEAK else ir.BOOL if kind is bool else operand.dtype


def are_plain(operands: Sequence[Any]) -> bool:
    """Whether the operands include views, and those are all numeric and on one device."""
    device = None
    for x in operands:
        if isinstance(x, View):
            if x.dtype.names is not None or (device or x.storage.device) is not x.storage.device:
                return False
            device = x.storage.device
    return device is not None


@caches.memoized(4096)
def _typed(operation: Operation, *types: type) -> tuple[Signature, bool] | None:
    """The signature for operands of these scalar types, and whether it gives NumPy's bits."""
    try:
        signature = operation.signature(*[t if t in _WEAK else np.dtype(t) for t in types])
    except _REFUSALS:
        return None
    is_supported = all(map(values.is_supported, signature))
    return (signature, operation.has_numpys_bits(signature)) if is_supported else None


def _break_even(operation: Operation, signature: Signature, views: Sequence[View]) -> float:
    """The multiple of the small size under which NumPy gets the call, whatever is pending."""
    if operation.name == "astype":
        # Without AVX-512, kernels too convert floats to 64-bit integers one at a time.
        return TIMES_SHORT if views[0].dtype.kind == "f" and signature[0].char in "lqLQ" else 1
    is_quick = signature[0].char in _QUICK_IN_NUMPY.get(operation.name, "")
    return TIMES_SHORT if is_quick and all(view.dtype == signature[0] for view in views) else 1


def recording(
    operation: Operation,
    signature: Signature,
    operands: Sequence[Any],
    is_exact: bool,
    strides: Strides | None = None,
) -> Action | None:
    """The action that records an operation, or None if its result is a single number or empty."""
    views = [x for x in operands if isinstance(x, View)]
    device = views[0].storage.device
    for x in operands:
        if isinstance(x, np.generic) and values.lacks(device, x.dtype):
            # The general function converts such a number on the host.
            return None
    try:
        shape = layout.broadcast_shapes(*[view.shape for view in views])
        recipe = ElementwiseRecipe(operation, signature, operands, shape, device, strides)
    except _REFUSALS:
        return None
    if not shape or 0 in shape:
        return None
    pairs = zip(operands, signature, strict=False)
    kinds = [dtype.type if type(x) in PYTHON_NUMBERS else None for x, dtype in pairs]
    is_exact = is_exact and "e" not in [x.char for x in signature] + [x.dtype.char for x in views]
    size = layout.size_of(shape) / _break_even(operation, signature, views)
    return Action(recipe, device, size, kinds, exact=is_exact)


def elementwise(operation: Operation, *operands: Any) -> Action | None:
    types = [x.dtype.type if isinstance(x, View) else type(x) for x in operands]
    if not are_plain(operands) or (typed := _typed(operation, *types)) is None:
        return None
    signature, is_exact = typed
    if operation.name == "power":
        return _power(operation, signature, *operands)
    return recording(operation, signature, operands, is_exact)


def _power(operation: Operation, signature: Signature, base: Any, exponent: Any) -> Action | None:
    dtype, fixed = signature[-1], None
    if not isinstance(exponent, View):
        try:
            with np.errstate(all="ignore"):
                fixed = constant_power(dtype.type(exponent).item(), dtype)
        except OverflowError:
            return None
    if dtype.kind in "iu" and (fixed is None or exponent < 0):
        # A negative integer exponent is an error, which the general function must check for.
        return None
    if fixed is None:
        return recording(operation, signature, [base, exponent], is_exact=False)
    return recording(fixed, (dtype, dtype), [base], is_exact=False)


@functools.cache
def _clip_keeps_zeros() -> bool:
    """Whether NumPy's `clip` keeps a zero's sign when a scalar bound is the opposite zero."""
    return all(
        zeros.clip(*bounds).tobytes() == zeros.tobytes()
        for zeros in (np.array([0.0, -0.0] * 37, "f"), np.array([0.0, -0.0] * 37)[::3])
        for bounds in ((0.0, 1), (-0.0, 1), (-1, 0.0), (-1, -0.0))
    )


def clip(x: Any, low: Any, high: Any) -> Action | None:
    """The action for `clip`, as a `maximum` and then a `minimum`.

    There is none if the upper bound widens the dtype, since the lower bound would have to be
    applied in that wider dtype.
    """
    if not isinstance(x, View):
        return None
    # `maximum` and `minimum` return the second of equal operands, so order picks the zero's sign.
    is_exact = not (isinstance(low, View) or isinstance(high, View)) and _clip_keeps_zeros()
    step = -1 if is_exact else 1
    first = elementwise(OPERATIONS["maximum"], *(x, low)[::step])
    if first is None or (inner := first.recipe) is None:
        return None
    second = elementwise(OPERATIONS["minimum"], *(inner.stand_in(), high)[::step])
    if second is None or (outer := second.recipe) is None or outer.dtype != inner.dtype:
        return None
    kinds = (*first.kinds[::step], second.kinds[::step][1])
    recipe, size = NestedRecipe(inner, outer, is_exact), layout.size_of(outer.shape)
    is_real = x.dtype.type in REALS and outer.dtype.type in REALS
    return Action(recipe, outer.device, size, kinds, exact=is_exact and is_real)


def assignment(target: View, value: Any) -> Action | None:
    """The action for storing a value that broadcasts to its target and casts to it without loss."""
    if not are_plain([target, value]):
        return None
    is_weak = type(value) in PYTHON_NUMBERS
    promoted = np.result_type(target.dtype, type(value)() if is_weak else value.dtype)
    shape = () if is_weak else value.shape
    pairs = zip(shape[::-1], target.shape[::-1], strict=False)
    if len(shape) > len(target.shape) or any(n not in (1, extent) for n, extent in pairs):
        return None
    if promoted != target.dtype:
        return None
    kinds = None, target.dtype.type if is_weak else None
    return Action(None, target.storage.device, target.size, kinds, exact=True, may_raise=False)
