"""The statements that `bench.sweep` times, and the inputs that they name."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import karray as ka

WRITTEN = ("w", "W", "own_w")
"""A statement that names one of these inputs writes to it."""
NUMPYS_OWN = ("own", "own_w", "Own")
"""These inputs stay NumPy's arrays, as those that a library keeps do."""


def inputs(n: int) -> dict[str, Callable[[np.random.Generator], Any]]:
    """How to make each input. Unless its comment says otherwise, an array has about n elements."""
    k, third, edge = math.isqrt(n), n // 3, round(n ** (1 / 3))
    block = min(k, 16)

    def definite(rng: np.random.Generator, *shape: int) -> np.ndarray:
        x = rng.random(shape)
        return x + x.mT + shape[-1] * np.eye(shape[-1])

    def floats(*shape: int) -> Callable[[np.random.Generator], np.ndarray]:
        return lambda rng: rng.uniform(0.05, 0.95, shape)

    return {
        "n": lambda _: n,
        "k": lambda _: k,
        **dict.fromkeys(("a", "b", "w", "own", "own_w"), floats(n)),
        **dict.fromkeys(("A", "B", "W", "Own"), floats(k, k)),
        **dict.fromkeys(("P", "Q"), floats(third, 3)),
        **dict.fromkeys(("u", "v"), floats(k)),  # A row of A.
        **dict.fromkeys(("f", "g"), lambda rng: floats(n)(rng).astype("f4")),
        **dict.fromkeys(("i", "j"), lambda rng: rng.integers(1, 1000, n)),
        **dict.fromkeys(("I", "J"), lambda rng: rng.integers(1, 1000, (k, k))),
        **dict.fromkeys(("y", "z"), lambda rng: floats(n)(rng) + 1j * floats(n)(rng)),
        "Z": lambda rng: floats(k, k)(rng) + 1j * floats(k, k)(rng),
        "cube": floats(edge, edge, edge),
        "image": lambda rng: rng.integers(0, 256, (k, k), np.uint8),
        "digits": lambda rng: rng.integers(1, 4, n),
        "above_one": lambda rng: 1 + floats(n)(rng),
        "gaps": lambda rng: np.where(np.arange(n) % 100 == 1, np.nan, floats(n)(rng)),
        "Gaps": lambda rng: np.where(np.eye(k), np.nan, floats(k, k)(rng)),
        "grid": lambda _: np.linspace(0, 1, n),
        "knots": lambda _: np.linspace(0, 1, min(n, 20)),  # At most 20.
        "taps": floats(min(n // 2, 5)),  # At most 5.
        "mask": lambda rng: rng.random(n) < 0.5,
        "Mask": lambda rng: rng.random((k, k)) < 0.5,
        "sparse": lambda rng: rng.permutation(n) <= n // 1000,
        "picks": lambda rng: rng.permutation(n),
        "few": lambda rng: rng.choice(n, 3, replace=False),  # Three.
        "rows": lambda rng: rng.permutation(k),  # One for each row of A.
        "ranks": lambda rng: rng.random((k, k)).argsort(),
        "definite": lambda rng: definite(rng, k, k),
        "blocks": lambda rng: definite(rng, n // block**2, block, block),
    }


_CREATION = """
xp.array(a); xp.array(i, float); xp.array([a, b]); xp.asarray(a); xp.asanyarray(a); xp.copy(a)
xp.asarray_chkfinite(a); xp.ascontiguousarray(A.T); xp.asfortranarray(A); xp.astype(a, "f4")
xp.require(A, requirements="F"); xp.from_dlpack(a)
xp.empty(n).shape; xp.zeros(n); xp.ones(n); xp.full(n, 2.5)
xp.empty_like(a).shape; xp.zeros_like(a); xp.ones_like(a); xp.full_like(a, 2.5)
xp.arange(n); xp.arange(0, 1, 1 / n); xp.linspace(0, 1, n); xp.logspace(0, 1, n)
xp.geomspace(1, 9, n); xp.eye(k); xp.identity(k); xp.tri(k); xp.tril(A); xp.triu(A)
xp.diag(v); xp.diag(A); xp.diagflat(v); xp.vander(v); xp.vander(P[:, 0], 3)
xp.meshgrid(u, v); xp.mgrid[:k, :k]; xp.ogrid[:n, :3]; xp.indices((k, k))
xp.fromfunction(lambda r, c: r + c, (k, k)); xp.r_[a, 0, b]; xp.c_[a, b]
"""
_MIXED = """
own + a; a * own; own < a; own @ a; Own @ v; xp.dot(own, a); xp.add(own, own); xp.exp(own)
xp.where(mask, a, own); xp.sum(own); own[picks]; own[mask]; w += own; w[:] = own
own_w += a; own_w -= a * b; own_w[:] = a; xp.multiply(a, b, out=own_w)
"""
_MANIPULATION = """
xp.reshape(a, (-1, 1)); xp.ravel(A); xp.ravel(A.T); xp.squeeze(A[None]); xp.expand_dims(a, 0)
xp.transpose(A); xp.matrix_transpose(A); xp.swapaxes(A, 0, 1); xp.moveaxis(cube, 0, -1)
xp.rollaxis(cube, 2); xp.atleast_1d(a); xp.atleast_2d(a); xp.atleast_3d(a)
xp.broadcast_to(v, (k, k)); xp.broadcast_arrays(A, v); xp.ndim(a); xp.shape(a); xp.size(a)
xp.flip(A); xp.fliplr(A); xp.flipud(A); xp.rot90(A); xp.roll(a, 1); xp.roll(A, k // 2, 1)
xp.concatenate([a, b]); xp.concatenate([A, B], 1); xp.stack([a, b]); xp.stack([a, b], 1)
xp.hstack([a, b]); xp.vstack([a, b]); xp.dstack([A, B]); xp.column_stack([a, b])
xp.block([[A, B], [B, A]]); xp.split(a, [2, 5]); xp.array_split(a, 3); xp.hsplit(A, [1])
xp.vsplit(A, [1]); xp.dsplit(cube, [1]); xp.unstack(P, axis=1)
xp.tile(v, k); xp.tile(A, (2, 2)); xp.repeat(a, 2); xp.repeat(a, digits); xp.repeat(A, 2, 0)
xp.append(a, b); xp.append(a, 1.0); xp.insert(a, 3, 1.0); xp.insert(a, few, 1.0)
xp.delete(a, 3); xp.delete(a, few); xp.delete(A, 1, 1); xp.resize(a, n + 5); xp.trim_zeros(a)
xp.pad(a, 2); xp.pad(A, 1); xp.pad(A, 1, "edge"); xp.pad(A, 2, "reflect"); xp.pad(A, 1, "wrap")
xp.diff(a); xp.diff(A, axis=0); xp.diff(i, 2); xp.diff(a, prepend=0)
xp.lib.stride_tricks.as_strided(a, (n // 2,), (16,)); xp.lib.stride_tricks.sliding_window_view(a, 3)
xp.may_share_memory(a, b); xp.shares_memory(a, b); xp.can_cast(a.dtype, "f4"); xp.result_type(a, i)
xp.apply_along_axis(xp.sum, 1, A); xp.apply_over_axes(xp.sum, cube, (0, 2))
"""
_INDEXING = """
a[3]; a[1:]; A[1]; A[:, 1]; a[picks]; a[few]; a[mask]; a[sparse]; A[rows]; A[:, rows]; A[rows, rows]
w[3] = 1.0; w[:] = a; w[::2] = 1.0; W[:, 1] = v; w[picks] = a; w[few] = 1.0; W[rows] = A
w[mask] = 1.0; w[sparse] = 1.0; w[mask] = a[mask]; w[sparse] = a[sparse]; w += a
xp.take(a, picks); xp.take(a, few); xp.take(A, rows, 1); xp.take_along_axis(A, ranks, 1)
xp.take_along_axis(A, ranks[:, :1], 1); xp.compress(mask, a); xp.compress(sparse, a)
xp.extract(mask, a); xp.extract(sparse, a); xp.choose(digits, [a, b, a, b])
xp.select([mask, sparse], [a, b]); xp.piecewise(a, [mask], [xp.sqrt, 0]); xp.diagonal(A)
xp.put(w, picks, a); xp.put(w, few, 1.0); xp.put_along_axis(W, ranks, A, 1)
xp.put_along_axis(W, ranks[:, :1], 0, 1); xp.putmask(w, mask, a); xp.putmask(w, sparse, 1.0)
xp.place(w, mask, taps); xp.place(w, sparse, 1.0); xp.copyto(w, a); xp.copyto(w, a, where=sparse)
xp.fill_diagonal(W, 1.0); xp.add.at(w, picks, a); xp.add.at(w, few, 1.0)
xp.maximum.at(w, picks, a); xp.ix_(rows, rows); xp.diag_indices(n); xp.diag_indices_from(A)
xp.tril_indices(k); xp.triu_indices(k); xp.tril_indices_from(A); xp.triu_indices_from(A)
xp.mask_indices(k, xp.triu); xp.unravel_index(picks, (k + 2, k)); xp.unravel_index(5, A.shape)
xp.ravel_multi_index((i, j), (1000, 1000))
"""
_METHODS = """
a.all(); mask.any(); a.argmax(); a.argmin(); a.argsort(); a.astype(int); a.clip(0.2, 0.8)
z.conj(); a.copy(); A.T.copy(); a.cumsum(); digits.cumprod(); A.diagonal(); A.dot(v); w.fill(1.0)
A.flatten(); a.item(3); a.max(); a.mean(); a.min(); mask.nonzero(); digits.prod(); A.ravel()
a.repeat(2); a.reshape(-1, 1); a.round(2); grid.searchsorted(0.5); A.squeeze(); a.std(); a.sum()
A.swapaxes(0, 1); a.take(few); a.tobytes(); a.tolist(); A.trace(); A.transpose(); a.var()
a.view("i8"); A.T; z.real; A.flat[3]; A.flat[few]; w.put(few, 1.0); (xp.copyto(w, a), w.sort())
a + b; a * 2; a / b; a**2; a**b; i // 7; i % 7; a < b; -a; mask & sparse; ~mask; A + v; A.T + B
P * taps[:3]; image + image; A @ B
"""
_MATH = """
xp.where(mask, a, b); xp.where(sparse, 0, a); xp.clip(a, 0.2, 0.8); xp.clip(i, 10, 500)
xp.clip(a, b, 0.99); xp.round(a); xp.round(a, 2); xp.around(i, -1); xp.fix(a)
xp.real(z); xp.imag(z); xp.angle(z); xp.real_if_close(z); xp.nan_to_num(gaps); xp.sinc(a)
xp.isclose(a, b); xp.isclose(a, 0.5); xp.allclose(a, a); xp.allclose(i, j)
xp.array_equal(a, a); xp.array_equal(i, j); xp.array_equiv(a, b)
xp.isposinf(a); xp.isneginf(a); xp.isreal(z); xp.isreal(a); xp.iscomplex(z); xp.iscomplex(a)
xp.iscomplexobj(a); xp.isrealobj(a); xp.isscalar(a); xp.iterable(a); xp.isfortran(A)
xp.common_type(a); xp.min_scalar_type(a)
xp.gradient(a); xp.gradient(A); xp.gradient(a, grid); xp.ediff1d(a); xp.ediff1d(i, to_begin=0)
xp.trapezoid(a); xp.trapezoid(a, grid); xp.trapezoid(A, axis=0); xp.polyval(taps, a)
xp.interp(a, knots, knots); xp.interp(grid, grid, a); xp.interp(0.5, grid, a)
xp.interp(taps, grid, a); xp.convolve(a, taps); xp.convolve(a, v, "same"); xp.convolve(i, few)
xp.correlate(a, taps); xp.correlate(a, b); xp.correlate(z, taps)
xp.add(a, b, out=w); xp.add(a, b, out=w, where=mask); xp.add(a, b, out=w, where=sparse)
"""
_STATISTICS = """
xp.sum(a); xp.sum(f); xp.sum(i); xp.sum(z); xp.sum(mask); xp.sum(image); xp.sum(A, 0); xp.sum(A, 1)
xp.sum(P, 0); xp.sum(P, 1); xp.sum(a, where=mask); xp.sum(a, where=sparse); xp.sum(cube, (0, 2))
xp.prod(a); xp.prod(digits); xp.prod(P, 1); xp.prod(A, 0)
xp.max(a); xp.max(f); xp.max(i); xp.max(image); xp.max(A, 0); xp.max(A, 1); xp.amax(P, 1)
xp.min(a); xp.amin(i); xp.min(a, initial=0.5); xp.ptp(a); xp.ptp(A, 0)
xp.argmax(a); xp.argmax(f); xp.argmax(i); xp.argmax(image); xp.argmax(mask); xp.argmax(sparse)
xp.argmax(A, 0); xp.argmax(A, 1); xp.argmin(a); xp.argmin(P, 1)
xp.any(mask); xp.any(sparse); xp.any(a); xp.any(Mask, 0); xp.any(Mask, 1)
xp.all(mask); xp.all(a); xp.all(Mask, 1)
xp.count_nonzero(mask); xp.count_nonzero(a); xp.count_nonzero(i); xp.count_nonzero(Mask, axis=1)
xp.mean(a); xp.mean(f); xp.mean(i); xp.mean(A, 0); xp.mean(A, 1)
xp.var(a); xp.var(i); xp.var(A, 0); xp.std(a); xp.std(A, 1); xp.std(P, 0, ddof=1)
xp.average(a); xp.average(a, weights=b); xp.average(A, 1, v); xp.cov(a, b); xp.cov(A); xp.cov(P.T)
xp.corrcoef(a, b); xp.corrcoef(A)
xp.cumsum(a); xp.cumsum(i); xp.cumsum(mask); xp.cumsum(A, 0); xp.cumsum(A, 1); xp.cumprod(P, 1)
xp.cumprod(digits); xp.cumulative_sum(a, include_initial=True); xp.cumulative_prod(P, axis=1)
xp.median(a); xp.median(i); xp.median(A, 0); xp.median(P, 1); xp.percentile(a, 90)
xp.percentile(A, [25, 75], 1); xp.quantile(a, taps); xp.quantile(i, 0.5, method="nearest")
xp.nansum(gaps); xp.nansum(Gaps, 0); xp.nanprod(Gaps, 1); xp.nanmin(gaps); xp.nanmax(gaps)
xp.nanmax(Gaps, 1); xp.nanargmin(gaps); xp.nanargmax(gaps); xp.nanmean(gaps); xp.nanmean(Gaps, 0)
xp.nanvar(gaps); xp.nanstd(gaps); xp.nancumsum(gaps); xp.nancumprod(Gaps, 1); xp.nanmedian(gaps)
xp.nanmedian(Gaps, 1); xp.nanpercentile(gaps, 90); xp.nanquantile(gaps, taps)
xp.bincount(i); xp.bincount(i, a); xp.bincount(picks); xp.bincount(few, minlength=n)
xp.histogram(a); xp.histogram(i, 50); xp.histogram(a, knots); xp.histogram(a, 20, weights=b)
xp.histogram(taps, grid); xp.histogram2d(a, b); xp.histogramdd(P); xp.histogram_bin_edges(a)
xp.histogram_bin_edges(a, "auto"); xp.digitize(a, knots); xp.digitize(0.5, grid)
xp.add.reduce(a); xp.maximum.reduce(A); xp.logical_or.reduce(Mask); xp.bitwise_xor.reduce(i)
xp.add.accumulate(a); xp.maximum.accumulate(a); xp.add.reduceat(a, xp.arange(0, n, k))
xp.add.outer(u, v)
"""
_SORTING = """
xp.sort(a); xp.sort(f); xp.sort(i); xp.sort(image, None); xp.sort(grid); xp.sort(A); xp.sort(A, 0)
xp.sort(P); xp.sort(a, kind="stable"); xp.argsort(a); xp.argsort(i, kind="stable")
xp.argsort(grid); xp.argsort(A); xp.argsort(P); xp.lexsort((a, i)); xp.lexsort((i, digits))
xp.partition(a, 3)[3]; xp.partition(A, 1)[:, 1]; xp.argpartition(a, 3)[3]
xp.argpartition(A, 1)[:, 1]; xp.searchsorted(knots, a); xp.searchsorted(grid, a)
xp.searchsorted(grid, grid); xp.searchsorted(grid, 0.5); xp.searchsorted(grid, taps)
xp.nonzero(mask); xp.nonzero(sparse); xp.nonzero(Mask); xp.nonzero(a); xp.where(mask)
xp.where(sparse); xp.flatnonzero(mask); xp.flatnonzero(sparse); xp.argwhere(Mask)
xp.argwhere(sparse); xp.unique(a); xp.unique(i); xp.unique(image); xp.unique(i, return_counts=True)
xp.unique(a, return_index=True); xp.unique(digits[: n // 2 * 2].reshape(-1, 2), axis=0)
xp.unique_all(i); xp.unique_counts(a); xp.unique_inverse(i); xp.unique_values(i).size
xp.isin(i, j); xp.isin(a, b); xp.isin(i, few); xp.isin(few, i); xp.isin(a, taps); xp.isin(0.5, a)
xp.intersect1d(i, j); xp.intersect1d(a, b); xp.union1d(i, j); xp.union1d(a, b)
xp.setdiff1d(picks, i); xp.setdiff1d(a, taps); xp.setxor1d(i, j); xp.setxor1d(a, b)
"""
_LINALG = """
xp.dot(a, b); xp.dot(i, j); xp.dot(A, v); xp.dot(A, B); xp.dot(P, taps[:3]); xp.dot(a, 2.0)
xp.vdot(a, b); xp.vdot(y, z); xp.inner(a, b); xp.inner(A, B); xp.outer(u, v); xp.kron(u, v)
xp.kron(A, B[:2, :2]); xp.matmul(a, b); xp.matmul(A, v); xp.matmul(A, B); xp.matmul(I, rows)
xp.matmul(I[:20], J); xp.matmul(P.T, Q); xp.matmul(P, A[:3, :3]); xp.matmul(blocks, blocks)
xp.matvec(A, v); xp.vecmat(v, A); xp.vecdot(a, b); xp.vecdot(A, B); xp.vecdot(P, Q)
xp.tensordot(A, B); xp.tensordot(A, B, 1); xp.cross(P, Q); xp.trace(A)
xp.einsum("i,i", a, b); xp.einsum("ij,ij->i", A, B); xp.einsum("ij,ij->i", P, Q)
xp.einsum("ij,j", A, v); xp.einsum("ij,jk", A[:20], B); xp.einsum("ii", A); xp.einsum("ij->j", A)
xp.einsum("i,j", u, v); xp.einsum("i,ij,j", u, A, v); xp.einsum("bij,bjk->bik", blocks, blocks)
xp.einsum_path("ij,jk,k", A, B, v)[0]
xp.linalg.norm(a); xp.linalg.norm(a, 1); xp.linalg.norm(z); xp.linalg.norm(A)
xp.linalg.norm(P, axis=1); xp.linalg.vector_norm(a); xp.linalg.matrix_norm(A)
xp.linalg.cholesky(definite); xp.linalg.inv(blocks); xp.linalg.solve(definite, v)
xp.linalg.det(blocks); xp.linalg.slogdet(definite); xp.linalg.cond(blocks); xp.linalg.qr(P)
xp.linalg.eig(blocks); xp.linalg.eigh(blocks); xp.linalg.eigvals(blocks); xp.linalg.eigvalsh(blocks)
xp.linalg.svd(P, False); xp.linalg.svdvals(P); xp.linalg.pinv(P); xp.linalg.lstsq(P, Q)
xp.linalg.matrix_rank(P); xp.linalg.matrix_power(blocks, 3); xp.linalg.multi_dot([A, B, v])
xp.linalg.cross(P, Q); xp.linalg.diagonal(A); xp.linalg.matmul(A, v); xp.linalg.outer(u, v)
xp.linalg.matrix_transpose(A); xp.linalg.tensordot(A, B); xp.linalg.trace(A); xp.linalg.vecdot(A, B)
"""
_FFT = """
xp.fft.fft(z); xp.fft.ifft(z); xp.fft.rfft(a); xp.fft.irfft(z, n); xp.fft.hfft(z, n)
xp.fft.ihfft(a); xp.fft.fft(a, 8); xp.fft.fft2(A); xp.fft.ifft2(Z); xp.fft.rfft2(A)
xp.fft.irfft2(Z, (k, k)); xp.fft.fftn(cube); xp.fft.ifftn(Z); xp.fft.rfftn(cube)
xp.fft.irfftn(Z, (k, k), (0, 1)); xp.fft.fftfreq(n); xp.fft.rfftfreq(n); xp.fft.fftshift(a)
xp.fft.ifftshift(A)
"""
_OPERANDS = {"d": ("a", "b"), "f": ("f", "g"), "l": ("i", "digits"), "D": ("y", "z")}


def _ufunc_calls() -> Iterator[str]:
    """Each elementwise ufunc on float64, float32, int64 and complex128, where it has that loop."""
    ufuncs = {x.__name__: x for x in vars(np).values() if isinstance(x, np.ufunc)}
    for name, ufunc in sorted(ufuncs.items()):
        if ufunc.signature or getattr(ka, name) is ufunc:
            continue
        for code, operands in _OPERANDS.items():
            if any(loop.startswith(code * ufunc.nin) for loop in ufunc.types):
                yield f"xp.{name}({', '.join(operands[: ufunc.nin])})"
    yield from ("xp.ldexp(a, digits)", "xp.logical_and(mask, sparse)", "xp.logical_not(mask)")


def _special_calls() -> Iterator[str]:
    for name in ka.special.__all__:
        yield f"special.{name}({', '.join('ab'[: getattr(ka.special, name).nin])})"


def _split(text: str) -> list[str]:
    return [statement for line in text.strip().splitlines() for statement in line.split("; ")]


# Outside the domain, the time would be that of making NaNs.
_IN_DOMAIN = {"xp.arccosh(a)": "xp.arccosh(above_one)", "xp.arccosh(f)": "xp.arccosh(f + 1)"}

GROUPS = {
    "creation": _split(_CREATION),
    "manipulation": _split(_MANIPULATION),
    "indexing": _split(_INDEXING),
    "methods": _split(_METHODS),
    "ufuncs": [_IN_DOMAIN.get(text, text) for text in _ufunc_calls()],
    "mixed": _split(_MIXED),
    "math": _split(_MATH),
    "special": list(_special_calls()),
    "statistics": _split(_STATISTICS),
    "sorting": _split(_SORTING),
    "linalg": _split(_LINALG),
    "fft": _split(_FFT),
}
