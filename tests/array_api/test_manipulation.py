"""The standard's manipulation functions, at sizes that span workgroups."""

import numpy as np

import karray as ka
from tests.support import assert_same, compare, sample

SHAPE = 131, 70


def table(seed=0):
    values = sample(SHAPE, seed=seed)
    values[::9, ::7] = np.resize([np.nan, np.inf, -0.0, 5e-324], values[::9, ::7].shape)
    return values


def test_joining(device):
    def joined(xp, a, b):
        return (
            xp.concat([a, b[::-2], a[:0]]),
            xp.concat((a, b), axis=None),
            xp.concat([a, b[:, 3:]], axis=-1),
            xp.stack([a, b], axis=1),
            *xp.unstack(a[:, :2], axis=1),
        )

    compare(joined, table(), table(1))


def test_repeating_and_rolling(device):
    def copies(xp, a, counts):
        return (
            xp.roll(a, 1000),
            xp.roll(a[::-1], (3, -5), axis=(0, 1)),
            xp.tile(a, (2, 3)),
            xp.repeat(a, 3, axis=0),
            xp.repeat(a, counts, axis=0),
            xp.repeat(a[:0], counts[:0], axis=0),
            xp.tile(a[:0], (2,)),
        )

    compare(copies, table(), np.arange(SHAPE[0]) ** 2 % 5)


def test_differences_triangles_and_grids(device):
    def patterns(xp, a):
        return (
            xp.diff(a[::-1], axis=0, n=2, prepend=a[:1], append=a[:1]),
            xp.diff(a, prepend=a[:, :1]),
            xp.diff(a[:0]),
            xp.tril(a, k=-3),
            xp.triu(a[::-1], k=2),
            *xp.meshgrid(a[0], a[:, 0]),
        )

    compare(patterns, table())


def test_views(device):
    def views(xp, a):
        return (
            xp.reshape(xp.permute_dims(a, (1, 0)), (-1, 2)),
            xp.flip(a, axis=0),
            xp.moveaxis(xp.expand_dims(a, axis=(0, -1)), 1, -1),
            xp.squeeze(a[:1], axis=0),
            xp.broadcast_to(a[0], (0, 3, SHAPE[1])),
            xp.matrix_transpose(a),
            *xp.broadcast_arrays(a[:, :1], a[0]),
        )

    compare(views, table())


def test_what_computes_a_piece_fuses_into_the_join(device):
    a = table()
    x = ka.array(a)
    with ka.profile() as profile:
        joined = ka.concat([x * 2, x * 3])
    assert (len(profile.launches), len(profile.allocations)) == (2, 1)
    assert_same(joined, np.concat([a * 2, a * 3]))
