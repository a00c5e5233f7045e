"""Rolls by a few places, as periodic stencils make them, which fuse like slices.

The array is stored once inside a margin that repeats its far sides. Each roll of it, or of such a
roll, is then a pending copy of one window.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from karray.dispatch import recording
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Read, Storage, View, allocate
from karray.dispatch.memory import host, writes
from karray.kernels.common.axes import memory_order
from karray.launch.device import CPU
from karray.settings import settings

# Stencils of the fourth order reach this far.
_LEAST_MARGIN = 2
_EXTENT_PER_MARGIN = 16


class _Window(NamedTuple):
    """Where an array's values lie in a padded storage, which only pending rolls keep alive."""

    padded: "weakref.ref[Storage]"
    strides: Strides
    margins: Sequence[int]
    corner: Sequence[int]


_windows: "weakref.WeakKeyDictionary[Storage, tuple[object, Any, _Window]]"
_windows = weakref.WeakKeyDictionary()


def _place(x: View) -> tuple[Any, ...]:
    return x.dtype, x.shape, x.strides, x.offset


def _remember(x: View, window: _Window) -> None:
    if not x.storage.is_shared():
        _windows[x.storage] = x.storage.watch(), _place(x), window


def _known_window(x: View) -> _Window | None:
    watch, place, window = _windows.get(x.storage, (None, None, None))
    return window if place == _place(x) and x.storage.is_unwritten_since(watch) else None


def _shifted(window: _Window, shifts: Sequence[int]) -> _Window | None:
    corner = [at - shift for at, shift in zip(window.corner, shifts, strict=True)]
    fits = all(0 <= at <= 2 * margin for at, margin in zip(corner, window.margins, strict=True))
    return window._replace(corner=corner) if fits else None


def _pad(x: View, margins: Sequence[int]) -> View:
    shape: Shape = tuple([n + 2 * margin for n, margin in zip(x.shape, margins, strict=True)])
    strides = layout.dense_strides(shape, memory_order(x.shape, [x.strides]))
    padded = allocate(x.storage.device, x.dtype, shape, strides)
    writes.move(padded.derive(x.shape, strides, layout.dot(margins, strides)), x)
    for axis, (extent, margin) in enumerate(zip(x.shape, margins, strict=True)):
        # Later axes have no margins yet, and fill in the corners.
        side = (*shape[:axis], margin, *x.shape[axis + 1 :])
        start = layout.dot(margins[axis + 1 :], strides[axis + 1 :])
        for places in [(0, extent), (extent + margin, margin)] if margin else ():
            _copy(*(padded.derive(side, strides, start + at * strides[axis]) for at in places))
    return padded


def _copy(target: View, source: View) -> None:
    if target.storage.device is CPU and target.size < settings.small:
        host.numpy_view(target)[...] = host.numpy_view(source)
    else:
        writes.store(target, source)


def rolled(x: View, shifts: Sequence[int], strides: Strides) -> View | None:
    """The pending result, with these strides; None if the shifts are too long for a margin."""
    shifts = [(shift + n // 2) % n - n // 2 for shift, n in zip(shifts, x.shape, strict=True)]
    with x.storage.device.lock:
        known = _known_window(x)
        padded = known and known.padded()
        window = _shifted(known, shifts) if known and padded else None
        if window is None:
            reach = max(_LEAST_MARGIN, *map(abs, shifts))
            margins = [min(reach, n // _EXTENT_PER_MARGIN) for n in x.shape]
            if any(abs(shift) > margin for shift, margin in zip(shifts, margins, strict=True)):
                return None
            whole = _pad(x, margins)
            padded = whole.storage
            _remember(x, known := _Window(weakref.ref(padded), whole.strides, margins, margins))
            window = _shifted(known, shifts)
        assert window is not None
        walk = layout.broadcast_strides(x.shape, window.strides, x.shape)
        read = Read(padded, x.dtype, walk, layout.dot(window.corner, window.strides))
        result = recording.pending(
            recording.copy_node(read, x.dtype, x.shape, strides), x.storage.device, strides
        )
        _remember(result, window)
        return result
