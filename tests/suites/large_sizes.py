"""A million steps, and arrays past 2^31 elements. Run it in one process: it takes 5 GB."""

import os

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same

HALF = 2**31
SIZE = HALF + 2**17
PLACES, MARKS = [5, HALF - 1, HALF + 7, SIZE - 1], [1, 2, 9, 3]


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_million_deferred_updates_run_in_constant_memory():
    x, sizes = ka.arange(64), []
    assert ka.explain(x + 1), "updates are deferred"
    for first in range(0, 10**6, 10**5):
        for step in range(first, first + 10**5):
            x = x + step
        sizes.append(resident_bytes())
    # One pointer a step would be 7 MB.
    assert max(sizes) - sizes[0] < 2**21
    assert_same(x, np.arange(64) + 10**6 * (10**6 - 1) // 2)


@pytest.fixture
def marked(device):
    """Zeros, but for a few marks on each side of 2^31; and their places."""
    x, places = ka.zeros(SIZE, np.int8), ka.asarray(PLACES)
    with ka.profile() as profile:
        x[places] = ka.asarray(MARKS, np.int8)
    assert sum(each.nbytes for each in profile.allocations) < 1.01 * SIZE
    with ka.profile() as profile:
        yield x, places
    assert profile.launches and not profile.fallbacks


@pytest.fixture(autouse=True)
def _freeing():
    yield
    ka.clear_caches()


def stored(x):
    ka.evaluate(x)
    return x


def test_an_array_past_2_to_the_31(marked):
    x, places = marked
    rows = x.reshape(-1, 2**16)
    assert x[places].tolist() == x[places - SIZE].tolist() == MARKS
    assert (x[7::HALF] + 1).tolist() == [1, 10]
    assert int(x.argmax()) == HALF + 7
    assert int(ka.count_nonzero(x == 0)) == SIZE - 4
    assert rows.max(0)[[5, 7, -1]].tolist() == [1, 9, 3]
    assert ka.nonzero(x)[0].tolist() == PLACES
    assert stored(x[::-1] + 1)[SIZE - 1 - places].tolist() == [2, 3, 10, 4]
    assert x.cumsum(dtype=np.int8)[places].tolist() == [1, 3, 12, 15]
    x[x == 9] = 4
    assert x[places].tolist() == [1, 2, 4, 3]


def test_a_broadcast_past_2_to_the_32(device):
    line = ka.arange(2**16 + 1, dtype=np.int32)
    with ka.profile() as profile:
        assert int((line[:, None] + line).argmax()) == line.size**2 - 1
    assert profile.launches
    assert all(each.nbytes < 2**24 for each in profile.allocations)
