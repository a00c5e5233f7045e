"""Compares karray with NumPy, and makes the data to do it on."""

import gc
import sys

import numpy as np
import pytest

import karray as ka
from karray import native
from karray.kernels.scan.compaction_gpu import Parts

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(f"f{size}") for size in (2, 4, 8)]
COMPLEXES = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEXES]

compiled_only = pytest.mark.skipif(not native.IS_COMPILED, reason="it needs the compiled core")
HAS_BUFFERS = native.IS_COMPILED or sys.version_info >= (3, 12)
STRICT_WARNINGS = ["-Werror"]
"""Python's options that make warnings errors, except those that would then stop deferral."""
STRICT_WARNINGS += [f"-Walways:{kind}" for kind in ("divide by zero", "overflow", "invalid value")]


def sample(shape, dtype=np.float64, seed=0):
    """Random values: integers over their whole range, floats of both signs and mixed sizes."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.4)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.asarray(whole >> rng.integers(0, limits.bits, shape, dtype))
    real, imag = rng.normal(size=(2, *np.broadcast_shapes(shape)))
    values = real + 1j * imag if dtype.kind == "c" else real
    return np.asarray(values * np.exp(rng.normal(size=shape))).astype(dtype)


def whole_numbers(shape, dtype=np.float64, seed=0):
    """Random values so small that sums of their products are exact, in any order."""
    real, imag = np.random.default_rng(seed).choice([-3, -1, 1, 2], (2, *shape))
    kind = np.dtype(dtype).kind
    return (real + 1j * imag if kind == "c" else real > 1 if kind == "b" else real).astype(dtype)


def ulp_error(actual, expected):
    """Distances in units of the last place of `expected`, or of a complex number's larger part."""
    size = np.maximum(abs(expected.real), abs(expected.imag))
    wide = np.promote_types(expected.dtype, np.float64)
    with np.errstate(all="ignore"):
        unit = np.spacing(np.minimum(size, np.nextafter(np.finfo(size.dtype).max, 0)))
        return abs(actual.astype(wide) - expected) / unit


def assert_same(actual, expected, *, ulps=0, atol=0, label=""):
    """Same shape, dtype and values. With no tolerance, zeros must have the same sign too."""
    actual, expected = np.array(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), label
    same = actual == expected
    if expected.dtype.kind in "fc":
        same = np.ones(expected.shape, bool)
        for part in (np.real, np.imag):
            a, b = part(actual), part(expected)
            same &= ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
        if ulps or np.any(atol):
            with np.errstate(all="ignore"):
                close = (ulp_error(actual, expected) <= ulps) | (abs(actual - expected) <= atol)
            same |= close & np.isfinite(expected)
    if not np.all(same):
        where = tuple(np.argwhere(~same)[0].tolist())
        raise AssertionError(
            f"{label} {np.count_nonzero(~same)} of {same.size} differ; the first, at {where}, "
            f"is {actual[where]!r} and not {expected[where]!r}".strip()
        )


def compare(function, *inputs, ulps=0, atol=0):
    """Check `function(karray, *arrays)` against `function(numpy, *arrays)`; returns the profile.

    The function returns an array, or a tuple or dict of them. They are evaluated together, so
    results of one shape share a kernel. Kernels must have run, and nothing may fall back.
    """

    def by_name(results):
        if isinstance(results, dict):
            return results
        return dict(enumerate(results)) if isinstance(results, tuple | list) else {"": results}

    with np.errstate(all="ignore"):
        expected = by_name(function(np, *(np.copy(x) for x in inputs)))
    arrays = [ka.array(x) for x in inputs]
    with ka.profile() as profile:
        actual = by_name(function(ka, *arrays))
        ka.evaluate(*actual.values())
    assert profile.launches, "no kernel ran"
    assert not profile.fallbacks
    assert actual.keys() == expected.keys()
    for name, result in actual.items():
        assert_same(result, expected[name], ulps=ulps, atol=atol, label=str(name))
    return profile


def assert_only_counts_cross(profile, device, size):
    """Check that only a mask's counts are transferred: one per part on a GPU, else one."""
    counts = Parts.of(size, device.tuning).number if device.tuning.cooperative else 1
    assert all(transfer.nbytes <= 8 * counts for transfer in profile.transfers)


def assert_python_calls(line, scope, budget):
    """Limit a line's Python calls. Uncompiled, each step is a call, but no plan is repeated."""
    code, called, earlier = compile(line, "<line>", "exec"), [], sys.getprofile()
    # A collection would run other libraries' callbacks.
    gc.disable()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        exec(code, scope)
    finally:
        sys.setprofile(earlier)
        gc.enable()
    assert len(called[1:]) <= (budget if native.IS_COMPILED else 500), " ".join(called)
