"""Functions whose kernels gain only at large sizes give all their medium calls to NumPy."""

import operator

import numpy as np
import pytest

import karray as ka
from tests.array_api.ordering import assert_identical
from tests.support import assert_same, sample, whole_numbers

SMALL = 2048
MEDIUM_CALLS = """
xp.isclose(a, a[::-1]); xp.gradient(a); xp.trapezoid(a); xp.polyval([1, 2], a); xp.round(a, 2)
xp.ediff1d(a, 0); xp.convolve(a, [1.0, 2.0]); xp.average(a, weights=a * a); xp.cov(a, a[::-1])
xp.nanstd(a); xp.nanmax(a); xp.histogram(a, [0, 1, 2])[0]; xp.digitize(0.5, xp.sort(a))
xp.min(a, initial=-9); xp.sum(a, dtype="f4"); a.prod(); xp.prod(A, 0)
xp.sum(a * 1j); xp.var(a > 0); A.argmax(1); (A > 3).any(0); xp.nonzero(a > 0)[0]; xp.where(a > 0)[0]
xp.unique(a); xp.isin(a, [1, 2]); xp.vdot(a, a); xp.vecdot(A, A); xp.einsum("ij,ij->i", A, A)
xp.linalg.norm(a); xp.linalg.multi_dot([A, A.T, A]); xp.trace(A); xp.fft.fftfreq(a.size)
xp.add.reduce(a, initial=1); xp.add.reduceat(a, [0, 9]); xp.fmax(a * 0, -0.0); xp.square(a + 0.3j)
"""


@pytest.mark.parametrize("text", MEDIUM_CALLS.strip().replace("\n", "; ").split("; "))
def test_a_medium_call_has_numpys_bits_whatever_is_pending(configure, text):
    configure(small=SMALL)
    a = sample(3 * SMALL)
    expected = np.asarray(eval(text, {"xp": np, "a": a, "A": a.reshape(-1, 128)}))
    for x in ka.array(a), -ka.array(-a):
        with ka.profile() as profile:
            result = eval(text, {"xp": ka, "a": x, "A": x.reshape(-1, 128)})
            assert_identical(result, expected, text)
        assert all(launch.name.startswith("map") for launch in profile.launches)


@pytest.mark.parametrize("name", ["nansum", "ptp", "linalg.norm", "count_nonzero"])
def test_a_large_call_still_fuses_with_its_operand(configure, name):
    configure(small=100)
    a, function_of = whole_numbers((5000,)), operator.attrgetter(name)
    x = ka.array(a) * 2
    assert function_of(ka)(x) == function_of(np)(a * 2)
    assert ka.explain(x)


@pytest.mark.parametrize("dtype", ["i2", "u8", "?"])
def test_numpy_takes_an_exact_reduction_of_an_operand_in_memory(configure, dtype):
    configure(small=100)
    a = sample((30, 100), dtype)
    x = ka.array(a)
    with ka.profile() as profile:
        assert_same(ka.bitwise_or.reduce(x, None), np.bitwise_or.reduce(a, None))
        assert_same(ka.count_nonzero(x), np.intp(np.count_nonzero(a)))
        assert_same(ka.max(x, initial=1), np.max(a, initial=1))
    assert not profile.launches


@pytest.mark.parametrize("name", ["cumsum", "cumprod"])
def test_numpy_scans_a_line_of_integers_in_memory(configure, name):
    configure(small=100)
    data = sample(5000, np.int64)
    x, expected = ka.array(data), getattr(data[::-1], name)()
    for operand, is_numpys in ((x[::-1], True), ((x * 1)[::-1], False)):
        with ka.profile() as profile:
            assert_same(getattr(operand, name)(), expected)
        assert bool(profile.launches) != is_numpys


