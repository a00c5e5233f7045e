"""Collectives against a plain Python fold. No test assumes which items form a sub-group."""

import itertools
import math
import operator

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.launch import Config
from tests.support import assert_same, sample

IDENTITY = np.int64(1), np.int64(0)

# Partial groups, sizes that are no power of two, several axes, and dynamic sizes.
LAUNCHES = {
    "single items": Config((2, 3), (1, 1)),
    "partial": Config((2, 150), (1, 64)),
    "two axes": Config((7, 20), (3, 7)),
    "dynamic": Config((5, 140), (2, 100), workgroup_bound=256),
}


def compose(f, g):
    """Affine maps, f then g, which do not commute."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def folds(op, values, neutral):
    with np.errstate(over="ignore"):
        return list(itertools.accumulate(values, op, initial=neutral))


def run(kernel, config, *inputs, results, dtype=np.int64):
    """Launch a kernel that writes `results` numbers for each item."""
    out = ka.zeros((*config.shape, results), dtype)
    with ka.profile() as profile:
        kernel[config](out, *map(ka.array, inputs))
    assert profile.launches[-1].name == kernel.__name__
    return np.asarray(out)


def workgroups(config):
    """The positions of each group's items that are not padding, by local linear index."""
    starts = (range(0, n, size) for n, size in zip(config.shape, config.workgroup, strict=True))
    for top, left in itertools.product(*starts):
        positions = ((top + y, left + x) for y, x in np.ndindex(config.workgroup))
        yield [p for p in positions if p[0] < config.shape[0] and p[1] < config.shape[1]]


@ka.kernel
def fold_groups(out, maps):
    i, j = lang.index()
    own = maps[i, j, 0], maps[i, j, 1]
    total = lang.group_reduce(compose, own, IDENTITY)
    through = lang.group_scan(compose, own, IDENTITY)
    before = lang.group_scan(compose, own, IDENTITY, inclusive=False)
    fast = lang.group_reduce(operator.add, own[1], 0, subgroups=True)
    for which, value in enumerate((*total, *through, *before, fast)):
        out[i, j, which] = value


@pytest.mark.parametrize("launch", LAUNCHES)
def test_group_collectives_keep_order_and_skip_padding(device, launch):
    config = LAUNCHES[launch]
    maps = sample((*config.shape, 2), np.int64) | 1
    out = run(fold_groups, config, maps, results=7)
    for group in workgroups(config):
        running = folds(compose, [maps[p] for p in group], IDENTITY)
        total = np.sum([maps[p][1] for p in group])
        for n, position in enumerate(group):
            assert tuple(out[position]) == (*running[-1], *running[n + 1], *running[n], total)


@ka.kernel
def fold_subgroups(out, maps):
    i, j = lang.index()
    own = maps[i, j, 0], maps[i, j, 1]
    total = lang.subgroup_reduce(compose, own, IDENTITY)
    through = lang.subgroup_scan(compose, own, IDENTITY)
    before = lang.subgroup_scan(compose, own, IDENTITY, inclusive=False)
    place = lang.subgroup_index(), lang.subgroup_lane(), lang.subgroup_size()
    for which, value in enumerate((*total, *through, *before, *place, lang.subgroup_count())):
        out[i, j, which] = value


@pytest.mark.parametrize("launch", ["two axes", "dynamic"])
def test_subgroup_collectives_keep_lane_order(device, launch):
    config = LAUNCHES[launch]
    maps = sample((*config.shape, 2), np.int64) | 1
    out = run(fold_subgroups, config, maps, results=10)
    assert out[..., 8].max() > 1
    assert (out[..., 7] < out[..., 8]).all() and (out[..., 6] < out[..., 9]).all()
    for group in workgroups(config):
        by_lane = sorted(group, key=lambda p: tuple(out[p][6:8]))
        for _, members in itertools.groupby(by_lane, lambda p: out[p][6]):
            members = list(members)
            running = folds(compose, [maps[p] for p in members], IDENTITY)
            for n, position in enumerate(members):
                assert tuple(out[position][:6]) == (*running[-1], *running[n + 1], *running[n])


@ka.kernel(masked=False)
def shuffle_around(out, x):
    i, j = lang.index()
    own = x[i, j], np.float32(j), j % 3 == 0
    down, up = lang.shuffle_down(own, 3), lang.shuffle_up(own[0], 1)
    place = lang.subgroup_index(), lang.subgroup_lane()
    for which, value in enumerate((*place, *down, up, lang.shuffle_xor(own[0], 1))):
        out[i, j, which] = value


