"""Launch geometry, as pure functions of shapes and limits."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

from karray.launch import FAMILIES, Limits, plan_launch
from karray.launch.geometry import fit_workgroup
from karray.launch.tuning import CPU

NVIDIA = FAMILIES["nvidia"]


@pytest.mark.parametrize(
    ("shape", "mode", "workgroup", "grid"),
    [
        ((1000,), "nd", (256, 1, 1), (4, 1, 1)),
        ((100, 20), "nd", (32, 8, 1), (1, 13, 1)),
        ((5000, 1, 1), "nd", (1, 1, 64), (1, 1, 79)),
        ((70_000, 256), "linear", (256, 1, 1), (70_000, 1, 1)),
        ((3, 5, 4, 4, 4), "folded", (4, 4, 4), (1, 1, 15)),
        ((3, 5, 4, 4, 2), "linear", (256, 1, 1), (2, 1, 1)),
        ((300, 300, 4, 4, 4), "linear", (256, 1, 1), (22_500, 1, 1)),
        ((), "nd", (1, 1, 1), (1, 1, 1)),
        ((0, 9), "nd", (16, 1, 1), (1, 0, 1)),
    ],
)
def test_automatic_launches(shape, mode, workgroup, grid):
    plan = plan_launch(shape, *NVIDIA)
    assert (plan.mode, plan.workgroup, plan.grid) == (mode, workgroup, grid)


@pytest.mark.parametrize(
    ("family", "threshold"), [("nvidia", 64), ("amd", 16), ("intel", 16), ("apple", 16)]
)
def test_each_family_folds_from_its_threshold(family, threshold):
    modes = [plan_launch((9, 1, 1, n), *FAMILIES[family]).mode for n in (threshold - 1, threshold)]
    assert modes == ["linear", "folded"]
    assert plan_launch((9, 1, 1, 1), FAMILIES[family][0], CPU).mode == "folded"


def test_an_explicit_workgroup_is_kept_in_every_mode():
    folded = plan_launch((3, 5, 2, 2, 2), *NVIDIA, workgroup=(2, 1, 2))
    linear = plan_launch((70_000, 5, 2, 2, 2), *NVIDIA, workgroup=(2, 1, 2))
    assert (folded.mode, linear.mode) == ("folded", "linear")
    assert folded.workgroup == linear.workgroup == (2, 1, 2)


@pytest.mark.parametrize(
    ("shape", "workgroup", "message"),
    [
        ((9999,), (2048,), "2048 items, more than the device's limit of 1024"),
        ((999, 1, 1), (128, 1, 1), "128 items along the device's z dimension, whose limit is 64"),
        ((9,), (3, 3), "more axes"),
        ((9,), (0,), "at least 1"),
        ((-1,), None, "at least 0"),
        ((2**40, 2**40), None, "more than the device's grid"),
    ],
)
def test_impossible_launches_are_refused_with_the_numbers(shape, workgroup, message):
    with pytest.raises(ValueError, match=message):
        plan_launch(shape, *NVIDIA, workgroup)


def test_every_plan_is_within_the_limits_and_covers_the_shape():
    rng = random.Random(0)
    tight = Limits(96, (64, 8, 2), (500, 70, 90), 1024), NVIDIA[1]
    for limits, tuning in [*FAMILIES.values(), tight] * 400:
        shape = [rng.choice((1, 2, 3, 17, 300, 70_000)) for _ in range(rng.randint(1, 6))]
        if math.prod(shape) > math.prod(limits.max_grid_dims):
            continue
        plan = plan_launch(shape, limits, tuning)
        assert math.prod(plan.workgroup) <= limits.max_workgroup_size
        assert np.all(np.less_equal(plan.workgroup, limits.max_workgroup_dims))
        assert np.all(np.less_equal(plan.grid, limits.max_grid_dims))
        assert math.prod(plan.grid) * math.prod(plan.workgroup) >= math.prod(shape)


def test_indices_are_narrow_only_where_padding_and_offsets_fit():
    assert plan_launch((2**31 - 256,), *NVIDIA).index_dtype == np.int32
    assert plan_launch((2**31 - 255,), *NVIDIA).index_dtype == np.int64
    assert plan_launch((9,), *NVIDIA, largest_offset=2**31).index_dtype == np.int64
    assert plan_launch((9,), NVIDIA[0], CPU).index_dtype == np.int64


@pytest.mark.parametrize(("item_bytes", "size"), [(4, 256), (648, 32), (2080, 8), (40_000, 1)])
def test_workgroups_shrink_to_fit_local_memory(item_bytes, size):
    assert fit_workgroup(item_bytes, *NVIDIA) == size


def test_a_requested_size_is_kept_or_refused():
    assert fit_workgroup(648, *NVIDIA, requested=70) == 70
    with pytest.raises(ValueError, match=r"needs 165888 bytes .* has 49152"):
        fit_workgroup(648, *NVIDIA, requested=256)
    with pytest.raises(ValueError, match="limit of 128"):
        fit_workgroup(4, replace(NVIDIA[0], max_workgroup_size=128), NVIDIA[1], requested=256)
