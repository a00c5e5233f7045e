"""Decides when a loop gets native code: once interpreting it has cost as much as compiling.

Costs are counted in the interpreter's operations, of about 30 ns each. A *site* is one loop in the
source, a *turn* is one iteration, and a site's *heat* is what it has cost so far.
"""

import ast
import collections
import contextlib
import dis
import functools
import inspect
import marshal
import math
import struct
import sys
import time
from types import CodeType, FrameType
from typing import Any

from karray import collecting
from karray.backends import diskcache
from karray.backends.cpu import jit, threads
from karray.codegen.llvm_entry import ENTRY
from karray.lang.errors import KernelError, Location
from karray.launch import background, descriptions, timing
from karray.launch.device import CPU
from karray.loops import blueprint, other_threads, routines, runtime, syntax
from karray.loops.blueprint import Blueprint
from karray.loops.survey import DEEPEST_CALLS, Survey
from karray.settings import settings

_OPERATION_NS = 30
# The costs of tracing and compiling a loop, and of first loading the front end and LLVM.
_COMPILING, _LOADING = 1_500_000, 2_000_000
# The cost of each line of LLVM's source. Most loops have 300 to 1,200.
_COMPILING_A_LINE, _LARGE_COMPILE = 4_000, 6_000_000
# A loop that may not compile, or may hand most iterations back to Python, must be this many times
# as sure to pay. A trace that fails then costs under a tenth of the time that the loop has taken.
_TIMES_IF_DOUBTFUL = 5
# A loop with more nodes of syntax than this takes longer to compile, in proportion.
_USUAL_SIZE = 300
# The cost of the first lookup in the disk cache, which reads the times of karray's files.
_LOOKING = 600_000
# The program waits for the compiler if the rest of the loop costs this many compilations.
_TIMES_TO_WAIT = 4
# A turn that is this much slower than its estimate spends its time in kernels or libraries.
_SLACK, _TIMES_SLOWER = 500, 12
# An operator on small arrays takes about 20 times as long as one on numbers, and a call of a
# built-in function a quarter as long as most.
_LEAST_TIMES_HEAVIER, _MOST_TIMES_HEAVIER = 0.25, 20
_TIMED_TURNS = 8
# Entering native code costs a quarter of this.
_LEAST_RUN = 200
_MOST_PROGRAMS = 6
_NEVER = 2**62

COMPILER_FAILED = "the compiler failed"
_SHORT_RUNS = "each run of it is too short to repay entering native code"
_NOT_INTERPRETED = "its time goes to kernels, libraries or inner loops, and not to the interpreter"


def _places_of_locals(code: CodeType) -> dict[str, tuple[int, bool]]:
    """Each local variable's index in a frame, and whether the variable is in a cell."""
    if not code.co_flags & inspect.CO_OPTIMIZED:
        return {}
    cells = code.co_cellvars + code.co_freevars
    names = dict.fromkeys(code.co_varnames + cells)
    places = {name: (place, name in cells) for place, name in enumerate(names)}
    if not names.keys().isdisjoint(code.co_names):
        # From Python 3.12 on, a comprehension's variable is a local, even if a global has its name.
        for instruction in dis.get_instructions(code):
            if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
                places.pop(instruction.argval, None)
    return places


class Record:
    """What is known of a site that has become warm."""

    def __init__(self, site: runtime.Site, code: CodeType) -> None:
        loops, self.declared = site.source.contents
        self.loop = loops[site.number]
        self.places = _places_of_locals(code)
        self.names = {node.id for node in ast.walk(self.loop) if type(node) is ast.Name}
        self.compiled = self.size = 0
        self.refusal: tuple[str, Location] | None = None
        self.traced: Any = None
        """A trace that waits until the loop has cost as much as compiling it will."""
        self.warm_at = time.perf_counter_ns()
        self.may_be_large = self.is_timed = self.has_looked = self.is_doubtful = False

    def locals_in(self, frame: FrameType) -> dict[str, Any]:
        names = self.names & self.places.keys()
        return {name: runtime.local_of(frame, name, *self.places[name]) for name in names}

    def key(self, site: runtime.Site) -> str | None:
        """The disk cache's key for this loop's latest blueprints. Their guards check all else."""
        if (fingerprint := descriptions.fingerprint()) is None:
            return None
        scopes = sorted((name, self.places[name][1]) for name in self.names & self.places.keys())
        text = f"{site.filename!r} {scopes} {ast.dump(self.loop, include_attributes=True)}"
        # SciPy's releases differ in the dtypes that their ufuncs have loops for.
        scipy = getattr(sys.modules.get("scipy"), "__version__", None)
        return diskcache.key_of(f"{fingerprint} {jit.identity()} {__debug__} {scipy}", text)


def _stored(key: str | None) -> tuple[Any, ...] | None:
    """A loop's latest blueprints. There are none if all of its traces have failed."""
    found = key and diskcache.read(key)
    return marshal.loads(found) if found else None


def _store(site: runtime.Site, *new: Any) -> None:
    if (key := site.record.key(site)) and descriptions.still_hold():
        diskcache.write(key, marshal.dumps((*new, *(_stored(key) or ()))[:_MOST_PROGRAMS]))


