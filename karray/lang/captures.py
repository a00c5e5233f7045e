"""Takes a snapshot of everything that a user's callable can see, at the time of a call.

The snapshot is a hashable *form*, which keys the compiled code, and a list of *leaves*: the
arrays and numbers that become arguments. `rebuild` makes the callable again around stand-ins for
the leaves. So a changed global, closure cell or field is never missed.
"""

import dis
import functools
import sys
from collections.abc import Callable, Hashable, Sequence
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from karray.lang import frontend
from karray.lang.errors import KernelError

Form: TypeAlias = tuple[Any, ...]
"""A function that rebuilds the value, then its arguments."""

_LONGEST_CONTAINER = 4096
_LIBRARIES = (sys.stdlib_module_names | {"numpy", "karray", "numba", "scipy"}) - {"__main__"}
_ATOMS = (int, str, bytes, type(None), np.dtype)
_NUMBERS = (int, float, complex, np.number, np.bool_)


class _Same:
    """Equal only for one and the same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class Snapshot:
    """`describe` gives the key of an array, and None for any other object.

    With `numbers`, floats are leaves too, and so are integers in arguments and fields. Other
    integers stay constants, since they are mostly sizes. So do the leaves numbered in `constants`.
    """

    def __init__(
        self,
        describe: Callable[[Any], Hashable | None] = lambda _: None,
        *,
        numbers: bool = False,
        constants: frozenset[int] = frozenset(),
    ) -> None:
        self.leaves: list[Any] = []
        self._describe = describe
        self._numbers = numbers
        self._constants = constants
        self._open: set[int] = set()

    def take(self, value: Any, varying: tuple[type, ...] = _NUMBERS) -> Form:
        if isinstance(value, _NUMBERS):
            return self._number(value, isinstance(value, varying) and type(value) is not bool)
        if isinstance(value, _ATOMS):
            return _constant, type(value), value, None
        if (key := self._describe(value)) is not None:
            self.leaves.append(value)
            return _leaf, len(self.leaves) - 1, key
        if id(value) in self._open:
            return _original, _Same(value)
        self._open.add(id(value))
        form = self._compound(value, varying)
        self._open.remove(id(value))
        return form

    def _number(self, value: Any, varies: bool) -> Form:
        if varies and self._numbers:
            self.leaves.append(value)
            if len(self.leaves) - 1 not in self._constants:
                return _leaf, len(self.leaves) - 1, type(value)
        # repr tells 0.0 from -0.0, and makes one NaN equal another.
        return _constant, type(value), value if value == value else _NAN, repr(value)

    def _captured(self, value: Any) -> Form:
        """The numbers in a captured table stay constants, however many they are."""
        return self.take(value, (float, complex, np.inexact) if isinstance(value, _NUMBERS) else ())

    def _named(self, names: Any, values: Any) -> tuple[tuple[str, Form], ...]:
        return tuple((name, self._captured(values[name])) for name in names if name in values)

    def _compound(self, value: Any, varying: tuple[type, ...]) -> Form:
        kind = type(value)
        if isinstance(value, tuple | list | dict | set | np.ndarray):
            return self._container(value, varying)
        if kind is FunctionType:
            if value.__code__ is _MARKED:
                return self.take(value.__wrapped__)
            if not _is_library(value.__globals__.get("__name__")):
                return self._function(value)
        elif kind is MethodType:
            return _method, self.take(value.__func__), self.take(value.__self__)
        elif kind is functools.partial:
            return _partial, self.take(value.func), self.take((value.args, value.keywords))
        elif hasattr(value, "py_func"):
            return self.take(value.py_func)
        elif kind is SimpleNamespace or not _is_library(kind.__module__):
            return self._instance(value)
        return _original, _Same(value)

    def _container(self, value: Any, varying: tuple[type, ...]) -> Form:
        if (value.size if isinstance(value, np.ndarray) else len(value)) > _LONGEST_CONTAINER:
            raise KernelError(
                f"this {type(value).__name__} has more than {_LONGEST_CONTAINER} items, too many "
                "to compile in; pass it as an array argument"
            )
        if isinstance(value, np.ndarray):
            return self.take(_nested(value), ())
        if isinstance(value, dict):
            return _dict, tuple((key, self.take(item, varying)) for key, item in value.items())
        return _sequence, type(value), tuple([self.take(item, varying) for item in value])

    def _function(self, function: FunctionType) -> Form:
        code, scope = function.__code__, function.__globals__
        loaded, attributes = _names_in(code)

        def captured(value: Any) -> Form:
            own = isinstance(value, ModuleType | type)
            if own and not _is_library(getattr(value, "__module__", value.__name__)):
                members = {name: getattr(value, name) for name in attributes if name in vars(value)}
                return _namespace, _Same(value), self._named(members, members)
            return self._captured(value)

        names = tuple((name, captured(scope[name])) for name in loaded if name in scope)
        cells = tuple(captured(_contents(cell)) for cell in function.__closure__ or ())
        defaults = self.take((function.__defaults__, function.__kwdefaults__), ())
        return _function, _Same(code), scope.get("__name__"), names, cells, defaults

    def _instance(self, value: Any) -> Form:
        owners = [kind for kind in type(value).__mro__ if not _is_library(kind.__module__)]
        shared = {
            name: member
            for kind in reversed(owners)
            for name, member in vars(kind).items()
            if name == "__call__" or not name.startswith(("__", "_abc_"))
        }
        slots = [name for name, member in shared.items() if type(member) is _SLOT]
        fields = {name: getattr(value, name) for name in slots if hasattr(value, name)}
        fields |= getattr(value, "__dict__", {})
        members = self._named([name for name in shared if name not in slots], shared)
        own = tuple((name, self.take(field)) for name, field in fields.items())
        return _instance, type(value), members, own


_NAN = float("nan")
_MARKED = frontend.function(id).__code__
_SLOT = type(vars(_Same)["value"])


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _nested(array: Any) -> Any:
    return tuple(map(_nested, array)) if array.ndim else array[()]


def _contents(cell: CellType) -> Any:
    return None if cell == CellType() else cell.cell_contents


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that a function and those inside it read, and the attributes that they may."""
    loaded = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
    attributes = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            loaded += _names_in(inner)[0]
            attributes += _names_in(inner)[1]
    return tuple(dict.fromkeys(loaded)), tuple(dict.fromkeys(attributes))


