"""Calls from native code to the routines that the interpreter would use, for the same bits."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.values import watch
from karray.lang.values.convert import cast
from karray.lang.values.symbol import NUMBER_TYPES, Symbol, types_of, weakened
from karray.loops import blueprint, known, routines
from karray.loops.computing import arrays
from karray.loops.computing.arrays import Array, Shape, View
from karray.loops.computing.machine import Memory, machine

# The offsets of an inner loop's arguments among the operand words. Scalar operands are kept apart,
# since NumPy takes another code path for memory that may overlap.
_COUNTS, _STRIDES, _NUMBERS, _NUMBER_GAP = 8, 16, 32, 16


class Object(NamedTuple):
    """An operand that the runtime keeps alive at this address, and one like it to rehearse with."""

    address: Symbol
    example: Any


def libm(name: str, *operands: Symbol) -> Symbol:
    dtype = operands[0].dtype
    routine = machine().routine("libm", name + "f" * (dtype == ir.FLOAT32))
    machine().charge(16)
    result: Symbol = machine().invoke(routine, dtype, *operands)
    return result


def _example_of(value: Any, number: int) -> Any:
    if type(value) is Object:
        return value.example
    if isinstance(value, Array):
        return np.full((1,) * value.rank, number, value.dtype)
    return types_of(value)[0](number)


def rehearsed(name: str, *operands: Any, constants: tuple[Any, ...] = ()) -> Any:
    """Call the function on sample values to learn its result's type. Bad types raise here."""

    def on(number: int) -> Any:
        return routines.named(name)(*[_example_of(x, number) for x in operands], *constants)

    # No single number is in the domains of `log`, `log` with a base, and `atanh`.
    for number in (1, 2):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return on(number)
    return on(0)


def number_of_type(kind: type, memory: Memory) -> Symbol:
    return memory.load() if issubclass(kind, np.generic) else weakened(memory.load())


def _form_of(value: Any) -> tuple[int, int]:
    if type(value) is Object:
        return -1, -1
    if isinstance(value, Array | np.ndarray):
        return NUMBER_TYPES.index(arrays.checked(value.dtype).type), len(value.shape)
    kind, *others = types_of(value)
    if others:
        raise KernelError("the type of a number depends on the path taken")
    arrays.checked(np.dtype(kind))
    return NUMBER_TYPES.index(kind), -1


def through_python(
    name: str, *operands: Any, constants: tuple[Any, ...] = (), shape: Shape = ()
) -> Any:
    """Call a built-in function through Python's API. If it returns an array, that has `shape`."""
    example = rehearsed(name, *operands, constants=constants)
    if type(example) not in (np.ndarray, *NUMBER_TYPES) or np.ndim(example) != len(shape):
        raise KernelError(f"it takes a {type(example).__name__} from {name}")
    given = [arrays.in_memory(x) if isinstance(x, Array) else x for x in operands]
    for x in given:
        if isinstance(x, View):
            arrays.small_size(x.shape)
    result = arrays.allocate(example.dtype, shape) if shape else None
    state, place = machine(), 0
    for x in given if result is None else [*given, result]:
        address = state.put_operands(x.words() if isinstance(x, View) else [], place)
        if type(x) is Object:
            Memory(address, ir.INT64).store(x.address)
        elif not isinstance(x, View):
            Memory(address, np.dtype(types_of(x)[0])).store(x)
        place += len(x.words()) if isinstance(x, View) else 2
    call = state.routine("call", name, tuple(map(_form_of, given)), _form_of(example), constants)
    first = state.address_of(blueprint.OPERANDS)
    succeeded = state.invoke(state.routine("runtime", "call"), ir.INT64, call, first)
    watch.notice(succeeded == 0, f"{name} raised an error, or gave a result of another kind")
    state.charge(blueprint.CALL_WORK)
    if result is None:
        return number_of_type(type(example), Memory(first, np.dtype(type(example))))
    return result


def slot(number: int, dtype: ir.DType) -> tuple[Symbol, Memory]:
    """The address and the memory of a number that an inner loop reads or writes."""
    address = machine().address_of(blueprint.OPERANDS + _NUMBERS + number * _NUMBER_GAP)
    return address, Memory(address, dtype)


def inner_loop(
    ufunc: np.ufunc,
    signature: Sequence[ir.DType],
    addresses: list[Any],
    counts: list[Any],
    strides: list[Any],
) -> None:
    codes = "".join(arrays.checked(dtype).char for dtype in signature)
    types = f"{codes[:-1]}->{codes[-1]}"
    state, name = machine(), known.path_of(ufunc)
    if types not in ufunc.types or not routines.address_of(("ufunc", name, types, False), []):
        raise KernelError(f"{ufunc.__name__} has no loop for {types}")
    function, data = (state.routine("ufunc", name, types, x) for x in (False, True))
    parts = zip((addresses, counts, strides), (0, _COUNTS, _STRIDES), strict=True)
    state.invoke(function, None, *[state.put_operands(*part) for part in parts], data)
    if name.startswith(known.SCIPYS):
        raised = state.invoke(state.routine("runtime", "raised"), ir.INT64)
        watch.notice(raised != 0, f"{name} raised an error")
    state.charge(24)


def elementwise(ufunc: np.ufunc, signature: Sequence[ir.DType], operands: Sequence[Any]) -> Any:
    """Call NumPy's inner loop on numbers and 1-D arrays, with the strides that NumPy would use."""
    given = [
        arrays.in_memory(arrays.as_dtype(x, dtype)) if isinstance(x, Array) else cast(x, dtype)
        for x, dtype in zip(operands, signature, strict=False)
    ]
    lines, dtype = [x for x in given if isinstance(x, View)], signature[-1]
    result = arrays.allocate(dtype, arrays.broadcast(*(x.shape for x in lines))) if lines else None
    addresses, strides, count = [], [], 1 if result is None else result.shape[0]
    for number, x in enumerate(given):
        if isinstance(x, View):
            addresses.append(x.address)
            is_spread = arrays.is_one(x.shape[0]) and not arrays.is_one(count)
            strides.append(0 if is_spread else x.strides[0])
        else:
            address, memory = slot(number, x.dtype)
            memory.store(x)
            addresses.append(address)
            strides.append(0)
    address, memory = slot(len(given), dtype)
    addresses.append(address if result is None else result.address)
    inner_loop(ufunc, signature, addresses, [count], [*strides, dtype.itemsize])
    return memory.load() if result is None else result
