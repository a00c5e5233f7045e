"""The boundary between the user's code and libraries, which see only NumPy's own arrays."""

import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from karray import native
from karray.runner import callbacks, ownership, pickling
from karray.runner.crossing import Crossing
from karray.runner.ownership import Owner

_EXECUTOR, _OPTIONAL, _LIBRARY = Owner.EXECUTOR, Owner.OPTIONAL, Owner.LIBRARY
# These of NumPy's own follow the protocols, and give karray's arrays their turn.
_DISPATCHING = frozenset({np.ndarray, np.ufunc, type(np.sum), *np.sctypeDict.values()})
_METHOD_DESCRIPTOR = 1 << 17


def _owner_of_instances(kind: Any) -> Any:
    if kind in _DISPATCHING:
        return Owner.ADAPTED
    owner, users = ownership.of_class(kind)
    if users and (owner is _LIBRARY or owner is _OPTIONAL):
        # The library's methods may call the user's.
        callbacks.arm_class(kind)
    return owner


def _owner_of(x: Any) -> Any:
    """It is the same for all that `native.Gate` takes to be of one kind."""
    if type(x) is MethodType:
        x = x.__func__
    if type(x) is FunctionType:
        return ownership.of_scope(x.__globals__)
    if issubclass(type(x), BuiltinFunctionType):
        if x.__self__ is None:
            return ownership.of_name(str(x.__module__))
        x = x.__self__
    kind = type(x)
    if kind is ModuleType:
        return ownership.of_scope(x.__dict__)
    if issubclass(kind, type):
        return _owner_of_instances(x)
    if kind.__flags__ & _METHOD_DESCRIPTOR:
        within = getattr(x, "__objclass__", None)
        return _owner_of_instances(within) if within else ownership.of_name(str(x.__module__))
    return _owner_of_instances(kind)


def _is_foreign(x: Any) -> bool:
    while type(x) is functools.partial:
        x = x.func
    owner = _owner_of(x)
    return owner is _LIBRARY or (owner is _OPTIONAL and not ownership.computes_through_arrays(x))


def _inspect(x: Any) -> Any:
    owner = _LIBRARY if type(x) is functools.partial else _owner_of(x)
    if owner is _EXECUTOR:
        return native.relay(x, _start_elsewhere, _check)
    if owner is not _LIBRARY and owner is not _OPTIONAL:
        gate.trust(x)
        return x
    if (owner is _OPTIONAL or type(x) is functools.partial) and not _is_foreign(x):
        return x
    if type(x) is BuiltinFunctionType and x in pickling.STAND_INS:
        return pickling.STAND_INS[x]
    return native.relay(x, _start, _check)


def _start(target: Any, function: Any, args: tuple[Any, ...], kwargs: Any) -> tuple[Any, ...]:
    if function is target:
        while type(function) is functools.partial:
            args, kwargs = (*function.args, *args), {**function.keywords, **(kwargs or {})}
            function = function.func
    crossing: Crossing = Crossing()
    return crossing.start(function, args, kwargs)


def _unchanged(box: list[Any]) -> Any:
    return box[0] if box else None


def _start_elsewhere(
    target: Any, function: Any, args: tuple[Any, ...], kwargs: Any
) -> tuple[Any, ...]:
    """A call of an executor crosses if it hands over a library's function."""
    for x in (*args, *kwargs.values()) if kwargs else args:
        if callable(x) and _is_foreign(x):
            return _start(target, function, args, kwargs)
    return function, args, kwargs, _unchanged


def _is_called_back() -> bool:
    """Whether the user's function that is returning was called by a library."""
    frame: Any = sys._getframe()
    while ownership.of_scope(frame.f_globals) is Owner.ADAPTED and frame.f_back:
        frame = frame.f_back
    frame = frame.f_back
    while frame is not None and (owner := ownership.of_scope(frame.f_globals)) is Owner.PYTHON:
        frame = frame.f_back
    return frame is None or owner is _LIBRARY or owner is _OPTIONAL or native.is_relaying(frame)


def _inspect_returned(x: Any) -> Any:
    if not callbacks.may_hold_arrays(x):
        return_gate.trust(x)
        return x
    return callbacks.for_library(x) if _is_called_back() else x


gate = native.Gate(_inspect)
return_gate = native.Gate(_inspect_returned)
_check = gate.function
