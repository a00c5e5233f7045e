"""Detects each value for which traced code would behave differently from Python.

In a vectorized function, such a *fault* sets a variable at the place where it happens, so it counts
only on the paths that run. Results that are computed after a fault are never used, and may be
anything. A compiled loop exits at once instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from karray.lang import ir
from karray.lang.errors import Location
from karray.lang.ir.builder import current

OVERFLOW = "an integer does not fit in 64 bits"
INEXACT = "a number has more digits than its type in a kernel"
ZERO_DIVISION = "a division by zero"
BAD_INDEX = "an index is out of range"
DOMAIN = "an argument is outside a function's domain, or its result is too large"
NEGATIVE = "a negative shift count or power of an integer"
MISFIT = "a number does not fit the type that it is converted to"
REFUSED_BY_NUMPY = "NumPy refuses an integer operand"

_MOST_SITES = 255


class Site(NamedTuple):
    reason: str
    location: Location | None


class Watch:
    """The state of one traced call. `operator` and `ufunc` apply an operation by its name."""

    has_wide_cells = False
    """Whether variables hold Python's numbers exactly, even when merged with narrower types."""

    def __init__(self, operator: Callable[..., Any], ufunc: Callable[..., Any]) -> None:
        self.operator, self.ufunc = operator, ufunc
        self.variable = ir.Variable(ir.UINT8)
        """Zero, or one plus the index in `sites` of a site that has faulted."""
        self.sites: list[Site] = []
        self.bounds: dict[ir.Value, tuple[int, int]] = {}
        """Integers' bounds, valid on every path. A float has them if it stands for an integer."""
        self.ranges: dict[ir.Value, tuple[float, float]] = {}
        """The known ranges of floats."""

    def read(self) -> ir.Value:
        value = ir.Value(ir.UINT8)
        current().append(ir.Read(value, self.variable))
        return value

    def write_if(self, condition: ir.Value, value: ir.Value) -> None:
        chosen = current().emit("select", ir.UINT8, condition, value, self.read())
        current().append(ir.Write(self.variable, chosen))

    def fault_if(self, condition: ir.Value, site_number: int) -> None:
        self.write_if(condition, current().constant(min(site_number, _MOST_SITES), ir.UINT8))


WATCH: ContextVar[Watch | None] = ContextVar("karray.watch", default=None)
_SUSPENDED = ContextVar("karray.suspended", default=False)


@contextmanager
def watching(watch: Watch) -> Iterator[None]:
    current().append(ir.Declare(watch.variable))
    token, outer = WATCH.set(watch), _SUSPENDED.set(False)
    try:
        yield
    finally:
        _SUSPENDED.reset(outer)
        WATCH.reset(token)


@contextmanager
def suspended(is_suspended: bool = True) -> Iterator[None]:
    """Turn off Python's semantics, for Numba's functions and karray's own, or back on."""
    token = _SUSPENDED.set(is_suspended)
    try:
        yield
    finally:
        _SUSPENDED.reset(token)


def in_python() -> Watch | None:
    """The current watch if the code being traced must have Python's semantics, or else None."""
    watch = WATCH.get()
    return None if watch is None or _SUSPENDED.get() else watch


def notice(condition: Any, reason: str) -> None:
    """Record a fault wherever `condition`, a symbol or a constant, is true."""
    watch, builder = WATCH.get(), current()
    is_symbol = hasattr(condition, "parts")
    if watch is None or not (is_symbol or condition):
        return
    site = Site(reason, builder.location)
    if site not in watch.sites:
        watch.sites.append(site)
    holds = condition.parts[0] if is_symbol else builder.constant(True, ir.BOOL)
    watch.fault_if(holds, watch.sites.index(site) + 1)
