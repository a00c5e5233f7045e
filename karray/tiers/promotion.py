"""Decides when a problem gets its own kernel: once it has cost about as much as compiling would.

Costs are estimated nanoseconds of one core. They are not measured, since a thread that waits for
the compiler's thread to release the GIL would seem slow, and make everything hot.
"""

import contextlib
import functools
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
from karray.tiers.stages import passes_for

_NS_PER_WORK, _LAUNCH_NS, _PREPARING_NS = 0.1, 2_000, 50_000
# Finding a kernel in the disk cache and loading it.
LOOKUP_NS = 1_000_000
COMPILE_NS = 30_000_000
# A fused kernel may save only a part of the time, so work must be this many times larger to wait.
_AT_ONCE = 8
_HARMLESS_BYTES, _MOST_SCRATCH_BYTES = 4 * 2**20, 128 * 2**20

_INTERPRETED = "it was interpreted, as it has not run for long enough to repay a kernel of its own"


class _Heat:
    """What one expression has cost, in all its shapes, since it last got a kernel."""

    __slots__ = ("has_looked", "kernels", "spent")

    def __init__(self) -> None:
        self.spent, self.kernels, self.has_looked = 0.0, 0, False


_heats: caches.Table[Hashable, _Heat] = caches.Table(4096)


class Candidate:
    """A problem that runs from parts until its kernel exists. `kernel` is then its launcher."""

    def __init__(self, request: tuple[Algorithm, Any, bool], work: int) -> None:
        self.kernel: Launcher | None = None
        self._request, (algorithm, problem, _) = request, request
        self._stand_in: Launcher | None = None
        self._cost, self._kernels_seen = _LAUNCH_NS + work * _NS_PER_WORK, 0
        key = problem.expression if isinstance(problem, Problem) else algorithm
        self._heat = _heats.entries.get(key) or _heats.keep(key, _Heat())

    def launcher(self) -> Launcher:
        if self.kernel is not None:
            return self.kernel
        heat = self._heat
        if settings.compile == "hot":
            heat.spent += self._cost
            if heat.kernels != self._kernels_seen or (
                heat.spent > LOOKUP_NS and not heat.has_looked
            ):
                self._look_for_kernel()
        if self.kernel is None and self._stand_in is None:
            self._stand_in = timing.timed("compiling", self._from_parts)
            heat.spent += _PREPARING_NS
            if self._stand_in is None:
                self.kernel = CPU.engine.prepare(*self._request)
        if self.kernel is not None:
            self._stand_in = None
            return self.kernel
        if heat.spent > COMPILE_NS and settings.compile == "hot" and not background.is_busy():
            heat.spent = 0
            background.start(functools.partial(_compile, heat, *self._request))
        timing.explain(_INTERPRETED)
        assert self._stand_in is not None
        return self._stand_in

    def _look_for_kernel(self) -> None:
        heat = self._heat
        with contextlib.suppress(NotCompiledError):
            self.kernel = timing.timed("compiling", CPU.engine.launcher, *self._request, False)
            heat.kernels = heat.kernels or 1
        self._kernels_seen, heat.has_looked = heat.kernels, True

    def _from_parts(self) -> Launcher | None:
        """None if the problem should wait for its kernel."""
        algorithm, problem, stoppable = self._request
        least = _AT_ONCE * COMPILE_NS
        is_large = self._cost > least and self._cost > least * threads.busy_cores()
        if is_large and settings.compile == "hot":
            return None
        if not isinstance(problem, Problem):
            return prebuilt_engine().launcher(algorithm, problem, stoppable)
        try:
            passes = passes_for(problem)
        except NeedsKernelError:
            return None
        scratch = sum(passes.scratch_bytes)
        if scratch > _HARMLESS_BYTES and scratch > min(_MOST_SCRATCH_BYTES, memory.pool.bound()):
            return None
        return passes.launcher(CPU.engine, stoppable)


def _compile(heat: _Heat, algorithm: Algorithm, problem: Hashable, stoppable: bool) -> None:
    # Without the room for a compiler, the parts still give the answer.
    with contextlib.suppress(MemoryError):
        CPU.engine.steps(algorithm, problem)
        heat.kernels += 1
