"""Quantiles, averages, partial and lexical sorts, and the operations on sets."""

import numpy as np
import pytest

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, compare, sample

_METHODS = [
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
    "lower",
    "higher",
    "midpoint",
    "nearest",
]


@composed
def test_medians_and_quantiles(agree):
    agree(
        """
        xp.median(a), np.median(a, 0), xp.median(t, (2, 0), keepdims=True), xp.median(i, -1)
        xp.median(o), xp.median(h), xp.median(a, 0, v), xp.median(e, 1), xp.median(e)
        xp.quantile(t, [[0.1, 1]], 1), xp.percentile(a, 30), xp.quantile(i, 1), xp.quantile(f, 0.3)
        xp.percentile(a, k, 1, keepdims=True), xp.quantile(a, 0.7, 0, v), xp.quantile(f, [0.3])
        a[1, 2] = np.nan; xp.median(a, 0), xp.quantile(a, [0, 0.5], 1), xp.nanmedian(a)
        a[1, 2] = a[0] = np.nan; xp.nanmedian(a, 1), xp.nanpercentile(a, 40, 0), xp.nanmedian(i)
        """
    )


@pytest.mark.parametrize("method", _METHODS)
def test_every_method_gives_numpys_bits(method):
    a, q = sample((12, 12)), np.append(np.arange(25) / 24, [0.01, 0.37, 0.99])
    gaps = np.where(np.tri(12, dtype=bool), a, np.nan)

    def quantiles(xp, a, gaps):
        return xp.quantile(a, q, 1, method=method), xp.nanquantile(gaps, q, 1, method=method)

    compare(quantiles, a, gaps)


@composed
def test_averages(agree):
    agree(
        """
        xp.ptp(a), np.ptp(i, 0, keepdims=True), xp.ptp(a, 0, v), xp.average(i, 1, returned=True)
        xp.average(i, 1, k, True), xp.average(i, weights=i, returned=True), xp.average(i)
        xp.average(i[None], (2, 1), i.T, keepdims=True), xp.average(k, 0, [1, 2, 3, 4])
        xp.cov(i), xp.cov(k), np.cov(k, u, bias=True), xp.cov(i.T, k, False), xp.cov(e)
        xp.cov(i, fweights=k, aweights=u, ddof=2), xp.cov(i + 1j * k), xp.cov(k, ddof=4)
        xp.corrcoef(i), xp.corrcoef(k), np.corrcoef(k, u * 1j), xp.corrcoef(k, u, dtype="f4")
        """,
        ulps=16,
    )


@composed
def test_sorts_and_sets(agree):
    agree(
        """
        xp.partition(a, 1)[:, 1], xp.partition(a, (0, -1), None)[::11], a.argpartition(2, 0)[2]
        xp.lexsort(i), np.lexsort((k, k % 2)), xp.lexsort((a, i > 3), 0), xp.lexsort([e])
        xp.unique(i % 2, True, True, True, 1), xp.unique(i[None] > 0, axis=1), xp.unique(e, axis=0)
        xp.union1d(i, k), xp.intersect1d(i, k), xp.setxor1d(i, k), xp.setdiff1d(i, [5, 3])
        xp.intersect1d(i, k, False, True), xp.intersect1d(k[:3], i[0], True, True)
        xp.setdiff1d(i[0], k, True), xp.setxor1d(e, e), xp.intersect1d(e, v, return_indices=True)
        """
    )


@composed
def test_errors(refuse):
    refuse(
        """
        xp.median(a, 2)  # out of bounds
        xp.median(a, (0, 0))  # repeated
        xp.quantile(a, 1.5)  # range
        xp.percentile(z, 5)  # real
        xp.nanquantile(a, 0.5, method="best")  # method
        xp.average(a, weights=v)  # axis must be specified
        xp.average(a, 0, v)  # shape of weights
        xp.average(v, weights=v * 0)  # zero
        xp.cov(t)  # dimensions
        xp.cov(a, fweights=v)  # integer
        xp.cov(a, aweights=-k)  # negative
        xp.cov(a, aweights=k[1:])  # incompatible
        xp.partition(a, 4)  # out of bounds
        xp.argpartition(a, 1.0)  # integer
        xp.lexsort((a, v))  # same shape
        xp.lexsort(())  # keys
        xp.unique(a, axis=2)  # out of bounds
        """
    )


def test_a_median_reads_nothing_back_and_leaves_its_operand(configure):
    configure(device="cpu@nvidia")
    a = sample((3, 50))
    x = ka.array(a)
    with ka.profile() as profile:
        ka.evaluate(ka.median(x, 1, overwrite_input=True))
    assert profile.launches and not profile.transfers
    assert_same(x, a)