def _may_lose_updates(site: runtime.Site, plan: Blueprint) -> bool:
    """Whether another thread could see stale values of shared variables that the loop assigns.

    NumPy releases the GIL during a call on arrays, while those values are still in native code.
    """
    forms = [x for _, (how, *call) in plan.routines if how == "call" for x in (*call[1], call[2])]
    kinds = {each.kind[0] for each in plan.inputs}
    if kinds & {"stream", "numbers"} and not getattr(sys, "_is_gil_enabled", lambda: True)():
        # Native code draws and uses lists without their locks.
        return True
    is_shared = any(output.name in site.record.declared for output in plan.outputs)
    return (is_shared or bool(kinds & {"field", "stream", "numbers"})) and any(
        rank >= 0 for _, rank in forms
    )


def _install(site: runtime.Site, plan: Blueprint) -> None:
    library, words = jit.link(plan.binary, ENTRY), [0] * plan.words
    kept = [library]
    for word, routine in plan.routines:
        words[word] = routines.address_of(routine, kept)
    block = struct.pack(f"{plan.words}Q", *words)
    given = library[ENTRY], block, site.record.places, kept, _may_lose_updates(site, plan)
    site.programs.append(runtime.Program(plan, *given))


def _refuse(site: runtime.Site, reason: str, location: Location | None = None) -> None:
    site.record.refusal = reason, location or Location(site.filename, site.line)
    site.due, site.is_off = _NEVER, not site.programs


def _refuse_for(site: runtime.Site, error: Exception) -> None:
    """Leave the loop to Python. Not even a bug in the compiler may break a working program."""
    if isinstance(error, KernelError):
        _refuse(site, error.args[0], error.location)
    else:
        _refuse(site, f"{COMPILER_FAILED}: {error!r}")


def _compile(site: runtime.Site, source: str, plan: Blueprint) -> None:
    try:
        plan = plan._replace(binary=jit.compile_loop(source))
        _install(site, plan)
    except Exception as error:
        _refuse_for(site, error)
        return
    site.heat, site.runs, site.pause = 0, 0, 0
    site.due = _COMPILING * (settings.compile == "hot")
    _store(site, blueprint.as_tuples(plan))


def _survey(site: runtime.Site, frame: FrameType) -> Survey:
    loop = site.record.loop
    names = collections.ChainMap(site.record.locals_in(frame), frame.f_globals, frame.f_builtins)
    statements = [syntax.header_of(loop), *loop.body]
    return Survey(statements, site.filename, lambda name: names.get(name, runtime.MISSING))


def _first_look(site: runtime.Site, frame: FrameType) -> None:
    record = site.record = Record(site, frame.f_code)
    site.due, site.note = site.heat, None
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED and frame.f_locals is not frame.f_globals:
        return _refuse(site, "it is in the body of a class, or runs under `exec`")
    survey = _survey(site, frame)
    if objection := survey.objection():
        return _refuse(site, *objection)
    site.weight += survey.weight_of_calls()
    site.runs_to_end = syntax.runs_to_end(record.loop)
    record.size, record.may_be_large = survey.size(), survey.may_work_on_large_arrays()
    return None


def _load_stored(site: runtime.Site) -> None:
    record = site.record
    stored = _stored(record.key(site))
    record.has_looked, record.is_doubtful = True, stored == ()
    for fields in stored or ():
        with contextlib.suppress(MemoryError):
            _install(site, blueprint.from_tuples(fields))


def _time_of_a_turn(site: runtime.Site) -> int | None:
    """A turn's time in operations, from the quickest of several. None until those are timed."""
    if not site.least_ns:
        site.turns_to_time, site.least_ns = _TIMED_TURNS + 1, math.inf
        return None
    # Threads that share a loop may leave no turn timed.
    measured, site.least_ns = min(site.least_ns * site.turn_cost / _OPERATION_NS, _NEVER), 0
    return int(measured)


def _time_since_warm(site: runtime.Site) -> int:
    return int(time.perf_counter_ns() - site.record.warm_at) // _OPERATION_NS


def _traced(site: runtime.Site, frame: FrameType, steps: runtime.Steps | None) -> Any:
    """Trace the loop. Returns a `root.Trace`, or None if it is refused or has become doubtful.

    Tracing needs the GIL, so the program waits for it. It runs on another thread all the same,
    because it treats any exception as a reason not to compile, and so would swallow one from a
    signal handler.
    """
    record, survey, traced = site.record, _survey(site, frame), []
    values = record.locals_in(frame)
    cells = frozenset(name for name in values if record.places[name][1])
    given = values, cells, frame.f_globals, frame.f_builtins, steps and steps.given, site.depth
    may_wait = settings.compile == "hot" and not (record.is_doubtful or record.compiled)

    def trace() -> None:
        try:
            if objection := survey.objection(DEEPEST_CALLS):
                return _refuse(site, *objection)
            if may_wait and survey.has_doubts(DEEPEST_CALLS):
                record.is_doubtful = True
                return None
            from karray.loops.tracing import root

            traced.append(root.trace(root.Request(record.loop, site.filename, *given)))
        except Exception as error:
            _refuse_for(site, error)
            _store(site)
        return None

    # The tracer's many objects could set off a full collection, which may take longer than it does.
    with collecting.paused() if other_threads.are_absent() else contextlib.nullcontext():
        if (thread := threads.started(trace, daemon=True)) is None:
            return _refuse(site, "the system has no thread to spare")
        thread.join()
    return traced[0] if traced else None


