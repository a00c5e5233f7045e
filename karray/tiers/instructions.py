"""Compiles an expression to the interpreter's instructions, which hold no shape or strides."""

import array
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray import caches
from karray.kernels.common.lookups import UPDATE
from karray.kernels.common.predicated import PREDICATED
from karray.kernels.common.problem import Apply, Scalar, Scatter, Whole
from karray.kernels.reduce.splitting import SHORT_BLOCK
from karray.kernels.reduce.unrolled import Unrolled
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature
from karray.lang.ops.table import OPERATIONS
from karray.lang.values.convert import stored_dtypes
from karray.tiers import chains, loops
from karray.tiers.chains import Chain
from karray.tiers.interpreter import (
    END,
    LOAD,
    MOST_REGISTERS,
    NARROW,
    PART,
    SCALAR,
    STORE,
    STORE_WHERE,
    UFUNC,
)
from karray.tiers.loops import Loop
from karray.tiers.parts import ScatterPart
from karray.tiers.values import NONE, Value, constant, in_order

_ASTYPE, _REMAINDER = OPERATIONS["astype"], OPERATIONS["remainder"]


class NeedsKernelError(Exception):
    """Raised for a problem that cannot be interpreted, and so needs its own kernel."""


class Expression(NamedTuple):
    """A problem's terms, in which each access is just its dtype, and each unused term is None."""

    terms: tuple[Any, ...]
    results: tuple[int, ...]
    outputs: tuple[ir.DType, ...]
    scatter: Scatter | None


class Instructions(NamedTuple):
    """An expression's code for the interpreter.

    Its arrays are numbered with the accesses first, and then the outputs. Its argument words are
    those of the scalars and tables in order, and then those of a scattered output.
    """

    code: "array.array[int]"
    registers: int
    widest: int
    """The size of the largest element, in bytes."""
    loops: tuple[Loop, ...]
    length: int
    intermediate_bytes: int
    """The bytes per element of the values that a fused kernel would never write to memory."""
    chained_bytes: int
    """The bytes per element of the values that chains compute."""
    cost: int
    """An estimate of the instructions per element, like `Problem.cost`."""
    codes: str
    """The `struct` format code of each argument word."""


class _Writer:
    def __init__(self) -> None:
        self.stores: list[Value] = []
        self.loops: list[Loop] = []
        self.cost, self.codes = 0, ""

    def call(self, loop: Loop, dtype: Any, operands: Sequence[Any]) -> Value:
        self.loops.append(loop)
        words = [dtype.itemsize if dtype is not None else 0, NONE, loop.function, loop.data]
        return Value(loop.opcode, dtype, [*words, len(operands)], operands)

    def table(self) -> int:
        """Add two argument words for a table's address and last index, and return its operand."""
        self.codes += "Pq"
        return ~(len(self.codes) - 2)

    def scalar(self, dtype: ir.DType) -> Value:
        parts, word = stored_dtypes(dtype), len(self.codes)
        self.codes += "".join([part.char for part in parts])
        return Value(SCALAR, dtype, [word, parts[0].itemsize, len(parts)])

    def cast(self, x: Any, dtype: ir.DType) -> Any:
        if type(x) is not Value or x.dtype is dtype or x.dtype == dtype:
            return x
        return chains.cast(x, dtype) or self.call(loops.of_cast(x.dtype, dtype), dtype, [x])

    def apply(self, operation: Operation, signature: Signature, operands: Sequence[Any]) -> Any:
        operands = [self.cast(x, dtype) for x, dtype in zip(operands, signature, strict=False)]
        if operation is _ASTYPE:
            return self.cast(operands[0], signature[-1])
        if operation is UPDATE or operation is PREDICATED:
            return operands
        if type(operation) is Unrolled:
            return self.cast(self._folded(operation.fold, operands), signature[-1])
        if type(operation) is Operation and operation.widens_halves(signature):
            wide = tuple([ir.FLOAT32 if dtype == ir.FLOAT16 else dtype for dtype in signature])
            return self.cast(self.apply(operation, wide, operands), signature[-1])
        if operation is _REMAINDER and signature[-1].kind in "iu" and operands[1].is_uniform:
            return self._remainder(*operands)
        is_listed = OPERATIONS.get(operation.name) is operation
        if is_listed and (value := chains.operation(operation.name, signature, operands)):
            return value
        if (loop := loops.of_operation(operation, signature)) is None:
            raise NeedsKernelError
        return self.call(loop, signature[-1], operands)

    def _named(self, name: str, *operands: Value) -> Any:
        operation = OPERATIONS[name]
        return self.apply(operation, operation.signature(*[x.dtype for x in operands]), operands)

    def _remainder(self, x: Value, divisor: Value) -> Any:
        """NumPy has a vector loop for a quotient by one integer, but none for its remainder."""
        whole = self._named("multiply", self._named("floor_divide", x, divisor), divisor)
        # A remainder by zero is zero.
        mask = self._named("negative", self.cast(self.cast(divisor, ir.BOOL), x.dtype))
        return self._named("bitwise_and", self._named("subtract", x, whole), mask)

    def _folded(self, name: str, elements: list[Any]) -> Any:
        """A short reduction, with its elements grouped as in `unrolled.operation`."""
        if name in ("argmax", "argmin"):
            return self._first_extreme(
                "less_equal" if name == "argmax" else "greater_equal", elements
            )
        joined = functools.partial(self._named, name)
        if name == "add":
            elements[0] = joined(constant(0, elements[0].dtype), elements[0])
        starts = range(0, len(elements), SHORT_BLOCK)
        blocks = [functools.reduce(joined, elements[n : n + SHORT_BLOCK]) for n in starts]
        return functools.reduce(joined, blocks)

    def _first_extreme(self, loses: str, elements: list[Any]) -> Any:
        best, index = elements[0], constant(0, ir.INT64)
        if best.dtype.kind == "c":
            raise NeedsKernelError
        for number, x in enumerate(elements[1:], 1):
            stays = self._named(
                "logical_or", self._named(loses, x, best), self._named("isnan", best)
            )
            index = self._named("where", stays, index, constant(number, ir.INT64))
            best = self._named("where", stays, best, x)
        return index

    def stored(self, x: Value, dtype: ir.DType) -> Any:
        """The value to store for `x`. A copied bool is normalised to 0 or 1, as in a kernel."""
        if x.opcode == LOAD and x.dtype == dtype == ir.BOOL:
            return self._named("logical_or", x, x)
        return self.cast(x, dtype)

    def store(self, x: Any, dtype: ir.DType, number: int) -> None:
        if type(x) is list:
            self.stores.append(Value(NARROW, None, [], [x[1]]))
            self.stores.append(Value(STORE_WHERE, None, [number], [self.stored(x[0], dtype), x[1]]))
        else:
            self.stores.append(Value(STORE, None, [number], [self.stored(x, dtype)]))

    def scatter(self, update: list[Any], how: Scatter, dtype: ir.DType) -> None:
        dtype = loops.usual(dtype) if how in ("min", "max") else loops.carrier(dtype)
        self.stores.append(
            self.call(loops.of_part(ScatterPart(how, dtype)), None, [self.table(), *update])
        )

    def finished(self) -> Instructions:
        values = in_order(self.stores)
        instructions = chains.joined(values)
        direct = [x for pair in itertools.pairwise(instructions) for x in _aimed(*pair)]
        registers = _assign_registers(instructions)
        if registers > MOST_REGISTERS:
            raise NeedsKernelError
        code = array.array("q", [*itertools.chain(*map(_code, instructions)), END])
        computed = [x for x in values if x.register != NONE and x.operands and not x.is_uniform]
        return Instructions(
            code,
            registers,
            max([x.dtype.itemsize for x in values if x.dtype is not None]),
            tuple(self.loops),
            len(instructions),
            sum([x.dtype.itemsize for x in computed if x not in direct]),
            sum([len(x.values) * (x.width or 1) for x in instructions if type(x) is Chain]),
            self.cost,
            self.codes,
        )


