"""The front end's interpretation of statements, adapted for compiled loops."""

import ast
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from karray.lang.errors import KernelError, Location
from karray.lang.frontend import expressions, loops, syntax
from karray.lang.frontend.frame import Frame
from karray.lang.frontend.loops import RESULT, RUNNING
from karray.lang.ir.builder import current
from karray.lang.ir.trees import leaves
from karray.lang.values import control, watch
from karray.lang.values.control import Range, State
from karray.loops import blueprint
from karray.loops import syntax as loop_syntax
from karray.loops.computing import arrays
from karray.loops.computing.machine import TOO_LONG, TooLarge, machine, natively
from karray.loops.tracing import builtin_loops, draws, effects, operations, sequences
from karray.loops.tracing.sequences import Indexed

_MOST_STATEMENTS = 20_000


class Lookup:
    """A placeholder for a name from outside the loop, which becomes an input once it is read."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self.find = find


def _read(value: Any) -> Any:
    if type(value) is expressions.Unset:
        raise value.refuse()
    return value.find() if type(value) is Lookup else value


def _generator(item: Callable[..., Any], iterable: Any, is_unpacked: bool) -> "Generated":
    count = item.__code__.co_argcount

    def each(value: Any) -> Any:
        return arrays.settled(
            item(*operations.unpacked(value, count)) if is_unpacked else item(value)
        )

    items = sequences.unrolled(iterable)
    return Generated(sequences.indexed(iterable) if items is None else items, each)


class Generated:
    """A generator expression, which only a built-in function such as `sum` may take."""

    def __init__(self, over: Any, each: Callable[[Any], Any] | None) -> None:
        self.over, self.each = over, each


def free_names(tree: ast.FunctionDef) -> set[str]:
    return {x.id for statement in tree.body for x in syntax.walk(statement) if type(x) is ast.Name}


class LoopFrame(Frame):
    def __init__(
        self, tree: ast.FunctionDef, filename: str, outer: State, arguments: State, callee: Any
    ) -> None:
        super().__init__(tree, filename, "loop", outer, arguments)
        self.scope |= {"$read": _read, "$operate": operations.operate, "$item": operations.get_item}
        self.scope |= {"$attribute": draws.attribute, "$list": arrays.Listed.displayed}
        self.scope |= {"$generator": _generator, "$callee": callee}
        self._items: dict[ast.expr, Callable[[Any], Any]] = {}
        """For the target of each `for` in progress, a function that gives the item at an index."""
        self._turns: dict[int, int] = {}
        """The work charged for each iteration, keyed on the `id` of an inner loop's body."""

    def guard(self, **_: Any) -> contextlib.AbstractContextManager[None]:
        """No guard is needed, since tracing changes none of Python's containers."""
        return contextlib.nullcontext()

    def statement(self, node: ast.stmt) -> None:
        machine().statements += 1
        if machine().statements > _MOST_STATEMENTS:
            raise TooLarge
        if self.filename == builtin_loops.__file__:
            self.interpret(node)
            return
        try:
            super().statement(node)
        except KernelError:
            raise
        except Exception as error:
            # Python or NumPy raised an error while the statement was being traced.
            raise KernelError(repr(error), Location(self.filename, node.lineno)) from None

    def run(self, statements: Sequence[ast.stmt]) -> None:
        if id(statements) not in self._turns:
            return super().run(statements)
        with machine().turn():
            if work := self._turns[id(statements)]:
                machine().charge(work, checks=True)
            return super().run(statements)

    def evaluate(self, node: ast.expr | ast.stmt) -> Any:
        """Evaluate a node. The arrays that a test allocates are freed once it has its answer."""
        if not isinstance(node, ast.If | ast.While | ast.Assert):
            return super().evaluate(node)
        with _releasing_arrays([]):
            return control.truth(super().evaluate(node))

    def interpret(self, node: ast.stmt) -> None:
        if objection := loop_syntax.objection(node):
            raise KernelError(objection)
        match node:
            case ast.If():
                test = self.evaluate(node)
                run = (
                    self.run
                    if type(test) is bool
                    else functools.partial(self._run_or_leave, node.test)
                )
                self.branch(test, lambda: run(node.body), lambda: run(node.orelse), node)
            case ast.For():
                self._iterate(node)
            case ast.While():
                self._turns[id(node.body)] = loop_syntax.weight_of(node.body)
                loops.repeat(self, node)
            case ast.Raise():
                self.hand_over()
            case ast.Assert() if __debug__:
                watch.notice(expressions.logical_not(self.evaluate(node)), "an assertion fails")
            case ast.Break() | ast.Continue():
                super().interpret(node)
            case _:
                with _releasing_arrays(kept := []):
                    kept += self._simple(node)

    def _simple(self, node: ast.stmt) -> list[Any]:
        """Trace a simple statement, and return the values that outlive it."""
        match node:
            case ast.Assign(targets, source) | ast.AnnAssign(targets, _, ast.expr() as source):
                targets = targets if isinstance(targets, list) else [targets]
                value = self.evaluate(source)
                is_stored = len(targets) == 1 and type(targets[0]) is ast.Subscript
                value = value if is_stored else arrays.settled(value)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign():
                self._update(node)
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Return():
                self.names[RESULT] = node.value and arrays.settled(self.evaluate(node.value))
                self.names.update(dict.fromkeys(RUNNING, True))
                self.skip()
                return [self.names[RESULT]]
        return [self.names[name] for name in syntax.bound_by(node) if name in self.names]

    def _update(self, node: ast.AugAssign) -> None:
        name, target = syntax.in_place(node.op), node.target
        if isinstance(target, ast.Subscript):
            container = arrays.settled(self.evaluate(target.value))
            key = arrays.settled(self.evaluate(target.slice))
            old = arrays.settled(operations.get_item(container, key))
            new = operations.operate(name, old, self.evaluate(node.value))
            operations.set_item(container, key, new)
        elif isinstance(target, ast.Attribute):
            old = operations.attribute(owner := self.evaluate(target.value), target.attr)
            new = operations.operate(name, old, self.evaluate(node.value))
            effects.assign(owner, "attribute", target.attr, new)
        else:
            assert isinstance(target, ast.Name)
            self.publish()
            old = _read(self.scope[target.id])
            self.assign(target, operations.operate(name, old, self.evaluate(node.value)))

    def assign(self, target: ast.expr, value: Any) -> None:
        if item := self._items.get(target):
            value = item(value)
        self._assign(target, value)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Subscript):
            operations.set_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        elif isinstance(target, ast.Attribute):
            effects.assign(self.evaluate(target.value), "attribute", target.attr, value)
        elif isinstance(target, ast.Tuple | ast.List):
            items = operations.unpacked(value, len(target.elts))
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item)
        else:
            assert isinstance(target, ast.Name)
            self.bind({target.id: nameable(value)})

    def _iterate(self, node: ast.For) -> None:
        iterable = arrays.settled(self.evaluate(node.iter))
        each: Callable[[Any], Any] | None = None
        if type(iterable) is Generated and self.filename == builtin_loops.__file__:
            iterable, each = iterable.over, iterable.each
        weight = loop_syntax.weight_of(node.body)
        if (items := sequences.unrolled(iterable)) is not None:
            over: Any = items
            self._turns[id(node.body)] = 0
        else:
            sequence = sequences.indexed(iterable)
            over = iterable if isinstance(iterable, Range | range) else Range(0, sequence.length)
            if over is not iterable:
                each = composed(each, sequence.item)
            # A loop that may end early is charged for each iteration, and any other in advance.
            self._turns[id(node.body)] = weight if any(syntax.effects(node)[1:]) else 0
            if not self._turns[id(node.body)]:
                _charge_for(sequence.length, weight)
        self._items.pop(node.target, None)
        if each:
            self._items[node.target] = each
        loops.iterate(self, node, over)

    def hand_over(self) -> None:
        """Exit so that Python runs this iteration. No traced path continues from here."""
        machine().leave_if(True, blueprint.HANDED_OVER)
        self.skip()

    def _run_or_leave(self, test: ast.expr, statements: Sequence[ast.stmt]) -> None:
        names, paths = dict(self.names), self.paths
        try:
            self.run(statements)
        except KernelError as error:
            current().location = error.location or current().location
            watch.notice(True, error.args[0])
            machine().may_often_leave |= not loop_syntax.is_seldom_run(statements, test)
            self.restore(names)
            self.paths = paths.stopping()


