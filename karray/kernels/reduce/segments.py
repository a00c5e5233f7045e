"""Folds of runs of a buffer, each walked from left to right by one lane or work-item.

Only a serial walk gives NumPy's result for an operation that is not associative, or NumPy's bits
for `add.at`. The operands are a table, a run's first place, stride and length, and its start value.
"""

import functools
from typing import Any

import numpy as np

from karray import lang
from karray.kernels.common.lookups import Lookup, Table
from karray.kernels.monoids import CompensatedSum
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature
from karray.lang.values.convert import cast

# Lengths are unknown when a stage is planned. This gets a result stored, and never recomputed.
_COST = 60


@functools.cache
def left_fold(operation: Operation, signature: Signature) -> Lookup:
    """Each step is rounded to the start value's dtype. A unary operation ignores the elements."""
    arity = len(signature) - 1

    @lang.function
    def walk(table: Table, place: Any, stride: Any, length: Any, value: Any) -> Any:
        while length > 0:
            operands = (value, table.at(place))[:arity]
            value = cast(operation.evaluate(signature, operands), value.dtype)
            place += stride
            length -= 1
        return value

    return Lookup(f"fold_{operation.name}", _COST + operation.cost(signature), walk)


@lang.function
def _sum(table: Table, place: Any, stride: Any, length: Any, value: Any) -> Any:
    monoid = CompensatedSum(np.promote_types(value.dtype, ir.FLOAT32))
    state = cast(value, monoid.dtype), monoid.neutral()[1]
    while length > 0:
        state = monoid.accumulate(state, cast(table.at(place), value.dtype), None)
        place += stride
        length -= 1
    return cast(monoid.finish(state), value.dtype)


ACCURATE_SUM = Lookup("fold_sum", _COST, _sum)
"""For floats that NumPy adds pairwise, whose error a plain walk would exceed."""
