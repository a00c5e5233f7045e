"""The boundary between the user's code and libraries, which see only NumPy's own arrays."""

import functools
import inspect
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any, cast

import numpy as np

from karray import caches, native
from karray.launch.timing import stopwatches
from karray.runner import callbacks, crossing, ownership, pickling, relays
from karray.runner.crossing import (
    ALWAYS_PLAIN,
    PLAIN,
    for_library,
    lent_at_once,
    may_hold_arrays,
    received,
)
from karray.runner.ownership import Owner
from karray.runner.routes import Route

_EXECUTOR, _OPTIONAL, _LIBRARY = Owner.EXECUTOR, Owner.OPTIONAL, Owner.LIBRARY
_TRUSTED = Owner.USER, Owner.PYTHON, Owner.ADAPTED
_partial, _setattr = functools.partial, setattr
# These NumPy types follow the dispatch protocols, so they hand karray's arrays back to karray.
_DISPATCHING = frozenset({np.ndarray, np.ufunc, type(np.sum), *np.sctypeDict.values()})

_owners: caches.Table[int, tuple[Owner, Any]] = caches.Table(8192)
"""By `id` of a `relays.kind_of`: the owner, and the kind itself, which keeps the `id` valid."""
_known_owners = _owners.entries


def _owner_of_kind(kind: Any) -> Owner:
    ownership.note_lifetime(kind)
    if type(kind) is dict or type(kind) is ModuleType:
        return ownership.of_scope(kind if type(kind) is dict else vars(kind))
    if not isinstance(kind, type):
        if not hasattr(kind, "__objclass__"):
            return ownership.of_name(str(getattr(kind, "__module__", None)))
        kind = kind.__objclass__
    if type(kind) is type and kind in _DISPATCHING:
        return Owner.ADAPTED
    owner, users = ownership.of_class(kind)
    if users and owner not in _TRUSTED:
        # The library's methods may call the user's, and the user's may call the library's.
        callbacks.arm_class(kind)
    return owner


def _owner_of(x: Any) -> Any:
    kind = relays.kind_of(x)
    known = _known_owners.get(native.identity(kind))
    return (known or _owners.keep(native.identity(kind), (_owner_of_kind(kind), kind)))[0]


def _is_foreign(x: Any) -> bool:
    while type(x) is _partial:
        x = x.func
    owner = _owner_of(x)
    return owner is _LIBRARY or (owner is _OPTIONAL and not ownership.computes_through_arrays(x))


def _inspect(x: Any) -> Any:
    if type(x) is _partial:
        return relays.relay(x, _OF_PARTIALS) if _is_foreign(x) else x
    owner = _owner_of(x)
    if owner is _EXECUTOR:
        return relays.relay(x, _TO_EXECUTORS)
    if owner is Owner.APPLYING:
        return relays.relay(x, _TO_APPLIERS)
    if owner is _OPTIONAL:
        return relays.relay(x, _TO_LIBRARIES) if _is_foreign(x) else x
    if owner is not _LIBRARY:
        gate.trust(x)
        return x
    if relays.kind_of(x) is not pickling.MODULE:
        gate.divert(x, _TO_LIBRARIES)
    elif x in pickling.STAND_INS:
        return pickling.STAND_INS[x]
    return relays.relay(x, _TO_LIBRARIES)


def _has_placeholder(args: tuple[Any, ...]) -> bool:
    return hasattr(functools, "Placeholder") and id(vars(functools)["Placeholder"]) in map(id, args)


def _stays_users(function: Any, args: tuple[Any, ...]) -> bool:
    """Whether a call only constructs, or sets an attribute of, the user's part of a subclass.

    The subclass derives from a library's class, but no library code runs, so nothing need be
    converted.
    """
    kind: Any = type(args[0]) if function is _setattr else function
    if not ownership.of_class(kind)[1]:
        return False
    if function is _setattr:
        return kind.__setattr__ is object.__setattr__ and not hasattr(kind, args[1])
    return kind.__new__ is object.__new__ and _owner_of(kind.__init__) is Owner.USER


