"""Decides when NumPy should handle a key with index arrays or masks, as it selects little.

This applies only on the CPU.
"""

from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles
from karray.dispatch.fusion import payoff
from karray.launch.device import CPU
from karray.settings import TIMES_COPIED, TIMES_SMALL, settings

_ndarray, _asarray, _bool = np.ndarray, np.asarray, np.bool
_take, _put, _searchsorted = _ndarray.take, _ndarray.put, _ndarray.searchsorted
# NumPy is quicker if it is not given the defaults.
_RAISE, _LEFT = "raise", "left"
_count_nonzero = getattr(np.count_nonzero, "_implementation", np.count_nonzero)
_INTEGERS = frozenset({int, *(np.dtype(code).type for code in "bhilqBHILQ")})
# The step is prime, so that the samples do not line up with the rows of a mask.
_SAMPLE_STEP = 251
_MOST_SAMPLES = 1024
# NumPy spends about 8 ns at each change between true and false, and little elsewhere. It matches
# the kernels' selection when the runs of equal flags have this length.
_LONG_RUN = 32
# Kernels use threads on a large mask, so NumPy needs runs this long to match them.
_LONG_RUN_IF_LARGE = 256
# A sparse mask has fewer than one true flag in this many.
_SPARSE = 48


def _sample_step(size: float) -> int:
    return _SAMPLE_STEP * (1 + 2 * int(size / (2 * _MOST_SAMPLES * _SAMPLE_STEP)))


def is_sparse(mask: Any) -> bool:
    """Whether a mask in memory picks so little that NumPy's selection beats a kernel's pass."""
    return native.share_of_true(mask, _sample_step(native.size_of(mask))) * _SPARSE < 1


def has_few_runs(mask: Any) -> bool:
    """Whether NumPy gets through a mask in memory sooner than kernels would."""
    size = native.size_of(mask)
    share = native.share_of_changes(mask, _sample_step(size))
    # NumPy handles this many changes in the time that a selection takes to record and count.
    if 2 * share * size < settings.small:
        return True
    return share * (_LONG_RUN if payoff.is_medium(size) else _LONG_RUN_IF_LARGE) < 1


def _listed(items: Any) -> Any:
    """The array for a sequence of few indices, as in `a[range(n), y]` or `a[where(m), 0]`."""
    if type(items) is range:
        made = native.integers(items.start, items.stop, settings.small) if items.step == 1 else None
        return _asarray(items) if made is None and not items[settings.small :] else made
    if (made := native.array_of_numbers(items)) is not None or len(items) >= settings.small:
        return made
    if not (items and handles.is_array(items[0])):
        return _asarray(items)
    rows = [handles.resident(x) if handles.is_array(x) else x for x in items]
    for row in rows:
        if not (native.rank_of(row) and native.size_of(row) < settings.small):
            return None
    return _asarray(rows)


def _shown(entry: Any) -> Any:
    """One entry of a key as NumPy should get it, or False if NumPy must not get it."""
    kind = type(entry)
    if kind is slice or kind is int or entry is None or entry is ...:
        return entry
    if handles.is_array(entry) or handles.is_scalar(entry):
        entry = handles.resident(entry)
    elif kind is list or kind is tuple or kind is range:
        entry = _listed(entry)
    if type(entry) is not _ndarray:
        return entry if type(entry) in _INTEGERS else False
    rank, number = native.rank_of(entry), native.number_type(entry)
    if number is _bool:
        return entry if rank else False
    # NumPy writes in the indices' memory order, so that must be C order for the last to win.
    is_in_order = rank == 1 or (rank > 1 and native.is_c_contiguous(entry))
    return entry if is_in_order and number in _INTEGERS else False


def _is_mask(entry: Any) -> bool:
    return native.number_type(entry) is _bool


def _axes_of(entry: Any) -> int:
    if entry is None or entry is ...:
        return 0
    return native.rank_of(entry) if _is_mask(entry) else 1


