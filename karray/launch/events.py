"""The record of what karray does: launches, compilations, allocations, transfers, fallbacks."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from types import TracebackType
from typing import Protocol, Self, TypeAlias

from karray.backends.base import Triple
from karray.lang import ir
from karray.structs import frozen


@frozen
class Launch:
    """One kernel launch. `workgroup` and `grid` are in hardware order."""

    name: str
    device: str
    mode: str
    workgroup: Triple
    grid: Triple
    local_bytes: int
    index_dtype: ir.DType
    source: str = field(repr=False)


@frozen
class Compile:
    """A kernel that neither cache had."""

    name: str
    device: str
    seconds: float
    source: str = field(repr=False)


@frozen
class Allocation:
    """Memory for a kernel's result or an upload, whether new or from the pool."""

    device: str
    nbytes: int


@frozen
class Transfer:
    """A copy between the host and a device with memory of its own."""

    source: str
    destination: str
    nbytes: int


@frozen
class Fallback:
    """A call that NumPy computed on the host."""

    name: str
    reason: str


Event: TypeAlias = Launch | Compile | Allocation | Transfer | Fallback


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [header, *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class Launches(list[Launch]):
    """A list of launches that prints as a table."""

    def __str__(self) -> str:
        if not self:
            return "no launches"
        return table(
            ("kernel", "device", "mode", "workgroup", "grid", "local bytes"),
            ((x.name, x.device, x.mode, x.workgroup, x.grid, x.local_bytes) for x in self),
        )

    __repr__ = __str__


class Recorder(Protocol):
    def record(self, event: Event) -> None: ...


active: list[Recorder] = []


class Profile:
    """Records what every thread does inside a `with` block. Prints as a table.

    Deferred work is recorded when it runs, so call `evaluate` inside the block.
    """

    def __init__(self) -> None:
        self.launches = Launches()
        self.compiles: list[Compile] = []
        self.allocations: list[Allocation] = []
        self.transfers: list[Transfer] = []
        self.fallbacks: list[Fallback] = []

    def record(self, event: Event) -> None:
        getattr(self, LISTS[type(event)]).append(event)

    def __enter__(self) -> Self:
        active.append(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        active.remove(self)

    def __str__(self) -> str:
        seconds = sum(event.seconds for event in self.compiles)
        totals = [
            ("launches", len(self.launches), ""),
            ("compiles", len(self.compiles), f"{1000 * seconds:.0f} ms"),
            ("allocations", len(self.allocations), _total_bytes(self.allocations)),
            ("transfers", len(self.transfers), _total_bytes(self.transfers)),
            ("fallbacks", len(self.fallbacks), ", ".join({x.name: 0 for x in self.fallbacks})),
        ]
        return f"{self.launches}\n\n{table(('event', 'count', ''), totals)}"

    __repr__ = __str__


def _total_bytes(events: Sequence[Allocation | Transfer]) -> str:
    return f"{sum(event.nbytes for event in events):,} bytes"


LISTS = {
    Launch: "launches",
    Compile: "compiles",
    Allocation: "allocations",
    Transfer: "transfers",
    Fallback: "fallbacks",
}


def report(event: Event) -> None:
    for recorder in tuple(active):
        recorder.record(event)
