"""Converts one call of a library: its arguments to NumPy's arrays, and its results to karray's."""

import sys
import weakref
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, values
from karray.api.base.arrays import DTYPES, NUMBERS
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, shadowing
from karray.interop import originals
from karray.launch import timing
from karray.launch.device import CPU
from karray.launch.timing import stopwatches
from karray.runner import callbacks, containers

_ndarray, _reference_count, _weak_references = np.ndarray, sys.getrefcount, weakref.getweakrefcount
# Bits of `flags.num`.
_DENSE, _OWNED, _ALIGNED_WRITABLE = 0x3, 0x4, 0x500
_DEEPEST = 8
# A longer container is not searched, unless it has an array at one of its ends.
_LONGEST_SEARCHED = 64
_MOST_KINDS = 4096

ALWAYS_PLAIN = frozenset({*NUMBERS, str, bytes, slice, type(None)})
PLAIN: set[type] = set(ALWAYS_PLAIN)
"""The types whose instances go to a library unchanged."""
lent_within: dict[int, Any] = {}
"""By `id`, the replacement for each object nested in the arguments of a call in progress."""
_plain, _lent_within = PLAIN, lent_within


def _references(holder: Any, key: Any) -> Any:
    return native.references_to(holder[key])


_HELD_ONCE = _references([object()], 0)


def _is_unshared(holder: Any, key: Any, views: Any) -> bool:
    """Whether an array is like a result of NumPy's own: new, and reachable from nowhere else."""
    if _references(holder, key) != _HELD_ONCE + views:
        return False
    array = holder[key]
    if not native.has_plain_dtype(array) or _weak_references(array):
        return False
    flags = native.flags_of(array)
    if not (flags & _ALIGNED_WRITABLE == _ALIGNED_WRITABLE and flags & _DENSE):
        return False
    # A library often returns a new array reshaped, so that only this view refers to its owner.
    return bool(flags & _OWNED) or _is_unshared([native.base_of(array)], 0, 1)


def _is_among(kind: Any, kinds: Any) -> bool:
    try:
        return kind in kinds
    except TypeError:
        # The class's metaclass has made it unhashable.
        return False


def _is_rebuildable(kind: Any) -> bool:
    """Whether a type is a tuple or named tuple that can be rebuilt from its items alone."""
    if kind is tuple or not issubclass(kind, tuple):
        return kind is tuple
    return hasattr(kind, "_make") and not kind.__dictoffset__


def _rebuilt(kind: Any, items: list[Any]) -> Any:
    return tuple(items) if kind is tuple else tuple.__new__(kind, items)


def _holds_array(x: Any, depth: Any) -> bool:
    """Whether `x` is or contains a karray array. Only the ends of a long container are examined."""
    if not (_is_among(type(x), containers.KINDS) or _is_rebuildable(type(x))):
        return handles.is_array(x) or handles.is_scalar(x)
    items = x.values() if isinstance(x, dict) else x
    if len(x) > _LONGEST_SEARCHED:
        items = next(iter(items)), next(reversed(items))
    for item in items if depth < 3 else ():  # noqa: SIM110
        if _holds_array(item, depth + 1):
            return True
    return False


def _is_searched(x: Any, depth: Any) -> bool:
    return depth < _DEEPEST and (len(x) <= _LONGEST_SEARCHED or _holds_array(x, 0))


def _holders_of(exchange: Any) -> Any:
    return _reference_count(exchange.container)


def may_hold_arrays(x: Any) -> bool:
    kind = type(x)
    return (
        handles.is_array(x)
        or handles.is_scalar(x)
        or _is_among(kind, containers.KINDS)
        or issubclass(kind, tuple)
    )


def is_plain_sequence(x: Any) -> bool:
    """Whether `x` is a short tuple or list in which nothing would be converted."""
    if not (type(x) is tuple or type(x) is list) or len(x) > _LONGEST_SEARCHED:
        return False
    for item in x:
        if not (type(item) is int or type(item) is float or _is_among(type(item), _plain)):
            return False
    return True


def _took_new_array(holder: Any, key: Any) -> bool:
    """Convert `holder[key]` if it is a new array that karray can take over, which is usual."""
    if _is_unshared(holder, key, 0) and handles.default_device() is CPU:
        holder[key] = handles.wrap(holder[key])
        return True
    return False


def received(box: list[Any]) -> Any:
    """See `Route.receive`."""
    if _took_new_array(box, 0):
        return box[0]
    crossing = new_crossing()
    for position in range(1, len(box), 2):
        if type(box[position + 1]) is _ndarray:
            crossing._note_lent(box[position], box[position + 1])
    return crossing(box)


def lent_at_once(x: Any) -> Any:
    """See `Route.lend`. An array on the CPU is shared, so nothing need be copied back."""
    if not handles.is_array(x):
        return x if type(x) is _ndarray else None
    view: View = handles.view_of(x)
    return host.export(view) if view.storage.device is CPU else None


def for_library(result: Any) -> Any:
    """Convert a callback's result for the library that called it, which may keep it."""
    return new_crossing().hand_over(result)


