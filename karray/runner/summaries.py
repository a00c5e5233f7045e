"""What a statement assigns, and how often its variables pass the gate. For `unswitching.py`."""

import ast
import collections
from collections.abc import Collection, Container, Iterable
from typing import Any, TypeAlias

from karray.loops.syntax import BLOCKS, Loop, blocks_of
from karray.runner.inference import COMPREHENSIONS, FUNCTIONS

_Holders: TypeAlias = dict[ast.AST, tuple[ast.AST, str, int | None]]

# A second copy of a definition could lose its original code, and of a declaration is an error.
_UNREPEATABLE = {*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Global, ast.Nonlocal}
_UNREPEATABLE |= {ast.Import, ast.ImportFrom}
_CAPTURING = {ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest"}
# Guesses at how many turns a loop takes, and how often a branch is taken.
_TURNS, _TAKEN = 6, 0.5


def _clone(node: Any) -> Any:
    made = ast.AST.__new__(node.__class__)
    vars(made).update({key: x.copy() if type(x) is list else x for key, x in vars(node).items()})
    return made


class Summary:
    def __init__(self) -> None:
        self.passes: dict[str, float] = collections.defaultdict(float)
        """For each variable, about how many times it passes the gate."""
        self.assigned: set[str] = set()
        self.is_repeatable = True
        self.depth = 0
        """How deeply loops and comprehensions nest."""

    def include(self, inner: "Summary", times: float = 1, is_turn: bool = False) -> None:
        for name, passes in inner.passes.items():
            self.passes[name] += times * passes
        self.assigned |= inner.assigned
        self.is_repeatable &= inner.is_repeatable
        self.depth = max(self.depth, inner.depth + is_turn)


class Summaries:
    """`gates` are a tree's gates on variables.

    The generator expressions in `consumed` run at once. Any other may outlive its statement, and
    then see other values, so its gates are left alone.
    """

    def __init__(self, gates: Collection[ast.AST], consumed: Container[ast.AST]) -> None:
        self._gates, self._consumed = set(gates), consumed
        self._summaries: dict[ast.AST, Summary] = {}
        self._expressions: dict[ast.AST, tuple[list[Any], _Holders]] = {}
        """For each statement, the gates outside its blocks, and what holds each node there."""

    def of_block(self, statements: Iterable[ast.AST]) -> Summary:
        summary = Summary()
        for statement in statements:
            summary.include(self.of(statement))
        return summary

    def of(self, statement: ast.AST) -> Summary:
        if statement not in self._summaries:
            summary = self._summaries[statement] = self._of_expressions(statement)
            for field, block in blocks_of(statement):
                is_turn = isinstance(statement, Loop) and field == "body"
                # A loop's `else` may be its copy, from `loop_sites.py`, which runs in its place.
                times = _TURNS * is_turn if isinstance(statement, Loop) else _TAKEN
                summary.include(self.of_block(block), times, is_turn)
        return self._summaries[statement]

    def _of_expressions(self, statement: ast.AST) -> Summary:
        """Walk with a stack, since generated formulas can be too deep for recursion."""
        summary = Summary()
        gates, holders = self._expressions[statement] = [], {}
        rest: list[tuple[Any, float]] = [(statement, _TURNS if type(statement) is ast.While else 1)]
        while rest:
            node, times = rest.pop()
            kind = type(node)
            if kind is ast.Name:
                if type(node.ctx) is not ast.Load:
                    summary.assigned.add(node.id)
                continue
            if node in self._gates:
                gates += [node] if times else []
                summary.passes[node.slice.id] += times
                continue
            if kind in _UNREPEATABLE:
                summary.is_repeatable = False
            elif kind in _CAPTURING:
                summary.assigned.add(getattr(node, _CAPTURING[kind]))
            elif kind is ast.GeneratorExp and node not in self._consumed:
                times = 0
            elif kind in COMPREHENSIONS:
                summary.depth, times = 1, times * _TURNS
            for field in node._fields:
                value = getattr(node, field, None)
                if type(value) is not list:
                    if isinstance(value, ast.AST) and value._fields:
                        holders[value] = node, field, None
                        rest.append((value, times))
                elif field not in BLOCKS:
                    for place, child in enumerate(value):
                        if isinstance(child, ast.AST):
                            holders[child] = node, field, place
                            rest.append((child, times))
        return summary

    def without_gates(self, statement: ast.AST, trusted: Collection[str]) -> Any:
        """A copy of a statement, with no gate on the `trusted` variables outside its blocks.

        It has new lists as its blocks, and shares the expressions that do not change.
        """
        clones = {statement: _clone(statement)}
        gates, holders = self._expressions[statement] if trusted else ([], {})
        for node in gates:
            new, is_linked = node.slice, node.slice.id not in trusted
            while not is_linked:
                node, field, place = holders[node]
                is_linked = node in clones
                holder = clones[node] = clones[node] if is_linked else _clone(node)
                if place is None:
                    setattr(holder, field, new)
                else:
                    getattr(holder, field)[place] = new
                new = holder
        return clones[statement]
