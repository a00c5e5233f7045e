"""Finds and converts the arrays in a call's nested lists, tuples and dicts, which may be cyclic."""

from collections.abc import Callable, Container, Sequence
from types import FunctionType
from typing import Any

from karray.api.base import handles
from karray.api.base.handles import NUMBERS, PYTHON_NUMBERS

CONTAINERS = frozenset({tuple, list, dict})

_PLAIN = PYTHON_NUMBERS | {type(None), str, bytes, range, type, FunctionType}
# A longer list that starts with a number is not searched. NumPy can still convert arrays in it.
_LONGEST_SEARCHED = 256
# Compiled code has no recursion limit. NumPy's arrays have at most half as many axes as this.
DEEPEST = 128


def _is_searched(value: Any, kinds: Container[type], is_thorough: bool = False) -> bool:
    kind = type(value)
    if kind not in kinds:
        return issubclass(kind, tuple) and hasattr(kind, "_make")
    if is_thorough or kind is dict:
        return True
    return len(value) <= _LONGEST_SEARCHED or type(value[0]) not in NUMBERS


def arrays_of_call(args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """Like `arrays_in`, but quick for the usual call that has only arrays and plain options."""
    found = []
    for x in (*args, *kwargs.values()) if kwargs else args:
        if handles.is_array(x):
            found.append(x)
        elif type(x) not in _PLAIN and not (type(x) is tuple and _PLAIN.issuperset(map(type, x))):
            found += arrays_in(x)
    return found


def arrays_in(value: Any) -> list[Any]:
    """The arrays in nested containers: ours, NumPy's, and those that override its functions."""
    found, rest, seen = [], [value], set()
    while rest:
        item = rest.pop()
        if (kind := type(item)) in _PLAIN:
            continue
        if kind not in CONTAINERS and hasattr(kind, "__array_function__"):
            found.append(item)
        elif _is_searched(item, CONTAINERS) and id(item) not in seen:
            seen.add(id(item))
            rest += item.values() if type(item) is dict else item
    return found[::-1]


def map_nested(
    convert: Callable[[Any], Any], value: Any, kinds: Container[type] = CONTAINERS
) -> Any:
    """The value with `convert` applied to every item inside nested containers of these kinds.

    A container is copied only if something in it is converted, since the callee may keep or change
    it.
    """
    if not _is_searched(value, kinds):
        return convert(value)
    mapping = _Mapping(convert, kinds)
    result = mapping.visit(value)
    return result if mapping.has_converted else value


def _for_numpy(x: Any) -> Any:
    return handles.host_of(x) if handles.is_array(x) or handles.is_scalar(x) else x


def read_by(reader: Callable[[Any, Any], Any], items: Any, option: Any) -> Any:
    """`reader(items, option)`, in which NumPy converts lists that may hold karray's 0-d arrays.

    NumPy casts its own 0-d arrays, but takes ours for Python's numbers, which must fit the dtype.
    A search costs more than the conversion, so it is made only after an error.
    """
    try:
        return reader(items, option)
    except (TypeError, ValueError, OverflowError):
        mapping = _Mapping(_for_numpy, CONTAINERS, True)
        lent = mapping.visit(items) if isinstance(items, (list, tuple)) else items
        if not mapping.has_converted:
            raise
    return reader(lent, option)


class _Mapping:
    def __init__(
        self, convert: Callable[[Any], Any], kinds: Container[type], is_thorough: bool = False
    ) -> None:
        self._convert, self._kinds, self._is_thorough = convert, kinds, is_thorough
        self._copies: dict[int, Any] = {}
        self.has_converted = False

    def visit(self, value: Any, depth: Any = 0) -> Any:
        if depth > DEEPEST or not _is_searched(value, self._kinds, self._is_thorough):
            result = self._convert(value)
            self.has_converted |= result is not value
            return result
        if id(value) in self._copies:
            return self._copies[id(value)]
        kind = type(value)
        if not issubclass(kind, tuple):
            # A cycle leads back to this copy before it is filled.
            self._copies[id(value)] = kind()
        old = list(value.values() if kind is dict else value)
        new = [self.visit(item, depth + 1) for item in old]
        if all(a is b for a, b in zip(old, new, strict=True)):
            self._copies[id(value)] = value
        elif kind is dict:
            self._copies[id(value)].update(zip(value, new, strict=True))
        elif kind is list:
            self._copies[id(value)] += new
        else:
            self._copies[id(value)] = getattr(kind, "_make", kind)(new)
        return self._copies[id(value)]
