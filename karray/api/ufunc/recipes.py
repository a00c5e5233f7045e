"""The short path for large operands: a ufunc call like an earlier one is recorded unchecked.

What the checks decide follows from the operands' devices and dtypes, and the rest from their
layouts. So a new shape needs a new recipe, but no new checks.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from karray import caches
from karray.api.base import core, values
from karray.api.base.arrays import NUMBERS, PYTHON_NUMBERS, Array, Scalar
from karray.api.host import errstate, medium
from karray.dispatch import recording
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import Read, View
from karray.dispatch.memory import writes
from karray.dispatch.recording import folds
from karray.dispatch.recording.recipe import Recipe
from karray.lang.ops.operation import Operation, Signature
from karray.launch.device import CPU, Device
from karray.settings import settings

_ABSENT: Any = ...

Purpose: TypeAlias = Literal["result", "store", "epilogue"]
"""A result is for the user. The source of a store stays pending for it, whatever it holds. An
epilogue joins the kernel of a pending reduction, and so is recorded however small it is."""


class _Checked(NamedTuple):
    operation: Operation
    signature: Signature
    device: Device


_checked: caches.Table[tuple[Any, ...], _Checked] = caches.Table(4096)
_known: caches.Table[tuple[Any, ...], tuple[Recipe, Any, Any, float]] = caches.Table(4096)
"""A recipe, the type that each operand takes if it is a Python number, and the size to compare
with the small-array threshold, which only the CPU has."""


def _operand(x: Any) -> tuple[Any, Any]:
    """A view or a number, and its part of a key. What is neither has no part."""
    kind = type(x)
    if kind is Array or (kind is Scalar and values.resident(x) is None):
        view = x.graph_view or values.view_of(x)
        return view, view.form or view.classify()
    if kind is Scalar:
        return x.host_array, type(x.host_array)
    return x, kind if kind in NUMBERS or x is _ABSENT else None


def _types(name: Any, x: Any, y: Any = _ABSENT) -> tuple[Any, ...]:
    return (
        name,
        (x.storage.device.engine, x.dtype) if type(x) is View else type(x),
        (y.storage.device.engine, y.dtype) if type(y) is View else type(y),
    )


def learn(name: str, args: Sequence[Any], result: View) -> None:
    """Remember a call that had no options, if its result is one node on its very operands."""
    node, (operands, kinds) = result.storage.node, zip(*map(_operand, args), strict=True)
    if node is None or None in kinds or type(node.operation) is not Operation:
        return
    for x, source in zip(operands, node.sources, strict=False):
        if type(x) is View:
            if type(source) is not Read or source.storage is not x.storage:
                return
        elif not isinstance(source, np.generic) or source.tobytes() != _bits(x, source.dtype):
            return
    checked = _Checked(node.operation, node.signature, result.storage.device)
    if name != "power":
        _checked.keep(_types(name, *operands), checked)
    elif type(operands[1]) is not View:
        _checked.keep(_types((name, operands[1]), *operands), checked)
    elif node.signature[-1].kind != "i":
        _checked.keep(_types((name, None), *operands), checked)


def _bits(number: Any, dtype: np.dtype[Any]) -> bytes:
    bits: bytes = (dtype.type(number) if type(number) in PYTHON_NUMBERS else number).tobytes()
    return bits


def _waits(purpose: Purpose, shape: layout.Shape, operands: Sequence[Any]) -> bool:
    """Whether a small result is better recorded than left to NumPy."""
    return purpose == "epilogue" or folds.awaits_rows(shape, operands)


def _new_recipe(
    checked: _Checked, purpose: Purpose, *operands: Any
) -> tuple[Recipe, Any, Any, float] | None:
    operation, signature, device = checked
    try:
        shape = layout.broadcast_shapes(*[x.shape for x in operands if type(x) is View])
    except ValueError:
        return None
    size = math.prod(shape)
    fits = 0 < size * signature[-1].itemsize <= recording.MOST_PENDING_BYTES
    if not (shape and fits):
        return None
    if values.is_small(device, size) and not _waits(purpose, shape, operands):
        return None
    taken = operands[: len(signature) - 1]
    first, second, *_ = [
        *(signature[n].type if type(x) in PYTHON_NUMBERS else None for n, x in enumerate(taken)),
        None,
    ]
    recipe = Recipe(operation, signature, taken, shape, device)
    return recipe, first, second, size if device is CPU else math.inf


def _by_numpy(name: Any, a: Any, b: Any, out: Array | None) -> Array | None:
    """For medium operands that are written at once, or whose size may not come again."""
    shown = medium.at_hand(name, a) if b is _ABSENT else medium.at_hand(name, a, b)
    if shown is None:
        return None
    if out is None:
        try:
            size = math.prod(layout.broadcast_shapes(*[getattr(x, "shape", ()) for x in shown]))
        except ValueError:
            return None
        if not (medium.holds(size) and medium.is_passing(size)):
            return None
    return medium.computed(name, shown, out)


def stored(name: Any, out: Array, a: Any, b: Any = _ABSENT) -> bool:
    """Put the call's result in `out`, if a call like it is known and that takes it as it is."""
    memory = values.resident(out)
    if memory is not None and medium.holds(memory.size) and _by_numpy(name, a, b, out) is not None:
        return True
    result = recorded(name, a, b, "store")
    if result is None:
        return False
    source, target = values.view_of(result), values.view_of(out)
    fits = target.shape == source.shape and target.dtype == source.dtype and target.writable
    if fits and target.storage.device is source.storage.device:
        writes.store(target, source, disposable=True)
        return True
    return False


def recorded(name: Any, a: Any, b: Any = _ABSENT, purpose: Purpose = "result") -> Array | None:
    """The call's result, if a call like it is known."""
    # The commonest cases of `_operand` are inline.
    y: Any
    if type(a) is Array and (x := a.graph_view):
        first = x.form or x.classify()
    else:
        x, first = _operand(a)
    if type(b) is Array and (y := b.graph_view):
        second: Any = y.form or y.classify()
    elif type(b) is float:
        y, second = b, float
    else:
        y, second = _operand(b)
    if name == "power" and second:
        # What it records depends on the value of its exponent.
        name = name, None if type(y) is View else y
    known = _known.entries.get((name, first, second))
    if known is None:
        checked = _checked.entries.get(_types(name, x, y)) if first and second else None
        if checked is None:
            return None
        if checked.device is CPU and (at_once := _by_numpy(name, a, b, None)) is not None:
            return at_once
        if (known := _new_recipe(checked, purpose, x, y)) is None:
            return None
        _known.keep((name, first, second), known)
    recipe, convert_first, convert_second, size = known
    if size < settings.small and not _waits(purpose, recipe.shape, (x, y)):
        return None
    if not errstate.is_quiet():
        return None
    try:
        x, y = convert_first(x) if convert_first else x, convert_second(y) if convert_second else y
    except OverflowError:
        return None
    view = recipe.record((x, y))
    return core.showing(view if purpose == "store" else recording.release(view))
