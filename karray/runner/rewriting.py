"""Recompiles the user's code with gates, which notice when an operation reaches a library.

`f(x)` becomes `gate[f](x)`, and `data[key]` becomes `gate[data][key]`. The gate returns most
objects unchanged, and returns a relay in place of a library's object. The gate is a constant of the
code object, so the program gains no name, and every instruction keeps its line number. A subscript
costs less than a call, and profilers do not see it.
"""

import ast
import collections
import functools
import marshal
import operator
import os
import sys
import warnings
from collections.abc import Callable, Container, Iterator
from types import CodeType
from typing import Any, TypeAlias, cast

from karray.backends import diskcache
from karray.lang.frontend.codes import REWRITTEN, inner_codes
from karray.loops import syntax
from karray.native import IS_COMPILED
from karray.runner import boundary, loop_sites, sites
from karray.runner.inference import Names
from karray.runner.unswitching import Unswitcher

_Source: TypeAlias = Callable[[], ast.AST]
_Versions: TypeAlias = tuple[CodeType, CodeType]

# Rewriting a shorter source takes less time than opening the disk cache.
_LEAST_CACHED = 2000
# Each placeholder is a set, since Python would fold a constant subscript of a string.
_GATE, _RETURN, _EXPORT, _TRUSTED = (frozenset({f"karray's gate {n}\0"}) for n in range(4))
_GATES: dict[frozenset[str], Any]
_GATES = {_GATE: boundary.gate, _RETURN: boundary.return_gate, _EXPORT: boundary.export_gate}
_GATES |= {_TRUSTED: boundary.trusted}
_NO_WARNINGS = "ignore", None, (SyntaxWarning, DeprecationWarning), None, 0
_BY_EQUALITY: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}


def _last_line(node: Any) -> int:
    """The line that Python has reached once it has evaluated an expression."""
    inner: Any = node.func if type(node) is ast.Call else node
    return (type(inner) is ast.Attribute and inner.end_lineno) or int(node.lineno)


def _gated(node: ast.expr, gate: Any) -> ast.expr:
    """Pass an expression through a gate, adding no line events for a debugger or tracer.

    The gate is a conditional expression, since Python warns about subscripting a bare constant.
    """
    first = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": 0, "end_col_offset": 0}
    constant, true = ast.Constant(gate, None, **first), ast.Constant(1, None, **first)
    last = first | dict.fromkeys(("lineno", "end_lineno"), _last_line(node))
    passed = ast.Subscript(ast.IfExp(true, constant, constant, **first), node, ast.Load(), **last)
    # An enclosing call starts at the line of its callee.
    return passed if last == first else ast.IfExp(true, passed, constant, **first)


def _insert(gate: frozenset[str], places: list[sites.Site]) -> list[Any]:
    made = []
    for holder, place in places:
        made.append(_gated(holder[place] if type(place) is int else getattr(holder, place), gate))
        (operator.setitem if type(place) is int else setattr)(holder, place, made[-1])
    return made


def _on_variables(gates: list[Any]) -> list[Any]:
    return [gate for gate in gates if type(getattr(gate, "slice", None)) is ast.Name]


def _announce(tree: ast.AST, classes: set[ast.AST]) -> None:
    """Pass each of these classes through the gate once it is defined, so that it may be armed."""
    for block in list(syntax.blocks_in(tree)) if classes else ():
        for place, node in reversed(list(enumerate(block))):
            if node in classes and isinstance(node, ast.ClassDef):
                line = {"lineno": node.lineno, "end_lineno": node.lineno, "col_offset": 0}
                name = ast.Name(node.name, ast.Load(), **line)
                # A notebook may display the value of an expression, and this one's is None.
                passed = ast.Tuple([_gated(name, _GATE), ast.Constant(None)], ast.Load())
                notice = ast.Expr(ast.Subscript(passed, ast.Constant(1), ast.Load()), **line)
                block.insert(place + 1, ast.fix_missing_locations(notice))


def equate_types(node: ast.Compare) -> None:
    """Turn `type(x) is np.ndarray` into `==`, which can be true for both kinds of array."""
    asks_type = sites.name_of(getattr(node.left, "func", None)) == "type"
    names_ndarray = len(node.ops) == 1 and sites.name_of(node.comparators[0]) == "ndarray"
    if names_ndarray and (asks_type or sites.name_of(node.left) == "__class__"):
        node.ops[0] = _BY_EQUALITY.get(type(node.ops[0]), node.ops[0])


def _counterparts(code: CodeType, version: CodeType) -> Iterator[CodeType]:
    """For each code object within `code`, the same one in another version, or else itself.

    Python drops some of those that are unreachable, and which ones depends on the gates and sites.
    """
    by_place = collections.defaultdict(list)
    for each in reversed(inner_codes(version)):
        by_place[each.co_name, each.co_firstlineno].append(each)
    for each in inner_codes(code):
        found = by_place[each.co_name, each.co_firstlineno]
        yield found.pop() if found else each


