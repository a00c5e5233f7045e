"""What a loop's source alone shows: its place, its cost, and whether it cannot be compiled."""

import ast
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

Loop: TypeAlias = ast.For | ast.While

BLOCKS = "body", "handlers", "cases", "orelse", "finalbody"
# The cost of each kind of node, in the interpreter's operations of about 30 ns.
_WEIGHTS = {ast.Subscript: 3, ast.Slice: 8, ast.Call: 6, ast.BinOp: 1, ast.Compare: 1}
_WEIGHTS |= {ast.AugAssign: 1, ast.For: 4}
_STATEMENTS = {ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Assert}
_STATEMENTS |= {ast.If, ast.For, ast.While, ast.Break, ast.Continue, ast.Return, ast.Raise}
_EXPRESSIONS = {ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Call}
_EXPRESSIONS |= {ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple, ast.List}
_CHANGE_CONTAINERS = {"extend", "insert", "pop", "popleft", "remove", "setdefault"}


def blocks_of(node: ast.AST) -> list[tuple[str, list[Any]]]:
    return [(field, x) for field in BLOCKS if type(x := getattr(node, field, None)) is list]


def _statements_in(root: ast.AST) -> Iterator[ast.AST]:
    yield root
    for _, block in blocks_of(root):
        for statement in block:
            yield from _statements_in(statement)


def blocks_in(root: ast.AST) -> Iterator[list[ast.stmt]]:
    return (block for node in _statements_in(root) for _, block in blocks_of(node))


def loops_in(root: ast.AST) -> list[Loop]:
    """The loops under `root`, in source order."""
    return [node for node in _statements_in(root) if isinstance(node, Loop)]


def declared_in(root: ast.AST) -> set[str]:
    """The names in any `global` or `nonlocal` statement under `root`."""
    found = (x for x in _statements_in(root) if isinstance(x, ast.Global | ast.Nonlocal))
    return {name for statement in found for name in statement.names}


class Source:
    """A module or a cell, which is parsed once, when one of its loops first needs that."""

    def __init__(self, parse: Callable[[], ast.AST]) -> None:
        self._parse = parse

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._parse,)

    @functools.cached_property
    def contents(self) -> tuple[list[Loop], set[str]]:
        """Its `loops_in` and its `declared_in`."""
        tree = self._parse()
        return loops_in(tree), declared_in(tree)


def header_of(loop: Loop) -> ast.stmt:
    """The statement that starts each iteration: the test, or the assignment of the next item."""
    if isinstance(loop, ast.While):
        return ast.copy_location(ast.Expr(loop.test), loop)
    return ast.copy_location(ast.Assign([loop.target], ast.Constant(0)), loop)


def _own_expressions(statement: ast.stmt) -> Iterator[ast.AST]:
    """A statement's nodes, without those of the statements nested in it."""
    for field, value in ast.iter_fields(statement):
        if field not in BLOCKS and field != "annotation":
            for child in value if type(value) is list else [value]:
                if isinstance(child, ast.AST):
                    yield from ast.walk(child)


def evaluated_by(statement: ast.stmt) -> Iterator[ast.AST]:
    """The nodes that native code would evaluate. It leaves errors and their messages to Python."""
    if type(statement) is ast.Assert:
        return ast.walk(statement.test)
    return iter(()) if type(statement) is ast.Raise else _own_expressions(statement)


def weight_of(statements: Sequence[ast.stmt]) -> int:
    """The interpreter's cost for these statements, without the iterations of inner loops."""
    total = 1
    for statement in statements:
        total += sum(_WEIGHTS.get(type(x), 0) for x in (statement, *_own_expressions(statement)))
        if type(statement) is ast.If:
            total += (weight_of(statement.body) + weight_of(statement.orelse)) // 2
    return total


def _is_plain_generator(node: Any) -> bool:
    clause, *others = node.generators
    names = clause.target.elts if type(clause.target) is ast.Tuple else [clause.target]
    distinct = {getattr(name, "id", None) for name in names} - {None}
    return not (others or clause.ifs or clause.is_async) and len(distinct) == len(names)


