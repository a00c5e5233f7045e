"""Radix sorts of long rows: a stable pass for each byte of the key, least significant first.

Rows are cut into parts. A pass counts each part's digits, scans the counts to get destinations, and
moves the elements there. Where workgroups may wait for each other, a pass is one launch
(`onesweep.py`).

The first count also finds which bytes vary. The passes over constant bytes return at once, so small
integers in a wide type sort as quickly as narrow ones. The kernels decide this on the device, so
the host never waits for the answer.
"""

from typing import Any

from karray.backends.base import Limits
from karray.kernels.common.problem import Access, Fold, Problem
from karray.kernels.common.tile_sort import DIGITS, workgroup_for
from karray.kernels.reduce.grouping import grouped
from karray.kernels.reduce.splitting import ALONE
from karray.kernels.scan import schedule_scan
from karray.kernels.sort import onesweep
from karray.kernels.sort.keys import Elements, Sort
from karray.kernels.sort.radix_cpu import PART_LENGTH, sort_count_serial, sort_move_serial
from karray.kernels.sort.radix_gpu import (
    TABLE_BYTES_PER_ITEM,
    per_item,
    sort_count_group,
    sort_move_group,
)
from karray.kernels.sort.radix_pass import Pass, Tables
from karray.lang import ir
from karray.launch.arguments import BufferSlot
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div
from karray.launch.tuning import Tuning


def sort_begin(varying: Any) -> None:
    """Mark the first byte as varying, so that at least one pass runs and writes the result."""
    varying[0] = 1


def _scan_of(
    sort: Sort, parts: int, counts: BufferSlot, ends: BufferSlot, limits: Limits, tuning: Tuning
) -> Schedule:
    width, dtype = DIGITS * parts, counts.dtype
    source, target = (Access(b.slot, dtype, sort.zero_slot, (width, 1)) for b in (counts, ends))
    fold, large = Fold("add", dtype, (1,), cumulative=True), sort.large_offsets
    fold = grouped(fold, (sort.rows, width), [source.strides], tuning.cooperative)
    problem = Problem((sort.rows, width), (source,), (0,), (target,), fold, ends.slot + 1, large)
    return schedule_scan(problem, limits, tuning)


def _counting_each_pass(
    sort: Sort, sweep: Pass, slot: int, size: int, limits: Limits, tuning: Tuning
) -> Schedule:
    count, move, unit = sort_count_serial, sort_move_serial, PART_LENGTH
    if tuning.cooperative:
        count, move, unit = sort_count_group, sort_move_group, size * per_item(sort.itemsize)
    span = unit * ceil_div(sort.length, unit * ceil_div(tuning.saturating_groups, sort.rows))
    parts, column = ceil_div(sort.length, span), sweep.columns.dtype
    varying = BufferSlot(slot, ir.UINT32, True)
    counts, ends = (BufferSlot(slot + n, column, True) for n in (1, 2))
    scan = _scan_of(sort, parts, counts, ends, limits, tuning)
    shape, options = (sort.rows * parts * size,), sort.scale(20) | ALONE
    options["workgroup"] = (size,)
    requests = [Request(sort_begin, (varying,), (1,), 0, 1, **ALONE)]
    for byte in range(sort.itemsize):
        given = sweep.over(byte, parts, span), Tables(counts, ends, varying)
        requests += Request(count, given, shape, **options), *scan.requests
        requests.append(Request(move, given, shape, **options))
    table = column.itemsize * sort.rows * parts * DIGITS
    return Schedule(tuple(requests), (4, table, table, *scan.scratch_bytes))


def schedule_radix(sort: Sort, limits: Limits, tuning: Tuning) -> Schedule:
    size = workgroup_for(TABLE_BYTES_PER_ITEM, limits, tuning) if tuning.cooperative else 1
    column = ir.INT32 if sort.length < 2**31 else ir.INT64
    spare = Elements(BufferSlot(sort.slots, sort.word, True), sort.words)
    sweep = Pass(sort.bind(), spare, BufferSlot(sort.slots + 1, column, True))
    if tuning.forward_progress and sort.length <= onesweep.LONGEST_ROW:
        passes = onesweep.schedule_passes(sort, sweep, sort.slots + 2, size, tuning)
    else:
        passes = _counting_each_pass(sort, sweep, sort.slots + 2, size, limits, tuning)
    buffers = sort.size * sort.itemsize, 2 * sort.size * sort.indexed * column.itemsize
    return Schedule(passes.requests, (*buffers, *passes.scratch_bytes))
