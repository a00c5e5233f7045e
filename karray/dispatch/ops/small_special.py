"""The small-array path of operations that NumPy lacks: one compiled loop over NumPy's arrays.

It skips the graph and the planner, and compiles once for each operation and dtype.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karray import lang
from karray.backends.base import Limits
from karray.lang.ops.operation import Operation, Signature
from karray.launch.arguments import BufferSlot, IndexSlot
from karray.launch.device import CPU
from karray.launch.engine import Request, Schedule
from karray.launch.tuning import Tuning


@lang.function
def map_in_place(operation: Operation, dtype: Any, count: Any, arrays: Any, lanes: int) -> None:
    signature = (dtype,) * (len(arrays) + 1)
    for index, _ in lang.simd(count, lanes):
        arrays[0][index] = operation.evaluate(signature, [array[index] for array in arrays])


def _schedule(key: tuple[Operation, Signature], _: Limits, tuning: Tuning) -> Schedule:
    operation, (*operands, dtype) = key
    arrays = tuple(BufferSlot(1 + n, dtype, writable=n == 0) for n in range(len(operands)))
    arguments = operation, dtype, IndexSlot(0), arrays, tuning.vector_bytes // dtype.itemsize
    request = Request(map_in_place, arguments, (1,), 2**62, 0, workgroup=(1,), masked=False)
    return Schedule((request,))


def apply(operation: Operation, signature: Signature, operands: Sequence[Any]) -> Any:
    """What a ufunc would return, for a signature that has one dtype throughout."""
    dtype = signature[-1]
    if len(operands) == 1:
        arrays = [np.array(operands[0], dtype)]
    else:
        # NumPy's iterator lays out what it allocates as it does a ufunc's result.
        given = [np.asarray(x, dtype) for x in operands]
        blanks: list[Any] = [None] * len(given)
        arrays = list(np.nditer(given + blanks, ["zerosize_ok"]).operands[len(given) :])
        for array, operand in zip(arrays, given, strict=True):
            array[...] = operand
    result = arrays[0]
    with CPU.lock:
        launch = CPU.engine.prepare(_schedule, (operation, signature))
    launch([result.size, *[array.ctypes.data for array in arrays]])
    return result if result.ndim else result[()]
