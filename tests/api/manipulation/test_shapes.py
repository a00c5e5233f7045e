"""Stacking, splitting, editing and padding arrays, and views with strides of one's own."""

import numpy as np
import pytest
from numpy.lib import stride_tricks

import karray as ka
from tests.api.conftest import composed
from tests.support import compare, sample


@composed
def test_views(agree):
    agree(
        """
        xp.atleast_1d(o), xp.atleast_1d(v, 2, [1.5]), xp.atleast_1d(v[0]), xp.atleast_1d()
        xp.atleast_2d(o, v, F), np.atleast_3d(o, v, a, t), xp.atleast_1d(a) is a
        xp.fliplr(t), xp.flipud(v), xp.rollaxis(t, 2), xp.rollaxis(t, 0, 3), xp.rollaxis(t, 1, 1)
        [xp.rot90(t, turns, (2, 1)) for turns in range(-1, 4)], np.rot90(F)
        xp.split(v, 2), np.split(a, [1, 3, 9], -1), xp.array_split(v, 3), xp.array_split(a, 5)
        xp.hsplit(v, 2), xp.hsplit(t, 3), xp.vsplit(t, [-1]), xp.dsplit(t, k[1:3]), xp.split(e, 2)
        xp.diag(a), xp.diag(a, -1), xp.real_if_close(a), xp.require(a, None, "CW") is a
        xp.split(v, 2)[1][0] = 7; xp.rot90(a)[0, 0] = 8; xp.atleast_2d(o)[0, 0] = 9
        """,
        computes=False,
    )


@composed
def test_stacking(agree):
    agree("""
        xp.hstack((v, 1, k)), np.hstack([a, b]), xp.hstack(a), xp.hstack([v, v], dtype="f4")
        xp.vstack((a, v, nv)), xp.vstack([o, 2]), xp.dstack((v, v)), xp.dstack([a, F])
        xp.column_stack((v, k)), xp.column_stack([a.T, v]), xp.column_stack([o, 1])
        xp.block([F.copy("F")] * 2), xp.block(1), xp.block([[a[:, :1], a[:, 1:]], [e]])
        xp.block([[a, b], [v, v]]), xp.block([o, v, 1]), xp.block([[[v]], [[k]]]), xp.block(a)
        xp.append(a, v), xp.append(a, [v], 0), xp.append(f, 1.5), xp.append(v, [])
        xp.r_[v, 0, 1:3, 0:1:3j], xp.r_[f, 2.5], xp.r_[a, b], xp.r_["-1", a, b], xp.r_[v[0], [1]]
        xp.c_[v, k], xp.c_[a.T, 0:4], xp.c_[1, 2], xp.r_["0,2", v, v], xp.r_["1,3,1", v, v]
    """)


@composed
def test_editing(agree):
    agree("""
        xp.delete(v, 1), xp.delete(F, -1, 1), xp.delete(a, [0, 0, -1], 1), xp.delete(a, k)
        xp.delete(a, np.s_[::2], 1), xp.delete(v, np.s_[2:0:-1]), xp.delete(v, np.s_[9:])
        xp.delete(v, v > 0), xp.delete(v, []), xp.delete(v, v.argmax()), xp.delete(v, [True] * 4)
        xp.insert(v, 1, 9), xp.insert(F, -1, [1, 2, 3], 1), xp.insert(a, [4], [[1], [2], [3]], 1)
        xp.insert(v, k, v), xp.insert(a, [3, -3], v, 0), xp.insert(k, np.s_[::2], 2.5)
        xp.insert(v, v > 0, 0), xp.insert(v, [], []), xp.insert(e, 0, v, 0), xp.insert(a, 0, v)
        xp.resize(a, (5, 5)), xp.resize(a, 3), xp.resize(e, (2, 2)), xp.resize(v, (0, 2))
        xp.resize(o, ()), xp.trim_zeros(u), xp.trim_zeros(u, "b"), xp.trim_zeros(v * 0)
        xp.trim_zeros(xp.pad(a, 1)), xp.trim_zeros(xp.pad(a, 1), "F", -1), xp.trim_zeros([0, 1, 0])
    """)


