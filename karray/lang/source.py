"""Finds the syntax tree that a function was compiled from.

The file may have been edited since, and a line can hold several lambdas, so a candidate counts
only if it compiles to the instructions that the function has.
"""

import __future__

import ast
import bisect
import dis
import functools
import linecache
import warnings
from types import CodeType
from typing import Any, TypeAlias, cast

_Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# How a call is set up depends on what else the module holds, and a notebook compiles piecemeal.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


@functools.lru_cache(maxsize=1024)
def definition_of(code: CodeType) -> ast.FunctionDef | None:
    """The definition that produced `code`, or None if that source is not available."""
    found = _search(code)
    if found is None:
        linecache.checkcache(code.co_filename)
        found = _search(code)
    if not isinstance(found, ast.Lambda):
        return found
    template = cast(ast.FunctionDef, ast.parse("def _(): pass").body[0])
    template.body = [ast.copy_location(ast.Return(found.body), found.body)]
    return ast.copy_location(template, found)


def _search(code: CodeType) -> _Definition | None:
    lines = linecache.getlines(code.co_filename)
    # pytest rewrites assertions as it imports a module.
    rewritten = "@pytest_ar" in code.co_names
    whole_only = rewritten or code.co_name == "<lambda>"
    for text in [*([] if whole_only else [_excerpt(lines, code)]), "".join(lines)]:
        for node in _definitions(text).get((code.co_name, code.co_firstlineno), ()):
            if rewritten or _compiles_to(node, code):
                return node
    return None


def _excerpt(lines: list[str], code: CodeType) -> str:
    """The lines that a function's instructions span, in their places: less to parse than a file."""
    first = code.co_firstlineno
    text = "".join(lines[first - 1 : max(end or 0 for _, end, _, _ in code.co_positions())])
    return "\n" * (first - 2) + ("if 1:\n" if text[:1].isspace() else "\n" * (first > 1)) + text


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], list[_Definition]]:
    found: dict[tuple[str, int], list[_Definition]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(text)
    except SyntaxError:
        return found
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
    return found


def _compiles_to(node: _Definition, code: CodeType) -> bool:
    module = ast.parse(f"def _({', '.join(code.co_freevars)}): pass")
    statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    cast(ast.FunctionDef, module.body[0]).body = [statement]
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings(action="ignore"):
            (outer,) = inner_codes(compile(module, "", "exec", flags, True))
    except SyntaxError:
        return False
    return _fingerprint(inner_codes(outer)[-1]) == _fingerprint(code)


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _fingerprint(code: CodeType) -> list[Any]:
    kept = [i for i in dis.get_instructions(code) if i.opname not in _INCIDENTAL]
    offsets = [instruction.offset for instruction in kept]

    def argument(instruction: dis.Instruction) -> Any:
        value = instruction.argval
        if instruction.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, value)
        if isinstance(value, CodeType):
            return _fingerprint(value)
        return value if isinstance(value, frozenset) else repr(value)

    return [code.co_varnames, *((i.opname.replace("METHOD", "ATTR"), argument(i)) for i in kept)]


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals that a function and those inside it read, and the attributes that they may."""
    loaded = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
    attributes = list(code.co_names)
    for inner in inner_codes(code):
        loaded += names_in(inner)[0]
        attributes += names_in(inner)[1]
    # pytest adds its own modules to functions that assert, under names that no source can use.
    loaded = [name for name in loaded if name.isidentifier()]
    return tuple(dict.fromkeys(loaded)), tuple(dict.fromkeys(attributes))