def rebuild(form: Form, leaves: Sequence[Any] = ()) -> Any:
    return form[0](leaves, *form[1:])


def _each(pairs: Any, leaves: Sequence[Any]) -> dict[Any, Any]:
    return {name: rebuild(form, leaves) for name, form in pairs}


def _leaf(leaves: Sequence[Any], number: int, _: Hashable) -> Any:
    return leaves[number]


def _constant(_: Sequence[Any], kind: type, value: Any, spelling: str | None) -> Any:
    return kind(value) if value is _NAN else value


def _original(_: Sequence[Any], same: _Same) -> Any:
    return same.value


def _sequence(leaves: Sequence[Any], kind: Any, items: Any) -> Any:
    return getattr(kind, "_make", kind)([rebuild(item, leaves) for item in items])


def _dict(leaves: Sequence[Any], pairs: Any) -> Any:
    return _each(pairs, leaves)


def _method(leaves: Sequence[Any], function: Form, owner: Form) -> Any:
    return MethodType(rebuild(function, leaves), rebuild(owner, leaves))


def _partial(leaves: Sequence[Any], function: Form, given: Form) -> Any:
    args, keywords = rebuild(given, leaves)
    return functools.partial(rebuild(function, leaves), *args, **keywords)


def _namespace(leaves: Sequence[Any], same: _Same, members: Any) -> Any:
    """A class stays itself, so that it can be called; its members are part of the key."""
    if isinstance(same.value, type) and not any(form[0] is _leaf for _, form in members):
        return same.value
    return SimpleNamespace(**_each(members, leaves))


def _function(
    leaves: Sequence[Any], code: _Same, module: Any, names: Any, cells: Any, defaults: Form
) -> Any:
    scope = {"__name__": module, **_each(names, leaves)}
    closure = tuple(CellType(rebuild(cell, leaves)) for cell in cells)
    function = FunctionType(code.value, scope, closure=closure)
    function.__defaults__, function.__kwdefaults__ = rebuild(defaults, leaves)
    return function


def _instance(leaves: Sequence[Any], kind: type, members: Any, fields: Any) -> Any:
    if kind is SimpleNamespace:
        return SimpleNamespace(**_each(fields, leaves))
    copy: Any = object.__new__(type(kind)(kind.__name__, (kind,), _each(members, leaves)))
    for name, value in _each(fields, leaves).items():
        object.__setattr__(copy, name, value)
    return copy
