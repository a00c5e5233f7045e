"""Traces a Python function: walks its control flow, and evaluates the rest on symbols.

Conditions on plain Python values are decided while tracing. `break`, `continue` and `return`
become flags that guard the statements after them, so the IR needs no jumps.
"""

import ast
import builtins
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from karray.lang import control, convert, ir, source
from karray.lang.builder import current
from karray.lang.control import Range, SimdRange, State
from karray.lang.errors import KernelError, Location
from karray.lang.symbol import Symbol, common_dtype, weakened

_P = ParamSpec("_P")
_R = TypeVar("_R")

_SKIP, _STOP, _RETURNED = "$skip", "$stop", "$returned"
_RESULT, _COUNTER = "$result", "$counter"
_RUNNING = {_SKIP: False, _STOP: False, _RETURNED: False}
_SIMPLE = (
    ast.Assign,
    ast.AugAssign,
    ast.AnnAssign,
    ast.Expr,
    ast.Pass,
    ast.Assert,
    ast.FunctionDef,
)
_DEEPEST_RECURSION = 16

# Filled by `callees`, whose definitions need the operation table, which needs this module.
TRANSLATIONS: dict[int, Callable[..., Any]] = {}
COLLECTIVES: set[Callable[..., Any]] = set()

# Any other compiled function could have an effect or a state, and would run only while tracing.
_PURE_MODULES = {"math", "cmath", "_operator", "_functools", "itertools", "builtins"}
_IMPURE = {"print", "input", "open", "exec", "eval", "setattr", "delattr", "id", "breakpoint"}