def _start(target: Any, function: Any, args: tuple[Any, ...], kwargs: Any) -> tuple[Any, ...]:
    is_class = issubclass(type(function), type)
    if (function is _setattr or is_class) and _stays_users(function, args):
        return function, args, kwargs, _unchanged
    if function is target:
        while type(function) is _partial and not _has_placeholder(function.args):
            args, kwargs = (*function.args, *args), {**function.keywords, **(kwargs or {})}
            function = function.func
    return crossing.new_crossing().start(function, args, kwargs)


def _unchanged(box: list[Any]) -> Any:
    return box[0] if box else None


def _start_elsewhere(
    target: Any, function: Any, args: tuple[Any, ...], kwargs: Any
) -> tuple[Any, ...]:
    """Start a call of an executor. Arguments are converted only if one is a library's function."""
    for x in (*args, *kwargs.values()) if kwargs else args:
        if callable(x) and _is_foreign(x):
            return _start(target, function, args, kwargs)
    return function, args, kwargs, _unchanged


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function as the user's code would."""
    return gate[function](*args, **kwargs)


def _behind_gate(x: Any) -> Any:
    is_function = callbacks.is_function(x) or inspect.isroutine(x)
    return _partial(call, x) if is_function and _is_foreign(x) else x


def _start_applying(
    target: Any, function: Any, args: tuple[Any, ...], kwargs: Any
) -> tuple[Any, ...]:
    """Start a call of Dask or xarray, which keep karray's arrays.

    The boundary goes around any library function that is passed to them instead.
    """
    kwargs = kwargs and {name: _behind_gate(x) for name, x in kwargs.items()}
    return function, tuple(map(_behind_gate, args)), kwargs, _unchanged


def _is_called_back() -> bool:
    """Whether the user's function that is returning was called by a library."""
    frame: Any = sys._getframe()
    while ownership.of_scope(frame.f_globals) is Owner.ADAPTED and frame.f_back:
        frame = frame.f_back
    frame = frame.f_back
    while frame is not None and (owner := ownership.of_scope(frame.f_globals)) is Owner.PYTHON:
        frame = frame.f_back
    return frame is None or owner is _LIBRARY or owner is _OPTIONAL or relays.is_relaying(frame)


def _inspect_returned(x: Any) -> Any:
    if crossing.is_plain_sequence(x):
        return x
    if not may_hold_arrays(x):
        # A built-in method has the kind of its object, which may be a container.
        if not isinstance(x, BuiltinFunctionType):
            ownership.note_lifetime(relays.kind_of(x))
            return_gate.trust(x)
        return x
    return for_library(x) if _is_called_back() else x


def before_collection(phase: Any, info: Any) -> None:
    """Clear the caches before a collection: a cached class keeps its closures' arrays alive."""
    generation = info["generation"] if phase == "start" else 0
    if generation == 2 or (generation == 1 and ownership.short_lived):
        for forget in _FORGETTING:
            forget()


gate = relays.Gate(_inspect)
trusted = relays.Trusted(gate)
return_gate = relays.Gate(_inspect_returned)
export_gate = relays.Gate(for_library)
"""The gate for the result of `__array__`, which must be NumPy's array whoever the caller is."""
_TO_LIBRARIES = Route(_start, gate, PLAIN, lent_at_once, received, stopwatches)
_OF_PARTIALS = _TO_LIBRARIES._replace(plain=None)
_TO_EXECUTORS = _TO_LIBRARIES._replace(
    start=_start_elsewhere, lend=lambda x: None, receive=_unchanged
)
_TO_APPLIERS = _TO_EXECUTORS._replace(start=_start_applying, plain=None)
_FORGETTING: tuple[Any, ...] = (
    *(gate.forget, return_gate.forget, _known_owners.clear, ownership.short_lived.clear),
    *(each.cache_clear for each in cast(Any, (ownership.of_class, callbacks.arm_class))),
    functools.partial(PLAIN.intersection_update, ALWAYS_PLAIN),
)
