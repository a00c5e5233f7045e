"""The short path for large operands: a ufunc call like an earlier one is recorded unchecked.

All that the checks decide follows from the operands' devices, dtypes and layouts.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray.api import values
from karray.api.arrays import NUMBERS, PYTHON_NUMBERS, Array, Scalar
from karray.dispatch import graph
from karray.dispatch.storage import Read, View
from karray.launch.device import CPU
from karray.settings import settings

_RECIPES_KEPT = 4096


class _Known(NamedTuple):
    recipe: graph.Recipe
    conversions: list[tuple[int, Any]]
    """The position of each Python number, and the type that it takes."""
    size: float
    """To compare with the small-array threshold, which only the CPU has."""


_known: dict[tuple[Any, ...], _Known] = {}


def _described(name: str, args: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """The call's key, and its operands as views and numbers. An empty key is never known."""
    key: tuple[Any, ...] = (name,)
    operands = []
    for x in args:
        kind = type(x)
        if kind is Array or (kind is Scalar and values.resident(x) is None):
            x = x._view or values.view_of(x)
            key += x.storage.device._engine, x.dtype, x.shape, x.strides
        elif kind is Scalar:
            x = x._np
            key += (type(x),)
        elif kind in NUMBERS:
            key += (kind,)
        else:
            return (), []
        operands.append(x)
    return key, operands


def learn(name: str, args: Sequence[Any], result: View) -> None:
    """Remember a call that had no options, if its result is one node on its very operands."""
    (key, operands), node = _described(name, args), result.storage.node
    # What a power records depends on its exponent's value.
    if not key or node is None or name == "power" or not result.shape:
        return
    for x, source in zip(operands, node.sources, strict=True):
        if (source.storage if type(source) is Read else None) is not getattr(x, "storage", None):
            return
    if len(_known) >= _RECIPES_KEPT:
        _known.clear()
    numbers = [n for n, x in enumerate(operands) if type(x) in PYTHON_NUMBERS]
    size = result.size if result.storage.device is CPU else math.inf
    _known[key] = _Known(graph.Recipe(result), [(n, node.signature[n].type) for n in numbers], size)


def recorded(name: str, args: Sequence[Any]) -> View | None:
    """The call's pending result, if a call like it is known."""
    key, operands = _described(name, args)
    known = _known.get(key)
    if known is None:
        return None
    recipe, conversions, size = known
    if size < settings.small or not values.errors_are_quiet():
        return None
    try:
        for position, convert in conversions:
            operands[position] = convert(operands[position])
    except OverflowError:
        return None
    return recipe.record(operands)
