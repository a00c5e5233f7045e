import functools

import pytest

from tests.runner import processes


@pytest.fixture
def python(tmp_path):
    """Runs Python in a directory in which `strict_library` is installed."""
    return functools.partial(processes.python, tmp_path, **processes.LIBRARY)
