"""The real math functions: accuracy over the whole range, special values and exact results."""

import functools
import itertools
import math
import runpy
from pathlib import Path

import mpmath
import numpy as np
import pytest

import karray as ka
from tests.support import assert_same

# For each function, the ULP allowed to our own version and to a vendor's. Ours are the worst
# errors of far longer sweeps, rounded up. Devices with a GPU tuning call their library, which
# promises only the bounds in the OpenCL C specification; logaddexp is built on its log1p.
BOUNDS = {
    "exp": (1, 3),
    "exp2": (1.5, 3),
    "cbrt": (1, 1),
    "expm1": (1.5, 3),
    "log": (1, 3),
    "log1p": (1.5, 2),
    "log2": (1.5, 3),
    "log10": (1.5, 3),
    "sin": (2, 4),
    "cos": (2, 4),
    "tan": (3, 5),
    "arcsin": (2.5, 4),
    "arccos": (1.5, 4),
    "arctan": (2.5, 5),
    "sinh": (2, 4),
    "cosh": (2.5, 4),
    "tanh": (3, 5),
    "arcsinh": (2, 4),
    "arccosh": (2.5, 4),
    "arctanh": (2.5, 5),
    "arctan2": (2.5, 6),
    "hypot": (1.5, 4),
    "power": (1, 16),
    "logaddexp": (3, 6),
    "logaddexp2": (4, 6),
}
UNARY = [name for name in BOUNDS if getattr(np, name).nin == 1]
BINARY = [name for name in BOUNDS if name not in UNARY]
SAMPLES = 4000

each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def computed(*operands):
    """Every function of so many operands, by name. Each call reuses the same few kernels."""
    arrays = [ka.asarray(x) for x in operands]
    with ka.profile() as profile:
        results = {
            name: getattr(ka, name)(*arrays) for name in (UNARY if len(arrays) == 1 else BINARY)
        }
        ka.evaluate(*results.values())
    assert profile.launches
    assert not profile.fallbacks
    return {name: np.array(result) for name, result in results.items()}


# Under `cpu@nvidia` the vendor's library is glibc, which promises no GPU's accuracy.
DEFAULT_DEVICES = ("cpu", "opencl", "opencl@nvidia")


def uses_vendor_math(device):
    return device._engine.tuning.vendor_math


def bound(name, device):
    return BOUNDS[name][uses_vendor_math(device)]


def precise(name, *operands):
    """The true values as the nearest floats, and what those lack in units of their last place."""
    dtype = operands[0].dtype
    wide = np.dtype(np.float64 if dtype == np.float32 else np.longdouble)
    with np.errstate(all="ignore"):
        true = getattr(np, name)(*(x.astype(wide) for x in operands))
        nearest = true.astype(dtype)
        if np.finfo(wide).nmant == np.finfo(dtype).nmant:
            return by_mpmath(name, nearest, *operands)
        return nearest, (true - nearest) / last_place(nearest)


def by_mpmath(name, estimate, *operands):
    """As `precise`, trusting `estimate` only where it or an operand is zero, infinite or NaN."""
    function = {
        "exp2": lambda x: 2**x,
        "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
        "logaddexp2": lambda a, b: max(a, b) + mpmath.log1p(2 ** -abs(a - b)) / mpmath.ln2,
        "log2": lambda x: mpmath.log(x, 2),
        "logaddexp": lambda a, b: max(a, b) + mpmath.log1p(mpmath.exp(-abs(a - b))),
    }.get(name) or getattr(mpmath, name.replace("arc", "a"))
    ordinary = np.all([np.isfinite(x) & (x != 0) for x in (estimate, *operands)], axis=0)
    lacking, unit = np.zeros(estimate.shape), last_place(estimate)
    with mpmath.workprec(120):
        for place in np.flatnonzero(ordinary):
            true = function(*(mpmath.mpf(float(x[place])) for x in operands))
            lacking[place] = (true.real - float(estimate[place])) / float(unit[place])
    return estimate, lacking


def last_place(x):
    with np.errstate(all="ignore"):
        return np.spacing(np.minimum(abs(x), np.nextafter(np.finfo(x.dtype).max, 0)))


def assert_accurate(name, actual, reference, operands, ulps):
    nearest, lacking = reference
    with np.errstate(all="ignore"):
        error = abs((actual - nearest) / last_place(nearest) - lacking)
        if name.startswith("logaddexp"):
            # A negative operand can cancel the logarithm added to it, here as in NumPy.
            size = np.maximum(abs(nearest), -np.maximum(*operands))
            error *= last_place(nearest) / last_place(size)
    same = (actual == nearest) | (np.isnan(actual) & np.isnan(nearest))
    error = np.where(np.isfinite(nearest), error, np.where(same, 0, np.inf))
    worst = np.argmax(error)
    assert error[worst] <= ulps, f"{name}{tuple(x[worst] for x in operands)}: {error[worst]} ULP"


