"""Stable sorts built on NumPy's vectorised sorts, which are unstable but up to 20 times faster.

Equal elements can be told apart only if they are zeros or NaNs, so restoring their order afterwards
costs little. An argsort packs each position into its key, so that no two keys are equal. NumPy
releases the GIL, so threads share the work.
"""

import functools
import timeit
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray import native
from karray.backends.cpu.threads import run_together, thread_count
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import allocate
from karray.dispatch.memory.host import HostArray, numpy_view
from karray.lang.ir import DType
from karray.launch.device import CPU

_Ties: TypeAlias = list[tuple[Callable[[HostArray], HostArray], HostArray]]
"""Groups of equal elements whose bits differ: a test that finds each group, and its input order."""

# Below these sizes, checking for ties and packing keys take longer than NumPy's stable sort.
_CHECKED_SORT, _PACKED_ARGSORT = 256, 1024
# NumPy's stable sort is also the faster one for rows as short as this.
_SHORT_ROW = 16
# From this length the radix kernels overtake NumPy's argsort.
_LONG_ROW = 2**12
# On one thread, packed float64 keys take 0.4 of the radix kernels' time, but only the sort itself
# uses more threads. Other keys take about as long either way, since the kernels skip the bytes that
# do not vary.
_MOST_THREADS_PACKING = 4
# From this length the radix kernels also overtake NumPy's sort, unless that gains from vectors.
_RADIX_SORT = 2**17
# Up to this length, NumPy spends more on starting each row than ranking its elements takes.
_RANKED_ROW = 16
# Elements of one or two bytes need so few passes that a radix sort wins from these lengths.
_RADIX_ROW = {1: 32, 2: 2048}
# The fewest elements that repay starting a thread.
_SHARE = 2**16
# Below this size, choosing a method would cost more than it could save.
_TINY = 32
_SAMPLES = 64
_FLOAT64 = np.dtype(np.float64)
# NumPy is quicker if it is given no keywords.
_STABLE: Any = "stable"
_sort, _argsort = np.ndarray.sort, np.ndarray.argsort
# The number of float16 NaN patterns of each sign.
_HALF_NANS = 2**10 - 1


def _mirrored(a: HostArray, out: HostArray | None = None) -> HostArray:
    """Map numbers into reverse order. NaNs stay NaNs, and mapping twice restores every bit."""
    mirrored: HostArray = (np.negative if a.dtype.kind in "fc" else np.invert)(a, out=out)
    return mirrored


