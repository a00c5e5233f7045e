"""A pytest plugin that runs xarray's tests of foreign array types on karray's."""

import pytest
from xarray.tests import test_array_api, test_duck_array_wrapping

import karray as ka

pytest_plugins = ["tests.suites.outside"]

test_array_api.xp, test_array_api.Array = ka, ka.Array
test_duck_array_wrapping.NAMESPACES[:] = [pytest.param("karray")]
test_duck_array_wrapping.NAMESPACE_ARRAYS["karray"] = {
    "attrs": {"array": "ndarray", "constructor": "asarray"},
    "xfails": {},
}
