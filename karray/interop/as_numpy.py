"""What `import numpy` gives under `python -m karray run`.

It is karray, except where a program that has never heard of karray would notice the difference.
"""

import functools
import types
from typing import Any

import numpy

import karray
from karray.api.base.arrays import Array, Ours, Scalar

__all__ = list(numpy.__all__)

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
        return subclass is not Scalar and issubclass(subclass, Array)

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
            own = getattr(Array, name) if isinstance(self, Ours) else found
            return own(self, *args, **kwargs)

        return method


class ndarray(numpy.ndarray, metaclass=_EitherArray):
    """The class of karray's arrays and of NumPy's."""


def __getattr__(name: str) -> Any:
    value = getattr(numpy, name)
    if not name.startswith("_"):
        value = getattr(karray, name)
    return globals().setdefault(name, value)


def __dir__() -> list[str]:
    return dir(numpy)
