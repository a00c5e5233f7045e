"""A fast importer for karray's own modules, which skips Python's general search.

Starting up loads well over two hundred of them, and that search took a seventh of the time.
Anything other than a plain file with current bytecode is left to Python.
"""

import _imp
import functools
import importlib
import marshal
import os
import sys
from collections.abc import Sequence
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from importlib.util import MAGIC_NUMBER, cache_from_source
from types import CodeType, ModuleType

from karray import collecting, openblas

_HEADER_BYTES = 16


class _Loader(SourceFileLoader):
    cached: str

    def get_code(self, fullname: str) -> CodeType | None:
        try:
            status = os.stat(self.path)
            with open(self.cached, "rb", buffering=0) as file:
                data = file.read()
        except OSError:
            return super().get_code(fullname)
        # In PEP 552's header, the magic number is followed by zero flags, the source's time and its
        # size.
        stamp = (int(status.st_mtime) % 2**32 << 32) + (status.st_size << 64)
        if data[:_HEADER_BYTES] != MAGIC_NUMBER + stamp.to_bytes(12, "little"):
            return super().get_code(fullname)
        code: CodeType = marshal.loads(memoryview(data)[_HEADER_BYTES:])
        # The package may have moved since it was compiled. Python's own loader does the same.
        _imp._fix_co_filename(code, self.path)  # type: ignore[attr-defined]
        return code


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith("karray.") and path):
            return None
        stem = f"{path[0]}{os.sep}{name.rpartition('.')[2]}"
        if os.access(file := stem + EXTENSION_SUFFIXES[0], os.F_OK):
            spec = ModuleSpec(name, ExtensionFileLoader(name, file), origin=file)
        elif os.access(file := f"{stem}.py", os.F_OK):
            spec = _of_source(name, file)
        elif os.access(file := f"{stem}{os.sep}__init__.py", os.F_OK):
            spec = _of_source(name, file)
            spec.submodule_search_locations = [stem]
        else:
            return None
        spec.has_location = True
        return spec


def _of_source(name: str, file: str) -> ModuleSpec:
    spec = ModuleSpec(name, loader := _Loader(name, file), origin=file)
    directory, _, own = file.rpartition(os.sep)
    start, _, end = _bytecode_in(directory).rpartition("*")
    spec.cached = loader.cached = start + own.removesuffix(".py") + end
    return spec


@functools.cache
def _bytecode_in(directory: str) -> str:
    """The path of a module's bytecode, with a star for the module's name."""
    return cache_from_source(f"{directory}{os.sep}*.py")


def load_core(name: str) -> None:
    """Import the module that needs most of the others, and install the finder for them all."""
    # Just before `PathFinder`, so that other finders still come first.
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())
    with collecting.creating_long_lived():
        openblas.load_numpy()
        importlib.import_module(name)


# Python maps memory for its frames in blocks of 16 KiB, and unmaps each as soon as it is left.
# These nested imports would cross a block's edge 600 times. A frame that is just too large for one
# block gets a block of twice the size, and the frames above it use the other half.
load_core.__code__ = load_core.__code__.replace(co_stacksize=2**14)
