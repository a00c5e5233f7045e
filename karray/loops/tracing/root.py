"""Traces the hot loop itself: from the values of its frame to the source of its native code."""

import ast
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from karray.codegen.llvm import host
from karray.lang import ir
from karray.lang.errors import KernelError, Location, located
from karray.lang.frontend import expressions, loops, syntax
from karray.lang.ir.builder import Builder, Features, current
from karray.lang.values import watch
from karray.lang.values.control import State
from karray.lang.values.narrowing import bounded
from karray.loops import blueprint, runtime
from karray.loops import syntax as loop_syntax
from karray.loops.blueprint import Blueprint, Exit
from karray.loops.computing.machine import Lessons, Machine, Restart, TooLarge, machine, natively
from karray.loops.tracing import frames, functions, sequences
from karray.loops.tracing.frames import Lookup, LoopFrame
from karray.loops.tracing.inlining import Inliner
from karray.loops.tracing.inputs import Inputs
from karray.loops.tracing.variables import Variables

_FEATURES = Features(False, False, 1, False, True)


class Request(NamedTuple):
    """A loop, and what its frame held when it proved hot."""

    loop: loop_syntax.Loop
    filename: str
    locals: dict[str, Any]
    """The locals that the loop uses. An unbound one has the value `runtime.MISSING`."""
    cells: frozenset[str]
    globals: dict[str, Any]
    builtins: dict[str, Any]
    iterable: Any
    depth: int


class Trace(NamedTuple):
    source: str
    """The loop's LLVM source."""
    plan: Blueprint
    """Its blueprint, without a binary."""
    may_often_leave: bool


class _RootFrame(LoopFrame):
    """Traces the body as an endless loop, each iteration of which first tests whether to exit."""

    def __init__(self, request: Request) -> None:
        self.request, self.inputs = request, Inputs()
        loop = request.loop
        self._endless = ast.copy_location(ast.While(ast.Constant(True), loop.body, []), loop)
        header = [loop_syntax.header_of(loop)]
        tree: Any = ast.parse("def _(): pass").body[0]
        tree.body = [*header, self._endless]
        self._assigned = {name for part in (*header, *loop.body) for name in syntax.bound_by(part)}
        self.variables = Variables(self._assigned - request.locals.keys())
        self._breaks = set(loop_syntax.leaving(loop.body))
        outer = {
            name: Lookup(functools.partial(self._find, name)) for name in frames.free_names(tree)
        }
        carried: State = {}
        for name in sorted(self._assigned & loop_syntax.read_first([*header, *loop.body], set())):
            try:
                carried[name] = self._find(name)
            except KernelError:
                # A read of this name will be refused, but perhaps on a path that is never taken.
                continue
        super().__init__(
            tree, request.filename, outer, carried, Inliner(request.globals, self._shared).callee
        )

    def _find(self, name: str) -> Any:
        request, is_local = self.request, name in self.request.locals
        scope = request.locals if is_local else request.globals
        value = scope.get(name, request.builtins.get(name, runtime.MISSING))
        if value is runtime.MISSING:
            raise KernelError(f"{name} has no value yet")
        place = -1, "local" if is_local else "global", name
        return self.inputs.read(place, value, name in self._assigned)

    def _shared(self, name: str, is_global: bool) -> Any:
        """The value of a global or closure variable, as a function that the loop calls sees it."""
        if name not in self._assigned or is_global == (name in self.request.locals):
            return Lookup
        if not is_global:
            if name in self.request.cells:
                raise KernelError(f"a function may share {name} with the loop, which assigns it")
            return Lookup
        if name not in self.names or name in self.paths.running:
            raise KernelError(f"a function reads {name}, which the loop assigns later")
        return self.names[name]

    def bind(self, values: State) -> None:
        for name, value in values.items():
            self.variables.assign(name, value)
        super().bind(values)

    def interpret(self, node: ast.stmt) -> None:
        if type(node) is ast.Return or node in self._breaks:
            self.hand_over()
        else:
            super().interpret(node)

    def evaluate(self, node: ast.expr | ast.stmt) -> Any:
        """The endless loop gets a test that is not constant, or the front end would refuse it."""
        return machine().given(blueprint.LIMIT) if node is self._endless else super().evaluate(node)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        if statements is not self._endless.body:
            return super().run(statements)
        loop, state = self.request.loop, machine()
        location = current().location = Location(self.filename, loop.lineno)
        with located(location):
            self._begin(loop, state.begin_iteration())
        super().run(statements)
        self.variables.commit()
        return state.commit()

    def _begin(self, loop: loop_syntax.Loop, done: Any) -> None:
        state = machine()
        if isinstance(loop, ast.While):
            state.leave_if(expressions.logical_not(self.evaluate(loop)), blueprint.HANDED_OVER)
            return
        given = self.inputs.read((-1, "iterable", None), self.request.iterable)
        kept = state.lengths_kept
        sequence = sequences.indexed(_iterable(given, self.request.depth))
        # Unlike an inner loop, this one reads the length again before each iteration.
        state.lengths_kept = kept
        with watch.suspended():
            place = bounded(state.given(blueprint.POSITION) + done, sequences.EXTENTS)
            state.leave_if(place >= sequence.length, blueprint.EXHAUSTED)
        self.assign(loop.target, sequence.item(place))

    def trace(self) -> None:
        loops.repeat(self, self._endless)
        machine().leave_if(True, blueprint.PAUSED)


def _iterable(given: Any, depth: int) -> Any:
    if not depth:
        return given
    return functions.named(given[0].name)(*given[1:-1], _iterable(given[-1], depth - 1))


def _lists_in(given: Any, depth: int) -> set[int]:
    """The `id` of each list of numbers that the loop itself runs over."""
    if not depth:
        return {id(given)} if runtime.sample_of(given) else set()
    return _lists_in(given[-1], depth - 1).union(*(_lists_in(x, 0) for x in given[1:-1]))


def _traced(request: Request, lessons: Lessons) -> Trace:
    builder = Builder(
        "", index_dtype=ir.INT64, workgroup=None, workgroup_bound=1, features=_FEATURES
    )
    with builder.tracing(), watch.watching(state := Machine(lessons)), np.errstate(all="ignore"):
        frame = _RootFrame(request)
        frame.trace()
        last, apart = natively(state.epilogue)(), frame.inputs.apart()
    if frame.inputs.has_numpys_arrays and state.handed_arrays and state.allocations:
        # The runtime creates karray's arrays, where the interpreter might have created NumPy's.
        raise KernelError(
            "it names new arrays, and works on arrays that a library has left NumPy's"
        )
    if state.lengths_kept and state.lists_grown:
        raise KernelError("it runs over a list, and appends to one that it reads")
    plan = Blueprint(
        b"",
        state.word_count,
        tuple(frame.inputs.found),
        apart,
        frame.inputs.set_apart(),
        frame.variables.outputs(),
        tuple(state.appends),
        tuple((word, routine) for routine, (word, _) in state.routines.items()),
        tuple(Exit(reason, *(place or ("", 0))) for reason, place in state.sites),
        bool(state.stores),
        state.creates,
    )
    source = host.render(state.words, [*state.prologue, *builder.kernel.body], last)
    return Trace(source, plan, state.may_often_leave)


def trace(request: Request) -> Trace:
    """Raises `KernelError` if the loop cannot be compiled."""
    lessons = Lessons(set(), set(), _lists_in(request.iterable, request.depth), {})
    while True:
        try:
            return _traced(request, lessons)
        except Restart:
            continue
        except TooLarge:
            raise KernelError("it is too much code, with the functions that it calls") from None
