"""Ufuncs on numbers and arrays, and stores of whole slices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.ops.operation import Signature
from karray.lang.ops.table import OPERATIONS
from karray.lang.values import control, watch
from karray.lang.values.convert import cast
from karray.lang.values.narrowing import fitted
from karray.lang.values.symbol import Symbol, is_python, select, types_of
from karray.loops import known
from karray.loops.computing import arrays, calls, scalars
from karray.loops.computing.arrays import Array, View
from karray.loops.computing.machine import is_same, machine

# Room for a block's record in the log, after its elements.
_RECORD_BYTES = 256
# The table's exact operations of at least this cost contain loops or branches.
_CHEAPEST_BRANCHING = 10


def _promoting_as(kind: type) -> Any:
    return kind if kind in (int, float, complex) else np.dtype(kind)


def _choices(x: Any) -> list[Any]:
    """The types that an operand may have in NumPy's type promotion."""
    if isinstance(x, Array):
        return [x.dtype]
    if not control.is_number(x):
        raise KernelError(f"it gives NumPy a {type(x).__name__} as an operand")
    return list(map(_promoting_as, types_of(x)))


def signature_of(resolve: Any, operands: Sequence[Any]) -> Signature:
    """The ufunc loop's dtypes. A number of several possible types must give the same for each."""
    choices = list(map(_choices, operands))
    first = [each[0] for each in choices]
    signature: Signature = resolve(*first)
    for place, each in enumerate(choices):
        if any(
            resolve(*first[:place], kind, *first[place + 1 :]) != signature for kind in each[1:]
        ):
            raise KernelError("the dtype of an array depends on the path taken")
    return tuple(map(arrays.checked, signature))


def _as_operand(x: Any, dtype: ir.DType) -> Any:
    if isinstance(x, Array):
        return x
    return cast(x, dtype) if is_python(x) is False else scalars.converted(x, dtype)


def with_dtype(x: Any) -> Any:
    """An operand as NumPy's functions take it, in which even a Python number has a dtype."""
    if isinstance(x, Array):
        return x
    if len(_choices(x)) > 1 and len({np.dtype(kind) for kind in types_of(x)}) > 1:
        raise KernelError("the dtype of a number depends on the path taken")
    return fitted(x, np.dtype(types_of(x)[0]))


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply a ufunc. It is inlined if the table has NumPy's bits, and else calls NumPy's loop."""
    if len(operands) != ufunc.nin or ufunc.nout != 1 or ufunc.signature:
        raise KernelError(f"it calls {ufunc.__name__} in a way that is not compiled")
    signature = signature_of(lambda *types: ufunc.resolve_dtypes((*types, None)), operands)
    given = list(map(_as_operand, operands, signature))
    shapes = [x.shape for x in given if isinstance(x, Array)]
    name = known.path_of(ufunc)
    operation = None if name.startswith(known.SCIPYS) else OPERATIONS.get(ufunc.__name__)
    if operation and operation.has_numpys_bits(signature) and operation.is_defined(signature):
        if not shapes:
            return operation.evaluate(signature, given)

        def element(*values: Any) -> Symbol:
            return operation.evaluate(signature, values)

        is_dense = operation.cost(signature) < _CHEAPEST_BRANCHING
        return arrays.deferred(arrays.mapped(element, signature[-1], *given, is_dense=is_dense))
    # NumPy's loop for integer powers can raise a Python exception.
    if any(len(shape) > 1 for shape in shapes) or (ufunc is np.power and signature[0].kind in "iu"):
        shape = arrays.broadcast(*shapes) if shapes else ()
        return calls.through_python(name, *given, shape=shape)
    return calls.elementwise(ufunc, signature, given)


def operate(name: str, *operands: Any) -> Any:
    """Apply a function of the `operator` module, when some operand is an array."""
    if name == "pow" and not isinstance(operands[1], Array):
        base, exponent = operands
        if type(exponent) is int and exponent == 2 and base.dtype != ir.BOOL:
            return apply(np.square, base)
        if len(types_of(exponent)) > 1:
            raise KernelError("the type of an exponent depends on the path taken")
        # NumPy's releases differ in the exponents for which `**` takes a short cut.
        return calls.through_python("operator.pow", base, exponent, shape=base.shape)
    return apply(getattr(np, scalars.UFUNCS[name]), *operands)


def where(condition: Any, *choices: Any) -> Array:
    operands = condition, *choices
    if len(choices) != 2 or not any(isinstance(x, Array) for x in operands):
        raise KernelError("it calls numpy.where in a way that is not compiled")
    signature = signature_of(OPERATIONS["where"].signature, operands)

    def element(*values: Any) -> Symbol:
        return select(*map(cast, values, signature))

    given = map(_as_operand, operands, signature)
    return arrays.deferred(arrays.mapped(element, signature[-1], *given))


def as_type(x: Array, dtype: ir.DType) -> Array:
    """Like `astype`. A float too large for the integer exits, since processors differ there."""
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        raise KernelError("it discards an imaginary part")
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return arrays.mapped(lambda each: fitted(each, dtype), dtype, x, is_dense=False)
    return arrays.as_dtype(x, dtype)


def as_source(value: Any, dtype: ir.DType, shape: arrays.Shape) -> Array:
    """The value to store, in the target's dtype and with a shape that broadcasts to `shape`."""
    if not isinstance(value, Array):
        return arrays.filled(scalars.converted(value, dtype), shape)
    if value.rank > len(shape):
        raise KernelError("it stores an array that has more axes than its target")
    for extent, wanted in zip(value.shape[::-1], shape[::-1], strict=False):
        if not arrays.is_one(extent):
            arrays.require_equal(extent, wanted)
    return as_type(value, dtype)


def require_writable(target: View) -> None:
    if not target.is_writable:
        raise KernelError("it writes to an array that is read-only or overlaps itself")


def _may_overlap(a: View, b: View) -> Any:
    """Whether the address ranges of two 1-D arrays with positive strides overlap."""
    ends = [x.address + (x.shape[0] - 1) * x.strides[0] + x.dtype.itemsize for x in (a, b)]
    return (a.address < ends[1]) & (b.address < ends[0])


def store(target: View, value: Any) -> None:
    """Store to a view. The values are computed into the log first, so they may overlap it."""
    require_writable(target)
    if isinstance(value, View) and value.rank == target.rank == 1:
        mine, other = target.strides[0], value.strides[0]
        if not (is_same(mine, other) and value.dtype == target.dtype):
            # NumPy copies such 1-D arrays without a temporary, and may read what it has written.
            forwards = [_forwards(x) for x in (target, value)]
            is_odd = (mine * other > 0) & ((mine != other) | (value.dtype != target.dtype))
            watch.notice(is_odd & _may_overlap(*forwards), "lines of two strides overlap")
    source, itemsize = as_source(value, target.dtype, target.shape), target.dtype.itemsize
    end = machine().require_log_room(arrays.small_size(target.shape) * itemsize + _RECORD_BYTES)
    arrays.compute(source, target.shape, end)
    machine().store_block(target.words(), target.rank, itemsize)


def _forwards(line: View) -> View:
    reach = (line.shape[0] - 1) * line.strides[0]
    return line.derive(line.address + reach * (reach < 0), line.shape, [abs(line.strides[0])])


def deliver(result: Any, out: Any) -> View:
    """Store a ufunc's result to `out=`, or to the target of an operator such as `+=`."""
    if not isinstance(out, Array):
        raise KernelError("it gives a ufunc something else than an array to fill")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise KernelError(f"NumPy does not put {result.dtype} into {out.dtype} in place")
    store(target := arrays.in_memory(out), result)
    return target
