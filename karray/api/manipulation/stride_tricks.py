"""`lib.stride_tricks`: views whose strides the caller chooses."""

from collections.abc import Callable
from typing import Any

from numpy.lib import stride_tricks

from karray.api.base import values
from karray.api.base.arrays import Array
from karray.api.host.mirroring import mirrors
from karray.dispatch.graph import layout
from karray.dispatch.memory import host
from karray.dispatch.memory.host import HostArray

__all__: list[str] = []


def _restrided(a: Any, restride: Callable[[HostArray], HostArray]) -> Array:
    x = values.mutable(values.any_array(a))
    view = values.view_of(x)
    outline = restride(host.outline(view) if x.host_array is None else x.host_array)
    shape, size = outline.shape, x.itemsize
    if any(n > 1 and stride % size for n, stride in zip(shape, outline.strides, strict=True)):
        raise ValueError(f"strides {outline.strides} are not whole elements of {size} bytes")
    strides = tuple(stride // size for stride in outline.strides)
    low, high = layout.reach(shape, strides, view.offset)
    if outline.size and (low < 0 or high * size > view.storage.nbytes):
        raise ValueError(
            f"a view of shape {shape} and strides {outline.strides} would reach bytes {low * size} "
            f"to {high * size}, outside the array's {view.storage.nbytes} bytes of memory"
        )
    # Threads would race to write the elements of a view that overlaps itself.
    writable = outline.flags.writeable and layout.is_one_to_one(shape, strides)
    return values.showing(x, view.derive(shape, strides, view.offset, writable=writable))


@mirrors(stride_tricks.as_strided)
def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> Array:
    """As NumPy's, but the view must stay in its memory, and is read-only if it overlaps itself."""
    return _restrided(x, lambda a: stride_tricks.as_strided(a, shape, strides, False, writeable))


@mirrors(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """As NumPy's, but windows that overlap are always read-only."""
    slide = stride_tricks.sliding_window_view
    return _restrided(x, lambda a: slide(a, window_shape, axis, writeable=writeable))
