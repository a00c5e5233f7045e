"""The `fft` extension."""

import numpy as np
import pytest

import karray as ka
from karray import fft
from tests.array_api.libraries import agrees, computed
from tests.support import assert_same, compare, sample

# A transform's error grows with the logarithm of its length, and these have up to 2**13 points.
ROUNDINGS = 13
NORMS = "backward", "ortho", "forward"
OF_REALS = fft.rfft, fft.ihfft, fft.rfft2, fft.rfftn


def signal(function, shape, dtype="c16"):
    return sample(shape, np.finfo(dtype).dtype if function in OF_REALS else dtype)


def check(function, x, **options):
    agrees(function, x, roundings=ROUNDINGS, **options)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_along_one_axis(device, name):
    function = getattr(fft, name)
    x = signal(function, (70, 131))
    check(function, x)
    for norm, n in zip(NORMS, (31, 64, 101), strict=True):
        check(function, x, n=n, axis=0, norm=norm)
    check(function, x, view=lambda x: x[::-2, 1::3])
    check(function, x[:0])
    check(function, x[:3, :1], n=1)
    check(function, signal(function, 1001, "c8"), view=lambda x: x[1:])


@pytest.mark.parametrize("stem", ["fft", "ifft", "rfft", "irfft"])
def test_along_several_axes(device, stem):
    function, planar = getattr(fft, f"{stem}n"), getattr(fft, f"{stem}2")
    x = signal(function, (9, 20, 33))
    check(function, x)
    check(function, x, s=(40, 5), axes=(2, 0), norm="ortho")
    check(function, x, s=x.shape, axes=(1, 0, 2))
    check(function, x, axes=[-1, 1], norm="forward", view=lambda x: x.T[::-1])
    check(planar, signal(function, (2, 12, 10), "c8"))
    check(planar, x[:0])


def test_real_and_integer_signals(device):
    check(fft.fft, sample(300, np.float32))
    check(fft.rfft, sample(300, np.int16))
    check(fft.irfft, sample(300))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_value_spoils_only_its_own_row(device, special):
    x = sample((3, 64), "c16")
    x[1, 5] = special
    with np.errstate(invalid="ignore"):
        (ours,), (theirs,) = computed(fft.fft, x)
    assert not np.isfinite(ours[1]).any()
    assert_same(ours[::2], theirs[::2], atol=ROUNDINGS * np.spacing(abs(theirs[::2]).max()))


def test_frequencies(device):
    def frequencies(xp):
        return xp.fft.fftfreq(9001), xp.fft.fftfreq(9000, d=0.3), xp.fft.rfftfreq(18001, d=2)

    compare(frequencies)
    narrow = fft.rfftfreq(9001, d=0.1, dtype=ka.float32, device=device)
    assert narrow.device is device
    assert_same(narrow, np.fft.rfftfreq(9001, 0.1).astype(np.float32))
    with pytest.raises(ValueError, match="real floating-point"):
        fft.fftfreq(4, dtype=ka.int32)


def test_shifts(device):
    def shifted(xp, a):
        shifts = xp.fft.fftshift, xp.fft.ifftshift
        return [f(x, axes=axes) for f in shifts for x, axes in ((a, None), (a, -1), (a[:0], [0]))]

    x = sample((131, 71))
    x[0, :3] = np.nan, -0.0, np.inf
    compare(shifted, x)
