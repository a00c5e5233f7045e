"""`python -m karray run --profile`: what karray did, summed by the user's source line."""

import linecache
import os
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from types import FrameType

from karray.interop.redirection import is_users
from karray.launch import events

_HEADER = ("line", "launches", "compiles", "transfers", "fallbacks", "source")
_LONGEST_SOURCE = 60


@dataclass
class _Totals:
    launches: int = 0
    compiles: int = 0
    seconds: float = 0.0
    transfers: int = 0
    nbytes: int = 0
    fallbacks: int = 0
    functions: set[str] = field(default_factory=set)

    def add(self, event: events.Event) -> None:
        match event:
            case events.Launch():
                self.launches += 1
            case events.Compile():
                self.compiles += 1
                self.seconds += event.seconds
            case events.Transfer():
                self.transfers += 1
                self.nbytes += event.nbytes
            case events.Fallback():
                self.fallbacks += 1
                self.functions.add(event.name)

    def cells(self) -> list[str]:
        details = (
            (self.compiles, f"{1000 * self.seconds:.0f} ms"),
            (self.transfers, f"{self.nbytes:,} bytes"),
            (self.fallbacks, ", ".join(sorted(self.functions))),
        )
        return [str(self.launches), *(f"{n} ({text})" if n else "0" for n, text in details)]


class LineProfile:
    """Deferred work counts at the line that needed its result."""

    def __init__(self) -> None:
        self._lines: defaultdict[tuple[str, int], _Totals] = defaultdict(_Totals)
        self._total = _Totals()
        self._lock = threading.RLock()

    def record(self, event: events.Event) -> None:
        if isinstance(event, events.Allocation):
            return
        frame: FrameType | None = sys._getframe()
        while frame and not is_users(frame.f_globals):
            frame = frame.f_back
        place = (frame.f_code.co_filename, frame.f_lineno or 0) if frame else ("", 0)
        with self._lock:
            self._lines[place].add(event)
            self._total.add(event)

    def __str__(self) -> str:
        with self._lock:
            rows = [
                (
                    _name(*place),
                    *totals.cells(),
                    linecache.getline(*place).strip()[:_LONGEST_SOURCE],
                )
                for place, totals in sorted(self._lines.items())
            ]
            return events.table(_HEADER, [*rows, ("total", *self._total.cells(), "")])


def _name(file: str, line: int) -> str:
    if not file:
        return "(libraries' threads)"
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"
