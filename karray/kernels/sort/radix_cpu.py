"""A radix pass on a CPU, where each work-item takes one part of a row."""

from typing import Any

import numpy as np

from karray import lang
from karray.kernels.common.tile_sort import DIGITS
from karray.kernels.sort.radix_pass import Pass, Route, Tables, differences, nonzero_bytes
from karray.lang.values import memory
from karray.lang.values.convert import as_index

PART_LENGTH = 65536
"""A part this long fills several cache lines for each digit, so threads seldom share a line."""

# Elements are read in blocks, one vector at a time, and written one full queue at a time.
_BLOCK, _LANES, _QUEUE = 256, 16, 32


@lang.function
def sort_count_serial(sweep: Pass, tables: Tables) -> None:
    """Count a part's digits. Everything but the increments of the counters is vectorised."""
    part, route, rows = sweep.part(lang.index()[0]), tables.counting_route(sweep), sweep.rows
    if route.runs:
        counts = memory.private_array(DIGITS, as_index(0))
        digits = memory.private_array(_BLOCK, np.uint8(0))
        seen, model = memory.private_array(_LANES, rows.blank_key), rows.key_at(part.start)
        for digit in range(DIGITS):
            counts[digit] = 0
        for lane in range(_LANES):
            seen[lane] = rows.blank_key
        for first in range(part.first, part.stop, _BLOCK):
            count = min(_BLOCK, part.stop - first)
            for n, lane in lang.simd(count, _LANES):
                key = rows.ordering.key(sweep.read(route, [first + n])[0])
                digits[n], seen[lane] = sweep.digit(key), differences(seen[lane], key, model)
            for n in range(count):
                counts[digits[n]] += 1
        for digit in range(DIGITS):
            tables.counts[tables.cell(sweep, part, digit)] = counts[digit]
        if sweep.byte == 0:
            varying = np.uint32(0)
            for lane in range(_LANES):
                varying |= nonzero_bytes(seen[lane])
            tables.report(varying)


@lang.function
def sort_move_serial(sweep: Pass, tables: Tables) -> None:
    """Move a part's elements, through a small queue for each digit that is flushed when full.

    Writing elements one by one would touch more cache lines and pages than the caches hold, and
    often the lines would all be in the same set.
    """
    part, route, rows = sweep.part(lang.index()[0]), tables.route(sweep), sweep.rows
    if route.runs:
        like = rows.blank_key, sweep.columns.dtype.type(0)
        block, queues = (memory.private_array(n, like) for n in (_BLOCK, DIGITS * _QUEUE))
        digits = memory.private_array(_BLOCK, np.uint8(0))
        places, tails = (memory.private_array(DIGITS, as_index(0)) for _ in range(2))
        for digit in range(DIGITS):
            places[digit], tails[digit] = tables.first_place(sweep, part, digit), digit * _QUEUE
        for first in range(part.first, part.stop, _BLOCK):
            count = min(_BLOCK, part.stop - first)
            for n, _ in lang.simd(count, _LANES):
                (element,) = sweep.read(route, [first + n])
                block[n] = element, sweep.columns_at(route, part, [first + n])[0]
                digits[n] = sweep.digit(rows.ordering.key(element))
            for n in range(count):
                own = as_index(digits[n])
                tail = tails[own]
                queues[tail], tails[own] = block[n], tail + 1
                if (tail + 1) & (_QUEUE - 1) == 0:
                    _flush(sweep, route, queues, own, places[own], _QUEUE)
                    places[own], tails[own] = places[own] + _QUEUE, own * _QUEUE
        for digit in range(DIGITS):
            _flush(sweep, route, queues, digit, places[digit], tails[digit] - digit * _QUEUE)


@lang.function
def _flush(sweep: Pass, route: Route, queues: Any, digit: Any, first: Any, count: Any) -> None:
    for n, _ in lang.simd(count, _LANES):
        element, column = queues[digit * _QUEUE + n]
        sweep.write(route, [first + n], [element])
        if sweep.rows.indexed:
            sweep.write_columns(route, [first + n], [column])
        # Prefetch the next flush's lines. Without this, a pass over 2**21 float64 is twice as slow.
        sweep.prefetch(route, first + n + _QUEUE + _LANES // 2)
