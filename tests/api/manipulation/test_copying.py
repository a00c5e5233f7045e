"""The arguments, layouts and errors of the functions that pick, search, join and rearrange."""


def test_picking(agree):
    agree("""
        xp.take(a, k), a.take(k, 0), F.take(k, axis=1), t.take(i % 3, -2), v.take(1), a.take(1, 0)
        v.take([]), xp.take(nv, k), v.take(m), v.take(nk), o.take([0, 0]), e.take(k, 1)
        v.take([1.5])
        v.take(i, mode="wrap"), v.take(i, mode="clip"), v.take(u, mode="wrap")
        v.take(-9, mode="clip")
        v.take(k, out=b[0])
        xp.take_along_axis(a, i % 4, 1), xp.take_along_axis(a, i[:1] % 3, axis=0)
        xp.take_along_axis(a, k, None), xp.take_along_axis(a[:1], i % 4), xp.take_along_axis(v, nk)
        a.repeat(2), F.repeat(3, 0), xp.repeat(t, [2], -1), xp.repeat(o, 3), a.repeat(0, 1)
        v.repeat(k), a.repeat(k, 1), F.repeat([0, 2, 1], 0), v.repeat(k * 0), e.repeat(k[:0], 0)
        v.repeat(m[0]), v.repeat(k[0]), v.repeat(u), xp.repeat(2.5, k[:1]), e.repeat(k, 1)
    """)


def test_searching(agree):
    agree("""
        xp.flatnonzero(F > 0), xp.flatnonzero(z), xp.flatnonzero(e), xp.flatnonzero(o), u.nonzero()
        [[each.tolist() for each in x.nonzero()] for x in (m, t > 0, i.T, e, e.T)]
        u.searchsorted(i), u.searchsorted(u, "right"), xp.searchsorted(u, F), u.searchsorted(7.5)
        u.searchsorted(-1), u.searchsorted(e), u[:0].searchsorted(i), u[:0].searchsorted(1)
        u[::2].searchsorted(nk), xp.searchsorted(nu, u), xp.searchsorted([1, 2], k, side="right")
        k.searchsorted(i, sorter=[1, 2, 0, 3])
        u[::-1].searchsorted(i, "left", xp.arange(3, -1, -1))
    """)


def test_joining(agree):
    agree("""
        xp.concat([a, b]), xp.concat((a, i, m), axis=-1), xp.concatenate([F, F], 1)
        xp.concat([F, a])
        xp.concat([a, v, o], axis=None), xp.concat([e, a, e]), xp.concat([a]), xp.concat(t)
        xp.concat([e])
        xp.concat([u, k]), xp.concat([f, nv, [1]]), xp.concat([f, 1.0], axis=None)
        xp.concat([u, 5], axis=None), xp.concat([f, 1j], axis=None), xp.concat([u, 0.5], axis=None)
        np.concatenate([v, v])
        xp.concat([v, f], dtype="f4"), xp.concat([v, v], dtype=int, casting="unsafe")
        xp.concat([v[:2], f[:2]], out=b[0]), xp.concat([a[2:], a[:2]], out=F)
        xp.stack([a, b]), xp.stack([a, i], axis=-1), xp.stack([v[0], o, 1]), xp.stack([F, F], 1)
        xp.unstack(t), xp.unstack(a, axis=1), xp.unstack(v), xp.unstack(e)
    """)


def test_rearranging(agree):
    agree("""
        xp.roll(a, 5), xp.roll(F, -1, 0), xp.roll(t, (1, 2), (0, 2)), xp.roll(a, (1, 2), 1)
        xp.roll(a, 1, (0, 1)), xp.roll(v, k[0]), xp.roll(v, 4), xp.roll(e, 1, 0), xp.roll(o, 1)
        xp.tile(a, 2), xp.tile(F, (2, 1)), xp.tile(v, (2, 1, 3)), xp.tile(o, 3), xp.tile(a, (0, 2))
        xp.tile(F, 1), xp.tile(o, ()), xp.tile(v, k[:1]), xp.tile(e, (2, 2)), xp.tile(v[0], (1, 1))
        xp.tril(a), xp.triu(t, k=1), xp.tril(v, -1), xp.triu(m, -9), xp.tril(z, 2), xp.triu(e)
        xp.tril(F)
        xp.meshgrid(v, k[:3]), xp.meshgrid(v, u, a, indexing="ij"), xp.meshgrid(a), xp.meshgrid()
        xp.meshgrid(v, k[:3], sparse=True), xp.meshgrid(v, nk)
        tuple(xp.meshgrid(v, o, sparse=True, copy=False))
        xp.diff(a), xp.diff(F, 2, 0), xp.diff(m), xp.diff(u), xp.diff(v, 0), xp.diff(v, 9)
        xp.diff(e)
        xp.diff(a, prepend=0), xp.diff(i, axis=0, prepend=a, append=o), xp.diff(f, append=[1.5])
    """)


def test_errors(refuse):
    refuse("""
        v.take(k + 2)  # index 4 is out of bounds
        v.take(v)  # cast
        a.take(k, 2)  # axis 2
        e.take(k, 0, mode="wrap")
        v.take(k, mode="round")  # mode
        xp.take_along_axis(a, k, 1)  # same number of dimensions
        xp.take_along_axis(a, i, 1)  # out of bounds
        xp.take_along_axis(a, b, 1)  # integer
        v.repeat(-1)  # negative
        v.repeat(k - 1)  # negative
        v.repeat(k[:3])  # broadcast
        v.repeat(v)  # cast
        o.nonzero()  # 0d
        u.searchsorted(i, "middle")  # side
        a.searchsorted(i)
        u.searchsorted(i, sorter=k[:3])  # sorter.size
        u.searchsorted(i, sorter=k + 9)  # out of range
        u.searchsorted(i, sorter=v)  # integers
        xp.concat([])  # at least one
        xp.concat([a, v])  # number of dimensions
        xp.concat([a, a.T])  # must match
        xp.concat([o, o])  # zero-dimensional
        xp.concat([a, a], 2)  # axis 2
        xp.concat([v, v], dtype=int)  # cast
        xp.concat(iter([v, v]))  # sequence
        xp.stack([a, v])  # same shape
        xp.unstack(o)  # 1-d
        xp.roll(a, 1, 2)  # axis 2
        xp.tile(a, -1)  # negative
        xp.meshgrid(v, indexing="yx")  # indexing
        xp.diff(o)  # one dimensional
        xp.diff(v, -1)  # non-negative
    """)
