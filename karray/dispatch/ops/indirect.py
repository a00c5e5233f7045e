"""Gathers, scatters and other accesses at computed places.

A place is an offset in elements from the start of a storage.
"""

import math

import numpy as np

from karray.dispatch import recording
from karray.dispatch.fusion import plan_cache
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout, structures
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Node, Read, Storage, View, allocate
from karray.dispatch.memory import host, writes
from karray.dispatch.ops import sorting
from karray.dispatch.recording import Operand, folds
from karray.kernels.common import lookups
from karray.kernels.common.even_bins import EVEN_BIN, signature_of, spacing_of
from karray.kernels.common.problem import Fold, Scatter
from karray.kernels.reduce import segments, tallies
from karray.lang import ir
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import Device
from karray.tiers.selection import launcher_for

_INDEX = ir.INT64
_ADD, _EQUAL, _NOT_EQUAL = (OPERATIONS[name] for name in ("add", "equal", "not_equal"))
# A table with an entry for every possible key beats sorting, but may dwarf the array written.
_MOST_ENTRIES, _MOST_ENTRIES_PER_KEY = 2**26, 16


def _shape_of(*operands: Operand) -> Shape:
    return layout.broadcast_shapes(*(operand.shape for operand in operands))


def advance(place: Operand, index: Operand, extent: int, stride: int, device: Device) -> View:
    """The places `index` steps further along an axis."""
    operands = place, index, np.int64(extent), np.int64(stride)
    return recording.apply(
        lookups.ADVANCE, (_INDEX,) * 5, operands, _shape_of(place, index), device
    )


def _table(view: View) -> View:
    """An operand that stands for the whole storage, which is computed now to be indexed."""
    evaluate(view.storage)
    return view.derive((), (), 0)


def _with_axes(view: View, added: int) -> View:
    """The view with `added` more trailing axes, along which it broadcasts."""
    return view.derive((*view.shape, *[1] * added), (*view.strides, *[0] * added), view.offset)


def spread(firsts: View, shape: Shape, strides: Strides) -> View:
    """Extend each place in `firsts` to a block of places with this shape and these strides."""
    firsts, device = _with_axes(firsts, len(shape)), firsts.storage.device
    if math.prod(shape) == 1:
        return firsts
    walk = recording.positions(shape, strides, device)
    return recording.apply(_ADD, (_INDEX,) * 3, [firsts, walk], _shape_of(firsts, walk), device)


def gather(table: View, places: View, strides: Strides) -> View:
    """The pending elements of a view's storage at `places`, laid out by `strides`."""
    signature, device = (table.dtype, _INDEX, table.dtype), table.storage.device
    with device.lock:
        operands = _table(table), places
        return recording.apply(lookups.GATHER, signature, operands, places.shape, device, strides)


def gather_rows(table: View, firsts: View, row: Shape, walk: Strides, strides: Strides) -> View:
    """Equivalent to `gather` at the places `spread(firsts, row, walk)`."""
    if math.prod(row) <= 1:
        return gather(table, spread(firsts, row, walk), strides)
    device, (low, high) = table.storage.device, layout.reach(row, walk, 0)
    signature, shape = (table.dtype, *[_INDEX] * 4, table.dtype), (*firsts.shape, *row)
    with device.lock:
        starts, steps = _with_axes(firsts, len(row)), recording.positions(row, walk, device)
        operands = _table(table), starts, steps, np.int64(-low), np.int64(high - 1)
        return recording.apply(lookups.GATHER_ROWS, signature, operands, shape, device, strides)


def all_within(steps: View, low: int, high: int) -> bool:
    """Whether all of `steps` are in `range(low, high)`, by a single unsigned comparison."""
    operands, signature = (steps, np.uint64(-low % 2**64)), (ir.UINT64,) * 3
    distances = recording.apply(_ADD, signature, operands, steps.shape, steps.storage.device)
    farthest = Fold("maximum", ir.UINT64, tuple(range(len(steps.shape))))
    return int(host.read(folds.record(farthest, distances, ir.UINT64))) < high - low


