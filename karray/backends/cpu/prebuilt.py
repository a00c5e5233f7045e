"""The file of machine code that is built with the package, so that short programs need no LLVM.

Each entry has a name that says all about it but karray's own source. The file starts with a digest
of that source, and is ignored once any of it has been edited.
"""

import functools
import marshal
import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy._core._multiarray_umath as numpy_core  # type: ignore[import-not-found]

from karray.backends import diskcache

PROCESSOR = "x86-64-v3"
FILE = os.path.join(os.path.dirname(__file__), "prebuilt.bin")

_FEATURES = "AVX2", "FMA3", "F16C"
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_SOURCES = "lang", "codegen", "backends", "launch", "kernels", "tiers"


class Entry(NamedTuple):
    interface: bytes
    binary: bytes


def _digest() -> bytes:
    digests = [diskcache.digest_of_sources(os.path.join(_PACKAGE, name)) for name in _SOURCES]
    return diskcache.digest_of("".join(digests).encode())


def packed(entries: Mapping[str, Entry]) -> bytes:
    table = {diskcache.digest_of(name.encode()): tuple(entry) for name, entry in entries.items()}
    return _digest() + marshal.dumps(table)


def is_current() -> bool:
    return bool(_table())


@functools.cache
def _table() -> dict[bytes, tuple[bytes, bytes]]:
    try:
        with open(FILE, "rb") as file:
            digest = _digest()
            return marshal.loads(file.read()) if file.read(len(digest)) == digest else {}
    except OSError:
        return {}


def find(name: str) -> Entry | None:
    if not all(map(numpy_core.__cpu_features__.get, _FEATURES)):
        return None
    found = _table().get(diskcache.digest_of(name.encode()))
    return found and Entry(*found)