def with_neighbours(values, dtype, reach=3):
    """The values and the floats around them, with both signs."""
    with np.errstate(over="ignore"):
        bits = np.array(values, dtype).view(f"i{np.dtype(dtype).itemsize}")
    near = (bits[:, None] + np.arange(-reach, reach + 1, dtype=bits.dtype)).view(dtype).ravel()
    return np.concatenate([near, -near])[np.tile(np.isfinite(near), 2)]


def spread(dtype, seed):
    """Every binade, subnormals included, then the stretches where the functions do most."""
    rng, limits = np.random.default_rng(seed), np.finfo(dtype)
    exponents = np.resize(np.arange(limits.minexp - limits.nmant, limits.maxexp), 2 * SAMPLES)
    magnitudes = np.concatenate(
        [
            np.ldexp(rng.uniform(1, 1.999, exponents.size), exponents),
            rng.uniform(0, 1, SAMPLES),
            rng.uniform(0, 5, SAMPLES),
            rng.uniform(0, 0.83 * limits.maxexp, SAMPLES),
            2 ** rng.uniform(-limits.nmant - 3, limits.nmant + 3, SAMPLES),
            1 + rng.uniform(-1, 1, SAMPLES) * 2 ** rng.uniform(-limits.nmant, 0, SAMPLES),
        ]
    )
    return rng.permutation(magnitudes * rng.choice([-1, 1], magnitudes.size)).astype(dtype)


def thresholds(dtype):
    """Where a result overflows, turns subnormal or saturates, and where a method changes."""
    limits = np.finfo(dtype)
    least = limits.minexp - limits.nmant
    doublings = [0.5, 1.5, limits.nmant / 2, limits.nmant + 1, limits.nmant + 2, limits.maxexp]
    doublings += [limits.maxexp - 0.5, limits.maxexp + 1, -limits.minexp, -least, 1 - least]
    edges = [limits.smallest_normal, limits.max, limits.eps / 4, 1 / limits.eps, 2 / limits.eps]
    edges += [0.5, 1, 2, 0.5**0.5, 2**0.5, 2**0.5 - 1, 1 - 0.5**0.5, 2.0**20, 2.0**40]
    return with_neighbours([*edges, *np.log(2) * np.array(doublings)], dtype)


def nearest_to_quarter_turns(dtype):
    """In each binade, floats that continued fractions place closest to a multiple of pi/2."""
    limits, found = np.finfo(dtype), []
    with mpmath.workprec(limits.maxexp + 200):
        for exponent in [*range(64), *range(64, limits.maxexp, 13)]:
            unit = mpmath.ldexp(1, exponent - limits.nmant)
            rest, denominators = mpmath.frac(unit / (mpmath.pi / 2)), [0, 1]
            while denominators[-1] < 2 ** (limits.nmant + 1):
                denominators.append(int(1 / rest) * denominators[-1] + denominators[-2])
                rest = mpmath.frac(1 / rest)
            found += [float(denominator * unit) for denominator in denominators[-4:-1]]
    return with_neighbours([*found, *np.arange(1, 40) * np.pi / 4], dtype, reach=1)


def pairs(dtype):
    """Unrelated operands, operands of like size, and powers that span the range of results."""
    rng, limits = np.random.default_rng(2), np.finfo(dtype)
    x, y = spread(dtype, 0), spread(dtype, 1)
    with np.errstate(all="ignore"):
        alike = x * rng.normal(size=x.size)
        spanning = rng.uniform(limits.minexp - limits.nmant, limits.maxexp, x.size) / np.log2(
            abs(x)
        )
        second = np.concatenate([y, alike, spanning, np.rint(spanning)]).astype(dtype)
    return np.concatenate([x, x, abs(x), x]), second


@functools.cache
def references(dtype, count):
    one = np.concatenate([spread(dtype, 0), thresholds(dtype)])
    operands = (one,) if count == 1 else pairs(dtype)
    return operands, {name: precise(name, *operands) for name in (UNARY if count == 1 else BINARY)}


@each_precision
@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
def test_accuracy_over_the_whole_range(device, dtype, count):
    operands, expected = references(dtype, count)
    for name, actual in computed(*operands).items():
        if name in ("exp", "sinh", "cosh") and dtype == np.float64 and uses_vendor_math(device):
            # A defect of PoCL's library: just below overflow these give infinity or NaN.
            true = expected[name][0]
            last = np.isfinite(true) & (abs(true) > 0.999999 * np.finfo(dtype).max)
            actual = np.where(last & ~np.isfinite(actual), true, actual)
        assert_accurate(name, actual, expected[name], operands, bound(name, device))


@each_precision
def test_accuracy_beside_multiples_of_half_pi(device, dtype):
    x = nearest_to_quarter_turns(dtype)
    results = computed(x)
    for name in ("sin", "cos", "tan"):
        actual = results[name]
        # Beyond 2^40 float64 is the C library's, and glibc's is thousands of ULP off at these
        # points. There a result must be accurate or the library's own.
        libm = np.array([getattr(math, name)(value) for value in x])
        ours = ~((dtype == np.float64) & (abs(x) > 2.0**40) & (actual == libm))
        reference = by_mpmath(name, libm[ours].astype(dtype), x[ours])
        assert_accurate(name, actual[ours], reference, (x[ours],), bound(name, device))