def search(
    ordered: View,
    values: Operand,
    dtype: ir.DType,
    side: str,
    searches: dict[str, lookups.Lookup] = lookups.SEARCHES,
) -> View:
    """`searchsorted` in a sorted, non-empty 1-D view, with both sides compared as `dtype`."""
    walk = map(np.int64, (ordered.offset, *ordered.strides, *ordered.shape))
    signature = ordered.dtype, _INDEX, _INDEX, _INDEX, dtype, _INDEX
    shape, device = values.shape, ordered.storage.device
    with device.lock:
        operands = [_table(ordered), *walk, values]
        strides = layout.dense_strides(shape)
        return recording.apply(searches[side], signature, operands, shape, device, strides)


def even_bins(edges: View, known: host.HostArray, values: View) -> View:
    """The bin of each value among evenly spaced `edges`, which must start at offset 0.

    `known` is the host's copy of the edges.
    """
    dtype, device = np.promote_types(edges.dtype, values.dtype), edges.storage.device
    signature = signature_of(edges.dtype, dtype)
    with device.lock:
        operands = _table(edges), *spacing_of(known, dtype), values
        return recording.apply(EVEN_BIN, signature, operands, values.shape, device)


def fold_runs(walk: lookups.Lookup, rows: View, starts: View, lengths: View, initial: View) -> View:
    """From `initial`, fold the runs of `rows` that the 1-D `starts` and `lengths` give."""
    device, stride = rows.storage.device, rows.strides[0]
    lengths = _with_axes(lengths, len(rows.shape) - 1)
    signature = rows.dtype, _INDEX, _INDEX, _INDEX, initial.dtype, initial.dtype
    with device.lock:
        firsts = advance(np.int64(rows.offset), starts, 0, stride, device)
        places = spread(firsts, rows.shape[1:], rows.strides[1:])
        operands = _table(rows), places, np.int64(stride), lengths, initial
        return recording.apply(walk, signature, operands, places.shape, device)


def has_atomics(dtype: ir.DType, device: Device) -> bool:
    """Whether `scatter` can combine elements of this dtype with their old values."""
    sizes = (4, 8) if device.limits.atomics64 else (4,)
    return dtype.kind in "iu" and dtype.itemsize in sizes


def scatter(
    target: View,
    places: Operand,
    values: Operand,
    wanted: Operand = np.True_,
    *,
    how: Scatter = "store",
) -> None:
    """Write `values` at those `places` of a view's storage that are `wanted`, in any order.

    A `how` other than "store" combines each value with the old one, and requires `has_atomics`.
    """
    storage, shape = target.storage, _shape_of(places, values, wanted)
    if not math.prod(shape):
        return
    device, signature = storage.device, (_INDEX, target.dtype, ir.BOOL, target.dtype)
    with device.lock:
        writes.before_write(storage)
        operands = [
            apart_from(storage, x) if isinstance(x, View) else x for x in (places, values, wanted)
        ]
        updates = recording.apply(lookups.UPDATE, signature, operands, shape, device)
        assert updates.storage.node is not None
        output = Read(storage, target.dtype, updates.read_over(shape).strides, 0)
        writes.write_through(target, plan_cache.write(updates.storage.node, output, how).run)


def within_fields(wanted: Operand, target: View) -> Operand:
    """Narrow the mask `wanted` of a scatter of `field_words`, so that padding is not written."""
    if target.dtype.names is None or (flags := structures.in_fields(target)) is None:
        return wanted
    shape, device = _shape_of(wanted, flags), target.storage.device
    return recording.apply(
        OPERATIONS["logical_and"], (ir.BOOL,) * 3, [wanted, flags], shape, device
    )


def apart_from(storage: Storage, operand: View) -> View:
    """An operand that a write to `storage` cannot change, copied or computed if need be.

    After `before_write`, only a view of the storage or of shared memory can still be affected.
    """
    if operand.storage.node is None and writes.may_alias(operand.storage, storage):
        operand = recording.copy(operand)
        evaluate(operand.storage)
    elif storage.outsiders:
        recording.release(operand)
    return operand


