"""Where a work-item stands in its launch. All of these are inlined, in the launch's index type."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.lang.errors import KernelError
from karray.lang.ir.builder import Groups, current
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import primitive, wrap


class NeedsGroups(Exception):
    """A kernel asks where its workgroup lies, so the launch must give workgroups a shape."""


def _groups() -> Groups:
    if (groups := current().groups) is None:
        raise NeedsGroups
    return groups


def _typed(indices: tuple[Any, ...], dtype: Any) -> tuple[Any, ...]:
    if dtype is not None and np.dtype(dtype).kind not in "iu":
        raise KernelError(f"an index has an integer type, not {np.dtype(dtype)}")
    wanted = current().index_dtype if dtype is None else np.dtype(dtype)
    typed = tuple(cast(each, wanted) for each in indices)
    if wanted.itemsize >= 4:  # Narrower ones wrap in launches of ordinary sizes.
        current().non_negative.update(each.parts[0] for each in typed)
    return typed


def index(dtype: Any = None) -> tuple[Any, ...]:
    """This item's position, one entry for each axis of the launch."""
    builder = current()
    if builder.groups is None or dtype is None:
        return _typed(builder.position, dtype)
    number, within, shape = (_typed(each, dtype) for each in builder.groups)
    return tuple(g * n + i for g, n, i in zip(number, shape, within, strict=True))


def group_index(dtype: Any = None) -> tuple[Any, ...]:
    """This item's workgroup, one entry for each axis of the launch."""
    return _typed(_groups().number, dtype)


def local_index(dtype: Any = None) -> tuple[Any, ...]:
    """This item's position in its workgroup, one entry for each axis of the launch."""
    return _typed(_groups().within, dtype)


def group_shape() -> tuple[Any, ...]:
    """The workgroup's extent along each axis of the launch; Python ints if it is static."""
    return _groups().shape


def hardware(query: str, axis: int) -> Any:
    """`group_id`, `group_count`, `local_id` or `local_size` along hardware axis 0, 1 or 2."""
    builder = current()
    static = builder.kernel.workgroup
    if static is not None and query == "local_size":
        return static[axis]
    if static is not None and query == "local_id" and static[axis] == 1:
        return 0
    return wrap(builder.emit(query, builder.index_dtype, detail=axis))


def local_linear_index(dtype: Any = None) -> Any:
    """This item's rank within its workgroup, with the last axis fastest."""
    x, y, z = (hardware("local_id", axis) for axis in range(3))
    linear = x + hardware("local_size", 0) * (y + hardware("local_size", 1) * z)
    return _typed((linear,), dtype)[0]


def group_size() -> Any:
    """The number of items in the workgroup; a Python int if the size is static."""
    return math.prod(hardware("local_size", axis) for axis in range(3))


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
