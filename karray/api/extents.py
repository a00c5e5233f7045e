"""Tokens for shapes, by which the short path knows that an operation is small.

An elementwise result inherits its operands' token. Asking NumPy for sizes and shapes instead would
take a third as long as a tiny operation itself.
"""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from karray.api.arrays import Array


class Extent:
    """Arrays that have the same one have the same shape."""

    __slots__ = ("size",)

    def __init__(self, size: int) -> None:
        self.size = size


UNMEASURED = Extent(sys.maxsize)
"""Never small. Arrays that have no axes, or are not in the CPU's memory, keep this one."""

_KEPT = 4096
_known: dict[tuple[Any, ...], Extent] = {}
"""By shape, and by the pair of extents that broadcast to it."""


def _remember(key: tuple[Any, ...], extent: Extent) -> Extent:
    if len(_known) >= _KEPT:
        _known.clear()
    _known[key] = extent
    return extent


def measure(x: "Array") -> Extent:
    """The extent of an array in the CPU's memory, which it then keeps."""
    a = x._np
    extent = _known.get(a.shape) or _remember(a.shape, Extent(a.size) if a.ndim else UNMEASURED)
    x._extent = extent
    return extent


def joined(x: "Array", y: "Array") -> Extent:
    """The extent of an elementwise result, where `x` has been measured."""
    theirs = y._extent
    if theirs is UNMEASURED:
        if y._np is None:
            return UNMEASURED
        theirs = measure(y)
    if theirs is x._extent or theirs is UNMEASURED:
        return x._extent
    if extent := _known.get((x._extent, theirs)):
        return extent
    try:
        both = np.broadcast(x._np, y._np)
    except ValueError:
        return UNMEASURED
    extent = _known.get(both.shape) or _remember(both.shape, Extent(both.size))
    return _remember((x._extent, theirs), extent)
