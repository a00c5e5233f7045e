"""Users' kernels stay within their arrays, say when they tried not to, and rarely pay for it."""

import inspect
import operator
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.launch import Config
from karray.launch.faults import Faults
from tests.api.custom.test_kernels import line_of
from tests.support import assert_same

N = 40
TABLE = (3, 1, 4)


def checks_of(launch):
    """How many indices the kernel of a launch checks."""
    spy = mock.patch.object(Faults, "expecting", autospec=True, side_effect=Faults.expecting)
    with spy as expecting, ka.profile() as profile:
        launch()
    assert profile.launches
    return sum(len(call.args[2]) for call in expecting.call_args_list)


def shifted(out, x):
    i, j = lang.index()
    out[i, j] = x[i, j + 2] + x[i - 1][j] + x[-1, 0] + x[len(out) - 1 - i, j]


def guarded(out, x):
    i, j = lang.index()
    if 0 < i < len(out) - 1 and not (j == 0 or j + 1 >= out.shape[1]):
        out[i, j] = x[i + 1, j] + out[0, j + 1] + out[len(out) - 1, j - 1]


def returning(out, x):
    i, j = lang.index()
    if i == len(x) - 1:
        return
    out[i, j] = x[i + 1, j]


def looping(out, x):
    i, j = lang.index()
    for k in range(x.shape[1]):
        out[i, j] += x[i, k]
    for k in reversed(range(j)):
        out[i, j] += x[i, k + 3]
    for k in range(j, x.shape[1], len(x)):
        out[i, j] += x[i, k]


def clamped(out, x):
    i, j = lang.index()
    out[i, j] = x[min(i + 1, len(x) - 1), max(j - 1, 0)] + x[(i + 5) % len(x), j // 2 + (j & 1)]
    if j < x.shape[1] // 2:
        out[i, j] += x[i, 2 * j + 1]


def read_and_tested(out, x):
    i, j = lang.index()
    k = x[i, j] - 50
    if 0 <= k < len(x):
        out[i, j] = x[k, j] + TABLE[k % 3]


def tree(out, x):
    (i, j), item, sums = lang.index(), lang.local_linear_index(), lang.local_array(8, int)
    sums[item] = x[i, j]
    half = lang.group_size() // 2
    while half > 0:
        lang.barrier()
        if item < half:
            sums[item] += sums[item + half]
        half //= 2
    if item == 0:
        out[i, j] = sums[0]


X = np.arange(6 * (N + 2)).reshape(6, -1)


@pytest.mark.parametrize(
    "function", [shifted, guarded, returning, looping, clamped, read_and_tested, tree]
)
def test_the_usual_kernel_checks_nothing(device, function):
    out, expected, config = ka.zeros((6, N), int), ka.zeros((6, N), int), Config((6, N), (1, 8))
    assert checks_of(lambda: ka.kernel(function)[config](out, ka.array(X))) == 0
    ka.kernel(function, check_bounds=False)[config](expected, ka.array(X))
    assert expected.any()
    assert_same(out, expected)


@ka.kernel
def copy(out, x):
    out[lang.index()] = x[lang.index()]  # here


@ka.kernel
def gather(out, x, picks):
    (i,) = lang.index()
    out[i] = x[picks[i]]  # here


@pytest.mark.parametrize("shape", [(70_000, 1, 3), (3, 4, 5, 6, 2), (2, 3, 2, 300)])
def test_folded_and_flat_launches_are_proved_too(device, shape):
    out = ka.zeros(shape, "i1")
    assert checks_of(lambda: copy[shape](out, ka.ones(shape, "i1"))) == 0
    for axis in (0, len(shape) - 1):
        short = ka.ones(np.subtract(shape, np.arange(len(shape)) == axis), "i1")
        with pytest.raises(IndexError, match=f"axis {axis} with size {shape[axis] - 1}"):
            copy[shape](out, short)
            ka.evaluate(out)


def test_only_an_index_from_memory_is_checked(device):
    out, x = ka.zeros(N, int), ka.arange(9)
    assert checks_of(lambda: gather[N](out, x, ka.arange(N) % 18 - 9)) == 1
    assert_same(out, np.arange(N) % 9)


def test_shapes_make_two_variants_at_most(device):
    @ka.kernel
    def sometimes(out, x, y):
        (i,) = lang.index()
        if x[i] > 0:
            out[i] = y[i]

    sources, counts = set(), []
    for size, length in [(N, 9), (N, N), (20, 30), (30, 20), (50, 50), (35, 10)]:
        out, x, y = ka.zeros(size), ka.array(np.arange(size) < 9), ka.ones(length)
        with ka.profile() as profile:
            counts.append(checks_of(lambda: sometimes[size](out, x, y)))  # noqa: B023
        sources.add(profile.launches[-1].source)
        assert out.sum() == 9
    assert len(sources) == 2
    assert [bool(count) for count in counts] == [True, False, False, True, False, True]


def read(x, k):
    x[0, 0] += x[0, k]  # here


def write(x, k):
    x[0, k] = 9  # here


def through_a_row(x, k):
    row = x[k]
    row[0] = 9  # here


def integer_atomic(x, k):
    lang.atomic_max(x, (0, k), 9)  # here


def local(x, k):
    shared = lang.local_array((2, 4), int)
    shared[0, k] = 9  # here


def local_atomic_by_swapping(x, k):
    lang.atomic_min(lang.local_array(4, "f4"), k, 9)  # here


def dynamic_local(config: Config, x, k):
    config.local[k] = 9  # here


def private(x, k):
    x[0, 0] += lang.private_array(4, int)[k]  # here


def table(x, k):
    x[0, 0] *= (1, 2, 3, 4)[k]  # here


AXES = {read: 1, write: 1, through_a_row: 0, integer_atomic: 1, local: 1}
AXES |= dict.fromkeys([local_atomic_by_swapping, dynamic_local, private, table], 0)


def refused(kernel, k, axis, line):
    whole = ka.ones((12, 12), int)
    with pytest.raises(IndexError) as caught:
        kernel[Config(1, local=(4, int))](whole[4:8, 4:8], k)
        ka.evaluate(whole)
    assert f"index {k} is out of bounds for axis {axis} with size 4" in str(caught.value)
    assert f'"{__file__}", line {line}' in str(caught.value)
    assert (np.asarray(whole) == 1).all()


@pytest.mark.parametrize("function", AXES)
def test_a_bad_access_is_reported_and_not_made(device, function):
    for k in (4, -5, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63)):
        refused(ka.kernel(function), np.int64(k), AXES[function], line_of(function))


