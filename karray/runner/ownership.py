"""Decides who owns a module, class or function: the user, Python, karray or a library.

The runner's boundary converts arrays only in calls that reach a library.
"""

import builtins
import enum
import importlib.util
import os
import site
import sys
import sysconfig
import types
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

import karray
from karray import caches


class Owner(enum.Enum):
    USER = enum.auto()
    PYTHON = enum.auto()
    """The standard library, which holds arrays or reads their buffers."""
    EXECUTOR = enum.auto()
    """The parts of the standard library that run a function, perhaps a library's, elsewhere."""
    ADAPTED = enum.auto()
    """Code that computes through karray's arrays, or only carries them."""
    APPLYING = enum.auto()
    """A library that computes through karray's arrays, and applies given functions to them."""
    OPTIONAL = enum.auto()
    """A library that computes through karray's arrays only if the program has asked for that."""
    LIBRARY = enum.auto()


_BY_PACKAGE = {
    **dict.fromkeys(sys.stdlib_module_names - {"__main__"}, Owner.PYTHON),
    **dict.fromkeys(("asyncio", "concurrent", "threading", "multiprocessing.pool"), Owner.EXECUTOR),
    # ctypes calls compiled code, and pickle makes arrays, so both count as libraries.
    **dict.fromkeys(("ctypes", "_ctypes", "pickle", "_pickle"), Owner.LIBRARY),
    **dict.fromkeys(("xarray", "dask", "distributed"), Owner.APPLYING),
    **dict.fromkeys(("karray", "einops", "array_api_compat", "array_api_extra"), Owner.ADAPTED),
    **dict.fromkeys(("pytest", "_pytest", "tqdm"), Owner.ADAPTED),
    **dict.fromkeys(("cupy", "cupyx", "dpnp", "dpctl", "pyopencl"), Owner.ADAPTED),
    **dict.fromkeys(("scipy", "sklearn"), Owner.OPTIONAL),
}
_NEVER_INCLUDED = frozenset({"numpy", "karray", "numba", "llvmlite"})
_HEAP_TYPE = 1 << 9

included: dict[str, tuple[str, ...]] = {}
"""The installed packages that count as the user's, each with its files' path prefixes."""


def include(package: str) -> None:
    if not all(part.isidentifier() for part in package.split(".")):
        raise ValueError(f"{package!r} is not a name that can be imported, such as 'skimage'")
    top = package.partition(".")[0]
    if top in _NEVER_INCLUDED or top in sys.stdlib_module_names:
        raise ValueError(f"{package} cannot run on karray, which itself runs on it")
    if (spec := importlib.util.find_spec(top)) is None:
        raise ValueError(f"there is no package {top!r} to include")
    # Match by file path, since pytest may import a package's tests under other names.
    inner = package.split(".")[1:]
    roots = spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")]
    stems = [os.path.realpath(os.path.join(root, *inner)) for root in roots]
    if not any(os.path.isdir(stem) or os.path.isfile(f"{stem}.py") for stem in stems):
        raise ValueError(f"there is no Python source for {package!r} to include")
    included[package] = tuple(stem + end for stem in stems for end in (os.sep, ".py"))
    # Some caches may already have the package as a library.
    caches.clear()


def _installed_directories() -> tuple[str, ...]:
    standard = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
    # On Windows `site` also lists the environment's own folder, which may hold the user's project.
    sites = [x for x in site.getsitepackages() if x not in site.PREFIXES]
    found = [*standard, *sites, site.getusersitepackages(), *karray.__path__]
    return tuple(os.path.realpath(directory) + os.sep for directory in found)


# Computed now, since `sysconfig` imports lazily and our import hook needs the answer.
_INSTALLED = _installed_directories()


def _is_installed(file: str) -> bool:
    path = os.path.realpath(file)
    if path.startswith(_INSTALLED):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(f"{file}{os.sep}{path}".split(os.sep))


def of_package(name: str) -> Owner:
    """The owner of a module that is installed and not included."""
    owner = _BY_PACKAGE.get(name) or _BY_PACKAGE.get(name.partition(".")[0], Owner.LIBRARY)
    # SciPy and scikit-learn both need this variable set before they are imported.
    is_off = owner is Owner.OPTIONAL and not os.environ.get("SCIPY_ARRAY_API")
    return Owner.LIBRARY if is_off else owner


