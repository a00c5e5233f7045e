"""Where the time goes, for a profile by source line. It costs nothing until one is running."""

import functools
from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

Activity: TypeAlias = Literal["kernels", "NumPy", "libraries", "compiling", "transfers"]


class Stopwatch(Protocol):
    def start(self, activity: Activity) -> None:
        """Activities nest, and the innermost gets the time."""

    def stop(self) -> None: ...

    def explain(self, reason: str) -> None:
        """Why the current statement did not fuse, or went to NumPy."""


SMALL = "NumPy computed it, as the arrays are too small for a kernel to gain"

stopwatches: list[Stopwatch] = []
_running = stopwatches


def timed(activity: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    running = tuple(stopwatches)
    for stopwatch in running:
        stopwatch.start(activity)
    try:
        return function(*args, **kwargs)
    finally:
        for stopwatch in running:
            stopwatch.stop()


def explain(reason: Any) -> None:
    if _running:
        for stopwatch in tuple(_running):
            stopwatch.explain(reason)


def in_numpy(function: Any, reason: Any = None) -> Any:
    """A function of NumPy's that is about to be called: itself, unless it must be timed."""
    if not _running:
        return function
    if reason is not None:
        explain(reason)
    return functools.partial(timed, "NumPy", function)
