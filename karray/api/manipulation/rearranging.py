"""Functions that copy an array's elements into a regular pattern."""

import itertools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from karray import caches
from karray.api.base import entries, routing, values
from karray.api.base.arrays import Array, wrap
from karray.api.base.call_cache import Action, Call
from karray.api.creation import filled, matrices
from karray.api.host.mirroring import NOT_GIVEN, mirrors
from karray.api.manipulation import joining, reshaping
from karray.api.math import elementwise
from karray.api.ufunc import dtypes
from karray.dispatch import recording
from karray.dispatch.graph.storage import View
from karray.dispatch.ops import rolling

__all__ = ["diff", "meshgrid", "resize", "roll", "tile", "tril", "triu"]


def _totals(rank: int, shift: Any, axis: Any) -> tuple[int, ...]:
    """The shift along each axis."""
    axes: Any = normalize_axis_tuple(axis, rank, allow_duplicate=True)
    pairs = np.broadcast(shift, axes)
    if pairs.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    totals = [0] * rank
    for steps, number in pairs:
        totals[number] += int(steps)
    return tuple(totals)


@caches.memoized(1024)
def _blocks(shape: tuple[int, ...], shift: Any, axis: Any) -> list[tuple[Any, Any]]:
    """The subscripts of each block of a roll: where it goes, and where it comes from."""
    parts = map(_swapped, shape, _totals(len(shape), shift, axis))
    return [
        ((*(to for to, _ in block), ...), (*(source for _, source in block), ...))
        for block in itertools.product(*parts)
    ]


def _rolled_by_numpy(a: Any, shift: Any, axis: Any = None) -> Any:
    """Roll with cached subscripts.

    On a small array, `numpy.roll` mostly spends time finding them.
    """
    if axis is None:
        return _rolled_by_numpy(a.ravel(), shift, 0).reshape(a.shape)
    result = np.empty_like(a)
    for to, source in _blocks(a.shape, shift, axis):
        result[to] = a[source]
    return result


def _is_plain_roll(shift: Any, axis: Any = None) -> bool:
    return type(shift) in (int, np.int64, tuple) and type(axis) in (int, tuple, type(None))


def _roll_action(view: View, shift: Any, axis: Any = None) -> Action | None:
    rank = len(view.shape)
    if not (rank and view.size and view.dtype.names is None) or (axis is None and rank > 1):
        return None
    strides = dtypes.ordered_strides(view.shape, "K", values.from_view(view))
    recipe = rolling.recipe_for(view, _totals(rank, shift, 0 if axis is None else axis), strides)
    if recipe is None:
        return None
    return Action(recipe, recipe.device, view.size, exact=True, may_raise=False)


_ROLL = Call(_rolled_by_numpy, 1, _roll_action, allows=_is_plain_roll, exact=True)


@mirrors(np.roll, cached=_ROLL)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """A copy shifted cyclically along these axes, or as a flat array."""
    x, shift = values.mutable(values.any_array(a)), values.for_numpy(shift)
    if values.is_small(x.device, x.size):
        return wrap(np.roll(values.host_of(x), shift, axis))
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    totals, axes = _totals(x.ndim, shift, axis), tuple(range(x.ndim))
    if view := routing.recorded(entries.with_options(_ROLL, totals, axes), (x,)):
        return values.from_view(recording.release(view))
    result: Array = filled.empty_like(x, device=x.device)
    for to, source in _blocks(x.shape, totals, axes):
        result[to] = x[source]
    return result


def _swapped(extent: int, shift: int) -> list[tuple[slice, slice]]:
    """Where each part of an axis goes, and where it comes from."""
    cut = shift % (extent or 1)
    parts = (slice(cut, None), slice(extent - cut)), (slice(cut), slice(extent - cut, None))
    return list(parts[: 1 + bool(cut)])


