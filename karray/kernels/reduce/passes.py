"""What one pass of a reduction reads, how that is cut up, and where its results go."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from karray import lang
from karray.kernels.common.fused import Fused, Operand, consecutive
from karray.kernels.common.problem import Apply
from karray.kernels.monoids import Monoid, State
from karray.kernels.reduce.splitting import Partials
from karray.lang.intrinsics.items import unravel


def needed(terms: Sequence[Any], results: Iterable[int], known: Container[int] = ()) -> set[int]:
    """The terms that `results` are computed from, back to reductions and those `known`."""
    wanted = set(results)
    for number in range(max(wanted), -1, -1):
        if number in wanted and type(terms[number]) is Apply and number not in known:
            wanted.update(terms[number].operands)
    return wanted


def restricted(fused: Fused, results: Sequence[int], known: Mapping[int, Any]) -> Fused:
    """The part of an expression that computes `results`, with `known` in place of some terms."""
    wanted = needed(fused.terms, results, known)
    terms = fused.terms[: max(wanted) + 1]
    kept = [known.get(n, term) if n in wanted else None for n, term in enumerate(terms)]
    return fused._replace(terms=tuple(kept), results=tuple(results))


class Elements(NamedTuple):
    """The source of a first pass. `numbering` gives the index that `argmax` reports.

    With `flattened`, the extents of the reduced axes, a kernel sees those as one, in C order.
    The last results of `fused` are not folded, but kept in the private arrays of `copies`.
    """

    fused: Fused
    numbering: Operand | None
    along: bool
    flattened: tuple[Any, ...] = ()
    copies: tuple[Any, ...] = ()
    ahead: Fused | None = None
    """Whose next row to prefetch meanwhile."""

    def _position(self, output: Any, reduced: Any) -> tuple[Any, ...]:
        reduced = unravel(reduced[0], self.flattened) if self.flattened else reduced
        return (*output, *reduced) if self.along else (*reduced, *output)

    def _number(self, position: Sequence[Any]) -> Any:
        return self.numbering.read(position) if self.numbering else None

    def at(self, output: Any, reduced: Any) -> list[Any]:
        values = self.fused.evaluate(self._position(output, reduced))
        if self.ahead is not None:
            self.ahead.prefetch((*output[:-1], output[-1] + 1, *reduced))
        folded = len(values) - len(self.copies)
        for copy, value in zip(self.copies, values[folded:], strict=True):
            copy[reduced[-1]] = value
        return values[:folded]

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        values: Any = self.at(output, reduced)
        return monoid.accumulate(state, values, self._number(self._position(output, reduced)))

    def absorb(self, monoid: Monoid, state: State, block: State, output: Any, first: Any) -> State:
        """Take in the block that starts at `first` among the reduced axes."""

        def number(place: Any) -> Any:
            return self._number(self._position(output, (*first[:-1], first[-1] + place)))

        return monoid.absorb(state, block, number)

    def pack(self, first: Sequence[Any], count: int) -> list[tuple[Any, Any]]:
        """The values and number of each of `count` consecutive elements."""
        pairs = zip(self.fused.evaluate_pack(first, count), consecutive(first, count), strict=True)
        return [(values, self._number(position)) for values, position in pairs]


class Parts(NamedTuple):
    """The source of a GPU's final pass."""

    partials: Partials

    def fold(self, monoid: Monoid, state: State, output: Any, reduced: Any) -> State:
        return monoid.combine(state, self.partials.read(reduced[-1], output))


class Epilogue(NamedTuple):
    """What is computed from a reduction's results, which are the terms of these `numbers`."""

    fused: Fused
    numbers: tuple[int, ...]
    outputs: tuple[Operand, ...]

    def write(self, output: Any, results: list[Any]) -> None:
        known = dict(zip(self.numbers, results, strict=True))
        values = restricted(self.fused, self.fused.results, known).evaluate(output)
        for operand, value in zip(self.outputs, values, strict=True):
            operand.write(output, value)


class Sink(NamedTuple):
    """Where a state goes. One kernel serves split and unsplit reductions alike.

    On a CPU it is their final pass too, which has no elements but `earlier` parts to take in.
    """

    epilogue: Epilogue
    partials: Partials | None
    splits: Any
    earlier: Any = 0

    def part(self, number: Any, output: Any) -> State:
        assert self.partials is not None
        return self.partials.read(number, output)

    @lang.function
    def put(self, monoid: Monoid, split: Any, output: Any, state: State) -> None:
        if self.partials is not None and self.splits > 1:
            self.partials.write(split, output, state)
        else:
            self.epilogue.write(output, monoid.finish(state))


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
