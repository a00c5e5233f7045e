import pytest


@pytest.fixture(autouse=True)
def _as_the_standard_asks(array_scalars):
    """In the standard, a single number is an array."""
