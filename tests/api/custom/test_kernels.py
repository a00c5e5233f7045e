"""Users' kernels: arguments, configs, order against deferred work, memory and errors."""

import inspect
import math
import operator
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.lang import KernelError
from karray.launch import Config
from tests.support import assert_same, sample


@ka.kernel
def axpy(out, a, x, y):
    position = lang.index()
    out[position] = a * x[position] + y[position]


@pytest.mark.parametrize("shape", [(1000,), (37, 50), (3, 4, 5, 6, 2), (70_000, 1, 3)])
def test_arrays_of_any_rank_and_strides(device, shape):
    x, y = sample(shape, np.float32), sample(shape[::-1], np.float32, 1)
    out = ka.zeros(shape, np.float32)
    axpy[shape](out[::-1], 0.1, ka.array(x), ka.array(y).T)
    assert_same(out[::-1], 0.1 * x + y.T)


def test_a_new_shape_or_number_compiles_nothing(device):
    x = ka.array(sample(5000))
    axpy[100](ka.empty(100), 1.0, x, x)
    with ka.profile() as profile:
        axpy[4000](ka.empty(5000), -2.5, x[7:], x)
    assert (len(profile.launches), profile.compiles) == (1, [])


def test_launches_keep_their_place_among_deferred_work(device):
    a = sample(1000)
    x = ka.array(a)
    before, pending, target = x * 2, x + 1, x * 3
    reader = target - 1
    axpy[1000](x, 2.0, pending, x)
    axpy[500](target, 1.0, x, x)
    assert_same(before, a * 2)
    assert_same(reader, a * 3 - 1)
    assert_same(x, 2 * (a + 1) + a)
    assert_same(target, np.concatenate([2 * np.asarray(x)[:500], a[500:] * 3]))


def count_items(out):
    lang.atomic_add(out, 0, 1)


def test_a_kernel_pickles_with_its_options():
    assert pickle.loads(pickle.dumps(axpy)) is axpy
    copy = pickle.loads(pickle.dumps(ka.kernel(count_items, masked=False, workgroup=8)))
    out = ka.zeros(1, int)
    copy[3](out)
    assert out[0] == 8


def test_an_index_that_has_overflowed_stays_within_checked_bounds():
    @ka.kernel(check_bounds=True)
    def pick(out, x):
        (i,) = lang.index("i4")
        out[i] = x[i * np.int32(2**31 - 1) * np.int32(2)]

    out = ka.zeros(3, int)
    pick[3](out, ka.arange(20)[10:])
    assert out.tolist() == [10, 18, 16]


def test_reading_an_array_leaves_its_readers_pending():
    x = ka.array(sample(1000))
    reader = x * 2
    axpy[1000](ka.empty(1000), 1.0, x, x)
    assert ka.explain(reader)


def test_a_numpy_array_given_twice_is_one_array(device):
    @ka.kernel
    def halves(first, second):
        (i,) = lang.index()
        first[i] = 1
        second[i + 2] = second[i] + 1

    x = np.zeros(4, int)
    halves[2](x, x[:])
    assert x.tolist() == [1, 1, 2, 2]


def test_numpy_arrays_are_read_and_written_on_any_device(device):
    x, out = sample(100), np.zeros(200)
    axpy[100](out[::2], ka.sum(ka.ones(3)), x.astype(">f8"), ka.array(x))
    assert_same(out[::2], 3 * x + x)
    assert not out[1::2].any()


def test_numpy_views_that_overlap_are_refused_where_they_would_be_copied():
    x = sample(9)
    kept, ones = x.copy(), ka.ones(8, device="cpu@nvidia")
    with pytest.raises(ValueError, match="two NumPy arguments overlap"):
        axpy[8](x[1:], 1.0, x[:-1], ones)
    assert_same(x, kept)
    axpy[4](x[1::2], 1.0, x[::2], ones)
    assert_same(x[1::2], kept[:-1:2] + 1)


def test_a_launch_with_no_axes_has_one_item(device):
    out = ka.zeros(())
    axpy[()](out, 2.0, ka.ones(()), ka.ones(()))
    assert float(out) == 3


def test_an_empty_launch_runs_nothing(device):
    with ka.profile() as profile:
        axpy[0, 5](ka.empty((0, 5)), 1.0, ka.empty((0, 5)), ka.empty((0, 5)))
    assert not profile.launches


@ka.kernel
def positions(out):
    i, j = lang.index(np.int64)
    groups, within, shape = lang.group_index(), lang.local_index(np.uint8), lang.group_shape()
    for which, value in enumerate((*groups, *within, *shape, lang.local_linear_index())):
        out[i, j, which] = value
    out[i, j, -1] = (i + 1) << 40


