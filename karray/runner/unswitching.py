"""Takes gates out of loops: a variable that a loop never assigns is tested once, before the loop.

    if table in trusted:
        for key in keys: total += table[key]
    else:
        for key in keys: total += gate[table][key]

The same is done for a statement with a comprehension, and for the rest of an innermost loop's body
after a variable is assigned. The gate returns a trusted object unchanged, so both copies mean the
same.
"""

import ast
import enum
from collections.abc import Collection, Container, Iterator
from typing import Any, NamedTuple

from karray.loops.syntax import Loop, blocks_of
from karray.runner.inference import FUNCTIONS
from karray.runner.summaries import Summaries, Summary

# A test costs as much as this many gates, with its jump and the code that it repeats.
_TEST = 1.5
_MOST_LINES = 150
_EVALUATED_FIRST = "generators", "iter", "test", "func", "left", "operand", "value"


def _names_in(target: Any) -> Iterator[str]:
    if type(target) is ast.Name:
        yield target.id
    for part in getattr(target, "elts", ()):
        yield from _names_in(part)


def _bound_after(node: Any) -> list[str]:
    is_annotated = type(node) is ast.AnnAssign and node.value
    targets = node.targets if type(node) is ast.Assign else [node.target] if is_annotated else []
    return [name for target in targets for name in _names_in(target)]


def _bound_in_body(node: Any) -> list[str]:
    if type(node) in FUNCTIONS:
        given = node.args
        named = *given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg
        return [each.arg for each in named if each]
    items = node.items if type(node) is ast.With else ()
    targets = [node.target] if type(node) is ast.For else [item.optional_vars for item in items]
    return [name for target in targets for name in _names_in(target)]


def _starts_on_its_line(node: Any) -> bool:
    """If not, a tracer would see the line of a test before it as one more step."""
    line = node.lineno
    while field := next((each for each in _EVALUATED_FIRST if getattr(node, each, None)), None):
        node = node.generators[0].iter if field == "generators" else getattr(node, field)
        if not isinstance(node, ast.expr) or node.lineno != line:
            return False
        if node.end_lineno == line:
            return True
    return False


def _is_short(first: Any, last: Any) -> bool:
    return bool((last.end_lineno or 0) - first.lineno < _MOST_LINES)


class _Tests(enum.Enum):
    """Which statements may get a test."""

    ANY = enum.auto()
    INNERMOST = enum.auto()
    NONE = enum.auto()


class _Place(NamedTuple):
    """What is known at a statement. Only variables that are sure to be `bound` can be tested."""

    tests: _Tests
    bound: frozenset[str] = frozenset()
    trusted: frozenset[str] = frozenset()


class Unswitcher:
    """`gates` are the tree's gates on variables, and `test` is the constant for `trusted`.

    A variable in `volatile` may be deleted, or assigned from another scope.
    """

    def __init__(
        self, gates: Collection[Any], test: Any, volatile: set[str], consumed: Container[ast.AST]
    ) -> None:
        self._summaries, self._test = Summaries(gates, consumed), test
        self._lines = {gate.lineno for gate in gates}
        self._testable = {gate.slice.id for gate in gates} - volatile

    def unswitched(self, tree: ast.AST, is_cell: bool) -> Any:
        """A new tree, which shares the unchanged parts. Other cells may assign a cell's globals."""
        try:
            return self._rebuilt(tree, _Place(_Tests.NONE if is_cell else _Tests.ANY))
        except RecursionError:
            # Python compiles a longer chain of `elif` than this can follow.
            return tree

    def _has_gates(self, node: Any) -> bool:
        first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", None)
        return last is None or not self._lines.isdisjoint(range(first, last + 1))

    def _binding(self, place: _Place, names: list[str]) -> _Place:
        new = self._testable.intersection(names) - place.bound
        return place._replace(bound=place.bound | new) if new else place

    def _rebuilt(self, node: Any, place: _Place) -> Any:
        made = self._summaries.without_gates(node, place.trusted)
        if type(node) in FUNCTIONS or type(node) is ast.ClassDef:
            place = _Place(_Tests.NONE if type(node) is ast.ClassDef else _Tests.ANY)
        is_innermost = isinstance(node, Loop) and self._summaries.of(node).depth == 1
        for field, block in blocks_of(made):
            if field == "body":
                splits = is_innermost and place.tests is _Tests.ANY
                block[:] = self._block(block, self._binding(place, _bound_in_body(node)), splits)
            else:
                block[:] = self._block(block, place)
        return made

    def _block(self, statements: list[Any], place: _Place, splits: bool = False) -> list[Any]:
        """If the block `splits`, the rest of it may get a test after each assignment."""
        made: list[Any] = []
        follows_assignment = True
        for position, node in enumerate(statements):
            if splits and follows_assignment and _is_short(node, statements[-1]):
                rest = statements[position:]
                if names := self._worth_testing(node, self._summaries.of_block(rest), place):
                    return [*made, self._switch(rest, names, place, _Tests.NONE)]
            made.append(self._statement(node, place) if self._has_gates(node) else node)
            if follows_assignment := bool(assigned := _bound_after(node)):
                place = self._binding(place, assigned)
        return made

    def _statement(self, node: Any, place: _Place) -> Any:
        may_repeat = isinstance(node, Loop) or not blocks_of(node)
        if may_repeat and place.bound and place.tests is not _Tests.NONE and _is_short(node, node):
            summary = self._summaries.of(node)
            is_allowed = summary.depth == 1 or (summary.depth and place.tests is _Tests.ANY)
            if is_allowed and (names := self._worth_testing(node, summary, place)):
                # One library's object need not slow every inner loop. Testing only the innermost
                # ones keeps the code from doubling at each level.
                within = _Tests.INNERMOST if summary.depth > 1 else _Tests.NONE
                return self._switch([node], names, place, within)
        return self._rebuilt(node, place)

    def _worth_testing(self, first: Any, summary: Summary, place: _Place) -> list[str]:
        often = (name for name, passes in summary.passes.items() if passes > _TEST)
        names = place.bound.intersection(often) - place.trusted - summary.assigned
        return sorted(names) if summary.is_repeatable and _starts_on_its_line(first) else []

    def _switch(self, statements: list[Any], names: list[str], place: _Place, rest: _Tests) -> Any:
        """Two copies of the statements, under a test. `rest` is for the one with gates."""
        line: Any = dict.fromkeys(("lineno", "end_lineno"), statements[0].lineno)
        line |= {"col_offset": 0, "end_col_offset": 0}
        trusted: list[ast.expr] = [ast.Constant(self._test, None, **line)]
        variables = (ast.Name(name, ast.Load(), **line) for name in names)
        tests: Any = [ast.Compare(each, [ast.In()], trusted, **line) for each in variables]
        quick = self._block(statements, place._replace(trusted=place.trusted.union(names)))
        gated = self._block(statements, place._replace(tests=rest))
        test = ast.BoolOp(ast.And(), tests, **line) if len(tests) > 1 else tests[0]
        return ast.If(test, quick, gated, **line)
