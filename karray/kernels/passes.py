"""What one pass of a reduction reads, how that is cut up, and where its results go."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from karray import lang
from karray.kernels.folding import Partials
from karray.kernels.fused import Fused, Operand, consecutive
from karray.kernels.monoids import Monoid, State
from karray.lang.items import unravel


class Elements(NamedTuple):
    """The source of a first pass. `numbering` gives the index that `argmax` reports.

    With `flattened`, the extents of the reduced axes, a kernel sees those as one, in C order.
    """

    fused: Fused
    numbering: Operand | None
    along: bool
    flattened: tuple[Any, ...] = ()

    def _number(self, position: Sequence[Any]) -> Any:
        return self.numbering.read(position) if self.numbering else None

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        reduced = unravel(reduced[0], self.flattened) if self.flattened else reduced
        position = (*output, *reduced) if self.along else (*reduced, *output)
        return monoid.accumulate(state, self.fused.evaluate(position)[0], self._number(position))

    def pack(self, first: Sequence[Any], count: int) -> list[tuple[Any, Any]]:
        """The value and number of each of `count` consecutive elements."""
        pairs = zip(self.fused.evaluate_pack(first, count), consecutive(first, count), strict=True)
        return [(value, self._number(position)) for (value,), position in pairs]

    def prefetch(self, position: Sequence[Any]) -> None:
        self.fused.prefetch(position)


class Parts(NamedTuple):
    """The source of a final pass."""

    partials: Partials

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        return monoid.combine(state, self.partials.read(reduced[-1], output))

    def prefetch(self, position: Sequence[Any]) -> None:
        """The first pass has left them in the cache."""


class Sink(NamedTuple):
    """Where a state goes. One kernel serves split and unsplit reductions alike."""

    result: Operand
    partials: Partials | None
    splits: Any

    @lang.function
    def put(self, monoid: Monoid, split: Any, output: Any, state: State) -> None:
        if self.partials is not None and self.splits > 1:
            self.partials.write(split, output, state)
        else:
            self.result.write(output, monoid.finish(state))


class Tiling(NamedTuple):
    """The reduced axes as rows of the last one, cut into tiles: one for each split, in order."""

    extents: tuple[Any, ...]
    rows: Any
    column_tiles: Any
    tile_rows: Any
    tile_length: Any

    @lang.function
    def bounds(self, split: Any) -> tuple[Any, Any, Any, Any]:
        top, bottom = 0, 1
        if len(self.extents) > 1:
            row_tile, split = unravel(split, (None, self.column_tiles))
            top = row_tile * self.tile_rows
            bottom = min(top + self.tile_rows, self.rows)
        left = split * self.tile_length
        return top, bottom, left, min(self.tile_length, self.extents[-1] - left)
