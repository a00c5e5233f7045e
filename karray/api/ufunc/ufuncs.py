"""karray's ufunc objects: the operation table's rows, with the interface of NumPy's ufuncs."""

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from karray import native
from karray.api.base import call_cache, entries, routing, scalars, values
from karray.api.base.arrays import NUMBERS, PYTHON_NUMBERS, Ours, Scalar, wrap
from karray.api.base.values import NoKernel
from karray.api.host import break_even, errstate, mirroring, overrides, small_table
from karray.api.ufunc import actions
from karray.api.ufunc.actions import weak_type as weak_type
from karray.api.ufunc.ufunc_call import Call, warn_of_unset_results
from karray.dispatch import recording
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import View
from karray.dispatch.ops import without_float64
from karray.dispatch.recording import folds
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature
from karray.lang.ops.table import OPERATIONS, constant_power
from karray.lang.values.symbol import PAIRS
from karray.launch.device import Device

__all__ = ["ufunc"]

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
CACHED: dict[np.ufunc, call_cache.Call] = {}
"""The call cache's entry for each of NumPy's ufuncs that has a kernel and one result."""
REDUCTIONS: dict[np.ufunc, call_cache.Call] = {}
"""The entries for their `reduce` methods, which `plain_reductions` adds."""

_DIVISIONS = {"floor_divide", "remainder", "reciprocal", "fmod", "divmod"}


def check_operands(operation: Operation, signature: Signature, operands: Sequence[Any]) -> None:
    """Raise for a negative integer exponent.

    No other error depends on values; kernels cannot raise.
    """
    last = operands[-1]
    signed = operation.name == "power" and signature[-1].kind == last.dtype.kind == "i"
    if signed and last.size and last.min() < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")


def record(
    operation: Operation, signature: Signature, inputs: Sequence[Any], shape: Shape, device: Device
) -> View:
    pairs = zip(inputs, signature, strict=False)
    operands = [values.operand_of(x, dtype, shape, device) for x, dtype in pairs]
    if operation.name == "power":
        if 0 not in shape:
            check_operands(
                operation,
                signature,
                [values.from_view(x) if isinstance(x, View) else x for x in operands],
            )
        return _record_power(signature, operands[0], operands[1], shape, device)
    return recording.apply(operation, signature, operands, shape, device)


def _record_power(
    signature: Signature,
    base: recording.Operand,
    exponent: recording.Operand,
    shape: Shape,
    device: Device,
) -> View:
    dtype = signature[-1]
    if isinstance(exponent, np.generic):
        fixed = constant_power(exponent.astype(dtype).item(), dtype)
        if fixed is not None:
            return recording.apply(fixed, (dtype, dtype), [base], shape, device)
    return recording.apply(OPERATIONS["power"], signature, [base, exponent], shape, device)


def _may_be_of_integers(operands: list[Any], options: dict[str, Any]) -> bool:
    """Whether a power may be computed in a type that refuses a negative exponent."""
    base, exponent = operands
    is_chosen = options.get("dtype") is not None or "signature" in options
    return np.result_type(exponent).kind == "i" and (
        is_chosen or np.result_type(base).kind in "biu"
    )


def _ours_if_possible(array: Any, *others: Any) -> Any:
    """Convert to a karray array, so that NumPy hands the ufunc's method to `__array_ufunc__`."""
    try:
        return values.as_array(array, values.common_device((array, *others)))
    except NoKernel:
        return array


def _method(name: str, work: small_table.Work | None = None) -> Callable[..., Any]:
    """Make a ufunc method. It goes through NumPy's method, which parses the arguments."""

    def general(self: "Ufunc", array: Any, *args: Any, **kwargs: Any) -> Any:
        ours = _ours_if_possible(array, *args, *kwargs.values())
        result = getattr(self._numpy, name)(ours, *args, **kwargs)
        if kwargs.get("out") is ... and type(result) in (Scalar, *NUMBERS):
            return values.mutable(values.as_array(result, values.common_device((ours,))))
        return scalars.handed(result, (array, *args))

    call = small_table.quickened_method(general, name, work)

    def reduce(self: "Ufunc", array: Any, *args: Any, **kwargs: Any) -> Any:
        cached = REDUCTIONS.get(self._numpy)
        cached = cached and entries.with_options(cached, *args, **kwargs)
        result = None if cached is None else routing.served(cached, (array,))
        return call(self, array, *args, **kwargs) if result is None else result

    method = reduce if name == "reduce" else call
    method.__name__, method.__doc__ = name, getattr(np.ufunc, name).__doc__
    return method


