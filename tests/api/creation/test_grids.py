"""Grids, sequences, index arrays and matrices with a pattern."""

import numpy as np
import pytest

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, compare, sample


@composed
def test_grids(agree):
    agree("""
        xp.mgrid[:3, 1:8:2], xp.mgrid[-1:1:5j, 0:1:0.4], xp.mgrid[2:5], xp.mgrid[0:1:4j]
        xp.ogrid[:2, : k[0], 0:1:1j], xp.mgrid[:3,], xp.mgrid[:0, :2], xp.ogrid[1:2:0.25]
        xp.indices((2, 3)), xp.indices([2, 3], "f4", True), xp.indices(()), xp.indices((), sparse=1)
        xp.fromfunction(lambda y, x, c: y * c + x, (2, 3), c=2)
        xp.linspace(v, 9, 3), xp.linspace(0, a, 4, False, True, axis=-1), xp.linspace(f, 1, 1)
        xp.linspace([0, -9], k[:2], 5, dtype=int), xp.linspace(v, v, 3), xp.linspace(v, 1, 0)
    """)


@composed
def test_geometric_sequences(agree):
    agree(
        """
        xp.logspace(0, 2, 5), xp.logspace(k, 3, 3, False, 2.0, axis=1), xp.logspace(0, 1, 3, base=u)
        xp.geomspace(1, 1000, 4), xp.geomspace(-2, -9, 3, False), xp.geomspace(2, 3, 1)
        xp.geomspace(k + 1, 8, 3, axis=-1), xp.geomspace(1, 9, 3, dtype="f4")
        """,
        ulps=4,
    )


@composed
def test_index_arrays(agree):
    agree("""
        xp.unravel_index(a.argmax(), a.shape), xp.unravel_index(5, 9), xp.unravel_index(0, ())
        [x + 0 for x in xp.unravel_index(u, (8, 4, 8), "F") + np.unravel_index(k[:0], (2, 2))]
        xp.ravel_multi_index((k, 1), (3, 2)), xp.ravel_multi_index((1, 2), (3, 4), order="F")
        xp.ravel_multi_index(i, (3, 4, 5), ("wrap", "clip", "clip"))
        xp.ix_(k, [1, 2], v > 0, []), xp.diag_indices(3, 3), xp.diag_indices_from(a[:, :3])
        [x + 0 for x in xp.tril_indices(3) + xp.triu_indices(3, 1, 4) + xp.mask_indices(3, xp.triu)]
        [x + 0 for x in xp.tril_indices_from(a, -1) + xp.triu_indices_from(a)]
        xp.argwhere(m), xp.argwhere(u), xp.argwhere(o), xp.argwhere(e)
    """)


@composed
def test_matrices(agree):
    agree("""
        xp.diag(v), xp.diag(v, 2), xp.diag(k, -1), xp.diagflat(a[:2, :2]), xp.diag(v[:0], 1)
        xp.identity(3), xp.identity(2, int), xp.tri(3), xp.tri(2, 4, 1, bool), xp.tri(0)
        xp.vander(k), xp.vander(k, 3, True), xp.vander(k, 1), xp.vander(k, 0)
        xp.kron(a, b), xp.kron(v, a), xp.kron(t, [1, 2]), xp.kron(2, f), xp.kron(o, o)
    """)


@composed
def test_bad_arguments(refuse):
    refuse("""
        xp.mgrid[5:0, :2]  # negative
        xp.linspace(v, 1, -1)  # non-negative
        xp.geomspace(u, 1)  # zero
        xp.unravel_index(u, (5, 5))  # index 200 is out of bounds
        xp.unravel_index(v, (5, 5))  # int
        xp.ravel_multi_index((k, k), (3, 2))  # invalid entry
        xp.ravel_multi_index((k, k), (3,))  # length 1
        xp.ix_(i)  # 1 dimensional
        xp.diag_indices_from(a)  # equal length
        xp.tril_indices_from(t)  # 2-d
        xp.diag(t)  # 1- or 2-d
        xp.vander(a)  # one-dimensional
    """)


def test_grids_and_diagonals_fuse(device):
    def shifted(xp, a):
        y, x = xp.mgrid[:150, :150]
        return a + xp.diag(a[0]) + xp.tri(150, dtype=a.dtype) * (x > 2 * y)

    assert len(compare(shifted, sample((150, 150), np.float32)).launches) == 1


def test_indices_go_where_the_array_is(array_scalars):
    x = ka.ones((3, 3), device="cpu@nvidia")
    made = *ka.triu_indices_from(x), *ka.diag_indices_from(x), ka.r_[0:2, x[0]], ka.diag(x[0], 1)
    made += ka.logspace(x[0], 2), ka.geomspace(1, x[0, 0]), *ka.ix_([0], x[0] > 0)
    assert {each.device for each in made} == {x.device}


@pytest.mark.parametrize("k", [0.5, -0.5, 1.5, -1.5])
@pytest.mark.filterwarnings("ignore:Cannot convert float safely:DeprecationWarning")
def test_a_fractional_diagonal_is_left_to_numpy(device, configure, k):
    configure(fallback="allow")
    host = np.arange(20).reshape(4, 5)
    assert_same(ka.tril(ka.array(host), k), np.tril(host, k))
    assert_same(ka.triu(ka.array(host), k), np.triu(host, k))
    assert_same(ka.tri(4, k=k, dtype=int), np.tri(4, k=k, dtype=int))
