"""`ufunc.at`: updates in place, where an element that is named twice is updated twice.

Atomics serve where order cannot matter. Otherwise the places are sorted stably and each one's
updates are made in turn, which gives NumPy's bits on every run.
"""

import math
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import Array
from karray.api.base.values import NoKernel
from karray.api.creation import filled
from karray.api.indexing import gathering, selection
from karray.api.manipulation import joining, reshaping
from karray.api.sorting import searching, sorting
from karray.api.ufunc import ufunc_call, ufuncs
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.ops import indirect
from karray.kernels.common.problem import Scatter
from karray.kernels.reduce import segments
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature

_ATOMICS: dict[str, Scatter] = {
    "add": "add",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "maximum": "max",
    "minimum": "min",
}


def at(ufunc: ufuncs.Ufunc, a: Any, indices: Any, b: Any = None) -> None:
    given = [] if b is None else [values.numeric(b)]
    device = values.common_device((a, *given))
    entries = selection.entries_of(indices, device)
    if type(a) is Array and not values.view_of(a).writable:
        raise ValueError("assignment destination is read-only")
    if values.calls_numpy(device) and selection.is_on_cpu(a, entries):
        # One thread that updates in order beats sorting the indices first.
        key, operands = tuple(map(values.for_numpy, entries)), [*map(values.for_numpy, given)]
        if ufunc.__name__ == "power" and operands:
            # NumPy would meet a negative exponent only after it has spoilt the array.
            np.power(np.ones((), a.dtype), np.min(operands[0], initial=0))
        ufunc._numpy.at(values.writable_host(a), key, *operands)
        return
    if type(a) is not Array:
        raise NoKernel(f"kernels cannot update a {type(a).__name__}")
    x, *rest = values.together(values.numeric(a), *(values.unbound(y, device) for y in given))
    ufunc._numpy.at(np.empty(1, x.dtype), np.empty(0, int), *(np.empty(0, y.dtype) for y in rest))
    signature = ufunc._operation.signature(x.dtype, *(y.dtype for y in rest))
    ufunc.require_quiet_errors(signature)
    if not any(map(selection.is_array, entries)):
        part = x[tuple(entries) if any(e is ... for e in entries) else (*entries, ...)]
        ufunc(part, *(_broadcast(y, part.shape) for y in rest), out=part, casting="unsafe")
        return
    selected = selection.Selection(x, entries)
    source = _broadcast(rest[0] if rest else filled.zeros((), bool, device=device), selected.shape)
    selected.check_bounds()
    if source.size:
        ufuncs.check_operands(ufunc._operation, signature, [x, *rest])
        table, places, operand = selected.pair_with(values.view_of(source))
        _update(ufunc._operation, signature, table, places, operand, math.prod(selected.picked))


def _broadcast(operand: Array, shape: layout.Shape) -> Array:
    try:
        return reshaping.broadcast_to(operand, shape)
    except ValueError:
        shapes = map(ufunc_call.spell_shape, (operand.shape, shape))
        raise ValueError("array of shape {} is not broadcastable to {}".format(*shapes)) from None


def _update(
    operation: Operation, signature: Signature, table: View, places: View, source: View, count: int
) -> None:
    """`places` and `source` have `count` rows, and two rows of places are equal or disjoint."""
    dtype, atomic = table.dtype, _ATOMICS.get(operation.name)
    # What wraps in a wider integer wraps alike in the target's.
    wraps = signature[-1].kind in "iu" and atomic not in ("min", "max")
    if atomic and dtype.kind in "iu" and dtype.itemsize >= 4 and (wraps or signature[-1] == dtype):
        indirect.scatter(table, places, source, how=atomic)
        return
    grid, rows = (values.from_view(view).reshape(count, -1) for view in (places, source))
    narrow = table.storage.nbytes // dtype.itemsize < 2**31
    keys, order = sorting.sorted_with_order(grid[:, 0].astype(ir.INT32 if narrow else ir.INT64))
    changes = searching.flatnonzero(keys[1:] != keys[:-1]) + 1
    edges = joining.concatenate([[0], changes, [count]])
    starts = edges[:-1]
    targets = values.view_of(gathering.pick(keys, starts)[:, None] + (grid[0] - grid[0, 0]))
    old = indirect.gather(table, targets, layout.dense_strides(targets.shape))
    lengths = edges[1:] - starts
    runs = (
        values.view_of(gathering.pick(rows, order)),
        values.view_of(starts),
        values.view_of(lengths),
    )
    new = indirect.fold_runs(segments.left_fold(operation, signature), *runs, old)
    indirect.scatter(table, targets, new)
