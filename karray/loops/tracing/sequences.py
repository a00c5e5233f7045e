"""What a `for` loop can run over, as a length and a function that gives each item."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.ir.trees import Node
from karray.lang.values import watch
from karray.lang.values.control import Range
from karray.lang.values.convert import cast
from karray.lang.values.narrowing import bounded, require_within
from karray.lang.values.symbol import Symbol, select, weakened
from karray.loops.computing import arrays, scalars
from karray.loops.computing.arrays import Array, View
from karray.loops.computing.machine import Memory, natively

EXTENTS = 0, 2**61
_BOUNDS = -(2**60), 2**60


class Indexed:
    """An indexable sequence. If it `is_iterator`, it can be used only once and cannot be named."""

    def __init__(self, length: Any, item: Callable[[Any], Any], is_iterator: bool = False) -> None:
        self.length, self.item, self.is_iterator = length, natively(item), is_iterator

    def __bool__(self) -> NoReturn:
        raise KernelError("it takes the truth of a range or an iterator")


class Character(Node):
    """A string of one character, held as its code point."""

    def __bool__(self) -> bool:
        return True


def text(address: Any, length: Any, unit: ir.DType) -> Indexed:
    def item(number: Any) -> Character:
        return Character(weakened(cast(Memory(address, unit).load(number), ir.INT64)))

    return Indexed(length, item)


def _row_of(x: View, number: Any) -> Any:
    address = x.address_at([number])
    if x.rank == 1:
        return Memory(address, x.dtype).load()
    return x.derive(address, x.shape[1:], x.strides[1:])


@natively
def make_range(*given: Any) -> Range | range:
    bounds = list(map(scalars.as_index, given))
    if not any(isinstance(bound, Symbol) for bound in bounds):
        return range(*bounds)
    for bound in bounds:
        require_within(bound, _BOUNDS, watch.OVERFLOW)
    return Range(*([0, *bounds] if len(bounds) == 1 else bounds))


@natively
def length_of_range(bounds: Range | range) -> Any:
    if isinstance(bounds, range):
        return len(bounds)
    start, stop, step = bounds.start, bounds.stop, bounds.step
    if isinstance(step, Symbol):
        watch.notice(step == 0, watch.DOMAIN)
    is_unit = not isinstance(step, Symbol) and abs(step) == 1
    count = (stop - start) * step if is_unit else -((start - stop) // step)
    return bounded(weakened(select(count > 0, count, 0)), EXTENTS)


def indexed(value: Any) -> Indexed:
    if hasattr(value, "prefer_in_place"):
        value.prefer_in_place()
    value = value.as_sequence() if hasattr(value, "as_sequence") else value
    if isinstance(value, Indexed):
        return value
    if isinstance(value, Array):
        x = arrays.in_memory(value)
        return Indexed(x.shape[0], functools.partial(_row_of, x))
    if isinstance(value, Range | range):
        if isinstance(value, range) and max(abs(value.start), abs(value.stop)) > _BOUNDS[1]:
            raise KernelError(watch.OVERFLOW)
        return Indexed(length_of_range(value), lambda n: value.start + n * value.step)
    raise KernelError(f"it runs over a {type(value).__name__}")


def known_items(value: Any) -> tuple[Any, ...] | None:
    is_list = type(getattr(value, "value", None)) is list
    return arrays.items_of(value.as_sequence() if is_list else value)


class Unrolled:
    """An iterator over a tuple or a list."""

    def __init__(self, items: Any) -> None:
        self.items = tuple(items)


def unrolled(value: Any) -> tuple[Any, ...] | None:
    """The items of an iterable whose length is known at compile time, or else None."""
    return value.items if type(value) is Unrolled else known_items(value)


@natively
def make_zip(*iterables: Any) -> Any:
    if None not in (known := list(map(unrolled, iterables))):
        return Unrolled(zip(*known, strict=False))
    parts = list(map(indexed, iterables))

    def shorter(a: Any, b: Any) -> Any:
        return weakened(select(cast(b < a, ir.BOOL), cast(b, ir.INT64), a))

    length = functools.reduce(shorter, [part.length for part in parts])
    return Indexed(length, lambda n: tuple(part.item(n) for part in parts), True)


@natively
def make_enumerate(iterable: Any, start: Any = 0) -> Any:
    start = scalars.as_index(start)
    require_within(start, _BOUNDS, watch.OVERFLOW)
    if (items := unrolled(iterable)) is not None:
        return Unrolled((start + n, item) for n, item in enumerate(items))
    part = indexed(iterable)
    return Indexed(
        part.length,
        lambda n: (n if type(start) is int and not start else n + start, part.item(n)),
        True,
    )


@natively
def make_reversed(iterable: Any) -> Any:
    if (items := known_items(iterable)) is not None:
        return Unrolled(items[::-1])
    if (part := indexed(iterable)).is_iterator:
        raise KernelError("it reverses an iterator")
    return Indexed(part.length, lambda n: part.item(part.length - 1 - n), True)
