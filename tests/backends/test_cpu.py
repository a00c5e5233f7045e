"""The CPU's threads and memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import karray as ka
from karray.backends.cpu import memory
from tests.support import assert_same, sample

PROGRAM = """
import hashlib, os, sys, threading
import numpy as np, karray as ka

def digest():
    x = ka.asarray(np.random.default_rng(0).normal(size=(1500, 1001)))
    results = ka.sin(x), x.sum(), x.sum(0), x.std(1), x.cumsum(), x.astype("f4").mean()
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()

print(digest(), threading.active_count(), flush=True)
if os.fork() == 0:
    print(digest(), threading.active_count(), flush=True)
    os._exit(0)
os.wait()
"""


def test_results_do_not_depend_on_the_threads_and_survive_a_fork():
    digests = set()
    for threads in ("1", "2", "5"):
        environment = os.environ | {"KARRAY_NUM_THREADS": threads}
        command = [sys.executable, "-W", "ignore", "-c", PROGRAM]
        words = subprocess.check_output(command, env=environment, text=True, timeout=120).split()
        assert words[1::2] == [threads] * 2
        digests.update(words[::2])
    assert len(digests) == 1


def test_concurrent_callers_get_their_own_results():
    data = sample(300_000, np.int64)
    shared = ka.asarray(data) + 1

    def work(factor):
        return [int((shared * factor).sum()) for _ in range(20)]

    with ThreadPoolExecutor(4) as executor:
        for factor, totals in enumerate(executor.map(work, range(8))):
            assert totals == [((data + 1) * factor).sum()] * 20


def test_a_block_is_reused_only_when_its_last_view_has_died():
    x = ka.asarray(sample(123_456))
    kept = np.asarray(x * 2)[5:]
    address = kept.ctypes.data - 40
    other = np.asarray(x * 3)
    assert other.ctypes.data != address
    assert_same(kept, np.asarray(x)[5:] * 2)
    del kept
    assert np.asarray(x * 4).ctypes.data == address


def test_the_pool_keeps_a_bounded_amount():
    pool = memory._Pool()
    for block in [pool.take(2**16) for _ in range(10)]:
        pool.give_back(block, bound=3 * 2**16)
    assert len(pool.idle) == 3
