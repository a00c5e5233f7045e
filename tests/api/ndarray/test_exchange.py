"""DLPack on the CPU, and what devices without it say. The GPU runtimes have their own tests."""

import numpy as np
import pytest

import karray as ka
from tests.support import DTYPES, assert_same, sample


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_views_cross_both_ways_without_a_copy(dtype):
    a = sample((20, 30), dtype)
    there = ka.from_dlpack(a.T[::-2, 3:])
    back = np.from_dlpack(there[1:])
    assert_same(back, a.T[::-2, 3:][1:])
    assert np.shares_memory(back, a)


def test_nothing_shared_is_deferred_until_the_consumer_lets_go():
    x = ka.asarray(np.arange(5.0)) + 1
    before = x * 2
    consumer = np.from_dlpack(x)
    during = x * 2
    consumer[:] = 0
    x += 3
    assert consumer.tolist() == [3] * 5
    assert before.tolist() == during.tolist() == [2, 4, 6, 8, 10]
    assert not ka.explain(x * 2)
    del consumer
    assert ka.explain(x * 2)


def test_an_imported_array_is_read_and_written_at_once():
    a = np.arange(5.0)
    x = ka.from_dlpack(a)
    doubled = x * 2
    a += 10
    x[0] = -1
    assert (doubled.tolist(), a.tolist()) == ([0, 2, 4, 6, 8], [-1, 11, 12, 13, 14])


def test_copies_and_scalars_share_nothing(array_scalars):
    a = np.arange(5.0)
    x, total = ka.from_dlpack(a, copy=True), ka.asarray(a).sum()
    np.from_dlpack(x, copy=True)[...] = np.from_dlpack(total)[...] = a[...] = 7
    assert (x.tolist(), float(total)) == ([0, 1, 2, 3, 4], 10)


def test_read_only_stays_read_only():
    assert not np.from_dlpack(ka.broadcast_to(ka.ones(3), (2, 3))).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        ka.from_dlpack(np.broadcast_to(1.0, 3))[0] = 2


def test_any_device_gives_and_takes_a_copy(device):
    a = sample((20, 30))
    x = ka.from_dlpack(a, device=device)
    assert x.device is device
    assert_same(np.from_dlpack(x.T * 2, device="cpu"), a.T * 2)


def test_what_cannot_be_shared_is_refused():
    x = ka.ones(3, device="opencl")
    with pytest.raises(BufferError, match="on opencl cannot be shared"):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises((BufferError, RuntimeError), match="Unsupported device"):
        np.from_dlpack(x)
    with pytest.raises(ValueError, match=r"opencl cannot use .* copy=False"):
        ka.from_dlpack(np.ones(3), device="opencl", copy=False)
    with pytest.raises(AttributeError, match="list has no __dlpack__"):
        ka.from_dlpack([1])
    for array in (x, ka.ones(3)):
        assert not hasattr(array, "__cuda_array_interface__")
        assert not hasattr(array, "__sycl_usm_array_interface__")
