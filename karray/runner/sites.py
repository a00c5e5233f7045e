"""Finds the places in a syntax tree where an array may reach a library, which need a gate."""

import ast
from typing import Any, TypeAlias

import numpy as np

from karray.runner.inference import Names, Scope

Site: TypeAlias = tuple[Any, Any]
"""A node and the name of one of its fields, or a list of nodes and an index."""

_COMMON_METHODS = {name for kind in (list, dict, set, str, np.ndarray) for name in vars(kind)}
_USED_ARGUMENT = {
    **dict.fromkeys(("builtins.map", "builtins.filter", "builtins.setattr", "functools.reduce"), 0),
    **dict.fromkeys(("itertools.starmap", "numpy.apply_along_axis", "numpy.apply_over_axes"), 0),
    **dict.fromkeys(("numpy.testing.assert_raises", "pytest.raises"), 1),
}
"""Functions that call one of their arguments or store into it, and that argument's position."""
_TAKE_A_KEY = frozenset({"builtins.sorted", "builtins.min", "builtins.max"})
_CONSUMING = _TAKE_A_KEY | {f"builtins.{x.__name__}" for x in (sum, any, all, list, tuple, set)}
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


def name_of(node: Any) -> Any:
    return getattr(node, "attr", getattr(node, "id", None))


def _called_by_python(node: ast.Call, scope: Scope, names: Names) -> list[Site]:
    """The functions that a call hands to `map`, `sorted` and the like."""
    dotted = names.imported(node.func, scope)
    position = _USED_ARGUMENT.get(dotted or "", len(node.args))
    if position < len(node.args) and ast.Starred not in map(type, node.args[: position + 1]):
        return [] if names.is_own(node.args[position], scope) else [(node.args, position)]
    if dotted in _TAKE_A_KEY or name_of(node.func) == "sort":
        keys = [each for each in node.keywords if each.arg == "key"]
        return [(each, "value") for each in keys if not names.is_own(each.value, scope)]
    return []


def _is_super(node: Any) -> bool:
    return type(node) is ast.Call and name_of(node.func) == "super"


def _call(node: ast.Call, scope: Scope, names: Names) -> list[Site]:
    callee = node.func
    if names.is_own(callee, scope):
        return []
    if type(callee) is not ast.Attribute or names.imported(callee, scope):
        return [(node, "func")]
    if callee.attr not in names.assigned and names.is_sealed(callee.value, scope):
        return []
    is_super = _is_super(callee.value)
    owner = None if is_super else names.class_of_self(callee.value, scope)
    if owner and callee.attr in owner.bindings:
        found: list[Any] = owner.bindings[callee.attr]
        is_method = all(type(x) in _DEFINITIONS and not x.decorator_list for x in found)
        return [(callee, "value")] if is_method else [(node, "func")]
    # Gating the receiver saves making a bound method. An attribute that is not known to be a method
    # may hold any function, so it must be gated itself.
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
    # No array goes to the library. The result is worth converting if it may be a large array.
    return type(node.ctx) is ast.Load and (_selects_many(node.slice) or type(parent) is ast.Assign)


def _is_rich_comparison(node: ast.Compare) -> bool:
    return len(node.ops) == 1 and type(node.ops[0]) not in (ast.Is, ast.IsNot, ast.In, ast.NotIn)


def _meets_library(node: Any, scope: Scope, names: Names) -> bool:
    """Whether an operator needs a gate, because the source suggests a library's operand.

    Gating every operator would double the time of Python's arithmetic. Without a gate, the operands
    meet through NumPy's protocols.
    """
    if type(getattr(node, "op", None)) is ast.MatMult:
        return True
    right = node.right if type(node) is ast.BinOp else node.comparators[0]
    return not names.is_plain(right, scope) and names.comes_from_library(node.left, scope)


def crossing(node: Any, parent: Any, scope: Scope, names: Names) -> list[Site]:
    """The operands of a node that must pass the gate."""
    kind = type(node)
    if kind is ast.Call:
        return _call(node, scope, names) + _called_by_python(node, scope, names)
    if kind in _DEFINITIONS:
        given = node.decorator_list
        return [(given, n) for n, each in enumerate(given) if not names.is_own(each, scope)]
    if kind is ast.Subscript and _may_cross(node, parent, scope, names):
        return [(node, "value")]
    if kind is ast.Attribute and type(node.ctx) is ast.Store and type(parent) is not ast.AugAssign:
        is_own = names.is_own(node.value, scope)
        return [] if is_own or _stores_plain(node, parent, scope, names) else [(node, "value")]
    if kind is ast.BinOp or (kind is ast.Compare and _is_rich_comparison(node)):
        return [(node, "left")] if _meets_library(node, scope, names) else []
    return []


def _member_of_self(site: Site, names: Names) -> ast.Attribute | None:
    """The attribute whose owner a gate checks, or the method that it checks of a `super()`."""
    node, place = site
    if place == "value":
        return node if type(node) is ast.Attribute else None
    if place != "func" or type(node.func) is not ast.Attribute or not _is_super(node.func.value):
        return None
    is_method = node.func.attr in names.methods and node.func.attr not in names.assigned
    return node.func if is_method else None


def waits_for_arming(site: Site, scope: Scope, names: Names) -> bool:
    """Whether a gate is on a method's `self`, and matters only if a library's class is mixed in.

    Such a subclass arms the methods of its bases, which gives them these gates.
    """
    if (member := _member_of_self(site, names)) is None:
        return False
    owner = names.class_of_self(member.value, scope)
    if owner is None or not names.can_be_armed(scope, owner):
        return False
    kind: Any = owner.node
    if not (kind.bases or kind.keywords) or names.is_own_class(kind, owner.outer or owner):
        return True
    # Whatever a class's bases are, it has its own methods.
    is_call = type(member.ctx) is ast.Load and not _is_super(member.value)
    return is_call and member.attr in owner.bindings


def may_mix(node: Any, scope: Scope, names: Names) -> bool:
    """Whether a statement may define a class with both the program's bases and a library's."""
    if type(node) is not ast.ClassDef:
        return False
    has_several = len(node.bases) > 1 or ast.Starred in map(type, node.bases)
    return has_several and not names.is_own_class(node, scope)


def is_consumed(node: Any, parent: Any, scope: Scope, names: Names) -> bool:
    """Whether a node is a generator expression that a built-in function runs at once."""
    is_argument = type(node) is ast.GeneratorExp and type(parent) is ast.Call
    if not (is_argument and parent.args == [node]):
        return False
    return names.imported(parent.func, scope) in _CONSUMING


def returned(node: Any, scope: Scope, names: Names) -> list[Site]:
    field = "body" if type(node) is ast.Lambda else "value"
    if type(node) not in (ast.Return, ast.Lambda) or getattr(node, field) is None:
        return []
    return [] if field == "value" and names.is_plain(node.value, scope) else [(node, field)]


def yielded(node: Any, parent: Any, scope: Scope, names: Names) -> list[Site]:
    """A running generator's code cannot be replaced, so its yields always have gates."""
    if type(node) is ast.Yield:
        return [] if node.value is None or names.is_plain(node.value, scope) else [(node, "value")]
    if type(node) is not ast.GeneratorExp:
        return []
    return [] if type(parent) is ast.Call and names.is_own(parent.func, scope) else [(node, "elt")]
