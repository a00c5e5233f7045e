"""Interpolation, convolution, gradients and integrals."""

import numpy as np
import pytest

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, compare, sample, whole_numbers


@composed
def test_interpolation(agree):
    agree(
        """
        xp.interp(a, [-1, 0, 0.5, 2], v), np.interp(0.3, xp.sort(v), f), xp.interp(e, v, v)
        xp.interp(k, [1], [5], -1, 9), xp.interp(a, v, f, period=-1.5)
        xp.interp(a, [0, 1], z[0, :2])
        xp.polyval(v, a), xp.polyval([1, 2], k), xp.polyval(np.poly1d(nv), v), xp.polyval(a, 2.0)
        """
    )


def test_interpolation_at_knots_and_infinities():
    knots = np.array([-np.inf, 0, 1, 1, 2, 3, 4, 5, 6])
    heights = np.array([1, 1, 2, 3, np.inf, np.inf, 0, np.nan, 7])
    x = np.append(np.arange(-1, 7, 0.5), [np.nan, np.inf, -np.inf])
    compare(lambda xp, *arrays: xp.interp(*arrays, right=-1), x, knots, heights)
    compare(lambda xp, *arrays: xp.interp(*arrays), [0.5], [0, np.nan], [0.0, 1.0])


@composed
def test_differences_and_integrals(agree):
    agree(
        """
        xp.gradient(a), np.gradient(F, 0.3, axis=1, edge_order=2), xp.gradient(k, [0, 2, 4, 6])
        xp.gradient(a, 2, v), xp.gradient(b[0], v, edge_order=2)
        xp.trapezoid(i), xp.trapezoid(i, k[:3], axis=0), np.trapezoid(i, i), xp.trapezoid(k, dx=0.5)
        xp.ediff1d(a), xp.ediff1d(v, [1, 2], 0), xp.ediff1d(e, to_begin=v)
        """
    )
    agree("xp.sinc(v * k), xp.sinc(0)", ulps=4)


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@composed
def test_convolution(agree, mode):
    agree(
        f"""
        xp.convolve(i.ravel(), k, "{mode}"), np.convolve(k, i.ravel(), "{mode}")
        xp.correlate(i.ravel(), k, "{mode}"), np.correlate(k, i.ravel(), "{mode}")
        xp.convolve(i.ravel() + 0.5, [np.inf, 1, 2], "{mode}"), xp.convolve(2, k, "{mode}")
        xp.correlate(k[:3] + 1j, i.ravel() - 2j, "{mode}")
        """
    )


@composed
def test_errors(refuse):
    refuse(
        """
        xp.interp(a, v, v[1:])  # same length
        xp.interp(a, [], [])  # empty
        xp.interp(a, a, a)  # too deep
        xp.interp(z, v, v)  # cast
        xp.interp(a, v, v, period=0)  # period
        xp.convolve(v, [])  # empty
        xp.correlate(a, v)  # too deep
        xp.convolve(v, v, "most")  # mode
        xp.gradient(a, v, v)  # length
        xp.gradient(a, 1, 2, 3)  # number of arguments
        xp.gradient(t, edge_order=2)  # too small
        xp.gradient(a, edge_order=3)  # edge_order
        xp.trapezoid(a, v[1:])  # broadcast
        xp.ediff1d(k, 0.5)  # to_end
        """
    )


def test_numpy_works_on_large_arrays_where_it_is_faster(configure):
    configure(small=8)
    a = np.sort(sample(50))
    x = ka.array(a)
    for call in np.median, lambda x: np.interp(x / 2, x, x), lambda x: np.convolve(x, x[:9]):
        assert_same(call(x), call(a))


def test_across_workgroups(device):
    def results(xp, x, knots, whole):
        return xp.interp(x, knots, whole[:300]), xp.convolve(whole, whole[:40], "same")

    compare(results, sample(20_000), np.sort(sample(300, seed=1)), whole_numbers((20_000,)))


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize(("length", "taps"), [(40_000, 37), (70, 70), (5, 90)])
def test_windows_are_summed_in_registers(mode, length, taps):
    def results(xp, x, weights):
        return xp.convolve(x, weights, mode), xp.correlate(x[::-1], weights, mode)

    profile = compare(results, whole_numbers((length,)), whole_numbers((taps,), seed=1))
    assert [launch.name for launch in profile.launches].count("slide") == 2
