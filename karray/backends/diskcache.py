"""What compilers and the tracer have produced, on disk, keyed on all that decides it.

An entry is executable code, so the directory must be the user's alone. An entry starts with the
digest of its key and contents, and any fault in reading or writing costs only a compilation.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from karray.settings import settings

LIMIT_BYTES = 256 * 2**20

# Trimming lists the whole directory, so only about one write in this many does it.
_WRITES_PER_TRIM = 64
_DIGEST_BYTES = 32


def digest_of(data: bytes) -> bytes:
    # Loading OpenSSL takes milliseconds, which a program without kernels need not spend.
    import hashlib

    return hashlib.sha256(data).digest()


def key_of(compiler: str, source: str) -> str:
    return digest_of(f"{_backends_digest()}\0{compiler}\0{source}".encode()).hex()


def python_files(directory: str) -> Iterator[str]:
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from python_files(entry.path)


@functools.cache
def _backends_digest() -> str:
    """The back ends' own code chooses compiler options and passes."""
    sources = []
    with contextlib.suppress(OSError):
        for path in python_files(os.path.dirname(__file__)):
            with open(path, "rb") as file:
                sources.append(file.read())
    return digest_of(b"".join(sources)).hex()


def _directory() -> str:
    directory = os.path.join(settings.cache_dir, "kernels")
    os.makedirs(directory, mode=0o700, exist_ok=True)
    status = os.stat(directory)
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {directory}")
    return directory


def _digest(key: str, contents: bytes) -> bytes:
    return digest_of(key.encode() + contents)


def read(key: str) -> bytes | None:
    try:
        with open(os.path.join(_directory(), key), "rb") as file:
            digest, contents = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return contents if digest == _digest(key, contents) else None


def write(key: str, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        path = os.path.join(_directory(), key)
        temporary = f"{path}.{os.getpid()}.{threading.get_ident()}"
        try:
            with open(temporary, "wb", opener=functools.partial(os.open, mode=0o600)) as file:
                file.write(_digest(key, contents) + contents)
            os.replace(temporary, path)
        finally:
            _remove(temporary)
        if int(key, 16) % _WRITES_PER_TRIM == 0:
            trim(LIMIT_BYTES)


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def trim(limit: int) -> None:
    """Delete the entries longest unused until the rest take at most `limit` bytes."""
    entries = [(entry.stat(), entry.path) for entry in list(os.scandir(_directory()))]
    excess = sum(status.st_size for status, _ in entries) - limit
    for status, path in sorted(entries, key=lambda entry: entry[0].st_atime):
        if excess <= 0:
            break
        _remove(path)
        excess -= status.st_size


def clear() -> None:
    """Delete every entry. Kernels that a process has loaded stay usable."""
    with contextlib.suppress(OSError):
        trim(0)
