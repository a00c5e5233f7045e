"""A quick look at the values that a warm loop uses, which avoids most traces that would fail."""

import ast
import builtins
import collections
import itertools
import math
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from karray.api.base import handles
from karray.lang.errors import Location
from karray.lang.frontend import source
from karray.lang.frontend.codes import as_written
from karray.lang.values.symbol import NUMBER_TYPES
from karray.loops import known, streams, syntax
from karray.loops.runtime import MISSING, follow, sample_of
from karray.settings import settings

_BYTECODE_PER_OPERATION, _NODES_PER_OPERATION = 8, 2
DEEPEST_CALLS, _DEEPEST_ROWS = 3, 3
_INDEXED = list, tuple, dict, str, range
_METHODS = known.ARRAY_METHODS | streams.METHOD_NAMES | {"append", "conjugate", "item", "outer"}


def _is_array(x: Any) -> bool:
    return handles.is_array(x) or type(x) is np.ndarray


def _function_of(value: Any) -> FunctionType | None:
    function = value.__func__ if type(value) is MethodType else value
    return function if type(function) is FunctionType and not source.is_library(function) else None


def _large() -> int:
    """The size from which a statement's time is no longer mostly the interpreter's."""
    return min(settings.small, settings.small_when_hot)


def _holds_large(value: Any) -> bool:
    """Whether `value` is a large array, or a container with one among its first values."""
    if type(value) in (tuple, list, dict):
        held = [*itertools.islice(value.values() if type(value) is dict else value, 64)]
    else:
        held = [value]
    return any(_is_array(x) and x.size >= _large() for x in held)


def _is_numeric(value: Any) -> bool:
    """Whether a value is a number, a string or an array, or a sequence that starts with one."""
    for _ in range(_DEEPEST_ROWS):
        value = value[0] if type(value) in (list, tuple) and value else value
    return type(value) in (*NUMBER_TYPES, list, tuple, str, range) or _is_array(value)


