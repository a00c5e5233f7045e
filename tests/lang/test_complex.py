"""Complex powers follow NumPy's formulas. tests/accuracy has the functions' errors."""

import numpy as np
import pytest

import karray as ka
from tests.accuracy.measuring import FAMILIES
from tests.lang.edges import complex_from, edges, with_negatives
from tests.support import COMPLEXES, compare, sample

pytestmark = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)


def test_small_integer_powers_are_bit_identical(device, dtype):
    bases = np.concatenate([edges(dtype), sample(100, dtype)])
    base, exponent = np.meshgrid(bases, np.arange(-99, 100).astype(dtype))
    compare(lambda xp, a, b: xp.power(a, b), base.ravel(), exponent.ravel())


def test_powers_of_zero_and_of_special_values(device, dtype):
    parts = with_negatives([0, 1, 0.75, np.inf, np.nan], np.finfo(dtype).dtype)
    values = complex_from(parts[:, None], parts)
    base, exponent = (grid.ravel() for grid in np.meshgrid(values, values))
    ordinary = np.isfinite(base) & np.isfinite(exponent) & (base != 0)
    compare(lambda xp, a, b: xp.power(a, b), base[~ordinary], exponent[~ordinary])


def test_other_powers_are_as_accurate_as_their_logarithm_allows(device, dtype):
    base, exponent = sample(4000, dtype), sample(4000, dtype, seed=1) / 4
    exponent[:1000] = exponent[:1000].real
    # Both sides of the cut, and the first integers that are not multiplied out.
    base[:200] = complex_from(base[:100].real, np.array([[0.0], [-0.0]]))
    base[-100:], exponent[-100:] = np.exp(1j * base[-100:].real), [100, -100] * 50
    # Like NumPy, karray rounds exponent * log(base), and exp magnifies that error.
    condition = 1 + abs(exponent * np.log(base))
    atol = 4 * np.finfo(dtype).eps * condition * abs(base**exponent)
    compare(lambda xp, a, b: xp.power(a, b), base, exponent, atol=atol)


def test_only_complex128_needs_float64(dtype):
    z = ka.array(sample(100, dtype))
    results = [function(z) for function in FAMILIES["complex"].members]
    launches = ka.explain(*results, ka.power(z, z), target="opencl")
    assert any("double" in launch.source for launch in launches) == (dtype == np.complex128)
