"""Code objects, which the runner may have rewritten."""

from types import CodeType

REWRITTEN = "rewritten by karray"
"""The start of a last constant, a tuple that goes on with the code's `versions_of`."""


def versions_of(code: CodeType) -> tuple[CodeType, CodeType] | None:
    """If the runner has rewritten this code: as it was written, and as it is for a callback."""
    last = code.co_consts[-1] if code.co_consts else None
    is_marked = type(last) is tuple and len(last) == 3 and type(last[1]) is CodeType
    return last[1:] if is_marked and last[0] == REWRITTEN else None  # type: ignore[index]


def as_written(code: CodeType) -> CodeType:
    return versions[0] if (versions := versions_of(code)) else code


def inner_codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
