"""Infers from a program's source what its names can hold, so most operations need no gate.

A fact about a name is accepted only if it holds for every binding of the name in its scope.
"""

from __future__ import annotations

import ast
import builtins
import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from typing import Any, TypeAlias

from karray.runner import ownership
from karray.runner.ownership import Owner

Binding: TypeAlias = ast.AST | str | None
"""What a name is bound to: an expression, a definition, a dotted import, or None if unknown."""

_Parts: TypeAlias = Callable[[Any, "Scope"], list[Any] | None]

FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_DISPLAYS = ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Lambda, *COMPREHENSIONS
_LITERALS = ast.Constant, ast.JoinedStr
_MAKE_NUMBERS = frozenset({"len", "int", "float", "bool", "str", "ord", "chr"})
_KEEP_NUMBERS = frozenset({"abs", "min", "max", "round", "pow"})
_NUMBERS_OF_MODULES = {f"math.{name}" for name in vars(math) if not name.endswith("prod")}
_NUMBERS_OF_MODULES |= {"random.random", "random.randint", "random.randrange"}
_MAKE_CONTAINERS = frozenset({"list", "dict", "set", "tuple", "sorted", "range", "bytearray"})
_SEARCHES = "match", "search", "fullmatch"
_MAKE_SEALED = {f"re.{name}" for name in ("compile", *_SEARCHES)}
_MAKE_SEALED |= {f"collections.{name}" for name in ("deque", "defaultdict", "Counter")}
_MAKE_SEALED |= {f"numpy.{x}" for x in ("zeros", "ones", "empty", "full", "arange", "array", "eye")}
_MAKE_SEALED |= {"numpy.random.default_rng", "random.Random", "io.StringIO"}
_CONTAINERS_METHODS = frozenset({"append", "insert", "pop", "extend", "get", "popleft", "remove"})
_KEEP_METHODS = frozenset({"staticmethod", "classmethod", "abstractmethod"})
_DELEGATING = "__getattr__", "__getattribute__"
_NOT_EVALUATED = frozenset({"annotation", "returns", "type_params"})
# Without a bound, a long formula would take quadratic time.
_LONGEST_PROOF = 200
_SELF = ast.AST()


class _Item(ast.AST):
    """What a loop assigns: an item of `iterable`, or with `is_first` the first part of one."""

    def __init__(self, iterable: ast.expr, is_first: bool = False) -> None:
        self.iterable, self.is_first = iterable, is_first


class Scope:
    def __init__(self, node: ast.AST, outer: Scope | None) -> None:
        self.node, self.outer = node, outer
        self.bindings: defaultdict[str, list[Binding]] = defaultdict(list)


