"""The standard's creation functions, at sizes that span workgroups.

Triangles and grids are in test_manipulation.py.
"""

import array_api_strict as strict
import numpy as np
import pytest

import karray as ka
from tests.array_api.standard import STANDARD_DTYPES, compare_with_strict, with_special_values
from tests.support import assert_same

SHAPE = 263, 67
SIZE = 20_001


def constants(xp, model):
    shape, view = model.shape, model[::-1, :]
    results = {}
    for name in (dtype.name for dtype in STANDARD_DTYPES):
        dtype = getattr(xp, name)
        results[f"ones_like {name}"] = xp.ones_like(view, dtype=dtype)
    for value in True, -(2**63), -0.0, 5e-324, xp.nan, -xp.inf, complex(xp.inf, -0.0):
        results[f"full {value}"] = xp.full(shape, value)
    return results | {
        "zeros": xp.zeros(shape, dtype=xp.complex64),
        "ones": xp.ones(shape),
        "zeros_like": xp.zeros_like(view),
        "full_like": xp.full_like(view, xp.pi),
        "full_like, largest": xp.full_like(view, 2**64 - 1, dtype=xp.uint64),
        "eye": xp.eye(*shape),
        "eye above": xp.eye(*shape, k=60, dtype=xp.complex64),
        "eye below": xp.eye(*shape, k=-200, dtype=xp.bool),
        "eye outside": xp.eye(*shape, k=999, dtype=xp.int8),
    }


def test_constant_arrays(device):
    assert compare_with_strict(constants, np.empty(SHAPE, np.float32)).launches


def test_ranges(device):
    def ranges(xp):
        return {
            "count": xp.arange(SIZE),
            "down": xp.arange(2**62, 2**62 - 3 * SIZE, -3),
            "fractions": xp.arange(-0.0, SIZE / 10 - 0.05, 0.1),
            "narrow": xp.arange(0.5, stop=SIZE, step=1, dtype=xp.float32),
            "closed": xp.linspace(0.1, -7.3, SIZE),
            "open": xp.linspace(-1e300, 1e300, num=SIZE, endpoint=False),
            "subnormal": xp.linspace(0, 1e-321, SIZE),
            "rounded": xp.linspace(0, 1, SIZE, dtype=xp.float32),
            "complex": xp.linspace(-1j, 3 + 2j, SIZE),
            "infinite": xp.linspace(0, xp.inf, SIZE),
        }

    with np.errstate(all="ignore"):
        assert compare_with_strict(ranges).launches


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_arrays_without_elements(device, shape):
    def made(xp, model):
        ranges = {"arange": xp.arange(5, 0), "linspace": xp.linspace(0, 1, 0), "eye": xp.eye(0)}
        blank = {"empty": xp.empty(shape), "empty_like": xp.empty_like(model.T)}
        return constants(xp, model) | ranges | blank | {"asarray": xp.asarray([[]])}

    compare_with_strict(made, np.empty(shape, np.float32))


def test_uninitialised_arrays_can_be_filled(device):
    data = with_special_values(SHAPE)
    x = ka.array(data)
    for blank in ka.empty(SHAPE), ka.empty_like(x[::-1]), ka.empty_like(x > 0, dtype=ka.float64):
        blank[...] = x
        assert_same(blank, data)


@pytest.mark.parametrize("dtype", STANDARD_DTYPES, ids=str)
def test_data_arrives_intact(device, dtype):
    data = with_special_values(SHAPE, dtype)
    for source in data, data.T[::-2], data[:0], data[3, 3, ...]:
        assert_same(ka.array(source), source)
        assert_same(ka.array(source.tolist(), dtype=dtype).reshape(source.shape), source)
        assert_same(ka.from_dlpack(strict.asarray(source), device=device, copy=True), source)
    assert_same(np.from_dlpack(ka.array(data), device="cpu"), data)


def test_asarray_copies_a_karray_array_only_on_request(device):
    data = with_special_values(SHAPE)
    x = ka.array(data)
    copy, shared = ka.asarray(x, copy=True), ka.from_dlpack(x)
    assert ka.asarray(x) is ka.asarray(x, copy=False) is x
    with pytest.raises(ValueError, match="copy"):
        ka.asarray(x, dtype=ka.float32, copy=False)
    x[...] = 1
    assert_same(copy, data)
    assert_same(shared, np.ones(SHAPE))


def test_device_overrides_the_default_and_the_models(device):
    with ka.default_device("cpu@amd"):
        model, on = ka.empty(5), {"device": device}
        made = [ka.array([1], **on), ka.arange(5, **on), ka.linspace(0, 1, 5, **on)]
        made += [make(5, **on) for make in (ka.empty, ka.zeros, ka.ones, ka.eye)]
        made += [make(model, **on) for make in (ka.empty_like, ka.zeros_like, ka.ones_like)]
        made += [ka.full(5, 1, **on), ka.full_like(model, 1, **on), ka.full_like(made[0], 1)]
    assert {x.device for x in made} == {device}
