"""How much of the host's memory this process may use."""

import contextlib
import functools
import mmap
import os
import resource
import sys

_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By controller, which only the first version of control groups names."""


def address_cap() -> int | None:
    """The size beyond which allocations fail, as `ulimit -v` or `-d` sets it."""
    caps = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    return min(caps - {resource.RLIM_INFINITY}, default=None)


@functools.cache
def group_limit(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> int:
    """The size beyond which a container or batch job is killed: that of any group above it."""
    limit = sys.maxsize
    for line in _text(membership).splitlines():
        _, controller, path = line.split(":", 2)
        groups = path.split("/") if controller in _LIMIT_FILES else []
        for depth in range(1, len(groups) + 1):
            text = _text(os.path.join(root, controller, *groups[:depth], _LIMIT_FILES[controller]))
            limit = min(limit, int(text)) if text.isdecimal() else limit
    return limit


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read().strip()
    return ""


def is_free(nbytes: int) -> bool:
    """Whether so much could be allocated now."""
    try:
        mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE).close()
    except OSError:
        return False
    return True
