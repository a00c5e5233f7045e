import pytest

import karray as ka
from karray.backends.cpu import program


@pytest.fixture
def no_brief_launches(monkeypatch):
    """Every launch on the CPU gives up the GIL, and the lock if it can."""
    monkeypatch.setattr(program, "BRIEF_WORK", 0)
    engine = ka.Device("cpu").engine
    engine.plans.clear(), engine.prepare.cache_clear()
    yield
    engine.plans.clear(), engine.prepare.cache_clear()
