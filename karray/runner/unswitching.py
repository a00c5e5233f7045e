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
from collections.abc import Collection, Container, Iterator
from typing import Any, NamedTuple

from karray.loops.syntax import Loop
from karray.runner.inference import FUNCTIONS
from karray.runner.summaries import Summaries, Summary, blocks_of

# A test costs as much as this many gates.
_TEST = 2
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


class _Place(NamedTuple):
    """What is known at a statement. Only variables that are sure to be `bound` can be tested."""

    bound: frozenset[str]
    trusted: frozenset[str] = frozenset()
    deepest: float = float("inf")
    """A statement gets a test only if its loops nest no deeper than this."""


_NO_TESTS = _Place(frozenset(), deepest=0)


class Unswitcher:
    """`gates` are the tree's gates on variables, and `test` is the constant that stands for
    `trusted`. A variable in `volatile` may be deleted, or assigned from another scope.
    """

    def __init__(
        self, gates: Collection[Any], test: Any, volatile: set[str], consumed: Container[ast.AST]
    ) -> None:
        self._summaries = Summaries(gates, consumed)
        self._lines = {gate.lineno for gate in gates}
        self._test, self._volatile = test, volatile

    def unswitched(self, tree: ast.AST, is_cell: bool) -> Any:
        """A new tree, which shares the unchanged parts. Other cells may assign a cell's globals."""
        return self._rebuilt(tree, _NO_TESTS if is_cell else _Place(frozenset()))

    def _has_gates(self, node: Any) -> bool:
        first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", None)
        return last is None or not self._lines.isdisjoint(range(first, last + 1))

    def _rebuilt(self, node: Any, place: _Place) -> Any:
        made = self._summaries.without_gates(node, place.trusted)
        if type(node) in FUNCTIONS or type(node) is ast.ClassDef:
            place = _NO_TESTS if type(node) is ast.ClassDef else _Place(frozenset())
        for field, block in blocks_of(made):
            is_body = field == "body"
            inner = place._replace(bound=place.bound.union(_bound_in_body(node) * is_body))
            is_turn = is_body and isinstance(node, Loop) and self._summaries.of(node).depth == 1
            block[:] = self._block(block, inner, is_turn and place.deepest > 1)
        return made

    def _block(self, statements: list[Any], place: _Place, splits: bool = False) -> list[Any]:
        """If the block `splits`, the rest of it may get a test after each assignment."""
        made: list[Any] = []
        is_new = True
        for position, node in enumerate(statements):
            if splits and is_new:
                rest = statements[position:]
                if names := self._worth_testing(rest, self._summaries.of_block(rest), place):
                    return [*made, self._switch(rest, names, place, 0)]
            if not self._has_gates(node):
                made.append(node)
            elif names := self._worth_hoisting(node, place):
                # One library's object need not slow every inner loop. Testing only the innermost
                # ones keeps the code from doubling at each level.
                made.append(self._switch([node], names, place, self._summaries.of(node).depth > 1))
            else:
                made.append(self._rebuilt(node, place))
            if is_new := bool(assigned := _bound_after(node)):
                place = place._replace(bound=place.bound.union(assigned))
        return made

    def _worth_hoisting(self, node: Any, place: _Place) -> list[str]:
        if not (place.deepest and place.bound) or (blocks_of(node) and not isinstance(node, Loop)):
            return []
        summary = self._summaries.of(node)
        is_loop = 0 < summary.depth <= place.deepest
        return self._worth_testing([node], summary, place) if is_loop else []

    def _worth_testing(self, statements: list[Any], summary: Summary, place: _Place) -> list[str]:
        steady = (name for name, passes in summary.passes.items() if passes > _TEST)
        names = place.bound.intersection(steady) - place.trusted - summary.assigned - self._volatile
        if not (names and summary.is_repeatable and _starts_on_its_line(statements[0])):
            return []
        lines = (statements[-1].end_lineno or 0) - statements[0].lineno
        return sorted(names) if lines < _MOST_LINES else []

    def _switch(self, statements: list[Any], names: list[str], place: _Place, deepest: int) -> Any:
        line: Any = dict.fromkeys(("lineno", "end_lineno"), statements[0].lineno)
        line |= {"col_offset": 0, "end_col_offset": 0}
        trusted: list[ast.expr] = [ast.Constant(self._test, None, **line)]
        variables = (ast.Name(name, ast.Load(), **line) for name in names)
        tests: Any = [ast.Compare(each, [ast.In()], trusted, **line) for each in variables]
        quick = self._block(statements, place._replace(trusted=place.trusted.union(names)))
        gated = self._block(statements, place._replace(deepest=deepest))
        test = ast.BoolOp(ast.And(), tests, **line) if len(tests) > 1 else tests[0]
        return ast.If(test, quick, gated, **line)
