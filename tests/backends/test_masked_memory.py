"""Partial vectors touch no memory beyond their lanes, with and without AVX-512's masks."""

import ctypes
import mmap

import numpy as np
import pytest

import karray as ka
from karray.codegen.llvm import module
from tests.support import assert_same


@pytest.fixture(params=[False, True], ids=["plain", "mask registers"])
def has_mask_registers(request, monkeypatch, configure, tmp_path):
    # The disk cache knows kernels by their requests, so the other text must not enter it.
    configure(cache_dir=str(tmp_path))
    monkeypatch.setattr(module.render, "__defaults__", (request.param,))
    ka.clear_caches()
    yield request.param
    ka.clear_caches()


def between_guards(dtype):
    """A page, with none that can be read on either side."""
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8).reshape(3, -1)
    for guard in pages[::2]:
        address = ctypes.c_void_p(guard.ctypes.data)
        assert not ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(guard.size), 0)
    page = pages[1].view(dtype)
    page[:] = np.random.default_rng(0).integers(100, size=page.size)
    return page


@pytest.mark.parametrize(("dtype", "step"), [(np.uint8, 1), (np.int16, -1), (np.float64, 7)])
def test_only_the_active_lanes_are_touched(dtype, step, has_mask_registers):
    page = between_guards(dtype)
    expected, ours = page.copy(), ka.asarray(page)
    assert np.shares_memory(ka.asnumpy(ours), page)
    for part in (slice(21), slice(-21, None), slice(100, 121), slice(None)):
        for xp, whole in ((np, expected), (ka, ours)):
            x = whole[part][::step]
            xp.add(x, 1, out=x, where=x > 20)
        assert_same(ours, expected)


def test_bytes_are_masked_by_llvm_only_where_that_is_one_instruction(has_mask_registers):
    x = ka.array(np.ones((40, 100), np.uint8))
    (launch,) = ka.explain(x[:, 1:] + x[:, :-1])
    assert ("llvm.masked" in launch.source) == has_mask_registers
