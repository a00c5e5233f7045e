"""Indexing and assignment."""

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same, sample


def test_indexing(agree):
    agree("""
        t[1], t[-1, 2], t[1, 2, 3], t[1, 2, 3, ...], t[()]
        t[...], t[..., 1], t[:, 1:, ::2], t[0][1][2]
        t[::-1], t[:, ::-2, 3:0:-1], t[::-1, -1], t[1:100], t[-100:1], t[:, :: 2**70], v[2**70 :]
        t[None], t[:, None, ..., None], t[1, 2, 3, None], o[()], o[...], o[None], v[None, 1]
        t[2:], t[:, 2:1], t[:0, 1], e[:, 1], e[::-1], e[None], t[5:][..., ::-1]
        t[np.int8(1)], t[k[1]], t[k[1], k[0], np.uint64(3)], v[k[1] : k[0]], v[v.argmax()]
        xp.broadcast_to(v, (3, 4))[1:], xp.broadcast_to(v, (3, 4))[1, 1], z.imag[::-1, 1]
    """)


def test_assignment(agree):
    agree("""
        a[0] = 1; a[1] = v; a[2, ::-1] = v; b[...] = v; t[:, 1] = a[1:]; t[1, 2, 3] = 7
        a[:, 1] = [1, 2, 3]; a[1:] = nb[1:]; a[0] = nv[::-1]; b[:] = [v, v, nv]; v[:2] = v[3], v[2]
        a[None] = b; v[:] = t[:1, :1]; b[0] = nt[:1, :1]; a[0, 0, ...] = v[:1]; a[..., None] = 1
        o[()] = 1; o[...] += 2; o[None] = [4]; v[0] = o; v[1] = no; v[k[0]] = k[0]
        e[...] = v; a[3:] = 1; a[:, :0] = e[:, 0]
        v[1:] = v[:-1]; a[::-1] = a; b[:, :3] = b[:, :3].T; t[0] = t[0, 1]
        k[:] = v; u[:] = i[0]; m[0] = v; f[:] = 0.1; i[0, 0] = -2.7; i[1, 1] = v[0]; h[0] = v[0]
        v[0] = "1.5"; v[1] = True; v[2:] = None; k[:] = nv.astype(">f8"); m[0, 0] = 1j; u[0] = k[0]
        v[:] = z[0]
        v[0] = z[0, 0]
        a.fill(2); k.fill(2.7); v.fill(v[1]); o.fill(k[0]); e.fill(0); b[::2].fill(o)
        r = a + 1; s = a[1].max(); a[1, 1] = 0; r, s
        r = a.T * 2; a[1][1:][0] = 0; r
    """)


def test_index_arrays_and_masks(agree):
    agree("""
        v[k], a[m], a[[0, 2], 1], a[nk, :2], v[True], v[False], a[nm], F[m], z[m], v[k - 4], h[k]
        v[[]], a[k[0, ...]], v[np.array(1)], v[np.array(1), ...], v[m[0, 0]], o[True]
        t[:, k, k], t[k // 2, :, k], t[1, :, k], t[..., k], t[None, :, k, None], t[:, k, ..., k]
        t[:, m], t[[True, False]], t[..., m[0]], t[m[0, :2], :, 1], t[:, :, ::-1][:, m], t.T[m.T]
        a[k[:, None], k], v[i % 4], v[(i % 4).T], F[k], F[:, k], a[(0, 1), (1, 2)], v[range(2)]
        v[u % 4], v[k.astype(np.uint64)], v[nk.astype(">i2")], m[m], u[k], v[[k[0], k[1]]]
        e[e > 0], e[:, k], a[k[:0]], a[k[:0] + 9, [7]], a[m & ~m], a[m | ~m], a[:, :0][k]
        r = v[k]; v[:] = 0; k[:] = 0; r
    """)


def test_assignment_through_index_arrays_and_masks(agree):
    agree("""
        a[m] = 0; v[nk] = f; b[[0, 2]] += 1; t[:, nk[:2]] = v; F[m] = o; z[m] = [1j]; i[nm] = 2.7
        a[m] = b[m]; b[m] *= 2; F[m] = a[m]; t[:, m] = v[:2, None]; v[True] = f; f[False] = 1
        k = k.copy(); a[k, k] = v; b[k] = t[0, 0]; F[k] = v[:, None]; t[k // 2, :, k] = a.T
        z[:, k - 4] = a
        v[nk] = v; a[[1, 0]] = a[:2]; k[nk] = k[::-1]; b[b > 0] = b[0, 0]; m[m] = False
        v[:] = v[k]; a[...] = a[::-1][[0, 2, 1]]; k[:] = k[k]; f += f[k]
        r = a * 2; a[m] = 7; s = v + 1; v[k] = 0; r, s
        v[[]] = 1; e[e > 0] = 1; a[m & ~m] = v[:0]; o[True] = 4; v[k] = [[1, 2, 3, 4]]; f[k] = "1.5"
    """)