@each_precision
@pytest.mark.parametrize("count", [1, 2], ids=["unary", "binary"])
def test_special_values(device, dtype, count):
    limits = np.finfo(dtype)
    odd = 2.0 ** (limits.nmant + 1) - 1
    values = [0, limits.smallest_subnormal, 0.5, 1, 2, 2.5, 3, odd, odd + 1, limits.max, np.inf]
    values = [*values, *(-float(value) for value in values), np.nan]
    operands = np.array(list(itertools.product(values, repeat=count)), dtype).T.copy()
    for name, actual in computed(*operands).items():
        reference = precise(name, *operands)
        assert_accurate(name, actual, reference, operands, bound(name, device))
        expected = reference[0]
        exact = ~np.isfinite(expected) | (expected == 0) & (reference[1] == 0)
        # A vendor need not round the multiples of pi and ln 2 that zeros and infinities give.
        if not uses_vendor_math(device):
            zero = (operands == 0) & (not name.startswith("logaddexp"))
            exact |= np.any(zero | np.isinf(operands), axis=0)
        assert_same(actual[exact], expected[exact], label=name)


@each_precision
def test_exact_logarithms_and_angles(dtype):
    limits = np.finfo(dtype)
    twos = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    assert_same(computed(np.ldexp(dtype(1), twos))["log2"], twos.astype(dtype))
    assert_same(computed(twos.astype(dtype))["exp2"], np.ldexp(dtype(1), twos))
    roots = np.arange(-250, 250, dtype=dtype)
    assert_same(computed(roots**3)["cbrt"], roots)
    tens = np.arange(int(np.log10(limits.smallest_normal)), int(np.log10(limits.max)) + 1)
    powers = np.array([float(f"1e{k}") for k in tens], dtype)
    assert_same(computed(powers)["log10"], tens.astype(dtype))
    results = computed(np.array([1, -1], dtype))
    assert_same(results["log"][0], dtype(0))
    for name, half_turns in ("arctan", [0.25, -0.25]), ("arcsin", [0.5, -0.5]), ("arccos", [0, 1]):
        assert_same(results[name], (np.pi * np.array(half_turns)).astype(dtype), label=name)


@each_precision
def test_representable_powers_are_exact(dtype):
    limits = np.finfo(dtype)
    cases = [(2, k, 2.0**k) for k in range(limits.minexp - limits.nmant, limits.maxexp)]
    for base, k in itertools.product(range(-300, 300), range(1, 60)):
        if abs(base**k) <= int(limits.max) and int(dtype(base**k)) == base**k:
            cases.append((base, k, base**k))
    cases += [(root * root, 0.5, root) for root in range(1000)]
    cases += [(x, 1, x) for x in spread(dtype, 0)]
    base, exponent, expected = np.array(cases, dtype).T.copy()
    assert_same(computed(base, exponent)["power"], expected)


@each_precision
def test_pythagorean_triples_are_exact(dtype):
    limits = np.finfo(dtype)
    triples = np.array([(3, 4, 5), (12, 5, 13), (-20, 21, 29), (7, 0, 7)], dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp - 5)
    x, y, expected = np.ldexp(triples.T[:, :, None], exponents).reshape(3, -1)
    assert_same(computed(x, y)["hypot"], expected)


@each_precision
def test_bounded_functions_stay_within_their_bounds(dtype):
    results = computed(np.concatenate([spread(dtype, 0), nearest_to_quarter_turns(dtype)]))
    for name in ("sin", "cos", "tanh"):
        assert abs(results[name]).max() == 1
    assert results["cosh"].min() == 1


@each_precision
def test_a_result_does_not_depend_on_its_neighbours(device, dtype):
    x = spread(dtype, 0)
    order = np.argsort(abs(x))[3:]
    mixed = computed(x)
    for name, among_alike in computed(x[order]).items():
        assert_same(among_alike, mixed[name][order], label=name)


def test_only_a_gpu_tuning_calls_the_library(device):
    with ka.profile() as profile:
        ka.evaluate(ka.tanh(ka.asarray(np.linspace(-1, 1, 100))))
    assert ("tanh(" in profile.launches[0].source) == uses_vendor_math(device)


def test_the_coefficients_are_what_the_script_derives():
    script = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "fit_coefficients.py"))
    assert script["TARGET"].read_text() == script["render"]()


@each_precision
def test_constant_exponents_need_no_logarithm(dtype):
    exponents = 3, -2, 7, 16, -16, -0.5, 1.5, -1.5, 3.5
    special = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    x = np.concatenate([special, spread(dtype, 0)])
    with ka.profile() as profile:
        base = ka.asarray(x)
        results = [base**exponent for exponent in exponents]
        ka.evaluate(*results)
    assert not any("ashr" in launch.source for launch in profile.launches)
    for exponent, result in zip(exponents, map(np.array, results), strict=True):
        operands = x, np.full_like(x, exponent)
        reference = precise("power", *operands)
        assert_accurate("power", result, reference, operands, 1.5)
        assert_same(result[: special.size], reference[0][: special.size], label=f"{exponent}")
