"""The signatures, result types, layouts and errors of the products, `linalg` and `fft`."""

import pickle

import numpy as np
import pytest

import karray as ka

# The library is NumPy's in each of these regimes, but fused sums are grouped otherwise.
_ULPS = 16
_SQUARE = "s = i[:, :3] + 0.0; p = i @ i.T; "
# Code that is composed of other functions does not ask whose memory it works on.
_on_the_cpu = pytest.mark.parametrize("regime", ["small", "kernels", "mixed"], indirect=True)


@_on_the_cpu
def test_products(agree):
    agree(
        """
        i @ k, k @ i.T, k @ k, i.T @ i, nk @ i.T, i @ nk, i @ [1, 2, 3, 4], m @ m.T, u @ u, u @ k
        np.matmul(i, k), np.vecdot(i, k), np.dot(i, k), np.tensordot(i, i), np.outer(k, u)
        e @ v, e.T @ e, v[:0] @ v[:0], xp.vecdot(e, v), xp.vecdot(e, e, axis=0), xp.dot(e.T, e)
        xp.dot(i, 2), xp.dot(f, 2.5), xp.dot(o, o), xp.dot(k, k), xp.dot(i, i.T, i[:, :3].copy())
        w = xp.asarray([ni, -ni]); xp.dot(w, w.mT), w @ w.mT
        xp.tensordot(i, k, 0), xp.tensordot(i, k, 1), xp.tensordot(i, i, ([1, 0], [-1, 0]))
        xp.tensordot(i, i, axes=(0, 0)), xp.linalg.tensordot(i, i.T, axes=1), xp.tensordot(o, o, 0)
        xp.outer(i, k), xp.outer(o, 2), xp.outer(k[:3], k, out=i), xp.linalg.outer(v, f)
        xp.diagonal(t), xp.diagonal(t, -1, 2, 1), xp.diagonal(a, 9), xp.linalg.diagonal(t, offset=1)
        xp.trace(i), xp.trace(i, 1, dtype="f4"), xp.trace(m), xp.linalg.trace(i[None], offset=-1)
        xp.cross(a[:, :3], b[:, 1:]), xp.cross(v[:3], k[1:]), xp.linalg.cross(a, z, axis=0)
        xp.cross(t, i.T, 1, 1, 0), xp.cross(u[:3], u[1:]), xp.cross(e[:, :3], v[:3])
        xp.vecdot(i + 1j, i * 1j - 1), i.dot(k), i.diagonal(1), i.trace(offset=1, dtype="i2")
        xp.linalg.matmul(i, k), xp.linalg.vecdot(i, i, axis=0), xp.linalg.matrix_transpose(t)
        """
    )


def test_products_into_arrays(agree):
    agree(
        """
        xp.matmul(i, k, k[:3]), xp.matmul(i, i.T, out=a[:, :3]), np.matmul(i, k, out=(b.T,))
        xp.matmul(i, k, out=nb[:3, 0]).tolist(), xp.matmul(k, k, out=o), xp.vecdot(i, i, out=v[1:])
        r = i + 1; w = i[:, :3]; w @= i[:, 1:]; w = k[:3]; w @= ni[:, :3].astype("i4"); r
        """
    )


@_on_the_cpu
def test_norms(agree):
    agree(
        """
        [xp.linalg.norm(x) for x in (v, a, t, z, i, m, f, h, o, e)], np.linalg.norm(nv + v)
        [xp.linalg.norm(z, n, 1) for n in (None, 0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)]
        [xp.linalg.norm(t, n, (2, 0), True) for n in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
        xp.linalg.norm(f, 3), xp.linalg.norm(a, 2), xp.linalg.norm(t, keepdims=True)
        xp.linalg.vector_norm(t, axis=(0, 2), ord=1), xp.linalg.vector_norm(t, keepdims=True)
        xp.linalg.vector_norm(o), xp.linalg.vector_norm(a, axis=()), xp.linalg.vector_norm(k, ord=0)
        xp.linalg.matrix_norm(t), xp.linalg.matrix_norm(z, ord="nuc", keepdims=True)
        """,
        ulps=_ULPS,
    )


def test_decompositions(agree):
    lines = """
        [getattr(xp.linalg, name)(s) for name in ("det", "slogdet", "inv", "eigh", "eigvalsh")]
        xp.linalg.eigvals(p) + 0, xp.linalg.eigvals(s - s.T), xp.linalg.eig(s - s.T)[0]
        xp.linalg.cholesky(p), xp.linalg.eigvalsh(s, "u"), np.linalg.det(p.astype("f4"))
        xp.linalg.qr(a), xp.linalg.qr(t.mT, "complete"), xp.linalg.qr(z, mode="r")
        xp.linalg.svd(t), xp.linalg.svd(z, False), xp.linalg.svd(i, compute_uv=False)
        xp.linalg.solve(s, v[:3]), xp.linalg.solve(s, t), np.linalg.solve(t[..., :3], ni)
        xp.linalg.solve(s, a[:, :0]), xp.linalg.solve(t[:0, :, :3], v[:3]), xp.linalg.svdvals(t)
        xp.linalg.det(e[:, :0]), xp.linalg.svd(e), xp.linalg.qr(e), xp.linalg.pinv(e)
        [xp.linalg.matrix_power(i[:, :3], n) for n in (0, 1, -1, 2, 3, 6, 11)]
        xp.linalg.matrix_rank(t), xp.linalg.matrix_rank(v), xp.linalg.matrix_rank(p, 30.0)
        xp.linalg.matrix_rank(t, rtol=xp.asarray([0.0, 0.9])), xp.linalg.matrix_rank(a, rtol=0.9)
    """
    agree("\n".join(_SQUARE + line.strip() for line in lines.strip().splitlines()))


