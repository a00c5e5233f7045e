"""The short path for large operands: an elementwise call like an earlier one is recorded unchecked.

What the checks decide follows from the operands' devices and dtypes, and the rest from their
layouts. So a new shape needs a new recipe, but no new checks. A call's `name` includes whatever
else decides its result, as a cast's dtype does.
"""

import math
from collections.abc import Callable, Sequence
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

Purpose: TypeAlias = Literal["result", "store", "epilogue"]
"""A result is for the user. The source of a store stays pending for it, whatever it holds. An
epilogue joins the kernel of a pending reduction, and so is recorded however small it is."""


Arrangement: TypeAlias = Callable[[Array], layout.Strides]
"""The result's strides from the first operand, for a call that does not lay it out as ufuncs do."""


class _Checked(NamedTuple):
    operation: Operation
    signature: Signature
    device: Device
    arrange: Arrangement | None


class _Known(NamedTuple):
    recipe: Recipe
    numbers: tuple[tuple[int, type], ...]
    """The position of each operand that is a Python number, and the type that it takes."""
    size: float
    """To compare with the small-array threshold, which only the CPU has."""


_checked: caches.Table[tuple[Any, ...], _Checked] = caches.Table(4096)
_known: caches.Table[tuple[Any, ...], _Known] = caches.Table(4096)


def _operand(x: Any) -> tuple[Any, Any]:
    """A view or a number, and its part of a key. What is neither has no part."""
    kind = type(x)
    if kind is Array or (kind is Scalar and values.resident(x) is None):
        view = x.graph_view or values.view_of(x)
        return view, view.form or view.classify()
    if kind is Scalar:
        return x.host_array, type(x.host_array)
    return x, kind if kind in NUMBERS else None


def _types(name: Any, operands: Sequence[Any]) -> tuple[Any, ...]:
    kinds = [(x.storage.device.engine, x.dtype) if type(x) is View else type(x) for x in operands]
    return name, *kinds


def learn(name: Any, args: Sequence[Any], result: View, arrange: Arrangement | None = None) -> None:
    """Remember a call, if its result is one node on its very operands."""
    node, (operands, kinds) = result.storage.node, zip(*map(_operand, args), strict=True)
    if node is None or None in kinds or type(node.operation) is not Operation:
        return
    for x, source in zip(operands, node.sources, strict=False):
        if type(x) is View:
            if type(source) is not Read or source.storage is not x.storage:
                return
        elif not isinstance(source, np.generic) or source.tobytes() != _bits(x, source.dtype):
            return
    if name == "power":
        if type(operands[1]) is View and node.signature[-1].kind == "i":
            return
        name = _power_of(operands[1])
    checked = _Checked(node.operation, node.signature, result.storage.device, arrange)
    _checked.keep(_types(name, operands), checked)


def _power_of(exponent: Any) -> tuple[str, Any]:
    """What `power` records depends on the value of its exponent."""
    return "power", None if type(exponent) is View else exponent


def _bits(number: Any, dtype: np.dtype[Any]) -> bytes | None:
    """As a recipe would convert the number, if it could."""
    try:
        bits: bytes = (dtype.type(number) if type(number) in PYTHON_NUMBERS else number).tobytes()
    except OverflowError:
        return None
    return bits


def _waits(purpose: Purpose, shape: layout.Shape, operands: Sequence[Any]) -> bool:
    """Whether a small result is better recorded than left to NumPy."""
    return purpose == "epilogue" or folds.awaits_rows(shape, operands)


def _new_recipe(
    checked: _Checked, purpose: Purpose, args: Sequence[Any], operands: Sequence[Any]
) -> _Known | None:
    operation, signature, device, arrange = checked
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
    numbers = [(n, signature[n].type) for n, x in enumerate(taken) if type(x) in PYTHON_NUMBERS]
    strides = arrange(args[0]) if arrange else None
    recipe = Recipe(operation, signature, taken, shape, device, strides)
    return _Known(recipe, tuple(numbers), size if device is CPU else math.inf)


def _by_numpy(name: Any, args: Sequence[Any], out: Array | None) -> Array | None:
    """For medium operands that are written at once, or whose size may not come again."""
    shown = medium.at_hand(name, *args)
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


def stored(name: Any, args: Sequence[Any], out: Array) -> bool:
    """Put the call's result in `out`, if a call like it is known and that takes it as it is."""
    memory = values.resident(out)
    if memory is not None and medium.holds(memory.size) and _by_numpy(name, args, out) is not None:
        return True
    result = recorded(name, args, "store")
    if result is None:
        return False
    source, target = values.view_of(result), values.view_of(out)
    fits = target.shape == source.shape and target.dtype == source.dtype and target.writable
    if fits and target.storage.device is source.storage.device:
        writes.store(target, source, disposable=True)
        return True
    return False


def recorded(name: Any, args: Sequence[Any], purpose: Purpose = "result") -> Array | None:
    """The call's result, if a call like it is known."""
    operands: list[Any] = []
    forms: tuple[Any, ...] = ()
    form: Any
    for x in args:
        # The commonest cases of `_operand` are inline.
        if type(x) is Array and (view := x.graph_view):
            x, form = view, view.form or view.classify()
        elif type(x) is float:
            form = float
        else:
            x, form = _operand(x)
            if form is None:
                return None
        operands.append(x)
        forms += (form,)
    if name == "power":
        name = _power_of(operands[1])
    known = _known.entries.get((name, forms))
    if known is None:
        checked = _checked.entries.get(_types(name, operands))
        if checked is None:
            return None
        if checked.device is CPU and (at_once := _by_numpy(name, args, None)) is not None:
            return at_once
        if (known := _new_recipe(checked, purpose, args, operands)) is None:
            return None
        _known.keep((name, forms), known)
    recipe, numbers, size = known
    if size < settings.small and not _waits(purpose, recipe.shape, operands):
        return None
    if not errstate.is_quiet():
        return None
    try:
        for position, kind in numbers:
            operands[position] = kind(operands[position])
    except OverflowError:
        return None
    view = recipe.record(operands)
    return core.showing(view if purpose == "store" else recording.release(view))
