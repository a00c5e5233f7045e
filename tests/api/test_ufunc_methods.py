"""`at`, `reduce`, `accumulate`, `reduceat` and `outer`."""

import numpy as np

from tests.support import compare, sample


def test_at(agree):
    agree("""
        xp.add.at(v, k, b[0])
        np.add.at(v, [0, -4, 0], 0.1)
        xp.add.at(a, [2, 0, 2], b)
        xp.subtract.at(t, (slice(None), [1, 1, 0]), a)
        xp.multiply.at(a, (k[:, None], [3, 3]), nv[:2])
        xp.add.at(a, m, 1)
        xp.add.at(f, k, 0.1)
        xp.add.at(h, k, h)
        xp.add.at(u, k, 300)
        xp.add.at(z, (k, k), 1j)
        xp.add.at(i, (k, 0), 1.6)
        xp.add.at(i, (k, k), i[0])
        xp.minimum.at(i, k, -k)
        xp.bitwise_xor.at(k, k, u)
        xp.maximum.at(k, [1, 1], i[0, :2] << 31)
        xp.negative.at(v, k)
        xp.add.at(a, (0, slice(1, None)), v[1:])
        xp.add.at(o, (), 2)
        xp.add.at(v, [], 1)
        before = v * 2; xp.add.at(v, k, v); before
    """)


def test_at_refuses(refuse):
    refuse("""
        xp.add.at(v, [0, 4], 1)  # out of bounds
        xp.add.at(v, k, a)  # broadcastable
        xp.add.at(v, k)  # second operand
        xp.bitwise_or.at(v, k, 1)  # not supported
        xp.add.at(v, v, 1)  # integer
        xp.power.at(k, [0], -1)  # negative
    """)


def test_at_follows_numpys_order_across_workgroups(device):
    def updated(xp, sums, counts, places, weights):
        xp.add.at(sums, places, weights)
        xp.add.at(counts, places, 1)
        return sums, counts

    places = np.random.default_rng(0).integers(-700, 700, 20000)
    compare(updated, sample(700, "f4"), sample(700, "i8"), places, sample(20000, "f4"))
