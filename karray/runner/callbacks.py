"""Makes the user's functions return NumPy's arrays when a library calls them back.

A function checks what it returns only once it has been handed to a library. It is then *armed*: its
code object is replaced, so that it keeps its identity and its signature.
"""

import functools
from types import FunctionType, MethodType
from typing import Any

from karray import caches
from karray.lang.frontend.codes import versions_of
from karray.runner import ownership

_CACHED = type(functools.lru_cache(print))
_WRAPPERS = {
    MethodType: "__func__",
    staticmethod: "__func__",
    classmethod: "__func__",
    property: "fget",
    functools.partial: "func",
    functools.cached_property: "func",
    _CACHED: "__wrapped__",
}
_CALLABLES = frozenset({FunctionType, *_WRAPPERS})


def is_function(x: Any) -> bool:
    """Whether `x` is a Python function or a wrapper of one. Other metaclasses may be unhashable."""
    return type(type(x)) is type and type(x) in _CALLABLES


def arm_if_users(function: FunctionType) -> bool:
    """Arm a function if the runner has rewritten it, and return whether it has."""
    versions = versions_of(function.__code__)
    if versions and versions[1]:
        function.__code__ = versions[1]
    return versions is not None


def arm(function: Any) -> None:
    while type(function) is not FunctionType and is_function(function):
        function = getattr(function, _WRAPPERS[type(function)])
    if type(function) is not FunctionType:
        kind: Any = type(function)
        arm_class(kind)
    else:
        arm_if_users(function)
        wrapped = vars(function).get("__wrapped__")
        if type(wrapped) is FunctionType:
            arm_if_users(wrapped)


@caches.by_identity(4096)
def arm_class(kind: Any) -> None:
    for base in ownership.of_class(kind)[1]:
        for member in list(vars(base).values()):
            if is_function(member):
                arm(member)
