"""Python's lists of numbers, and lists of those, which native code reads and changes in place."""

import functools
import sys
from typing import Any, NoReturn

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.frontend import expressions, python_types
from karray.lang.ir.trees import Node
from karray.lang.values import control, watch
from karray.lang.values.convert import cast
from karray.lang.values.narrowing import bounded, fitted
from karray.lang.values.symbol import NUMBER_TYPES, select, types_of, weakened
from karray.loops import blueprint, runtime
from karray.loops.computing import arrays, calls, subscripts
from karray.loops.computing.machine import Memory, Restart, machine, natively, when
from karray.loops.tracing import sequences

_UNEXPECTED = "a list holds something else than it did at first"
_NOT_STORED = "it changes a tuple, or replaces an item that is not a number"
_MOST_TYPES = 4
_KINDS = {"b": "truths", "i": "integers", "u": "integers"}
_READ_WORK, _STORE_WORK = 4, 30


def _types_in(places: int) -> list[Any]:
    return [kind for place, kind in enumerate(NUMBER_TYPES) if places >> place & 1]


def family_of(places: int) -> str:
    """Which lists share their possible types with one that holds these.

    With few families, a loop can swap two lists, while a list of indices still holds only integers.
    """
    families = {_KINDS.get(np.dtype(kind).kind, "numbers") for kind in _types_in(places)}
    return families.pop() if len(families) == 1 else "numbers"


def expect(family: str, places: int) -> int:
    """Note that the lists of a family may hold these types, and return all that they may."""
    known = machine().lessons.listed.get(family, 0)
    if places & ~known:
        machine().lessons.listed[family] = known | places
        if family in machine().families_used:
            raise Restart
    machine().families_used.add(family)
    return known | places


def _routine(name: str, *operands: Any) -> Any:
    return weakened(machine().invoke(machine().routine("runtime", name), ir.INT64, *operands))


def _word_at(address: Any) -> Any:
    return weakened(Memory(address, ir.INT64).load())


@natively
def _has_type(item: Any, name: Any) -> Any:
    """Whether the object at an address has a type, named by its place in `NUMBER_TYPES` or text."""
    return _word_at(item + runtime.TYPE_AT) == machine().routine("object", name)


@natively
def _value_of(item: Any, kind: type) -> Any:
    if kind is bool:
        return item == machine().routine("object", "True")
    if kind is int:
        value = _routine("list_integer", item)
        watch.notice(value == -(2**63), watch.OVERFLOW)
        return value
    # Python's floats and complex numbers, and NumPy's scalars, hold their value in the same place.
    return calls.number_of_type(kind, Memory(item + runtime.VALUE_AT, arrays.dtype_of_number(kind)))


def _number_at(item: Any, kind: type, *others: type) -> Any:
    is_it = _has_type(item, NUMBER_TYPES.index(kind))
    if others:
        return control.choose(
            is_it, lambda: _value_of(item, kind), lambda: _number_at(item, *others)
        )
    watch.notice(expressions.logical_not(is_it), _UNEXPECTED)
    return _value_of(item, kind)


class NumberList(Node):
    """The address of a list or tuple, with its depth of nesting as text, and its family."""

    def __init__(self, *branches: Any) -> None:
        super().__init__(*branches)
        self.address, self._depth, self._family = branches[0], int(branches[1]), branches[2]

    def __repr__(self) -> str:
        return f"a list of {'lists of ' * (self._depth - 1)}{self._family}"

    def __bool__(self) -> NoReturn:
        raise KernelError("it takes the truth of a list")

    @natively
    def length(self) -> Any:
        return bounded(_word_at(self.address + runtime.SIZE_AT), sequences.EXTENTS)

    def as_sequence(self) -> sequences.Indexed:
        machine().lengths_kept += 1
        return sequences.Indexed(self.length(), self.item)

    @natively
    def item(self, key: Any) -> Any:
        state, index = machine(), subscripts.checked_index(key, self.length())
        state.charge(_READ_WORK)
        # A list points to its items, and a tuple holds them. Either has a word to read there.
        listed, tupled = (
            _word_at(self.address + runtime.LISTED_AT),
            self.address + runtime.TUPLED_AT,
        )
        items = select(
            cast(_has_type(self.address, "list"), ir.BOOL), cast(listed, ir.INT64), tupled
        )
        item = weakened(Memory(items, ir.INT64).load(index))
        if self._depth > 1:
            watch.notice((_has_type(item, "list") | _has_type(item, "tuple")) ^ True, _UNEXPECTED)
            with when(state.given(blueprint.SET_APART) != 0):
                is_apart = _routine("is_set_apart", item, state.address_of(0))
                watch.notice(is_apart != 0, "a row is also one of the loop's other lists")
            return number_list(item, self._depth - 1, self._family)
        kinds = _types_in(state.lessons.listed.get(self._family, 0)) or [float]
        if len(kinds) > _MOST_TYPES:
            raise KernelError("its lists hold numbers of too many types")
        # Only under Python's semantics does a number remember which of several types it has.
        with watch.suspended(False):
            return _number_at(item, *kinds)

    def store(self, key: Any, value: Any) -> None:
        self._change(natively(subscripts.checked_index)(key, self.length()), value)

    def append(self, value: Any) -> None:
        machine().lists_grown += 1
        self._change(None, value)

    def _change(self, index: Any, value: Any) -> None:
        if self._depth > 1 or not control.is_number(value):
            raise KernelError(f"it puts something else than a number in {self}")
        python_types.by_actual_type(functools.partial(self._put, index), value, promotes=False)

    @natively
    def _put(self, index: Any, number: Any) -> None:
        state, (kind,) = machine(), types_of(number)
        place, dtype = NUMBER_TYPES.index(kind), arrays.dtype_of_number(kind)
        if self._family in ("numbers", family_of(1 << place)):
            expect(self._family, 1 << place)
        address = state.address_of(blueprint.OPERANDS)
        Memory(address, dtype).store(fitted(number, dtype))
        state.charge(_STORE_WORK)
        if index is None:
            state.change_list("list_append", _NOT_STORED, self.address, place, address)
        else:
            given = self.address, index, place, address, state.post(16)
            state.change_list("list_store", _NOT_STORED, *given)


def number_list(address: Any, depth: int, family: str) -> NumberList:
    # Paths can meet only if their fixed parts are the same objects.
    return NumberList(address, sys.intern(str(depth)), family)