def test_indices_of_every_type_are_compared_whole(device):
    for k in (np.int8(-128), np.uint8(255), np.uint32(2**32 - 1), np.uint64(2**64 - 1), 2**40):
        refused(ka.kernel(write), k, 1, line_of(write))

    def constant(x, _):
        x[0, 2**32] = 9  # here

    refused(ka.kernel(constant), 2**32, 1, line_of(constant))


def test_a_sum_that_wraps_proves_nothing(device):
    @ka.kernel
    def wraps(x, step):
        (i,) = lang.index("i4")
        if i * step < len(x):
            x[i * step] = 9

    whole = ka.zeros(20, int)
    with pytest.raises(IndexError, match=f"index {-(2**31)} is out"):
        wraps[3](whole[5:10], np.int32(2**30))
        ka.evaluate(whole)
    assert whole.tolist() == [0] * 5 + [9] + [0] * 14


def test_an_empty_array_has_no_element(device):
    for launch in (lambda x, out: copy[1](out, x), lambda x, out: gather[1](out, x, out - 1)):
        with pytest.raises(IndexError, match="axis 0 with size 0"):
            launch(ka.empty(0, int), out := ka.zeros(1, int))
            ka.evaluate(out)


def test_structures_and_their_subarrays(device):
    @ka.kernel
    def pick(out, x, row, column):
        out[0] = x[row]["v"][1, column]

    x, out = np.ones(2, [("n", "i4"), ("v", "f4", (2, 3))]), np.zeros(1)
    x["v"][1, 1, 2] = 7
    pick[1](out, x, -1, -1)
    assert out[0] == 7
    for row, column, message in [(2, 0, "index 2 .* size 2"), (0, 3, "index 3 .* size 3")]:
        with pytest.raises(IndexError, match=message):
            pick[1](out, x, row, column)


def test_only_the_bad_lanes_of_a_vector_are_skipped(device):
    picks = np.where(np.arange(200) % 7 == 3, 10**12, np.arange(200) - 100)
    out = np.full(200, -1)
    with pytest.raises(IndexError, match=f"index {10**12}"):
        gather[200](out, ka.arange(1, 101), picks)
    assert_same(out, np.where(picks > 100, 0, picks % 100 + 1))


def test_padding_is_never_out_of_bounds(device):
    @ka.kernel
    def total(out, x, picks):
        (i,) = lang.index()
        both = lang.group_reduce(operator.add, x[picks[i] - 1] * TABLE[picks[i] + i - 2], 0)
        out[i] = both

    out = ka.zeros(3, int)
    total[Config(3, 16)](out, ka.arange(2, 4), ka.full(3, 2))
    assert out.tolist() == [24] * 3


@pytest.mark.parametrize("together", [False, True])
def test_a_search_that_runs_off_the_end_stops(device, together):
    @ka.kernel
    def find(out, x):
        k = 0 if together else lang.index()[0]
        while x[k] != 7:
            k += 1
            if together:
                lang.barrier()
        out[lang.index()] = k

    out = ka.zeros(N, int)
    with pytest.raises(IndexError, match=f"index {N} "):
        find[Config(N, 16)](out, ka.ones(N, int))
        ka.evaluate(out)
    assert out.tolist() == [N] * N