def _threads_for(size: int) -> int:
    return 1 if size < 2 * _SHARE else min(size // _SHARE, thread_count())


def _in_halves(work: Callable[..., None], axis: int, threads: int, *arrays: HostArray) -> None:
    """Split the arrays in two along an axis and work on both parts at once, sharing the threads."""
    cut = [_cut(arrays[0].shape[axis], threads)]
    firsts, seconds = zip(*(np.split(array, cut, axis) for array in arrays), strict=True)
    run_together(
        lambda: work(*seconds, threads - threads // 2), lambda: work(*firsts, threads // 2)
    )


def _cut(extent: int, threads: int) -> int:
    return max(1, extent * (threads // 2) // threads)


def _longest_outer_axis(rows: HostArray) -> int:
    return max(range(rows.ndim - 1), key=rows.shape.__getitem__)


def _takes_radix(rows: HostArray) -> bool:
    return rows.itemsize in _RADIX_ROW and rows.shape[-1] >= _RADIX_ROW[rows.itemsize]


def _sort_rows(rows: HostArray, threads: int) -> None:
    """Sort in place along the last axis. The sort is not stable."""
    # For narrow integers, NumPy's stable sort is a radix sort.
    by_radix = _takes_radix(rows)
    if rows.dtype == np.float16:
        _sort_halves(rows.view(np.int16), threads)
    elif threads > 1 and rows.size > rows.shape[-1]:
        _in_halves(_sort_rows, _longest_outer_axis(rows), threads, rows)
    elif threads > 1 and not by_radix:
        # After a partition the two sides can be sorted separately, with no merge.
        rows.partition(_cut(rows.size, threads))
        _in_halves(_sort_rows, -1, threads, rows)
    else:
        rows.sort(stable=by_radix)


def _sort_halves(bits: HostArray, threads: int) -> None:
    """Sort float16 values by their bits, as integers.

    With AVX-512, NumPy 2.4 leaves repeated negative float16 values out of order.
    """
    bits ^= (bits >> 15) & 0x7FFF
    # The negative NaNs are now the smallest integers, and wrap around to join the other NaNs.
    bits -= _HALF_NANS
    _sort_rows(bits, threads)
    bits += _HALF_NANS
    bits ^= (bits >> 15) & 0x7FFF


def _pooled_like(a: HostArray) -> HostArray:
    strides = layout.strides_like(a.shape, [a.strides])
    return numpy_view(allocate(CPU, a.dtype, a.shape, strides))


def _is_plain_line(a: HostArray) -> bool:
    """Whether an array is a short line in which equal elements cannot be told apart."""
    is_line = native.dtype_of(a) is _FLOAT64 and native.rank_of(a) == 1
    return is_line and native.size_of(a) < _SHARE and bool(native.has_no_nan_or_minus_zero(a))


def _sorted_at_once(source: Any, target: Any, axis: Any) -> bool:
    """Like an ascending `sort`, if one call of NumPy's can do that quickly. False otherwise."""
    is_plain = _is_plain_line(source)
    if not (is_plain or native.size_of(source) < _TINY):
        return False
    if source is not target:
        native.store(target, ..., source)
    if is_plain:
        _sort(target, axis)
    else:
        _sort(target, axis, _STABLE)
    return True


def sort(source: HostArray, target: HostArray, axis: Any, descending: bool) -> None:
    """Sort stably into `target`: either `source` itself, or other memory of its shape and dtype."""
    if not descending and _sorted_at_once(source, target, axis):
        return
    kind = source.dtype.kind
    checked = kind in "fc" and source.size >= _CHECKED_SORT
    if source is target and (descending or checked or _threads_for(source.size) > 1):
        # This sort may take several steps, and an interrupt between them would corrupt the array.
        apart = np.empty_like(source) if source.size < _SHARE else _pooled_like(source)
        sort(source, apart, axis, descending)
        target[...] = apart
        return
    stable = kind in "fc"
    if checked and kind == "c":
        stable = bool(_ties(source.real) or _ties(source.imag))
    repairs = checked and kind == "f"
    if descending:
        _mirrored(source, target)
    elif source is not target:
        target[...] = source
    if stable and not repairs:
        target.sort(axis, stable=True)
    else:
        _sort_rows(target.swapaxes(axis, -1), _threads_for(target.size))
    ties = _ties(source.swapaxes(axis, -1), target.swapaxes(axis, -1)) if repairs else []
    if descending:
        _mirrored(target, target)
    for test, elements in ties:
        rows = target.swapaxes(axis, -1)
        rows[test(rows)] = elements


def sort_in_place(a: HostArray, axis: Any = -1) -> None:
    if not native.has_plain_dtype(a):
        raise TypeError("only numbers are sorted here")
    sort(a, a, axis, False)


def sorted_copy(source: HostArray, axis: Any = -1, descending: bool = False) -> HostArray:
    target: HostArray = np.empty_like(source)
    sort(source, target, axis, descending)
    return target


def _ties(rows: HostArray, ascending: HostArray | None = None) -> _Ties:
    """The NaNs, and the zeros if any is negative, each in their original order.

    Given the sorted rows as `ascending`, it is quicker to see that there are none.
    """
    has_nan = np.isnan(rows.max() if ascending is None else ascending[..., -1]).any()
    ties: _Ties = [(np.isnan, rows[np.isnan(rows)])] if has_nan else []
    if ascending is not None and rows.ndim == 1:
        first = ascending.searchsorted(rows.dtype.type(0))
        if first == len(rows) or ascending[first] != 0:
            return ties
    # Read as a signed integer, -0.0 is the smallest value.
    if rows.view(f"i{rows.itemsize}").min() == -(1 << (8 * rows.itemsize - 1)):
        ties.append((lambda a: a == 0, rows[rows == 0]))
    return ties


@functools.cache
def _vectors_pay() -> bool:
    """Whether NumPy's vectorised sort beats its plain one. On AMD's Zen 4 it does not.

    Every method gives the same sorted result, so a wrong answer here only costs time.
    """
    probe = np.sin(np.arange(2048.0) ** 2)
    vectorised, plain = (
        min(timeit.repeat(functools.partial(np.sort, probe, stable=stable), number=1, repeat=5))
        for stable in (False, True)
    )
    return 2 * vectorised < plain


def suits_sort(shape: Shape, axis: int, dtype: DType) -> bool:
    """Whether `sort` is likely to beat the kernels."""
    if shape[axis] <= _RANKED_ROW:
        return False
    return shape[axis] < _RADIX_SORT or dtype.itemsize not in (4, 8) or _vectors_pay()


def suits_argsort(source: HostArray, axis: int) -> bool:
    """Whether `argsort` is likely to beat the kernels."""
    from karray.kernels.sort import ranks

    rows = source.swapaxes(axis, -1)
    if rows.shape[-1] <= ranks.LONGEST_ROW or _takes_radix(rows):
        return False
    if rows.shape[-1] < _LONG_ROW or looks_ordered(rows):
        return True
    most_threads = _MOST_THREADS_PACKING if rows.dtype == np.float64 else 1
    has_few_threads = rows.size < _RADIX_SORT or thread_count() <= most_threads
    return _can_pack(rows) and has_few_threads and _vectors_pay()


def looks_ordered(rows: HostArray) -> bool:
    """Whether a sample of the first row is monotonic, which NumPy sorts and searches far faster."""
    some = rows[(0,) * (rows.ndim - 1)][:: max(1, rows.shape[-1] // _SAMPLES)]
    rises = np.count_nonzero(some[:-1] < some[1:])
    return rises == len(some) - 1 or not (rises or (some[:-1] == some[1:]).any())


def _can_pack(rows: HostArray) -> bool:
    is_long = _PACKED_ARGSORT <= rows.size < 2**31 and rows.shape[-1] > _SHORT_ROW
    return is_long and rows.itemsize > 2 and rows.dtype.kind in "iuf"


def argsort(
    source: HostArray, axis: Any = -1, descending: bool = False, stable: bool = True
) -> HostArray:
    """Argsort with NumPy. Long rows are always sorted stably, as they are by the kernels."""
    keys = _mirrored(source) if descending else source
    if native.size_of(keys) < _TINY:
        order: HostArray = _argsort(keys, axis, _STABLE if stable else None)
        return order
    if keys.size < _PACKED_ARGSORT and keys.ndim == 1 and keys.dtype is _FLOAT64:
        # With no equal keys there is only one order, which the unstable sort finds sooner.
        order = keys.argsort(axis)
        is_settled = not stable or native.ascends_strictly(keys, order)
        return order if is_settled else keys.argsort(axis, stable=True)
    rows, threads = keys.swapaxes(axis, -1), _threads_for(keys.size)
    stable = (
        stable or rows.shape[-1] >= _LONG_ROW or (keys.dtype.kind != "f" and _takes_radix(rows))
    )
    if threads == 1 or keys.size == rows.shape[-1]:
        return np.ascontiguousarray(_order_of(rows, stable, threads).swapaxes(axis, -1))

    def fill(rows: HostArray, order: HostArray, threads: int) -> None:
        if threads > 1 and rows.size > rows.shape[-1]:
            _in_halves(fill, _longest_outer_axis(rows), threads, rows, order)
        else:
            order[...] = _order_of(rows, stable, threads)

    order = np.empty(keys.shape, np.intp)
    fill(rows, order.swapaxes(axis, -1), threads)
    return order


def _order_of(rows: HostArray, stable: bool, threads: int) -> HostArray:
    if stable and _can_pack(rows) and not looks_ordered(rows):
        return _packed_order(*_as_integers(np.ascontiguousarray(rows)), threads)
    return rows.argsort(stable=stable)


def _as_integers(rows: HostArray) -> tuple[HostArray, int, int]:
    """Integer keys that sort in the same order as the elements, with their minimum and maximum."""
    keys = rows.view(f"i{rows.itemsize}") if rows.dtype.kind == "f" else rows
    low = int(keys.min())
    if rows.dtype.kind == "f" and low < 0:
        # A sign and a magnitude become two's complement, in which both zeros are 0.
        signs = keys >> (8 * keys.itemsize - 1)
        keys = keys & np.iinfo(keys.dtype).max
        keys ^= signs
        keys -= signs
        low = int(keys.min())
    high = int(keys.max())
    if rows.dtype.kind == "f":
        infinity = int(rows.dtype.type(np.inf).view(keys.dtype))
        if low < -infinity or high > infinity:
            keys, high = np.where(np.isnan(rows), infinity + 1, keys), infinity + 1
            low = int(keys.min())
    return keys, low, high


def _packed_order(keys: HostArray, low: int, high: int, threads: int) -> HostArray:
    """Argsort by sorting words that hold a key above its position, in a third of the time.

    A key loses the low bits that do not fit, and the few keys that then seem equal are sorted
    again.
    """
    length = keys.shape[-1]
    position_bits = (length - 1).bit_length()
    bits, positions = (high - low).bit_length() + position_bits, (1 << position_bits) - 1
    word, lost = np.dtype("u4" if bits <= 32 else "u8"), max(bits - 64, 0)
    words = np.subtract(keys, low % 256**word.itemsize, dtype=word, casting="unsafe")
    if lost:
        words >>= lost
    words <<= position_bits
    words |= np.arange(length, dtype=word)
    _sort_rows(words, threads)
    seem_equal = (words[..., 1:] ^ words[..., :-1]) <= positions if lost else None
    words &= positions
    order: HostArray = words.view(np.int64) if word.itemsize == 8 else words.astype(np.int64)
    if seem_equal is not None and seem_equal.any():
        _order_runs(keys, low, lost, seem_equal, order)
    return order


def _order_runs(
    keys: HostArray, low: int, lost: int, seem_equal: HostArray, order: HostArray
) -> None:
    """Sort each run of neighbours that `seem_equal` by the `lost` bits of their keys."""
    follows, in_run = np.zeros(order.shape, bool), np.zeros(order.shape, bool)
    follows[..., 1:] = in_run[..., :-1] = seem_equal
    places = np.flatnonzero(in_run | follows)
    positions, follows = order.take(places), follows.take(places)
    rows = places - places % order.shape[-1] if order.ndim > 1 else 0
    rests = (keys.take(rows + positions) - keys.dtype.type(low)).astype(np.int64) & (1 << lost) - 1
    if (follows[1:] & (rests[1:] < rests[:-1])).any():
        runs_and_rests = (~follows).cumsum() << lost | rests
        order.put(places, positions[_order_of(runs_and_rests, True, 1)])


def search(line: HostArray, keys: HostArray, side: Any) -> HostArray:
    """NumPy's `searchsorted`, shared among the threads."""
    if (threads := _threads_for(keys.size)) == 1:
        return line.searchsorted(keys, side)

    def fill(keys: HostArray, places: HostArray, threads: int) -> None:
        if threads > 1:
            _in_halves(fill, 0, threads, keys, places)
        else:
            places[...] = line.searchsorted(keys, side)

    places, line = np.empty(keys.shape, np.intp), np.ascontiguousarray(line)
    fill(keys.reshape(-1), places.reshape(-1), threads)
    return places
