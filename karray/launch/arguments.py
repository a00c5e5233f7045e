"""A kernel's arguments: nested tuples in which some leaves stand for parameters.

Every other leaf is a compile-time constant. The whole tree is the kernel's cache key.
"""

from dataclasses import dataclass, field
from typing import Any

from karray.lang import ir
from karray.lang.builder import current
from karray.lang.convert import from_stored, stored_dtypes
from karray.lang.memory import Pointer
from karray.lang.symbol import wrap
from karray.lang.trees import leaves, map_leaves


@dataclass(frozen=True, slots=True)
class Size:
    """An index fixed by the schedule. All sizes are equal, so that none is part of a key."""

    value: int = field(compare=False)


@dataclass(frozen=True, slots=True)
class IndexSlot:
    """An index that each run of the schedule supplies, at position `slot` of its bindings."""

    slot: int


@dataclass(frozen=True, slots=True)
class ScalarSlot:
    """A number supplied as its `stored_numbers`, from position `slot` on."""

    slot: int
    dtype: ir.DType


@dataclass(frozen=True, slots=True)
class BufferSlot:
    slot: int
    dtype: ir.DType
    writable: bool = False


def declare(tree: Any) -> Any:
    """Add the parameters to the kernel being traced; returns the tree that its code receives."""
    builder = current()
    declared: dict[IndexSlot | ScalarSlot | BufferSlot, Any] = {}

    def scalar(dtype: ir.DType) -> ir.Value:
        value = ir.Value(dtype)
        builder.kernel.parameters.append(value)
        return value

    def symbolic(leaf: Any) -> Any:
        match leaf:
            case Size():
                return wrap(scalar(builder.index_dtype))
            case IndexSlot() | ScalarSlot() | BufferSlot() if leaf in declared:
                pass
            case IndexSlot():
                declared[leaf] = wrap(scalar(builder.index_dtype))
            case ScalarSlot(_, dtype):
                declared[leaf] = from_stored(tuple(map(scalar, stored_dtypes(dtype))), dtype)
            case BufferSlot(_, dtype, writable):
                declared[leaf] = Pointer(dtype, "global", writable=writable)
                builder.kernel.parameters.append(declared[leaf].buffer)
            case _:
                return leaf
        return declared[leaf]

    return map_leaves(symbolic, tree)


def layout(tree: Any) -> tuple[list[int], list[int]]:
    """The sizes in a tree, and where each of its parameters stands in `bindings + sizes`."""
    positions: list[int] = []
    sizes: list[int] = []
    seen = set()
    for leaf in leaves(tree):
        if isinstance(leaf, Size):
            sizes.insert(0, leaf.value)
            positions.append(-len(sizes))
        elif isinstance(leaf, IndexSlot | ScalarSlot | BufferSlot) and leaf not in seen:
            seen.add(leaf)
            parts = len(stored_dtypes(leaf.dtype)) if isinstance(leaf, ScalarSlot) else 1
            positions += range(leaf.slot, leaf.slot + parts)
    return sizes, positions
