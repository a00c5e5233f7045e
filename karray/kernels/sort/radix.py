"""Radix sorts of long rows: one stable pass for each byte of the key, the least significant first.

Rows are cut into parts. A pass counts each part's digits, scans the counts into places, and moves
the elements there. Unlike a single sweep with look-back, that needs no forward progress.

The first count also finds the bytes that vary, and passes over the others return at once, so
small integers in a wide type sort as narrow ones do. The host never waits to learn which.
"""

from typing import Any

from karray.backends.base import Limits
from karray.kernels.common.problem import Access, Fold, Problem
from karray.kernels.reduce.grouping import grouped
from karray.kernels.reduce.splitting import ALONE
from karray.kernels.scan import schedule_scan
from karray.kernels.sort.keys import Elements, Sort
from karray.kernels.sort.radix_cpu import PART_LENGTH, sort_count_serial, sort_move_serial
from karray.kernels.sort.radix_gpu import (
    LOCAL_BYTES_PER_ITEM,
    PER_ITEM,
    sort_count_group,
    sort_move_group,
)
from karray.kernels.sort.radix_pass import DIGITS, Pass
from karray.lang import ir
from karray.launch.arguments import BufferSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.geometry import ceil_div, fit_workgroup
from karray.launch.tuning import Tuning


def sort_begin(varying: Any) -> None:
    """The first pass always runs, so that something writes the result."""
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


def schedule_radix(sort: Sort, limits: Limits, tuning: Tuning) -> Schedule:
    count, move, size, unit = sort_count_serial, sort_move_serial, 1, PART_LENGTH
    if tuning.cooperative:
        size = fit_workgroup(LOCAL_BYTES_PER_ITEM, limits, tuning)
        count, move, unit = sort_count_group, sort_move_group, size * PER_ITEM
    span = unit * ceil_div(sort.length, unit * ceil_div(tuning.saturating_groups, sort.rows))
    parts = ceil_div(sort.length, span)
    column = ir.INT32 if sort.length < 2**31 else ir.INT64
    table = (column, sort.rows * parts * DIGITS)
    scratch = [(sort.word, sort.size * sort.words), (column, 2 * sort.size * sort.indexed)]
    scratch += [(ir.UINT32, 1), table, table]
    spare, columns, varying, counts, ends = (
        BufferSlot(slot, dtype, True) for slot, (dtype, _) in enumerate(scratch, sort.slots)
    )
    scan = _scan_of(sort, parts, counts, ends, limits, tuning)
    buffers = sort.bind(), Elements(spare, sort.words), columns, counts, ends, varying
    shape, options = (sort.rows * parts * size,), sort.scale(20) | ALONE
    options["workgroup"] = (size,)
    requests = [Request(sort_begin, (varying,), (1,), 0, 1, **ALONE)]
    for byte in range(sort.itemsize):
        sweep = (Pass(*buffers, *map(Size, (byte, parts, span))),)
        requests += Request(count, sweep, shape, **options), *scan.requests
        requests.append(Request(move, sweep, shape, **options))
    nbytes = (dtype.itemsize * length for dtype, length in scratch)
    return Schedule(tuple(requests), (*nbytes, *scan.scratch_bytes))
