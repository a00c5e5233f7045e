"""Turns the short lists among a call's operands into arrays, so that the call cache can serve it.

A long list is left to the general function, whose fixed cost is small beside that of converting it.
"""

from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles
from karray.api.base.handles import NUMBERS
from karray.launch.device import CPU
from karray.settings import settings

_asarray = np.asarray


def is_list(x: Any) -> bool:
    return type(x) is list or type(x) is tuple


def _as_array(items: Any) -> Any:
    """NumPy's array for a list that starts with a number and is short, or else None."""
    first, size = items, 1.0
    for _ in range(3):
        if is_list(first) and first:
            first, size = first[0], size * len(first)
    if type(first) not in NUMBERS or size >= min(settings.small, settings.small_when_hot):
        return None
    if (a := native.array_of_numbers(items)) is None:
        a = _asarray(items)
    return a if native.has_plain_dtype(a) else None


def _has_lists_for_cpu(args: tuple[Any, ...], count: Any) -> bool:
    has_lists = has_ours = False
    for position in range(count):
        if handles.is_array(x := args[position]):
            has_ours = True
            if native.host_array_of(x) is None and handles.view_of(x).storage.device is not CPU:
                return False
        elif is_list(x):
            has_lists = True
        elif not (type(x) in NUMBERS or native.has_plain_dtype(x)):
            return False
    return has_lists and (has_ours or handles.default_device() is CPU)


def converted(args: tuple[Any, ...], count: Any) -> tuple[Any, ...] | None:
    """The arguments with arrays for the lists among the first `count`, or None."""
    if not _has_lists_for_cpu(args, count):
        return None
    made = args
    for position in range(count):
        if is_list(args[position]):
            if (a := _as_array(args[position])) is None:
                return None
            made = native.replaced(made, position, handles.wrap(a), made is not args)
    return made