def failing(out):
    gather[len(out)](out, ka.ones(3, device=out.device), ka.full(len(out), 5, device=out.device))


def test_on_cpu_the_launch_raises():
    with pytest.raises(IndexError, match="index 5") as caught:
        failing(ka.zeros(N))
    assert not hasattr(caught.value, "__notes__")


OBSERVERS = {
    "evaluate": ka.evaluate,
    "numpy": np.asarray,
    "list": lambda out: out.tolist(),
    # Python takes an `IndexError` from a sequence for its end.
    "iteration": lambda out: [float(x) for x in out],
    "reversed": lambda out: [float(x) for x in reversed(out)],
    "flat": lambda out: [float(x) for x in reversed(out.flat)],
    "text": repr,
    "a result": lambda out: float((out + 1).sum()),
    "a count": lambda out: out[out > 0],
    "another device": lambda out: out.to_device("cpu"),
    "a copy for DLPack": lambda out: out.__dlpack__(dl_device=(1, 0)),
    "a NumPy argument": lambda out: copy[N](np.zeros(N), out),
    "clear_caches": lambda _: ka.clear_caches(),
}


@pytest.mark.parametrize("observer", OBSERVERS)
def test_the_error_comes_once_and_before_any_result(observer):
    out = ka.zeros(N, device="cpu@nvidia")
    failing(out)
    with pytest.raises(IndexError, match="index 5") as caught:
        OBSERVERS[observer](out)
    assert f"line {line_of(gather.py_func)}" in str(caught.value)
    assert "KARRAY_CHECK_BOUNDS=1" in caught.value.__notes__[0]
    assert not out.any()


@pytest.mark.parametrize("spec", ["cpu@nvidia", "opencl"])
def test_launches_do_not_wait_and_the_first_fault_is_kept(spec):
    with ka.default_device(spec) as device:
        out, x, picks = ka.zeros(N), ka.ones(3), ka.zeros(N, int)
        gather[N](out, x, picks)
        ka.evaluate(out)
    waits = dict.fromkeys(("upload", "download", "synchronize"), mock.Mock(side_effect=SystemError))
    with mock.patch.multiple(device.engine.backend, **waits):
        gather[N](out, x, picks)
        copy[4](out, x)
        gather[N](out, x, picks + 8)
    with pytest.raises(IndexError, match=f"(?s)index 3 .* line {line_of(copy.py_func)}"):
        ka.evaluate(out)
    with ka.profile() as profile:
        ka.kernel(copy.py_func, check_bounds=True)[3](out, x)
        ka.evaluate(out)
    assert profile.launches and not profile.transfers


def test_memory_that_others_can_read_never_shows_a_faults_results_first():
    out, shared = ka.zeros(N, device="opencl"), ka.ones(N, device="opencl")
    failing(out)
    with pytest.raises(IndexError):
        out.__dlpack__()
    capsule = shared.__dlpack__()
    for store in (shared.__setitem__, lambda _, out: copy[N](shared, out)):
        failing(out)
        with pytest.raises(IndexError):
            store(..., out)
        assert shared.all()
    with pytest.raises(IndexError):
        failing(shared)
    del capsule


@pytest.mark.parametrize(
    ("option", "setting", "outcome"),
    [
        *[(None, None, "late"), (True, None, "at once"), (False, None, "never")],
        *[(None, True, "at once"), (False, True, "at once")],
        *[(None, False, "never"), (True, False, "at once")],
    ],
)
def test_the_option_and_the_variable(configure, option, setting, outcome):
    configure(check_bounds=setting)
    whole, reached = ka.zeros((2, 8), int, device="cpu@nvidia"), "at once"
    try:
        ka.kernel(write, check_bounds=option)[1](whole[:, :4], 5)
        reached = "late"
        reached = "never" if whole[0, 5] == 9 else "lost"
    except IndexError:
        pass
    assert reached == outcome


def never_looks():
    import karray as ka

    @ka.kernel
    def overrun(x):
        x[7] = 1

    overrun[1](ka.zeros(3, device="cpu@nvidia"))
    print("launched")


@pytest.mark.parametrize(("variable", "printed"), [("", "launched\n"), ("1", "")])
def test_an_error_that_nothing_raised_is_printed_at_exit(tmp_path, variable, printed):
    (script := tmp_path / "script.py").write_text(inspect.getsource(never_looks) + "never_looks()")
    environment = os.environ | {"KARRAY_CHECK_BOUNDS": variable}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.stdout == printed
    assert done.stderr.count("IndexError: index 7 is out of bounds") == 1
