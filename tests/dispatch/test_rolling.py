"""Rolls fuse: on a CPU through one padded copy that they share, and on a GPU by their indices."""

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same, compare, sample

DEFAULT_DEVICES = ("cpu", "cpu@nvidia")


def neighbours(xp, u):
    steps = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return sum((3 * i + j) * xp.roll(xp.roll(u, i, 0), j, 1) for i, j in steps)


def test_a_periodic_stencil_stores_at_most_one_copy_and_its_result(device):
    u = sample((40, 70), np.int32)
    copies = [] if device.tuning.cooperative else [44 * 74 * 4]
    assert [each.nbytes for each in compare(neighbours, u).allocations] == [*copies, u.nbytes]


@pytest.mark.parametrize("shift", [(1, 0), (-2, 1)])
def test_lone_rolls_stop_making_a_padded_copy_and_a_stencil_makes_one_again(configure, shift):
    def lone(xp, u):
        return xp.roll(u, shift, (0, 1))

    def pair(xp, u):
        return lone(xp, u) + xp.roll(u, 1, 1)

    def allocated(function):
        return [each.nbytes for each in compare(function, u).allocations]

    configure(small=10)
    u, padded = sample((41, 73)), 45 * 77 * 8
    assert [allocated(lone) for _ in range(2)][-1] == [u.nbytes]
    assert [allocated(pair) for _ in range(2)][-1] == [padded, u.nbytes]


@pytest.mark.parametrize("shift", [1, 25])
def test_rolls_take_one_launch_on_a_gpu(shift):
    def rolls(xp, u):
        return xp.roll(u, shift, 0) + xp.roll(xp.roll(u[::-1], -1, 1), (2, shift), (0, 1))

    with ka.default_device("cpu@nvidia"):
        assert len(compare(rolls, sample((40, 70))).launches) == 1


def test_a_roll_of_part_of_a_pending_array_computes_only_that():
    def rolls(xp, a):
        return xp.roll((a[:, None] * a)[3, 1::2], 7)

    with ka.default_device("cpu@nvidia"):
        assert max(each.nbytes for each in compare(rolls, sample(300)).allocations) == 150 * 8


def test_each_step_of_a_loop_is_computed_straight_into_the_next_ones_copy(configure):
    def steps(xp, u):
        for _ in range(5):
            u = u + 0.1 * (xp.roll(u, 1, 0) + xp.roll(u, -1, 1) - 2 * u)
        return u

    configure(small=1000)
    # NumPy makes the first copy, which has nothing to fuse with.
    assert len(compare(steps, sample((40, 70))).launches) == 5


@pytest.mark.parametrize("shape", [(33,), (3, 48), (32, 1, 16)])
def test_shifts_up_to_the_margin_and_past_it(device, shape):
    def rolls(xp, u):
        found = [u.T, u * 2]
        for shift in (1, 1, 1, -2, shape[-1] - 1, 3, 9):
            found += xp.roll(found[-2], shift, 0), xp.roll(found[-1], (1, shift), (0, -1))
        return found

    compare(rolls, sample(shape, np.int16))


@pytest.mark.parametrize("small", [0, 100])
@pytest.mark.parametrize("write", ["u[3, 4] = 7", "u += 1", "u[1:] = 0", "np.asarray(u)[0] = 5"])
@pytest.mark.parametrize("made", ["u", "u * 2", "xp.roll(u, 1, 1)"])
def test_a_roll_sees_a_write_since_the_last_one(configure, small, made, write):
    def rolls(xp, u):
        u = eval(made, {"xp": xp, "u": u})
        # The first roll reads only the copy, so it stays pending and keeps that alive.
        first = xp.roll(u, 1, 0) + 1
        exec(write, {"np": np, "u": u})
        return first, xp.roll(u, -1, 0)

    configure(small=small)
    compare(rolls, sample((32, 32)))


@pytest.mark.parametrize("write", ["u[3, 4] = 7", "u += 1", "u[...] = xp.roll(u, 5, 1)"])
@pytest.mark.parametrize("made", ["u", "u * 2", "xp.roll(u, 1, 1)"])
def test_a_pending_roll_on_a_gpu_misses_a_later_write(made, write):
    def rolls(xp, u):
        u = eval(made, {"xp": xp, "u": u})
        first = xp.roll(u, 1, 0)
        exec(write, {"xp": xp, "u": u})
        return xp.roll(first, 3, 1), xp.roll(u, -1, 0)

    with ka.default_device("cpu@nvidia"):
        compare(rolls, sample((32, 32)))


def test_memory_that_others_write_is_read_again():
    outside = sample((32, 32))
    u = ka.asarray(outside, copy=False)
    first, expected = ka.roll(u, 1, 0), np.roll(outside, 1, 0)
    outside += 1
    assert_same(ka.roll(u, -1, 0), np.roll(outside, -1, 0))
    assert_same(first, expected)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_margins_meet_in_the_corners_whatever_the_layout(device, order):
    def corners(xp, u):
        u = u.transpose(order)
        return [xp.roll(u, (i, j, k), (0, 1, 2)) for i in (-1, 1) for j in (-2, 1) for k in (-1, 2)]

    assert compare(corners, sample((32, 33, 34), np.int16)).launches


@pytest.mark.parametrize("small", [0, 10_000])
def test_a_known_roll_has_numpys_values_layout_and_errors(configure, device, small):
    configure(small=small)
    calls = [(1,), (-70, 0), (np.int64(2), -1), ((1, 2), (0, 0)), (1, (0, 1)), ((1, 2),), (0, ())]
    for a in [
        sample((32, 48)),
        sample((32, 48)).T,
        sample((32, 48))[::-1, ::2],
        np.ones((0, 3)),
    ] * 2:
        x = ka.array(a)
        for call in calls:
            ours, theirs = ka.roll(x, *call), np.roll(np.array(a), *call)
            assert_same(ours, theirs)
            assert ours.flags.f_contiguous == theirs.flags.f_contiguous
        with pytest.raises(np.exceptions.AxisError):
            ka.roll(x, 1, 2)
        with pytest.raises(ValueError, match="broadcast"):
            ka.roll(x, (1, 2, 3), (0, 1))