class Crossing:
    __slots__ = ("_arguments", "_exchanges", "_given", "_holders", "_lent", "_timing")

    def _begin(self) -> None:
        # Each original's replacement, and each replacement's original.
        self._lent, self._given = native.new_identity_map(), native.new_identity_map()
        # (exchange, depth) pairs. An outer container comes before those inside it.
        self._exchanges: list[Any] = []
        self._arguments: Any = None
        self._holders: Any = None
        self._timing: tuple[Any, ...] = ()

    def start(self, function: Any, args: tuple[Any, ...], kwargs: Any) -> tuple[Any, ...]:
        """Convert a call's arguments. See `Route.start`."""
        positional, named = args, kwargs
        try:
            args = self._out_each(args)
            if kwargs:
                kwargs = {name: self._out(x, 0) for name, x in kwargs.items()}
        except BaseException:
            self._restore()
            raise
        if self._exchanges:
            self._arguments = positional, named, args, kwargs
            self._holders = [_holders_of(exchange) for exchange, _ in self._exchanges]
        if stopwatches:
            self._timing = tuple(stopwatches)
            for stopwatch in self._timing:
                stopwatch.start("libraries")
        return function, args, kwargs, self

    def __call__(self, box: list[Any]) -> Any:
        for stopwatch in self._timing:
            stopwatch.stop()
        try:
            # An empty box means an error, whose traceback holds the arguments and hides who kept
            # them.
            if box:
                self._note_kept()
                self._back(box, 0, 0)
        finally:
            self._restore()
        return box[0] if box else None

    def hand_over(self, result: Any) -> Any:
        try:
            lent = self._out(result, 0)
            for exchange, _ in self._exchanges:
                exchange.is_kept = True
            return lent
        finally:
            self._release()

    def _note_kept(self) -> None:
        """Mark the containers that the library has kept, and all those nested inside them.

        A container has been kept if its reference count has grown.
        """
        outermost = _DEEPEST
        for position in range(len(self._exchanges)):
            exchange, depth = self._exchanges[position]
            if depth <= outermost:
                outermost = depth if _holders_of(exchange) > self._holders[position] else _DEEPEST
            exchange.is_kept |= outermost < _DEEPEST

    def _out_each(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        args = given
        for position in range(len(given)):
            if (lent := self._out(given[position], 0)) is not given[position]:
                args = native.replaced(args, position, lent, args is not given)
        return args

    def _out(self, x: Any, depth: Any) -> Any:
        kind, is_array = type(x), handles.is_array(x)
        if not is_array and _is_among(kind, _plain):
            return x
        if (lent := self._lent.get(x)) is not None:
            return lent
        if not is_array and _is_among(kind, containers.KINDS):
            if not is_plain_sequence(x):
                self._exchange_within(x, depth)
            return x
        lent = self._counterpart(x, depth)
        if lent is not x or kind is _ndarray:
            self._note_lent(x, lent)
            if depth and lent is not x:
                _lent_within[native.identity(x)] = lent
        return lent

    def _note_lent(self, x: Any, lent: Any) -> None:
        self._lent.put(x, lent)
        self._given.put(lent, x)

    def _exchange_within(self, container: Any, depth: Any) -> None:
        self._lent.put(container, container)
        position = len(self._exchanges)
        places, exchange = containers.look_into(container, _is_searched(container, depth))
        if exchange is not None:
            self._exchanges.append((exchange, depth))
        for key, item in places:
            lent = self._out(item, depth + 1)
            if exchange is None and (lent is not item or len(self._exchanges) > position):
                exchange = containers.join(container)
                self._exchanges.insert(position, (exchange, depth))
            if lent is not item:
                exchange.put(key, item, lent)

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
        if kind is FunctionType and callbacks.arm_if_users(x):
            return x
        if (numpys := originals.of(x)) is not x:
            return numpys
        if callbacks.is_function(x):
            callbacks.arm(x)
        elif issubclass(kind, type):
            callbacks.arm_class(x)
        elif not (kind is ModuleType or originals.may_have_one(kind)):
            callbacks.arm_class(kind)
            if len(PLAIN) < _MOST_KINDS and type(kind).__hash__ is not None:
                PLAIN.add(kind)
        return x

    def _back(self, holder: Any, key: Any, depth: Any) -> None:
        """Convert the result `holder[key]` in place.

        A container that the library kept is skipped.
        """
        kind = type(holder[key])
        if kind is not _ndarray and (holder[key] is None or _is_among(kind, NUMBERS)):
            return
        if (given := self._given.get(holder[key])) is not None:
            holder[key] = given
        elif kind is _ndarray:
            # An array with other references may occur twice in the result, and must convert once.
            array = None if _references(holder, key) == _HELD_ONCE else holder[key]
            self._receive(holder, key)
            if array is not None:
                self._note_lent(holder[key], array)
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
        if _took_new_array(holder, key):
            return
        array = holder[key]
        # Where `longdouble` is as narrow as float64, their dtypes are equal but their types differ.
        is_supported = array.dtype in DTYPES and array.dtype.type in NUMBERS
        if not (is_supported and host.is_addressable(array)):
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
            holder[key] = values.placed(shared, handles.default_device())

    def _release(self) -> None:
        self._arguments = None
        while self._exchanges:
            self._exchanges.pop()[0].leave()
        if _lent_within:
            for key in self._lent.identities():
                lent_within.pop(key, None)
        self._lent.clear()

    def _restore(self) -> None:
        self._release()
        for x in self._given.values():
            if handles.is_array(x):
                view: View = handles.view_of(x)
                if view.storage.device is not CPU:
                    shadowing.settle(view)


def new_crossing() -> Crossing:
    crossing: Crossing = Crossing.__new__(Crossing)
    crossing._begin()
    return crossing


native.recycle_instances(Crossing)
