"""The rest of NumPy's names and submodules, each resolved when it is first asked for."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from karray.api import hosted

_DISPATCHER = type(np.sum)


def _is_public(module_name: str) -> bool:
    return module_name.startswith("numpy.") and "._" not in module_name


def counterpart(value: Any) -> Any:
    """What stands for one of NumPy's objects here. Classes and constants stand for themselves."""
    if isinstance(value, ModuleType):
        name = value.__name__
        return importlib.import_module(hosted.own_name(name)) if _is_public(name) else value
    if inspect.isfunction(value) or inspect.isbuiltin(value) or type(value) is _DISPATCHER:
        return hosted.MIRRORS.get(value) or hosted.hosted(value)
    return value


def complete(scope: dict[str, Any], original: ModuleType) -> None:
    """Give the module whose globals are `scope` each name of `original` that it lacks."""
    own = scope.get("__all__", ())
    public = getattr(original, "__all__", None) or [n for n in dir(original) if n[0] != "_"]

    def __getattr__(name: str) -> Any:
        if name.startswith("__") or not hasattr(original, name):
            # NumPy explains the names that it has removed.
            with_reason = name in getattr(original, "__expired_attributes__", ())
            if with_reason or name in getattr(original, "__former_attrs__", ()):
                getattr(original, name)
            raise AttributeError(f"module {scope['__name__']!r} has no attribute {name!r}")
        value = getattr(original, name)
        scope[name] = value if name[0] == "_" else counterpart(value)
        return scope[name]

    def __dir__() -> list[str]:
        return sorted({*scope["__all__"], *(n for n in dir(original) if n[0] != "_")})

    scope.update(__getattr__=__getattr__, __dir__=__dir__)
    scope["__all__"] = sorted({*own, *(name for name in public if name[0] != "_")})


class _Submodules(Loader):
    """Finds `karray.x` for each `numpy.x` that has no file here."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        original = name.replace("karray", "numpy", 1)
        if not (name.startswith("karray.") and _is_public(original)):
            return None
        try:
            found = importlib.util.find_spec(original)
        except ModuleNotFoundError:
            return None
        is_package = found is not None and found.submodule_search_locations is not None
        return found and ModuleSpec(name, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        original = importlib.import_module(module.__name__.replace("karray", "numpy", 1))
        module.__doc__ = original.__doc__
        complete(vars(module), original)


sys.meta_path.append(_Submodules())