def _row_of(a: Any, entries: tuple[Any, ...]) -> float:
    """How many elements each index selects: the size of the axes that the key does not index."""
    rank = spanned = native.rank_of(a)
    for entry in entries:
        spanned -= _axes_of(entry)
    if spanned < 0:
        # NumPy refuses the key.
        return 1
    row, axis = 1.0, 0
    for entry in entries:
        if entry is ...:
            for _ in range(spanned):
                row *= native.extent_of(a, axis)
                axis += 1
            spanned = 0
        elif type(entry) is slice:
            row *= native.extent_of(a, axis)
        axis += _axes_of(entry)
    for rest in range(axis, rank):
        row *= native.extent_of(a, rest)
    return max(row, 1.0)


def _is_little(a: Any, entries: tuple[Any, ...]) -> bool:
    """Whether a key contains an array, and certainly selects few elements."""
    picked, arrays = 1.0, 0
    mask: Any = None
    for entry in entries:
        if type(entry) is _ndarray:
            picked, arrays = picked * native.size_of(entry), arrays + 1
            mask = entry if _is_mask(entry) else mask
    if not arrays:
        return False
    row, limit = _row_of(a, entries), float(settings.small)
    # NumPy is so quick with a single integer array, or with long rows, that its limit is higher.
    if arrays == 1 and row >= _LONG_RUN:
        limit *= TIMES_COPIED
    elif arrays == 1 and mask is None:
        limit *= TIMES_SMALL
    if picked * row < limit:
        return True
    if mask is None:
        indices = [entry for entry in entries if type(entry) is _ndarray]
        return native.broadcast_size(indices) * row < limit
    flags = native.size_of(mask)
    if not flags or not (
        flags < settings.small or (payoff.is_medium(flags) and has_few_runs(mask))
    ):
        return False
    return picked / flags * float(_count_nonzero(mask)) * row < limit


def _whole_mask(key: Any, fills: bool) -> Any:
    """Like `for_numpy`, for a mask over all the elements of an array that is not small."""
    size = key.size
    if handles.is_array(key):
        if handles.in_memory(key) is None:
            if not (payoff.is_medium(size) and handles.view_of(key).storage.device is CPU):
                return None
            # The kernels would start by computing the mask too.
            handles.whole_host(key)
        key = key.host_array
    if not has_few_runs(key):
        return None
    if payoff.is_medium(size):
        return key
    # A kernel can fill without counting, and a selection that is not small may fuse with its store.
    return None if fills or _count_nonzero(key) >= settings.small else key


def for_numpy(a: Any, key: Any, fills: Any = False) -> Any:
    """The key as NumPy should get it, or None. `fills` means a store of a single value."""
    if type(key) is tuple:
        entries = key
        for position in range(len(key)):
            if (shown := _shown(key[position])) is False:
                return None
            if shown is not key[position]:
                entries = native.replaced(entries, position, shown, entries is not key)
        return entries if _is_little(a, entries) else None
    shown, size = _shown(key), native.size_of(a)
    if size >= settings.small > 0 and (shown is False or _is_mask(shown)):
        is_array = handles.is_array(key) or type(key) is _ndarray
        if is_array and key.dtype.type is _bool and key.size == size > 1:
            return _whole_mask(key, fills)
    if type(shown) is not _ndarray:
        return None
    is_short = native.rank_of(a) == 1 and native.size_of(shown) < settings.small
    return shown if is_short or _is_little(a, (shown,)) else None


def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = _RAISE) -> Any:
    """NumPy's method, without its fixed cost if there are only a few indices."""
    if not (axis is None and out is None and mode is _RAISE):
        return _take(a, indices, axis, out, mode)
    few = native.elements_at(a, indices)
    return _take(a, indices) if few is None else few


def put(a: Any, indices: Any, values: Any, mode: Any = _RAISE) -> None:
    """Like `take`, for NumPy's `put`."""
    if not (mode is _RAISE and native.stored_at(a, indices, values)):
        _put(a, indices, values, mode)


def searchsorted(a: Any, v: Any, side: Any = _LEFT, sorter: Any = None) -> Any:
    """Like `take`, for NumPy's `searchsorted` of one number."""
    v = native.quickest_form(v, a)
    is_plain = side is _LEFT and sorter is None
    return native.sorted_position(a, v) if is_plain else _searchsorted(a, v, side, sorter)
