"""What `import numpy` gives under `python -m karray run`.

It is karray, except where a program that has never heard of karray would notice the difference.
"""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy

import karray
from karray.api import values
from karray.api.arrays import Array, Scalar
from karray.dispatch import host
from karray.launch.device import CPU, resolve

__all__ = list(numpy.__all__)

_CONVERSIONS = ("asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "array", "require")
_METHODS = types.MethodDescriptorType | types.WrapperDescriptorType


class _EitherArray(type):
    """Makes one class stand for karray's arrays and for NumPy's, which libraries return."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        if body.get("__module__") == __name__:
            return super().__new__(cls, name, bases, body)
        numpys = tuple(numpy.ndarray if isinstance(base, cls) else base for base in bases)
        return type(name, numpys, body, **more)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return Array(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is not Scalar and issubclass(subclass, Array | numpy.ndarray)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is Array or other is numpy.ndarray

    def __hash__(cls) -> int:
        return hash(Array)

    def __getattribute__(cls, name: str) -> Any:
        found = super().__getattribute__(name)
        if not isinstance(found, _METHODS):
            return found

        @functools.wraps(found)
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            own = getattr(Array, name) if isinstance(self, Array) else found
            return own(self, *args, **kwargs)

        return method


class ndarray(numpy.ndarray, metaclass=_EitherArray):
    """The class of karray's arrays and of NumPy's."""


def _sharing(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A conversion that keeps to a NumPy array's memory wherever NumPy's own would."""
    original = getattr(numpy, convert.__name__)

    @functools.wraps(convert)
    def share(*args: Any, **kwargs: Any) -> Any:
        given = args[0] if args else None
        if isinstance(given, numpy.ndarray) and "like" not in kwargs and resolve(None) is CPU:
            data = original(*args, **kwargs)
            if type(data) is not numpy.ndarray or not values.is_supported(data.dtype):
                return convert(*args, **kwargs)
            if not numpy.may_share_memory(data, given):
                return values.from_numpy(data, CPU)
            if host.is_addressable(data):
                return values.from_view(host.adopt(data, shared=True))
        return convert(*args, **kwargs)

    share.__module__ = __name__
    return share


def __getattr__(name: str) -> Any:
    value = getattr(numpy, name)
    if not name.startswith("_"):
        value = getattr(karray, name)
    globals()[name] = _sharing(value) if name in _CONVERSIONS else value
    return globals()[name]


def __dir__() -> list[str]:
    return dir(numpy)