@mirrors(np.tile)
def tile(A: Any, reps: Any) -> Array:
    """The whole array repeated `reps` times along each axis."""
    x = values.mutable(values.any_array(A))
    counts = [*map(operator.index, reps if np.ndim(reps) else [reps])]
    if min(counts, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed: reps is {tuple(counts)}")
    if values.is_small(x.device, x.size * math.prod(counts)):
        return wrap(np.tile(values.host_of(x), counts))
    x = reshaping.with_rank(x, len(counts))
    counts = [1] * (x.ndim - len(counts)) + counts
    if set(counts) <= {1}:
        return x.copy("K")
    # Axes of length 1 are left out, to stay within the limit on the number of axes.
    pairs = list(zip(counts, x.shape, strict=True))
    shape = tuple(count * extent for count, extent in pairs)
    filled.check_room(shape, x.dtype, x.device)
    walk = [
        (own, n) for count, extent in pairs for own, n in ((1, count), (extent, extent)) if n != 1
    ]
    spread = reshaping.broadcast_to(x.reshape([own for own, _ in walk]), [n for _, n in walk])
    return spread.copy().reshape(shape)


def cycled(x: Array, count: int) -> Array:
    """A 1-D array of `count` elements that cycles through `x`. It may be a view."""
    line = x.ravel()
    return (line if count <= line.size else tile(line, -(-count // line.size)))[:count]


@mirrors(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    """A new array of `new_shape`, filled by cycling through the elements."""
    x, shape = values.any_array(a), values.for_numpy(new_shape)
    shape = tuple(map(operator.index, shape if np.ndim(shape) else [shape]))
    if min(shape, default=0) < 0:
        raise ValueError(f"all elements of `new_shape` must be non-negative, unlike {shape}")
    if not x.size:
        zeros: Array = filled.zeros(shape, x.dtype, device=x.device)
        return zeros
    return cycled(x, math.prod(shape)).reshape(shape, copy=math.prod(shape) <= x.size or None)


def _triangle(original: Any, keeps: Any) -> Any:
    def triangle(m: Any, k: int = 0) -> Array:
        x = values.as_array(m)
        if values.is_small(x.device, x.size if x.ndim > 1 else x.size**2):
            return wrap(original(values.host_of(x), k))
        if not x.shape:
            raise TypeError(f"{original.__name__} needs an array with at least one axis")
        shape = (*x.shape, *x.shape)[-2:]
        diagonals = values.from_view(recording.positions(shape, (-1, 1), x.device))
        kept: Array = elementwise.where(
            keeps(diagonals, matrices.diagonal_number(k)), x, x.dtype.type(0)
        )
        return kept

    return mirrors(original)(triangle)


tril = _triangle(np.tril, operator.le)
"""A copy of each matrix with zeros above its diagonal `k`."""
triu = _triangle(np.triu, operator.ge)
"""A copy of each matrix with zeros below its diagonal `k`."""


@mirrors(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """An array of coordinates for each vector, over the grid that they span."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"Valid values for `indexing` are 'xy' and 'ij', not {indexing!r}.")
    order = [*range(len(xi))]
    if indexing == "xy" and len(xi) > 1:
        order[:2] = 1, 0
    arrays = values.together(*xi)
    lines = reshaping.crossed([arrays[n] for n in order])
    grids = tuple(lines[n] for n in order)
    grids = grids if sparse else reshaping.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@mirrors(np.diff)
def diff(
    a: Any, n: int = 1, axis: Any = -1, prepend: Any = NOT_GIVEN, append: Any = NOT_GIVEN
) -> Array:
    """Differences between neighbours along an axis, taken `n` times."""
    x = values.as_array(a, values.common_device((a, prepend, append)))
    if n == 0:
        return x
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n!r}")
    if not x.shape:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, x.ndim)
    pieces = [each for each in (prepend, x, append) if each is not None and each is not NOT_GIVEN]
    if len(pieces) > 1:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        arrays = values.together(*pieces)
        x = joining.concat(
            [p if p.shape else reshaping.broadcast_to(p, edge) for p in arrays], axis
        )
    later, earlier = ((*[slice(None)] * axis, part) for part in (slice(1, None), slice(-1)))
    for _ in range(min(n, x.shape[axis] + 1)):
        x = x[later] != x[earlier] if x.dtype.kind == "b" else x[later] - x[earlier]
    return x
