"""What a GPU does in one launch and one pass over memory, and that this costs no accuracy."""

import math

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same, compare, sample, whole_numbers

DEFAULT_DEVICES = ("cpu@nvidia",)


@pytest.fixture
def gpu(device):
    """A device with a GPU's schedules: the one under test, or else an imitated one."""
    with ka.default_device(device if device.tuning.forward_progress else "cpu@nvidia") as chosen:
        yield chosen


@pytest.fixture
def imitated():
    """An imitated GPU, for behaviour that is the same on every back end."""
    with ka.default_device("cpu@nvidia"):
        yield


def softmax(xp, x):
    weights = xp.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def forces(xp, points):
    apart = points[None] - points[:, None]
    pull = ((apart * apart).sum(-1) + 0.01) ** -1.5
    return xp.sum(apart * pull[:, :, None], 1)


CASES = {
    "sum": (lambda xp, a: a.sum(), (70_001,), "reduce_along_group"),
    "sums of 3 columns": (lambda xp, a: a.sum(0), (20_001, 3), "reduce_columns"),
    "sums of rows of 20": (lambda xp, a: a.sum(1), (1001, 20), "reduce_short_rows"),
    "std": (lambda xp, a: a.std(), (70_001,), "reduce_along_group"),
    "mean and var": (lambda xp, a: a.var(0) - a.mean(0), (1024, 70), "reduce_columns"),
    "cumsum": (lambda xp, a: a.cumsum(), (70_001,), "scan_along_group"),
    "cumsum of columns": (lambda xp, a: a.cumsum(0), (1100, 64), "scan_columns"),
    "cumsum of rows of 20": (lambda xp, a: a.cumsum(1), (1001, 20), "scan_short_rows"),
    "softmax": (softmax, (8, 50_257), "rows_in_teams"),
    "forces": (forces, (90, 3), "reduce_columns"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_one_launch_with_no_large_temporary(gpu, case):
    function, shape, kernel = CASES[case]
    a = whole_numbers(shape)
    profile = compare(function, a, ulps=16, atol=1e-12 * (case == "forces"))
    assert [launch.name for launch in profile.launches] == [kernel]
    assert sum(each.nbytes for each in profile.allocations) <= a.nbytes + 16 * len(a)


@pytest.mark.parametrize("shape", [(300_001,), (5000, 64)])
def test_results_repeat_while_workgroups_race(gpu, shape):
    x = ka.array(sample(shape))
    runs = {np.array(x.cumsum(0)).tobytes() + np.array(x.sum(0)).tobytes() for _ in range(5)}
    assert len(runs) == 1


def test_scans_and_sums_of_other_sizes_leave_no_trace_on_each_other(gpu):
    for seed, length in enumerate([70_001, 40_000, 90_001, 70_001]):
        compare(lambda xp, a: (a.cumsum(), a.sum()), whole_numbers((length,), seed=seed))


def exact_variance(column):
    mean = math.fsum(column) / len(column)
    deviations = column.astype(np.longdouble) - mean
    return ((deviations - deviations.mean()) ** 2).mean()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_variance_in_one_pass_is_within_a_few_roundings(imitated, dtype):
    noise = sample(40_000, dtype)
    large = np.finfo(dtype).eps ** -0.75
    outlier = np.concatenate([[large], noise[1:]])
    columns = np.stack([noise, noise + large, outlier, np.arange(40_000) + large], 1).astype(dtype)
    exact = np.apply_along_axis(exact_variance, 0, columns).astype(dtype)
    for given, axis in ((columns, 0), (columns.T.copy(), 1)):
        with ka.profile() as profile:
            assert_same(ka.array(given).var(axis), exact, ulps=8)
        assert len(profile.launches) == 1


def test_a_variance_keeps_nan_overflow_and_zero(imitated):
    rows = sample((9, 3000))
    rows[5:7, :2], rows[6, 2], rows[7, [0, 512]] = (1.7e308, -1.7e308), np.inf, (1.7e308, -1.7e308)
    rows[0, 0], rows[1, -1], rows[2, 77], rows[3, 5], rows[4] = np.inf, -np.inf, np.nan, 1e200, 2.5
    with np.errstate(all="ignore"):
        compare(lambda xp, a: a.var(1, ddof=1), rows, ulps=8)


def test_rows_of_16_have_the_same_bits_unrolled_or_staged(imitated):
    points, centres = ka.array(sample((600, 1, 16))), ka.array(sample((32, 16), seed=1))
    outer, stored = points * centres, points * centres
    ka.evaluate(stored)
    unrolled, staged = outer.sum(-1), stored.sum(-1)
    assert [ka.explain(x)[0].name[:3] for x in (unrolled, staged)] == ["map", "red"]
    assert_same(unrolled, np.array(staged))


def test_outputs_that_share_a_value_have_the_bits_of_those_that_do_not(imitated):
    rows, columns = ka.array(sample((90, 1, 1))), ka.array(sample((301, 3), seed=1))
    weights = ka.exp(ka.sin(rows * columns[:, :1]))
    fused, stored = columns * weights, columns * weights
    shared = np.array(fused.sum(1))
    ka.evaluate(stored)
    assert_same(stored.sum(1), shared)


@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("length", [128, 131])
@pytest.mark.parametrize("part", [np.s_[:-1], np.s_[1:], np.s_[:0:-1]], ids=str)
def test_rows_are_written_in_packs_however_they_are_aligned(imitated, dtype, length, part):
    def shifted(xp, a, out):
        out[:, part] = a[:, :-1] - a[:, :-1].min(1, keepdims=True)
        return out

    a, out = (sample((19, length), dtype, seed) for seed in range(2))
    assert [launch.name for launch in compare(shifted, a, out).launches] == ["rows_in_teams"]
