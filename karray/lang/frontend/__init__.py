"""Traces Python functions: `frame` walks their control flow, and `calls` follows their calls."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import ParamSpec, TypeVar, cast

from karray.lang.frontend.calls import callee, trace

__all__ = ["callee", "function"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


def function(definition: Callable[_P, _R]) -> Callable[_P, _R]:
    """Mark a function of karray's whose `if`, `for` and `while` may depend on kernel values."""

    @functools.wraps(definition)
    def traced(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return cast(_R, trace(cast(FunctionType, definition), *args, **kwargs))

    return traced
