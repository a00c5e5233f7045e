"""The environment variables that configure karray, read once at import."""

import os
import sys
import time
from dataclasses import dataclass

IMPORTED_NS = time.time_ns()
TIMES_SMALL = 12
"""A medium array has fewer than this many times the elements of the largest small one."""


@dataclass(slots=True)
class Settings:
    device: str
    small: int
    lazy: bool
    array_scalars: bool
    """Whether a single number is a deferred `Scalar`, and not NumPy's own."""
    fallback: str
    num_threads: int
    """0 means every core that the process may use."""
    cache_dir: str
    check_bounds: bool | None
    """True for every kernel, False for those that ask, and None for all that do not opt out."""
    fold_threshold: int
    """0 means each device's own."""
    pool_bytes: int
    """A further bound on the idle memory that each back end keeps for reuse."""
    pickles_move: bool = False
    """Whether the arrays that enter or leave this process go to the receiver's default device."""


def _count(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{name} must be a whole number of 0 or more, not {text!r}")
    return int(text) if text else default


def _choice(name: str, default: str, *others: str) -> str:
    text = os.environ.get(name, "").strip() or default
    if text not in (default, *others):
        raise ValueError(f"{name} must be one of {', '.join((default, *others))}, not {text!r}")
    return text


def _scalars() -> str:
    """SciPy refuses to mix NumPy's scalars with the arrays of another namespace."""
    kinds = ("array", "numpy") if os.environ.get("SCIPY_ARRAY_API") else ("numpy", "array")
    return _choice("KARRAY_SCALARS", *kinds)


def _switch(name: str) -> bool | None:
    return _choice(name, "0", "1") == "1" if os.environ.get(name, "").strip() else None


def _cache_dir() -> str:
    """Absolute, so that it does not follow `chdir`; but without a home, `~` stays."""
    caches = os.environ.get("XDG_CACHE_HOME", "")
    default = os.path.join(caches if os.path.isabs(caches) else "~/.cache", "karray")
    path = os.path.expanduser(os.environ.get("KARRAY_CACHE_DIR") or default)
    return path if path.startswith("~") else os.path.abspath(path)


settings = Settings(
    device=os.environ.get("KARRAY_DEVICE", "").strip() or "cpu",
    small=_count("KARRAY_SMALL", 24576),
    lazy=_choice("KARRAY_LAZY", "1", "0") == "1",
    array_scalars=_scalars() == "array",
    fallback=_choice("KARRAY_FALLBACK", "warn", "allow", "error"),
    num_threads=_count("KARRAY_NUM_THREADS", 0),
    cache_dir=_cache_dir(),
    check_bounds=_switch("KARRAY_CHECK_BOUNDS"),
    fold_threshold=_count("KARRAY_FOLD_THRESHOLD", 0),
    pool_bytes=_count("KARRAY_POOL_BYTES", sys.maxsize),
)