def _objection_to(node: Any) -> str | None:
    kind, name = type(node), getattr(node, "attr", getattr(node, "id", ""))
    if name.startswith("__") and not name.endswith("__"):
        return f"it uses the private name {name}"
    if kind is ast.Call and getattr(node.func, "attr", None) in _CHANGE_CONTAINERS:
        return f"it calls {node.func.attr}"
    if kind is ast.GeneratorExp and _is_plain_generator(node):
        return None
    is_other = isinstance(node, ast.expr) and kind not in _EXPRESSIONS
    return f"it has the expression `{ast.unparse(node)[:40]}`" if is_other else None


def objection(statement: ast.stmt) -> str | None:
    """Why a statement cannot be compiled for any values, or None. Nested ones are ignored."""
    if type(statement) not in _STATEMENTS:
        return f"it has the statement `{ast.unparse(statement).splitlines()[0][:40]}`"
    return next(filter(None, map(_objection_to, evaluated_by(statement))), None)


def unconditional(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that are not under an `if`. The others can exit to Python if they run."""
    for statement in statements:
        yield statement
        if isinstance(statement, Loop):
            yield from unconditional(statement.body)


def always_traced(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Like `unconditional`, without those that a constant may skip, as a call's arguments can."""
    for statement in statements:
        yield statement
        if type(statement) is ast.For and type(statement.iter) is ast.Call:
            yield from always_traced(statement.body)
        if ast.Return in map(type, _statements_in(statement)):
            return


def always_evaluated(statement: ast.stmt) -> list[ast.AST]:
    """Like `evaluated_by`, without the operands that a constant may skip."""
    nodes = list(evaluated_by(statement))
    choices: list[Any] = [(x.body, x.orelse) for x in nodes if type(x) is ast.IfExp]
    choices += [x.values[1:] for x in nodes if type(x) is ast.BoolOp]
    skipped = {node for parts in choices for part in parts for node in ast.walk(part)}
    return [node for node in nodes if node not in skipped]


def objection_in(loop: Loop) -> tuple[str, int] | None:
    """Why no iteration can be compiled for any values, with the line, or None."""
    for statement in unconditional([header_of(loop), *loop.body]):
        if reason := objection(statement):
            return reason, statement.lineno
    return None


def is_seldom_run(branch: Sequence[ast.stmt], test: ast.expr) -> bool:
    """A guess at whether few iterations take a branch: it reports progress, or ends the loop."""
    nodes = [node for root in (test, *branch) for node in ast.walk(root)]
    reports = any(type(x) is ast.Mod or getattr(x, "id", None) == "print" for x in nodes)
    return reports or type(branch[-1]) in (ast.Break, ast.Return, ast.Raise)


def usual(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that are under no branch that `is_seldom_run`."""
    for statement in statements:
        yield statement
        if isinstance(statement, Loop):
            yield from usual(statement.body)
        elif type(statement) is ast.If:
            for branch in filter(None, (statement.body, statement.orelse)):
                yield from () if is_seldom_run(branch, statement.test) else usual(branch)


def leaving(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The `break` statements in a loop's body that belong to that loop."""
    for statement in statements:
        if type(statement) is ast.Break:
            yield statement
        elif type(statement) is ast.If:
            yield from leaving(statement.body + statement.orelse)
        elif isinstance(statement, Loop):
            yield from leaving(statement.orelse)


def runs_to_end(loop: Loop) -> bool:
    """Whether only an exception can end a loop early."""
    return not any(leaving(loop.body)) and ast.Return not in map(type, ast.walk(loop))


def _names(nodes: Iterator[ast.AST], context: type) -> set[str]:
    return {x.id for x in nodes if type(x) is ast.Name and type(x.ctx) is context}


def read_first(statements: Sequence[ast.stmt], assigned: set[str]) -> set[str]:
    """The names that may be read before assignment. Adds those surely assigned to `assigned`."""
    found: set[str] = set()
    for statement in statements:
        targets = _names(_own_expressions(statement), ast.Store)
        found |= _names(_own_expressions(statement), ast.Load) - assigned
        if type(statement) is ast.AugAssign:
            found |= targets - assigned
        if type(statement) is ast.If:
            paths = [(block, set(assigned)) for block in (statement.body, statement.orelse)]
            found = found.union(*(read_first(*path) for path in paths))
            assigned |= paths[0][1] & paths[1][1]
        elif isinstance(statement, Loop):
            found |= read_first(statement.body, assigned | targets)
            found |= read_first(statement.orelse, set(assigned))
        elif getattr(statement, "value", None) is not None:
            assigned |= targets
    return found
