"""Creation functions."""

import numpy as np

import karray as ka
from tests.support import assert_same


def test_constants(agree):
    agree("""
        xp.zeros(3), xp.ones((2, 3), int)
        xp.zeros((2, 3), "f4", "F"), xp.ones(()), xp.zeros((2, 0))
        xp.zeros([2, k[0]]), xp.zeros(k[0]), xp.ones(k[2:]), xp.ones(nk[2:]), xp.ones(2, dtype=None)
        r = xp.empty((2, 3), "u1", order="F"); r[...] = 1; r, xp.empty(0), xp.empty(()).shape
        xp.full(3, 7), xp.full((2, 2), 1.5, "i1")
        xp.full(2, True), xp.full((), 1j), xp.full(2, f[0])
        xp.full((2, 4), v), xp.full((2, 2), [1, 300], "u1")
        xp.full((3, 4), nk, order="F"), xp.full(2, o)
        xp.full(2, np.int64(300), "u1"), xp.full(2, i[0, 1], "u1"), xp.full(0, 1), xp.full(2, 2**63)
        r = xp.full((2, 4), v); s = xp.full((2, 4), nv); v[0] = nv[0] = 0; r, s
        xp.zeros_like(F), xp.ones_like(t.transpose(1, 2, 0))
        xp.ones_like(F, "i1", "C"), xp.ones_like(o)
        xp.zeros_like(F, shape=(2, 5)), xp.zeros_like(F, shape=3), xp.zeros_like(F, shape=(2, 2, 2))
        xp.full_like(k, 2.7), xp.full_like(a, v)
        xp.zeros_like(v[0]), xp.zeros_like(nF), xp.ones_like(2)
        xp.zeros_like([1, 2]), xp.ones_like(F[::2], order="A")
        np.zeros_like(a), xp.empty_like(F).strides
        xp.eye(3), xp.eye(2, 4, 1, int), xp.eye(3, k=-1, order="F")
        xp.eye(2, k=9), xp.eye(0), xp.eye(2, 0)
    """)


def test_ranges_have_numpys_bits(agree):
    agree("""
        xp.arange(5), xp.arange(2, 9), xp.arange(9, -9, -4)
        xp.arange(0), xp.arange(-3), xp.arange(stop=4)
        xp.arange(0.1, 9.9, 0.3), xp.arange(1, -1, -0.07)
        xp.arange(4.0), xp.arange(-0.0, 3), xp.arange(2)
        xp.arange(0.1, 9, 0.3, "f4"), xp.arange(0.5, 9, 1.5, int), xp.arange(300, dtype="u1")
        xp.arange(9, 0, -1, "u1"), xp.arange(2**62, 2**62 + 5), xp.arange(1e16, 1e16 + 20, 3)
        xp.arange(k[0], u[1]), xp.arange(np.float32(0.1), 5), xp.arange(o, 9), xp.arange(5, step=2)
        xp.linspace(0, 1), xp.linspace(0.1, -7.3, 23), xp.linspace(1, 2, 7, endpoint=False)
        xp.linspace(0, 1, 0), xp.linspace(3, 4, 1), xp.linspace(2, 2, 5), xp.linspace(0, 1e-323, 9)
        xp.linspace(-5, 5, 8, dtype=int)
        xp.linspace(0, 1, 7, dtype="f4"), xp.linspace(0, 1 + 2j, 7)
        xp.linspace(f[0], f[1], 11), xp.linspace(f[0], 3, 11), xp.linspace(o, k[0], u[1])
        xp.linspace(0, 1, 7, retstep=True), xp.linspace(0, 1, 1, retstep=True)
    """)


def test_from_python_and_from_arrays(agree):
    agree("""
        xp.asarray(1), xp.asarray([[1, 2.5]]), xp.asarray([], int)
        xp.asarray([True]), xp.asarray(range(3))
        xp.array([v, v]), xp.array([v[0], 1]), xp.array([1, f[0]]), xp.array([[k[0]], [k[1]]], "f4")
        xp.asarray(a), xp.asarray(a, "f4")
        xp.asarray(a, copy=True), xp.asarray(a, float, copy=False)
        xp.asarray(F, order="C"), xp.asarray(F, order="F"), xp.asarray(a[:, ::2], order="A")
        xp.array(F), xp.array(a, copy=None), xp.array(v, ndmin=3)
        xp.array(F, order="A"), xp.array(v[0])
        xp.asarray(F[::2], "f4", "A"), xp.array(F[::2], "f4", order="A")
        xp.copy(F), np.copy(a), xp.copy(F, "C"), xp.copy(v[0]), xp.array(1, ndmin=2)
        xp.ascontiguousarray(F), xp.ascontiguousarray(a)
        xp.asfortranarray(a), xp.ascontiguousarray(o)
        xp.array(nF), xp.array(nt.transpose(1, 2, 0)[::-1]), xp.array(np.broadcast_to(nv, (3, 4)))
        xp.array(na, "f4", order="F"), xp.array(no), xp.array(ne), xp.array(np.float32(1))
    """)


def test_lists_of_arrays(agree, refuse):
    agree(
        """
        xp.array([a, b]), xp.asarray(([F, F], [F, F])), xp.array([v, f, k]), xp.array([e, e])
        xp.array([a, F], order="F"), xp.array([i + 2**60, a], np.int64), xp.array([v], ndmin=3)
        xp.array([v, [1, 2, 3, 4]]), xp.array([v, nv]), xp.array([v[0], o])
        """,
        computes=False,
    )
    refuse("""
        xp.array([v, v[1:]])  # inhomogeneous
        xp.asarray([v, v], copy=False)  # copy
    """)


def test_a_list_of_a_devices_arrays_is_joined_there():
    with ka.default_device("cpu@nvidia"), ka.profile() as profile:
        rows = ka.array([ka.arange(500) * n for n in range(3)])
        ka.evaluate(rows)
    assert not profile.transfers
    assert_same(rows, np.outer(range(3), range(500)))
