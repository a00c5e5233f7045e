"""`pad`. The borders are filled an axis at a time, so the last axis decides the corners."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.base import nested, probes, values
from karray.api.base.arrays import Array
from karray.api.base.values import NoKernel
from karray.api.creation import filled, ranges
from karray.api.host.mirroring import composes
from karray.api.manipulation import reshaping
from karray.api.ufunc import dtypes

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
}


def _pairs(given: Any, rank: int) -> Any:
    """Two values for each axis. As in NumPy, those that all axes share are not weak."""
    array = np.asarray(given)
    pairs = np.broadcast_to(array, (rank, 2))
    return pairs if array.shape in ((), (1,), (2,), (1, 1), (1, 2)) else pairs.tolist()


def _widths(given: Any, rank: int) -> list[tuple[int, int]]:
    if isinstance(given, dict):
        by_axis, given = given, [(0, 0)] * rank
        for axis, width in by_axis.items():
            given[axis] = np.broadcast_to(width, 2)
    array = np.asarray(given)
    if array.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if (array < 0).any():
        raise ValueError(f"an index can't contain negative values, but pad_width has {array.min()}")
    return [(int(before), int(after)) for before, after in _pairs(array, rank)]


@composes(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    """A copy with borders of these widths, which are filled as `mode` says."""
    x = values.any_array(array)
    if callable(mode):
        raise NoKernel("its mode is a function of one line at a time")
    pad_width, options = nested.map_nested(values.for_numpy, (pad_width, kwargs))
    widths = _widths(pad_width, x.ndim)
    # NumPy checks the mode and its options, and refuses to extend an axis from nothing.
    added = [int(any(pair) and not n) for pair, n in zip(widths, x.shape, strict=True)]
    np.pad(probes.at_most_one(x), np.array(added, int)[:, None] if added else 0, mode, **options)
    inner = [slice(before, before + n) for (before, _), n in zip(widths, x.shape, strict=True)]
    shape = [part.stop + after for part, (_, after) in zip(inner, widths, strict=True)]
    order = "F" if dtypes.is_fortran(x) else "C"
    result: Array = filled.empty(shape, x.dtype, order, device=x.device)
    result[(*inner, ...)] = x
    if mode == "empty" or not result.size:
        return result
    odd = options.pop("reflect_type", None) == "odd"
    pairs = _pairs(next(iter(options.values()), None if mode in _STATISTICS else 0), x.ndim)
    for axis, part in enumerate(inner):
        region = result[(*[slice(None)] * (axis + 1), *inner[axis + 1 :])]
        lines = reshaping.moveaxis(region, axis, 0)
        if mode in ("reflect", "symmetric", "wrap") and x.shape[axis] > 1:
            _continue(lines, part.start, part.stop, mode, odd)
        else:
            _fill(lines, part.start, part.stop, mode, pairs[axis])
    return result


def _fill(lines: Array, start: int, stop: int, mode: str, options: Any) -> None:
    """Fill both ends of the first axis from a constant, the edge or a statistic."""
    data = lines[start:stop]
    found: dict[range, Array] = {}
    for border, option, step in (lines[:start], options[0], 1), (lines[stop:], options[1], -1):
        if not len(border):
            continue
        if mode == "constant":
            border[...] = option
        elif mode == "linear_ramp":
            edge = data[::step][:1]
            ramp = ranges.linspace(option, edge, len(border), False, dtype=lines.dtype)
            border[...] = ramp[::step, 0]
        elif mode in _STATISTICS:
            count = len(data) if option is None else min(round(option), len(data))
            near = range(count) if step > 0 else range(len(data) - count, len(data))
            if near not in found:
                value = _STATISTICS[mode](data[near.start : near.stop], axis=0, keepdims=True)
                found[near] = value.round() if lines.dtype.kind in "iu" else value
            border[...] = found[near]
        else:
            border[...] = data[::step][:1]


def _continue(lines: Array, start: int, stop: int, mode: str, odd: bool) -> None:
    """Repeat or mirror the data outwards. Each round copies all the whole periods known so far."""
    skipped = int(mode == "reflect")
    period, extent = stop - start - skipped, len(lines)
    while start or stop < extent:
        known = (stop - start - skipped) // period * period
        before, after = min(known, start), min(known, extent - stop)
        # Seen backwards, the far end is a near end.
        for side, edge, count in (lines, start, before), (lines[::-1], extent - stop, after):
            if mode == "wrap":
                source = side[edge + known - count : edge + known]
            else:
                source = side[edge + skipped : edge + skipped + count][::-1]
            side[edge - count : edge] = 2 * side[edge : edge + 1] - source if odd else source
        start, stop = start - before, stop + after
