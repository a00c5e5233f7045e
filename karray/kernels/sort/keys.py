"""What a sort reads and writes, and the unsigned keys that give the elements NumPy's order.

Elements move as raw words, so they keep their bits. The masks that turn words into keys are
arguments, so one kernel serves all the dtypes of a width, in both directions.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from karray import lang
from karray.lang import ir
from karray.lang.values.symbol import Symbol, select
from karray.launch.arguments import BufferSlot, IndexSlot, ScalarSlot, Size

Words: TypeAlias = tuple[Symbol, ...]
"""An element or its key: one word, or two for a complex number, the more significant first."""


class Ordering(NamedTuple):
    sign: Any
    """The sign bit of a float. It is 0 for integers, which are in two's complement already."""
    infinity: Any
    """The bits of infinity. Any greater magnitude is a NaN."""
    flip: Any
    """The bits to invert so that comparing keys as unsigned integers gives the wanted order."""

    @classmethod
    def of(cls, dtype: ir.DType, descending: bool) -> "Ordering":
        word = word_of(dtype)
        ones, top = np.iinfo(word).max, 1 << (8 * word.itemsize - 1)
        flip = word.type(top * (dtype.kind in "ifc") ^ ones * descending)
        if dtype.kind not in "fc":
            return cls(word.type(0), word.type(ones), flip)
        return cls(word.type(top), np.array(np.inf, f"f{word.itemsize}").view(word)[()], flip)

    def _part(self, word: Symbol) -> tuple[Symbol, Symbol]:
        """A number's key, which is the same for both zeros, and whether it is NaN."""
        magnitude = word & ~self.sign
        return select(word == magnitude, word, -magnitude) ^ self.flip, magnitude > self.infinity

    def key(self, element: Words) -> Words:
        """An element's key. NaNs get the highest keys, so they come last in both directions."""
        top = int(np.iinfo(element[0].dtype).max)
        real, real_nan = self._part(element[0])
        if len(element) == 1:
            return (select(real_nan, top, real),)
        # NumPy's order is R + Rj, R + NaNj, NaN + Rj, NaN + NaNj, and then by the non-NaN parts.
        imag, imag_nan = self._part(element[1])
        high = select(real_nan, top - 1, select(imag_nan, top - 2, real))
        return high, select(imag_nan, select(real_nan, top, real), imag)

    def distinct_key(self, word: Symbol) -> Symbol:
        """An ascending key from which `element` recovers a real number: -0.0 comes before 0.0."""
        key = select(word & self.sign != 0, ~word, word ^ self.flip)
        return select(word & ~self.sign > self.infinity, int(np.iinfo(word.dtype).max), key)

    def element(self, key: Symbol) -> Symbol:
        return select(~key & self.sign != 0, ~key, key ^ self.flip)


def word_of(dtype: ir.DType) -> ir.DType:
    return np.dtype(f"u{dtype.itemsize // (2 if dtype.kind == 'c' else 1)}")


def precedes(one: Words, other: Words, wins_ties: Any = False) -> Any:
    before = wins_ties
    for a, b in zip(reversed(one), reversed(other), strict=True):
        before = a < b if before is False else (a < b) | ((a == b) & before)
    return before


def choose(condition: Symbol, one: Words, other: Words) -> Words:
    return tuple(map(functools.partial(select, condition), one, other))


class Elements(NamedTuple):
    """A dense array, each of whose elements consists of `words` words."""

    pointer: Any
    words: int
    offset: Any = 0

    def read(self, place: Any) -> Words:
        first = (self.offset + place) * self.words
        return tuple(self.pointer[first + n] for n in range(self.words))

    def prefetch(self, place: Any) -> None:
        self.pointer.prefetch((self.offset + place) * self.words)

    def write(self, place: Any, element: Sequence[Symbol]) -> None:
        for n, word in enumerate(element):
            self.pointer[(self.offset + place) * self.words + n] = word


class Rows(NamedTuple):
    """A sort as a kernel argument. The permutation `order` is written only if `indexed` is set."""

    source: Elements
    result: Elements
    order: Any
    ordering: Ordering
    indexed: Any
    number: Any
    length: Any

    def key_at(self, place: Any) -> Words:
        return self.ordering.key(self.source.read(place))

    @lang.function
    def put(self, start: Any, column: Any, origin: Any) -> None:
        """Move an element from column `origin` to `column`, in the row that begins at `start`."""
        self.result.write(start + column, self.source.read(start + origin))
        if self.indexed:
            self.order[start + column] = origin

    @property
    def itemsize(self) -> int:
        return int(self.source.pointer.dtype.itemsize * self.source.words)

    @property
    def blank_key(self) -> tuple[Any, ...]:
        return (self.source.pointer.dtype.type(0),) * self.source.words


class Sort(NamedTuple):
    """The problem of sorting dense rows, whose elements consist of `words` words each.

    The bindings are the source, its offset, the result, the int64 permutation, an `Ordering`, and a
    0 that serves as the offset of scratch arrays.
    """

    word: ir.DType
    words: int
    rows: int
    length: int
    indexed: bool
    large_offsets: bool

    @property
    def zero_slot(self) -> int:
        return 4 + len(Ordering._fields)

    @property
    def slots(self) -> int:
        return self.zero_slot + 1

    @property
    def size(self) -> int:
        return self.rows * self.length

    @property
    def itemsize(self) -> int:
        return self.word.itemsize * self.words

    def bind(self) -> Rows:
        return Rows(
            Elements(BufferSlot(0, self.word), self.words, IndexSlot(1)),
            Elements(BufferSlot(2, self.word, True), self.words),
            BufferSlot(3, ir.INT64, True),
            Ordering(*(ScalarSlot(slot, self.word) for slot in range(4, self.zero_slot))),
            *map(Size, (self.indexed, self.rows, self.length)),
        )

    def scale(self, cost: int) -> dict[str, Any]:
        """The fields of a `Request` that say how large the problem is."""
        return {"largest_offset": 2**31 * self.large_offsets, "work": self.size * cost}
