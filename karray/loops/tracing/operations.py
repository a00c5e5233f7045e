"""What operators, subscripts and attributes mean for each kind of traced value."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base.handles import PYTHON_NUMBERS
from karray.lang.errors import KernelError
from karray.lang.frontend import expressions, python_types
from karray.lang.values import control, watch
from karray.lang.values.narrowing import bounded, bounds_of, is_within
from karray.lang.values.symbol import is_python, types_of
from karray.loops.computing import (
    arrays,
    composed,
    creation,
    elementwise,
    reductions,
    scalars,
    subscripts,
)
from karray.loops.computing.arrays import Array, Listed
from karray.loops.computing.machine import natively
from karray.loops.tracing import effects, sequences
from karray.loops.tracing.inputs import Outside
from karray.loops.tracing.lists import NumberList
from karray.loops.tracing.sequences import Character, Indexed

_LARGEST_EXPONENT = 4096


class Method:
    """A bound method of an array, a number or a list. It cannot be assigned to a name."""

    def __init__(self, function: Callable[..., Any], *bound: Any) -> None:
        self.call = functools.partial(function, *bound)


def on_numbers(function: Callable[..., Any], *numbers: Any, promotes: bool = False) -> Any:
    """Call one of karray's functions, in a branch for each type that the numbers may have."""
    return python_types.by_actual_type(natively(function), *numbers, promotes=promotes)


def _is_a(x: Any, kind: type) -> bool:
    return type(x) is Outside and type(x.value) is kind


def _is_text(x: Any) -> bool:
    return type(x) in (str, Character) or _is_a(x, str)


def _code_of(x: Any) -> Any:
    """A character's code. A longer string gets -1, so that it equals no character."""
    if type(x) is Outside:
        x = x.as_character() if len(x.value) == 1 else x.constant()
    return x.branches[0] if type(x) is Character else ord(x) if len(x) == 1 else -1


def _compare_texts(name: str, *texts: Any) -> Any:
    if Character in map(type, texts) or all(
        type(x) is Outside and len(x.value) == 1 for x in texts
    ):
        return operate(name, *map(_code_of, texts))
    return getattr(operator, name)(*(x if type(x) is str else x.constant() for x in texts))


def _contains(item: Any, container: Any) -> Any:
    """Trace `in`. Python tests identity before equality, which matters only for NaN."""
    items = tuple(container) if type(container) is str and _is_text(item) else None
    if items is not None and type(item) is not Character:
        item = item.as_character() if type(item) is Outside else None
    items = sequences.unrolled(container) if items is None else items
    if items is None or item is None or isinstance(item, Array):
        raise KernelError("it uses `in` on something else than a short tuple, list or string")
    if control.is_number(item):
        watch.notice(operate("ne", item, item), "it looks for NaN in a container")
    found = False
    for each in items:
        found = operate("or_", found, expressions.python_bool(operate("eq", item, each)))
    return found


def _is(a: Any, b: Any) -> bool:
    if a is not None and b is not None:
        raise KernelError("it uses `is` on something else than None")
    return a is b


def operate(name: str, *operands: Any) -> Any:
    """Apply the function of the `operator` module with this name, or `in` or `not in`."""
    in_place = name[0] == "i" and name not in ("in", "invert", "is_", "is_not")
    plain = {"iand": "and_", "ior": "or_"}.get(name, name[1:]) if in_place else name
    if all(type(x) in PYTHON_NUMBERS for x in operands) and plain in scalars.UFUNCS:
        if plain in ("pow", "lshift") and abs(operands[1]) > _LARGEST_EXPONENT:
            raise KernelError(watch.OVERFLOW)
        return getattr(operator, plain)(*operands)
    if all(map(control.is_number, operands)) and plain in scalars.UFUNCS:
        return on_numbers(functools.partial(scalars.operate, plain), *operands, promotes=True)
    if name in ("is_", "is_not"):
        return _is(*operands) == (name == "is_")
    if name in ("in", "not in"):
        return (
            _contains(*operands) if name == "in" else expressions.logical_not(_contains(*operands))
        )
    if name in ("eq", "ne") and all(map(_is_text, operands)):
        return _compare_texts(name, *operands)
    if not any(isinstance(x, Array) for x in operands) or name == "imatmul":
        raise KernelError(f"it applies `{name}` to {' and '.join(map(describe, operands))}")
    with watch.suspended():
        if name == "matmul":
            return reductions.matmul(*operands)
        if in_place and isinstance(operands[0], Array):
            target = arrays.in_memory(operands[0])
            return elementwise.deliver(elementwise.operate(plain, target, operands[1]), target)
        return elementwise.operate(plain, *operands)


def describe(value: Any) -> str:
    if type(value) in (Outside, NumberList):
        return repr(value)
    return "a number" if control.is_number(value) else f"a {type(value).__name__.lower()}"


def _is_constant(key: Any) -> bool:
    parts = (key.start, key.stop, key.step) if type(key) is slice else (key,)
    return all(part is None or type(part) is int for part in parts)


