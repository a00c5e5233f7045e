"""Reductions share launches with their siblings, their epilogues and later passes over rows."""

import itertools

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same, compare, sample, whole_numbers

DEFAULT_DEVICES = ("cpu", "cpu@nvidia")


def kinds(profile):
    return [launch.name.split("_")[0] for launch in profile.launches]


def softmax(xp, x):
    weights = xp.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layer_norm(xp, x, gain):
    mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    return (x - mean) / xp.sqrt(variance + 1e-5) * gain


@pytest.mark.parametrize("spec", ["cpu", "opencl", "cpu@nvidia"])
def test_a_softmax_is_one_launch_with_no_large_temporary(spec):
    with ka.default_device(spec):
        for shape in [(37, 301), (5, 4099), (1001, 33)]:
            x = sample(shape)
            profile = compare(softmax, x, ulps=8)
            assert kinds(profile) == ["rows"]
            assert [a.nbytes for a in profile.allocations if a.nbytes > 8 * len(x)] == [x.nbytes]


def test_small_results_of_rows_wait_for_the_pass_that_uses_them(device, configure):
    configure(small=1000)
    inputs = sample((3, 20, 301), np.float32), sample(301, np.float32, 1)
    # PoCL allows a kernel too few arguments to take the last pass as well.
    expected = ["rows"] if device.limits.argument_bytes > 1024 else ["rows", "map"]
    assert kinds(compare(layer_norm, *inputs, ulps=8, atol=1e-6)) == expected


def test_rows_are_normalised_in_place(device):
    def normalise(xp, x):
        x[1:] /= abs(x[1:]).max(1, keepdims=True)
        x[1:] = x[1:] - x[:-1].max(1, keepdims=True)
        return x

    # The second statement reads rows that it would overwrite.
    assert kinds(compare(normalise, sample((40, 301)))) == ["rows", "rows", "map"]


def test_a_result_that_is_read_across_the_rows_waits_for_all_of_them(device):
    profile = compare(lambda xp, x: x - x.max(1), sample((70, 70)))
    assert kinds(profile) == ["reduce", "map"]


@pytest.mark.parametrize("axis", [0, 1])
def test_siblings_and_their_epilogue_share_a_pass(device, axis):
    def summary(xp, x):
        return (x.max(axis) - x.min(axis)) / (x * x).sum(axis), x.argmax(axis)

    assert kinds(compare(summary, whole_numbers((90, 301)))) == ["reduce"]


def test_a_large_reduction_takes_its_pending_siblings_along():
    a = sample(600_000)
    x = ka.array(a)
    low, high = x.min(), x.max()
    assert float(low) == a.min()
    assert not ka.explain(high)
    assert high == a.max()
    assert_same(x[x > 0], a[a > 0])


def test_short_axes_unroll_into_what_follows(device):
    def distances(xp, points, others):
        return xp.sqrt(((points[:, None] - others) ** 2).sum(-1))

    inputs = sample((70, 3)), sample((50, 3), seed=1)
    assert kinds(compare(distances, *inputs)) == ["map"]
    assert kinds(compare(lambda *args: distances(*args).argmin(1), *inputs)) == ["reduce"]


def test_a_short_sum_has_the_same_bits_unrolled_or_not(device):
    x = ka.array(sample((1100, 11), np.float32))
    costly, stored = ka.sin(x), ka.sin(x)
    ka.evaluate(stored)
    whole, unrolled = costly.sum(1), stored.sum(1)
    assert [ka.explain(total)[0].name[:3] for total in (whole, unrolled)] == [
        "red",
        "map",
    ]
    assert_same(whole, np.array(unrolled))


@pytest.mark.parametrize(("shape", "axis"), [((30, 1001), 1), ((700, 50), 0), ((90, 1001), None)])
def test_a_sums_bits_do_not_depend_on_what_it_is_fused_with(device, shape, axis):
    x, y = ka.array(sample((shape[0], shape[1] + 1))), ka.array(sample(shape[1], np.float32))

    def total(others):
        operand = x[:, 1:] * y
        result = operand.sum(axis, keepdims=True)
        ka.evaluate(*others(operand, result))
        return np.array(result)

    alone = total(lambda operand, result: [result])
    assert_same(total(lambda operand, result: [operand]), alone)
    assert_same(total(lambda operand, result: [operand / result, operand.max(axis)]), alone)


def test_a_sum_has_the_same_bits_in_one_launch_as_in_two(array_scalars):
    x = ka.array(sample(100_003))
    costly, stored = ka.tanh(x), ka.tanh(x)
    ka.evaluate(stored)
    shared, single = costly.sum(), stored.sum()
    assert [len(ka.explain(total)) for total in (shared, single)] == [2, 1]
    assert_same(shared, np.array(single))


def test_exact_reductions_of_a_few_megabytes_in_memory_are_numpys(configure):
    configure(small=1000)
    a = sample(50_000)
    x = ka.array(a)
    with ka.profile() as profile:
        assert (x.max(), x.argmin()) == (a.max(), a.argmin())
        assert not profile.launches
        assert (x * 2).max() == 2 * a.max()
    assert (len(profile.launches), profile.fallbacks) == (1, [])


def test_the_operands_of_a_small_operation_share_a_pass(configure, array_scalars):
    configure(small=1000)
    inputs = whole_numbers((5000,)), whole_numbers((5000,), seed=1)
    assert kinds(compare(lambda xp, x, y: (x * y).sum() / (x * x).sum(), *inputs)) == ["reduce"]


def test_a_row_that_is_settled_early_is_still_kept_whole():
    def chosen(xp, x):
        roots = xp.sqrt(abs(x)) // 0.125
        return xp.where((roots >= 0).any(1, keepdims=True), roots, 0)

    assert kinds(compare(chosen, sample((5, 2500)))) == ["rows"]


def test_a_sum_is_split_alike_beside_a_fold_of_another_dtype():
    with ka.default_device("cpu@nvidia"):
        x = ka.empty((65536, 1)) * ka.empty(8192)
        alone, count = ka.explain(x.sum(0)), (x > 0).any(0)
        for pair in itertools.permutations([count, x.sum(0)]):
            assert [each.grid for each in ka.explain(*pair)] == [each.grid for each in alone]
