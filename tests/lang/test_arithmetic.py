"""Quotients and constant powers, which take short cuts that must give NumPy's very bits."""

import numpy as np
import pytest

from tests.support import compare, sample


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8"])
def test_quotients_at_and_beside_exact_multiples(dtype):
    a, b = sample(20_000, dtype), sample(20_000, dtype, 1)
    limits = np.iinfo(dtype)
    a[:5000], a[5000:10_000] = limits.max, limits.min
    with np.errstate(all="ignore"):
        multiples = a - np.fmod(a, b)
    dividends = np.stack([a, multiples, multiples - 1, multiples + 1])
    compare(lambda xp, a, b: divmod(a, b), dividends, b)


def test_constant_powers_of_integers_and_complex_numbers():
    z = np.append(sample(100, np.complex128), [0, np.inf, complex(1, np.nan)])
    compare(lambda xp, n: (n**3, n**10), sample(100, np.int32))
    compare(lambda xp, z: (z**3, z**4, z**-3), z, ulps=2)
