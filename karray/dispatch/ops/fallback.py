"""The policy for calls that NumPy must compute on the host."""

import sys
import warnings

from karray.launch import events, timing
from karray.settings import settings

_WARNING_ELEMENTS = 32768
_warned: set[str] = set()


class FallbackWarning(RuntimeWarning):
    """NumPy computed a call on large arrays, because karray has no kernel for it.

    It is issued once for each function. `KARRAY_FALLBACK=allow` turns it off.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     y = ka.unwrap(ka.zeros(10**5))
    >>> caught[0].category is ka.FallbackWarning
    True
    """


class FallbackError(NotImplementedError):
    """A call has no kernel, and `KARRAY_FALLBACK=error` forbids computing it on the host.

    Examples
    --------
    >>> import os, subprocess, sys
    >>> code = "import karray as ka; ka.unwrap(ka.zeros(10**5))"
    >>> strict = os.environ | {"KARRAY_FALLBACK": "error"}
    >>> done = subprocess.run([sys.executable, "-c", code], env=strict, capture_output=True)
    >>> b"FallbackError" in done.stderr
    True
    """


def announce(name: str, reason: str, elements: int) -> None:
    """Count a fallback that is about to happen, or refuse it."""
    if settings.fallback == "error":
        raise FallbackError(f"{name} needs NumPy on the host ({reason}); KARRAY_FALLBACK is error")
    if events.active:
        events.report(events.Fallback(name, reason))
    timing.explain(f"{name} fell back to NumPy: {reason}")
    if settings.fallback == "warn" and elements >= _WARNING_ELEMENTS and name not in _warned:
        _warned.add(name)
        warn(FallbackWarning(f"{name} was computed by NumPy on the host: {reason}"))


def warn(warning: Warning) -> None:
    """Issue a warning that points at the user's line that called karray."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("karray."):
        level, frame = level + 1, frame.f_back
    warnings.warn(warning, stacklevel=level)
