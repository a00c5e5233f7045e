"""One kernel for expressions that differ only in which of their inputs are the same array.

This is for devices that have no interpreter. A kernel normally reads a repeated input once, so each
pattern of repeats needs its own kernel. A loop that picks its operands at random would then never
stop compiling.
"""

from collections.abc import Hashable
from typing import Any

from karray import caches
from karray.kernels.common.problem import Access, Apply, Problem, Reduced, Scalar, Whole
from karray.lang.values.convert import stored_dtypes
from karray.launch.engine import Algorithm, Engine
from karray.launch.launcher import Launcher

# This many patterns of an expression get their own kernels at once. Most programs have only one.
_OWN_KERNELS = 2
# A later pattern gets its own kernel after this much work. Each launch adds the second number.
_EARNING_WORK, _LAUNCH_WORK = 2**35, 2**20
# More reads than this might exceed a device's limit on arguments.
_MOST_READS = 16

_patterns: caches.Table[Hashable, set[Hashable]] = caches.Table(4096)
_verdicts: caches.Table[Hashable, bool] = caches.Table(4096)


def without_repeats(problem: Problem) -> tuple[Problem, list[int]]:
    """The problem with a separate read for each use of an input, and each new slot's old number."""
    written = {output.buffer_slot for output in problem.outputs}
    slots: list[int] = []
    kept: dict[int, int] = {}
    terms: list[Any] = []
    numbers: dict[int, int] = {}

    def slot(old: Any, count: int = 1, is_shared: bool = True) -> Any:
        if old is None or (is_shared and old in kept):
            return kept.get(old)
        kept[old] = len(slots)
        slots.extend(range(old, old + count))
        return kept[old]

    def access(old: Access) -> Access:
        # A buffer that is written stays one parameter, since compilers assume it has no alias.
        buffer = slot(old.buffer_slot, is_shared=old.buffer_slot in written)
        return old._replace(buffer_slot=buffer, offset_slot=slot(old.offset_slot, 1, False))

    def use(number: int) -> int:
        if type(old := problem.terms[number]) is not Access:
            return numbers[number]
        terms.append(access(old))
        return len(terms) - 1

    for number, term in enumerate(problem.terms):
        if type(term) is Access:
            continue
        if type(term) is Apply:
            term = term._replace(operands=tuple(map(use, term.operands)))
        elif type(term) is Reduced:
            term = term._replace(operand=use(term.operand))
        elif type(term) is Whole:
            term = Whole(slot(term.buffer_slot), term.dtype, slot(term.last_slot))
        elif type(term) is Scalar:
            term = term._replace(slot=slot(term.slot, len(stored_dtypes(term.dtype))))
        numbers[number] = len(terms)
        terms.append(term)
    results, outputs = tuple(map(use, problem.results)), tuple(map(access, problem.outputs))
    changed = problem._replace(terms=tuple(terms), results=results, outputs=outputs)
    return changed._replace(slots=len(slots)), slots


def _shares_kernel(engine: Engine, problem: Problem) -> bool:
    """Whether other patterns of the expression have taken its kernels. Its shape plays no part."""
    own = engine, problem.expression
    if (shares := _verdicts.entries.get(own)) is not None:
        return shares
    general = without_repeats(problem)[0]
    key = engine, general.expression
    patterns = _patterns.entries.get(key) or _patterns.keep(key, set())
    if len(patterns) < _OWN_KERNELS:
        patterns.add(own)
    return _verdicts.keep(own, own not in patterns and len(general.reads) <= _MOST_READS)


class Sharer:
    """Runs a problem on the shared kernel until it has done enough work to get its own."""

    loss = 0.0

    def __init__(self, engine: Engine, request: tuple[Algorithm, Problem, bool], work: int) -> None:
        self.kernel: Launcher | None = None
        self._engine, self._request, self._work, self._spent = engine, request, work, 0
        algorithm, problem, stoppable = request
        self._shared: Launcher | None = None
        if _shares_kernel(engine, problem):
            general, slots = without_repeats(problem)
            steps, scratch_bytes = engine.steps(algorithm, general)
            slots += range(problem.slots, problem.slots + len(scratch_bytes))
            self._shared = engine.launcher_of(
                [step.rebound(slots) for step in steps], scratch_bytes, stoppable
            )

    def book(self, lost: float) -> None:
        """Only work earns a kernel here."""

    def launcher(self) -> Launcher:
        self._spent += _LAUNCH_WORK + self._work
        if self._shared is not None and self._spent < _EARNING_WORK:
            return self._shared
        self.kernel = self._engine.prepare(*self._request)
        return self.kernel
