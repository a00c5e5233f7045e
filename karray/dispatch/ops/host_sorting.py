"""Stable sorts by NumPy's vectorised routines, which are unstable but up to twenty times faster.

Equal elements can be told apart only if they are zeros or NaNs, or by their positions, so putting
those in order afterwards costs little. NumPy releases the GIL, so threads share the work.
"""

import functools
import timeit
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from karray.backends.cpu.threads import run_together, thread_count
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import allocate
from karray.dispatch.memory.host import HostArray, numpy_view
from karray.lang.ir import DType
from karray.launch.device import CPU

_Ties: TypeAlias = list[tuple[Callable[[HostArray], HostArray], HostArray]]
"""Elements that are equal but differ in their bits, in order, with the test that finds them."""

# Below these sizes, a check for ties takes longer than NumPy's stable sort.
_CHECKED_SORT, _CHECKED_ARGSORT = 256, 2048
# And it is the faster one for rows as short as this.
_SHORT_ROW = 16
# From this length the radix kernels overtake NumPy's argsort and the ordering of its ties.
_LONG_ROW = 2**12
# And from this one its sort, unless that gains from vectors.
_RADIX_SORT = 2**17
# Up to this length, NumPy spends more on starting each row than ranking its elements takes.
_RANKED_ROW = 16
# Elements of one or two bytes need so few passes that a radix sort wins from these lengths.
_RADIX_ROW = {1: 32, 2: 2048}
# The fewest elements that repay starting a thread.
_SHARE = 2**16
_SAMPLES = 64
# Of each sign.
_HALF_NANS = 2**10 - 1


def _mirrored(a: HostArray, out: HostArray | None = None) -> HostArray:
    """Numbers in the opposite order. NaNs stay NaNs, and doing it twice restores every bit."""
    mirrored: HostArray = (np.negative if a.dtype.kind in "fc" else np.invert)(a, out=out)
    return mirrored


