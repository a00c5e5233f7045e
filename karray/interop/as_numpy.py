"""The module that `import numpy` gives under the runner.

It is karray, except where a program that was written for NumPy would notice the difference.
"""

import abc
import functools
import types
from typing import Any

import numpy

import karray
from karray.api.base import handles
from karray.api.base.arrays import Array, Ours, Scalar
from karray.api.namespace.lazy_names import counterpart

_METHODS = types.MethodDescriptorType | types.WrapperDescriptorType


class _EitherArray(abc.ABCMeta):
    """Makes one class stand for karray's arrays and for NumPy's, which libraries return."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        if body.get("__module__") == __name__:
            return super().__new__(cls, name, bases, body)
        numpys = tuple(numpy.ndarray if isinstance(base, cls) else base for base in bases)
        return type(name, numpys, body, **more)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return Array(*args, **kwargs)

    __instancecheck__ = staticmethod(handles.is_either_array)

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


def _member(real: types.ModuleType, name: str) -> Any:
    value = getattr(real, name)
    if isinstance(value, types.ModuleType):
        return facade(value)
    if name.startswith("_"):
        return value
    if value is numpy.ndarray:
        return ndarray
    # Keep NumPy's own random classes, which libraries need. The boundary converts their arrays.
    if real.__name__ == "numpy.random" and isinstance(value, type) and name != "Generator":
        return value
    return getattr(karray if real is numpy else counterpart(real), name)


@functools.cache
def facade(real: types.ModuleType) -> types.ModuleType:
    """The stand-in for one of NumPy's modules.

    It has the same name, so it pickles as that module.
    """
    if counterpart(real) == real != numpy:
        return real
    made = types.ModuleType(real.__name__)
    scope = vars(made)

    def __getattr__(name: str) -> Any:
        if name == "__all__" and not hasattr(real, name):
            return [each for each in vars(real) if not each.startswith("_")]
        found = scope.setdefault(name, _member(real, name))
        if real.__name__ == "numpy.random" and not name.startswith("_"):
            # Loops call these, and Python finds a name sooner in a module with no `__getattr__`.
            for other in vars(real).keys() - scope.keys():
                scope.setdefault(other, _member(real, other))
            scope.pop("__getattr__", None)
        return found

    scope.update({name: getattr(real, name) for name in scope})
    scope.update(__getattr__=__getattr__, __dir__=lambda: dir(real))
    return made


def __getattr__(name: str) -> Any:
    """Act as `numpy`, for functions pickled by value under 0.2.0, whose `np` is this module."""
    if name == "__path__":
        raise AttributeError(name)
    return getattr(facade(numpy), name)