def _aimed(instruction: Value | Chain, following: Value | Chain) -> list[Value]:
    """Make an instruction write its result directly where the following store would put it.

    Only the instruction just before the store may do so, since the others may still read the
    target.
    """
    if isinstance(following, Chain) or following.opcode != STORE:
        return []
    (value,), (target,) = following.operands, following.words
    if isinstance(instruction, Chain) and value is next(reversed(instruction.values)):
        instruction.target = target
    elif isinstance(instruction, Value) and value is instruction and value.opcode in (UFUNC, PART):
        value.words[1] = target
    else:
        return []
    return [value]


def _assign_registers(instructions: list[Value | Chain]) -> int:
    """Give each value a register, reusing those of dead values. Returns the number of registers."""
    last_uses = {x: each for each in instructions for x in each.inputs}
    free: list[int] = []
    count = 0
    for each in instructions:
        for value in each.results if isinstance(each, Chain) else [each]:
            if value.dtype is not None:
                value.register = free.pop() if free else count
                count = max(count, value.register + 1)
        # Registers are freed last, so that no result shares a register with an operand.
        free += [x.register for x in dict.fromkeys(each.inputs) if last_uses[x] is each]
    return count


def _code(instruction: Value | Chain) -> list[int]:
    if isinstance(instruction, Chain):
        return instruction.code()
    given = [x.register if type(x) is Value else x for x in instruction.operands]
    if instruction.opcode in (STORE, STORE_WHERE, NARROW):
        return [instruction.opcode, given[0], *instruction.words, *given[1:]]
    return [instruction.opcode, instruction.register, *instruction.words, *given]


@caches.memoized(1024)
def instructions_for(expression: Expression) -> Instructions:
    terms, results, outputs, scatter = expression
    writer, arrays = _Writer(), 0
    values: list[Any] = []
    for term in terms:
        value: Any = None
        if type(term) is Apply:
            value = writer.apply(term.operation, term.signature, [values[n] for n in term.operands])
            writer.cost += 2 + term.operation.cost(term.signature)
        elif type(term) is Whole:
            value = writer.table()
        elif type(term) is Scalar:
            value = writer.scalar(term.dtype)
        elif term is not None:
            value, arrays = Value(LOAD, term, [arrays]), arrays + 1
        values.append(value)
    writer.cost += 2 * (arrays + len(outputs))
    # Only the last output can overwrite an input, so it is stored last.
    for place, result in enumerate(results[:-1]):
        writer.store(values[result], outputs[place], arrays + place)
    if scatter is None:
        writer.store(values[results[-1]], outputs[-1], arrays + len(results) - 1)
    else:
        writer.scatter(values[results[-1]], scatter, outputs[-1])
    return writer.finished()
