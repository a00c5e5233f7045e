"""A pytest plugin that runs SciPy's own array API tests with karray as their namespace."""

import os

import pytest

os.environ["SCIPY_ARRAY_API"] = "1"

import scipy.conftest

import karray as ka

pytest_plugins = ["tests.suites.outside"]

# Without this, the tests that are only for NumPy would not be skipped.
scipy.conftest.xp_known_backends.add("karray")


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    if "xp" in metafunc.fixturenames and not any(mark.args[:1] == ("xp",) for mark in marks):
        ours = pytest.param(ka, id="karray", marks=pytest.mark.array_api_backends)
        metafunc.definition.add_marker(pytest.mark.parametrize("xp", [ours], indirect=True))


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    if fixturedef.argname == "devices":
        # SciPy's adds a list to what the standard now makes a tuple. Two devices show a mix-up.
        fixturedef.func = lambda xp: [*xp.__array_namespace_info__().devices()[:2], None]


def pytest_collection_modifyitems(items):
    items[:] = [x for x in items if hasattr(x, "callspec") and x.callspec.params.get("xp") is ka]