def function(definition: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function of karray's whose `if`, `for` and `while` may depend on kernel values."""

    @functools.wraps(definition)
    def traced(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return cast(_R, _call(cast(FunctionType, definition), *args, **kwargs))

    return traced


def _package_of(definition: FunctionType) -> str:
    return str(definition.__globals__.get("__name__")).partition(".")[0]


def _call(definition: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    builder, code = current(), definition.__code__
    if builder.calls.count(code) >= _DEEPEST_RECURSION:
        raise KernelError(f"{code.co_name} calls itself, which a kernel cannot do; use a loop")
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE):
        raise KernelError(f"{code.co_name} yields or awaits, which a kernel cannot do")
    tree = None if "$callee" in code.co_names else source.definition_of(code)
    caller = builder.location
    builder.calls.append(code)
    try:
        if tree is None:
            return _translated(definition)(*args, **kwargs)
        bound = inspect.signature(definition, follow_wrapped=False).bind(*args, **kwargs)
        bound.apply_defaults()
        frame = _Frame(definition, tree, bound.arguments)
        frame.run(tree.body)
        return frame.names.get(_RESULT)
    finally:
        builder.calls.pop()
        builder.location = caller


class _TranslatedModule:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _translated_value(getattr(self._module, name))


def _translated_value(value: Any) -> Any:
    if isinstance(value, ModuleType):
        return _TranslatedModule(value)
    return (
        callee(value, True)
        if isinstance(value, FunctionType | BuiltinFunctionType)
        else (TRANSLATIONS.get(id(value), value))
    )


def _translated(definition: FunctionType) -> FunctionType:
    """Without its source a function is simply called, with what it names put in our terms."""
    if "$callee" in definition.__globals__:
        return definition
    known = vars(builtins) | definition.__globals__
    names = [name for name in definition.__code__.co_names if name in known]
    scope = definition.__globals__ | {name: _translated_value(known[name]) for name in names}
    defaults, closure = definition.__defaults__, definition.__closure__
    copy = FunctionType(definition.__code__, scope, None, defaults, closure)
    copy.__kwdefaults__ = definition.__kwdefaults__
    return copy


def _refused(name: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> None:
        raise KernelError(
            f"a kernel cannot call {name}; it can call Python functions, `math`, NumPy's "
            "elementwise functions and `karray.lang`"
        )

    return refuse


def callee(target: Any, assigned: bool = False) -> Any:
    """What a call in a user's function really calls. karray marks its own for tracing."""
    if id(target) in TRANSLATIONS:
        return TRANSLATIONS[id(target)]
    if isinstance(target, MethodType):
        return functools.partial(callee(target.__func__), target.__self__)
    if isinstance(target, functools.partial):
        return functools.partial(callee(target.func, assigned), *target.args, **target.keywords)
    if isinstance(target, FunctionType):
        if target in COLLECTIVES and not assigned:
            raise KernelError(
                f"{target.__name__} must be the whole right-hand side of an assignment to a name, "
                f"as in `result = lang.{target.__name__}(...)`"
            )
        package = _package_of(target)
        if package in ("karray", "collections"):
            return target
        if package in ("numpy", "random", "scipy", "time"):
            return _refused(f"{package}'s {target.__name__}")
        return functools.partial(_call, target)
    if isinstance(target, np.ufunc | type) or not callable(target):
        return target
    if isinstance(call := type(target).__call__, FunctionType):
        return functools.partial(callee(call), target)
    name, owner = getattr(target, "__name__", repr(target)), getattr(target, "__self__", None)
    pure = getattr(target, "__module__", None) in _PURE_MODULES and name not in _IMPURE
    return (
        target if pure or isinstance(owner, tuple | list | dict | int | float) else _refused(name)
    )


def _own_callee(target: Any, _: bool) -> Any:
    return TRANSLATIONS.get(id(target), target)


def _not(value: Any) -> Any:
    value = control.truth(value)
    return ~value if isinstance(value, Symbol) else not value


def _and(left: Any, right: Callable[[], Any]) -> Any:
    return control.choose(left, right, lambda: left)


def _or(left: Any, right: Callable[[], Any]) -> Any:
    return control.choose(left, lambda: left, right)


def _items(container: Any) -> list[int]:
    return [id(item) for item in (container.values() if type(container) is dict else container)]


class _Frame:
    """One call in progress. Globals and locals share a dict, which comprehensions also see."""

    def __init__(self, definition: FunctionType, tree: ast.FunctionDef, arguments: State) -> None:
        code = definition.__code__
        self.filename, self.tree = code.co_filename, tree
        self.is_users = _package_of(definition) != "karray"
        self.locals = (*code.co_varnames, *code.co_cellvars)
        helpers: State = {"$and": _and, "$or": _or, "$not": _not, "$choose": control.choose}
        helpers |= {"$callee": callee if self.is_users else _own_callee, "$item": control.item}
        self.names: State = {**definition.__globals__, **helpers, **_RUNNING, _COUNTER: None}
        self.names.pop(_RESULT, None)
        for name in self.locals:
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
        if not self.is_users:
            self.interpret(node)
            return
        location = current().location = Location(self.filename, node.lineno)
        containers = self.containers() if current().is_conditional else {}
        try:
            self.interpret(node)
            for name, (container, items) in containers.items():
                if _items(container) != items:
                    raise KernelError(
                        f"{name} is a Python {type(container).__name__}, and cannot change in a "
                        "loop or depending on a kernel value; use a tuple or lang.private_array"
                    )
        except KernelError as error:
            error.location = error.location or location
            raise
        except (
            TypeError,
            NameError,
            AttributeError,
            LookupError,
            AssertionError,
            OverflowError,
        ) as error:
            raise KernelError(f"{type(error).__name__}: {error}", location) from error

    def containers(self) -> dict[str, tuple[Any, list[int]]]:
        held = {name: value for name, value in self.names.items() if name[0] not in "$_"}
        return {n: (v, _items(v)) for n, v in held.items() if type(v) in (list, dict, set)}

    def interpret(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(targets=[ast.Attribute()]) | ast.AugAssign(target=ast.Attribute()):
                raise KernelError(
                    "a kernel cannot set an attribute; use a name or an array element"
                )
            case ast.Raise() if not current().is_conditional:
                self.evaluate(node)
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
                raise KernelError(
                    f"a kernel cannot contain `{first_line}`; it can assign, call, and use `if`, "
                    "`for`, `while`, `break`, `continue` and `return`"
                )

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
        if self.is_users:
            carried += source.read_after(node, self.tree)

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
        numbers = (bounds.start, bounds.stop, bounds.step)
        symbols = [number for number in numbers if isinstance(number, Symbol)]
        dtype = common_dtype(*symbols) if symbols else current().index_dtype
        if dtype.kind not in "iu":
            raise KernelError(f"range takes integers of one signedness, not {dtype}")
        if self.is_users:
            # Python's counter never wraps.
            fits = np.can_cast(dtype, current().index_dtype)
            dtype = current().index_dtype if fits else ir.INT64
        forwards = bounds.step > 0 if self.is_users or not isinstance(bounds.step, Symbol) else True

        def test() -> Any:
            counter = self.names[_COUNTER]
            if isinstance(forwards, Symbol):
                return (forwards & (counter < bounds.stop)) | (
                    (bounds.step < 0) & (counter > bounds.stop)
                )
            return counter < bounds.stop if forwards else counter > bounds.stop

        def body() -> None:
            counter = self.names[_COUNTER]
            self.assign(node.target, weakened(counter) if self.is_users else counter)
            self.run(node.body)
            self.names[_COUNTER] = counter + convert.cast(bounds.step, dtype)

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