@functools.cache
def _call_signature(arity: int) -> inspect.Signature:
    """The signature that `help` shows. `__call__` itself takes `*args` only for speed."""
    new, keywords = inspect.Parameter, {"where": True, "casting": "same_kind", "order": "K"}
    keywords |= {"dtype": None, "subok": True, "signature": None}
    return inspect.Signature(
        [new(name, new.POSITIONAL_ONLY) for name in (("x",) if arity == 1 else ("x1", "x2"))]
        + [new("out", new.POSITIONAL_OR_KEYWORD, default=None)]
        + [new(name, new.KEYWORD_ONLY, default=value) for name, value in keywords.items()]
    )


class ufunc(ABC):
    """The type of karray's universal functions. NumPy's and SciPy's count as instances too."""

    __module__ = "karray"
    __name__: str

    def __repr__(self) -> str:
        return f"<karray ufunc '{self.__name__}'>"

    def __reduce__(self) -> str:
        return self.__name__


ufunc.register(np.ufunc)


class Counterpart(ufunc):
    """Our version of a NumPy ufunc, from which it takes any attributes that it lacks.

    The two compare equal, since an `__array_ufunc__` gets NumPy's and may look it up among ours.
    """

    _numpy: np.ufunc

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._numpy, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._numpy

    def __hash__(self) -> int:
        return hash(self._numpy)


class Elementwise(ufunc):
    """What NumPy's and SciPy's ufuncs share: broadcasting and the keywords."""

    def __init__(self, name: str, arity: int, results: int = 1) -> None:
        self.nin, self.nout, self.nargs = arity, results, arity + results
        self.__name__ = name
        self.__signature__ = _call_signature(arity)

    @abstractmethod
    def _original(self, reason: str) -> np.ufunc:
        """The ufunc that computes a call that has no kernel. `reason` says why it has none."""

    @abstractmethod
    def _compute(self, call: Call) -> Any: ...

    def _dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        arity = self.nin
        if arity < len(args) <= self.nargs and "out" not in kwargs:
            outs = (*args[arity:], *[None] * (self.nargs - len(args)))
            args, kwargs = args[:arity], {**kwargs, "out": outs}
        if len(args) != arity:
            raise TypeError(f"{self.__name__}() takes {arity} operands, but {len(args)} were given")
        try:
            result = self._compute(Call(self.__name__, args, self.nout, kwargs))
        except NoKernel as missing:
            reason = str(missing)
        else:
            warn_of_unset_results(kwargs)
            return scalars.handed(result, args)
        original = self._original(reason)
        if others := overrides.claimants(overrides.UFUNCS, args, kwargs):
            return overrides.dispatched(original, others, args, kwargs, kwargs.get("out"))
        return mirroring.fall_back(original, reason, args, kwargs)