def _work_left(site: runtime.Site, steps: runtime.Steps | None) -> int:
    """The cost of the remaining turns, or 0 unless this is a `range` loop that runs to its end."""
    if steps is None or type(steps.given) is not range or not site.runs_to_end:
        return 0
    return len(steps.given[steps.position :][:_NEVER]) * site.turn_cost


def promote(site: runtime.Site, frame: FrameType, steps: runtime.Steps | None) -> None:
    """Take the next step for a site whose `heat` has passed `due`, and set `due` anew."""
    if settings.compile == "needed":
        site.note, site.is_off = "KARRAY_COMPILE is `needed`", True
    elif site.record is None:
        timing.timed("compiling", _first_look, site, frame)
        if settings.compile == "always" and not site.is_off:
            _load_stored(site)
            if not site.programs:
                promote(site, frame, steps)
    elif site.record.compiled >= _MOST_PROGRAMS:
        _refuse(site, "the types of its values keep changing")
    elif settings.compile == "always":
        _start(site, frame, steps, waits=True)
    else:
        _consider(site, frame, steps)


def _loading() -> int:
    return 0 if "llvmlite.binding" in sys.modules else _LOADING


def _consider(site: runtime.Site, frame: FrameType, steps: runtime.Steps | None) -> None:
    record = site.record
    if not record.is_timed:
        return _weigh(site)
    if site.heat < _LEAST_RUN * site.runs:
        return _leave_short_runs(site)
    # The heat is an estimate, which counts branches that are never taken.
    if site.heat > (most := blueprint.WARM + _time_since_warm(site)):
        site.heat, site.runs = most, site.runs * most // site.heat
    cost = _COMPILING * max(record.size, _USUAL_SIZE) // _USUAL_SIZE + _loading()
    waits = _work_left(site, steps) > _TIMES_TO_WAIT * cost
    if record.is_doubtful and not record.compiled:
        cost *= _TIMES_IF_DOUBTFUL
        waits = _work_left(site, steps) > cost
    if not record.has_looked and (waits or site.heat > min(_LOOKING, cost)):
        _load_stored(site)
    elif site.heat < cost and (site.programs or not waits):
        site.due = min(2 * site.heat, cost)
    elif background.is_busy():
        # The job in progress may be an outer loop that contains this one.
        site.heat, site.runs, site.due = 0, 0, blueprint.WARM
    else:
        _start(site, frame, steps, waits)
    return None


def _leave_short_runs(site: runtime.Site) -> None:
    """Start counting afresh, without the runs that would end before native code had gained."""
    site.least_length = _LEAST_RUN // max(site.weight, site.turn_cost // 2)
    site.note, site.heat, site.runs, site.due = _SHORT_RUNS, 0, 0, blueprint.WARM


def _weigh(site: runtime.Site) -> None:
    """Correct a site's weight by timing a few turns.

    The source does not show whether its operators take numbers, small arrays or large arrays.
    """
    record = site.record
    if (measured := _time_of_a_turn(site)) is None:
        return
    if record.may_be_large and measured > _SLACK + _TIMES_SLOWER * site.turn_cost:
        site.note, site.due = _NOT_INTERPRETED, 2 * site.heat
        return
    if measured < max(site.turn_cost, _SLACK) or not record.may_be_large:
        times = min(max(measured / site.turn_cost, _LEAST_TIMES_HEAVIER), _MOST_TIMES_HEAVIER)
        site.weight, site.heat = math.ceil(site.weight * times), int(site.heat * times)
    record.is_timed = True


def _start(site: runtime.Site, frame: FrameType, steps: runtime.Steps | None, waits: bool) -> None:
    record = site.record
    record.traced = record.traced or timing.timed("compiling", _traced, site, frame, steps)
    if record.traced is None:
        return
    source, plan, may_often_leave = record.traced
    # Unrolled loops and inlined calls can make far more code than the source suggests.
    cost = _COMPILING_A_LINE * source.count("\n")
    is_early = cost > max(2 * site.heat, _LARGE_COMPILE)
    if may_often_leave:
        cost = _TIMES_IF_DOUBTFUL * (max(cost, _COMPILING) + _loading())
        is_early = cost > site.heat
    if is_early and settings.compile == "hot":
        waits = _work_left(site, steps) > _TIMES_TO_WAIT * cost
        if not waits:
            site.due = cost
            return
    job, record.traced = functools.partial(_compile, site, source, plan), None
    record.compiled += 1
    site.due = _NEVER
    with CPU.lock:
        has_started = not waits and background.start(job)
    if not has_started:
        with background.turn:
            timing.timed("compiling", job)
