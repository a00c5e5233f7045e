"""Arithmetic on shapes and strides. Strides and offsets count elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from karray import caches
from karray.kernels.common.axes import Axis, are_in_c_order, memory_order, merge

Shape: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]

_MOST_AXES = 64


def check_rank(rank: int, error: type[Exception] = ValueError) -> None:
    if rank > _MOST_AXES:
        raise error(
            f"an array has at most {_MOST_AXES} dimensions, but the result would have {rank}"
        )


def size_of(shape: Shape) -> int:
    size = 1
    for extent in shape:
        size *= extent
    return size


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """Gapless strides, given the axes' `order` from slowest to fastest (C order by default)."""
    strides = [0] * len(shape)
    step = 1
    for place in range(len(shape) - 1, -1, -1):
        axis = place if order is None else order[place]
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def strides_like(shape: Shape, models: Sequence[Strides]) -> Strides:
    """The strides that NumPy's `order="K"` gives a result whose operands' strides are `models`."""
    if len(shape) < 2:
        return (1,) * len(shape)
    return dense_strides(
        shape, None if are_in_c_order(shape, models) else memory_order(shape, models)
    )


def broadcast_shapes(*shapes: Shape) -> Shape:
    """Like NumPy's function, but for all 64 axes that an array may have. NumPy's stops at 32."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    common = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(common) - len(shape)):
            if common[axis] == 1:
                common[axis] = extent
            elif extent not in (1, common[axis]):
                shown = " and ".join(map(str, dict.fromkeys(shapes)))
                raise ValueError(f"shape mismatch: {shown} cannot be broadcast to a single shape")
    return tuple(common)


def broadcast_strides(shape: Shape, strides: Strides, target: Shape) -> Strides:
    """The strides of a view that is broadcast to `target`.

    Every axis of length 1 gets stride 0, so that equal access patterns compare equal.
    """
    for extent in shape:
        if extent == 1:
            strides = tuple([s if n != 1 else 0 for n, s in zip(shape, strides, strict=True)])
            break
    return strides if len(target) == len(shape) else (0,) * (len(target) - len(shape)) + strides


def dot(position: Sequence[int], strides: Strides) -> int:
    """The offset of the element at `position`."""
    return sum(map(operator.mul, position, strides))


def reach(shape: Shape, strides: Strides, offset: int) -> tuple[int, int]:
    """The lowest offset that a non-empty view touches, and one past the highest."""
    spans = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return offset + sum(s for s in spans if s < 0), offset + sum(s for s in spans if s > 0) + 1


@caches.memoized(1024)
def is_contiguous(shape: Shape, strides: Strides) -> bool:
    dense = dense_strides(shape)
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True)
    )


@caches.memoized(1024)
def is_one_to_one(shape: Shape, strides: Strides) -> bool:
    """Whether every element certainly has an address of its own. False may mean unknown."""
    covered = 1
    for stride, n in sorted((abs(s), n) for n, s in zip(shape, strides, strict=True) if n > 1):
        if stride < covered:
            return 0 in shape
        covered += stride * (n - 1)
    return True


def lie_apart(
    shape: Shape, strides: Strides, size: Any, others: Strides, other_size: Any, distance: Any
) -> bool:
    """Whether one of two views ends before the other starts. Arguments are as for `may_overlap`."""
    ahead, behind = distance - size, -distance - other_size
    for axis in range(len(shape)):
        steps = shape[axis]
        if steps > 1:
            span, other = strides[axis], others[axis]
            span, other = span * (steps - 1) * size, other * (steps - 1) * other_size
            ahead -= max(span, 0) - min(other, 0)
            behind -= max(other, 0) - min(span, 0)
    return bool(ahead >= 0 or behind >= 0)


@caches.memoized(1024)
def may_overlap(
    shape: Shape, strides: Strides, size: int, others: Strides, other_size: int, distance: int
) -> bool:
    """Whether two views of the same shape may share any memory.

    `size` and `other_size` are their item sizes, and the second starts `distance` bytes after the
    first. Interleaved views, such as two columns of a matrix, are found to be disjoint if each
    stays within its own part of a repeating period, such as a row.
    """
    # Grow each view's range of bytes by one axis at a time, smallest stride first. The remaining
    # strides only repeat those ranges, with their greatest common divisor as the period.
    low, high = [0, distance], [size, distance + other_size]
    axes = [
        (abs(own[axis]) * unit, (extent - 1) * own[axis] * unit, walk)
        for walk, own, unit in ((0, strides, size), (1, others, other_size))
        for axis, extent in enumerate(shape)
        if own[axis] and extent > 1
    ]
    axes.sort()
    steps = [step for step, _, _ in axes]
    for number, (_, span, walk) in enumerate(axes):
        period = math.gcd(*steps[number:])
        if high[0] - low[0] <= (low[1] - low[0]) % period <= period - (high[1] - low[1]):
            return False
        (high if span > 0 else low)[walk] += span
    return low[0] < high[1] and low[1] < high[0]


@caches.memoized(1024)
def reshaped_strides(shape: Shape, strides: Strides, target: Shape) -> Strides | None:
    """Strides for a reshape to `target` in C order, or None if the reshape needs a copy."""
    if size_of(shape) <= 1:
        return dense_strides(target)
    runs = merge([Axis(n, (stride,)) for n, stride in zip(shape, strides, strict=True)])
    result, remaining, step = [], 1, runs[-1].strides[0]
    for n in reversed(target):
        if remaining == 1 and n != 1:
            remaining, (step,) = runs.pop()
        if remaining % n:
            return None
        result.append(step)
        remaining //= n
        step *= n
    return tuple(reversed(result))


def position_of(shape: Shape, strides: Strides, offset: int) -> list[int]:
    """The multi-index of the element at `offset` in a dense layout."""
    return [offset // s % n if s else 0 for n, s in zip(shape, strides, strict=True)]


def as_positions(
    dense_shape: Shape, dense: Strides, shape: Shape, strides: Strides, offset: int
) -> tuple[list[int], list[list[int]]] | None:
    """Express a view of a dense array as a first multi-index and an index step for each axis.

    Returns None if the view runs off the end of a row into the next, as a flattened view does.
    """
    first = position_of(dense_shape, dense, offset)
    steps = [
        [b - a for a, b in zip(first, position_of(dense_shape, dense, offset + s), strict=True)]
        for s in strides
    ]
    for axis, extent in enumerate(dense_shape):
        low, high = reach(shape, tuple(step[axis] for step in steps), first[axis])
        if low < 0 or high > extent:
            return None
    return first, steps