@pytest.mark.parametrize("config", [Config((9, 70), (2, 32)), Config((70_000, 1))])
def test_index_queries(device, config):
    out = ka.zeros((*config.shape, 8), int)
    positions[config](out)
    gi, gj, li, lj, height, width, linear, wide = np.moveaxis(np.asarray(out), -1, 0)
    i, j = np.indices(config.shape)
    assert config.workgroup in (None, (height[0, 0], width[0, 0]))
    assert (gi * height + li == i).all() and (gj * width + lj == j).all()
    assert (linear == li * width + lj).all() and (wide == (i + 1) << 40).all()


def test_a_narrow_index_that_wraps_counts_from_the_end(device):
    @ka.kernel
    def gather(out, x):
        out[lang.index()] = x[lang.index(np.int8)]

    x, out = np.arange(1000), ka.zeros(200, int)
    gather[200](out, ka.array(x)[500:700])
    assert_same(out, x[500:700][np.arange(200).astype(np.int8)])


def test_a_kernel_that_asks_for_its_group_gets_shaped_groups_where_others_are_flat():
    @ka.kernel
    def locate(out):
        out[lang.index()] = lang.group_index()[0] * lang.group_shape()[0] + lang.local_index()[0]

    out = ka.zeros((50, 2, 2, 2), int, device="cpu@nvidia")
    locate[out.shape](out)
    assert_same(out, np.indices(out.shape)[0])


@ka.kernel
def smooth(out, x):
    """Negative indices wrap, rows are views, and each item has an array of its own."""
    i, j = lang.index()
    row, window = x[i], lang.private_array(3, x.dtype)
    for k in range(3):
        window[k] = row[j - k]
    lang.barrier()
    out[i, j] = window[j % 3] + window[-1] + len(row) + x.size


def test_views_negative_indices_and_private_arrays(device):
    x, out = sample((5, 50), np.int32), ka.zeros((5, 50), np.int32)
    smooth[x.shape](out, x)
    shifted = np.stack([np.roll(x, k, 1) for k in range(3)])
    assert_same(out, np.choose(np.arange(50) % 3, shifted) + shifted[2] + 50 + 250)


def test_a_private_array_lasts_from_one_iteration_to_the_next_across_a_barrier(device):
    @ka.kernel
    def accumulate(out, x, n):
        (i,), total = lang.index(), lang.private_array(1, x.dtype)
        for step in range(n):
            out[i] = total[0] = x[i] + (total[0] if step else 0)
            lang.barrier()

    x, out = np.arange(50), ka.zeros(50, int)
    accumulate[Config(50, 64)](out, x, 3)
    assert_same(out, 3 * x)


@ka.kernel(masked=False, workgroup=(8, 8))
def transpose(out, x):
    (top, left), (y, z) = lang.group_index(), lang.local_index()
    tile = lang.local_array((8, 9), x.dtype)
    if 8 * top + y < x.shape[0] and 8 * left + z < x.shape[1]:
        tile[y, z] = x[8 * top + y, 8 * left + z]
    lang.barrier()
    if 8 * left + y < x.shape[1] and 8 * top + z < x.shape[0]:
        out[8 * left + y, 8 * top + z] = tile[z, y]


def test_the_unmasked_form_runs_the_items_past_the_edge(device):
    x, out = sample((21, 35), np.complex64), ka.zeros((35, 21), np.complex64)
    transpose[x.shape](out, x)
    assert_same(out, x.T)


@ka.kernel
def reverse_blocks(config: Config, x):
    (item,), (size,), (i,) = lang.local_index(), config.workgroup, lang.index()
    config.local[1, item] = x[i]
    lang.barrier()
    x[i] = config.local[1, size - 1 - item] + config.local.shape[1] + config.shape[0]


def test_dynamic_sizes_compile_once(device):
    for number, size in enumerate((10, 50, 100)):
        a = sample(300, np.int64)
        x = ka.array(a)
        with ka.profile() as profile:
            reverse_blocks[Config(300, size, workgroup_bound=128, local=((2, size), int))](x)
        assert profile.launches[0].local_bytes == 16 * size
        assert not number or not profile.compiles
        assert_same(x, a.reshape(-1, size)[:, ::-1].ravel() + size + 300)


@ka.kernel
@dataclass
class Window:
    source: ka.Array
    scale: float
    radius: int

    def default_config(self):
        return Config(len(self.source) - 2 * self.radius, workgroup=32)

    def __call__(self, config: Config, out):
        assert config.workgroup[0] % 16 == 0
        (i,) = lang.index()
        # `unrolled` needs the radius, which therefore becomes a constant.
        steps = lang.unrolled(2 * self.radius + 1)
        out[i] = self.scale * sum(self.source[i + step] for step in steps)


