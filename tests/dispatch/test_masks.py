"""Selections by a mask stay pending, and a store through the same mask never packs them."""

import numpy as np
import pytest

import karray as ka
from karray.kernels.compaction import CHUNK
from tests.support import assert_same, sample

SHAPE = (CHUNK // 20 + 3, 41)

FUSED = [
    "a[m] = a[m] ** 2 + b[m]",
    "a[m] += b[m]",
    "a[~m] = b[~m]",
    "a[b > 0] = xp.sqrt(b[b > 0])",
    "a[a < 0] *= -2",
    "a[r] = a[r] * b[r, 0][:, None] - b[0]",
    "a[r, 1] -= b[r][:, 2]",
    "a[m] = 7",
    "a[1:, m[0]] = 7",
    "a[3, m[0]] -= b[5, m[0]]",
    "a[r] = b[1]",
]
OTHERS = [
    "a[m] = b[m][::-1]",
    "a[m] = b[m[::-1]]",
    "a[m] = a.T.ravel()[: m.sum()]",
    "a[r] = (b[r] > 0)[::-1, :1]",
    "a[1:, 1:][m[1:, 1:]] += b[:-1, :-1][m[1:, 1:]]",
    "a[1:, 1:][m[1:, 1:]] = b[:-1, :-1][m[1:, 1:]][::-1]",
    "a[1:][m[1:]] = a[:-1][m[1:]]",
    "a[...] = xp.where(m, b, a); a[1:] = xp.where(m[1:], b[1:], a[:-1])",
    "a[:9] = xp.where(m[:9], b[:9], a[9:18])",
    "m[m] = ~m[m] | (a[m] > 0); a[m] = 0",
    "kept = a[m] + 1; a[m] = kept; a += 1; b[m] = kept",
    "old = a[m]; a[m] = old * 2; b[m] = old",
    "old = b[m]; m[...] = m[::-1]; a[m] = old",
    "old = b[m]; b += 1; a[m] = old",
    "c = xp.zeros_like(a); s = b[m]; c += s.max(); c[m] = s; a[...] = c",
    "a[r] = (a * b)[r] + xp.asarray(b[r].max(0))",
]


def _run(line):
    names = []
    for xp in (np, ka):
        a, b = (xp.array(sample(SHAPE, seed=seed)) for seed in (0, 1))
        m, r = xp.array(sample(SHAPE, bool)), xp.array(sample(SHAPE[0], bool))
        names.append({"xp": xp, "a": a, "b": b, "m": m, "r": r})
        with ka.profile() as profile:
            exec(line, names[-1])
    for name in "abm":
        assert_same(names[1][name], names[0][name], label=name)
    return [launch.name for launch in profile.launches]


@pytest.mark.parametrize("line", FUSED)
@pytest.mark.parametrize("spec", ["cpu", "cpu@nvidia"])
def test_a_masked_update_is_one_predicated_kernel(spec, line):
    with ka.default_device(spec):
        names = _run(line)
    assert not any(name.startswith("compact") for name in names)
    assert sum(name.startswith("update") for name in names) == 1


@pytest.mark.parametrize("line", OTHERS)
def test_other_stores_through_a_mask(line):
    assert _run(line)


def test_both_ways_to_store_on_every_device(device):
    names = _run("a[m] += b[m]; a[r] = b[r][::-1]")
    assert [name.split("_")[0] for name in names if name[:3] in ("upd", "com")] == [
        *("update", "compact", "compact")
    ]


def test_an_unchanged_mask_is_counted_once():
    assert _run(FUSED[0]) == ["count_lanes", "update_tiles"]


@pytest.mark.parametrize("row", [(), (2, 300)])
def test_one_plan_packs_any_count(device, row):
    data = sample((CHUNK + 9, *row), np.float32)
    x = ka.array(data)
    for step in (CHUNK * 2, 50, 1):
        mask = np.arange(len(data)) % step == 0
        assert_same((x + 1)[ka.array(mask)], (data + 1)[mask])


def test_a_users_function_never_sees_what_the_mask_leaves_out():
    halve = ka.vectorize(lambda n: n // 2)
    a = ka.arange(100)
    with ka.profile() as profile:
        a[a > 5] = halve(a[a > 5])
    assert any(launch.name.startswith("compact") for launch in profile.launches)
    assert_same(a, np.where(np.arange(100) > 5, np.arange(100) // 2, np.arange(100)))