def _threads_for(size: int) -> int:
    return 1 if size < 2 * _SHARE else min(size // _SHARE, thread_count())


def _in_halves(work: Callable[..., None], axis: int, threads: int, *arrays: HostArray) -> None:
    """Cut the arrays along an axis, and work on both sides at once, each with its own threads."""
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
    """Unstable, in place and along the last axis."""
    # For narrow integers, NumPy's stable sort is a radix sort.
    by_radix = _takes_radix(rows)
    if rows.dtype == np.float16:
        _sort_halves(rows.view(np.int16), threads)
    elif threads > 1 and rows.size > rows.shape[-1]:
        _in_halves(_sort_rows, _longest_outer_axis(rows), threads, rows)
    elif threads > 1 and not by_radix:
        # The sides of a partition need no merge.
        rows.partition(_cut(rows.size, threads))
        _in_halves(_sort_rows, -1, threads, rows)
    else:
        rows.sort(stable=by_radix)


def _sort_halves(bits: HostArray, threads: int) -> None:
    """As integers: with AVX-512, NumPy 2.4 leaves repeated negative float16 values out of order."""
    bits ^= (bits >> 15) & 0x7FFF
    # The negative NaNs are now the least, and wrap around to join the others.
    bits -= _HALF_NANS
    _sort_rows(bits, threads)
    bits += _HALF_NANS
    bits ^= (bits >> 15) & 0x7FFF


def _pooled_like(a: HostArray) -> HostArray:
    strides = layout.strides_like(a.shape, [a.strides])
    return numpy_view(allocate(CPU, a.dtype, a.shape, strides))


def sort(source: HostArray, target: HostArray, axis: int, descending: bool) -> None:
    """`target` is `source` itself, or other memory of its shape and dtype."""
    kind = source.dtype.kind
    checked = kind in "fc" and source.size >= _CHECKED_SORT
    if source is target and (descending or checked or _threads_for(source.size) > 1):
        # It may take several steps, between which an interrupt would leave wrong elements.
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


def _ties(rows: HostArray, ascending: HostArray | None = None) -> _Ties:
    """The NaNs, and the zeros if one is negative. The sorted rows tell faster that none is."""
    has_nan = np.isnan(rows.max() if ascending is None else ascending[..., -1]).any()
    ties: _Ties = [(np.isnan, rows[np.isnan(rows)])] if has_nan else []
    if ascending is not None and rows.ndim == 1:
        first = ascending.searchsorted(rows.dtype.type(0))
        if first == len(rows) or ascending[first] != 0:
            return ties
    # As a signed integer, -0.0 is the least of all.
    if rows.view(f"i{rows.itemsize}").min() == -(1 << (8 * rows.itemsize - 1)):
        ties.append((lambda a: a == 0, rows[rows == 0]))
    return ties


@functools.cache
def _vectors_pay() -> bool:
    """Whether NumPy's vectorised sort beats its plain one, as it does not on AMD's Zen 4.

    All ways to sort give the same result, so a wrong answer only costs time.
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
    if rows.shape[-1] <= ranks.LONGEST_ROW:
        return False
    return not _takes_radix(rows) and (rows.shape[-1] < _LONG_ROW or _looks_ordered(rows))


def _looks_ordered(rows: HostArray) -> bool:
    """NumPy's stable sort takes linear time on rows that rise or fall, which is worth a look."""
    some = rows[(0,) * (rows.ndim - 1)][:: max(1, rows.shape[-1] // _SAMPLES)]
    rises = np.count_nonzero(some[:-1] < some[1:])
    return rises == len(some) - 1 or not (rises or (some[:-1] == some[1:]).any())


def argsort(source: HostArray, axis: int, descending: bool, stable: bool) -> HostArray:
    keys = _mirrored(source) if descending else source
    if (threads := _threads_for(keys.size)) == 1 or keys.size == keys.shape[axis]:
        return _argsort(keys, axis, stable)

    def fill(rows: HostArray, order: HostArray, threads: int) -> None:
        if threads > 1 and rows.size > rows.shape[-1]:
            _in_halves(fill, _longest_outer_axis(rows), threads, rows, order)
        else:
            order[...] = _argsort(rows, -1, stable)

    order = np.empty(keys.shape, np.intp)
    fill(keys.swapaxes(axis, -1), order.swapaxes(axis, -1), threads)
    return order


def _argsort(keys: HostArray, axis: int, stable: bool) -> HostArray:
    if keys.dtype.kind != "f" and _takes_radix(keys.swapaxes(axis, -1)):
        return keys.argsort(axis, stable=True)
    repairs = _CHECKED_ARGSORT <= keys.size < 2**31 and keys.shape[axis] > _SHORT_ROW
    rows, vectorised = keys.swapaxes(axis, -1), keys.itemsize > 2 and keys.dtype.kind != "c"
    if not (stable and repairs) or not vectorised or _looks_ordered(rows):
        return keys.argsort(axis, stable=stable)
    # Sorting as well is quicker than gathering by the order.
    repeats = _repeats(np.sort(rows))
    # Putting most of the positions in order afterwards takes up to five times as long.
    if 2 * np.count_nonzero(repeats) > keys.size:
        return keys.argsort(axis, stable=True)
    order = keys.argsort(axis)
    _order_ties(repeats, order.swapaxes(axis, -1))
    return order


def _repeats(ascending: HostArray) -> HostArray:
    """Which elements tie with the one before."""
    repeats = np.zeros(ascending.shape, bool)
    np.equal(ascending[..., :-1], ascending[..., 1:], out=repeats[..., 1:])
    if np.isnan(ascending[..., -1]).any():
        repeats[..., 1:] |= np.isnan(ascending[..., :-1])
    return repeats


def _order_ties(repeats: HostArray, order: HostArray) -> None:
    """Sort the positions within each run of equal elements."""
    if repeats.any():
        tied = repeats.copy()
        tied[..., :-1] |= repeats[..., 1:]
        runs_and_positions = (~repeats[tied]).cumsum() << 32 | order[tied]
        runs_and_positions.sort()
        order[tied] = runs_and_positions & (2**32 - 1)