def _linked(
    code: CodeType, written: CodeType, as_callback: CodeType | None, loops: loop_sites.Sites
) -> CodeType:
    """Replace placeholders by gates and sites, and give each function its other versions."""
    originals, callbacks = (_counterparts(code, each) for each in (written, as_callback or written))
    constants = []
    for constant in code.co_consts:
        if type(constant) is CodeType:
            original, callback = next(originals), next(callbacks)
            constant = _linked(constant, original, callback if as_callback else None, loops)
        elif type(constant) is str:
            constant = loops.linked(constant)
        elif type(constant) is frozenset:
            constant = _GATES.get(constant, constant)
        constants.append(constant)
    is_function = as_callback is not None and as_callback.co_code != code.co_code
    armed = _linked(as_callback, written, None, loops) if as_callback and is_function else None
    return code.replace(co_consts=(*constants, (REWRITTEN, written, armed)))


def _versions(tree: Any, options: tuple[Any, ...], cell: Container[str] | None) -> _Versions:
    """Compile a tree twice: as it usually runs, and armed. This changes the tree."""
    names = Names(tree, cell)
    consumed: set[ast.AST] = set()
    mixed: set[ast.AST] = set()
    calls: list[sites.Site] = []
    yields, exports, returns, selves = (calls.copy() for _ in range(4))
    for node, parent, scope in names.nodes:
        for site in sites.crossing(node, parent, scope, names):
            (selves if sites.waits_for_arming(site, scope, names) else calls).append(site)
        yields += sites.yielded(node, parent, scope, names)
        must_export = getattr(scope.node, "name", None) == "__array__" and type(node) is ast.Return
        (exports if must_export else returns).extend(sites.returned(node, scope, names))
        if type(node) is ast.Compare:
            equate_types(node)
        elif sites.is_consumed(node, parent, scope, names):
            consumed.add(node)
        elif sites.may_mix(node, scope, names):
            mixed.add(node)
    loops = loop_sites.survey(tree)
    gates = _insert(_GATE, calls)
    _insert(_RETURN, yields)
    _insert(_EXPORT, exports)
    _announce(tree, mixed)
    loop_sites.insert(tree, loops)

    def compiled() -> Any:
        unswitcher = Unswitcher(_on_variables(gates), _TRUSTED, names.volatile, consumed)
        return compile(unswitcher.unswitched(tree, cell is not None), *options)

    code = compiled()
    gates += _insert(_GATE, selves)
    return code, compiled() if _insert(_RETURN, returns) or selves else code


def _rewritten(written: CodeType, make: Callable[[], _Versions], source: _Source) -> CodeType:
    # Python has already given its warnings. `catch_warnings` would make other warnings show again.
    filters: Any = warnings.filters
    filters.insert(0, _NO_WARNINGS)
    try:
        code, as_callback = make()
    except RecursionError:
        # Python compiles deeper expressions from text than from a tree.
        return written
    finally:
        filters.remove(_NO_WARNINGS)
    return _linked(code, written, as_callback, loop_sites.Sites(source, written.co_filename))


def of_tree(
    tree: _Source,
    written: CodeType,
    mode: str = "exec",
    flags: int = 0,
    cell: Container[str] | None = None,
    source: _Source | None = None,
) -> CodeType:
    """The code to run in place of `written`. `tree` returns its syntax tree, which is changed.

    For a notebook's cell, `cell` has the names that are already bound. If `tree` returns the same
    tree each time, `source` must return a fresh one.
    """
    options = written.co_filename, mode, flags, True
    return _rewritten(written, lambda: _versions(tree(), options, cell), source or tree)


def _recalled_or_made(source: bytes | str, filename: str) -> _Versions:
    def make() -> _Versions:
        return _versions(ast.parse(source, filename), (filename, "exec", 0, True), None)

    if len(source) < _LEAST_CACHED:
        return make()
    own = diskcache.digest_of_sources(os.path.dirname(__file__))
    key = diskcache.key_of(
        f"{sys.version} {sys.flags} {IS_COMPILED} {own}", repr((filename, source))
    )
    if stored := diskcache.read(key):
        return cast(_Versions, marshal.loads(stored))
    diskcache.write(key, marshal.dumps(made := make()))
    return made


def of_source(source: bytes | str, filename: str, written: CodeType | None = None) -> CodeType:
    """Like `of_tree`, for the source of a whole module."""
    written = written or compile(source, filename, "exec", dont_inherit=True)
    make = functools.partial(_recalled_or_made, source, filename)
    return _rewritten(written, make, functools.partial(ast.parse, source, filename))
