"""Times users' kernels on `cpu` beside the same loops under `numba.njit(parallel=True)`."""

import argparse
import operator
import tempfile
import timeit

import numba
import numpy as np

import karray as ka
from bench.measure import Table, median_times, positive
from karray import lang
from karray.launch import Config
from karray.settings import settings


@ka.kernel
def stencil(out, u):
    i, j = lang.index()
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@numba.njit(parallel=True)
def numba_stencil(out, u):
    for i in numba.prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@ka.kernel
def row_norms(out, u):
    """A workgroup for each row, whose items stride along it."""
    i, item = lang.index()
    own = 0.0
    for j in range(item, u.shape[1], lang.group_size()):
        own += u[i, j] * u[i, j]
    total = lang.group_reduce(operator.add, own, 0.0)
    if item == 0:
        out[i] = total


@numba.njit(parallel=True)
def numba_row_norms(out, u):
    for i in numba.prange(u.shape[0]):
        total = 0.0
        for j in range(u.shape[1]):
            total += u[i, j] * u[i, j]
        out[i] = total


@ka.kernel
def sum_of_squares(out, u):
    """As above, but each workgroup adds its row to one total."""
    i, item = lang.index()
    own = 0.0
    for j in range(item, u.shape[1], lang.group_size()):
        own += u[i, j] * u[i, j]
    total = lang.group_reduce(operator.add, own, 0.0)
    if item == 0:
        lang.atomic_add(out, 0, total)


@numba.njit(parallel=True)
def numba_sum_of_squares(out, u):
    total = 0.0
    for i in numba.prange(u.shape[0]):
        for j in range(u.shape[1]):
            total += u[i, j] * u[i, j]
    out[0] += total


def compare(table, name, launch, jitted, shape, u, rounds):
    ours, theirs, x = ka.array(np.zeros(shape)), np.zeros(shape), ka.array(u)
    jitted = numba.njit(parallel=True)(jitted.py_func)  # Compiled afresh for each row.
    runs = [lambda: (launch(ours, x), ka.evaluate(ours)), lambda: jitted(theirs, u)]
    compiles = [timeit.timeit(run, number=1) for run in runs]
    np.testing.assert_allclose(np.array(ours), theirs, rtol=1e-11)
    own, other = median_times(runs, rounds)
    firsts = (f"{1000 * seconds:.0f}" for seconds in compiles)
    table.row(name, 1000 * own, 1000 * other, own / other, *firsts)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__)
    parser.add_argument("--side", type=positive, default=4104, help="of the square float64 array")
    parser.add_argument("--rounds", type=positive, default=15)
    options = parser.parse_args()
    side = options.side
    u = np.random.default_rng(0).random((side, side))
    cases = [("stencil", stencil[u.shape], numba_stencil, u.shape)]
    for size in (16, 256):
        rows = Config((side, size), (1, size))
        cases.append((f"row norms, {size}", row_norms[rows], numba_row_norms, side))
    cases.append(
        ("sum of squares, 16", sum_of_squares[Config((side, 16), (1, 16))], numba_sum_of_squares, 1)
    )
    headings = "karray, ms", "Numba, ms", "Time ratio", "First call, ms", "Numba's first call, ms"
    table = Table("Kernel, workgroup", *headings)
    with tempfile.TemporaryDirectory() as settings.cache_dir, ka.default_device("cpu"):
        # Both compilers start up first, so that neither is charged for that.
        ka.evaluate(ka.array(u) + 1)
        numba.njit(parallel=True)(lambda a: a + 1)(u)
        for case in cases:
            compare(table, *case, u, options.rounds)


if __name__ == "__main__":
    main()
