"""Keys that start with a mask, whose selections stay pending and fuse into stores through it."""

import operator
from collections.abc import Sequence
from typing import Any

from karray.api import selection, values
from karray.api.arrays import Array
from karray.dispatch import host, masks
from karray.dispatch.storage import View


def masked_rows(x: Array, entries: Sequence[Any]) -> tuple[View, View] | None:
    """The view and the mask, if a key is a mask and then basic indices that leave simple rows."""
    mask, *rest = entries
    if not (selection.is_mask(mask) and mask.ndim and mask.shape == x.shape[: mask.ndim]):
        return None
    if x.dtype.names is not None or not all(type(entry) in (int, slice) for entry in rest):
        return None
    view, axes = values.view_of(x), mask.ndim
    if rest:
        view = host.rearranged(view, operator.itemgetter((*[slice(None)] * axes, *rest)))
    if not view.size or not masks.is_one_line(view.shape[axes:], view.strides[axes:]):
        return None
    return view, values.view_of(selection.on_device(mask, values.common_device((x, mask))))


def selected(view: View, mask: View) -> Array:
    found = masks.select(view, mask)
    result = values.result_of(found)
    if values.is_small(found.storage.device, found.size):
        # What follows is NumPy's work, which finds an array in memory soonest.
        values.whole_host(result)
    return result
