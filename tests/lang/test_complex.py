"""The complex functions: accuracy of each part, special values, and the sides of branch cuts."""

from fractions import Fraction

import numpy as np
import pytest

import karray as ka
from tests.lang.edges import complex_from, edges, with_negatives
from tests.support import COMPLEXES, compare, sample

pytestmark = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)

# A part is a product or quotient of up to four real functions, each with its own error.
ULPS = 8
FUNCTIONS = (
    *("absolute", "sign", "sqrt", "exp", "log", "log2", "log10"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)


def points(dtype):
    """A grid of edges; all magnitudes; and the surroundings of the unit circles, ±1 and ±i."""
    limits, rng, count = np.finfo(dtype), np.random.default_rng(0), 1000
    reach = float(np.log(limits.max))
    sizes = [0, limits.smallest_subnormal, limits.smallest_normal, limits.smallest_normal**0.5]
    sizes += [limits.eps, 0.5, 1 - limits.epsneg, 1, 1 + limits.eps, np.pi / 2, 2, 3, 30]
    sizes += [0.51 * reach, reach + 0.2, 1.5 * reach, 2 * reach + 3, 0.5 / limits.eps]
    sizes += [2 / limits.eps, limits.max**0.5, limits.max, np.inf, np.nan]
    grid = with_negatives(sizes, limits.dtype)

    def spread(width):
        return rng.choice([-1, 1], count) * np.exp(rng.uniform(-width, width, count))

    angles, one = rng.uniform(-4, 4, count), np.sign(spread(1)) + 1e-5 * spread(10)
    parts = [(grid[:, None], grid), *((spread(w), spread(w)) for w in (2, 20, reach))]
    parts += [(np.cos(angles), np.sin(angles)), (np.cos(angles) - 1, np.sin(angles))]
    parts += [(one, spread(30)), (spread(30), one)]
    return np.concatenate([complex_from(*pair).astype(dtype) for pair in parts])


def precisely(xp, name, z):
    """NumPy computes in the next precision, so that the error measured is karray's alone."""
    if xp is ka:
        return getattr(ka, name)(z)
    result = getattr(np, name)(z.astype(np.complex128 if z.dtype == "c8" else np.clongdouble))
    return result.astype(z.dtype if result.dtype.kind == "c" else z.real.dtype)


def by_part(xp, name, z):
    """The parts, and their signs, which a tolerance would overlook on zeros."""
    results = {}
    for label, part in (("real", z.real), ("imag", z.imag)):
        results[f"{name} {label}"] = part
        results[f"{name} {label} sign"] = xp.signbit(part) & ~xp.isnan(part)
    return results


def test_each_part_is_accurate(device, dtype):
    def results(xp, z):
        parts = [by_part(xp, name, precisely(xp, name, z)) for name in FUNCTIONS]
        return {label: part for some in parts for label, part in some.items()}

    compare(results, points(dtype), ulps=ULPS)


def test_log1p_stays_accurate_where_numpy_rounds_its_sum(device, dtype):
    def results(xp, z):
        result = precisely(xp, "log1p", z)
        if xp is np:
            for index in np.flatnonzero(abs(abs(1 + z) - 1) < 0.3):
                x, y = Fraction(float(z[index].real)), Fraction(float(z[index].imag))
                result.real[index] = np.log1p(float(2 * x + x * x + y * y)) / 2
        return result.real, result.imag, xp.signbit(result.imag) & ~xp.isnan(result.imag)

    compare(results, points(dtype), ulps=ULPS)


def test_expm1_does_not_overflow_before_its_result(device, dtype):
    def results(xp, z):
        result = precisely(xp, "expm1", z)
        if xp is np:
            # NumPy's own formula lets exp(x) overflow; out there the 1 is lost anyway.
            far = np.isfinite(z) & (z.real > np.log(np.finfo(dtype).max))
            result[far] = precisely(np, "exp", z[far])
        # The real part may cancel, so it is measured against the larger part where that is finite.
        finite = xp.isfinite(result)
        rest = xp.where(finite, 0, result)
        return xp.where(finite, result, 0), rest.real, result.imag

    compare(results, points(dtype), ulps=ULPS)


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
    z = ka.asarray(sample(100, dtype))
    results = [getattr(ka, name)(z) for name in (*FUNCTIONS, "expm1", "log1p")]
    launches = ka.explain(*results, ka.power(z, z), target="opencl")
    assert any("double" in launch.source for launch in launches) == (dtype == np.complex128)
