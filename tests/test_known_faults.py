"""Small inputs on which other array libraries have given wrong results."""

import numpy as np
import pytest

import karray as ka
from tests.support import FLOATS, assert_same, compare


def overlap_in_another_order(xp):
    a, b = xp.arange(10000).reshape(100, 100), xp.arange(10000)
    if xp is ka:
        ka.evaluate(a, b)
    a += a.T
    b[1:] += b[:-1]
    return a, b


def c_and_fortran_operands(xp):
    a = xp.asarray(np.arange(6).reshape(2, 3))
    return a - xp.asarray(np.asfortranarray(np.arange(6).reshape(2, 3))), a - xp.asfortranarray(a)


def nan_and_infinity_in_extremes(xp):
    a = xp.zeros(5000)
    a[4097] = np.nan
    return a.max(), a.min(), xp.asarray([-np.inf] * 3).max()


def scan_carries(xp):
    ones = xp.ones(1025, int)
    return xp.ones((1025, 3), int).cumsum(0), xp.cumulative_sum(ones, include_initial=True)


def reduction_feeding_a_map(xp):
    a = xp.asarray([1.0, 2, 3, 4])
    return a / a.max()


def write_after_deferred_reads(xp):
    results = []
    for a in (xp.ones(3), xp.asarray([1.0, 1, 1])):
        results += [a * 2, xp.array(a)]
        a[::2] = 7
    return results


def products_that_cancel(xp):
    a, b = xp.asarray([0.1, 1e8 / 3]), xp.asarray([0.1, 1e8 / 3])
    return a * a - a * a.copy(), a * a - a * b


def division_of_negative_integers(xp):
    a = xp.asarray([-7, 7])
    return a // -2, a % 4


def division_that_traps(xp):
    a, b = xp.asarray([-(2**31), 5], np.int32), xp.asarray([-1, 0], np.int32)
    return xp.remainder(a, b), a // b


def undefined_in_c(xp):
    a = xp.full(70, -5, np.int64)
    return a << xp.arange(70), a >> xp.arange(70), abs(xp.asarray([-(2**63)]))


def cast_of_nan_beside_numbers(xp):
    a = xp.asarray([np.nan, 1.5, np.inf] * 40)
    return xp.where(xp.isfinite(a), a.astype(np.int32), -1)


def nan_sorts_last(xp):
    results = []
    for dtype in FLOATS:
        a = xp.asarray([2, np.nan, 1], dtype)
        ordered = xp.sort(a)
        results += [ordered, xp.searchsorted(ordered[:2], a), xp.searchsorted(ordered, a)]
    return results


def last_of_repeated_writes_wins(xp):
    a = xp.zeros(2, int)
    a[xp.arange(10000) % 2] = xp.arange(10000)
    return a


def more_operands_than_a_kernel_takes(xp):
    return sum([xp.asarray([i, 1.0]) for i in range(300)])


CASES = {
    "negative strides": lambda xp: xp.asarray(np.arange(9000)).reshape(2, 1500, 3)[::-1].sum(1),
    "ties": lambda xp: (xp.ones(100000).argmax(), xp.asarray([1, np.nan, 7, np.nan]).argmax()),
    "long float32 sum": lambda xp: xp.ones(2**25, np.float32).sum(),
    "rounding inside a chain": lambda xp: (
        xp.asarray([2049.0], np.float32).astype(np.float16).astype(np.float32) + 1
    ),
    "tall grid": lambda xp: (xp.ones((70000, 3)) + xp.arange(3)).sum(1),
    "weak scalars": lambda xp: (
        xp.ones(1, np.float32) * 0.1,
        xp.divide(xp.asarray([1.5]), 2, dtype=np.float64),
    ),
    "subnormals": lambda xp: xp.asarray([2.0**-126], np.float32) / 4 > 0,
} | {
    case.__name__: case
    for case in (
        overlap_in_another_order,
        c_and_fortran_operands,
        nan_and_infinity_in_extremes,
        scan_carries,
        reduction_feeding_a_map,
        write_after_deferred_reads,
        products_that_cancel,
        division_of_negative_integers,
        division_that_traps,
        undefined_in_c,
        cast_of_nan_beside_numbers,
        nan_sorts_last,
        last_of_repeated_writes_wins,
        more_operands_than_a_kernel_takes,
    )
}


@pytest.mark.parametrize("case", CASES)
def test_numpys_answer(device, case):
    compare(CASES[case])


def test_more_than_two_billion_positions(device):
    rows, columns = ka.array(np.ones((2**16, 1), bool)), ka.array(np.ones(2**15 + 1, bool))
    with ka.profile() as profile:
        assert int(ka.count_nonzero(rows & columns)) == 2**16 * (2**15 + 1)
    assert profile.launches[0].index_dtype == np.int64


def test_a_broadcast_view_refuses_writes(device):
    base = ka.zeros(1)
    a = ka.broadcast_to(base, (1000,))
    with pytest.raises(ValueError, match="read-only"):
        a += 1
    assert_same(base, np.zeros(1))


def test_a_chain_of_twenty_thousand_terms(device):
    compare(lambda xp: sum([xp.ones(2) for _ in range(20000)]))


def test_an_index_out_of_range_is_refused_and_left_as_it_was(device):
    a, index = ka.array([0, 1, 2]), ka.array([-1, 0, 3])
    with ka.profile() as profile:
        for source in (a, ka.arange(3)):
            with pytest.raises(IndexError, match="index 3 is out of bounds"):
                source[index]
        with pytest.raises(IndexError, match="index 3 is out of bounds"):
            a[index] = 7
        assert_same(a[index[:2]], np.array([2, 0]))
    assert profile.launches and not profile.fallbacks
    assert_same(a, np.arange(3))
    assert_same(index, np.array([-1, 0, 3]))