def test_transforms(agree):
    agree(
        """
        xp.fft.fft(v), xp.fft.ifft(z, 5, 0, "ortho"), xp.fft.fft(F), np.fft.rfft(i), xp.fft.fft(m)
        xp.fft.rfft(f, 7), xp.fft.irfft(z), xp.fft.irfft(z, 5), xp.fft.hfft(z, 4), xp.fft.ihfft(a)
        xp.fft.fftn(t), xp.fft.fft2(t), xp.fft.rfftn(t, (-1, 3), (2, 0)), xp.fft.fftn(z, axes=())
        xp.fft.fft(a, out=z), xp.fft.fft(e), xp.fft.fft(e, 2, 0), xp.fft.irfft2(z), xp.fft.rfft2(a)
        xp.fft.fftfreq(9), xp.fft.fftfreq(8, 0.3), xp.fft.rfftfreq(9, d=o), xp.fft.rfftfreq(1)
        """,
        ulps=_ULPS,
    )


def test_errors(refuse):
    refuse(
        """
        a @ b  # mismatch
        a @ 2  # dimensions
        o @ v  # dimensions
        t @ xp.ones((3, 4, 2))  # broadcast
        a @= v
        a @= b.T  # mismatch
        i @= xp.ones((4, 4))  # cast
        xp.matmul(i, k, out=k)  # mismatch
        xp.matmul(k, k, out=k[0])  # ArrayType
        xp.matmul(i, k, out=xp.broadcast_to(o, 3))  # read-only
        xp.vecdot(a, v[:1])  # mismatch
        xp.vecdot(a, v, axis=1)  # out of bounds
        xp.vecdot(o, v)
        xp.dot(a, b)  # aligned
        xp.dot(i, k, out=v[:3])  # not acceptable
        xp.tensordot(a, b, 1)  # mismatch
        xp.tensordot(a, b, ([0, 0], [0, 0]))
        xp.tensordot(a, b, 3)
        xp.diagonal(v)  # two dimensions
        xp.diagonal(a)[0] = 1  # read-only
        xp.trace(a, 0, 1, 1)  # same
        xp.cross(a, b)  # dimension
        xp.cross(m.T, m.T)  # subtract
        xp.linalg.cross(a[:, :2], b[:, :2])  # 3-dimensional
        xp.linalg.outer(a, v)  # one-dimensional
        xp.linalg.inv(a)  # square
        xp.linalg.det(v)  # two-dimensional
        xp.linalg.inv(xp.ones((3, 3)))  # singular matrix
        xp.linalg.inv(h.reshape(2, 2))  # float16
        xp.linalg.solve(a[:, :3], v)  # mismatch
        xp.linalg.solve(a[:, :3], o)
        xp.linalg.cholesky(-xp.eye(3))  # positive definite
        xp.linalg.eigh(a[:, :3], "X")  # UPLO
        xp.linalg.eig(a[:, :3] / 0)  # infs
        xp.linalg.svd(a * np.nan)  # converge
        xp.linalg.qr(a, "thin")  # mode
        xp.linalg.matrix_power(a, 2)  # square
        xp.linalg.matrix_power(a[:, :3], 2.0)  # integer
        xp.linalg.matrix_rank(a, 1, rtol=1)  # both
        xp.linalg.pinv(a, 1, rtol=1)  # both
        xp.linalg.norm(v, "fro")  # order
        xp.linalg.norm(a, 3)  # order
        xp.linalg.norm(t, 1)  # dimensions
        xp.linalg.norm(a, axis=(0, 0))  # duplicate
        xp.linalg.matrix_norm(v)  # out of bounds
        xp.fft.fft(v, 0)  # data points
        xp.fft.fft(v, axis=1)
        xp.fft.fft(o)
        xp.fft.fft(v, norm="none")  # norm
        xp.fft.rfft(z)
        xp.fft.fftn(a, (2,), (0, 1))  # different lengths
        xp.fft.fft(v, out=z[0, :3])  # shape
        xp.fft.fftfreq(2.5)  # integer
        """
    )


def test_what_only_numpy_can_do_still_works(agree):
    agree(
        """
        xp.matmul(i, i, axes=[(1, 0), (0, 1), (0, 1)]), xp.vecdot(i, k, keepdims=True)
        i @ nk.astype(object)
        xp.fft.fftn(a, (2, 2)), xp.fft.fftn(a, axes=(0, 0)), xp.fft.fft(f, out=z[0])
        np.linalg.tensorinv(a[:, :3], 1)
        """,
        falls_back=True,
    )


@pytest.mark.parametrize("name", ["linalg", "fft"])
def test_the_extensions_have_only_numpys_names(name):
    module = getattr(ka, name)
    assert set(module.__all__) <= set(dir(module))
    assert set(module.__all__) <= set(getattr(np, name).__all__)
    for function in (getattr(module, each) for each in module.__all__):
        assert pickle.loads(pickle.dumps(function)) is function
