"""A kernel's launch as data: its program, its geometry, and where its arguments come from."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

Triple: TypeAlias = tuple[int, int, int]
Then: TypeAlias = Iterable[None]
"""Exhausting it records that a launch took place."""


class Launch:
    """Each of the `positions` is an argument's place in `bindings + sizes`."""

    def __init__(
        self,
        program: Any,
        grid: Triple,
        workgroup: Triple,
        work: Any,
        positions: list[int],
        sizes: list[int],
    ) -> None:
        self.program, self.grid, self.workgroup, self.work = program, grid, workgroup, work
        self._positions, self._sizes = positions, sizes

    def arguments(self, bindings: list[Any]) -> list[Any]:
        values = bindings + self._sizes
        return [values[position] for position in self._positions]

    def run(self, bindings: list[Any], then: Then) -> None:
        self.program.launch(self.grid, self.workgroup, self.arguments(bindings), self.work, then)


Runner: TypeAlias = Callable[[Any, list[Any], Then, Sequence[Any], Sequence[Any], Any], None]
"""Takes launches, bindings, `then`, the storages that they use and that they fill, and the lock."""
