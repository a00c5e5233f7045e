"""`einsum`, and the products and solvers that are composed of others."""

import numpy as np

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, whole_numbers


@composed
def test_einsum(agree):
    agree(
        """
        xp.einsum("ij,j", i, k), np.einsum("ij,kj->ki", i, i), xp.einsum("ij,ij", i, ni)
        xp.einsum("ji,Kj", i.T, i.T[:, :1].T), xp.einsum(b" i , j -> j i", k, k)
        xp.einsum("ij,ij->ij", F, F), xp.einsum("ij,j->ij", F, v, order="C")
        xp.einsum("ii", i[:, :3]), xp.einsum("ij->", i), xp.einsum("ij->j", i[:1])
        xp.einsum("...j,j", i[None], k), xp.einsum("i...,...->...", i, k), xp.einsum(",", o, 2)
        xp.einsum(i, k[1:3], k, [1]), xp.einsum(i, [..., 30], k, [30], [30, ...])
        xp.einsum("i,ij,j", k[:3], i, k), xp.einsum("i->", k, out=o)
        xp.einsum("ij,kj,kl->li", i, i, i, optimize=True, order="C")
        xp.einsum("ij,kj", m, m), xp.einsum("i,i", u, u), xp.einsum("i,i", u, u, dtype="f4")
        xp.einsum("ij,ij->j", e, e), xp.einsum("ij,j", e, v), xp.einsum("i,i", k * 1j, k + 1j)
        xp.einsum("ij,j->i", i, k, out=v[:3]), xp.einsum("ij->ij", a, out=b)
        xp.einsum("ijk", t), xp.einsum("kji", t), xp.einsum("...i->i...", t), xp.einsum("", o)
        r = a + 1; xp.einsum("ii->i", a[:, 1:])[:] = 7; r
        xp.einsum_path("ij,kj,kl", a, b, F)[0]
        """
    )


@composed
def test_products_of_whole_arrays_and_chains(agree):
    agree(
        """
        xp.vdot(i, i.T), np.vdot(k + 1j, k * 1j), xp.vdot(e, e), xp.vdot(o, 2)
        xp.inner(i, k), xp.inner(k, k), np.inner(i, i), xp.inner(v, 2), xp.inner(e, a)
        xp.linalg.multi_dot([i, i.T, i, k]), np.linalg.multi_dot([k, i.T, i, k])
        xp.linalg.multi_dot([i, k]), xp.linalg.multi_dot([i, i.T, i], out=i.copy())
        """
    )


@composed
def test_least_squares_and_condition_numbers(agree):
    agree(
        """
        xp.linalg.lstsq(a.T, v), xp.linalg.lstsq(a, b), np.linalg.lstsq(z.T, b.T, rcond=0.5)
        xp.linalg.lstsq(xp.stack([f, f], 1), f[::-1]), xp.linalg.lstsq(e, e)
        [xp.linalg.cond(t[..., :3], p) for p in (None, -2, 1, "fro")], xp.linalg.cond(a * 0)
        """,
        ulps=512,
    )


@composed
def test_errors(refuse):
    refuse(
        """
        xp.einsum()  # operand
        xp.einsum("ij,j", a)  # operands
        xp.einsum("i", a)  # dimensions
        xp.einsum("ij->k", a)  # never appeared
        xp.einsum("ii", a)  # don't match
        xp.einsum("ij,i", a, v)  # broadcast
        xp.einsum("ij->i", a, out=v)
        xp.einsum("ij->j", a, out=k)  # cast
        xp.einsum("i,i", v, v, dtype="f4")  # cast
        xp.vdot(a, v)  # size
        xp.inner(a, a.T)  # aligned
        xp.linalg.multi_dot([a])  # two arrays
        xp.linalg.multi_dot([a, v, a])  # two-dimensional
        xp.linalg.multi_dot([a, a, a])  # aligned
        xp.linalg.lstsq(a, v)  # incompatible
        xp.linalg.cond(v)  # two-dimensional
        """
    )


def test_a_thin_contraction_fuses_and_stores_no_products():
    x = ka.array(whole_numbers((1000, 3)))
    with ka.profile() as profile:
        ka.evaluate(ka.einsum("ij,ij->i", x + 1, x - 1))
    assert len(profile.launches) == len(profile.allocations) == 1


def test_a_chain_is_contracted_in_a_cheap_order():
    """From the left, the first product would need 80 GB."""
    line = ka.ones((100_000, 1))
    assert ka.einsum("ia,ja,jb->ib", line, line, line)[0, 0] == line.size
    assert np.linalg.multi_dot([line, line.T, line])[0, 0] == line.size


def test_numpy_takes_a_contraction_with_little_work(configure):
    configure(small=200)
    a = whole_numbers((100, 100))
    x = ka.array(a)
    for subscripts, count, launches in (("ii", 1, False), ("ii->i", 1, False), ("ij,ji", 2, True)):
        with ka.profile() as profile:
            assert_same(ka.einsum(subscripts, *[x] * count), np.einsum(subscripts, *[a] * count))
        assert bool(profile.launches) == launches
    ka.einsum("ii->i", x)[...] = 0
    assert not x.trace()
