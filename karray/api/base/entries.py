"""Compiled wrappers through which Python calls karray's functions, with no frame or tuple made."""

import inspect
from typing import Any

from karray import native
from karray.api.base import call_cache, handles, routing
from karray.api.base.call_cache import Call
from karray.launch import timing
from karray.native import Arguments, Forwarder
from karray.settings import settings

_SMALL = timing.SMALL


class Wrapper(Forwarder):
    """Stands in for its `general` function, which gets the calls that a subclass declines."""

    general: Any

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self if instance is None else native.bound(self, instance)

    def __reduce__(self) -> Any:
        return self.__qualname__  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<function {getattr(self, '__qualname__', self.general)}>"

    @property
    def __globals__(self) -> Any:
        """The tracer uses a function's globals to tell whose code it is."""
        return self.general.__globals__

    @property
    def __signature__(self) -> Any:
        """`inspect.getfullargspec` does not follow `__wrapped__`."""
        own = vars(self)
        return own.get("__signature__") or inspect.signature(own.get("__wrapped__", self.general))

    @__signature__.setter
    def __signature__(self, signature: Any) -> None:
        vars(self)["__signature__"] = signature


def _served(call: Call, args: Arguments) -> Any:
    if call.arity <= 2:
        x, y = args.at(0), args.at(call.arity - 1)
        if handles.is_array(x) or handles.is_array(y):
            return routing.applied(call, x, y)
    return routing.served(call, args.positional()[: call.arity])


class Cached(Wrapper):
    """A function other than a ufunc, whose calls try the call cache first."""

    def __init__(self, call: Call, general: Any) -> None:
        self._call, self.general = call, general

    def called(self, args: Arguments) -> Any:
        call: Call | None = self._call
        if not args.total == args.count == self._call.arity:
            call = call_cache.with_options(self._call, args)
        result = None if call is None else _served(call, args)
        return args.passed_to(self.general) if result is None else result


class _Binder(Forwarder):
    def called(self, args: Arguments) -> Any:
        return args.at(0) if args.total == 1 else call_cache.with_options(args.at(0), args)


with_options = _Binder()
"""`with_options(call, *options, **named)` is `call_cache.with_options` for Python's callers."""


class Converter(Wrapper):
    """A conversion function that returns its argument as it is when given only a `kept_type`."""

    def __init__(self, general: Any, kept_type: Any) -> None:
        self.general, self.kept_type = general, kept_type

    def __get__(self, instance: Any, owner: Any) -> Any:
        """NumPy's versions are built-in functions, which do not bind as methods."""
        return self

    def called(self, args: Arguments) -> Any:
        return args.passed_to(self.general)


class Evaluator(Wrapper):
    """Evaluates its arguments, and returns at once if they are all in the CPU's memory."""

    def __init__(self, general: Any) -> None:
        self.general = general

    def called(self, args: Arguments) -> Any:
        if args.total > args.count:
            return args.passed_to(self.general)
        for position in range(args.count):
            if native.host_array_of(args.at(position)) is None:
                handles.finish(args.positional())
                break
        return None


class UfuncEntry(Forwarder):
    """The base class of ufuncs. `_general` gets the calls that the call cache does not handle."""

    __slots__ = ("_cached", "_general")

    _cached: Call | None
    _general: Any

    def forwards(self, count: Any, has_names: Any, greatest: Any) -> bool:
        call: Call | None = self._cached
        if call is None or count != call.arity or has_names or settings.array_scalars:
            return False
        return settings.small > 1 and timing.in_numpy(call.numpys, _SMALL) is self.direct

    def called(self, args: Arguments) -> Any:
        call: Call | None = self._cached
        result = None
        if call is None or not call.arity <= args.count <= args.total <= call.arity + 1:
            pass
        elif args.total == call.arity:
            result = _served(call, args)
        elif args.count < args.total and args.names[0] != "out":
            pass
        elif (out := args.at(call.arity)) is None:
            result = _served(call, args)
        elif routing.updated(call, args.at(0), args.at(call.arity - 1), out):
            result = out
        return args.passed_to(self._general) if result is None else result


native.forward_calls(Cached, binds=True)
native.forward_calls(_Binder)
native.forward_calls(Converter)
native.forward_calls(Evaluator, binds=True)
