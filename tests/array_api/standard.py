"""What the standard consists of, read from array-api-strict, and comparisons with that library."""

import inspect

import array_api_strict as strict
import numpy as np

import karray as ka
from tests.support import DTYPES, assert_same, sample

STANDARD_DTYPES = [dtype for dtype in DTYPES if dtype != np.float16]
NAMES = [
    name
    for name in strict.__all__
    if "strict" not in name.lower() and name not in ("Device", "__version__")
]


def functions_of(group):
    """The functions in one section of the standard, such as `elementwise`."""
    module = f"array_api_strict._{group}_functions"
    return [name for name in NAMES if getattr(getattr(strict, name), "__module__", "") == module]


def arity(name):
    parameters = inspect.signature(getattr(strict, name)).parameters.values()
    return sum(parameter.default is parameter.empty for parameter in parameters)


def with_special_values(shape, dtype=np.float64, seed=0):
    """A sample in which every few elements are NaN, infinite, zero or subnormal."""
    values = sample(shape, dtype, seed)
    if values.dtype.kind in "fc":
        special = [np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
        rng = np.random.default_rng(seed)
        for part in (values.real, values.imag)[: 1 + (values.dtype.kind == "c")]:
            chosen = rng.random(shape) < 0.2
            part[chosen] = rng.choice(special, np.count_nonzero(chosen))
    return values


def compare_with_strict(function, *inputs, ulps=0):
    """As `tests.support.compare`, for a function that returns a dict; returns the profile."""
    with np.errstate(all="ignore"):
        expected = function(strict, *(strict.asarray(x, copy=True) for x in inputs))
    arrays = [ka.array(x) for x in inputs]
    with ka.profile() as profile:
        actual = function(ka, *arrays)
        ka.evaluate(*actual.values())
    assert not profile.fallbacks
    assert actual.keys() == expected.keys()
    default = ka.__array_namespace_info__().default_device()
    for name, result in actual.items():
        assert result.device is default, name
        allowed = ulps(name) if callable(ulps) else ulps
        assert_same(result, np.from_dlpack(expected[name]), ulps=allowed, label=str(name))
    return profile
