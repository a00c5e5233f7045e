import pytest


@pytest.fixture(params=["cpu", "cpu@nvidia"])
def place(request):
    """The CPU, and a device with memory of its own that compiles quickly."""
    return request.param
