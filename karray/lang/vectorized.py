"""A user's scalar function as an elementwise operation.

`numpy.vectorize` takes its result's dtype from a call on NumPy scalars, and its values from calls
on Python numbers. So the function is traced once in each way.
"""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from karray.lang import calls, captures, ir, jitted
from karray.lang.builder import Builder, Features
from karray.lang.control import is_number
from karray.lang.convert import cast
from karray.lang.errors import KernelError
from karray.lang.operation import Operation, Signature
from karray.lang.symbol import Symbol, common_dtype, part_dtypes

# A loop's trip count is unknown, and this is enough to keep its result from being recomputed.
_LOOP_COST = 50
# Above this the graph would compute the operation alone, instead of fusing it.
_HIGHEST_COST = 250
_PLAIN = (ir.Let, ir.Declare, ir.Read, ir.Write, ir.If, ir.Loop)


class Call(NamedTuple):
    """`form` holds the function, its arguments and its keywords.

    `elements` are the positions and names of the arguments that broadcast. `kinds` has for each
    leaf the name of its dtype, the type of a Python number, or None if it is compiled in.
    """

    form: captures.Form
    elements: tuple[Hashable, ...]
    kinds: tuple[Any, ...]
    otypes: tuple[ir.DType, ...] | None
    has_float64: bool


def _widened(dtype: ir.DType, has_float64: bool) -> ir.DType:
    """The type of the Python number that an element becomes, as far as the device has it."""
    if dtype.kind in "fc":
        return np.promote_types(dtype, ir.FLOAT64 if has_float64 else ir.FLOAT32)
    return dtype if dtype in (ir.BOOL, ir.UINT64) else ir.INT64


def _operand_dtype(kind: Any, has_float64: bool) -> ir.DType:
    narrow = {} if has_float64 else {float: ir.FLOAT32, complex: np.dtype("c8")}
    return narrow.get(kind, np.dtype(kind)) if isinstance(kind, type) else np.dtype(kind)


def _as_python(value: Any, has_float64: bool) -> Any:
    if not isinstance(value, Symbol) or value.weak is not None:
        return value
    dtype = _widened(value.dtype, has_float64)
    wide = Symbol(dtype, *cast(value, dtype).parts)
    # A float32 must stay strong, or the function's own constants would widen it.
    wide.weak = frozenset() if dtype.char not in "LQfF" else None
    return wide


def _run(call: Call, operands: Sequence[Symbol], as_python: bool) -> Any:
    leaves: list[Any] = []
    remaining = iter(operands)
    for number, kind in enumerate(call.kinds):
        leaf = None if kind is None else next(remaining)
        if leaf is not None and isinstance(kind, type):
            leaf = Symbol(leaf.dtype, *leaf.parts)
            leaf.weak = frozenset([number])
        leaves.append(leaf)
    function, args, kwargs = captures.rebuild(call.form, leaves)
    given = {**dict(enumerate(args)), **kwargs}
    if not jitted.of(function):
        for key in call.elements:
            value = given[key]
            if as_python:
                given[key] = _as_python(value, call.has_float64)
            elif call.has_float64 or isinstance(value, Symbol):
                given[key] = jitted.typed(value)
    token = calls.WIDE_MATH.set(call.has_float64)
    try:
        return calls.callee(function)(*[given.pop(n) for n in range(len(args))], **given)
    finally:
        calls.WIDE_MATH.reset(token)


def _parts(result: Any, otypes: tuple[ir.DType, ...] | None) -> tuple[Any, ...]:
    parts = tuple(result) if isinstance(result, tuple) else (result,)
    if not (parts and all(map(is_number, parts))):
        raise KernelError("it must return a number, or a tuple of numbers")
    if otypes is None:
        if isinstance(result, tuple) and len(parts) == 1:
            raise KernelError("it returns a tuple of one number; return the number")
        return parts
    if len(parts) != len(otypes):
        raise KernelError(f"it returns {len(parts)} values, and otypes names {len(otypes)}")
    for part, dtype in zip(parts, otypes, strict=True):
        if common_dtype(part).kind == "c" and dtype.kind in "iuf":
            raise KernelError(f"it returns a complex number, and otypes asks for {dtype}")
    return parts


def converted(function: Any, otypes: tuple[ir.DType, ...], /, *args: Any, **kwargs: Any) -> Any:
    """A call in a kernel of a vectorized function that has `otypes`."""
    parts = tuple(map(cast, _parts(calls.callee(function)(*args, **kwargs), otypes), otypes))
    return parts if len(parts) > 1 else parts[0]


def _rehearse(call: Call, dtypes: Sequence[ir.DType], as_python: bool) -> tuple[Signature, int]:
    """The dtypes of the results, and what computing them costs."""
    features = Features(False, False, 1, False, True)
    builder = Builder(
        "", index_dtype=ir.INT64, workgroup=None, workgroup_bound=1, features=features
    )
    with builder.tracing():
        operands = [Symbol(dtype, *map(ir.Value, part_dtypes(dtype))) for dtype in dtypes]
        parts = _parts(_run(call, operands, as_python), call.otypes)
        results = call.otypes or tuple(map(common_dtype, parts))
        for part, dtype in zip(parts, results, strict=True):
            if dtype.kind == "O":
                raise KernelError("it returns an integer that does not fit in 64 bits")
            cast(part, dtype)
    body = list(ir.walk(builder.kernel.body))
    queries = any(isinstance(step, ir.Let) and not step.operands for step in body)
    if builder.kernel.scratch or queries or not all(isinstance(step, _PLAIN) for step in body):
        raise KernelError("it uses arrays or workgroups, which only a `karray.kernel` has")
    cost = sum(_LOOP_COST if type(step) is ir.Loop else type(step) is ir.Let for step in body)
    return results, min(cost, _HIGHEST_COST)


class Vectorized(Operation):
    """One result of a call. Its operands are the leaves that are not compiled in."""

    def __init__(self, call: Call, signature: Signature, cost: int, output: int) -> None:
        super().__init__("vectorized", cost, lambda *_: signature, complex_cost=cost)
        self._call = call
        self._output = output

    def evaluate(self, signature: Signature, operands: Sequence[Any]) -> Symbol:
        values = [cast(x, dtype) for x, dtype in zip(operands, signature, strict=False)]
        result = _run(self._call, values, as_python=True)
        return cast(_parts(result, self._call.otypes)[self._output], signature[-1])


def operations(call: Call) -> list[Vectorized]:
    """An operation for each result. Raises if the function is outside the language."""
    dtypes = [_operand_dtype(kind, call.has_float64) for kind in call.kinds if kind is not None]
    results, cost = _rehearse(call, dtypes, as_python=True)
    if call.otypes is None:
        # NumPy's scalars refuse more, such as subtracting booleans; then Python's types stand.
        with contextlib.suppress(KernelError):
            strong = _rehearse(call, dtypes, as_python=False)[0]
            results = strong if len(strong) == len(results) else results
    return [Vectorized(call, (*dtypes, dtype), cost, n) for n, dtype in enumerate(results)]
