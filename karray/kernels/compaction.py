"""Keeps the elements at which a mask is true, in order.

One kernel counts each chunk of the mask. Once those counts are summed, which also sizes the
result, another fills in each chunk's part. No index is ever stored for an element that is dropped.
"""

import operator
from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels.folding import ALONE
from karray.kernels.fused import Operand
from karray.lang import collectives, ir, memory
from karray.lang.items import as_index
from karray.launch.arguments import BufferSlot, IndexSlot, Size
from karray.launch.engine import Request, Schedule
from karray.launch.planning import ceil_div, fit_workgroup
from karray.launch.tuning import Tuning

CHUNK = 2048
# A chunk adds at most 32 to each lane, so a byte holds it.
_LANES = 64
_EIGHT = tuple(range(8))
_EIGHT_TRUE = 0x0101010101010101


class Compaction(NamedTuple):
    """The bindings are the mask and its offset, then the counts when counting; or else their
    running sum from 0, the result, and the source with its offset and stride."""

    length: int
    large_offsets: bool
    dtype: ir.DType | None = None
    """Of the source. Without one, the result has the positions themselves."""
    aligned: bool = False
    """Whether the mask can be read as 8-byte words."""


@lang.function
def count_lanes(mask: Operand, length: Any, counts: Any) -> None:
    (chunk,) = lang.index()
    first = chunk * CHUNK
    tallies = memory.private_array(_LANES, ir.UINT8.type(0))
    for lane, _ in lang.simd(_LANES, _LANES):
        tallies[lane] = 0
    for step, lane in lang.simd(min(CHUNK, length - first), _LANES):
        tallies[lane] += mask.read((first + step,))
    total = as_index(0)
    for lane in range(_LANES):
        total += as_index(tallies[lane])
    counts[chunk] = total


@lang.function
def compact_serial(
    mask: Operand, length: Any, starts: Any, result: Any, source: Operand, words: Any, whole: Any
) -> None:
    """Masks come in runs, so eight flags that agree are dealt with at once, within the first
    `whole` positions. Of others every element is written, and the next overwrites it unless it is
    kept: nothing branches on a flag. The loop ends with the last one kept, so it never writes a
    neighbour's part."""
    (chunk,) = lang.index()
    position, place, stop = chunk * CHUNK, as_index(starts[chunk]), as_index(starts[chunk + 1])
    end = min(position + CHUNK, length)
    while (place + 8 <= stop) & (position + 8 <= min(end, whole)):
        flags = words[(mask.offset + position) >> 3]
        if flags == _EIGHT_TRUE:
            for step in _EIGHT:
                result[place + step] = source.read((position + step,))
            place += 8
        elif flags != 0:
            for step in _EIGHT:
                result[place] = source.read((position + step,))
                place += mask.read((position + step,))
        position += 8
    while (place < stop) & (position < end):
        if (position & 7 == 0) & (position + 8 <= whole) and words[
            (mask.offset + position) >> 3
        ] == 0:
            position += 8
        else:
            result[place] = source.read((position,))
            place += mask.read((position,))
            position += 1


@lang.function
def _flag(mask: Operand, position: Any, length: Any) -> Any:
    return as_index(mask.read((min(position, length - 1),)) & (position < length))


@lang.function
def count_group(mask: Operand, length: Any, counts: Any) -> None:
    (chunk,) = lang.group_index()
    rank, count = lang.local_linear_index(), as_index(0)
    for step in range(rank, CHUNK, lang.group_size()):
        count += _flag(mask, chunk * CHUNK + step, length)
    total = collectives.group_reduce(operator.add, count, as_index(0))
    if rank == 0:
        counts[chunk] = total


@lang.function
def compact_group(mask: Operand, length: Any, starts: Any, result: Any, source: Operand) -> None:
    """The chunk's kept positions are listed in local memory, so that the writes coalesce."""
    (chunk,) = lang.group_index()
    rank, size, first = lang.local_linear_index(), lang.group_size(), chunk * CHUNK
    own, count = rank * (CHUNK // size), as_index(0)
    for step in range(own, own + CHUNK // size):
        count += _flag(mask, first + step, length)
    place = collectives.group_scan(operator.add, count, as_index(0), False)
    kept = memory.local_array(CHUNK, ir.UINT16.type(0))
    for step in range(own, own + CHUNK // size):
        if _flag(mask, first + step, length):
            kept[place] = step
            place += 1
    memory.barrier()
    start = as_index(starts[chunk])
    for place in range(rank, as_index(starts[chunk + 1]) - start, size):
        result[start + place] = source.read((first + as_index(kept[place]),))


def _schedule(
    kernels: Any, more: tuple[Any, ...], problem: Compaction, limits: Limits, tuning: Tuning
) -> Schedule:
    mask = Operand(BufferSlot(0, ir.BOOL), IndexSlot(1), (1,))
    arguments, chunks = (mask, Size(problem.length), *more), ceil_div(problem.length, CHUNK)
    scale = 2**31 * problem.large_offsets, 4 * problem.length
    if not tuning.cooperative:
        return Schedule((Request(kernels[0], arguments, (chunks,), *scale, **ALONE),))
    size = fit_workgroup(16, limits, tuning)
    request = Request(kernels[1], arguments, (chunks * size,), *scale, (size,), masked=False)
    return Schedule((request,))


def schedule_count(problem: Compaction, limits: Limits, tuning: Tuning) -> Schedule:
    counts = BufferSlot(2, ir.INT64, writable=True)
    return _schedule((count_lanes, count_group), (counts,), problem, limits, tuning)


def schedule_compaction(problem: Compaction, limits: Limits, tuning: Tuning) -> Schedule:
    dtype, source = ir.INT64, Operand(None, 0, (1,))
    if problem.dtype is not None:
        dtype = problem.dtype
        source = Operand(BufferSlot(4, dtype), IndexSlot(5), (IndexSlot(6),))
    more: tuple[Any, ...] = BufferSlot(2, ir.INT64), BufferSlot(3, dtype, writable=True), source
    if not tuning.cooperative:
        more += BufferSlot(0, ir.INT64), Size(problem.length * problem.aligned)
    return _schedule((compact_serial, compact_group), more, problem, limits, tuning)
