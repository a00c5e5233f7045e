"""Distinct values and membership, composed of sorts, compactions and gathers."""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from karray.api import creation, searching, sorting, values
from karray.api.arrays import Array, wrap
from karray.api.hosted import mirrors
from karray.dispatch import indirect

__all__ = ["isin", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

# Up to this many test elements, comparing with each in turn fuses and beats any lookup.
_FEW = 32
# A table of the integers' range may have this many entries for each element of the operands.
_TABLE_ENTRIES = 8

# NumPy's own named tuples, which it does not export.
_All, _Counts, _Inverse = (
    type(function(0))._make for function in (np.unique_all, np.unique_counts, np.unique_inverse)
)


def _at(line: Array, positions: Array) -> Array:
    """`line[positions]` for positions that need no check, which would wait for the device."""
    table, steps = values.view_of(line), values.view_of(positions)
    first, stride = np.int64(table.offset), table.strides[0]
    places = indirect.advance(first, steps, line.size, stride, line.device)
    return values.from_view(indirect.gather(table, places, places.strides))


class _Table(NamedTuple):
    """Which of the integers from `low` up occur. A last entry stands for all others."""

    low: int
    present: Array

    @classmethod
    def of(cls, integers: Array, most_entries: int) -> "_Table | None":
        low, high = int(integers.min()), int(integers.max())
        if high - low >= most_entries:
            return None
        table = cls(low, creation.zeros(high - low + 2, bool, device=integers.device))
        entries = values.view_of(table.entry(integers))
        indirect.scatter(values.view_of(table.present), entries, np.True_)
        return table

    def entry(self, integers: Array) -> Array:
        # What lies below the range wraps around to above it.
        distance = integers.astype(np.uint64, copy=False) - np.uint64(self.low % 2**64)
        clipped: Array = distance.clip(None, self.present.size - 1)
        return clipped.astype(np.intp)

    def members(self, dtype: Any) -> Array:
        found: Array = searching.flatnonzero(self.present).astype(dtype) + self.low
        return found


def _run_starts(ordered: Array, equal_nan: bool) -> Array:
    """Which elements of a sorted line differ from the one before."""
    starts: Array = creation.empty(ordered.size, bool, device=ordered.device)
    earlier = ordered[:-1]
    differs = ordered[1:] != earlier
    starts[:1] = True
    # Only NaNs follow a NaN.
    starts[1:] = differs & (earlier == earlier) if equal_nan else differs
    return starts


def _inverse(order: Array, starts: Array) -> Array:
    inverse: Array = creation.empty(order.size, np.intp, device=order.device)
    indirect.scatter(*map(values.view_of, (inverse, order, starts.cumsum() - 1)))
    return inverse


def _run_lengths(firsts: Array, total: int) -> Array:
    lengths: Array = creation.empty_like(firsts)
    lengths[:-1] = firsts[1:] - firsts[:-1]
    lengths[-1:] = total - firsts[-1:]
    return lengths


def _distinct(x: Array, index: bool, inverse: bool, counts: bool, equal_nan: bool) -> list[Array]:
    """The sorted distinct values, then whichever of the others are asked for."""
    if values.is_small(x.device, x.size) or not x.size:
        shown = values.host_of(x) if x.size else values.stand_in(x)
        found = np.unique(shown, index, inverse, counts, equal_nan=equal_nan)  # type: ignore[call-overload]
        parts = found if isinstance(found, tuple) else [found]
        return [values.from_numpy(part, x.device) for part in parts]
    line = x.reshape(x.size)
    only_integers = x.dtype.kind in "iu" and not (index or inverse or counts)
    if only_integers and (table := _Table.of(line, _TABLE_ENTRIES * x.size)):
        return [table.members(x.dtype)]
    if index or inverse:
        ordered, order = sorting.sorted_with_order(line)
    else:
        ordered = sorting.sort(line)
    starts = _run_starts(ordered, equal_nan and x.dtype.kind in "fc")
    results = [ordered[starts]]
    if index:
        results.append(order[starts])
    if inverse:
        results.append(_inverse(order, starts).reshape(x.shape))
    if counts:
        results.append(_run_lengths(searching.flatnonzero(starts), x.size))
    return results


@mirrors(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """As `numpy.unique`. The values are sorted whatever `sorted` says."""
    x = values.as_array(ar)
    if axis is not None and (x.ndim != 1 or operator.index(axis) not in (0, -1)):
        raise values.NoKernel("kernels do not compare whole rows")
    wanted = map(bool, (return_index, return_inverse, return_counts, equal_nan))
    results = _distinct(x, *wanted)
    return tuple(results) if len(results) > 1 else results[0]


@mirrors(np.unique_values)
def unique_values(x: Any) -> Array:
    """The distinct values, sorted. Each NaN is distinct."""
    return _distinct(values.as_array(x), False, False, False, False)[0]


@mirrors(np.unique_counts)
def unique_counts(x: Any) -> Any:
    return _Counts(_distinct(values.as_array(x), False, False, True, False))


@mirrors(np.unique_inverse)
def unique_inverse(x: Any) -> Any:
    return _Inverse(_distinct(values.as_array(x), False, True, False, False))


@mirrors(np.unique_all)
def unique_all(x: Any) -> Any:
    return _All(_distinct(values.as_array(x), True, True, True, False))


def _by_search(x: Array, tests: Array) -> Any:
    ordered = sorting.sort(tests)
    # Leaving out the last keeps every position inside.
    return _at(ordered, searching.searchsorted(ordered[:-1], x)) == x


def _members(x: Array, tests: Array) -> Any:
    integers = x.dtype.kind in "iu" and tests.dtype.kind in "iu"
    if integers and np.promote_types(x.dtype, tests.dtype).kind == "f":
        # Signed with uint64 would be compared as floats. Only what both can hold can match.
        tests = tests[(tests >= 0) & (tests <= np.iinfo(x.dtype).max)].astype(x.dtype)
    if not tests.size:
        return creation.zeros(x.shape, bool, device=x.device)
    if tests.size <= _FEW:
        return functools.reduce(operator.or_, (x == tests[n, ...] for n in range(tests.size)))
    if integers and (table := _Table.of(tests, _TABLE_ENTRIES * (x.size + tests.size))):
        return _at(table.present, table.entry(x))
    return _by_search(x, tests)


def _narrowed(given: Any, other: Any) -> Any:
    """Numbers from the host in the floating type of the array that they meet, as a device may have
    no wider one. Those that it cannot hold match nothing, and so become NaN."""
    if isinstance(given, Array) or not isinstance(other, Array) or other.dtype.kind not in "fc":
        return given
    data = np.asarray(given)
    if np.can_cast(data.dtype, other.dtype) or not np.can_cast(
        data.dtype, other.dtype, "same_kind"
    ):
        return given
    with np.errstate(all="ignore"):
        narrow = data.astype(other.dtype)
        return np.where(narrow == data, narrow, np.nan)


@mirrors(np.isin)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    """As `numpy.isin`. `assume_unique` and `kind` are only hints."""
    sought, among = values.numeric(element), values.numeric(test_elements)
    x, tests = values.together(_narrowed(sought, among), _narrowed(among, sought))
    if values.is_small(x.device, max(x.size, tests.size)):
        shown = values.host_of(x), values.host_of(tests)
        return wrap(np.isin(*shown, assume_unique, invert, kind=kind))
    if kind is not None:
        np.isin(np.zeros(1, x.dtype), np.zeros(1, tests.dtype), kind=kind)  # NumPy's errors
    found: Array = _members(x if x.shape else x.reshape(1), tests.reshape(tests.size))
    return (~found if invert else found).reshape(x.shape)
