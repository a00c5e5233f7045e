"""One pass of a radix sort as its kernels see it: its digits, its tables and its buffers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from karray import lang
from karray.kernels.common.tile_sort import DIGITS
from karray.kernels.sort.keys import Elements, Rows, Words
from karray.lang import ir
from karray.lang.intrinsics.items import unravel
from karray.lang.values.arrays import KernelArray
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import primitive, select
from karray.launch.arguments import Size


class Part(NamedTuple):
    """A part of a row: the row, the part's `number` in it, and flat indices.

    The row begins at `start`, and the part runs from `first` to `stop`.
    """

    row: Any
    number: Any
    start: Any
    first: Any
    stop: Any


class Route(NamedTuple):
    """Whether a pass has anything to do, and where it writes."""

    runs: Any
    to_spare: Any
    is_last: Any


@lang.function
def _write_each(write: Callable[[Any, Any], None], places: Any, values: Any, wanted: Any) -> None:
    for place, value, is_wanted in zip(places, values, wanted, strict=True):
        if is_wanted:
            write(place, value)


class Pass(NamedTuple):
    """The pass over one byte.

    Elements alternate between `spare` and the result, in such a way that the last pass that runs
    writes the result. Their original columns, in the narrowest type that fits, alternate likewise
    between the two halves of `columns`.
    """

    rows: Rows
    spare: Elements
    columns: Any
    byte: Any = None
    parts: Any = None
    span: Any = None

    def over(self, byte: int, parts: int, span: int) -> "Pass":
        """The kernel argument for the pass over `byte`, with rows in `parts` parts of `span`."""
        return self._replace(byte=Size(byte), parts=Size(parts), span=Size(span))

    def digit(self, key: Words) -> Any:
        width = key[0].dtype.itemsize
        word = key[0] if len(key) == 1 else select(self.byte < width, key[1], key[0])
        shift = cast(8 * (self.byte & (width - 1)), word.dtype)
        return as_index(primitive("shr", word, shift) & (DIGITS - 1))

    def part(self, task: Any) -> Part:
        row, number = unravel(task, (None, self.parts))
        start, first = row * self.rows.length, number * self.span
        stop = np.minimum(first + self.span, self.rows.length)
        return Part(row, number, start, start + first, start + stop)

    def route(self, varying: Any) -> Route:
        """This pass's route, given a bit for each byte that varies.

        The lowest bit is always set, so that at least one pass runs.
        """
        ahead = as_index(varying) >> self.byte
        later = ahead >> 1
        parity = functools.reduce(lambda bits, by: bits ^ (bits >> by), (8, 4, 2, 1), later)
        return Route((ahead & 1) != 0, (parity & 1) != 0, later == 0)

    @lang.function
    def read(self, route: Route, places: Sequence[Any]) -> list[Words]:
        """The elements at `places`. They are read together, so no branch separates the loads."""
        if self.byte == 0:
            return [self.rows.source.read(place) for place in places]
        if route.to_spare:
            return [self.rows.result.read(place) for place in places]
        return [self.spare.read(place) for place in places]

    def _half(self, second: Any) -> Any:
        return self.rows.number * self.rows.length * as_index(second)

    @lang.function
    def columns_at(self, route: Route, part: Part, places: Sequence[Any]) -> list[Any]:
        """The original columns of the elements that are now at `places`, if the sort is indexed."""
        if (self.byte > 0) & (self.rows.indexed != 0):
            return [self.columns[self._half(~route.to_spare) + place] for place in places]
        return [cast(place - part.start, self.columns.dtype) for place in places]

    @lang.function
    def write(self, route: Route, places: Any, elements: Any, wanted: Any = (True,)) -> None:
        if route.to_spare:
            _write_each(self.spare.write, places, elements, wanted)
        else:
            _write_each(self.rows.result.write, places, elements, wanted)

    @lang.function
    def write_columns(self, route: Route, places: Any, columns: Any, wanted: Any = (True,)) -> None:
        if route.is_last:
            _write_each(self.rows.order.__setitem__, places, columns, wanted)
        else:
            places = [self._half(route.to_spare) + place for place in places]
            _write_each(self.columns.__setitem__, places, columns, wanted)

    @lang.function
    def prefetch(self, route: Route, place: Any) -> None:
        """Prefetch the memory that `write` will touch at `place`."""
        if route.to_spare:
            self.spare.prefetch(place)
        else:
            self.rows.result.prefetch(place)
        if self.rows.indexed:
            if route.is_last:
                self.rows.order.prefetch(place)
            else:
                self.columns.prefetch(self._half(route.to_spare) + place)


class Tables(NamedTuple):
    """The digits' `counts` and their running sums `ends`, both indexed by row, digit and part."""

    counts: Any
    ends: Any
    varying: Any

    def cell(self, sweep: Pass, part: Part, digit: Any) -> Any:
        return (part.row * DIGITS + digit) * sweep.parts + part.number

    def first_place(self, sweep: Pass, part: Part, digit: Any) -> Any:
        cell = self.cell(sweep, part, digit)
        return part.start + as_index(self.ends[cell] - self.counts[cell])

    def route(self, sweep: Pass) -> Route:
        """The pass's route. It is not valid until the first count has found the varying bytes."""
        return sweep.route(self.varying[0])

    @lang.function
    def counting_route(self, sweep: Pass) -> Route:
        return Route(True, False, False) if sweep.byte == 0 else self.route(sweep)

    def report(self, bytes_that_vary: Any) -> None:
        lang.atomic_or(KernelArray.dense(self.varying, (1,)), 0, bytes_that_vary)


def differences(seen: Sequence[Any], key: Words, model: Words) -> Words:
    return tuple(bits | (a ^ b) for bits, a, b in zip(seen, key, model, strict=True))


def nonzero_bytes(key: Words) -> Any:
    """A mask with a bit for each non-zero byte of `key`, the least significant byte first."""
    each = [(word >> 8 * n) & 255 for word in reversed(key) for n in range(word.dtype.itemsize)]
    return sum(cast(byte != 0, ir.UINT32) << n for n, byte in enumerate(each))
