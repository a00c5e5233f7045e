"""Bins, and the counts and sums in them."""

import numpy as np
import pytest

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, compare, sample, whole_numbers


@composed
def test_counts(agree):
    agree(
        """
        xp.bincount(k), np.bincount(k, v, 5), xp.bincount(k[:0], minlength=2), xp.bincount([])
        xp.digitize(a, [-1, 0, 1]), np.digitize(i, xp.asarray([5, 3, 3]), True), xp.digitize(o, [])
        xp.histogram(a), np.histogram(a, 3, (0, a.max()), True), xp.histogram(a, [-1, 0, 0, 9])
        xp.histogram(a, 4, weights=i), xp.histogram(a, 2, weights=i * 1j), xp.histogram(e, 2)
        xp.histogram(f, 3), xp.histogram(a * 0), xp.histogram_bin_edges(m, 2), xp.histogram(a, [1])
        r = xp.histogram2d(a[0], v, (2, [-1, 0, 3]), weights=k, density=True); r[0].copy(), r[1:]
        r = xp.histogramdd(a.T, 2, [None, (0, 1), None]); r[0].copy(), r[1]
        """
    )


@pytest.mark.parametrize(
    "estimator", ["auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges"]
)
def test_estimators(estimator):
    def edges(xp, a):
        return [xp.histogram_bin_edges(a, estimator, bounds) for bounds in (None, (-1, 2))]

    compare(edges, np.random.default_rng(0).normal(size=500))


@composed
def test_errors(refuse):
    refuse(
        """
        xp.bincount(k - 1)  # negative
        xp.bincount(v)  # cast
        xp.bincount(i)  # too deep
        xp.bincount(k, v[1:])  # same length
        xp.bincount(k, minlength=-1)  # minlength
        xp.digitize(a, k)  # monotonically
        xp.digitize(z, [0])  # complex
        xp.histogram(a, 0)  # positive
        xp.histogram(a, 2.5)  # integer
        xp.histogram(a, k)  # monotonically
        xp.histogram(a, "best")  # estimator
        xp.histogram(a, "fd", weights=a)  # weighted
        xp.histogram(a / 0)  # not finite
        xp.histogram(a, range=(1, 0))  # larger
        xp.histogram(a, weights=v)  # same shape
        xp.histogram2d(v, v[1:])  # same length
        xp.histogramdd(a, (2, 2))  # dimension
        """
    )


def test_samples_on_and_beside_the_edges_across_workgroups(device):
    edges = np.linspace(-0.7, 1.3, 12)
    a = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), sample(30_000)])
    a[-1] = np.nan

    def totals(xp, a, weights):
        return [xp.histogram(a, 11, (-0.7, 1.3), weights=each)[0] for each in (None, weights)]

    compare(totals, a, whole_numbers(a.shape))


def test_weighted_counts_repeat_and_are_accurate(device):
    bins, weights = np.arange(30_000) % 7, abs(sample(30_000))
    first, second = (ka.bincount(ka.asarray(bins), ka.asarray(weights)) for _ in range(2))
    assert_same(first, np.asarray(second))
    assert_same(first, [weights[number::7].sum() for number in range(7)], ulps=4)
