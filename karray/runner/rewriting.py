"""Compiles the user's code so that it can tell when an operation reaches a library.

`f(x)` becomes `gate(f)(x)`, and `data[key]` becomes `gate(data)[key]`. The gate gives most objects
straight back, and a relay in place of a library's. It is a constant of the code, so the program
gains no name, and every instruction keeps its line.
"""

import ast
import functools
import marshal
import os
import sys
import warnings
from collections.abc import Callable, Container
from types import CodeType
from typing import Any, TypeAlias, cast

import numpy as np

from karray.backends import diskcache
from karray.lang.frontend.source import REWRITTEN, inner_codes
from karray.runner import boundary
from karray.runner.inference import Names, Scope

_Versions: TypeAlias = tuple[CodeType, CodeType]

# Rewriting a shorter source takes less time than opening the disk cache.
_LEAST_CACHED = 2000
_GATE, _RETURN, _EXPORT = (f"karray's gate {n}\0" for n in range(3))
_GATES = {
    _GATE: boundary.gate.function,
    _RETURN: boundary.return_gate.function,
    _EXPORT: boundary.export_gate.function,
}
_NO_WARNINGS = "ignore", None, (SyntaxWarning, DeprecationWarning), None, 0
_COMMON_METHODS = {name for kind in (list, dict, set, str, np.ndarray) for name in vars(kind)}
_USED_ARGUMENT = {
    **dict.fromkeys(("builtins.map", "builtins.filter", "builtins.setattr", "functools.reduce"), 0),
    **dict.fromkeys(("itertools.starmap", "numpy.apply_along_axis", "numpy.apply_over_axes"), 0),
    **dict.fromkeys(("numpy.testing.assert_raises", "pytest.raises"), 1),
}
"""Functions that call one of their arguments or store into it, and that argument's position."""
_TAKE_A_KEY = frozenset({"builtins.sorted", "builtins.min", "builtins.max"})
_BY_EQUALITY: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def _last_line(node: Any) -> int:
    """The line that Python has reached once it has evaluated an expression."""
    inner: Any = node.func if type(node) is ast.Call else node
    return (type(inner) is ast.Attribute and inner.end_lineno) or int(node.lineno)


def _gated(node: ast.expr, gate: str = _GATE) -> ast.expr:
    """A tracer sees no more lines than before. Python would warn of the call of a mere constant."""
    first = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": 0, "end_col_offset": 0}
    constant = ast.Constant(gate, None, **first)
    callee = ast.IfExp(constant, constant, constant, **first)
    last = first | dict.fromkeys(("lineno", "end_lineno"), _last_line(node))
    call = ast.Call(callee, [node], [], **last)
    # An enclosing call starts at the line of its callee.
    return (
        call
        if last == first
        else ast.IfExp(ast.Constant(1, None, **first), call, constant, **first)
    )


