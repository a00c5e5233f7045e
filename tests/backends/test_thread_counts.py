"""The threads of `cpu` fit the container, `OMP_NUM_THREADS` and threadpoolctl's limits."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import karray as ka
from karray.backends.cpu import room, threads

V1 = "cpu.cfs_quota_us", "cpu.cfs_period_us"


def first_version(folder, quota):
    return {f"{folder}/{name}": text for name, text in zip(V1, (quota, "100000"), strict=True)}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, sys.maxsize),
        ("0::/a/b", {"a/cpu.max": "100000 50000", "a/b/cpu.max": "400000 100000"}, 2),
        ("4:cpu,cpuacct:/a/b\n0::/", first_version("cpu,cpuacct/a", "200000"), 2),
        ("4:cpuacct,cpu:/docker/unseen", first_version("cpu", "400000"), 4),
        ("4:cpu:/", first_version("cpu", "-1"), sys.maxsize),
        ("4:cpuset:/a\n3:cpu:/", first_version("cpu/a", "100000"), sys.maxsize),
    ],
)
def test_a_containers_quota_is_found(tmp_path, membership, files, cores):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert room.group_cores(str(tmp_path / "membership"), str(tmp_path)) == cores


@pytest.mark.parametrize(
    ("ours", "openmp", "quota", "count"),
    [
        *((0, text, 99, 8) for text in ("", "0", "-2", "many", "64")),
        *((0, text, 99, 3) for text in ("3", " 3 ", "3,2")),
        (0, "", 4, 4),
        (0, "6", 4, 4),
        (12, "1", 4, 12),
    ],
)
def test_the_count_follows_the_environment(ours, openmp, quota, count, configure, monkeypatch):
    configure(num_threads=ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(room, "group_cores", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.thread_count() == count


def listed():
    (ours,) = (each for each in threadpool_info() if each["internal_api"] == "karray")
    return ours["num_threads"]


@pytest.mark.parametrize("how", [(2,), (2, "blas"), ({"karray": 2},)])
def test_threadpoolctl_sets_a_limit_and_lifts_it(how, configure):
    configure(num_threads=4)
    with threadpool_limits(*how):
        assert listed() == 2
        with threadpool_limits(1):
            assert listed() == 1
        assert listed() == 2
    assert listed() == 4
    with threadpool_limits({"karray": 9}):
        assert listed() == 4


def test_only_the_main_threads_limit_holds_for_others(configure):
    configure(num_threads=4)
    with ThreadPoolExecutor(1) as executor:

        def there(function, *arguments):
            return executor.submit(function, *arguments).result()

        with threadpool_limits({"karray": 2}):
            assert there(listed) == 2
            own = there(threadpool_limits, {"karray": 1})
            assert (there(listed), listed()) == (1, 2)
            there(own.restore_original_limits)
        assert (there(listed), listed()) == (4, 4)


def test_sorts_and_draws_keep_to_a_limit(configure, monkeypatch):
    configure(num_threads=4, small=1000)
    started, start = [], threading.Thread.start
    threads.pool()
    monkeypatch.setattr(threading.Thread, "start", lambda self: (started.append(1), start(self)))

    def work():
        started.clear()
        drawn = ka.random.default_rng(0).normal(size=(2**11, 2**8))
        drawing = len(started)
        return np.asarray(ka.sort(drawn)).tobytes(), drawing, len(started) - drawing

    with threadpool_limits(1):
        alone, *helpers = work()
    assert helpers == [0, 0]
    together, *helpers = work()
    assert all(helpers) and together == alone


KERNELS = """
import ctypes, sys, threading, time
import karray as ka
from karray.backends.cpu import program
assert "threadpoolctl" not in sys.modules
from threadpoolctl import threadpool_limits

@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
def entry(_, first, end):
    if threading.get_ident() not in callers:
        callers.add(threading.get_ident())
        if len(callers) <= count:
            meeting.wait(60)
    time.sleep(0.0002)

probe = program.CpuProgram(None, ctypes.cast(entry, ctypes.c_void_p).value, "")
launch = program.CpuLaunch(probe, (64, 1, 1), (1, 1, 1), 10**9, [], [])
x, sums = ka.arange(10**6) * 0.1, set()
for count in (2, 4, 1, 3, 4):
    with threadpool_limits(count):
        # This also gives the last job's workers time to leave it.
        sums.update(float(x.sum()) for _ in range(5))
        time.sleep(0.02)
        callers, meeting = set(), threading.Barrier(count)
        launch.run([], ())
        print(len(callers))
assert len(sums) == 1
"""


def test_kernels_use_as_many_threads_as_the_limit_allows():
    command, environment = [sys.executable, "-c", KERNELS], os.environ | {"KARRAY_NUM_THREADS": "4"}
    printed = subprocess.check_output(command, env=environment, text=True, timeout=120)
    assert printed.split() == ["2", "4", "1", "3", "4"]


@pytest.mark.parametrize(("given", "seen"), [(None, "20 None"), ("26", "26 26")])
def test_openblas_spins_briefly_unless_the_user_has_chosen(monkeypatch, given, seen):
    script = """if True:
        import os, subprocess, sys
        name = "OPENBLAS_THREAD_TIMEOUT"
        def show():
            code = f"import os; print(os.getenv('{name}'), end=' ')"
            subprocess.run([sys.executable, "-c", code], check=True)
        class Watcher:
            def find_spec(self, module, *_):
                if module == "numpy":
                    show()
        sys.meta_path.insert(0, Watcher())
        import karray
        show()
    """
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    if given:
        monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", given)
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == seen
