"""The addresses of the routines that a compiled loop calls, which are those that Python would."""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np

from karray import system
from karray.api.random import sampling
from karray.loops import runtime
from karray.loops.blueprint import NUMBER_TYPES
from karray.tiers import interpreter

_OBJECTS: dict[Any, Any] = {
    "list": list,
    "tuple": tuple,
    "True": True,
    **dict(enumerate(NUMBER_TYPES)),
}


def named(name: str) -> Any:
    """The object that a dotted name stands for. Any submodule in it must have been imported."""
    module, *attributes = name.split(".")
    return functools.reduce(getattr, attributes, importlib.import_module(module))


def address_of(routine: tuple[Any, ...], kept: list[Any]) -> int:
    """A routine's address. Any object that must stay alive for it is added to `kept`."""
    match routine:
        case "runtime", name:
            return runtime.ROUTINES[name]
        case "object", name:
            return id(_OBJECTS[name])
        case "libm", name:
            return ctypes.cast(system.c_function(name), ctypes.c_void_p).value or 0
        case "distribution", name:
            return sampling.routine_address(name)
        case "ufunc", name, types, is_data:
            ufunc: np.ufunc = named(name)
            function, data = interpreter.ufunc_loop(ufunc, ufunc.types.index(types))
            return data if is_data else function
        case "call", name, operands, result, constants:
            kept.append(runtime.Call(named(name), operands, result, constants))
            return id(kept[-1])
    raise ValueError(f"no routine {routine}")
