"""The short path for index arrays and masks that select little from an array on the CPU."""

from typing import Any

import numpy as np

from karray.api.base import arrays
from karray.api.base.values import resident, whole_host
from karray.dispatch.fusion import payoff
from karray.launch.device import CPU
from karray.settings import TIMES_SMALL, settings

_ndarray, _asarray = np.ndarray, np.asarray
_INTEGERS = frozenset({int, np.int64, np.int32})
# Prime, so that it falls in step with no row.
_SAMPLE_STEP = 251
_LONG_RUN = 32


def _has_few_runs(mask: Any) -> bool:
    """NumPy takes its time only where a flag differs from the one before."""
    flags = mask.reshape(-1)
    changes = flags[:-1:_SAMPLE_STEP] != flags[1::_SAMPLE_STEP]
    count = np.count_nonzero(changes)
    # It gets through so many while the kernels' selection is being recorded and counted.
    return bool(_LONG_RUN * count < changes.size or 2 * count * _SAMPLE_STEP < settings.small)


def for_numpy(a: Any, key: Any) -> Any:
    """The key as NumPy should get it, if it has an array and certainly picks little from `a`."""
    if type(a) is not _ndarray or not (rest := a.size):
        return None
    if type(key) is arrays.Array and key.dtype.kind == "b" and settings.small <= key.size == rest:
        # Kernels would start by computing the mask too.
        at_hand = payoff.is_medium(rest) and key.device is CPU
        return (whole_host(key),) if at_hand and _has_few_runs(whole_host(key)) else None
    shown, shape, axis = [], a.shape, 0
    picked: Any = 1
    last: Any = None
    # NumPy is so quick with one array of integers, or a mask of long rows, that it may pick more.
    ratio = TIMES_SMALL
    for entry in key if type(key) is tuple else (key,):
        kind = type(entry)
        if kind is arrays.Array or kind is arrays.Scalar:
            kind = type(entry := resident(entry))
            if entry is None:
                return None
        elif kind is list and len(entry) < settings.small:
            entry, kind = _asarray(entry), _ndarray
        if kind is _ndarray:
            code, own = entry.dtype.kind, entry.shape
            if code not in "biu" or not own or (len(own) > 1 and not entry.flags.c_contiguous):
                # NumPy writes in the order in which the indices lie in memory.
                return None
            if last or (code == "b" and _LONG_RUN * entry.size > rest):
                ratio = 1
            if code == "b" and entry.size < settings.small <= rest:
                picked, last = picked * np.count_nonzero(entry), (None,)
            elif own != last:
                picked, last = picked * entry.size, own
            covered = len(own) if code == "b" else 1
            for extent in shape[axis : axis + covered]:
                rest //= extent
            axis += covered
        elif kind in _INTEGERS:
            rest //= shape[axis] if axis < len(shape) else 1
            axis += 1
        elif kind is slice:
            axis += 1
        elif entry is ...:
            axis = len(shape)
        elif entry is not None:
            return None
        shown.append(entry)
    return tuple(shown) if last and picked * rest < ratio * settings.small else None
