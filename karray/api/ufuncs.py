"""The table's operations as callables that take what NumPy's ufuncs take."""

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.api import hosted, values
from karray.api.arrays import NUMBERS, PYTHON_NUMBERS, Array, Scalar, small_operand, wrap
from karray.api.values import NoKernel
from karray.dispatch import graph, writes
from karray.dispatch.layout import Shape
from karray.dispatch.storage import View
from karray.lang import ir
from karray.lang.operation import Operation, Signature
from karray.lang.table import OPERATIONS
from karray.launch.device import Device
from karray.settings import settings

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_DIVISIONS = {"floor_divide", "remainder", "reciprocal"}
_EXACT_POWERS = {2: "square", 1: "positive", -1: "reciprocal", 0.5: "sqrt"}


def weak_type(operand: Any) -> Any:
    """An operand's dtype, or for a Python number its type, which promotes weakly."""
    kind = type(operand)
    return kind if kind in (int, float, complex) else ir.BOOL if kind is bool else operand.dtype


def broadcast_shape(operands: Sequence[Any]) -> Shape:
    shapes = [x.shape for x in operands if type(x) not in NUMBERS]
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        shown = " ".join(map(spell_shape, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {shown}") from None


def spell_shape(shape: Shape) -> str:
    return str(shape).replace(" ", "")


def check_operands(operation: Operation, signature: Signature, operands: Sequence[Any]) -> None:
    """Raise the one error that depends on values. A kernel could not."""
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
    return graph.apply(operation, signature, operands, shape, device)


def _record_power(
    signature: Signature, base: graph.Operand, exponent: graph.Operand, shape: Shape, device: Device
) -> View:
    """NumPy has exact paths for a few constant exponents."""
    dtype = signature[-1]
    if isinstance(exponent, np.generic) and dtype.kind != "c" and dtype != ir.FLOAT16:
        name = _EXACT_POWERS.get(exponent.astype(dtype).item())
        if name is not None:
            return graph.apply(OPERATIONS[name], (dtype, dtype), [base], shape, device)
    return graph.apply(OPERATIONS["power"], signature, [base, exponent], shape, device)


def _ours_if_possible(array: Any) -> Any:
    """A karray array makes NumPy hand its ufunc's method over to `__array_ufunc__`."""
    try:
        return values.as_array(array)
    except NoKernel:
        return array


@functools.cache
def _call_signature(arity: int) -> inspect.Signature:
    """What `help` shows. `__call__` takes `*args` only to keep its short path short."""
    return inspect.signature(
        (lambda x, /, out=None, *, dtype=None, casting="same_kind", **options: None)
        if arity == 1
        else (lambda x1, x2, /, out=None, *, dtype=None, casting="same_kind", **options: None)
    )


class Elementwise(ABC):
    """What NumPy's and SciPy's ufuncs share: broadcasting, `out=`, `dtype=` and `casting=`."""

    def __init__(self, operation: Operation, arity: int) -> None:
        self._operation = operation
        self.nin, self.nout, self.nargs = arity, 1, arity + 1
        self.__name__ = operation.name
        self.__signature__ = _call_signature(arity)

    def __repr__(self) -> str:
        return f"<karray ufunc '{self.__name__}'>"

    def __reduce__(self) -> str:
        return self.__name__

    @abstractmethod
    def _original(self, reason: str) -> np.ufunc:
        """The ufunc that computes a call for which there is no kernel, for this reason."""

    @abstractmethod
    def _compute(
        self, inputs: list[Any], out: Any, options: dict[str, Any], shape: Shape, device: Device
    ) -> Any:
        """The result of a call whose operands are known to fit together."""

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arity = self.nin
        if len(args) == arity + 1 and "out" not in kwargs:
            args, kwargs = args[:arity], {**kwargs, "out": args[arity]}
        if len(args) != arity:
            raise TypeError(f"{self.__name__}() takes {arity} operands, but {len(args)} were given")
        try:
            return self._call(args, **kwargs)
        except NoKernel as missing:
            reason = str(missing)
        out, original = kwargs.get("out"), self._original(reason)
        if any(map(values.is_foreign, (*args, *(out if type(out) is tuple else (out,))))):
            return original(*args, **kwargs)
        return hosted.fall_back(original, reason, args, kwargs)

    def _call(self, args: Sequence[Any], out: Any = None, **options: Any) -> Any:
        inputs = values.numerics(args)
        if type(out) is tuple and len(out) == 1:
            (out,) = out
        if out is not None and type(out) is not Array:
            if isinstance(out, Scalar):
                raise TypeError("return arrays must be of ArrayType")
            if type(out) is not np.ndarray or not values.is_supported(out.dtype):
                raise NoKernel(f"out= is a {type(out).__name__} that kernels cannot fill")
        hosted.refuse_options({k: v for k, v in options.items() if k not in ("dtype", "casting")})
        options = {k: v for k, v in options.items() if k in ("dtype", "casting")}
        if len(inputs) == 1 and type(inputs[0]) is int:
            inputs = [values.numeric(np.asarray(inputs[0]))]
        everything = inputs if out is None else [*inputs, out]
        device, shape = values.common_device(everything), broadcast_shape(everything)
        if out is not None and out.shape != shape:
            raise ValueError(
                f"non-broadcastable output operand with shape {spell_shape(out.shape)} "
                f"doesn't match the broadcast shape {spell_shape(shape)}"
            )
        if options.get("dtype") is not None:
            values.supported(options["dtype"])
        return self._compute(inputs, out, options, shape, device)


class Ufunc(Elementwise):
    """An elementwise function. Attributes that it lacks are those of NumPy's."""

    __module__ = "karray"

    def __init__(self, operation: Operation) -> None:
        assert operation.ufunc is not None
        super().__init__(operation, operation.ufunc.nin)
        self._numpy = operation.ufunc
        self._short_path = operation.ufunc, operation.ufunc.nin
        self.__doc__ = operation.ufunc.__doc__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._numpy, name)

    def reduce(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._numpy.reduce(_ours_if_possible(array), *args, **kwargs)

    def accumulate(self, array: Any, *args: Any, **kwargs: Any) -> Any:
        return self._numpy.accumulate(_ours_if_possible(array), *args, **kwargs)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        self._numpy.at(a, indices, *([] if b is None else [b]))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # `__getattr__` makes every attribute slower to read, so the short path reads just one.
        ufunc, arity = self._short_path
        if not kwargs and len(args) == arity:
            first = args[0]
            a = first._np if isinstance(first, Array) else None
            if a is not None and arity == 1 and a.size < settings.small:
                return wrap(ufunc(a))
            if a is not None and arity == 2 and (b := small_operand(a, args[1])) is not None:
                return wrap(ufunc(a, b))
            # An integer on its own may be too big for any dtype.
            small = values.small_operands(args)
            if small and (type(small[0]) is not int or small[0].bit_length() < 64):
                return wrap(ufunc(*small))
        return self._dispatch(args, kwargs)

    def _original(self, reason: str) -> np.ufunc:
        return self._numpy

    def _compute(
        self, inputs: list[Any], out: Any, options: dict[str, Any], shape: Shape, device: Device
    ) -> Any:
        if values.is_small(device, math.prod(shape)):
            return self._call_small(inputs, out, options)
        signature = self._signature(inputs, out, **options)
        self.require_quiet_errors(signature)
        view = self._settled(inputs, shape, device) or record(
            self._operation, signature, inputs, shape, device
        )
        return values.result_of(view) if out is None else deliver(view, out)

    def require_quiet_errors(self, signature: Signature) -> None:
        if self.__name__ in _DIVISIONS or signature[-1].kind in "fc":
            values.require_quiet_errors()

    def _call_small(self, inputs: list[Any], out: Any, options: dict[str, Any]) -> Any:
        operands = [values.for_numpy(x) for x in inputs]
        if out is None:
            return wrap(self._numpy(*operands, **options))
        if self.__name__ == "power" and np.result_type(operands[1]).kind == "i":
            # NumPy would meet a negative exponent only after writing the powers before it.
            self._numpy(*operands, **options)
        self._numpy(*operands, out=values.writable_host(out), **options)
        return out

    def _signature(
        self, inputs: list[Any], out: Any, dtype: Any = None, casting: Any = "same_kind"
    ) -> Signature:
        types = [weak_type(x) for x in inputs]
        if dtype is None and casting == "same_kind":
            signature = self._operation.signature(*types)
            if out is None or out.dtype == signature[-1]:
                return signature
        # Empty arrays draw NumPy's own errors and warnings, which `resolve_dtypes` does not all.
        probes = [x if type(x) in PYTHON_NUMBERS else np.empty(0, x.dtype) for x in inputs]
        target = None if out is None else np.empty(0, out.dtype)
        ufunc: Any = self._numpy
        ufunc(*probes, out=target, dtype=dtype, casting=casting)
        if dtype is None:
            return self._operation.signature(*types)
        fixed = (*[None] * len(types), np.dtype(dtype))
        found: Signature = ufunc.resolve_dtypes((*types, None), signature=fixed, casting="unsafe")
        return found

    def _settled(self, inputs: list[Any], shape: Shape, device: Device) -> View | None:
        """A comparison with a Python integer that the other operand's dtype cannot hold."""
        if self.__name__ in _COMPARISONS:
            if type(inputs[0]) is int and type(inputs[1]) is int:
                return graph.convert(self._numpy(*inputs), ir.BOOL, shape, device)
            for number, other in (inputs, inputs[::-1]):
                dtype = weak_type(other)
                if type(number) is int and isinstance(dtype, np.dtype) and dtype.kind in "iu":
                    if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
                        return None
                    answer = self._numpy(*(x if x is number else dtype.type(0) for x in inputs))
                    return graph.convert(answer, ir.BOOL, shape, device)
        return None


def deliver(result: View, out: Any) -> Any:
    """Put a result that no array shows into `out`, which has its shape."""
    if isinstance(out, Array):
        writes.store(values.writable_view(out), result, disposable=True)
    else:
        np.copyto(out, values.host_of(values.from_view(result)), casting="unsafe")
    return out


UFUNCS = {name: Ufunc(operation) for name, operation in OPERATIONS.items() if operation.ufunc}
