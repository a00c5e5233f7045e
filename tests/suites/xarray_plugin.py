"""A pytest plugin that runs xarray's tests of foreign array types on karray's."""

import pytest
from xarray.tests import test_array_api, test_duck_array_wrapping

import karray as ka
from karray.api.base.arrays import Ours

pytest_plugins = ["tests.suites.outside"]

# The tests ask for results of this class, and NumPy's arrays would pass for `ka.Array`.
ka.Ours = Ours
test_array_api.xp, test_array_api.Array = ka, Ours
test_duck_array_wrapping.NAMESPACES[:] = [pytest.param("karray")]
test_duck_array_wrapping.NAMESPACE_ARRAYS["karray"] = {
    "attrs": {"array": "Ours", "constructor": "asarray"},
    "xfails": {},
}