def _constant_key(key: Any) -> Any:
    key = key.constant() if _is_a(key, str) else key
    if type(key) not in (str, int):
        raise KernelError("it looks up a key that is not a constant in a dict")
    return key


def get_item(container: Any, key: Any) -> Any:
    if isinstance(container, Array):
        return natively(subscripts.get)(container, key)
    if _is_a(container, dict):
        return container.follow("item", _constant_key(key))
    if _is_a(container, list) and type(key) is int:
        return container.follow("item", key)
    if type(container) is NumberList:
        return container.item(key)
    if type(container) is Outside and control.is_number(key):
        container.before_indexing()
    if (items := sequences.known_items(container)) is not None:
        if not _is_constant(key):
            return expressions.item(items, natively(scalars.as_index)(key))
        is_list = type(key) is slice and type(container) is not tuple
        return Listed(*items[key]) if is_list else items[key]
    if (sequence := sequences.indexed(container)).is_iterator:
        raise KernelError("it indexes an iterator")
    return sequence.item(natively(subscripts.checked_index)(key, sequence.length))


def set_item(container: Any, key: Any, value: Any) -> None:
    if _is_a(container, dict):
        effects.assign(container, "item", _constant_key(key), value)
    elif isinstance(container, Array):
        natively(subscripts.put)(container, key, value)
    elif type(container) is NumberList:
        container.store(key, arrays.settled(value))
    else:
        if _is_a(container, list):
            container.prefer_in_place()
        raise KernelError(f"it stores into {describe(container)}")


@natively
def as_extent(n: Any) -> Any:
    """`n` with the known bounds of an extent.

    The bounds go on a masked copy, since they would hold on every path and `n` may be one of the
    program's own numbers.
    """
    if is_within(bounds_of(n), sequences.EXTENTS):
        return n
    return bounded(n & (sequences.EXTENTS[1] - 1), sequences.EXTENTS)


def length_of(value: Any) -> Any:
    if isinstance(value, Array):
        return as_extent(value.shape[0])
    if type(value) is NumberList:
        return value.length()
    if (items := sequences.known_items(value)) is not None:
        return len(items)
    if (sequence := sequences.indexed(value)).is_iterator:
        raise KernelError("it takes the length of an iterator")
    return sequence.length


@natively
def unpacked(value: Any, count: int) -> tuple[Any, ...]:
    if (items := sequences.unrolled(value)) is None:
        is_list = type(value) is NumberList
        sequence = Indexed(value.length(), value.item) if is_list else sequences.indexed(value)
        watch.notice(sequence.length != count, "it unpacks another number of values")
        items = tuple(map(sequence.item, range(count)))
    if len(items) != count:
        raise KernelError("it unpacks another number of values")
    return items


def _fill(x: Array, value: Any) -> None:
    subscripts.put(x, slice(None), scalars.converted(value, x.dtype))


_ARRAY_METHODS: dict[str, Callable[..., Any]] = {
    **reductions.METHODS,
    **composed.METHODS,
    **{f.__name__: f for f in (creation.ravel, creation.flatten, creation.reshape)},
    "copy": lambda x: arrays.copied(x, keeps_order=False),
    "astype": lambda x, dtype: arrays.copied(elementwise.as_type(x, creation.dtype_of(dtype))),
    "transpose": creation.transposed,
    "fill": _fill,
}
_ARRAY_ATTRIBUTES: dict[str, Callable[[Array], Any]] = {
    "shape": lambda x: tuple(map(as_extent, x.shape)),
    "size": lambda x: as_extent(arrays.size_of(x.shape)),
    "ndim": lambda x: x.rank,
    "dtype": lambda x: x.dtype,
    "T": creation.transposed,
}


def _of_number(name: str, x: Any) -> Any:
    if types_of(x) in ((bool,), (np.bool_,)) or (name == "item" and is_python(x)):
        raise KernelError(f"it takes {name} of this number")
    if name == "item":
        return python_types.as_python(x)
    return x.conjugate() if name == "conjugate" else getattr(x, name)


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is NumberList and name == "append":
        return Method(owner.append)
    if _is_a(owner, list) and name == "append":
        return Method(effects.append, owner)
    if type(owner) is Outside:
        if owner.name and owner.name.startswith("numpy.") and name == "outer":
            return Method(
                natively(reductions.outer), getattr(np, owner.name.removeprefix("numpy."))
            )
        return owner.follow("attribute", name)
    if isinstance(owner, Array) and name in _ARRAY_ATTRIBUTES:
        return natively(_ARRAY_ATTRIBUTES[name])(owner)
    if isinstance(owner, Array) and name in _ARRAY_METHODS:
        return Method(natively(_ARRAY_METHODS[name]), owner)
    if control.is_number(owner) and name in ("real", "imag"):
        return on_numbers(functools.partial(_of_number, name), owner)
    if control.is_number(owner) and name in ("conjugate", "item"):
        return Method(on_numbers, functools.partial(_of_number, name), owner)
    raise KernelError(f"it takes {name} of {describe(owner)}")
