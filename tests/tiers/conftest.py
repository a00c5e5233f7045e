"""These tests start with no plans and no history, and run from parts unless they say otherwise."""

import pytest

import karray as ka
from karray.launch import background


@pytest.fixture(autouse=True)
def _from_parts(configure):
    configure(compile="needed")
    ka.clear_caches()
    yield
    background.wait()
    ka.clear_caches()
