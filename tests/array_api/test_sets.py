"""The `unique` family and `isin` against NumPy."""

import pytest

from tests.array_api.ordering import awkward
from tests.support import compare


@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "c8"])
def test_unique_all(device, dtype):
    compare(lambda xp, a: tuple(xp.unique_all(a)), awkward((3, 4999), dtype))
    compare(lambda xp, a: xp.unique(a, True, True, True), awkward((3, 4999), dtype))


@pytest.mark.parametrize("count", [1, 5, 300])
@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_isin(device, dtype, count):
    compare(lambda xp, a, b: xp.isin(a, b), awkward((3, 4999), dtype), awkward(count, dtype))
