"""Text that names a request in any process, so that its kernel can be found without tracing.

Only what karray's own source defines has a description, which holds for one `fingerprint` of that
source. Anything else, such as a user's function, may change unseen and has to be traced.
"""

import dataclasses
import functools
import os
import sys
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from karray.backends import diskcache, sources
from karray.lang.ops.operation import Operation
from karray.lang.ops.table import OPERATIONS
from karray.launch.arguments import Size

_LITERALS = frozenset({type(None), type(...), bool, int, str, bytes})
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# File systems round their times, and some of the package was read before the time was taken.
_SETTLED_NS = 2 * 10**9


class _Foreign(Exception):
    """A value that karray's source does not determine."""


def describe(value: Any) -> str | None:
    """Equal descriptions mean equal values under the same karray, NumPy and Python."""
    try:
        return _text(value)
    except (_Foreign, RecursionError):
        return None


def still_hold() -> bool:
    """Whether the source is as it was. Tracing imports and parses it on first need."""
    return _present_fingerprint() == fingerprint()


def _present_fingerprint() -> str | None:
    try:
        files = sources.as_imported(_PACKAGE, _SETTLED_NS)
        stamps = b"".join(_stamp(path, status) for path, status in files.items())
    except OSError:
        return None
    return diskcache.digest_of(f"{np.__version__} {sys.version}".encode() + stamps).hex()


fingerprint = functools.cache(_present_fingerprint)
"""Of karray's source, NumPy and Python. None if the source may not be what was imported."""


def _stamp(path: str, status: os.stat_result) -> bytes:
    """An image, such as a SquashFS, may give every release's files the same whole second."""
    stamp = b"%a %d %d %d " % (path, status.st_ctime_ns, status.st_mtime_ns, status.st_size)
    return stamp if status.st_ctime_ns % 10**9 else stamp + sources.contents(path)


def _own(module: str) -> str:
    if not module.startswith("karray."):
        raise _Foreign
    return module


def _text(value: Any) -> str:
    kind = type(value)
    if kind in _LITERALS:
        return repr(value)
    if kind is float:
        # Every NaN has the same `repr`.
        return f"float {_text(np.float64(value))}"
    if kind is Size:
        return "size"
    if isinstance(value, np.dtype):
        return value.char if value.kind in "biufc" and value.isnative else repr(value)
    if isinstance(value, np.number | np.bool_):
        return f"{value.dtype.char}:{value.tobytes().hex()}"
    if isinstance(value, Operation) and OPERATIONS.get(value.name) is value:
        return f"<{value.name}>"
    if kind is tuple:
        name, parts = "", value
    elif kind is slice:
        # From Python 3.14 on, these are among the constants of code.
        name, parts = "slice", (value.start, value.stop, value.step)
    elif kind is FunctionType:
        name, parts = _own(value.__globals__.get("__name__", "")), _function_parts(value)
    else:
        name, parts = f"{_own(kind.__module__)}.{kind.__qualname__}", _fields(value)
    return f"{name}({','.join(map(_text, parts))})"


def _function_parts(function: FunctionType) -> tuple[Any, ...]:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    keywords = tuple((function.__kwdefaults__ or {}).items())
    return _code_parts(function.__code__), function.__defaults__, keywords, *captured


def _code_parts(code: CodeType) -> tuple[Any, ...]:
    """Enough to tell apart the lambdas of one line."""
    constants = [_code_parts(x) if type(x) is CodeType else x for x in code.co_consts]
    return code.co_qualname, code.co_firstlineno, code.co_code, code.co_names, *constants


def _fields(value: Any) -> Any:
    if isinstance(value, tuple):
        return value
    if isinstance(value, Operation):
        return value.meaning()
    # One that is compared by identity has state besides its fields' values.
    if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    raise _Foreign
