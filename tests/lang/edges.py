"""The values at which elementwise operations go wrong."""

import numpy as np

from tests.support import sample


def complex_from(real, imag):
    """Broadcast parts into a flat array. `real + 1j * imag` would spoil infinities and zeros."""
    real, imag = np.broadcast_arrays(real, imag)
    z = np.empty(real.shape, np.result_type(real, 1j))
    z.real, z.imag = real, imag
    return z.ravel()


def with_negatives(values, dtype):
    with np.errstate(all="ignore"):
        values = np.array([float(value) for value in values]).astype(dtype)
    return np.concatenate([values, -values])


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        centres = (0, 7, limits.bits, 2 * limits.bits, 2**24, 2**32, 2**53, 2**63, limits.max)
        near = {sign * c + step for c in centres for sign in (1, -1) for step in range(-2, 3)}
        return np.array(sorted(n for n in near if limits.min <= n <= limits.max), dtype)
    limits = np.finfo(dtype)
    values = [0, limits.smallest_subnormal, limits.smallest_normal, 1, 2.5, limits.max]
    values += [np.inf, np.nan]
    if dtype.kind == "c":
        parts = with_negatives(values, limits.dtype)
        return complex_from(parts[:, None], parts)
    whole = 2.0**limits.nmant
    values += [limits.smallest_normal - limits.smallest_subnormal, limits.eps, 0.1, 0.5, 1.5, 2, 3]
    values += [0.5 - limits.epsneg / 2, 1 - limits.epsneg, 1 + limits.eps, 7, limits.max / 3]
    return with_negatives([*values, whole / 2 - 0.5, whole - 0.5, whole + 1, 2 * whole], dtype)


def pairs(first, second):
    """Every edge of one dtype with every edge of the other, and then random values."""
    grids = np.meshgrid(edges(first), edges(second))
    return [
        np.concatenate([grid.ravel(), sample(2001, grid.dtype, seed)])
        for seed, grid in enumerate(grids)
    ]
