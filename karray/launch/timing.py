"""Where the time goes, for a profile by source line. It costs nothing until one is running."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

Activity: TypeAlias = Literal["kernels", "NumPy", "libraries", "compiling", "transfers"]


class Stopwatch(Protocol):
    def start(self, activity: Activity) -> None:
        """Activities nest, and the innermost gets the time."""

    def stop(self) -> None: ...

    def explain(self, reason: str) -> None:
        """Why the current statement did not fuse, or went to NumPy."""


stopwatches: list[Stopwatch] = []


def timed(activity: Activity, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    running = tuple(stopwatches)
    for stopwatch in running:
        stopwatch.start(activity)
    try:
        return function(*args, **kwargs)
    finally:
        for stopwatch in running:
            stopwatch.stop()


def explain(reason: str) -> None:
    for stopwatch in tuple(stopwatches):
        stopwatch.explain(reason)