class Survey:
    """The survey of a loop's statements, or of those of a function that it calls.

    `lookup` gives a name's current value, or `MISSING`.
    """

    def __init__(
        self,
        statements: list[ast.stmt],
        filename: str,
        lookup: Callable[[str], Any],
        is_called: bool = False,
    ) -> None:
        self._is_called = is_called
        self._statements, self._filename, self._lookup = statements, filename, lookup
        self._nodes = [node for statement in self._statements for node in ast.walk(statement)]
        stored = (x for x in self._nodes if type(x) is ast.Name and type(x.ctx) is ast.Store)
        self._assigned = {name.id for name in stored}

    def _value_of(self, node: ast.AST) -> Any:
        if type(node) is ast.Attribute and (owner := self._value_of(node.value)) is not MISSING:
            return follow("attribute", owner, node.attr)
        return self._lookup(node.id) if type(node) is ast.Name else MISSING

    def _fixed_value_of(self, node: ast.AST) -> Any:
        root = next((x.id for x in ast.walk(node) if type(x) is ast.Name), None)
        return MISSING if root in self._assigned else self._value_of(node)

    def _objection_to_subscript(self, node: ast.Subscript) -> str | None:
        if (owner := self._fixed_value_of(node.value)) is MISSING or _is_array(owner):
            return None
        if type(owner) not in _INDEXED:
            return f"it indexes a {type(owner).__name__}"
        if type(node.ctx) is not ast.Store:
            return None
        if type(owner) is list and (sample_of(owner) is None or type(node.slice) is ast.Slice):
            return "it stores something else than single numbers into a list"
        # A function's variable may hold a constant that its caller gave.
        may_be_constant = ast.Name if self._is_called else ast.Constant
        is_refused = type(owner) is dict and type(node.slice) not in (ast.Constant, may_be_constant)
        return "it stores into a dict" if is_refused else None

    def _objection_to(self, node: ast.AST) -> str | None:
        if type(node) is ast.Subscript:
            return self._objection_to_subscript(node)
        if type(node) is not ast.Call or (callee := self._fixed_value_of(node.func)) is MISSING:
            return None
        owner = self._value_of(node.func.value) if type(node.func) is ast.Attribute else MISSING
        is_method = _is_array(owner) or type(owner) in NUMBER_TYPES
        is_outer = known.name_of(owner) and getattr(node.func, "attr", None) == "outer"
        is_method |= type(owner) is list and getattr(node.func, "attr", None) == "append"
        if is_method or is_outer or _function_of(callee):
            return None
        if name := known.name_of(callee):
            is_known = known.can_be_called(name)
            return None if is_known else f"it calls {name.removeprefix('builtins.')}"
        is_draw = streams.of_function(callee) is not None
        return None if is_draw else f"it calls {ast.unparse(node.func)}"

    def _of_call(self, node: Any) -> "Survey | None":
        """The survey of the function that a node calls, if that is the program's own."""
        callee = self._fixed_value_of(node.func) if type(node) is ast.Call else None
        if not (function := _function_of(callee)):
            return None
        code = as_written(function.__code__)
        if (tree := source.definition_of(code)) is None:
            return None
        given = [callee.__self__] if type(callee) is MethodType else []
        if ast.Starred not in map(type, node.args):
            given += map(self._fixed_value_of, node.args)
        own = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars), MISSING)
        own |= zip(code.co_varnames[: code.co_argcount], given, strict=False)
        names = collections.ChainMap(own, function.__globals__, vars(builtins))
        return Survey(tree.body, code.co_filename, lambda name: names.get(name, MISSING), True)

    def objection(self, depth: int = 0) -> tuple[str, Location] | None:
        """A reason why every iteration would go back to Python, with its place, or None.

        Calls are followed to this `depth`, which means reading the functions' source.
        """
        certain = syntax.always_traced if self._is_called else syntax.unconditional
        for statement in certain(self._statements):
            nodes = syntax.always_evaluated(statement)
            own = filter(None, map(self._objection_to, nodes))
            if reason := syntax.objection(statement) or next(own, None):
                return reason, Location(self._filename, statement.lineno)
            called = map(self._of_call, nodes if depth else ())
            for survey in filter(None, called):
                if found := survey.objection(depth - 1):
                    return found
        return None

    def _is_suspect(self, node: ast.AST) -> bool:
        """Whether a node is of a kind that the tracer takes only in special cases."""
        if type(node) is ast.Name and type(node.ctx) is ast.Store:
            return (value := self._lookup(node.id)) is not MISSING and not _is_numeric(value)
        if type(node) is ast.Compare:
            return any(type(self._value_of(x)) is list for x in (node.left, *node.comparators))
        if type(node) is ast.Call and type(node.func) is ast.Attribute:
            return node.func.attr not in _METHODS and self._fixed_value_of(node.func) is MISSING
        return False

    def has_doubts(self, depth: int) -> bool:
        """Whether a trace would probably fail, or give code that often goes back to Python."""
        for statement in syntax.usual(self._statements):
            nodes = list(syntax.evaluated_by(statement))
            if syntax.objection(statement) or any(map(self._objection_to, nodes)):
                return True
            called = filter(None, map(self._of_call, nodes if depth else ()))
            if any(map(self._is_suspect, nodes)) or any(x.has_doubts(depth - 1) for x in called):
                return True
        return False

    def _called(self) -> Iterator[Any]:
        """The program's functions that the loop calls, once per call site, and their arrays."""
        found = [self._value_of(x.func) for x in self._nodes if type(x) is ast.Call]
        for _ in range(DEEPEST_CALLS):
            callers, found = found, []
            for caller in callers:
                if function := _function_of(caller):
                    owner, names = getattr(caller, "__self__", None), function.__code__.co_names
                    found += [function.__globals__.get(name) for name in names]
                    found += [
                        follow("attribute", owner, name) for name in names if owner is not None
                    ]
                    yield caller
            yield from filter(_is_array, found)

    def weight_of_calls(self) -> int:
        codes = [as_written(f.__code__) for f in map(_function_of, self._called()) if f]
        return sum(len(code.co_code) for code in codes) // _BYTECODE_PER_OPERATION

    def size(self) -> int:
        """About how many nodes of syntax a trace would walk, with those of the called functions."""
        return len(self._nodes) + _NODES_PER_OPERATION * self.weight_of_calls()

    def may_work_on_large_arrays(self) -> bool:
        """Whether the loop uses a large array, other than for its small parts or its shape."""
        spared: set[ast.AST] = set()
        for node in self._nodes:
            if type(node) is ast.Subscript and _is_array(array := self._value_of(node.value)):
                keys = node.slice.elts if type(node.slice) is ast.Tuple else [node.slice]
                picked = [type(key) is not ast.Slice for key in keys] + [False] * array.ndim
                kept = [
                    n for n, is_picked in zip(array.shape, picked, strict=False) if not is_picked
                ]
                spared |= {node.value} if math.prod(kept) < _large() else set()
            elif type(node) is ast.Attribute:
                owner = self._value_of(node.value)
                is_only_named = node.attr in ("shape", "size") or not _is_array(owner)
                spared |= {node.value} if is_only_named else set()
            elif type(node) is ast.Call and getattr(node.func, "id", None) == "len":
                spared.update(node.args)
        named = [self._value_of(node) for node in self._nodes if node not in spared]
        return any(_holds_large(x) for x in (*named, *self._called()))