def can_tally(size: int, width: int, weights: ir.DType | None, device: Device) -> bool:
    return tallies.suits(size, width, weights, device.limits, device.tuning)


def tally(bins: View, width: int, weights: View | None = None) -> View:
    """A histogram in parts: rows whose sum is the count, or weight, of each bin below `width`."""
    device, shape = bins.storage.device, bins.shape
    dtype = tallies.count_dtype(device.tuning) if weights is None else weights.dtype
    with device.lock:
        parts = tallies.parts_of(bins.size, width, device.tuning)
        totals = allocate(device, dtype, (parts, width), (width, 1))
        if weights is not None:
            pair = np.dtype([("bin", bins.dtype), ("weight", dtype)], align=True)
            bins = recording.zipped([bins, weights], pair, shape, device)
        sources, dense = (recording.source_of(bins, shape),), layout.dense_strides(shape)
        node = Node(tallies.TALLY, (bins.dtype, dtype), sources, shape, shape, dense)
        # Drop the view, since the planner may store a value that is still live.
        del bins
        plan_cache.write(node, Read(totals.storage, dtype, (width,) * len(shape), 0)).run()
    return totals


def update_runs(runs: segments.Runs, target: View, *operands: View) -> None:
    """Launch `segments.schedule_runs` on a view's storage. Each operand must be a whole storage."""
    storage, used = target.storage, [operand.storage for operand in operands]
    with storage.device.lock:
        evaluate(*used)
        writes.before_write(storage)
        engine, work = storage.device.engine, runs.rows * runs.columns
        launcher = launcher_for(engine, segments.schedule_runs, runs, False, work)
        bindings = [each.buffer for each in (storage, *used)]
        writes.write_through(target, lambda: launcher.run_aside(bindings, (), used, [storage]))


def last_occurrences(keys: View, count: int) -> View:
    """A mask of the `keys`, all below `count`, that do not occur again later in C order."""
    device, shape = keys.storage.device, keys.shape
    dtype = ir.INT32 if keys.size < 2**31 else ir.INT64
    with device.lock:
        is_sparse = count > max(_MOST_ENTRIES, _MOST_ENTRIES_PER_KEY * keys.size)
        if is_sparse or not has_atomics(dtype, device):
            return _ends_of_sorted_runs(keys)
        numbers = recording.positions(shape, layout.dense_strides(shape), device)
        if count > _MOST_ENTRIES_PER_KEY * keys.size:
            # Only the entries that the keys name are touched, so few keys cost little.
            latest = allocate(device, dtype, (count,), (1,))
            scatter(latest, keys, dtype.type(0))
        else:
            latest = recording.convert(dtype.type(0), dtype, (count,), device, (1,))
            evaluate(latest.storage)
        scatter(latest, keys, numbers, how="max")
        found = gather(latest, keys, layout.dense_strides(shape))
        signature = _INDEX, _INDEX, ir.BOOL
        return recording.apply(_EQUAL, signature, [found, numbers], shape, device)


def _ends_of_sorted_runs(keys: View) -> View:
    """Like `last_occurrences`, in memory that depends only on the number of keys."""
    device, size, dense = keys.storage.device, keys.size, layout.dense_strides(keys.shape)
    line = recording.copy(keys, dense).derive((size,), (1,), 0)
    ordered, order = sorting.sort(line, 0, descending=False, indexed=True)
    assert order is not None
    neighbours = [ordered.derive((size - 1,), (1,), start) for start in (0, 1)]
    ends = recording.apply(_NOT_EQUAL, (_INDEX, _INDEX, ir.BOOL), neighbours, (size - 1,), device)
    flags = recording.convert(np.True_, ir.BOOL, keys.shape, device, dense)
    evaluate(flags.storage)
    scatter(flags, order.derive((size - 1,), (1,), 0), ends)
    return flags
