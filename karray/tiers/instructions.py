"""Turns an expression into the interpreter's instructions. They hold no shape and no strides."""

import array
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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
from karray.tiers import loops
from karray.tiers.interpreter import (
    CONSTANT,
    END,
    LOAD,
    MOST_REGISTERS,
    SCALAR,
    STORE,
    STORE_WHERE,
)
from karray.tiers.loops import Loop
from karray.tiers.parts import ScatterPart

_ASTYPE, _WHERE = OPERATIONS["astype"], OPERATIONS["where"]
_NONE = -1


class NeedsKernelError(Exception):
    """Only a kernel of its own can compute this problem."""


class Expression(NamedTuple):
    """A problem's terms, with its dtype in place of each access, and None for each unused term."""

    terms: tuple[Any, ...]
    results: tuple[int, ...]
    outputs: tuple[ir.DType, ...]
    scatter: Scatter | None


class Instructions(NamedTuple):
    """Its arrays are the accesses in order, then the outputs. Its words are those of the scalars
    and tables in order, then those of a scattered output."""

    code: "array.array[int]"
    registers: int
    widest: int
    """The largest element, in bytes."""
    loops: tuple[Loop, ...]
    length: int
    intermediate_bytes: int
    """For one element, of the values that a fused kernel would never write to memory."""


class _Value:
    """The result of an instruction. `words` follow its register, which is chosen last."""

    __slots__ = ("dtype", "last_use", "opcode", "operands", "register", "words")

    def __init__(self, opcode: int, dtype: Any, words: list[int], operands: Sequence[Any]) -> None:
        self.opcode, self.dtype, self.words, self.operands = opcode, dtype, words, operands
        self.register = _NONE
        self.last_use = self


