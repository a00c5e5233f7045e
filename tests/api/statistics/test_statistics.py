"""The arguments, result types and layouts of reductions and cumulative functions."""


def test_axes_and_keepdims(agree):
    agree(
        """
        t.max(), t.max(0), t.max(-1), t.max((0, 2)), t.max((-1, 0, 1)), t.max(()), t.max(np.int8(1))
        t.max(keepdims=True), t.max((0, 2), keepdims=True)
        t.max(k[2]), xp.max(t, (k[1], 2)), v.max(0)
        xp.max(t, keepdims=np._NoValue)
        t.argmax(), t.argmin(1), t.T.argmax()
        t.argmax(keepdims=True), xp.argmin(t, -1, keepdims=True)
        t.T.max(1), t.transpose(1, 2, 0).max(0), t.T.max(1, keepdims=True), t.T.argmax(1), F.max(())
        np.max(t, 1), np.amin(a), xp.max(nt, 0)
        xp.sum([[1, 2], [3, 4]], 1), xp.sum(3), np.any(m, axis=0)
        xp.count_nonzero(i), xp.count_nonzero(z, 0), xp.count_nonzero(i, keepdims=True)
    """,
        ulps=16,
    )


def test_dtypes(agree):
    agree(
        """
        m.sum(), u.sum(), k.sum(), u.prod(), abs(f).sum()
        h.max(), z.max(), u.max(), m.max(), z.any()
        u.sum(dtype="u1"), m.sum(dtype=bool), a.sum(dtype=int)
        k.prod(dtype=float), i.all(0), a.any(1)
        i.mean(), u.mean(), m.mean(0), abs(h).mean()
        abs(f).mean(), i.mean(dtype="f4"), i.mean(dtype=int)
        i.var(), i.std(0), f.var(), z.var(1), z.std()
        m.var(), f.var(dtype=float), a.std(1, keepdims=True)
        a.var(ddof=1), a.std(0, ddof=1.5), xp.var(a, correction=1)
        np.std(a, ddof=2), a.var(ddof=k[2])
        v.var(ddof=4), v.std(ddof=5)
        z.real.round().astype(complex).sum(dtype=float)
    """,
        ulps=16,
    )


def test_no_axes_and_no_elements(agree):
    agree("""
        o.sum(), o.max(0), o.prod(-1), o.argmax()
        o.argmin(0), o.mean(), o.var(), o.any(), o.sum(())
        o.sum(keepdims=True), o.argmax(keepdims=True)
        v[0].sum(), v[0].argmax(), xp.count_nonzero(o)
        e.sum(), e.prod(0), e.sum(1), e.max(1), e.any()
        e.all(0), e.argmax(1), e.sum(0, keepdims=True)
        e.mean(), e.var(0)
        o.cumsum(), o.cumsum(0), xp.cumprod(v[0]), xp.cumulative_sum(o), e.cumsum(0), e.cumsum()
        xp.cumulative_prod(e, axis=0, include_initial=True)
        xp.cumulative_sum(o, include_initial=True)
    """)


def test_cumulative(agree):
    agree("""
        i.cumsum(), i.cumsum(0), i.T.cumsum(), i.T.cumsum(-1), i.cumprod(1), np.cumsum(i, k[2])
        m.cumsum(1), u.cumsum(), u.cumsum(dtype="u1"), k.cumprod(dtype=float), m.cumsum(dtype=bool)
        xp.cumulative_sum(k), xp.cumulative_sum(i, axis=1, include_initial=True), xp.cumsum([1, 2])
        xp.cumulative_prod(i.T, axis=0, include_initial=True), xp.cumulative_sum(i, axis=(0,))
    """)


def test_out(agree):
    agree("""
        a.max(0, out=v), a.max(None, o), i.sum(0, out=i[0]), a.any(0, out=m[1]), a.max(0, out=nv)
        a.argmax(0, out=i[0]), i.mean(0, out=v), a.min(1, out=b[:, :1], keepdims=True)
        e.sum(0, out=v)
        i.cumsum(1, out=i)
        xp.cumulative_sum(i[0, :3], out=i[1], include_initial=True), np.max(na, 0, v)
    """)


def test_ufunc_methods(agree):
    agree("""
        np.add.reduce(i), np.add.reduce(i, None), xp.multiply.reduce(i, 1, keepdims=True)
        xp.maximum.reduce(a, (0, 1)), np.minimum.reduce(a, out=v), np.logical_or.reduce(i)
        np.add.reduce(u, dtype="u1"), xp.add.reduce([1, 2]), np.logical_and.reduce(m, 1)
        np.add.accumulate(i), xp.multiply.accumulate(i, 1)
        xp.add.accumulate(m), xp.add.accumulate(nk)
        np.add.accumulate(k, None), np.add.accumulate(u, dtype="u1", out=u)
    """)


def test_other_options_are_left_to_numpy(agree):
    agree(
        """
        a.sum(initial=1), a.max(0, where=m, initial=-9)
        i.mean(where=m), e.max(initial=0), i.var(dtype=int)
        i.sum(0, out=v), i.sum(0, None, f), np.cumsum(i, 0, None, a), a.argmax(0, k)
        np.add.reduce(o), np.subtract.reduce(a)
        np.maximum.accumulate(v), np.add.reduceat(v, [0, 2])
    """,
        ulps=16,
        falls_back=True,
    )
