"""Floating-point errors that a program wants raised, by `errstate` or by a warnings filter.

Kernels report none. So NumPy computes such a call, unless its result shows that there is no error.
"""

import contextvars
import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from karray import caches
from karray.api.base import values
from karray.api.host import medium
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph.storage import View
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import CPU, Device

WANTED = "the program asks for floating-point errors, which kernels do not detect"

_WORDS = {"divide": "divide by zero", "over": "overflow", "under": "underflow"}
_WORDS |= {"invalid": "invalid value"}
_PLACES = (*OPERATIONS, "cast", "reduce", "accumulate", "reduceat", "at", "dot", "matmul", "vecdot")


def _numpys_state() -> contextvars.ContextVar[Any]:
    np.seterr(all="ignore")
    (variable,) = contextvars.copy_context()
    return variable


# Looking whether it has changed is twenty times as quick as `geterr`.
_state = contextvars.Context().run(_numpys_state)
# From Python 3.14 on, a context may have filters of its own.
_filters: Callable[[], Any] = getattr(
    warnings, "_get_filters", functools.partial(getattr, warnings, "filters")
)
_latest: tuple[Any, list[Any], frozenset[str]] = None, [], frozenset()


def _may_raise(text: str, filters: tuple[Any, ...]) -> bool:
    """Whether a `RuntimeWarning` with this text is an error in some module, at some line."""
    for action, message, category, module, line in filters:
        if issubclass(RuntimeWarning, category) and (message is None or message.match(text)):
            if action == "error":
                return True
            if module is None and not line:
                break
    return False


@caches.memoized(64)
def _raised_under(state: Any, filters: tuple[Any, ...]) -> frozenset[str]:
    modes = np.geterr()
    raised = {kind for kind, mode in modes.items() if mode not in ("ignore", "warn", "print")}
    if any(action == "error" for action, *_ in filters):
        warned = [kind for kind, mode in modes.items() if mode == "warn"]
        for kind, place in itertools.product(warned, _PLACES):
            if kind not in raised and _may_raise(f"{_WORDS[kind]} encountered in {place}", filters):
                raised.add(kind)
    return frozenset(raised)


def _raised() -> frozenset[str]:
    """The kinds of error, as `errstate` names them, that must reach the program."""
    global _latest
    state, filters, (known_state, known_filters, kinds) = _state.get(), _filters(), _latest
    if state is not known_state or filters != known_filters:
        filters = list(filters)
        _latest = state, filters, (kinds := _raised_under(state, tuple(filters)))
    return kinds


def is_quiet() -> bool:
    return not _raised()


def require_quiet() -> None:
    if _raised():
        raise values.NoKernel(WANTED)


def require_checkable(device: Device, size: int) -> None:
    """Before work whose result `require_finite` will see. An underflow leaves no trace there."""
    if (kinds := _raised()) and ("under" in kinds or (device is CPU and medium.holds(size))):
        raise values.NoKernel(WANTED)


def require_finite(result: View, operands: Sequence[Any] = ()) -> View:
    """An overflow, a division by zero or an invalid operation leaves an infinity or a NaN.

    It is no error if one comes from the `operands` of an elementwise operation on real numbers.
    """
    if not (_raised() and result.dtype.kind in "fc"):
        return result
    # Left pending, it would be computed again for the check of each later step.
    evaluate(result.storage)
    x = values.from_view(result)
    if not np.isfinite(x).all():
        nans, infinities = np.isnan(x), np.isinf(x)
        for operand in operands if result.dtype.kind == "f" else ():
            if type(operand) is not int and np.result_type(operand).kind == "f":
                nans, infinities = nans & ~np.isnan(operand), infinities & np.isfinite(operand)
        if (nans | infinities).any():
            raise values.NoKernel(WANTED)
    return result
