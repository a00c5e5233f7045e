"""Every position is visited once in every mode, and compiled kernels are kept."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.conformance.launches import launch
from karray.launch import diskcache
from karray.launch.engine import Engine
from tests.support import assert_same, compare, sample


def count_visits(visits, shape):
    flat = 0
    for position, extent in zip(lang.index(), shape, strict=True):
        flat = flat * extent + position
    visits[flat] += 1


@pytest.fixture
def cramped(device, monkeypatch):
    """The device with a new engine, whose grid is small enough to overflow cheaply."""
    limits = replace(device.limits, max_grid_dims=(40, 9, 30))
    tuning = replace(device.tuning, fold_threshold=64)
    engine = Engine(str(device), device._engine.backend, limits, tuning)
    monkeypatch.setattr(device, "_engine", engine)
    return device


@pytest.mark.parametrize(
    ("shape", "workgroup", "mode"),
    [
        ((7, 13, 50), None, "nd"),
        ((3, 2, 5, 7, 9), None, "folded"),
        ((30, 20, 3, 2, 1), None, "linear"),
        ((101, 301), None, "linear"),
        ((3, 5, 7, 9), (2, 2, 3, 4), "folded"),
        ((31, 5, 7, 9), (2, 2, 3, 4), "linear"),
    ],
)
def test_each_position_is_visited_once(cramped, shape, workgroup, mode):
    visits = np.zeros(shape, np.int32)
    assert launch(cramped, count_visits, shape, visits, shape, workgroup=workgroup).mode == mode
    assert (visits == 1).all()


def test_a_compiled_kernels_own_limit_binds(cramped, monkeypatch):
    backend = cramped._engine.backend

    def load(binary, kernel, load=backend.load):
        program = load(binary, kernel)
        program.max_workgroup_size = 48
        return program

    monkeypatch.setattr(backend, "load", load)
    profile = compare(lambda xp, a: (a + 1, a.sum()), sample(1000, np.int64))
    assert max(np.prod(launch.workgroup) for launch in profile.launches) <= 48


def test_too_much_local_memory_is_refused_with_the_numbers():
    def greedy(out):
        out[0] = lang.local_array(7000, np.float64)[5]

    with pytest.raises(ValueError, match="56000 bytes of local memory, but cpu@nvidia has 49152"):
        launch("cpu@nvidia", greedy, (1,), np.zeros(1))


def test_a_device_without_float64_refuses_it(device, monkeypatch):
    x = ka.asarray(sample(100, np.int32))
    monkeypatch.setattr(device._engine.backend, "has_float64", False)
    for attempt in (lambda: x / 2, lambda: ka.zeros(100), lambda: ka.asarray(np.ones(100))):
        with pytest.raises(TypeError, match="cannot compute in float64"):
            attempt()


def compiles_in_new_process(cache):
    program = """
import karray as ka
with ka.profile() as p:
    assert float((ka.arange(100_000) * 2.0)[-1]) == 199_998
print(len(p.compiles))
"""
    environment = os.environ | {"KARRAY_CACHE_DIR": str(cache), "KARRAY_SMALL": "0"}
    return int(subprocess.check_output([sys.executable, "-c", program], env=environment))


def test_kernels_are_kept_on_disk_and_a_damaged_one_is_rebuilt(tmp_path):
    assert [compiles_in_new_process(tmp_path) for _ in range(2)] == [1, 0]
    (entry,) = (tmp_path / "kernels").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert compiles_in_new_process(tmp_path) == 1


def test_a_cache_that_others_can_write_or_that_cannot_be_made_is_not_used(tmp_path, configure):
    key = diskcache.key_of("compiler", "source")
    configure(cache_dir=str(tmp_path))
    diskcache.write(key, b"code")
    assert diskcache.read(key) == b"code"
    (tmp_path / "kernels").chmod(0o777)
    assert diskcache.read(key) is None
    configure(cache_dir=str(Path(os.devnull, "karray")))
    diskcache.write(key, b"code")
    assert diskcache.read(key) is None


def test_trimming_drops_the_entries_longest_unused(tmp_path, configure):
    configure(cache_dir=str(tmp_path))
    keys = [diskcache.key_of("compiler", str(number)) for number in range(3)]
    for age, key in enumerate(keys):
        diskcache.write(key, bytes(1000))
        os.utime(tmp_path / "kernels" / key, (1e6 - age, 1e6))
    diskcache.trim(2500)
    assert [diskcache.read(key) is not None for key in keys] == [True, True, False]


def test_users_code_needs_no_float64_for_its_python_floats(monkeypatch):
    @ka.kernel
    def weigh(out, x, weight):
        total = 0.0
        for j in range(len(x)):
            total += 2 * weight * x[j]
        result = lang.group_reduce(max, total, -math.inf)
        out[0] = result

    device, a = ka.Device("cpu@apple"), np.arange(8, dtype=np.float32)
    monkeypatch.setattr(device._engine.backend, "has_float64", False)
    x, out = ka.asarray(a, device=device), ka.zeros(1, np.float32, device=device)
    weigh[1](out, x, 0.25)
    assert_same(out, np.float32([14]))
    assert_same(ka.vectorize(lambda v: v / 2 if v > 3 else 0.5 * v)(x), a / 2)
    assert_same(ka.reduce(lambda p, q: p + q + 0.5, x), np.float32(31.5))
