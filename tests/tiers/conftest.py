"""These tests start with no plans and no history, and run from parts unless they say otherwise."""

import pytest

import karray as ka
from karray.launch import background
from karray.native import IS_COMPILED

# Without a C compiler there is no interpreter.
collect_ignore = (
    []
    if IS_COMPILED
    else [f"test_{x}.py" for x in ("interpreter", "prebuilt", "promotion", "same_bits")]
)


@pytest.fixture(autouse=True)
def _from_parts(configure, monkeypatch):
    # New processes get the default.
    monkeypatch.delenv("KARRAY_COMPILE")
    configure(compile="needed")
    ka.clear_caches()
    yield
    background.wait()
    ka.clear_caches()
