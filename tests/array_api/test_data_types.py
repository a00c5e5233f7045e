"""Dtypes, constants, and the functions of dtypes and shapes, against array-api-strict."""

import itertools

import array_api_strict as strict
import numpy as np
import pytest

import karray as ka
from tests.array_api.standard import STANDARD_DTYPES, compare_with_strict, with_special_values
from tests.array_api.test_inspection import KINDS
from tests.support import assert_same

DTYPE_NAMES = [dtype.name for dtype in STANDARD_DTYPES]


def forms(name):
    """What may stand for a dtype: the namespace's object, an array's attribute, and an array."""
    x = ka.empty(3, dtype=getattr(ka, name))
    return getattr(ka, name), x.dtype, x


def test_constants():
    for name in ("e", "inf", "nan", "pi"):
        assert type(getattr(ka, name)) is float
        assert_same(getattr(ka, name), getattr(strict, name))
    assert ka.newaxis is None


def test_a_dtype_equals_only_itself(device):
    for first, second in itertools.product(DTYPE_NAMES, repeat=2):
        for dtype in forms(first)[:2]:
            assert (dtype == getattr(ka, second)) == (first == second)
            assert (getattr(ka, second) != dtype) == (first != second)


@pytest.mark.parametrize("name", DTYPE_NAMES)
def test_isdtype(name):
    for dtype in forms(name)[:2]:
        for kind in filter(None, KINDS):
            assert ka.isdtype(dtype, kind) is strict.isdtype(getattr(strict, name), kind)
        for other in DTYPE_NAMES:
            assert ka.isdtype(dtype, (getattr(ka, other),)) is (name == other)


@pytest.mark.parametrize("name", DTYPE_NAMES[1:])
def test_limits(device, name):
    function = "iinfo" if "int" in name else "finfo"
    fields = ["bits", "min", "max", *["eps", "smallest_normal"] * (function == "finfo")]
    expected = getattr(strict, function)(getattr(strict, name))
    for form in forms(name):
        limits = getattr(ka, function)(form)
        assert [getattr(limits, f) for f in fields] == [getattr(expected, f) for f in fields]
        assert getattr(strict, limits.dtype.name) == expected.dtype


def test_promotion_is_the_standards_and_elsewhere_numpys(device):
    for first, second in itertools.product(DTYPE_NAMES, repeat=2):
        pair = getattr(strict, first), getattr(strict, second)
        for a, b in itertools.product(forms(first), forms(second)):
            assert ka.result_type(a, b) == np.result_type(first, second)
            assert ka.can_cast(a, getattr(ka, second)) is np.can_cast(first, second)
        try:
            expected = strict.result_type(*pair)
        except TypeError:
            continue
        assert getattr(strict, ka.result_type(a, b).name) == expected
        assert ka.can_cast(a, getattr(ka, second)) is strict.can_cast(*pair)


def test_python_numbers_in_result_type():
    for name, number in itertools.product(DTYPE_NAMES, (True, 1, 1.0, 1j)):
        for form in forms(name):
            assert ka.result_type(number, form) == np.result_type(name, number)


def test_broadcast_shapes():
    assert ka.broadcast_shapes() == ()
    for shapes in [(), (3,)], [(5, 1, 0), (4, 1)], [(2, 1), (1, 3), (7, 1, 1)]:
        assert ka.broadcast_shapes(*shapes) == strict.broadcast_shapes(*shapes)
    with pytest.raises(ValueError, match="broadcast"):
        ka.broadcast_shapes((2,), (3,))


def test_astype_of_views(device):
    """tests/lang/test_conversion.py has every pair of dtypes, on dense arrays."""

    def converted(xp, a):
        view = a.T[::-1, ::2]
        names = "bool", "float32", "float64", "complex64"
        results = {name: xp.astype(view, getattr(xp, name)) for name in names}
        results["int16"] = xp.astype(xp.where(abs(view) < 1000, view, 0), xp.int16)
        return results | {"empty": xp.astype(view[:0, :], xp.uint8)}

    assert compare_with_strict(converted, with_special_values((262, 70))).launches


def test_astype_copies_unless_told_not_to():
    x = ka.array([1.0, 2.0], device="cpu@nvidia")
    assert ka.astype(x, ka.float64, copy=False) is x
    copy, moved = ka.astype(x, ka.float64), ka.astype(x, ka.float64, device="cpu")
    x[...] = 0
    assert copy.tolist() == moved.tolist() == [1, 2]
    assert copy.device is x.device and moved.device == "cpu"