@composed
def test_padding(agree):
    agree("""
        xp.pad(a, 1), np.pad(F, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4))), xp.pad(e, 1)
        xp.pad(a, {-1: (1, 2)}, constant_values=v[0]), xp.pad(o, 1), xp.pad(e, [[0], [2]], "edge")
        [xp.pad(a, (2, 9), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
        [xp.pad(v, (9, 2), mode, reflect_type="odd") for mode in ("reflect", "symmetric")]
        xp.pad(v[:1], 2, "reflect"), xp.pad(v[:1], 2, "wrap"), xp.pad(a, 1, "empty")[1:-1, 1:-1] + 0
        xp.pad(i, (2, 3), "linear_ramp", end_values=(5, -4)), xp.pad(v, 3, "linear_ramp")
        xp.pad(i, 1, "maximum"), xp.pad(i, 1, "minimum", stat_length=(1, 2)), xp.pad(i, 2, "mean")
        xp.pad(i, (1, 2), "median", stat_length=3)
    """)


@composed
def test_windows(agree):
    agree(
        """
        s = xp.lib.stride_tricks.sliding_window_view; s(v, 2), s(a, (2, 3)), s(t, (2, 2), (2, 2))
        s = np.lib.stride_tricks.sliding_window_view; s(a[:, ::-1], 3, 1), s(v, 0), s(o, ())
        xp.lib.stride_tricks.sliding_window_view(v, 4, writeable=True)[0, 1] = 5
        xp.lib.stride_tricks.as_strided(a, (3,), (sum(a.strides),))[1] = 5
        xp.lib.stride_tricks.as_strided(v[:1], (2, 3), v.strides * 2, writeable=False)
        """,
        computes=False,
    )


@composed
def test_strides_must_stay_in_memory_and_overlap_is_read_only(regime):
    x, as_strided = ka.arange(6.0), ka.lib.stride_tricks.as_strided
    assert as_strided(x[3:], (4,), (-8,)).tolist() == [3, 2, 1, 0]
    for start, shape, strides in (0, (7,), None), (3, (5,), (-8,)), (1, (2, 3), (24, 8)):
        with pytest.raises(ValueError, match="outside the array's 48 bytes"):
            as_strided(x[start:], shape, strides)
    with pytest.raises(ValueError, match="not whole elements of 8 bytes"):
        as_strided(x, (2,), (4,))
    windows = stride_tricks.sliding_window_view(x, 2, writeable=True)
    for overlapping in windows, as_strided(x, (2,), (0,)):
        with pytest.raises(ValueError, match="read-only"):
            overlapping[0] = 1
    x[1] = 9
    assert windows[:2].tolist() == [[0, 9], [9, 2]]


@composed
def test_bad_arguments(refuse):
    refuse("""
        xp.hstack(x for x in a)  # sequence
        xp.vstack([a, v[1:]])  # must match
        xp.block([[a], b])  # depths are mismatched
        xp.block([[a], []])  # cannot be empty
        xp.block([(a, b)])  # tuple
        xp.block([[a, b], [a]])  # must match
        xp.r_[v, "0"]  # first entry
        xp.r_["0,3,5", v]  # axes
        xp.r_["x", v]  # directive
        xp.split(v, 3)  # equal division
        xp.array_split(v, 0)  # larger than 0
        xp.dsplit(a, 2)  # 3 or more
        xp.rot90(v)  # axes
        xp.fliplr(v)  # 2-d
        xp.delete(v, 4)  # out of bounds
        xp.delete(v, [0, -5])  # out of bounds
        xp.delete(v, [True])  # length of 4
        xp.delete(v, [1.5])  # integer
        xp.insert(v, 5, 0)  # out of bounds
        xp.insert(v, [0, 9], 0)  # out of bounds
        xp.insert(v, [[0]], 0)  # one dimensional
        xp.resize(v, -1)  # non-negative
        xp.trim_zeros(v, "x")  # trim
        xp.pad(v, -1)  # negative
        xp.pad(v, 1.5)  # integral
        xp.pad(v, 1, "mirror")  # not supported
        xp.pad(v, 1, "edge", end_values=1)  # end_values
        xp.pad(e, 1, "wrap")  # empty axis 0
        xp.lib.stride_tricks.sliding_window_view(v, 5)  # larger
    """)


def test_across_workgroups(device):
    def shapes(xp, x):
        windows = xp.lib.stride_tricks.sliding_window_view(x * 2, 3, 1)
        return xp.pad(x, ((0, 70), (0, 0)), "wrap"), windows + 1

    compare(shapes, sample((67, 301), np.float32))
