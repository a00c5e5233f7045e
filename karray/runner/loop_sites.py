"""Gives each of the user's loops a *site*, which counts iterations and may run native code.

`for x in xs` becomes `for x in site[xs]`, and `while test` becomes `while -site and test`, since an
operator costs less than a call. `enumerate` and `zip` would hide what they iterate over, so
`zip(a, b)` becomes `site[zip, a, b]`, and the site makes the call. A `while` loop is preceded by
`+site`, which counts its runs. It gets nothing else if the source shows that it cannot be compiled.

An innermost `while` loop is short enough for those operators to show in its time. So it gets a copy
of itself, which takes over when the site has given it up:

    for () in site:
        if not test: break
        body
    else:
        while test: body
"""

import ast
from collections.abc import Callable
from typing import Any, NamedTuple

from karray.loops import syntax
from karray.native import IS_COMPILED

if IS_COMPILED:
    from karray.loops import runtime

_SITE = "karray's loop\0"
_COMBINING = ("enumerate", "zip", "reversed")


def _depth(node: ast.expr) -> int:
    """How many `_COMBINING` calls are nested, each as the last argument of the one before."""
    if type(node) is not ast.Call or getattr(node.func, "id", None) not in _COMBINING:
        return 0
    is_plain = node.args and not node.keywords and ast.Starred not in map(type, node.args)
    return 1 + _depth(node.args[-1]) if is_plain else 0


class Found(NamedTuple):
    loop: syntax.Loop
    depth: int
    name: str
    is_counted: bool


def survey(tree: ast.AST) -> list[Found]:
    """Find the tree's loops. This must run before any gate is inserted."""
    found = []
    for number, loop in enumerate(syntax.loops_in(tree) if IS_COMPILED else ()):
        depth = _depth(loop.iter) if type(loop) is ast.For else 0
        place = number, depth, loop.lineno, loop.end_lineno or 0, syntax.weight_of(loop.body)
        is_counted = type(loop) is ast.For or not syntax.objection_in(loop)
        found.append(Found(loop, depth, _SITE + " ".join(map(str, place)), is_counted))
    return found


def _uncalled(node: Any, depth: int) -> ast.expr:
    if not depth:
        return node  # type: ignore[no-any-return]
    parts = [node.func, *node.args[:-1], _uncalled(node.args[-1], depth - 1)]
    return ast.copy_location(ast.Tuple(parts, ast.Load()), node)


def _with_way_out(loop: ast.While, site: ast.expr) -> ast.stmt:
    """The counted form of a `while` loop, which goes on as it was written once its site stops."""
    fails = ast.UnaryOp(ast.Not(), loop.test)
    leave, nothing = ast.Break(), ast.Tuple([], ast.Store())
    for node in (fails, leave, nothing):
        ast.copy_location(node, loop.test)
    ending = ast.copy_location(ast.If(fails, [leave], []), loop)
    return ast.copy_location(ast.For(nothing, site, [ending, *loop.body], [loop]), loop)


def _may_be_repeated(loop: ast.While) -> bool:
    """Copying outer loops would double the code at each level, and save little of their time."""
    # A tracer would see other lines unless the test has a line to itself.
    if loop.test.end_lineno != loop.lineno or loop.body[0].lineno == loop.lineno:
        return False
    return not (loop.orelse or syntax.declared_in(loop)) and syntax.loops_in(loop) == [loop]


def insert(tree: ast.AST, loops: list[Found]) -> None:
    replaced: dict[ast.stmt, list[ast.stmt]] = {}
    for loop, depth, name, is_counted in loops:
        header = loop.iter if isinstance(loop, ast.For) else loop.test
        site = ast.copy_location(ast.Constant(name), header)
        if isinstance(loop, ast.For):
            given = _uncalled(header, depth)
            loop.iter = ast.copy_location(ast.Subscript(site, given, ast.Load()), header)
            continue
        if is_counted and _may_be_repeated(loop):
            replaced[loop] = [_with_way_out(loop, site)]
            continue
        if is_counted:
            turn = ast.copy_location(ast.UnaryOp(ast.USub(), site), header)
            loop.test = ast.copy_location(ast.BoolOp(ast.And(), [turn, header]), header)
        if header.lineno == loop.lineno:
            start = ast.copy_location(ast.UnaryOp(ast.UAdd(), site), header)
            replaced[loop] = [ast.copy_location(ast.Expr(start), header), loop]
    for block in list(syntax.blocks_in(tree)) if replaced else ():
        block[:] = [each for old in block for each in replaced.get(old, [old])]


class Sites:
    """The loop sites of one source, shared by all versions of its code."""

    def __init__(self, source: Callable[[], ast.AST], filename: str) -> None:
        self._source, self._filename = syntax.Source(source), filename
        self._made: dict[str, Any] = {}

    def linked(self, constant: str) -> Any:
        """The site that a string constant names, or the string itself if it names none."""
        if not constant.startswith(_SITE):
            return constant
        if constant not in self._made:
            place = map(int, constant.removeprefix(_SITE).split())
            self._made[constant] = runtime.Site(self._source, self._filename, *place)
        return self._made[constant]
