"""One call of a library: NumPy's arrays go out for karray's, and karray's come back for NumPy's."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from karray.api.base import handles, values
from karray.api.base.arrays import DTYPES, NUMBERS
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, shadowing
from karray.interop import originals
from karray.launch import timing
from karray.launch.device import CPU, resolve
from karray.launch.timing import stopwatches
from karray.runner import callbacks

_ndarray = np.ndarray
_DEEPEST = 8
# A longer container is taken for data, unless it has an array at one of its ends.
_LONGEST_SEARCHED = 64
_MOST_KINDS = 4096

PLAIN: set[type] = {*NUMBERS, str, bytes, slice, type(None)}
"""The types whose instances need nothing done to them on their way out."""


def _references(holder: Any, key: Any) -> Any:
    return sys.getrefcount(holder[key])


_HELD_ONCE = _references([object()], 0)


def _is_rebuildable(kind: Any) -> bool:
    """Whether it is a tuple of which the items tell all."""
    if kind is tuple or not issubclass(kind, tuple):
        return kind is tuple
    return hasattr(kind, "_make") and not kind.__dictoffset__


def _rebuilt(kind: Any, items: list[Any]) -> Any:
    return tuple(items) if kind is tuple else tuple.__new__(kind, items)


def _has_array_at_an_end(x: Any, depth: Any) -> bool:
    if not (type(x) is list or type(x) is dict or _is_rebuildable(type(x))):
        return handles.is_array(x) or handles.is_scalar(x)
    if not x or depth > 3:
        return False
    items = x.values() if type(x) is dict else x
    first, last = next(iter(items)), next(reversed(items))
    return _has_array_at_an_end(first, depth + 1) or _has_array_at_an_end(last, depth + 1)


def _is_searched(x: Any, depth: Any) -> bool:
    return depth < _DEEPEST and (len(x) <= _LONGEST_SEARCHED or _has_array_at_an_end(x, 0))


def _places(container: Any) -> list[Any]:
    return list(container.items() if type(container) is dict else enumerate(container))


class Crossing:
    """The library may keep or change a list or a dict, so it gets the caller's own.

    The arrays in that are exchanged for the time of the call, or for good if it is kept.
    """

    __slots__ = ("_arguments", "_containers", "_given", "_holders", "_lent", "_timing")

    def __init__(self) -> None:
        # By identity: what went out for each object, and the object for each that went out.
        self._lent: dict[Any, Any] = {}
        self._given: dict[Any, Any] = {}
        self._containers: list[Any] = []
        self._arguments: Any = None
        self._holders: Any = None
        self._timing: tuple[Any, ...] = ()

    def start(self, function: Any, args: tuple[Any, ...], kwargs: Any) -> tuple[Any, ...]:
        """As `native.Relay` asks."""
        given = args, kwargs
        try:
            args = tuple([self._out(x, 0) for x in args])
            if kwargs:
                kwargs = {name: self._out(x, 0) for name, x in kwargs.items()}
        except BaseException:
            self._restore()
            raise
        if self._containers:
            self._arguments = given, args, kwargs
            self._holders = self._count_holders()
        if stopwatches:
            self._timing = tuple(stopwatches)
            for stopwatch in self._timing:
                stopwatch.start("libraries")
        return function, args, kwargs, self

    def __call__(self, box: list[Any]) -> Any:
        for stopwatch in self._timing:
            stopwatch.stop()
        if self._containers and self._count_holders() > self._holders:
            self._containers = []
        self._arguments = None
        try:
            if box:
                self._back(box, 0, 0)
        finally:
            self._restore()
        return box[0] if box else None

    def _count_holders(self) -> Any:
        return sum([_references(self._containers, n) for n in range(len(self._containers))])

    def _out(self, x: Any, depth: Any) -> Any:
        kind = type(x)
        if kind in PLAIN:
            return x
        if id(x) in self._lent:
            return self._lent[id(x)]
        if kind is list or kind is dict:
            if _is_searched(x, depth):
                self._exchange_within(x, depth)
            return x
        lent = self._counterpart(x, depth)
        if lent is not x or kind is _ndarray:
            self._lent[id(x)], self._given[id(lent)] = lent, x
        return lent

    def _exchange_within(self, container: Any, depth: Any) -> None:
        self._lent[id(container)], is_listed = container, False
        for key, item in _places(container):
            if (lent := self._out(item, depth + 1)) is not item:
                if not is_listed:
                    self._containers.append(container)
                container[key], is_listed = lent, True

    def _counterpart(self, x: Any, depth: Any) -> Any:
        kind: Any = type(x)
        if handles.is_array(x):
            view: View = handles.view_of(x)
            if view.storage.node is not None:
                timing.explain("a library needed the values")
            return host.export(view)
        if kind is _ndarray:
            return x
        if handles.is_scalar(x):
            return handles.host_of(x)
        if _is_rebuildable(kind):
            if not _is_searched(x, depth):
                return x
            items = [self._out(item, depth + 1) for item in x]
            for position in range(len(items)):
                if items[position] is not x[position]:
                    return _rebuilt(kind, items)
            return x
        if (numpys := originals.of(x)) is not x:
            return numpys
        if kind in callbacks.CALLABLES:
            callbacks.arm(x)
        elif issubclass(kind, type):
            callbacks.arm_class(x)
        elif not (kind is ModuleType or originals.may_have_one(kind)):
            callbacks.arm_class(kind)
            if len(PLAIN) < _MOST_KINDS:
                PLAIN.add(kind)
        return x

    def _back(self, holder: Any, key: Any, depth: Any) -> None:
        """Convert a result where it is held. A container that the library kept is left alone."""
        kind = type(holder[key])
        if kind in NUMBERS:
            return
        if id(holder[key]) in self._given:
            holder[key] = self._given[id(holder[key])]
        elif kind is _ndarray:
            self._receive(holder, key)
        elif kind is list or kind is dict:
            if depth < _DEEPEST and _references(holder, key) == _HELD_ONCE:
                self._back_within(holder[key], depth)
        elif _is_rebuildable(kind) and depth < _DEEPEST and _references(holder, key) == _HELD_ONCE:
            items = holder[key] = list(holder[key])
            self._back_within(items, depth)
            holder[key] = _rebuilt(kind, items)

    def _back_within(self, container: Any, depth: Any) -> None:
        if len(container) > _LONGEST_SEARCHED:
            first = next(iter(container.values() if type(container) is dict else container))
            if type(first) is not _ndarray:
                return
            del first
        for key in list(container) if type(container) is dict else range(len(container)):
            self._back(container, key, depth + 1)

    def _receive(self, holder: Any, key: Any) -> None:
        array = holder[key]
        if array.dtype not in DTYPES or not host.is_addressable(array):
            return
        loan = host.loan_of(array) if array.base is not None and array.size else None
        view: View | None = None if loan is None else host.view_on_loan(loan, array)
        if view is not None:
            for x in self._given.values():
                if handles.is_array(x) and handles.view_of(x).storage is view.storage:
                    holder[key] = handles.showing(x, view)
                    return
            holder[key] = handles.from_view(view)
            return
        is_writable = array.flags.writeable
        shared = values.sharing(array)
        # Kernels do not write to an array that overlaps itself.
        if handles.view_of(shared).writable == is_writable:
            holder[key] = array = None
            holder[key] = values.placed(shared, resolve(None))

    def _restore(self) -> None:
        if not self._given:
            return
        for container in self._containers:
            for key, item in _places(container):
                if id(item) in self._given:
                    container[key] = self._given[id(item)]
        self._lent.clear()
        for x in self._given.values():
            if handles.is_array(x):
                view: View = handles.view_of(x)
                if view.storage.device is not CPU:
                    shadowing.settle(view)