def test_an_objects_fields_are_arguments_and_it_fills_in_the_config(device):
    a, out = sample(100, np.int16).astype(float), ka.zeros(100)
    window = Window(ka.array(a), 0.5, 1)
    for config, scale, radius, length, size in [
        (Config(), 0.5, 1, 98, 32),
        (10, 2.0, 1, 10, 32),
        (Config(workgroup=16), 2.0, 2, 96, 16),
    ]:
        window.scale, window.radius = scale, radius
        with ka.profile() as profile:
            window[config](out)
        assert profile.launches[-1].workgroup == (size, 1, 1)
        assert length != 10 or not profile.compiles
        expected = scale * np.convolve(a, np.ones(2 * radius + 1), "valid")
        assert_same(out[:length], expected[:length])


def test_a_lambda_and_what_it_captures(device):
    counts = ka.zeros(2, np.int32)
    for step in (1, 5):
        ka.kernel(lambda step=step: lang.atomic_add(counts, lang.index()[0] % 2, step))[7]()
    assert counts.tolist() == [24, 18]


@ka.kernel
def update_all(cells, old, x):
    (i,) = lang.index()
    shared = lang.local_array(1, x.dtype)
    if lang.local_linear_index() == 0:
        shared[0] = 0
    lang.barrier()
    lang.atomic_add(shared, 0, x[i])
    lang.barrier()
    if lang.local_linear_index() == 0:
        lang.atomic_add(cells, 0, shared[0])
    lang.atomic_min(cells, 1, x[i])
    lang.atomic_max(cells, 2, x[i])
    old[0, i] = lang.atomic_exchange(cells, 3, x[i])
    old[1, i] = lang.atomic_cas(cells, 4, 0, i + 1)
    if x.dtype.kind != "f":
        lang.atomic_and(cells, 5, x[i] | 7)
        lang.atomic_or(cells, 6, x[i])
        lang.atomic_xor(cells, 7, x[i])


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float32, np.float64])
def test_atomics(device, dtype):
    x = sample(5001, np.int8 if np.dtype(dtype).kind == "f" else dtype).astype(dtype)
    cells, old = np.array([0, x[0], x[0], 9, 0, 13, 0, 0], dtype), np.zeros((2, x.size), dtype)
    update_all[x.size](cells, old, x)
    assert cells[:3].tolist() == [x.sum(dtype=dtype), x.min(), x.max()]
    assert sorted([*old[0], cells[3]]) == sorted([*x, 9])
    assert np.flatnonzero(old[1] != cells[4]).tolist() == [cells[4] - 1]
    if x.dtype.kind != "f":
        bits = [
            np.bitwise_and.reduce(x | 7) & 13,
            np.bitwise_or.reduce(x),
            np.bitwise_xor.reduce(x),
        ]
        assert cells[5:].tolist() == bits


@ka.kernel
def compare_positions(out):
    i, j = lang.index()
    for which, holds in enumerate((j < i, j <= i, j == i, i != j + 3, 40 - j > i)):
        if holds:
            out[which, i, j] = True


def test_bounds_tests_may_change_their_answer_at_any_lane(device):
    out = ka.zeros((5, 70, 70), bool)
    compare_positions[Config((70, 70), 64)](out)
    i, j = np.indices((70, 70))
    assert_same(out, np.stack([j < i, j <= i, j == i, i != j + 3, 40 - j > i]))


@ka.kernel
def halvings(out, n):
    while n > 0:
        n //= 2
        out[0] += 1


def test_python_integers_compare_with_each_other(device):
    out = ka.zeros(1, int)
    halvings[1](out, 32)
    assert int(out[0]) == 6


def line_of(function, marker="# here"):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if line.rstrip().endswith(marker))


def overrun(x):
    (i,) = lang.index()
    total = lang.group_reduce(operator.add, x[0, i], 0.0)
    x[1, i + 1] = total  # here


@pytest.mark.parametrize("by_setting", [False, True])
def test_checked_bounds_name_the_line_and_write_nothing_beyond(device, configure, by_setting):
    configure(check_bounds=by_setting)
    checked, whole = ka.kernel(overrun, check_bounds=not by_setting), ka.ones((2, 12))
    checked[Config(9, 16)](whole[:, :10])
    with pytest.raises(IndexError, match="index 10 is out of bounds for axis 1 with size 10") as e:
        checked[Config(10, 16)](whole[:, :10])
    assert f'"{__file__}", line {line_of(overrun)}' in str(e.value)
    assert whole[1].tolist() == [1] + [10] * 9 + [1, 1]


def barrier_in_a_branch(x):
    if lang.index()[0] > 3:
        lang.barrier()  # here


def barrier_after_a_return(x):
    if x[lang.index()] > 0:
        return
    lang.barrier()  # here


