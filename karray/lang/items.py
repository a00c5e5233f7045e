"""Where a work-item stands in its launch. All of these are inlined, in the launch's index type."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.lang.builder import current
from karray.lang.convert import cast
from karray.lang.symbol import Symbol, primitive, wrap


def index() -> tuple[Any, ...]:
    """This item's position, one entry for each axis of the launch."""
    return current().position


def group_index() -> tuple[Any, ...]:
    """This item's workgroup, one entry for each axis of the launch."""
    return current().group_position


def hardware(query: str, axis: int) -> Any:
    """`group_id`, `group_count`, `local_id` or `local_size` along hardware axis 0, 1 or 2."""
    builder = current()
    static = builder.kernel.workgroup
    if static is not None and query == "local_size":
        return static[axis]
    if static is not None and query == "local_id" and static[axis] == 1:
        return 0
    return wrap(builder.emit(query, builder.index_dtype, detail=axis))


def local_linear_index() -> Any:
    """This item's rank within its workgroup, with the last axis fastest."""
    x, y, z = (hardware("local_id", axis) for axis in range(3))
    return as_index(x + hardware("local_size", 0) * (y + hardware("local_size", 1) * z))


def group_size() -> Any:
    """The number of items in the workgroup; a Python int if the size is static."""
    return math.prod(hardware("local_size", axis) for axis in range(3))


def as_index(value: Any) -> Symbol:
    return cast(value, current().index_dtype)


def unravel(linear: Any, shape: Sequence[Any]) -> tuple[Any, ...]:
    """The C-order position of a non-negative index. The first extent is never read."""
    # Unsigned division needs no fix-up, and is the faster one on every device.
    unsigned = np.dtype(f"u{current().index_dtype.itemsize}")
    position = []
    for extent in reversed(shape[1:]):
        if isinstance(extent, int) and extent == 1:
            position.append(0)
            continue
        quotient = as_index(primitive("div", cast(linear, unsigned), cast(extent, unsigned)))
        position.append(linear - quotient * extent)
        linear = quotient
    return (linear, *reversed(position)) if shape else ()
