"""Runs a compiled schedule, which is a list of launches, on a list of bindings."""

from collections.abc import Callable, Sequence
from typing import Any

from karray.backends.launches import Launch, Runner, Then
from karray.launch import events
from karray.launch.allocator import Allocator
from karray.launch.events import active


class Launcher:
    """It adds buffers of `scratch_bytes` to the bindings. `described` makes each launch's event."""

    def __init__(
        self,
        launches: list[Launch],
        described: Sequence[Callable[[], events.Launch]],
        scratch_bytes: tuple[int, ...],
        allocator: Allocator,
        runner: Runner | None,
    ) -> None:
        self.launches, self._described, self._scratch_bytes = launches, described, scratch_bytes
        self._allocator, self.runner, self._lock = allocator, runner, allocator.backend.lock

    def __call__(self, bindings: list[Any], then: Then = (), /) -> None:
        self.run(bindings, then)

    def run(self, bindings: list[Any], then: Then) -> None:
        """`then` is exhausted if, and as soon as, the last kernel is queued."""
        bindings = self._with_scratch(bindings)
        launch: Launch
        for launch in self.launches:
            launch.run(bindings, then if launch is self.launches[-1] else ())
        self._report()

    def run_aside(
        self, bindings: list[Any], then: Then, uses: Sequence[Any], fills: Sequence[Any]
    ) -> None:
        """As `run`, but if that takes a while, others may go on with the rest of the graph.

        For that, the caller must hold the device's lock just once.
        """
        if self.runner is None:
            self.run(bindings, then)
        else:
            self.runner(self.launches, self._with_scratch(bindings), then, uses, fills, self._lock)
            self._report()

    def _with_scratch(self, bindings: list[Any]) -> list[Any]:
        if not self._scratch_bytes:
            return bindings
        return bindings + [self._allocator.scratch(nbytes) for nbytes in self._scratch_bytes]

    def _report(self) -> None:
        if active:
            for describe in self._described:
                events.report(describe())