@natively
def _charge_for(turns: Any, weight: int) -> None:
    watch.notice(turns > 2 * blueprint.BUDGET, TOO_LONG)
    machine().charge(turns * weight, checks=True)


def composed(outer: Callable[[Any], Any] | None, inner: Callable[[Any], Any]) -> Any:
    return inner if outer is None else lambda x: outer(inner(x))


def _mark_lists(value: Any) -> None:
    if type(value) is arrays.Listed:
        value.has_name = True
    for item in arrays.items_of(value) or ():
        _mark_lists(item)


def nameable(value: Any) -> Any:
    """Prepare a value to be given a name.

    Iterators are refused: a name could be used twice, and in Python the iterator would be empty the
    second time.
    """
    _mark_lists(value := arrays.settled(value))
    for leaf in leaves(value):
        is_iterator = isinstance(leaf, Indexed) and leaf.is_iterator
        if is_iterator or isinstance(leaf, sequences.Unrolled | Generated | operations.Method):
            raise KernelError("it gives a name to an iterator or a method")
    return value


@contextlib.contextmanager
def _releasing_arrays(kept: list[Any]) -> Any:
    """Free the block's allocations, unless it hands an array back or adds one to `kept`."""
    state = machine()
    mark, allocations, handed = state.arena.get(), state.allocations, state.handed_arrays
    yield
    is_kept = state.handed_arrays != handed or _holds_arrays(kept)
    if state.allocations != allocations and not is_kept:
        state.arena.set(mark)


def _holds_arrays(value: Any) -> bool:
    if (items := value if type(value) is list else arrays.items_of(value)) is not None:
        return any(map(_holds_arrays, items))
    return not (value is None or control.is_number(value))
