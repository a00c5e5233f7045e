import functools

import pytest

import karray as ka
from tests.api import differential

# `cpu@nvidia` has memory of its own as far as the API can tell, and compiles in milliseconds.
REGIMES = {"small": ("cpu", 32768), "kernels": ("cpu", 0), "own memory": ("cpu@nvidia", 32768)}


@pytest.fixture(params=REGIMES)
def regime(request, configure):
    """Each way that a call is answered: by NumPy, by kernels, and by kernels on another device."""
    spec, small = REGIMES[request.param]
    configure(device=spec, small=small)
    return request.param


@pytest.fixture
def check_table(regime, configure):
    def run(table, check, falls_back):
        configure(fallback="allow" if falls_back else "error")
        with ka.profile() as profile:
            differential.check_table(table, check, differential.STATES)
        return profile

    return run


@pytest.fixture
def agree(check_table, regime):
    """Check that each line of a table does under karray what it does under NumPy."""

    def run(table, *, ulps=0, falls_back=False):
        check = functools.partial(differential.check_line, ulps=ulps)
        profile = check_table(table, check, falls_back)
        assert regime == "small" or profile.launches, "no kernel ran"
        assert falls_back or regime != "small" or not profile.launches, (
            "a small array took a kernel"
        )

    return run


@pytest.fixture
def refuse(check_table):
    """Check that each line raises NumPy's exception, names the cause and changes no operand."""
    return lambda table, falls_back=False: check_table(table, differential.check_error, falls_back)
