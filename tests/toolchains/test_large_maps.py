"""Maps that fill a GPU take schedules of their own, each in one launch."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import karray as ka
from karray.launch.reciprocals import Reciprocal
from tests.support import compare, sample, whole_numbers
from tests.toolchains.emulator import emulated


@pytest.fixture(params=[(32, False), (32, True), (64, False), (64, True)], ids=str)
def gpu(request):
    warp_width, reverse = request.param
    with emulated(warp_width=warp_width, reverse=reverse), ka.default_device("cuda"):
        yield


def _stencil(u):
    return u[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:] * u[1:-1, :-2]


def _update(a, b):
    change = a[:, 2:-1] - b[1:-2]
    a[:, 2:-1] += change
    return a, change


def _masked(a, b):
    chosen = a[1:] > b[:-1]
    a[1:][chosen] = b[:-1][chosen]
    return a


def _reversed_in_place(a, b):
    a[-3::-1] -= b[:-2]
    return a


def _update_from_columns(a, b):
    a += b[:, 0] * b[:, 2]
    return a


def _squared_distances(a, b):
    return ((a[..., None, :] - b) ** 2).sum(-1)


def _minus(a, b):
    return a - b


_PACKS, _INTERLEAVED = "map_packs", "map_interleaved"
CASES = {
    "every shift": (_PACKS, lambda a: (a[:-3] - a[1:-2]) * (a[2:-1] - a[3:]), "f4", 3001),
    "shifted bytes": (_PACKS, lambda a: a[11:] - a[:-11], "u1", 9003),
    "reversed": (_PACKS, lambda a, b: a[-2::-1] - b[1:], "i4", 3002, 3002),
    "reversed in place": (_PACKS, _reversed_in_place, "i4", 3003, 3003),
    "stencil on odd rows": (_PACKS, _stencil, "i4", (9, 523)),
    "two results, aligned differently": (_PACKS, _update, "i4", (7, 522), 522),
    "masked": (_PACKS, _masked, "f4", 3004, 3004),
    "rows of 3": (_PACKS, _minus, "f4", (2101, 3), 3),
    "five axes, rows of 6": (_PACKS, _minus, "f4", (9, 5, 3, 7, 6), (5, 1, 7, 1)),
    "no long axis": (_PACKS, _minus, "f8", (3, 1, 3, 1, 3, 1, 3), (3, 1, 3, 1, 3, 1)),
    "colours first": ("map_squares", lambda a: a.transpose(0, 2, 1).copy(), "u1", (2, 601, 3)),
    "colours last": ("map_squares", lambda a, b: a - b.T, "f4", (301, 5), (5, 301)),
    "sums of 3": (_INTERLEAVED, lambda a: a.sum(1), "i8", (2101, 3)),
    "maxima of 6, in planes": (_INTERLEAVED, lambda a: a[:, 1:].max(2), "i2", (3, 700, 6)),
    "columns far apart": (
        _INTERLEAVED,
        lambda a: a[2:, 1] - a[:-2, 0] * a[:-2, 3],
        "f4",
        (1100, 4),
    ),
    "distances": (_INTERLEAVED, _squared_distances, "i4", (7, 3), (1103, 3)),
    "distances, in planes": (_INTERLEAVED, _squared_distances, "i4", (2, 21, 2), (2, 1, 1030, 2)),
    "columns, in place": (_INTERLEAVED, _update_from_columns, "f4", 1101, (1101, 3)),
}


def check(case):
    """Check a case on a device that one workgroup fills."""
    kernel, function, dtype, *shapes = CASES[case]
    inputs = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    engine = ka.empty(0).device.engine
    with mock.patch.object(
        engine, "tuning", dataclasses.replace(engine.tuning, saturating_groups=1)
    ):
        launches = compare(lambda xp, *arrays: function(*arrays), *inputs).launches
    # A selection is first counted.
    assert [x.name for x in launches[-1 if case == "masked" else 0 :]] == [kernel]


@pytest.mark.parametrize("case", CASES)
def test_values(gpu, case):
    check(case)


@pytest.mark.parametrize(
    ("shapes", "items"),
    [
        ([(2**13, 2**13, 3), (3,)], 2**26 * 3 // 8),
        ([(2**13, 10, 12, 14, 6), (10, 1, 14, 1)], 2**13 * 10 * 12 * 14 * 6 // 8),
        ([(2**18, 1024), (1024,)], 2**28 // 8),
    ],
)
def test_items_take_several_elements_and_divide_nothing(shapes, items):
    a, b = (ka.empty(shape, np.float32) for shape in shapes)
    (launch,) = ka.explain(a * b, target="cuda")
    assert items <= np.prod(launch.grid) * np.prod(launch.workgroup) < 2 * items
    assert " / " not in launch.source and " % " not in launch.source


def test_reciprocals_are_exact_at_the_edges():
    for extent in (1, 2, 3, 7, 641, 65535, 65537, 2**30 + 1, 2**31 - 1):
        multiplier, shift = (size.value for size in Reciprocal.of(extent))
        last = (2**31 - 1) // extent * extent
        assert -(2**31) <= multiplier < 0
        for n in (0, extent - 1, extent, last - 1, last, 2**31 - 1):
            assert n * (multiplier + 2**32) >> shift == n // extent


@pytest.mark.parametrize("dtype", ["f4", "i2", "c16", "?"])
def test_a_convolution_takes_one_launch(gpu, dtype):
    for taps, mode in [(1, "valid"), (7, "same"), (300, "full")]:
        inputs = whole_numbers((3500,), dtype), whole_numbers((taps,), dtype, 1)
        profile = compare(lambda xp, a, v, mode=mode: xp.convolve(a, v, mode), *inputs)
        assert len(profile.launches) == 1