def test_a_shuffle_reads_another_lane_or_else_its_own(device):
    x = sample((1, 70), np.int64)
    (out,) = run(shuffle_around, Config((1, 70), (1, 70)), x, results=7)
    item_at = {(subgroup, lane): j for j, (subgroup, lane) in enumerate(out[:, :2])}
    for (subgroup, lane), j in item_at.items():
        down, up, beside = (item_at.get((subgroup, n), j) for n in (lane + 3, lane - 1, lane ^ 1))
        assert tuple(out[j, 2:]) == (x[0, down], down, down % 3 == 0, x[0, up], x[0, beside])


def least_first(a, b):
    return b if b[0] < a[0] else a


@ka.kernel
def take_smallest(out, x, counts):
    """Selection by repeated argmin, in a loop whose length the group reads from memory."""
    i, j = lang.index()
    own, rank = x[i, j], -1
    for turn in range(counts[i]):
        value, where = lang.group_reduce(least_first, (own, j), (math.inf, np.int32(-1)))
        if value == math.inf:
            break
        if where == j:
            own, rank = math.inf, turn
    out[i, j, 0] = rank


def test_value_and_index_pairs_in_a_loop_with_padding(device):
    x, counts = np.round(sample((3, 21), np.float32)), np.array([0, 5, 40])
    out = run(take_smallest, Config((3, 21), (1, 24)), x, counts, results=1)
    ranks = np.argsort(np.argsort(x, kind="stable"))
    assert_same(out[..., 0], np.where(ranks < counts[:, None], ranks, -1))


@ka.kernel
def mixed_types(out, small):
    i, j = lang.index()
    wrapped = lang.group_reduce(operator.add, small[i, j], 0)
    wide = lang.group_reduce(operator.add, small[i, j], np.int32(0))
    halves = lang.group_scan(np.add, small[i, j] / 2, np.float32(0))
    anywhere = lang.group_reduce(operator.or_, small[i, j] > 250, False, subgroups=True)
    turned = lang.subgroup_scan(operator.mul, np.complex64(1j), 1)
    for which, value in enumerate((wrapped, wide, 2 * halves, anywhere, abs(turned))):
        out[i, j, which] = value


def test_values_take_the_type_of_a_neutral_unless_it_is_weak(device):
    small = sample((2, 50), np.uint8)
    out = run(mixed_types, Config((2, 50), (1, 50)), small, results=5)
    for row, values in zip(out, small, strict=True):
        whole = values.sum(dtype=np.uint8), values.sum()
        assert row.tolist() == [[*whole, n, (values > 250).any(), 1] for n in values.cumsum()]


DUAL = np.dtype([("v", "f8"), ("d", "f8", (3,))])
ONE = np.array((1, 0), DUAL)[()]


def dual_product(a, b):
    return a["v"] * b["v"], a["v"] * b["d"] + b["v"] * a["d"]


@ka.kernel
def multiply_duals(out, duals):
    (i,) = lang.index()
    product = lang.group_reduce(dual_product, duals[i], ONE)
    if i == 0:
        out[0] = product


def test_a_scalar_field_can_come_before_a_subarray():
    def combine(a, b):
        return a["v"], np.maximum(a["v"], b["d"]) + a["v"] ** b["d"]

    pair = np.array([(2, 0), (0, (1, 2, 3))], DUAL)
    assert ka.reduce(combine, ka.array(pair))["d"].tolist() == [4, 6, 11]


def test_structures_are_values_too(device):
    duals, out = np.zeros(11, DUAL), np.zeros(1, DUAL)
    duals["v"], duals["d"] = 2, sample((11, 3), np.int8)
    multiply_duals[Config(11, 16)](out, duals)
    assert out["v"] == 2**11
    assert_same(out["d"][0], 2**10 * duals["d"].sum(0))


def test_items_keep_their_own_paths_beside_a_barrier_under_a_branch(device):
    def kernel(out, flags):
        (i,) = lang.index()
        local = lang.local_array(37, "i2")
        if lang.local_linear_index() == 0:
            for n in range(37):
                local[n] = flags[n]
        lang.barrier()
        if flags[1] < 1:
            lang.atomic_exchange(out, i, 1)
            for _ in range(2):
                _ = lang.group_scan(operator.add, np.int8(1), np.int8(0), inclusive=False)

    out = ka.zeros(45, "f4")
    ka.kernel(kernel)[Config(45, workgroup=37)](out, ka.zeros(37, "i2"))
    assert out.tolist() == [1] * 45
