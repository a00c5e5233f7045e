"""Traces a Python function: walks its control flow, and evaluates the rest on symbols.

Conditions on plain Python values are decided while tracing. `break`, `continue` and `return`
become flags that guard the statements after them, so the IR needs no jumps.
"""

import ast
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast

from karray.lang import control, convert, source
from karray.lang.builder import KernelError, current
from karray.lang.control import Range, SimdRange, State
from karray.lang.symbol import OPERATORS, Symbol, common_dtype

_P = ParamSpec("_P")
_R = TypeVar("_R")

_SKIP, _STOP, _RETURNED = "$skip", "$stop", "$returned"
_RESULT, _COUNTER = "$result", "$counter"
_RUNNING = {_SKIP: False, _STOP: False, _RETURNED: False}
_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Assert)


def function(definition: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function whose `if`, `for` and `while` may depend on kernel values."""

    @functools.wraps(definition)
    def traced(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return cast(_R, _call(cast(FunctionType, definition), *args, **kwargs))

    return traced


def _call(definition: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    tree = source.definition_of(definition.__code__)
    if tree is None:
        return definition(*args, **kwargs)
    bound = inspect.signature(definition).bind(*args, **kwargs)
    bound.apply_defaults()
    frame = _Frame(definition, bound.arguments)
    frame.run(tree.body)
    return frame.names.get(_RESULT)


def _extreme(builtin: Callable[..., Any], operation: str) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        if any(isinstance(value, Symbol) for value in values):
            return functools.reduce(OPERATORS[operation], values)
        return builtin(*values, **options)

    return extreme


def _range(*bounds: Any) -> range | Range:
    if not any(isinstance(bound, Symbol) for bound in bounds):
        return range(*bounds)
    return Range(0, *bounds) if len(bounds) == 1 else Range(*bounds)


_BUILTINS = {
    id(min): _extreme(min, "minimum"),
    id(max): _extreme(max, "maximum"),
    id(range): _range,
}


def _callee(target: Any) -> Any:
    """What a call inside a kernel really calls. karray marks its own functions for tracing."""
    if isinstance(target, FunctionType):
        package = target.__globals__.get("__name__", "").partition(".")[0]
        return target if package == "karray" else functools.partial(_call, target)
    return _BUILTINS.get(id(target), target)


def _not(value: Any) -> Any:
    value = control.truth(value)
    return ~value if isinstance(value, Symbol) else not value


def _and(left: Any, right: Callable[[], Any]) -> Any:
    return control.choose(left, right, lambda: left)


def _or(left: Any, right: Callable[[], Any]) -> Any:
    return control.choose(left, lambda: left, right)


_HELPERS = {"$callee": _callee, "$and": _and, "$or": _or, "$not": _not, "$choose": control.choose}


class _Frame:
    """One call in progress. Globals and locals share a dict, which comprehensions also see."""

    def __init__(self, definition: FunctionType, arguments: State) -> None:
        code = definition.__code__
        self.filename = code.co_filename
        self.names: State = {**definition.__globals__, **_HELPERS, **_RUNNING, _COUNTER: None}
        for name in (*code.co_varnames, *code.co_cellvars):
            self.names.pop(name, None)
        for name, cell in zip(code.co_freevars, definition.__closure__ or (), strict=True):
            self.names[name] = cell.cell_contents
        self.names.update(arguments)

    def evaluate(self, node: ast.expr | ast.stmt) -> Any:
        return eval(source.compiled(node, self.filename), self.names)

    def assign(self, target: ast.expr, value: Any) -> None:
        self.names["$value"] = value
        self.evaluate(target)
        del self.names["$value"]

    def restore(self, names: State) -> None:
        self.names.clear()
        self.names.update(names)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        self.run_until_skipped([functools.partial(self.statement, s) for s in statements])

    def run_until_skipped(self, steps: Sequence[Callable[[], None]], flag: str = _SKIP) -> None:
        for position, step in enumerate(steps):
            if self.names[flag] is not False:

                def rest(remaining: Sequence[Callable[[], None]] = steps[position:]) -> None:
                    self.names.update(_RUNNING)
                    self.run_until_skipped(remaining, flag)

                self.branch(self.names[flag], lambda: None, rest)
                return
            step()

    def statement(self, node: ast.stmt) -> None:
        try:
            self.interpret(node)
        except KernelError as error:
            if not hasattr(error, "__notes__"):
                error.add_note(f'in "{self.filename}", line {node.lineno}')
            raise

    def interpret(self, node: ast.stmt) -> None:
        match node:
            case _ if isinstance(node, _SIMPLE):
                self.evaluate(node)
            case ast.If():
                test = self.evaluate(node.test)
                self.branch(test, lambda: self.run(node.body), lambda: self.run(node.orelse))
            case ast.While(orelse=[]):
                self.loop(node, lambda: self.evaluate(node.test), lambda: self.run(node.body))
            case ast.For(orelse=[]):
                self.iterate(node, self.evaluate(node.iter))
            case ast.Return():
                if node.value is not None:
                    self.names[_RESULT] = self.evaluate(node.value)
                self.names.update(dict.fromkeys(_RUNNING, True))
            case ast.Break():
                self.names.update({_SKIP: True, _STOP: True})
            case ast.Continue():
                self.names[_SKIP] = True
            case _:
                first_line = ast.unparse(node).splitlines()[0]
                raise KernelError(f"a kernel cannot contain this statement: {first_line}")

    def branch(self, test: Any, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        condition = control.truth(test)
        if isinstance(condition, bool):
            (then if condition else otherwise)()
            return
        before = dict(self.names)

        def trace(path: Callable[[], None]) -> State:
            self.restore(before)
            path()
            return dict(self.names)

        self.restore(control.branch(condition, lambda: trace(then), lambda: trace(otherwise)))

    def loop(
        self,
        node: ast.For | ast.While,
        test: Callable[[], Any],
        body: Callable[[], None],
        *also_carried: str,
    ) -> None:
        assigned, breaks, returns = source.effects(node)
        flags = [_STOP] * (breaks or returns) + [_RETURNED, _RESULT] * returns
        before = dict(self.names)
        carried = [name for name in (*assigned, *also_carried) if name in before] + flags

        def present() -> State:
            return {name: self.names[name] for name in carried if name in self.names}

        def keep_going(state: State) -> Any:
            self.restore(before | state)
            return _and(_not(self.names[_STOP]), lambda: control.truth(test()))

        def iteration(state: State) -> State:
            self.restore(before | state | _RUNNING)
            body()
            return present()

        self.restore(before | control.loop(present(), keep_going, iteration))
        self.leave_loop()

    def leave_loop(self) -> None:
        self.names[_SKIP] = self.names[_STOP] = self.names[_RETURNED]

    def iterate(self, node: ast.For, iterable: Any) -> None:
        if isinstance(iterable, range | Range):
            self.count(node, iterable)
        elif isinstance(iterable, SimdRange):
            self.vectorise(node, iterable)
        else:
            self.unroll(node, iterable)

    def count(self, node: ast.For, bounds: range | Range) -> None:
        symbols = [b for b in (bounds.start, bounds.stop, bounds.step) if isinstance(b, Symbol)]
        dtype = common_dtype(*symbols) if symbols else current().index_dtype
        descending = not isinstance(bounds.step, Symbol) and bounds.step < 0

        def test() -> Any:
            counter = self.names[_COUNTER]
            return counter > bounds.stop if descending else counter < bounds.stop

        def body() -> None:
            counter = self.names[_COUNTER]
            self.assign(node.target, counter)
            self.run(node.body)
            self.names[_COUNTER] = counter + bounds.step

        outer = self.names[_COUNTER]
        self.names[_COUNTER] = convert.cast(bounds.start, dtype)
        self.loop(node, test, body, _COUNTER)
        self.names[_COUNTER] = outer

    def vectorise(self, node: ast.For, lanes: SimdRange) -> None:
        assigned, breaks, returns = source.effects(node)
        if breaks or returns:
            raise KernelError("a simd loop cannot be left with `break` or `return`")
        after = {name: value for name, value in self.names.items() if name not in assigned}
        self.restore(after)
        with lanes.iteration() as indices:
            self.assign(node.target, indices)
            self.run(node.body)
        self.restore(after)

    def unroll(self, node: ast.For, items: Iterable[Any]) -> None:
        def iteration(item: Any) -> None:
            self.names[_SKIP] = False
            self.assign(node.target, item)
            self.run(node.body)

        self.run_until_skipped([functools.partial(iteration, item) for item in items], _STOP)
        self.leave_loop()
