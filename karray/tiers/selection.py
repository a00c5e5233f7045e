"""The entry to the tiers, which chooses what runs a problem until its own kernel exists."""

from collections.abc import Hashable
from typing import Protocol

from karray import caches
from karray.kernels.common.problem import Problem
from karray.kernels.reduce.tallies import TALLY
from karray.kernels.scan.compaction import FOLDS
from karray.launch.device import CPU
from karray.launch.engine import Algorithm, Engine
from karray.launch.launcher import Launcher
from karray.native import IS_COMPILED
from karray.settings import settings

if IS_COMPILED:
    from karray.tiers.promotion import Candidate


class Tiered(Protocol):
    kernel: Launcher | None
    """The launcher of the problem's own kernel, once the problem has switched to it for good."""
    loss: float
    """About how many nanoseconds longer a run takes until then."""

    def launcher(self) -> Launcher:
        """The launcher for the next run. The caller holds the device's lock."""

    def book(self, lost: float) -> None:
        """Count these nanoseconds as lost for want of the kernel."""


def tiered(
    engine: Engine, algorithm: Algorithm, problem: Hashable, stoppable: bool, work: int
) -> Tiered | None:
    """A problem's stand-in, or None to compile at once. `work` estimates its instructions."""
    if settings.compile == "always":
        return None
    return _tiered(engine, algorithm, problem, stoppable, work, settings.compile)


@caches.memoized(4096)
def _tiered(
    engine: Engine, algorithm: Algorithm, problem: Hashable, stoppable: bool, work: int, _: str
) -> Tiered | None:
    if IS_COMPILED and engine is CPU.engine:
        return Candidate((algorithm, problem, stoppable), work)
    if isinstance(problem, Problem) and problem.fold not in (*FOLDS, TALLY):
        from karray.tiers.repeats import Sharer

        return Sharer(engine, (algorithm, problem, stoppable), work)
    return None


def launcher_for(
    engine: Engine, algorithm: Algorithm, problem: Hashable, stoppable: bool, work: int
) -> Launcher:
    """The launcher for one run of a problem outside any plan. The caller has the device's lock."""
    found = tiered(engine, algorithm, problem, stoppable, work)
    return found.launcher() if found else engine.prepare(algorithm, problem, stoppable)
