"""The special functions by mpmath, and arguments that reach every part of each."""

import mpmath as mp
import numpy as np


def _erfc(x):
    # mpmath cannot hold the result for the largest floats.
    return mp.erfc(max(min(x, 60), -60))


def _ndtr(x):
    return _erfc(-x / mp.sqrt(2)) / 2


def _log_ndtr(x):
    if x > 0:
        return mp.log1p(-_ndtr(-x))
    if x < -1e6:
        return -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi)) - 1 / (x * x)
    return mp.log(mp.erfc(-x / mp.sqrt(2)) / 2)


def _erfcinv(q):
    y = step = mp.sqrt(-mp.log(q))
    while abs(step) > y * 2**-36:
        tail = mp.erfc(y)
        y += (step := mp.log(tail / q) * tail * mp.exp(y * y) * mp.sqrt(mp.pi) / 2)
    return y


def _erfinv(x):
    return mp.sign(x) * _erfcinv(1 - abs(x)) if abs(x) > 1e-11 else x * mp.sqrt(mp.pi) / 2


def _exp(x):
    return mp.exp(max(x, -2000))


FUNCTIONS = {
    "erf": mp.erf,
    "erfc": _erfc,
    "erfinv": _erfinv,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "ndtri": lambda p: mp.sqrt(2) * (-_erfcinv(2 * p) if p < 0.25 else _erfinv(2 * p - 1)),
    "gammaln": lambda x: mp.loggamma(x).real if x > 0 or x % 1 else mp.inf,
    "expit": lambda x: (_exp(x) if x < 0 else 1) / (1 + _exp(-abs(x))),
    "log_expit": lambda x: min(x, 0) - mp.log1p(_exp(-abs(x))),
    "logit": lambda p: mp.log(p / (1 - p)),
    "entr": lambda x: -x * mp.log(x),
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "rel_entr": lambda x, y: x * mp.log(x / y),
}
# Where a method changes, or a result crosses zero.
_LANDMARKS = [0.25, 0.5, 1, 2, 8, 0.99903431, 0.00048285, 0.99951715]


def arguments(name, dtype, count, seed=0):
    """`count` arguments inside the function's domain, as one array for each operand."""
    rng, limits, n = np.random.default_rng(seed), np.finfo(dtype), 4 * count
    underflow = (limits.nmant - limits.minexp + 1) * np.log(2)
    gaps = rng.choice([-1, 1], n) * 2 ** rng.uniform(-limits.nmant, 0, n)
    parts = [
        2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1e-3, n),
        2 ** rng.uniform(-limits.nmant, limits.nmant, n),
        *(rng.uniform(0, end, n) for end in (1, 3, 14, np.sqrt(2 * underflow))),
        # Results that are subnormal, or nearly so.
        rng.uniform(0.83, 1, n) * underflow,
        np.sqrt(rng.uniform(0.83, 1, n) * underflow * rng.choice([1, 2], n)),
        rng.choice(_LANDMARKS, n) * (1 + gaps),
        rng.integers(1, 30, n) + gaps,
    ]
    size = rng.permutation(np.concatenate(parts)).astype(dtype)
    size = size[size > 0]
    signed = size * rng.choice(np.array([-1, 1], dtype), size.size)
    with np.errstate(over="ignore"):
        alike = size * (1 + np.resize(gaps / 2, size.size)).astype(dtype)
    other = np.where((signed < 0) & np.isfinite(alike) & (alike > 0), alike, size[::-1])
    operands = {
        "erfinv": [signed[size < 1]],
        "ndtri": [size[size < 1]],
        "logit": [size[size < 1]],
        "entr": [size],
        "xlogy": [signed, size[::-1]],
        "xlog1py": [signed[::-1], np.where(size < 1, signed, size)],
        "rel_entr": [size, other],
    }
    return [x[:count].copy() for x in operands.get(name, [signed])]


def precise(name, *operands):
    """The floats nearest the true values, their last places, and what they lack in those units."""
    limits = np.finfo(operands[0].dtype)
    with mp.workprec(128), np.errstate(all="ignore"):
        rows = zip(*(x.tolist() for x in operands), strict=True)
        true = [FUNCTIONS[name](*map(mp.mpf, row)) for row in rows]
        nearest = np.array([float(value) for value in true]).astype(limits.dtype)
        unit = np.spacing(np.minimum(abs(nearest), np.nextafter(limits.max, 0)))
        parts = zip(true, nearest.tolist(), unit.tolist(), strict=True)
        return nearest, unit, np.array([float((t - near) / last) for t, near, last in parts])


def errors(actual, reference):
    nearest, unit, lacking = reference
    with np.errstate(all="ignore"):
        error = abs((actual - nearest) / unit - lacking)
    return np.where(np.isfinite(nearest), error, np.where(actual == nearest, 0, np.inf))
