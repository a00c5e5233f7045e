"""Users' Numba functions, called with karray's arrays and written with karray's names."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.experimental import jitclass

import karray as ka
from karray import sin
from tests.support import assert_same

TABLE = ka.arange(300_000.0)
STEP = ka.sqrt(4.0)


@numba.njit
def bump(x, by):
    x[0] += by
    return x, x[1:], ka.zeros(2)


def test_a_call_writes_in_program_order_and_copies_nothing():
    x = ka.arange(4.0) * 2
    earlier, by = x + 1, x.sum()
    with ka.profile() as profile:
        same, tail, fresh = bump(x, by=by)
    assert not profile.transfers
    assert same is x
    assert earlier.tolist() == [1, 3, 5, 7]
    later = x * 1
    tail[0] = -1
    assert (x.tolist(), later.tolist()) == ([12, -1, 4, 6], [12, 2, 4, 6])
    assert (type(fresh), fresh.tolist()) == (ka.Array, [0, 0])
    assert ka.explain(x * 2), "deferral resumes after the call"
    assert type(bump(np.ones(2), by)[2]) is np.ndarray
    assert len(bump.signatures) == 1


def test_an_array_that_numba_stores_is_not_read_late():
    @jitclass([("data", numba.float64[::1])])
    class Holder:
        def __init__(self, data):
            self.data = data

        def clear(self):
            self.data[0] = 0

    x = ka.ones(3)
    holder = Holder(x)
    before = x * 2
    holder.clear()
    x[1] = 5
    assert (before.tolist(), x.tolist(), holder.data.tolist()) == ([2] * 3, [0, 5, 1], [0, 5, 1])
    del holder
    assert ka.explain(x * 2)


@pytest.mark.filterwarnings("ignore::numba.NumbaPendingDeprecationWarning")
def test_declared_signatures_and_containers():
    @numba.njit("void(UniTuple(f8[:], 2), List(f8, True))")
    def record(pair, found):
        pair[0][0] = pair[1][0]
        found.append(pair[0][1])

    x = ka.arange(6.0)
    found = [x[5]]
    record((x[::2], x[1::2]), found)
    assert (x.tolist(), found) == ([1, 1, 2, 3, 4, 5], [5, 2])
    for array in (x, x[::2], x.reshape(2, 3).T, ka.broadcast_to(x, (2, 6))):
        assert numba.typeof(array) == numba.typeof(np.asarray(array))
    assert numba.typeof(x[0]) == numba.float64


def test_another_device_lends_a_counted_read_only_copy():
    x = ka.arange(3.0, device="cpu@nvidia")
    with ka.profile() as profile:
        result = numba.njit(lambda x: np.full(1, x[2]))(x)
    assert [transfer.nbytes for transfer in profile.transfers] == [24, 8]
    result += 1
    assert (result.device, result.tolist()) == (x.device, [3])
    with pytest.raises(numba.TypingError, match="read-only copy of an array on cpu@nvidia"):
        bump(x, 1.0)


def test_globals_closures_and_defaults_of_karrays():
    offsets, add = (ka.ones(2), ka.ones(2)[0]), ka.add

    @numba.njit
    def f(x, scale=STEP):
        return add(sin(x), TABLE[-1]) * STEP * scale + offsets[0][1] + offsets[1] + ka.pi

    assert f(0.0) == 299_999 * 4 + 2 + np.pi


def test_a_generator_continues_its_stream():
    ours, numpys = ka.random.default_rng(5), np.random.default_rng(5)
    assert [numba.njit(lambda rng: rng.random())(ours), ours.random()] == list(numpys.random(2))


def test_ufuncs_and_stencils():
    cube = numba.vectorize(lambda a: ka.abs(a) * a * a)
    x, out = ka.arange(-2.0, 2.0), ka.zeros(4)
    before = out + 1
    assert cube(x, out=out) is out
    assert (out.tolist(), before.tolist()) == ([8, 1, 0, 1], [1] * 4)

    @numba.guvectorize("(n)->()")
    def last(row, result):
        result[0] = row[-1]

    last(x.reshape(2, 2), out[:2])
    assert out.tolist() == [-1, 1, 0, 1]
    result = numba.stencil(lambda a: a[1] - a[-1])(x)
    assert type(result) is ka.Array
    assert_same(result, [0.0, 2, 2, 0])


SCRIPT = """
import numba
import numpy as np
from numpy import asarray
from numpy.random import seed

@numba.njit(parallel=True, cache=True)
def f(x):
    y = np.empty(3)
    for i in numba.prange(3):
        y[i] = np.sqrt(asarray(x)[i])
    seed(1)
    return y, np.random.random()

print(*f(np.arange(3.0)), len(f.stats.cache_hits))
"""


def test_a_script_shares_numbas_cache_with_plain_python(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(ka.__path__[0])}
    ours, plain = (
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()
        for command in ([sys.executable, *way, "script.py"] for way in (["-mkarray", "run"], []))
    )
    assert (ours[:-1], ours[-1], plain[-1]) == (plain[:-1], "0", "1")


def test_importing_karray_imports_no_neighbour():
    names = {"numba", "dask", "distributed", "xarray", "einops", "pandas", "matplotlib", "scipy"}
    code = f"import sys, karray; assert not {names} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
