"""How a value leaves native code: as words, and a layout by which the runtime reads them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.frontend import python_types
from karray.lang.ir.trees import leaves
from karray.lang.values import control, watch
from karray.lang.values.convert import to_stored
from karray.lang.values.narrowing import fitted
from karray.lang.values.symbol import NUMBER_TYPES, Symbol, types_of
from karray.loops.blueprint import Layout
from karray.loops.computing import arrays
from karray.loops.computing.machine import machine, word
from karray.loops.tracing.inputs import Outside
from karray.loops.tracing.lists import NumberList
from karray.loops.tracing.sequences import Character

Write: TypeAlias = Callable[[tuple[int, ...], tuple[ir.Value, ...]], int]
"""Takes a part's path in the value and its scalars, and returns the index of its first word."""

_MOST_MIXED_NUMBERS = 3


def _layout_of(value: Any, place: tuple[int, ...], write: Write, exact: dict[int, Any]) -> Layout:
    value = exact.get(id(value), value)
    if control.is_number(value):
        (kind,) = types_of(value)
        parts = to_stored(fitted(value, arrays.checked(np.dtype(kind))))
        return "number", NUMBER_TYPES.index(kind), write(place, parts)
    if type(value) is arrays.View:
        machine().handed_arrays += isinstance(value.origin, Symbol)
        parts = tuple(map(word, (value.origin, value.is_whole, *value.words())))
        return "array", value.dtype.char, value.rank, write(place, parts)
    if type(value) is tuple or (type(value) is arrays.Listed and not value.has_name):
        items = enumerate(arrays.items_of(value) or ())
        kind_name = "tuple" if type(value) is tuple else "list"
        return kind_name, *(_layout_of(x, (*place, n), write, exact) for n, x in items)
    if type(value) is NumberList:
        return "row", write(place, (word(value.address),))
    if type(value) is Character:
        return "character", write(place, (word(value.branches[0]),))
    if type(value) is Outside:
        return "input", value.number
    if value is None or type(value) is str:
        return "constant", value
    kind_name = "list" if type(value) is arrays.Listed else type(value).__name__.lower()
    raise KernelError(f"it keeps a {kind_name} that it has made")


def hand_back(value: Any, start: Callable[[], Write], finish: Callable[[Layout], None]) -> None:
    """Write a value for the runtime, in one branch for each combination of its numbers' types."""
    mixed = [x for x in leaves(value) if isinstance(x, Symbol) and x.actual]
    if len(mixed) > _MOST_MIXED_NUMBERS:
        raise KernelError("the types in a tuple depend on the path taken")

    def with_types_of(*numbers: Symbol) -> None:
        with watch.suspended():
            finish(_layout_of(value, (), start(), dict(zip(map(id, mixed), numbers, strict=True))))

    python_types.by_actual_type(with_types_of, *mixed, promotes=False)
