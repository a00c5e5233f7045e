"""Finds a function's syntax tree and compiles its expressions for symbolic evaluation.

Python cannot overload `and`, `or`, `not`, chained comparisons or conditional expressions, so
they are rewritten into calls. The helpers' names start with `$`, which no identifier can.
"""

import ast
import copy
import functools
import inspect
import itertools
import linecache
import warnings
from types import CodeType
from typing import Any, cast


@functools.lru_cache(maxsize=1024)
def definition_of(code: CodeType) -> ast.FunctionDef | None:
    """The definition that produced `code`, or None if its source is not available."""
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    if not lines:
        return None
    if code.co_name == "<lambda>":
        return _lambda_of(code)
    block = "".join(inspect.getblock(lines))
    # A nested function's text is indented, and parses only as the body of something.
    indented = block[0].isspace()
    padding = "\n" * (code.co_firstlineno - 1 - indented)
    statement = ast.parse(padding + "if 1:\n" * indented + block).body[0]
    if isinstance(statement, ast.If):
        statement = statement.body[0]
    return statement if isinstance(statement, ast.FunctionDef) else None


@functools.lru_cache(maxsize=16)
def _lambdas(text: str) -> list[ast.Lambda]:
    """Outer ones first."""
    with warnings.catch_warnings(action="ignore"):
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Lambda)]


def _lambda_of(code: CodeType) -> ast.FunctionDef | None:
    """A line can hold several, so it is the innermost whose body spans what `code` computes."""
    starts: list[Any] = [(line, left) for line, _, left, right in code.co_positions() if right]
    found = None
    for node in _lambdas("".join(linecache.getlines(code.co_filename))):
        body = node.body
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        if node.lineno == code.co_firstlineno and any(first <= start < last for start in starts):
            inner = all(start < last and start >= first for start in starts)
            found = node if inner or found is None else found
    if found is None:
        return None
    template = cast(ast.FunctionDef, ast.parse("def _(): pass").body[0])
    template.body = [ast.copy_location(ast.Return(found.body), found.body)]
    return template


@functools.lru_cache(maxsize=8192)
def compiled(node: ast.expr | ast.stmt, filename: str) -> CodeType:
    """Code that evaluates an expression, runs a statement, or assigns `$value` to a target."""
    rewritten = _Rewriter(node).visit(copy.deepcopy(node))
    if isinstance(getattr(node, "ctx", None), ast.Store):
        rewritten = ast.copy_location(ast.Assign([rewritten], _name("$value")), node)
    ast.fix_missing_locations(rewritten)
    if isinstance(rewritten, ast.stmt):
        return compile(ast.Module([rewritten], []), filename, "exec")
    return compile(ast.Expression(rewritten), filename, "eval")


@functools.lru_cache(maxsize=1024)
def effects(loop: ast.For | ast.While) -> tuple[tuple[str, ...], bool, bool]:
    """The names that a loop's body assigns, and whether it holds a `break` and a `return`."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    comprehension_targets = {
        target
        for node in nodes
        if isinstance(node, ast.comprehension)
        for target in ast.walk(node.target)
    }
    names = {
        node.id: None
        for node in nodes
        if isinstance(node, ast.Name)
        and isinstance(node.ctx, ast.Store)
        and node not in comprehension_targets
    }
    kinds = set(map(type, nodes))
    return tuple(names), ast.Break in kinds, ast.Return in kinds


@functools.lru_cache(maxsize=1024)
def read_after(loop: ast.For | ast.While, definition: ast.FunctionDef) -> tuple[str, ...]:
    """The names that a loop assigns, its own variable included, and that later lines read."""

    def names(tree: ast.AST, context: type, after: int = 0) -> list[str]:
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        return [node.id for node in nodes if isinstance(node.ctx, context) and node.lineno > after]

    later = names(definition, ast.Load, loop.end_lineno or 0)
    return tuple(name for name in dict.fromkeys(names(loop, ast.Store)) if name in later)


def _name(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def _helper(identifier: str, origin: ast.expr, *arguments: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_name(identifier), list(arguments), []), origin)


def _delayed(expression: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), expression)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, root: ast.AST) -> None:
        to_names = isinstance(root, ast.Assign | ast.AnnAssign) and not any(
            isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
            for node in ast.walk(root)
        )
        # The outermost call is the first one visited.
        self._assigned = to_names and isinstance(getattr(root, "value", None), ast.Call)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        """The helper learns whether the call is the whole right-hand side of an assignment."""
        assigned, self._assigned = self._assigned, False
        self.generic_visit(node)
        node.func = _helper("$callee", node, node.func, ast.Constant(assigned))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load) and not isinstance(node.slice, ast.Slice | ast.Tuple):
            return _helper("$item", node, node.value, node.slice)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        helper = "$and" if isinstance(node.op, ast.And) else "$or"
        return functools.reduce(lambda a, b: _helper(helper, node, a, _delayed(b)), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _helper("$not", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _helper("$choose", node, node.test, _delayed(node.body), _delayed(node.orelse))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        pairs = itertools.pairwise([node.left, *node.comparators])
        links: list[ast.expr] = [
            ast.copy_location(ast.Compare(copy.deepcopy(left), [operator], [right]), node)
            for operator, (left, right) in zip(node.ops, pairs, strict=True)
        ]
        return self.visit_BoolOp(ast.copy_location(ast.BoolOp(ast.And(), links), node))
