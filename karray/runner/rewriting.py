"""Compiles the user's code so that it can tell when an operation reaches a library.

`f(x)` becomes `gate(f)(x)`, and `data[key]` becomes `gate(data)[key]`. The gate gives most objects
straight back, and a relay in place of a library's. It is a constant of the code, so the program
gains no name, and every instruction keeps its line.
"""

import ast
import warnings
from collections.abc import Container
from types import CodeType
from typing import Any

import numpy as np

from karray.lang.frontend.source import REWRITTEN, inner_codes
from karray.runner import boundary
from karray.runner.inference import Names, Scope

_GATE, _RETURN = "karray's gate\0", "karray's gate for returns\0"
_GATES = {_GATE: boundary.gate.function, _RETURN: boundary.return_gate.function}
_COMMON_METHODS = {name for kind in (list, dict, set, str, np.ndarray) for name in vars(kind)}
_CALL_THEIR_FIRST = frozenset({"builtins.map", "builtins.filter", "itertools.starmap"})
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
    return ast.Call(callee, [node], [], **last)


def _call(node: ast.Call, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    callee = node.func
    if node.args and names.imported(callee, scope) in _CALL_THEIR_FIRST:
        is_known = type(node.args[0]) is ast.Starred or names.is_own(node.args[0], scope)
        return [] if is_known else [(node.args, 0)]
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
    if not is_super and (callee.attr in names.methods or callee.attr in _COMMON_METHODS):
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


def _places(node: Any, parent: Any, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    """The operands of a node that must pass the gate, each as a holder and a field or an index."""
    kind = type(node)
    if kind is ast.Call:
        return _call(node, scope, names)
    if kind in _DEFINITIONS:
        given = node.decorator_list
        return [(given, n) for n, each in enumerate(given) if not names.is_own(each, scope)]
    if kind is ast.Subscript and _may_cross(node, parent, scope, names):
        return [(node, "value")]
    if kind is ast.Attribute and type(node.ctx) is ast.Store and type(parent) is not ast.AugAssign:
        is_own = names.class_of_self(node.value, scope) or names.is_own(node.value, scope)
        return [] if is_own or _stores_plain(node, parent, scope, names) else [(node, "value")]
    return [(node, "left")] if kind is ast.BinOp and type(node.op) is ast.MatMult else []


def _returned(node: Any, scope: Scope, names: Names) -> list[tuple[Any, Any]]:
    field = "body" if type(node) is ast.Lambda else "value"
    if type(node) not in (ast.Return, ast.Yield, ast.Lambda) or getattr(node, field) is None:
        return []
    return [] if field == "value" and names.is_plain(node.value, scope) else [(node, field)]


def _insert(gate: str, places: list[tuple[Any, Any]]) -> None:
    for holder, place in places:
        if type(place) is int:
            holder[place] = _gated(holder[place], gate)
        else:
            setattr(holder, place, _gated(getattr(holder, place), gate))


def _name_of(node: Any) -> Any:
    return getattr(node, "attr", getattr(node, "id", None))


def _equate_types(node: ast.Compare) -> None:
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


def compiled(
    tree: Any,
    written: CodeType,
    mode: str = "exec",
    flags: int = 0,
    cell: Container[str] | None = None,
) -> CodeType:
    """The code for a tree, which this changes. `written` is what Python made of it as it was.

    For a notebook's cell, `cell` has the names that are bound already.
    """
    names, calls, returns = Names(tree, cell), [], []
    for node, parent, scope in names.nodes:
        calls += _places(node, parent, scope, names)
        returns += _returned(node, scope, names)
        if type(node) is ast.Compare:
            _equate_types(node)
    options = written.co_filename, mode, flags, True
    _insert(_GATE, calls)
    with warnings.catch_warnings(action="ignore"):
        code = compile(tree, *options)
        _insert(_RETURN, returns)
        return _linked(code, written, compile(tree, *options))


def compiled_source(
    source: bytes | str, filename: str, written: CodeType | None = None
) -> CodeType:
    written = written or compile(source, filename, "exec", dont_inherit=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            return compiled(ast.parse(source, filename), written)
    except RecursionError:
        # Python compiles deeper expressions from text than from a tree.
        return written