@pytest.mark.parametrize(
    "text",
    [
        "a.sum(0, dtype='f4')",
        "xp.sum(a, 0, initial=0)",
        "xp.add.reduce(a, dtype='f4')",
        "xp.add.reduceat(a, [0])",
        "xp.average(a, 0) * len(a)",
        "xp.nansum(a, 0)",
        "xp.nanmean(a, 0) * len(a)",
        "a.mean(0, dtype='f4') * len(a)",
        "xp.linalg.vector_norm(a, axis=0, ord=1)",
        "xp.trapezoid(a, axis=0) + a[0]",
        "xp.tile(a[:, 0], 200).sum(where=xp.arange(200 * len(a)) % 200 == 0)",
    ],
)
def test_a_medium_sum_that_numpy_would_not_take_in_pairs_stays_accurate(configure, text):
    configure(small=3000)
    found = eval(text, {"xp": ka, "a": ka.array(np.full((4000, 2), 0.1, "f4"))})
    assert np.all(abs(np.array(found) - 400) < 1e-4)


def test_padding_with_a_mean_has_the_same_bits_whatever_is_pending(configure):
    configure(small=1000)
    x = ka.array(sample((60, 81)))
    pending = ka.pad(x * 1, 1, "mean")
    assert ka.pad(x, 1, "mean").tobytes() == pending.tobytes()


def test_structures_are_argsorted_by_their_fields(configure):
    configure(small=24576, fallback="allow")
    data = np.zeros(2000, [("a", "i4"), ("b", "f4")])
    data["a"], data["b"] = np.arange(2000) % 7, sample(2000)
    assert_same(ka.argsort(ka.array(data)), np.argsort(data))


IN_MEMORY_CALLS = """
xp.linspace(a[0], a[1], a.size); xp.bincount(i, a); xp.bincount(i); xp.diff(a, 2)
xp.astype(a, "f4"); xp.concatenate([a, i]); xp.choose(i % 2, [a, i]); xp.insert(a, 3, 1)
xp.arange(0.1, 9, 8.9 / a.size); xp.full_like(i, 2.5); xp.array_equal(a, a); xp.diff(a, 1, 0, 1)
xp.add(a, i, out=a.copy(), where=i == 3); xp.divmod(i, 7)[1]; xp.isnan(i); a * 1j + a; i // -7
"""


@pytest.mark.parametrize("text", IN_MEMORY_CALLS.strip().replace("\n", "; ").split("; "))
def test_what_numpy_gets_only_in_memory_has_the_kernels_bits(configure, text):
    a, i = sample(3 * SMALL), np.arange(3 * SMALL) * 7 % 1000
    configure(small=SMALL)
    in_memory = eval(text, {"xp": ka, "a": ka.array(a), "i": ka.array(i)})
    configure(small=0)
    by_kernels = eval(text, {"xp": ka, "a": -ka.array(-a), "i": -ka.array(-i)})
    assert np.array(in_memory).tobytes() == np.array(by_kernels).tobytes()


def test_a_sparse_mask_costs_no_launch_and_sums_in_pairs_whatever_is_pending(configure):
    configure(small=100)
    a, flags = np.full(400_000, 0.1, "f4"), np.arange(400_000) % 1000 == 7
    x, mask = ka.array(a), ka.array(flags)
    with ka.profile() as profile:
        assert_same(x.sum(where=mask), a[flags].sum())
        assert_same(ka.sum(x, where=mask, initial=1), a[flags].sum(initial=1))
    assert not profile.launches
    assert_same((x * 1).sum(where=mask & mask), a[flags].sum())
    configure(small=10_000)
    out, doubled = ka.array(a), x * 2
    with ka.profile() as profile:
        ka.add(x, x, out=out, where=mask)
    assert not profile.launches
    ka.add(x, 1, out=x, where=mask)
    assert_same(out, np.where(flags, a + a, a))
    assert_same(doubled, a * 2)


def test_a_large_product_with_a_few_integer_weights_fuses(configure):
    configure(small=8)
    pixels, weights = np.arange(3000).reshape(-1, 20, 3).astype("u1"), np.array([299, 587, 114])
    x, w = ka.array(pixels), ka.array(weights)
    with ka.profile() as profile:
        grey = np.asarray(x.astype(int) @ w // 1000)
    np.testing.assert_array_equal(grey, pixels.astype(int) @ weights // 1000, strict=True)
    assert len(profile.launches) == 1