class Names:
    """The bindings of every name in a syntax tree.

    For a notebook's cell, `elsewhere` holds the names that other cells have bound.
    """

    def __init__(self, tree: ast.AST, elsewhere: Container[str] | None) -> None:
        self.nodes: list[tuple[Any, ast.AST, Scope]] = []
        """Each node that is evaluated, with its parent and its scope."""
        self.methods: set[str] = set()
        self.assigned: set[str] = set()
        """The attributes that the program assigns, which may hold a library's functions."""
        self.volatile: set[str] = set()
        """The variables that may be deleted, or assigned from another scope."""
        self._top, self._elsewhere = Scope(tree, None), elsewhere
        self._declared: set[str] = set()
        self._unpacked: dict[ast.expr, ast.AST] = {}
        self._has_star = False
        self._survey(tree)
        self.volatile |= self._declared

    def _survey(self, tree: ast.AST) -> None:
        """Walk the tree with a stack, since generated formulas can be too deep for recursion."""
        rest: list[tuple[Any, ast.AST, Scope]] = [(tree, tree, self._top)]
        while rest:
            node, parent, scope = entry = rest.pop()
            if type(node) is ast.Name:
                if type(node.ctx) is ast.Store:
                    self._assign(node, parent, scope)
                elif type(node.ctx) is ast.Del:
                    self.volatile.add(node.id)
                continue
            self.nodes.append(entry)
            inner = self._note(node, scope)
            for field in node._fields:
                if field not in _NOT_EVALUATED:
                    value = getattr(node, field, None)
                    for child in value if type(value) is list else (value,):
                        if isinstance(child, ast.AST) and child._fields:
                            is_outside = field in ("args", "decorator_list", "bases", "keywords")
                            rest.append((child, node, scope if is_outside else inner))

    def _assign(self, name: ast.Name, parent: Any, scope: Scope) -> None:
        kind, value = type(parent), self._unpacked.get(name)
        if kind in (ast.Assign, ast.AnnAssign):
            value = parent.value
        elif kind is ast.AugAssign:
            value = ast.BinOp(name, parent.op, parent.value)
        elif kind in (ast.For, ast.comprehension):
            value = _Item(parent.iter)
        while kind is ast.NamedExpr and isinstance(scope.node, COMPREHENSIONS) and scope.outer:
            self.volatile.add(name.id)
            scope = scope.outer
        scope.bindings[name.id].append(value)
        if type(scope.node) is ast.ClassDef:
            self.assigned.add(name.id)

    def _note(self, node: Any, scope: Scope) -> Scope:
        """Record what a node binds, and return the scope of its body."""
        kind = type(node)
        if kind in FUNCTIONS or kind is ast.ClassDef:
            scope.bindings[node.name].append(node)
            if type(scope.node) is ast.ClassDef:
                self.methods.add(node.name)
                # Most decorators may put anything in a method's place.
                if not _KEEP_METHODS.issuperset(getattr(x, "id", 0) for x in node.decorator_list):
                    self.assigned.add(node.name)
        elif kind is ast.Assign and type(node.targets[0]) is type(node.value) is ast.Tuple:
            sides = node.targets[0].elts, node.value.elts
            if ast.Starred not in map(type, sides[0] + sides[1]):
                self._unpacked.update(zip(*sides, strict=False))
        elif kind in (ast.For, ast.comprehension) and getattr(node.target, "elts", None):
            self._unpacked[node.target.elts[0]] = _Item(node.iter, is_first=True)
        elif kind is ast.Attribute and type(node.ctx) is ast.Store:
            self.assigned.add(node.attr)
        elif kind is ast.keyword and node.arg and type(node.value) in (ast.Name, ast.Attribute):
            self.assigned.add(node.arg)
        elif kind is ast.Import:
            for alias in node.names:
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                scope.bindings[alias.asname or name].append(name)
        elif kind is ast.ImportFrom:
            for alias in node.names:
                name = None if node.level else f"{node.module}.{alias.name}"
                self._has_star |= alias.name == "*" and not _is_neutral(name)
                scope.bindings[alias.asname or alias.name].append(name)
        elif kind in (ast.Global, ast.Nonlocal):
            self._declared.update(node.names)
        elif kind in (ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping):
            scope.bindings[node.rest if kind is ast.MatchMapping else node.name].append(None)
            self.volatile.update([node.name] if kind is ast.ExceptHandler else ())
        if kind in FUNCTIONS or kind is ast.Lambda:
            return _function_scope(node, scope)
        return Scope(node, scope) if kind is ast.ClassDef or kind in COMPREHENSIONS else scope

    def _bindings(self, name: str, scope: Scope) -> tuple[list[Binding], Scope]:
        found: Scope | None = scope
        while found is not None and found is not self._top and name not in self._declared:
            if name in found.bindings and (found is scope or type(found.node) is not ast.ClassDef):
                return found.bindings[name], found
            found = found.outer
        if self._has_star or name in self._declared:
            return [None], scope
        if name in self._top.bindings:
            return self._top.bindings[name] if self._elsewhere is None else [None], self._top
        is_builtin = hasattr(builtins, name) and name not in (self._elsewhere or ())
        return [f"builtins.{name}" if is_builtin else None], scope

    def _holds(self, node: Binding, scope: Scope, parts: _Parts, unknown: bool = False) -> bool:
        """Whether a property holds for a node, following names to all their bindings.

        `parts` returns None if the property fails for a node, or else the sub-expressions that must
        have it too. An unknown binding counts as `unknown`.
        """
        rest, seen = [(node, scope)], set()
        for _ in range(_LONGEST_PROOF):
            if not rest:
                return True
            node, scope = rest.pop()
            if type(node) is ast.Name:
                found, scope = self._bindings(node.id, scope)
                if (node.id, scope) not in seen:
                    seen.add((node.id, scope))
                    rest += [(each, scope) for each in found]
            elif node is None:
                if not unknown:
                    return False
            elif (others := parts(node, scope)) is None:
                return False
            else:
                rest += [(each, scope) for each in others]
        return False

    def imported(self, node: Any, scope: Scope) -> str | None:
        """The dotted import that an expression always refers to, such as `os.path`, or None."""
        path = ""
        while type(node) is ast.Attribute:
            node, path = node.value, f".{node.attr}{path}"
        if type(node) is not ast.Name:
            return None
        first, *others = self._bindings(node.id, scope)[0]
        return first + path if type(first) is str and others.count(first) == len(others) else None

    def _calls_builtin(self, node: Any, scope: Scope, names: Container[str]) -> bool:
        if type(node) is not ast.Call or type(node.func) is not ast.Name:
            return False
        return (
            node.func.id in names and self.imported(node.func, scope) == f"builtins.{node.func.id}"
        )

    def _range_parts(self, node: Any, scope: Scope) -> list[Any] | None:
        if self._calls_builtin(node, scope, {"reversed"}):
            return node.args  # type: ignore[no-any-return]
        return [] if self._calls_builtin(node, scope, {"range"}) else None

    def _is_count(self, node: Any, scope: Scope) -> bool:
        """Whether a binding is an integer that a loop takes from a `range` or from `enumerate`."""
        if type(node) is not _Item:
            return False
        if node.is_first:
            return self._calls_builtin(node.iterable, scope, {"enumerate"})
        return self._holds(node.iterable, scope, self._range_parts)

    def _plain_parts(self, node: Any, scope: Scope) -> list[Any] | None:
        kind = type(node)
        if kind is ast.IfExp:
            return [node.body, node.orelse]
        if self._calls_builtin(node, scope, _KEEP_NUMBERS) and not node.keywords:
            return node.args  # type: ignore[no-any-return]
        if kind is ast.Call and self.imported(node.func, scope) in _NUMBERS_OF_MODULES:
            return []
        if kind is ast.BinOp:
            return [node.left, node.right]
        if kind is ast.UnaryOp:
            return [node.operand]
        if kind is ast.Tuple:
            return node.elts  # type: ignore[no-any-return]
        if kind is ast.Slice or self._is_count(node, scope):
            return []
        return [] if kind in _LITERALS or self._calls_builtin(node, scope, _MAKE_NUMBERS) else None

    def is_plain(self, node: ast.expr, scope: Scope) -> bool:
        """Whether an expression is always a number, a string or a slice, or a tuple of those."""
        return self._holds(node, scope, self._plain_parts)

    def _is_containers_method(self, name: str) -> bool:
        """Whether an attribute of one of the program's objects can only be Python's own method."""
        is_redefined = name in self.assigned or not self.methods.isdisjoint((name, *_DELEGATING))
        return name in _CONTAINERS_METHODS and not is_redefined

    def _sealed_parts(self, node: Any, scope: Scope) -> list[Any] | None:
        if type(node) is not ast.Call:
            return None
        if self.imported(node.func, scope) in _MAKE_SEALED:
            names = {each.arg for each in node.keywords}
            return [] if names.isdisjoint(("like", "subok", None)) else None
        is_search = type(node.func) is ast.Attribute and node.func.attr in _SEARCHES
        return [node.func.value] if is_search else None  # type: ignore[attr-defined]

    def is_sealed(self, node: ast.expr, scope: Scope) -> bool:
        """Whether a value is always of a known type of Python's or karray's, with fixed methods."""
        return self._holds(node, scope, self._sealed_parts)

    def _own_parts(self, node: Any, scope: Scope) -> list[Any] | None:
        kind = type(node)
        if kind in FUNCTIONS:
            return None if node.decorator_list else []
        if kind is ast.ClassDef:
            return [] if self.is_own_class(node, scope) else None
        if kind is ast.Call and (
            self.is_own_class(node.func, scope) or self.is_sealed(node, scope)
        ):
            return []
        if kind is ast.Subscript and type(node.slice) is ast.Slice:
            # A slice of the program's own class may be anything.
            return None if "__getitem__" in self.methods else [node.value]
        if kind is ast.Attribute and self._is_containers_method(node.attr):
            return [node.value]
        if kind is str or kind is ast.Attribute:
            return [] if _is_neutral(node if kind is str else self.imported(node, scope)) else None
        if kind is ast.BinOp and type(node.op) is ast.Mult and type(node.left) is ast.List:
            return []
        is_display = kind in _DISPLAYS or kind in _LITERALS or self._is_count(node, scope)
        return [] if is_display or self._calls_builtin(node, scope, _MAKE_CONTAINERS) else None

    def _bases(self, node: Any, scope: Scope) -> list[Any] | None:
        if type(node) is not ast.ClassDef:
            return [] if node == "builtins.object" else None
        has_new = any(getattr(each, "name", None) == "__new__" for each in node.body)
        return None if has_new or node.decorator_list or node.keywords else node.bases

    def is_own_class(self, node: ast.AST, scope: Scope) -> bool:
        """Whether a value is always a class with only the program's code, which makes instances."""
        return self._holds(node, scope, self._bases)

    def is_own(self, node: ast.expr, scope: Scope) -> bool:
        """Whether a value is always the program's, Python's or karray's, never a library's."""
        return self._holds(node, scope, self._own_parts)

    def comes_from_library(self, node: ast.expr, scope: Scope) -> bool:
        """Whether an expression is built from anything that may come from a library."""
        return not self._holds(node, scope, self._sources, unknown=self._elsewhere is None)

    def _sources(self, node: Any, scope: Scope) -> list[Any] | None:
        kind = type(node)
        if kind is str:
            return [] if _is_neutral(node) else None
        if kind is ast.BinOp:
            return [node.left, node.right]
        if kind is ast.Call:
            return [node.func]
        if kind is _Item:
            return [] if self._is_count(node, scope) else [None]
        return [node.value] if kind in (ast.Attribute, ast.Subscript) else []

    def class_of_self(self, node: Any, scope: Scope) -> Scope | None:
        """The class of the method in which this is `self`, the first parameter, or its `super`."""
        if self._calls_builtin(node, scope, {"super"}):
            node = node.args[-1] if node.args else ast.Name("self")
        if type(node) is not ast.Name:
            return None
        found, scope = self._bindings(node.id, scope)
        return scope.outer if found == [_SELF] else None

    def can_be_armed(self, scope: Scope, owner: Scope) -> bool:
        """Whether a scope is a method of `owner` that nothing hides from `callbacks.arm_class`."""
        method: Any = scope.node
        kind: Any = owner.node
        if scope.outer is not owner or type(method) not in FUNCTIONS:
            return False
        of_class = {self.imported(getattr(x, "func", x), owner) for x in kind.decorator_list}
        if not of_class <= {"dataclasses.dataclass"}:
            return False
        if decorators := [self.imported(each, owner) for each in method.decorator_list]:
            return decorators == ["builtins.property"]
        return method.name not in self.assigned and owner.bindings[method.name] == [method]


def _is_neutral(dotted: str | None) -> bool:
    """Whether an imported name needs no gate: it is karray's, Python's or a NumPy function.

    Under the runner NumPy's functions are karray's, but its classes are still its own.
    """
    if dotted is None:
        return False
    package, _, rest = dotted.partition(".")
    if package == "numpy":
        return not rest.rpartition(".")[2][:1].isupper()
    return package == "karray" or ownership.of_package(package) is Owner.PYTHON


def _parameters(arguments: ast.arguments) -> Iterator[ast.arg | None]:
    yield from (*arguments.posonlyargs, *arguments.args)
    yield from (arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)


def _function_scope(node: Any, outer: Scope) -> Scope:
    scope = Scope(node, outer)
    is_method = type(outer.node) is ast.ClassDef
    for parameter in filter(None, _parameters(node.args)):
        scope.bindings[parameter.arg].append(
            _SELF if is_method and parameter.arg == "self" else None
        )
    return scope
