"""Refuses changes to Python's own objects in code that a kernel value decides on.

Such code runs any number of times in the kernel, but once while it is traced. So a list that it
changed, or an iterator that it used up, would be wrong for all that follows.
"""

import functools
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinMethodType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from karray.lang.errors import KernelError
from karray.lang.source import is_library

GUARD: ContextVar[object] = ContextVar("karray.guard", default=None)
"""Stands for the innermost such branch or loop of the user's. None if there is none."""

_CHANGEABLE = (list, dict, set, np.ndarray)
_HOLDERS = (tuple, functools.partial, MethodType, BuiltinMethodType, CellType)


class _Confined:
    """An iterator that advances only under the guard that it was made under."""

    def __init__(self, iterator: Iterator[Any]) -> None:
        self._iterator, self._guard = iterator, GUARD.get()

    def __iter__(self) -> "_Confined":
        return self

    def __next__(self) -> Any:
        if GUARD.get() is not self._guard:
            raise KernelError(
                "an iterator cannot be used in a loop, or depending on a kernel value, unless it "
                "is made there; make a tuple of it first"
            )
        return next(self._iterator)


def confined(value: Any) -> Any:
    """The result of a call or of a generator expression."""
    return _Confined(value) if hasattr(type(value), "__next__") else value


def _members(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


def _held_by(value: Any) -> list[Any]:
    kind = type(value)
    if kind in _CHANGEABLE:
        return [] if kind is np.ndarray else _members(value)
    if isinstance(value, _HOLDERS) or not is_library(kind):
        return [held for held in gc.get_referents(value) if not isinstance(held, type)]
    function = getattr(value, "__wrapped__", value) if callable(value) else None
    if type(function) is FunctionType and "$callee" in function.__globals__:
        # The kernel has defined it.
        own = function.__defaults__, function.__kwdefaults__, function.__closure__
        return [*own, *(held for _, held in _named(function.__globals__))]
    return []


def _is_system(name: str) -> bool:
    return name[0] == "$" or name[:2] == name[-2:] == "__"


def _named(scope: dict[str, Any]) -> list[tuple[str, Any]]:
    return [pair for pair in scope.items() if not _is_system(pair[0])]


def _is_read_only(value: Any) -> bool:
    return type(value) is np.ndarray and not value.flags.writeable


def _containers_in(scope: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    """The containers that a scope reaches, each with a name that does and a copy."""
    found, seen, pending = [], set(), _named(scope)
    while pending:
        name, value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            pending += [(name, held) for held in _held_by(value)]
            if type(value) in _CHANGEABLE and not _is_read_only(value):
                found.append((name, value, value.copy()))
    return found


def _undo(container: Any, old: Any) -> bool:
    """Make a container what it was; return whether it had changed."""
    if type(container) is np.ndarray:
        if changed := container.tobytes() != old.tobytes():
            container[...] = old
    elif changed := list(map(id, _members(container))) != list(map(id, _members(old))):
        container.clear()
        (container.extend if type(container) is list else container.update)(old)
    return bool(changed)


@contextmanager
def guard(scope: dict[str, Any]) -> Iterator[None]:
    """A change is also undone, since a loop may be traced again, unrolled."""
    containers, token, changed = _containers_in(scope), GUARD.set(object()), None
    try:
        yield
    finally:
        GUARD.reset(token)
        for name, container, old in containers:
            if _undo(container, old):
                changed = f"{name} holds a Python {type(container).__name__}"
    if changed:
        raise KernelError(
            f"{changed}, which cannot change in a loop or depending on a kernel value; "
            "use a tuple or lang.private_array"
        )
