"""Orders and merges the axes that a kernel iterates over."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]
    """The stride of each of the kernel's arrays along this axis."""


def axes_of(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[Axis]:
    return list(map(Axis, shape, zip(*strides, strict=True) if strides else [()] * len(shape)))


def are_in_c_order(shape: Sequence[int], strides: Collection[Sequence[int]]) -> bool:
    """Whether no array has a larger stride along a later axis, among those on which it moves."""
    for each in strides:
        earlier = math.inf
        for axis, extent in enumerate(shape):
            if extent != 1 and (stride := abs(each[axis])):
                if stride > earlier:
                    return False
                earlier = stride
    return True


def memory_order(shape: Sequence[int], strides: Collection[Sequence[int]]) -> list[int]:
    """The axes from slowest to fastest, as NumPy's `order="K"` ranks them.

    An array has no say in the order of axes that it broadcasts. Where arrays disagree, C order
    wins.
    """
    if are_in_c_order(shape, strides):
        return list(range(len(shape)))
    known = [[abs(s) * (n != 1) for s, n in zip(each, shape, strict=True)] for each in strides]
    fastest_first: list[int] = []
    for axis in reversed(range(len(shape))):
        place = len(fastest_first)
        for earlier in reversed(range(len(fastest_first))):
            other = fastest_first[earlier]
            votes = [each[axis] < each[other] for each in known if each[axis] and each[other]]
            if not all(votes):
                break
            if votes:
                place = earlier
        fastest_first.insert(place, axis)
    return fastest_first[::-1]


def merge(axes: Sequence[Axis]) -> list[Axis]:
    """Drop axes of length 1, and merge neighbouring axes where the strides of all arrays allow."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if merged and merged[-1].strides == tuple([axis.extent * s for s in axis.strides]):
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return merged


def longest_last(axes: list[Axis], short: int) -> list[Axis]:
    """Move the longest axis to the end if the last axis is too short to fill a vector."""
    if not axes or axes[-1].extent >= short:
        return axes
    longest = max(reversed(range(len(axes))), key=lambda axis: axes[axis].extent)
    return [*axes[:longest], *axes[longest + 1 :], axes[longest]]


def crosswise_axis(axes: Sequence[Axis]) -> int | None:
    """The fastest axis of the first transposed array, or None if no array is transposed.

    An array counts as transposed if it has a smaller non-zero stride than that of the last axis.
    """
    for array, last in enumerate(axes[-1].strides):
        if -1 <= last <= 1:
            continue
        faster = [(abs(a.strides[array]), n) for n, a in enumerate(axes) if a.strides[array]]
        if faster and min(faster)[0] < abs(last):
            return min(faster)[1]
    return None
