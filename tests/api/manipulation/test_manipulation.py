"""Rearrangements: views where NumPy makes views, and copies where it copies."""


def test_axes(agree):
    agree(
        """
        t.transpose(), t.transpose(1, 0, 2)
        t.transpose((-1, 0, 1)), t.transpose(None), o.transpose()
        xp.permute_dims(t, [2, 0, 1]), xp.matrix_transpose(t)
        t.swapaxes(0, -1), e.T, np.transpose(a)
        xp.moveaxis(t, 0, -1), xp.moveaxis(t, (0, 1), (2, 0)), xp.moveaxis(o, (), ())
        t[:1, :, :1].squeeze(), xp.squeeze(t[:1, :, :1], 0)
        v[:1].squeeze(), o.squeeze(), o.squeeze(0)
        xp.expand_dims(a, 1), xp.expand_dims(a.T, (0, -1))
        xp.expand_dims(o, 0), xp.expand_dims(e, 1)
        xp.flip(t), xp.flip(t, 1), xp.flip(t, (0, -1)), xp.flip(e), xp.flip(o), xp.flip(v[0])
        xp.shape(t), xp.ndim(t), xp.size(t), xp.size(t, 1)
        np.shape(o), xp.shape([[1, 2]]), xp.ndim(1)
    """,
        computes=False,
    )


def test_broadcasts(agree):
    agree("""
        xp.broadcast_to(v, (3, 4)), xp.broadcast_to(o, 3), xp.broadcast_to(a, a.shape)
        xp.broadcast_to(a[:, :1], (2, 3, 0))
        xp.broadcast_to(v[0], (2,)), xp.broadcast_to(1, (2, 2))
        [x + 0 for x in xp.broadcast_arrays(a[:, :1], v, 1)], xp.broadcast_arrays(a, b)
        r = xp.broadcast_to(v, (3, 4)); v[0] = 7; r
    """)


def test_reshape(agree):
    agree("""
        t.reshape(6, 4), t.reshape((4, -1)), t.reshape([24])
        t.reshape(-1), xp.reshape(t, (1, 24, 1))
        a.T.reshape(-1), t[:, :, ::2].reshape(6, 2)
        t[:, ::2].reshape(4, 4), t.T.reshape(2, 2, 3, 2)
        t.reshape(4, 6, order="F"), F.reshape(6, 2, order="F"), F.reshape(6, 2, order="A")
        a.reshape(2, 6, copy=True), v.reshape(2, 2, copy=False)
        a.reshape(k[0], -1), a.reshape(k[:1] * 6)
        o.reshape(1, 1), o.reshape(()), v[:1].reshape(()), e.reshape(2, 0, 5), e.reshape(-1)
        r = xp.broadcast_to(v, (4, 4)); r.reshape(2, 2, 4), r.reshape(-1)
        a.ravel(), F.ravel(), F.ravel("F"), F.ravel("K")
        F.ravel("A"), v[::2].ravel(), o.ravel(), e.ravel()
        t.transpose(1, 2, 0).ravel("K"), t[::-1].ravel("K"), xp.ravel(a, None), np.ravel(a)
        a.flatten(), F.flatten("F"), F.flatten("K"), o.flatten()
    """)


def test_writes_pass_through_views(agree):
    agree("""
        a.T[0] = 1; a.reshape(-1)[5] = 2; xp.flip(b)[0] = v; xp.expand_dims(t, 0)[0, 0] = 3
        r = a + 1; a.ravel()[0] = 9; a.flatten()[1] = 9; xp.moveaxis(a, 0, 1)[1] = 8; r
        r = z.imag; z *= 2; r[0] = 0; r
    """)
