"""Values from outside the loop. Each becomes an input, with a kind that every entry checks."""

import itertools
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from karray.api.base import handles
from karray.dispatch.memory import host
from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.values.narrowing import bounded, limits
from karray.lang.values.symbol import NUMBER_TYPES, weakened
from karray.launch.device import CPU
from karray.loops import blueprint, known, runtime
from karray.loops.blueprint import Kind
from karray.loops.computing import arrays, calls
from karray.loops.computing.machine import Memory, Restart, machine
from karray.loops.tracing import lists, sequences

_LONGEST_SEQUENCE = 64
# Picking among more items than this takes longer than reading a list in place.
_MOST_PICKED_FROM = 8
# An integer that is small now is assumed to stay so, which avoids most checks for overflow.
_INTEGER_CLASSES = (1, 2**31), (0, 2**31), (-(2**31), 2**31)
_DTYPE_NAMES = ("builtins.bool", "builtins.int", "builtins.float", "builtins.complex")


class Field(NamedTuple):
    """An attribute or an item that the loop assigns, and that holds a number of type `kind`."""

    kind: type
    word: int


class Outside:
    """An input that is not a number, array or tuple, such as a function, a module or a string."""

    def __init__(self, inputs: "Inputs", place: tuple[int, str, Any], value: Any) -> None:
        self._inputs, self._place, self.value = inputs, place, value
        self.name, self.is_item = known.name_of(value), place[1] == "item"
        kind = ("known", self.name) if self.name else ("object",)
        self.number = inputs.add(*place, kind, 0)[0]

    def __repr__(self) -> str:
        return self.name or f"a {type(self.value).__name__}"

    def __bool__(self) -> NoReturn:
        raise KernelError(f"it takes the truth of {self}")

    @property
    def as_dtype(self) -> Any:
        is_type = isinstance(self.value, type) and issubclass(self.value, np.generic)
        if self.name and (is_type or self.name in _DTYPE_NAMES or self.name.startswith("dtype.")):
            return np.dtype(self.value)
        return self.constant() if type(self.value) is str else self

    def require(self, kind: Kind, words: int = 0) -> int:
        """Add a guard that this value is of `kind`, and return the index of its first word."""
        return self._inputs.add(*self._place, kind, words)[1]

    def follow(self, step: str, key: Any) -> Any:
        found = self._find(step, key)
        if type(found) is not Field:
            return found
        memory = Memory(machine().address_of(found.word), np.dtype(found.kind))
        return calls.number_of_type(found.kind, memory)

    def changing(self, step: str, key: Any) -> Any:
        """The current value of an attribute or an item that the loop assigns."""
        if not runtime.can_assign(self.value, step, key):
            raise KernelError(f"it assigns {key!r} of {self}, which is not a stored value")
        if (place := (id(self.value), step, key)) not in machine().lessons.changing:
            machine().lessons.changing.add(place)
            raise Restart
        self.require(("assignable", step, key))
        return self._find(step, key)

    def grow(self) -> None:
        """Note that the loop appends to this list."""
        self.require(("list",))
        self._inputs.growing.add(self.number)

    def prefer_in_place(self, least: int = 0) -> None:
        """Start again and use this list where it lies, if it holds numbers and is long enough."""
        if runtime.sample_of(self.value) is not None and len(self.value) >= least:
            machine().lessons.in_place.update(map(id, self._inputs.like(self)))
            raise Restart

    def before_indexing(self) -> None:
        """Note that the loop reads this list or tuple at a computed index."""
        self.prefer_in_place(0 if self._holds_lists() else _MOST_PICKED_FROM + 1)

    def _holds_lists(self) -> bool:
        return type(self.value) is list and list in map(type, self.value[:1])

    def _find(self, step: str, key: Any) -> Any:
        owner = self.value
        if type(owner) is list:
            self._inputs.lists_read.add(self.number)
        if type(owner) is ModuleType and owner.__name__.startswith(("numpy", "karray")):
            # These modules bind some of their names on first use.
            getattr(owner, key, None)
        found = runtime.follow(step, owner, key)
        if found is runtime.MISSING:
            raise KernelError(f"it uses {key!r} of {self}, which is not a stored value")
        if (id(owner), step, key) in machine().lessons.changing and type(found) in NUMBER_TYPES:
            return self._inputs.field((self.number, step, key), type(found))
        return self._inputs.read((self.number, step, key), found)

    def as_function(self, shares_globals: bool) -> FunctionType:
        self.require(("function", known.digest_of(self.value.__code__), shares_globals))
        function: FunctionType = self.value
        return function

    def as_method(self) -> tuple[Any, Any]:
        assert type(self.value) is MethodType
        self.require(("method",))
        return self.follow("member", "__func__"), self.follow("member", "__self__")

    def constant(self) -> str:
        self.require(("constant", self.value))
        text: str = self.value
        return text

    def as_character(self) -> sequences.Character:
        return sequences.Character(machine().given(self.require(("character",), 1)))

    def as_sequence(self) -> Any:
        """A string as its characters, or a short list as its items."""
        value = self.value
        if type(value) is str:
            widest = ord(max(value or " "))
            width = 1 if widest < 2**8 else 2 if widest < 2**16 else 4
            first = self.require(("text", width), 2)
            address, length = machine().given(first), machine().given(first + 1)
            return sequences.text(address, _as_extent(length), np.dtype(f"u{width}"))
        self.prefer_in_place((_MOST_PICKED_FROM if self._holds_lists() else _LONGEST_SEQUENCE) + 1)
        if type(value) is not list or len(value) > _LONGEST_SEQUENCE:
            raise KernelError(f"it indexes or runs over {self}")
        self.require(("sequence", True, len(value)))
        self._inputs.lists_read.add(self.number)
        return arrays.Listed(*(self.follow("item", place) for place in range(len(value))))


