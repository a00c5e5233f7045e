"""Decides when a problem gets its own kernel: once interpreting has cost as much as compiling.

Costs are estimates, in nanoseconds of one core. They are not measured, since a thread that waits
for the compiler's thread to release the GIL would seem slow, and everything would look hot.
"""

import contextlib
import functools
import math
import sys
from collections.abc import Hashable
from typing import Any

from karray import caches
from karray.backends.cpu import memory, threads
from karray.kernels.common.problem import Problem
from karray.launch import background, timing
from karray.launch.device import CPU
from karray.launch.engine import Algorithm, NotCompiledError
from karray.launch.launcher import Launcher
from karray.launch.prebuilt import prebuilt_engine
from karray.settings import settings
from karray.tiers.instructions import NeedsKernelError
from karray.tiers.passes import LAUNCH_NS
from karray.tiers.stages import passes_for

# The time per instruction, for elements of 8 bytes. Narrower elements cost proportionally less.
_NS_PER_WORK = 0.1
# Besides the interpreter's overhead, a kernel built for this processor saves about this share.
_SHARE_SAVED = 0.1
# The costs of finding a kernel on disk, of compiling one, and of loading LLVM and the front end.
LOOKUP_NS, COMPILE_NS, LOADING_NS = 200_000, 50_000_000, 150_000_000
# Loading holds the GIL. So in the background it also stalls the program, and costs about double.
_TIMES_IN_BACKGROUND = 2
_HARMLESS_BYTES, _MOST_SCRATCH_BYTES = 4 * 2**20, 128 * 2**20

_INTERPRETED = "it was interpreted, as it has not run for long enough to repay a kernel of its own"


class _Heat:
    """The time that an expression, in all its shapes, has lost since it last got a kernel."""

    __slots__ = ("has_looked", "kernels", "lost", "width")

    def __init__(self, problem: Hashable = None) -> None:
        self.width = problem.widest_item / 8 if isinstance(problem, Problem) else 1
        self.lost, self.kernels, self.has_looked = 0.0, 0, False


_heats: caches.Table[Hashable, _Heat] = caches.Table(4096)
_of_process = _Heat()


def _loading_ns() -> float:
    return 0 if "llvmlite.binding" in sys.modules else LOADING_NS


class Candidate:
    """A problem that runs from parts until its kernel exists. `kernel` is then its launcher."""

    def __init__(self, request: tuple[Algorithm, Any, bool], work: int) -> None:
        self.kernel: Launcher | None = None
        self._request, (algorithm, problem, _) = request, request
        self._stand_in: Launcher | None = None
        key = problem.expression if isinstance(problem, Problem) else algorithm
        self._heat = heat = _heats.entries.get(key) or _heats.keep(key, _Heat(problem))
        self.loss = _SHARE_SAVED * (LAUNCH_NS + work * heat.width * _NS_PER_WORK)
        self._kernels_seen = 0

    def launcher(self) -> Launcher:
        heat, may_promote = self._heat, settings.compile == "hot"
        is_due = not heat.has_looked and heat.lost + self.loss > LOOKUP_NS
        if self.kernel is None and may_promote and (is_due or heat.kernels != self._kernels_seen):
            self._look_for_kernel()
        if self.kernel is None and self._stand_in is None:
            self._stand_in = timing.timed("compiling", self._from_parts)
            if self._stand_in is None or (may_promote and self._repays_waiting()):
                self.kernel = CPU.engine.prepare(*self._request)
        if self.kernel is not None:
            self._stand_in = None
            return self.kernel
        self.book(self.loss)
        timing.explain(_INTERPRETED)
        assert self._stand_in is not None
        return self._stand_in

    def book(self, lost: float) -> None:
        self._heat.lost += lost
        _of_process.lost += lost
        if self._heat.lost > COMPILE_NS and settings.compile == "hot":
            self._ask_for_kernel()

    def _repays_waiting(self) -> bool:
        """Whether even one run repays compiling now. All cores would wait for the compiler."""
        wait = COMPILE_NS + _loading_ns()
        return self.loss > wait and self.loss > wait * threads.busy_cores()

    def _ask_for_kernel(self) -> None:
        cost = COMPILE_NS + _TIMES_IN_BACKGROUND * _loading_ns()
        if _of_process.lost > cost and not background.is_busy():
            background.start(functools.partial(_compile, self._heat, *self._request))

    def _look_for_kernel(self) -> None:
        heat = self._heat
        with contextlib.suppress(NotCompiledError, MemoryError):
            self.kernel = timing.timed("compiling", CPU.engine.launcher, *self._request, False)
            heat.kernels = heat.kernels or 1
        self._kernels_seen, heat.has_looked = heat.kernels, True

    def _from_parts(self) -> Launcher | None:
        """A launcher made of ready-made parts, or None if the problem needs its own kernel."""
        algorithm, problem, stoppable = self._request
        if not isinstance(problem, Problem):
            return prebuilt_engine().launcher(algorithm, problem, stoppable)
        try:
            passes = passes_for(problem)
        except NeedsKernelError:
            return None
        scratch = sum(passes.scratch_bytes)
        if scratch > _HARMLESS_BYTES and scratch > min(_MOST_SCRATCH_BYTES, memory.pool.bound()):
            return None
        self.loss += passes.overhead
        return passes.launcher(CPU.engine, stoppable)


def _compile(heat: _Heat, algorithm: Algorithm, problem: Hashable, stoppable: bool) -> None:
    # A failed compilation is not retried. If memory is too short for it, the parts still work.
    heat.lost = -math.inf
    with contextlib.suppress(MemoryError):
        CPU.engine.steps(algorithm, problem)
        heat.lost, heat.kernels = 0, heat.kernels + 1