def test_the_last_write_wins_however_the_indices_lie_in_memory(regime):
    index, value = np.arange(120).reshape(10, 12) % 7, np.arange(120.0).reshape(10, 12)
    for lay_out in (lambda x: x[::-1, ::-1], np.transpose):
        expected, x = np.zeros(7), ka.zeros(7)
        for place, each in zip(lay_out(index).flat, lay_out(value).flat, strict=True):
            expected[place] = each
        x[lay_out(ka.array(index))] = lay_out(ka.array(value))
        assert_same(x, expected)


def test_bad_index_arrays_and_masks(refuse):
    refuse("""
        v[k + 2]  # index 4 is out of bounds for axis 0 with size 4
        t[0, None, k - 5]  # index -5 is out of bounds for axis 1 with size 3
        v[u]  # index 7
        a[k, 4]  # index 4
        e[k]  # out of bounds
        v[k + 2] = 1  # index 4
        v[k + 2] = f  # index 4
        v[v]  # integer
        v[[0.5]]  # integer
        a[m.T]  # boolean index did not match
        t[:, m[:2]] = 0  # along axis 1
        a[k, k[:3]]  # shape mismatch
        a[m, k]  # too many indices
        t[..., k, ...]  # single ellipsis
        v[k] = f[:3]  # broadcast
        a[m] = t[0, :1, :1]  # dimension
        a[m] = t.ravel()
        u[k] = 300  # 300
        xp.broadcast_to(v, (3, 4))[m] = 0  # read-only
        xp.broadcast_to(v, (3, 4))[k] = v  # read-only
    """)


@pytest.mark.parametrize(
    "write",
    [
        "x[3] = 0",
        "x[2:5] = x[5:8]",
        "x[:8][3] = 0",
        "y = x[:8]; y += 1",
        "y = x[:8].reshape(2, 4).T.ravel('K'); y *= 2",
        "xp.negative(x[:8], out=x[:8])",
        "x[:8].cumsum(out=x[:8])",
        "x[:8][[1, 2]] = 0",
        "x[:8].fill(1)",
        "x[:8].real[0] = 0",
        "np.asarray(x[:8])[0] = 0",
        "np.copyto(x[:8], 1)",
    ],
)
def test_a_small_write_to_a_large_array_waits_for_its_readers(write, configure):
    configure(small=100, fallback="allow")
    expected = sample(1000)
    x = ka.array(expected)
    x[0]  # Now NumPy sees the memory, and small operations take the short path.
    doubled, before = x * 2, expected * 2
    assert ka.explain(doubled)
    exec(write, {"xp": ka, "np": np, "x": x})
    exec(write, {"xp": np, "np": np, "x": expected})
    assert_same(doubled, before)
    assert_same(x, expected)


@pytest.mark.parametrize(
    "key",
    ["[3, 5]", "i, i", "2, i", ":, [1, 2]", "i[:, None], i", "[True] + [False] * 299", "i, ..., 0"],
)
def test_few_indices_into_a_large_array_launch_nothing(key, configure):
    configure(small=1000)
    found = []
    for xp in (np, ka):
        names = {"a": xp.array(sample((300, 300))), "i": xp.array([7, -1, 4])}
        with ka.profile() as profile:
            exec(f"old = a[{key}]; a[{key}] = old * 2", names)
        pending = names["a"] + 1
        exec(f"a[{key}] = 0", names)
        found.append((names["old"], pending, names["a"]))
    assert not profile.launches
    for expected, actual in zip(*found, strict=True):
        assert_same(actual, expected)


def test_numpy_takes_a_medium_mask_only_if_it_has_long_runs(configure):
    configure(small=10_000)
    a = sample(20_000)
    for mask, launches in ((np.arange(a.size) // 5000 % 2 == 0, False), (a > 0, True)):
        x, flags = ka.array(a), ka.array(mask)
        with ka.profile() as profile:
            assert_same(x[flags], a[mask])
        assert bool(profile.launches) == launches
