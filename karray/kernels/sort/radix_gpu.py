"""A radix pass on a GPU, where each workgroup takes one part of a row, tile by tile."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from karray import lang
from karray.kernels.common.tile_sort import DIGITS, Tile
from karray.kernels.sort.keys import Words
from karray.kernels.sort.radix_pass import (
    Part,
    Pass,
    Route,
    Tables,
    differences,
    nonzero_bytes,
)
from karray.lang import ir
from karray.lang.values import memory
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import select

TABLE_BYTES_PER_ITEM = 16
"""An item's share of the tables that have an entry for each digit."""
COUNTED_AT_ONCE = 8
"""How many elements an item loads together when it only counts them."""


def per_item(itemsize: int) -> int:
    """How many of a tile's elements an item holds in its registers."""
    return 16 if itemsize <= 8 else 8


def _tile_keys(sweep: Pass, route: Route, part: Part, places: Sequence[Any]) -> list[Words]:
    """The keys at `places`. Past the end the last key repeats, so no load waits on a branch."""
    elements = sweep.read(route, [np.minimum(place, part.stop - 1) for place in places])
    return [*map(sweep.rows.ordering.key, elements)]


@lang.function
def sort_count_group(sweep: Pass, tables: Tables) -> None:
    part, route, rows = sweep.part(lang.group_index()[0]), tables.counting_route(sweep), sweep.rows
    item, size = lang.local_linear_index(), lang.group_size()
    counts, varying = lang.local_array(DIGITS, ir.UINT32), lang.local_array(1, ir.UINT32)
    for digit in range(item, DIGITS, size):
        counts[digit] = 0
    if item == 0:
        varying[0] = 0
    memory.barrier()
    model, seen = rows.key_at(part.start), rows.blank_key
    for first in range(part.first + item, part.stop if route.runs else 0, size * COUNTED_AT_ONCE):
        places = [first + n * size for n in range(COUNTED_AT_ONCE)]
        for place, key in zip(places, _tile_keys(sweep, route, part, places), strict=True):
            seen = differences(seen, key, model)
            if place < part.stop:
                lang.atomic_add(counts, cast(sweep.digit(key), ir.UINT8), 1)
    if sweep.byte == 0:
        lang.atomic_or(varying, 0, nonzero_bytes(seen))
    memory.barrier()
    for digit in range(item, DIGITS if route.runs else 0, size):
        tables.counts[tables.cell(sweep, part, digit)] = counts[digit]
    if sweep.byte == 0 and item == 0:
        tables.report(varying[0])


@lang.function
def move_tile(
    sweep: Pass, route: Route, part: Part, first: Any, claim: Callable[[Any, Any], Any]
) -> None:
    """Move the elements of a part's tile, which begins at `first`, to their destinations.

    `claim(digit, count)` gives the destination of the first of the tile's elements with that digit.
    The tile is sorted by its digits, so that neighbouring items write to neighbouring addresses.
    """
    rows, tile = sweep.rows, Tile(per_item(sweep.rows.itemsize))
    count = min(part.stop - first, tile.length)
    # How far each digit's run has to move from its place in the sorted tile.
    offsets = memory.local_array(DIGITS, as_index(0))
    elements = sweep.read(route, [first + np.minimum(at, count - 1) for at in tile.positions])
    # Padding gets the highest digit, so the stable sort leaves it at the end.
    places, begins, counts = tile.sort(
        [
            select(position < count, sweep.digit(rows.ordering.key(element)), DIGITS - 1)
            for position, element in zip(tile.positions, elements, strict=True)
        ]
    )
    for digit, begin, length in zip(tile.digits, begins, counts, strict=True):
        offsets[digit] = claim(digit, length) - begin
    arrived = [*zip(*[tile.permute(x, places) for x in zip(*elements, strict=True)], strict=True)]
    targets = [
        offsets[sweep.digit(rows.ordering.key(element))] + place
        for element, place in zip(arrived, tile.places, strict=True)
    ]
    sweep.write(route, targets, arrived, [place < count for place in tile.places])
    if rows.indexed:
        # Written as above, these would be kept in registers throughout: 105 in place of 77.
        origins = [np.minimum(first + at, part.stop - 1) for at in tile.positions]
        columns = tile.permute(sweep.columns_at(route, part, origins), places)
        sweep.write_columns(route, targets, columns, [place < count for place in tile.places])


@lang.function
def sort_move_group(sweep: Pass, tables: Tables) -> None:
    part, route = sweep.part(lang.group_index()[0]), tables.route(sweep)
    free = memory.local_array(DIGITS, as_index(0))
    for digit in range(lang.local_linear_index(), DIGITS if route.runs else 0, lang.group_size()):
        free[digit] = tables.first_place(sweep, part, digit)
    memory.barrier()

    def claim(digit: Any, count: Any) -> Any:
        place = free[digit]
        free[digit] = place + count
        return place

    length = per_item(sweep.rows.itemsize) * lang.group_size()
    for first in range(part.first, part.stop if route.runs else 0, length):
        move_tile(sweep, route, part, first, claim)
