"""The user's functions that a library may call, and which must then return NumPy's arrays.

A function checks what it returns only once it has been handed to a library. It is *armed* by a
change of its code, so it keeps its identity and its signature.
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
CALLABLES = frozenset({FunctionType, *_WRAPPERS})


def arm(function: Any) -> None:
    while type(function) in _WRAPPERS:
        function = getattr(function, _WRAPPERS[type(function)])
    if type(function) is not FunctionType:
        kind: Any = type(function)
        arm_class(kind)
    elif (versions := versions_of(function.__code__)) and versions[1]:
        function.__code__ = versions[1]


@caches.memoized(4096)
def arm_class(kind: Any) -> None:
    for base in ownership.of_class(kind)[1]:
        for member in list(vars(base).values()):
            if type(member) in CALLABLES:
                arm(member)