def _outline_of(value: Any) -> Any:
    """A NumPy array with the layout that an array on `cpu` has or will have, or else None."""
    if not handles.is_array(value) or value.device is not CPU:
        return value if type(value) is np.ndarray else None
    memory = handles.in_memory(value)
    return host.outline(handles.view_of(value)) if memory is None else memory


def _as_extent(number: Any) -> Any:
    return bounded(number, sequences.EXTENTS)


class Inputs:
    def __init__(self) -> None:
        self.found: list[blueprint.Input] = []
        self.has_numpys_arrays = False
        self._numbers: dict[Any, int] = {}
        self._values: dict[Any, Any] = {}
        self._objects: dict[int, Outside] = {}
        self._in_place: set[int] = set()
        self.growing: set[int] = set()
        self.lists_read: set[int] = set()

    def apart(self) -> tuple[tuple[int, int], ...]:
        """The pairs of inputs that must not be the same object, as changes would not be shared."""
        for each in self._objects.values():
            if each.number in self.growing & self.lists_read:
                each.prefer_in_place()
                raise KernelError("it reads a list of other things than numbers, and appends to it")
        pairs = set(itertools.product(self.growing, self.lists_read))
        pairs |= set(itertools.product(self._in_place, self.set_apart()))
        for field, other in itertools.product(self.found, repeat=2):
            if (
                field.kind[0] == "field"
                and other.key == field.key
                and 0 <= other.parent != field.parent
            ):
                pairs.add((field.parent, other.parent))
        return tuple(sorted(pairs))

    def set_apart(self) -> tuple[int, ...]:
        """The lists that are not used in place, and so must differ from those that are."""
        found = tuple(sorted(self.growing | self.lists_read)) if self._in_place else ()
        if len(found) > blueprint.MOST_SET_APART:
            raise KernelError("it uses too many lists")
        return found

    def like(self, one: Outside) -> list[Any]:
        """A list and, if it is an item, the others like it, which saves a restart for each."""
        if not one.is_item:
            return [one.value]
        form = len(one.value), runtime.sample_of(one.value)
        items = [x.value for x in self._objects.values() if x.is_item and type(x.value) is list]
        return [one.value, *(x for x in items if (len(x), runtime.sample_of(x)) == form)]

    def field(self, place: tuple[int, str, Any], kind: type) -> Field:
        arrays.checked(np.dtype(kind))
        bounds = limits(ir.INT64) if kind is int else (0, 0)
        return Field(kind, self.add(*place, ("field", NUMBER_TYPES.index(kind), *bounds), 2)[1])

    def add(self, parent: int, step: str, key: Any, kind: Kind, words: int) -> tuple[int, int]:
        """Add an input unless it is known. Returns its number and the index of its first word."""
        place = parent, step, type(key), key, kind
        if place not in self._numbers:
            self._numbers[place] = len(self.found)
            self.found.append(blueprint.Input(parent, step, key, kind, machine().new_words(words)))
        return self._numbers[place], self.found[self._numbers[place]].word

    def read(self, place: tuple[int, str, Any], value: Any, varies: bool = False) -> Any:
        """The traced stand-in for a value. `varies` says that the loop assigns it."""
        key = *place, type(place[2])
        if key not in self._values:
            with machine().at_start():
                self._values[key] = self._traced(place, value, varies)
        return self._values[key]

    def _traced(self, place: tuple[int, str, Any], value: Any, varies: bool) -> Any:
        if value is None:
            self.add(*place, ("constant", None), 0)
            return None
        if type(value) in NUMBER_TYPES:
            return self._number(place, value, varies)
        if (memory := _outline_of(value)) is not None:
            return self._array(place, memory, varies, is_ours=memory is not value)
        if type(value) is range:
            return self._range(place, value)
        if id(value) in machine().lessons.in_place:
            return self._in_place_list(place, value)
        if type(value) is tuple and len(value) <= _LONGEST_SEQUENCE:
            number, _ = self.add(*place, ("sequence", False, len(value)), 0)
            return tuple(self.read((number, "item", n), x, varies) for n, x in enumerate(value))
        if (same := self._objects.get(id(value))) is not None:
            self.add(*place, ("same", same.number), 0)
            return same
        found = Outside(self, place, value)
        # An object that the loop may change must be a single input, however it is reached.
        if not found.name and type(value) not in (str, FunctionType, MethodType, ModuleType):
            self._objects[id(value)] = found
        return found

    def _in_place_list(self, place: tuple[int, str, Any], value: Any) -> lists.NumberList:
        if (sample := runtime.sample_of(value)) is None:
            raise KernelError("another thread has changed one of its lists")
        depth, family = sample[0], lists.family_of(sample[1])
        number, word = self.add(*place, ("numbers", depth, lists.expect(family, sample[1])), 1)
        self._in_place.add(number)
        return lists.number_list(machine().given(word), depth, family)

    def _number(self, place: tuple[int, str, Any], value: Any, varies: bool) -> Any:
        kind, dtype = type(value), arrays.dtype_of_number(type(value))
        classes = [*_INTEGER_CLASSES * (not varies), limits(ir.INT64)] if kind is int else [(0, 0)]
        bounds = next((c for c in classes if kind is not int or c[0] <= value <= c[1]), None)
        if bounds is None:
            raise KernelError("it uses an integer that does not fit in 64 bits")
        _, word = self.add(*place, ("number", NUMBER_TYPES.index(kind), *bounds), 2)
        number = calls.number_of_type(kind, Memory(machine().address_of(word), dtype))
        return bounded(number, bounds) if kind is int else number

    def _array(
        self, place: tuple[int, str, Any], array: Any, varies: bool, is_ours: bool
    ) -> arrays.View:
        dtype, rank = arrays.checked(array.dtype), array.ndim
        arrays.dtype_of_number(array.dtype.type)
        if not (rank and array.flags.aligned):
            raise KernelError("it uses an array that has no axes, or is not aligned")
        axes = "".join(
            "1" if n == 1 and rank > 1 and not varies else "u" if s == dtype.itemsize else "s"
            for n, s in zip(array.shape, array.strides, strict=True)
        )
        is_writable = runtime.is_writable(array)
        self.has_numpys_arrays |= not is_ours
        kind = "array", dtype.char, axes, is_writable, is_ours
        number, word = self.add(*place, kind, 1 + 2 * rank)
        address, *geometry = (machine().given(word + n) for n in range(1 + 2 * rank))
        shape = [1 if a == "1" else _as_extent(n) for a, n in zip(axes, geometry, strict=False)]
        strides = [
            dtype.itemsize if a == "u" else s for a, s in zip(axes, geometry[rank:], strict=True)
        ]
        return arrays.view(dtype, is_writable, number, 1, address, shape, strides)

    def _range(self, place: tuple[int, str, Any], value: range) -> sequences.Indexed:
        # Only the loop's own iterable may be cut short, as nothing asks for its length.
        is_endless = place[1] == "iterable" and value.step == 1 and value.start < 2**58
        if (
            max(abs(value.start), abs(value.step), -value.stop, value.stop * (not is_endless))
            >= 2**60
        ):
            raise KernelError("its range has bounds that are too large")
        step = value.step if abs(value.step) == 1 else 0
        # With a known least item, an index such as `i - 1` needs no test for being negative.
        least = min(value[0], value[-1], 1) if value else 0
        least = least if least >= 0 else -(2**60)
        _, word = self.add(*place, ("range", step, least), 3)
        start, pace, length = (machine().given(word + n) for n in range(3))

        def item(number: Any) -> Any:
            return bounded(weakened(start + number * (step or pace)), (least, 2**60))

        return sequences.Indexed(_as_extent(length), item)
