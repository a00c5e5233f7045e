"""Gives karray to the user's own modules when they import numpy."""

import builtins
import functools
import os
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import karray
from karray import caches
from karray.api.namespace.lazy_names import counterpart
from karray.interop import as_numpy, hooks

_python_import = builtins.__import__


@functools.cache
def _installed_directories() -> tuple[str, ...]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    found = [*standard, *site.getsitepackages(), site.getusersitepackages(), *karray.__path__]
    return tuple(os.path.realpath(directory) + os.sep for directory in found)


@caches.memoized(4096)
def _is_installed(file: str) -> bool:
    path = os.path.realpath(file)
    if path.startswith(_installed_directories()):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(f"{file}{os.sep}{path}".split(os.sep))


def is_users(scope: Mapping[str, Any]) -> bool:
    """Whether these are the globals of the script, or of a module that is not installed."""
    if scope.get("__name__") in ("__main__", "__mp_main__") and scope.get("__spec__") is None:
        return True
    file = scope.get("__file__")
    return isinstance(file, str) and not _is_installed(file)


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    try:
        module = _python_import(name, globals, locals, fromlist, level)
    except BaseException as error:
        # Python's own import leaves no frame in a traceback.
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
        raise
    if level or name.partition(".")[0] != "numpy":
        return module
    if not is_users(globals or sys._getframe(1).f_globals):
        return module
    ours: ModuleType = counterpart(module) if fromlist and name != "numpy" else as_numpy
    return ours


class _InChild:
    """Redirects a spawned process as it is unpickled there, before the script is imported."""

    def __reduce__(self) -> tuple[Any, ...]:
        return install, ()


def _redirect_spawned() -> None:
    spawn: Any = sys.modules["multiprocessing.spawn"]
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), "karray": _InChild()}


def _stop_preloading() -> None:
    """The server would import the script with no redirection."""
    sys.modules["multiprocessing.forkserver"].set_forkserver_preload([])


def install() -> None:
    """Redirect this process, and those that `multiprocessing` starts from it."""
    builtins.__import__ = _import
    hooks.once_imported("multiprocessing.spawn", _redirect_spawned)
    hooks.once_imported("multiprocessing.forkserver", _stop_preloading)
