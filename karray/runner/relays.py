"""Gates, which recognise a library's objects, and relays, which take one operation across to them.

In a compiled package, `relays.pyx` replaces this module. The docstrings here describe both.
"""

import functools
import operator
import pkgutil
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

_METHOD_DESCRIPTOR = 1 << 17


def kind_of(x: Any) -> Any:
    """The key under which gates cache an object: what it shares with others of its origin.

    For a function that is its globals. A module, a class or a compiled function is its own kind,
    and any other object's kind is its type.
    """
    if type(x) is MethodType:
        x = x.__func__
    if type(x) is FunctionType:
        return x.__globals__
    if issubclass(type(x), BuiltinFunctionType):
        if x.__self__ is None:
            return x
        x = x.__self__
    kind = type(x)
    is_own_kind = kind is ModuleType or issubclass(kind, type)
    return x if is_own_kind or kind.__flags__ & _METHOD_DESCRIPTOR else kind


class Gate:
    """A filter: `gate[x]` returns a trusted object, and passes any other to `inspect`.

    `trust` and `divert` apply to all objects of one `kind_of`. They only fill a cache, which this
    version leaves empty.
    """

    def __init__(self, inspect: Callable[[Any], Any]) -> None:
        self._inspect = inspect

    def __getitem__(self, x: Any) -> Any:
        return self._inspect(x)

    def __reduce__(self) -> tuple[Any, ...]:
        """Code that holds a gate can be pickled, and then runs without karray: `s_[x]` is `x`."""
        return pkgutil.resolve_name, ("numpy:s_",)

    def trust(self, x: Any) -> None:
        pass

    def divert(self, x: Any, route: Any) -> None:
        """From now on, return a relay for each object of this kind. A gate has only one route."""

    def forget(self) -> None:
        pass


class Trusted:
    """The objects that a gate returns unchanged, as a container."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def __contains__(self, x: Any) -> bool:
        return self._gate[x] is x

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickled code trusts nothing, and so keeps to its gates."""
        return tuple, ()


_CALLING = compile("('' if 1 else '')()", "", "eval")


def _as_caller(frame: FrameType, variables: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """Make a call from a frame that imitates another frame's file, line and variables."""
    call, model = functools.partial(function, *args, **(kwargs or {})), frame.f_code
    code = _CALLING.replace(
        co_filename=model.co_filename,
        co_name=model.co_name,
        co_firstlineno=frame.f_lineno or 1,
        co_consts=tuple([call if each == "" else each for each in _CALLING.co_consts]),
    )
    return eval(code, frame.f_globals, variables)


def _relayed(operate: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: "Relay", /, *args: Any, **kwargs: Any) -> Any:
        target, route = object.__getattribute__(self, "_fields")
        function, args = (target, args) if operate is operator.call else (operate, (target, *args))
        # Reading these may add references to the arguments, which `start` counts.
        variables = sys._getframe(1).f_locals
        function, args, kwargs, finish = route.start(target, function, args, kwargs)
        del self
        box = []
        try:
            box.append(_as_caller(sys._getframe(1), variables, function, args, kwargs))
        except BaseException as error:
            del args, kwargs
            finish(box)
            for _ in range(3):
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        del args, kwargs
        return finish(box)

    return method


class Relay:
    """Forwards a call, subscript, operator or store to `target`, without adding a visible frame.

    `karray.runner.routes.Route` describes how arguments and results are converted.
    """

    __slots__ = ("_fields",)

    def __init__(self, target: Any, route: Any) -> None:
        object.__setattr__(self, "_fields", (target, route))

    def __getattribute__(self, name: str) -> Any:
        target, route = object.__getattribute__(self, "_fields")
        try:
            return route.gate[getattr(target, name)]
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise


_RELAYED = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "matmul", "and", "or", "xor"),
    *("lshift", "rshift", "pow", "lt", "le", "eq", "ne", "gt", "ge"),
    *("getitem", "setitem", "delitem", "call"),
)
for _name in _RELAYED:
    setattr(Relay, f"__{_name}__", _relayed(getattr(operator, f"__{_name}__")))
Relay.__setattr__ = _relayed(setattr)  # type: ignore[method-assign]


def relay(target: Any, route: Any) -> Any:
    return Relay(target, route)


def is_relaying(frame: FrameType) -> bool:
    """Whether this frame is making the thread's innermost call through a relay."""
    return frame.f_back is not None and frame.f_back.f_code is _as_caller.__code__
