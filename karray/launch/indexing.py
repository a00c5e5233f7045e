"""The start of every kernel: from hardware ids to a position in the launch's shape."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from karray.lang import function
from karray.lang.builder import current
from karray.lang.items import as_index, hardware, unravel
from karray.launch.arguments import Size
from karray.launch.planning import LaunchPlan, ceil_div


class Geometry(NamedTuple):
    """The part of a plan that a kernel needs. `tile` and `counts` are None if groups are flat."""

    linear: bool
    masked: bool
    shape: tuple[Any, ...]
    tile: tuple[Any, ...] | None
    counts: tuple[Any, ...] | None


def geometry_of(plan: LaunchPlan, shape: tuple[int, ...], masked: bool, static: bool) -> Geometry:
    """Only what the kernel reads becomes a parameter; the rest is None."""
    linear = plan.mode == "linear"
    extents = tuple(Size(extent) if masked or plan.tile is None else None for extent in shape)
    if plan.tile is None:
        return Geometry(linear, masked, extents, None, None)
    folded = len(shape) - 2 if len(shape) > 3 else 0
    tile = tuple(
        size if static else Size(size) if axis < folded else None
        for axis, size in enumerate(plan.tile)
    )
    counts = tuple(
        Size(ceil_div(extent, size)) if linear or axis < folded else None
        for axis, (extent, size) in enumerate(zip(shape, plan.tile, strict=True))
    )
    return Geometry(linear, masked, extents, tile, counts)


def _per_axis(query: str, extents: tuple[Any, ...]) -> tuple[Any, ...]:
    """A hardware id along each axis; those before the last two share z."""
    ids = (*unravel(hardware(query, 2), extents[:-2]), hardware(query, 1), hardware(query, 0))
    return ids[len(ids) - len(extents) :]


def _locate(geometry: Geometry) -> list[Any]:
    """Set this item's position, and return the conditions under which it is not padding."""
    builder = current()
    tile, counts, rank = geometry.tile, geometry.counts, len(geometry.shape)
    if geometry.linear:
        x, y, z = (hardware("group_id", axis) for axis in range(3))
        number = x + hardware("group_count", 0) * (y + hardware("group_count", 1) * z)
    if tile is None or counts is None:
        flat = number * hardware("local_size", 0) + hardware("local_id", 0)
        builder.position = tuple(map(as_index, unravel(flat, geometry.shape)))
        return [builder.position[0] < geometry.shape[0]]
    groups = unravel(number, counts) if geometry.linear else _per_axis("group_id", counts)
    sizes = [
        hardware("local_size", rank - 1 - axis) if size is None else size
        for axis, size in enumerate(tile)
    ]
    within = _per_axis("local_id", tile)
    builder.group_position = groups
    builder.position = tuple(g * n + i for g, n, i in zip(groups, sizes, within, strict=True))
    if geometry.masked:
        return list(map(operator.lt, builder.position, geometry.shape))
    # A linear grid can have whole groups to spare.
    return [groups[0] < counts[0]] if geometry.linear else []


@function
def run_item(geometry: Geometry, kernel: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    conditions = _locate(geometry)
    if not conditions or functools.reduce(operator.and_, conditions):
        kernel(*arguments)