class Ufunc(entries.UfuncEntry, Elementwise, Counterpart):
    """An elementwise function, with an operation for each result."""

    __module__ = "karray"

    def __init__(self, original: np.ufunc, *operations: Operation) -> None:
        super().__init__(original.__name__, original.nin, original.nout)
        self._operations, self._operation, self._numpy = operations, operations[0], original
        self.__doc__, self._cached, self.direct = original.__doc__, None, original
        # NumPy hands the general call over to `__array_ufunc__`.
        self.at = small_table.quickened_update(original)
        if self.nout == 1:
            resolve = functools.partial(actions.elementwise, operations[0])
            self._cached = call_cache.of_ufunc(original, self.nin, operations[0], resolve)
            CACHED[original] = self._cached
        exact_types = call_cache.exact_types(min((op.exact for op in operations), key=len))
        self._general = small_table.quickened_ufunc(self._dispatch, original, exact_types)

    reduce = _method("reduce", break_even.of_method(break_even.MEDIUM, 1))
    accumulate = _method("accumulate")
    reduceat = _method("reduceat", break_even.of_method(break_even.NEVER, 2))
    outer = _method("outer", lambda _, a, b, **__: break_even.of_outer(a, b))

    def _original(self, reason: str) -> np.ufunc:
        return self._numpy

    def _compute(self, call: Call) -> Any:
        inputs, shape, device = call.inputs, call.shape, call.device
        if values.is_small(device, math.prod(shape)):
            views = [x.graph_view for x in inputs if isinstance(x, Ours)]
            stays = call.outs[0] is None and folds.awaits_rows(shape, views)
            if not (stays and errstate.is_quiet()):
                folds.evaluate_together(views)
                return self._call_small(call)
        signature = self._signature(call)
        if any(values.lacks(device, dtype) for dtype in signature):
            return self._without_float64(signature, call)
        self._before_errors(signature, call)
        if call.mask is not None and self.__name__ == "power" and signature[-1].kind == "i":
            # A negative exponent is no error where the mask leaves it out.
            exponent = values.operand_of(inputs[1], signature[1], shape, device)
            inputs = [inputs[0], values.from_view(call.select(exponent, 0, signature[1]))]
        if settled := self._settled(inputs, shape, device):
            return call.finish([settled])
        taken, given = signature[: self.nin], signature[self.nin :]
        pairs = zip(self._operations, given, strict=True)
        results = [record(op, (*taken, t), inputs, shape, device) for op, t in pairs]
        for result in results:
            errstate.require_finite(result, inputs)
        return call.finish(results)

    def _without_float64(self, signature: Signature, call: Call) -> Any:
        """Run a float64 call on a device that lacks float64.

        Kernels can still compare. Other calls fall back, if the device can hold their results.
        """
        device = call.device
        if self.__name__ in _COMPARISONS and signature[0] == ir.FLOAT64:
            a, b = (values.view_or_host(x, device) for x in call.inputs)
            return call.finish([without_float64.compare(self.__name__, a, b, call.shape, device)])
        pairs = zip(signature[self.nin :], call.outs, strict=True)
        recording.check_float64(device, *[dtype for dtype, out in pairs if out is None])
        raise NoKernel(mirroring.lack_of_float64(device))

    def require_quiet_errors(self, signature: Signature) -> None:
        if self.__name__ in _DIVISIONS or signature[-1].kind in "fc":
            errstate.require_quiet()

    def _before_errors(self, signature: Signature, call: Call) -> None:
        """Raise `NoKernel` if the call may have a wanted error that its result would not show."""
        if errstate.is_quiet():
            return
        pairs = zip(call.outs, signature[self.nin :], strict=True)
        if any(out is not None and not np.can_cast(dtype, out.dtype) for out, dtype in pairs):
            self.require_quiet_errors(signature)
        elif signature[-1].kind in "fc":
            errstate.require_checkable(call.device, math.prod(call.shape))
        elif self.__name__ in _DIVISIONS:
            errstate.require_checkable(call.device, math.prod(call.shape))
            # The most negative integer overflows when it is divided by -1.
            if np.any((call.inputs[-1] == 0) | (call.inputs[-1] == -1)):
                errstate.require_quiet()

    def _call_small(self, call: Call) -> Any:
        operands = [values.for_numpy(x) for x in call.inputs]
        options = call.typing | {"order": call.order}
        if call.mask is not None:
            options["where"] = values.for_numpy(call.mask)
        written = any(out is not None for out in call.outs)
        if written and self.__name__ == "power" and _may_be_of_integers(operands, options):
            # A trial run, since NumPy finds a negative exponent only after writing earlier powers.
            (out,) = call.outs
            with np.errstate(all="ignore"):
                self._numpy(*operands, out=np.empty(out.shape, out.dtype), **options)
        if "signature" in options:
            self._signature(call)  # Checks that kernels support its dtypes.
        targets: Any = ... if call.wants_arrays else tuple(map(values.writable_host, call.outs))
        results = self._numpy(*operands, out=targets, **options)
        if self.nout == 1:
            return call.outs[0] if written else wrap(results)
        pairs = zip(results, call.outs, strict=True)
        return tuple(wrap(result) if out is None else out for result, out in pairs)

    def _signature(self, call: Call) -> Signature:
        """The dtypes of the operands, then of each result."""
        types, typing, out = [weak_type(x) for x in call.inputs], call.typing, call.outs[0]
        if not typing and self.nout == 1:
            signature = self._operation.signature(*types)
            if out is None or out.dtype == signature[-1]:
                return signature
        # A call on empty arrays gives all NumPy's errors and warnings; `resolve_dtypes` misses
        # some.
        probes = [x if type(x) in PYTHON_NUMBERS else np.empty(0, x.dtype) for x in call.inputs]
        targets = tuple(None if out is None else np.empty(0, out.dtype) for out in call.outs)
        original: Any = self._numpy
        original(*probes, out=targets, **typing)
        fixed = typing.get("signature") or (*[None] * self.nin, *[typing.get("dtype")] * self.nout)
        found = original.resolve_dtypes(
            (*types, *[None] * self.nout), signature=fixed, casting="unsafe"
        )
        return tuple(map(values.supported, found))

    def _settled(self, inputs: list[Any], shape: Shape, device: Device) -> View | None:
        """The constant result of a comparison with a Python integer out of range, or else None."""
        if self.__name__ in _COMPARISONS:
            if type(inputs[0]) is int and type(inputs[1]) is int:
                return recording.convert(self._numpy(*inputs), ir.BOOL, shape, device)
            for number, other in (inputs, inputs[::-1]):
                dtype = weak_type(other)
                if type(number) is int and isinstance(dtype, np.dtype) and dtype.kind in "iu":
                    if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                        return None
                    answer = self._numpy(*(x if x is number else dtype.type(0) for x in inputs))
                    return recording.convert(answer, ir.BOOL, shape, device)
        return None


native.forward_calls(Ufunc)

UFUNCS = {name: Ufunc(op.ufunc, op) for name, op in OPERATIONS.items() if op.ufunc} | {
    name: Ufunc(getattr(np, name), *(OPERATIONS[part] for part in parts))
    for name, parts in PAIRS.items()
}