class _Writer:
    def __init__(self) -> None:
        self.values: list[_Value] = []
        self.loops: list[Loop] = []

    def emit(
        self, opcode: int, dtype: Any, words: list[int], operands: Sequence[Any] = ()
    ) -> _Value:
        """The `operands` are values, or the complement of a table's first word."""
        value = _Value(opcode, dtype, words, operands)
        for operand in operands:
            if type(operand) is _Value:
                operand.last_use = value
        self.values.append(value)
        return value

    def call(self, loop: Loop, dtype: Any, operands: Sequence[Any]) -> _Value:
        self.loops.append(loop)
        words = [dtype.itemsize if dtype is not None else 0, _NONE, loop.function, loop.data]
        return self.emit(loop.opcode, dtype, [*words, len(operands)], operands)

    def cast(self, x: Any, dtype: ir.DType) -> Any:
        if type(x) is not _Value or x.dtype is dtype or x.dtype == dtype:
            return x
        return self.call(loops.of_cast(x.dtype, dtype), dtype, [x])

    def constant(self, number: int, dtype: ir.DType) -> _Value:
        data = array.array("q", dtype.type(number).tobytes().ljust(16, b"\0"))
        return self.emit(CONSTANT, dtype, [dtype.itemsize, *data])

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
        if (loop := loops.of_operation(operation, signature)) is None:
            raise NeedsKernelError
        return self.call(loop, signature[-1], operands)

    def _named(self, name: str, *operands: _Value) -> Any:
        operation = OPERATIONS[name]
        return self.apply(operation, operation.signature(*[x.dtype for x in operands]), operands)

    def _folded(self, name: str, elements: list[Any]) -> Any:
        """As `unrolled.operation` groups them."""
        if name in ("argmax", "argmin"):
            return self._first_extreme(
                "less_equal" if name == "argmax" else "greater_equal", elements
            )
        joined = functools.partial(self._named, name)
        if name == "add":
            elements[0] = joined(self.constant(0, elements[0].dtype), elements[0])
        starts = range(0, len(elements), SHORT_BLOCK)
        blocks = [functools.reduce(joined, elements[n : n + SHORT_BLOCK]) for n in starts]
        return functools.reduce(joined, blocks)

    def _first_extreme(self, loses: str, elements: list[Any]) -> Any:
        best, index = elements[0], self.constant(0, ir.INT64)
        if best.dtype.kind == "c":
            raise NeedsKernelError
        for number, x in enumerate(elements[1:], 1):
            stays = self._named(
                "logical_or", self._named(loses, x, best), self._named("isnan", best)
            )
            index = self._named("where", stays, index, self.constant(number, ir.INT64))
            best = self._named("where", stays, best, x)
        return index

    def stored(self, x: _Value, dtype: ir.DType) -> Any:
        """The value to write for `x`. A kernel would write a true byte as 1."""
        if x.opcode == LOAD and x.dtype == dtype == ir.BOOL:
            return self._named("logical_or", x, x)
        return self.cast(x, dtype)

    def store(self, x: Any, dtype: ir.DType, number: int) -> None:
        if type(x) is list:
            self.emit(STORE_WHERE, None, [number], [self.stored(x[0], dtype), x[1]])
            return
        x = self.stored(x, dtype)
        # An earlier call must not write its target yet, which later ones may read.
        if x is self.values[-1] and x.operands:
            x.words[1] = number
        self.emit(STORE, None, [number], [x])

    def scatter(self, update: list[Any], how: Scatter, dtype: ir.DType, word: int) -> None:
        dtype = loops.usual(dtype) if how in ("min", "max") else loops.carrier(dtype)
        self.call(loops.of_part(ScatterPart(how, dtype)), None, [~word, *update])

    def finished(self) -> Instructions:
        code: list[int] = []
        free: list[int] = []
        count, widest = 0, 1
        for value in self.values:
            if value.dtype is not None:
                value.register = free.pop() if free else count
                count, widest = max(count, value.register + 1), max(widest, value.dtype.itemsize)
            given = [x.register if type(x) is _Value else x for x in value.operands]
            if value.opcode in (STORE, STORE_WHERE):
                code += value.opcode, given[0], *value.words, *given[1:]
            else:
                code += value.opcode, value.register, *value.words, *given
            # Only now, so that no result shares a register with an operand.
            for x in value.operands:
                if type(x) is _Value and x.last_use is value:
                    free.append(x.register)
                    x.last_use = x
        if count > MOST_REGISTERS:
            raise NeedsKernelError
        calls = [x for x in self.values if x.operands and x.dtype is not None]
        passed_on = sum([x.dtype.itemsize for x in calls if x.words[1] == _NONE])
        program = array.array("q", [*code, END])
        return Instructions(program, count, widest, tuple(self.loops), len(self.values), passed_on)


@caches.memoized(1024)
def instructions_for(expression: Expression) -> Instructions:
    terms, results, outputs, scatter = expression
    writer, arrays, words = _Writer(), 0, 0
    values: list[Any] = []
    first_output = sum([isinstance(term, np.dtype) for term in terms])
    for number, term in enumerate(terms):
        value: Any = None
        if type(term) is Apply:
            value = writer.apply(term.operation, term.signature, [values[n] for n in term.operands])
        elif type(term) is Whole:
            value, words = ~words, words + 2
        elif type(term) is Scalar:
            parts = stored_dtypes(term.dtype)
            value = writer.emit(SCALAR, term.dtype, [words, parts[0].itemsize, len(parts)])
            words += len(parts)
        elif term is not None:
            value, arrays = writer.emit(LOAD, term, [arrays]), arrays + 1
        values.append(value)
        # Only the last output can overwrite what is read, so the others need not wait.
        if number in results:
            for place, result in enumerate(results[:-1]):
                if result == number:
                    writer.store(value, outputs[place], first_output + place)
    if scatter is None:
        writer.store(values[results[-1]], outputs[-1], first_output + len(results) - 1)
    else:
        writer.scatter(values[results[-1]], scatter, outputs[-1], words)
    return writer.finished()