@caches.memoized(8192)
def of_module(name: str, file: str | None) -> Owner:
    if file is None or file.endswith(tuple(EXTENSION_SUFFIXES)):
        return of_package(name)
    is_included = any(map(os.path.realpath(file).startswith, included.values()))
    return Owner.USER if is_included or not _is_installed(file) else of_package(name)


def of_scope(scope: Mapping[str, Any]) -> Owner:
    """The owner of the code whose globals are `scope`."""
    name, file = scope.get("__name__"), scope.get("__file__")
    if name in ("__main__", "__mp_main__"):
        if (spec := scope.get("__spec__")) is None:
            return Owner.USER
        name = spec.name
    if type(file) is not str:
        file = None
        if name not in sys.modules:
            # Code made by `exec`, such as SymPy's formulas, is pure Python and needs no conversion.
            return Owner.ADAPTED
    return of_module(str(name), file)


short_lived: set[bool] = set()
"""Not empty if a cache of the boundary holds something that the program may soon drop."""


def note_lifetime(kind: Any) -> None:
    """Note whether a `relays.kind_of` result that is about to be cached may be short-lived."""
    if type(kind) is dict:
        lasts = getattr(sys.modules.get(kind.get("__name__", "")), "__dict__", None) is kind
    else:
        lasts = type(kind) is types.ModuleType or "<" not in str(getattr(kind, "__qualname__", ""))
    if not lasts:
        short_lived.add(True)


def _of_class_alone(kind: type) -> Owner:
    name = str(getattr(kind, "__module__", None))
    if name == "builtins" and not kind.__flags__ & _HEAP_TYPE:
        # A compiled type that does not name its module also claims to be from `builtins`.
        is_pythons = any(kind is x for module in (builtins, types) for x in vars(module).values())
        # Functions from pybind11 belong to a capsule.
        is_pythons &= kind.__name__ != "PyCapsule"
        return Owner.PYTHON if is_pythons or kind.__name__.startswith("dict_") else Owner.LIBRARY
    if name not in sys.modules:
        # This happens after `runpy`, or for a module that was loaded from a path.
        for member in vars(kind).values():
            if type(member) is types.FunctionType:
                return of_scope(member.__globals__)
    return of_name(name)


def of_name(module: str) -> Owner:
    scope = getattr(sys.modules.get(module), "__dict__", None)
    return of_package(module) if scope is None else of_scope(scope)


@caches.by_identity(8192)
def of_class(kind: type) -> tuple[Owner, list[type]]:
    """The owner of an instance, and the classes among its bases that are the user's.

    An instance of the user's class is a library's if one of its bases is.
    """
    note_lifetime(kind)
    owners = [(_of_class_alone(base), base) for base in kind.__mro__ or (kind,)]
    foreign = [owner for owner, _ in owners if owner not in (Owner.USER, Owner.PYTHON)]
    return (foreign or owners[0])[0], [base for owner, base in owners if owner is Owner.USER]


def computes_through_arrays(callee: Any) -> bool:
    """Whether SciPy or scikit-learn has its array API support on, and offers it for this call."""
    instance = callee.__self__ if type(callee) is types.MethodType else None
    switches = sys.modules.get("scipy._lib._array_api")
    if not getattr(switches, "SCIPY_ARRAY_API", False):
        return False
    table = getattr(switches, "xp_capabilities_table", {})
    for candidate in (callee, instance if isinstance(instance, type) else type(instance)):
        if isinstance(candidate, type | types.FunctionType) and candidate in table:
            return not table[candidate]["np_only"]
    sklearn = sys.modules.get("sklearn")
    if sklearn is None or not sklearn.get_config()["array_api_dispatch"]:
        return False
    if isinstance(instance, sklearn.base.BaseEstimator):
        return bool(sklearn.utils.get_tags(instance).array_api_support)
    return type(callee) is types.FunctionType and callee.__module__.startswith("sklearn.")