def _called_by_python(node: ast.Call, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    """The functions that a call hands to `map`, `sorted` and the like."""
    dotted = names.imported(node.func, scope)
    position = _USED_ARGUMENT.get(dotted or "", len(node.args))
    if position < len(node.args) and ast.Starred not in map(type, node.args[: position + 1]):
        return [] if names.is_own(node.args[position], scope) else [(node.args, position)]
    if dotted in _TAKE_A_KEY or _name_of(node.func) == "sort":
        keys = [each for each in node.keywords if each.arg == "key"]
        return [(each, "value") for each in keys if not names.is_own(each.value, scope)]
    return []


def _call(node: ast.Call, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    callee = node.func
    if names.is_own(callee, scope):
        return []
    if type(callee) is not ast.Attribute or names.imported(callee, scope):
        return [(node, "func")]
    if (owner := names.class_of_self(callee.value, scope)) and callee.attr in owner.bindings:
        found: list[Any] = owner.bindings[callee.attr]
        is_method = all(type(x) in _DEFINITIONS and not x.decorator_list for x in found)
        return [] if is_method else [(node, "func")]
    # Checking the receiver spares Python a bound method, but another attribute may be any function.
    is_super = _name_of(getattr(callee.value, "func", None)) == "super"
    is_method = callee.attr in names.methods or callee.attr in _COMMON_METHODS
    if is_method and not (is_super or callee.attr in names.assigned):
        return [] if names.is_own(callee.value, scope) else [(callee, "value")]
    return [(node, "func")]


def _stores_plain(node: ast.expr, parent: Any, scope: Scope, names: Names) -> bool:
    return type(parent) in (ast.Assign, ast.AugAssign) and names.is_plain(parent.value, scope)


def _selects_many(key: ast.expr) -> bool:
    entries = key.elts if type(key) is ast.Tuple else [key]
    return not entries or any(
        type(x) is ast.Slice or getattr(x, "value", 0) is ... for x in entries
    )


def _may_cross(node: ast.Subscript, parent: Any, scope: Scope, names: Names) -> bool:
    if names.is_own(node.value, scope):
        return False
    if not names.is_plain(node.slice, scope):
        return True
    if type(node.ctx) is ast.Store:
        return not _stores_plain(node, parent, scope, names)
    # Nothing goes out. What comes back is worth converting if it is likely to be a large array.
    return type(node.ctx) is ast.Load and (_selects_many(node.slice) or type(parent) is ast.Assign)


def _is_rich_comparison(node: ast.Compare) -> bool:
    return len(node.ops) == 1 and type(node.ops[0]) not in (ast.Is, ast.IsNot, ast.In, ast.NotIn)


def _meets_library(node: Any, scope: Scope, names: Names) -> bool:
    """A gate would double the time of Python's arithmetic, so an operator needs a sign of one.

    Without that, the operands meet through NumPy's protocols.
    """
    if type(getattr(node, "op", None)) is ast.MatMult:
        return True
    right = node.right if type(node) is ast.BinOp else node.comparators[0]
    return not names.is_plain(right, scope) and names.comes_from_library(node.left, scope)


def _places(node: Any, parent: Any, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    """The operands of a node that must pass the gate, each as a holder and a field or an index."""
    kind = type(node)
    if kind is ast.Call:
        return _call(node, scope, names) + _called_by_python(node, scope, names)
    if kind in _DEFINITIONS:
        given = node.decorator_list
        return [(given, n) for n, each in enumerate(given) if not names.is_own(each, scope)]
    if kind is ast.Subscript and _may_cross(node, parent, scope, names):
        return [(node, "value")]
    if kind is ast.Attribute and type(node.ctx) is ast.Store and type(parent) is not ast.AugAssign:
        owner: Any = names.class_of_self(node.value, scope)
        is_own = (owner and not owner.node.bases) or names.is_own(node.value, scope)
        return [] if is_own or _stores_plain(node, parent, scope, names) else [(node, "value")]
    if kind is ast.BinOp or (kind is ast.Compare and _is_rich_comparison(node)):
        return [(node, "left")] if _meets_library(node, scope, names) else []
    return []


def _returned(node: Any, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    field = "body" if type(node) is ast.Lambda else "value"
    if type(node) not in (ast.Return, ast.Lambda) or getattr(node, field) is None:
        return []
    return [] if field == "value" and names.is_plain(node.value, scope) else [(node, field)]


def _yielded(node: Any, parent: Any, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    """A generator's code cannot be exchanged once it has started, so it always has its gates."""
    if type(node) is ast.Yield:
        return [] if node.value is None or names.is_plain(node.value, scope) else [(node, "value")]
    if type(node) is not ast.GeneratorExp:
        return []
    return [] if type(parent) is ast.Call and names.is_own(parent.func, scope) else [(node, "elt")]


def _insert(gate: str, places: list[tuple[Any, Any]]) -> None:
    for holder, place in places:
        if type(place) is int:
            holder[place] = _gated(holder[place], gate)
        else:
            setattr(holder, place, _gated(getattr(holder, place), gate))


def _name_of(node: Any) -> Any:
    return getattr(node, "attr", getattr(node, "id", None))


def equate_types(node: ast.Compare) -> None:
    """`type(x) is np.ndarray` cannot hold for two types, and `==` can."""
    asks_type = _name_of(getattr(node.left, "func", None)) == "type"
    names_ndarray = len(node.ops) == 1 and _name_of(node.comparators[0]) == "ndarray"
    if names_ndarray and (asks_type or _name_of(node.left) == "__class__"):
        node.ops[0] = _BY_EQUALITY.get(type(node.ops[0]), node.ops[0])


def _linked(code: CodeType, written: CodeType, as_callback: CodeType | None) -> CodeType:
    """Put the gates in place of their names, and give each function its other versions."""
    others = [inner_codes(each) for each in (written, as_callback or written)]
    inner = iter(zip(*others, strict=True))
    constants = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            original, callback = next(inner)
            constant = _linked(constant, original, callback if as_callback else None)
        constants.append(_GATES.get(constant, constant) if type(constant) is str else constant)
    is_function = as_callback is not None and as_callback.co_code != code.co_code
    armed = _linked(as_callback, written, None) if as_callback and is_function else None
    return code.replace(co_consts=(*constants, (REWRITTEN, written, armed)))


def _versions(tree: Any, options: tuple[Any, ...], cell: Container[str] | None) -> _Versions:
    """The tree's code with gates, and with gates for returns too. This changes the tree."""
    names = Names(tree, cell)
    calls, yields, exports, returns = ([] for _ in range(4))  # type: ignore[var-annotated]
    for node, parent, scope in names.nodes:
        calls += _places(node, parent, scope, names)
        yields += _yielded(node, parent, scope, names)
        must_export = getattr(scope.node, "name", None) == "__array__" and type(node) is ast.Return
        (exports if must_export else returns).extend(_returned(node, scope, names))
        if type(node) is ast.Compare:
            equate_types(node)
    for gate, places in ((_GATE, calls), (_RETURN, yields), (_EXPORT, exports)):
        _insert(gate, places)
    code = compile(tree, *options)
    _insert(_RETURN, returns)
    return code, compile(tree, *options) if returns else code


def _rewritten(written: CodeType, make: Callable[[], _Versions]) -> CodeType:
    # Python has given its warnings already. `catch_warnings` would make others show once more.
    filters: Any = warnings.filters
    filters.insert(0, _NO_WARNINGS)
    try:
        code, as_callback = make()
    except RecursionError:
        # Python compiles deeper expressions from text than from a tree.
        return written
    finally:
        filters.remove(_NO_WARNINGS)
    return _linked(code, written, as_callback)


def of_tree(
    tree: Callable[[], ast.AST],
    written: CodeType,
    mode: str = "exec",
    flags: int = 0,
    cell: Container[str] | None = None,
) -> CodeType:
    """The code to run in place of `written`. `tree` gives a tree for that, which may be changed.

    For a notebook's cell, `cell` has the names that are bound already.
    """
    options = written.co_filename, mode, flags, True
    return _rewritten(written, lambda: _versions(tree(), options, cell))


def _recalled_or_made(source: bytes | str, filename: str) -> _Versions:
    def make() -> _Versions:
        return _versions(ast.parse(source, filename), (filename, "exec", 0, True), None)

    if len(source) < _LEAST_CACHED:
        return make()
    own = diskcache.digest_of_sources(os.path.dirname(__file__))
    key = diskcache.key_of(f"{sys.version} {sys.flags} {own}", repr((filename, source)))
    if stored := diskcache.read(key):
        return cast(_Versions, marshal.loads(stored))
    diskcache.write(key, marshal.dumps(made := make()))
    return made


def of_source(source: bytes | str, filename: str, written: CodeType | None = None) -> CodeType:
    """As `of_tree`, for a whole module."""
    written = written or compile(source, filename, "exec", dont_inherit=True)
    return _rewritten(written, functools.partial(_recalled_or_made, source, filename))
