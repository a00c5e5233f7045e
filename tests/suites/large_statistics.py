"""Statistics at sizes that span workgroups, whose sorts and scatters PoCL compiles slowly."""

import numpy as np

import karray as ka
from tests.support import assert_same, compare, sample, whole_numbers


def test_einsum_across_workgroups(device):
    def contractions(xp, x, y):
        return xp.einsum("bij,bkj->bki", x, y), xp.einsum("bij,bij->i", x, x)

    compare(contractions, whole_numbers((3, 70, 90)), whole_numbers((3, 40, 90), seed=1))


def test_quantiles_across_workgroups(device):
    a = sample((3, 5000))
    gaps = np.where(a > 1, np.nan, a)
    compare(lambda xp, a, gaps: (xp.percentile(a, [5, 50]), xp.nanmedian(gaps, 1)), a, gaps)


def test_samples_on_and_beside_the_edges_across_workgroups(device):
    edges = np.linspace(-0.7, 1.3, 12)
    a = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), sample(30_000)])
    a[-1] = np.nan

    def totals(xp, a, weights):
        return [xp.histogram(a, 11, (-0.7, 1.3), weights=each)[0] for each in (None, weights)]

    compare(totals, a, whole_numbers(a.shape))


def test_weighted_counts_repeat_and_are_accurate(device):
    bins, weights = np.arange(30_000) % 7, abs(sample(30_000))
    first, second = (ka.bincount(ka.array(bins), ka.array(weights)) for _ in range(2))
    assert_same(first, np.asarray(second))
    assert_same(first, [weights[number::7].sum() for number in range(7)], ulps=4)
