"""Runs a stage on `cpu` before its fused kernel exists, with the bits that the kernel would give.

An interpreter takes the stage's expression through one ready-made loop for each operation, a tile
at a time. Reductions, scans and the like run as prebuilt kernels that read plain arrays. The fused
kernel is compiled in the background once the expression has proved hot.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from karray import caches
from karray.launch.device import CPU
from karray.launch.engine import Algorithm, Engine
from karray.launch.launcher import Launcher
from karray.native import IS_COMPILED
from karray.settings import settings

if TYPE_CHECKING:
    from karray.tiers.promotion import Candidate


def candidate(
    engine: Engine, algorithm: Algorithm, problem: Hashable, stoppable: bool, work: int
) -> "Candidate | None":
    """None if the problem is to be compiled at once. `work` estimates its instructions."""
    if not (IS_COMPILED and engine is CPU.engine and settings.compile != "always"):
        return None
    # Programs with small arrays only need not load this.
    from karray.tiers.promotion import Candidate

    return Candidate(algorithm, problem, stoppable, work)


_kept_candidate = caches.memoized(1024)(candidate)


def launcher(
    engine: Engine, algorithm: Algorithm, problem: Hashable, stoppable: bool, work: int
) -> Launcher:
    """For one run of a problem that no plan holds. The caller has the device's lock."""
    found = settings.compile != "always" and _kept_candidate(
        engine, algorithm, problem, stoppable, work
    )
    return found.launcher() if found else engine.prepare(algorithm, problem, stoppable)
