"""Compiled kernels on disk, keyed on their source and on all that decides what it compiles to.

An entry is executable code, so the directory must be the user's alone. An entry starts with the
digest of its key and contents, and any fault in reading or writing costs only a compilation.
"""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

from karray.settings import settings

LIMIT_BYTES = 256 * 2**20

# Trimming lists the whole directory, so only about one write in this many does it.
_WRITES_PER_TRIM = 64
_DIGEST_BYTES = hashlib.sha256().digest_size


def key_of(compiler: str, source: str) -> str:
    return hashlib.sha256(f"{_backends_digest()}\0{compiler}\0{source}".encode()).hexdigest()


@functools.cache
def _backends_digest() -> str:
    """The back ends' own code chooses compiler options and passes."""
    files = sorted((Path(__file__).parent.parent / "backends").rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _directory() -> Path:
    directory = Path(settings.cache_dir, "kernels")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {directory}")
    return directory


def _digest(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def read(key: str) -> bytes | None:
    try:
        entry = (_directory() / key).read_bytes()
    except OSError:
        return None
    digest, binary = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
    return binary if digest == _digest(key, binary) else None


def write(key: str, binary: bytes) -> None:
    with contextlib.suppress(OSError):
        directory = _directory()
        descriptor, temporary = tempfile.mkstemp(dir=directory)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(key, binary) + binary)
            os.replace(temporary, directory / key)
        finally:
            Path(temporary).unlink(missing_ok=True)
        if int(key, 16) % _WRITES_PER_TRIM == 0:
            trim(LIMIT_BYTES)


def trim(limit: int) -> None:
    """Delete the entries longest unused until the rest take at most `limit` bytes."""
    entries = [(path.stat(), path) for path in _directory().iterdir()]
    excess = sum(status.st_size for status, _ in entries) - limit
    for status, path in sorted(entries, key=lambda entry: entry[0].st_atime):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= status.st_size