def collective_in_an_uneven_loop(x):
    for _ in range(lang.local_linear_index()):
        total = lang.group_reduce(operator.add, 1, 0)  # here
        x[0] = total


def collective_in_an_expression(x):
    total = 1 + lang.group_reduce(operator.add, 1, 0)  # here
    x[0] = total


def collective_into_an_element(x):
    x[0] = lang.subgroup_scan(operator.add, 1, 0)  # here


def collective_of_the_wrong_shape(x):
    total = lang.group_reduce(operator.add, (1, 2), 0)  # here
    x[0] = total


def masked_shuffle(x):
    x[0] = lang.shuffle_down(x[1], 1)  # here


def float_index(x):
    x[lang.index()[0] / 2] = 1  # here


def index_left_as_a_tuple(x):
    i = lang.index()
    x[i] = i * 2  # here


def slice_index(x):
    x[1:] = 1  # here


def too_many_indices(x):
    x[0, 0] = 1  # here


def local_array_of_unknown_size(x):
    x[0] = lang.local_array(len(x), float)[0]  # here


def huge_private_array(x):
    x[0] = lang.private_array(10**6, float)[0]  # here


def constant_out_of_bounds(x):
    x[0] = lang.local_array(4, float)[4]  # here


def bitwise_atomic_on_floats(x):
    lang.atomic_or(x, 0, 1)  # here


def unmet_constraint(config: Config, x):
    assert config.workgroup == (64,), "it takes groups of 64"  # here


MISTAKES = {
    barrier_in_a_branch: "every item of the workgroup must reach a barrier",
    barrier_after_a_return: "after a `return`",
    collective_in_an_uneven_loop: "must reach group_reduce",
    collective_in_an_expression: "whole right-hand side",
    collective_into_an_element: "assignment to a name",
    collective_of_the_wrong_shape: "different shapes",
    masked_shuffle: r"masked=False",
    float_index: "use int",
    index_left_as_a_tuple: "unpack a tuple",
    slice_index: "a loop instead of a slice",
    too_many_indices: "too many",
    local_array_of_unknown_size: "known while compiling",
    huge_private_array: "may take 65536 bytes",
    constant_out_of_bounds: "index 4 is out of bounds",
    bitwise_atomic_on_floats: "not float64",
    unmet_constraint: "it takes groups of 64",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_reported_with_its_line_before_anything_runs(mistake):
    x = ka.array(sample(20)) + 1
    with ka.profile() as profile, pytest.raises(KernelError, match=MISTAKES[mistake]) as caught:
        ka.kernel(mistake)[Config(20, 8)](x)
    assert f'"{__file__}", line {line_of(mistake)}' in str(caught.value)
    assert not profile.launches


@pytest.mark.parametrize(
    ("kernel", "config", "message"),
    [
        (reverse_blocks, Config(9, 2048), "2048 items, more than the device's limit of 1024"),
        (reverse_blocks, Config(9, 64, workgroup_bound=32), "workgroup_bound of 32"),
        (reverse_blocks, Config(9, (3, 3)), "more axes"),
        (reverse_blocks, Config(9, 3, local=((2, 4000), int)), "64000 bytes of local memory"),
        (reverse_blocks, Config(workgroup=3), "give the launch a shape"),
        (transpose, Config((9, 9), (4, 4)), r"requires the static workgroup \(8, 8\)"),
    ],
)
def test_an_impossible_config_is_refused_at_the_launching_line(kernel, config, message):
    with pytest.raises(ValueError, match=message) as caught:
        kernel[config](ka.zeros(9, int, device="cpu@nvidia"))
    assert "kernel[config]" in str(caught.value)


def test_wrong_arguments_are_refused():
    x = ka.ones(4)
    for error, message, arguments in [
        (KernelError, "read-only", (ka.broadcast_to(x, (4,)), 1, x, x)),
        (TypeError, "missing a required argument", (x, 1, x)),
        (TypeError, "cannot take an array of <U1", (x, 1, x, np.array(["a"]))),
        (ValueError, "does not fit a kernel's 64 bits", (x, 2**64, x, x)),
        (ValueError, "different devices", (x, 1, x, x.to_device("cpu@amd"))),
    ]:
        with pytest.raises(error, match=message):
            axpy[4](*arguments)
    with pytest.raises(TypeError, match="integer or a tuple"):
        axpy[math.pi]
    assert x.tolist() == [1] * 4


def test_users_names_never_reach_the_source(device):
    def größe(int, __global, kernel):
        double, v0 = lang.index()[0], __global
        int[double] = v0 + kernel

    größe.__name__ = "x\n#error */"
    out = ka.zeros(3)
    ka.kernel(größe)[3](out, 1.5, 2)
    assert out.tolist() == [3.5] * 3
