"""The benchmark cases.

Each is ordinary NumPy code that takes the namespace as its first argument.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

Shape = tuple[int, ...]


class Indices(NamedTuple):
    """An input of random integers below `extent`."""

    count: int
    extent: int


class Case(NamedTuple):
    name: str
    function: Callable[..., Any]
    shapes: tuple[Shape | Indices, ...]
    """The inputs' shapes. Their values are random between 0.5 and 1.5."""
    by_library: bool = False
    """Whether the runtime's own library may compute it, with no kernel of ours."""
    by_scipy: bool = False


def _square(elements: int) -> Shape:
    """A square shape. A side that is a power of two would slow NumPy's transposes unfairly."""
    side = math.isqrt(elements) // 8 * 8 + 8
    return side, side


def singles(elements: int) -> list[Case]:
    line, square = (elements,), _square(elements)
    short = (-(-elements // 3), 3)
    depth = -(-elements // (12 * 20 * 24 * 50))
    five = (depth, 1, 20, 1, 50), (12, 1, 24, 1)
    return [
        Case("add", lambda xp, a, b: a + b, (line, line)),
        Case("scale", lambda xp, a: a * 2.5, (line,)),
        Case("compare", lambda xp, a, b: a > b, (line, line)),
        Case("exp", lambda xp, a: xp.exp(a), (line,)),
        Case("log", lambda xp, a: xp.log(a), (line,)),
        Case("sin", lambda xp, a: xp.sin(a), (line,)),
        Case("tanh", lambda xp, a: xp.tanh(a), (line,)),
        Case("add transposed", lambda xp, a, b: a + b.T, (square, square)),
        Case("copy transposed", lambda xp, a: a.T.copy(), (square,)),
        Case("broadcast 5-D", lambda xp, a, b: a * b, five),
        Case("sum", lambda xp, a: xp.sum(a), (line,)),
        Case("max", lambda xp, a: xp.max(a), (line,)),
        Case("sum rows", lambda xp, a: xp.sum(a, axis=1), (square,)),
        Case("sum columns", lambda xp, a: xp.sum(a, axis=0), (square,)),
        Case("sum rows of 3", lambda xp, a: xp.sum(a, axis=1), (short,)),
        Case("sum 3 columns", lambda xp, a: xp.sum(a, axis=0), (short,)),
        Case("argmax", lambda xp, a: xp.argmax(a), (line,)),
        Case("argmax rows", lambda xp, a: xp.argmax(a, axis=1), (square,)),
        Case("argmin columns", lambda xp, a: xp.argmin(a, axis=0), (square,)),
        Case("cumsum", lambda xp, a: xp.cumsum(a), (line,)),
        Case("cumsum rows", lambda xp, a: xp.cumsum(a, axis=1), (square,)),
        Case("cumsum columns", lambda xp, a: xp.cumsum(a, axis=0), (square,)),
    ]


def black_scholes(xp: Any, price: Any, strike: Any, years: Any) -> Any:
    """The price of a call, with the logistic approximation of the normal distribution."""
    rate, volatility = 0.02, 0.3
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(price / strike) + (rate + volatility**2 / 2) * years) / spread

    def normal(d: Any) -> Any:
        return 1 / (1 + xp.exp(-d * (1.5976 + 0.070566 * d * d)))

    return price * normal(d1) - strike * xp.exp(-rate * years) * normal(d1 - spread)


def softmax(xp: Any, x: Any) -> Any:
    weights = xp.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def layer_norm(xp: Any, x: Any, gain: Any) -> Any:
    mean, variance = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
    return (x - mean) / xp.sqrt(variance + 1e-5) * gain


def standardise(xp: Any, x: Any) -> Any:
    return (x - x.mean(axis=0)) / x.std(axis=0)


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def heat_step(xp: Any, u: Any) -> Any:
    centre = u[1:-1, 1:-1]
    return centre + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * centre)


def gradient_magnitude(xp: Any, u: Any) -> Any:
    return xp.sqrt((u[2:, 1:-1] - u[:-2, 1:-1]) ** 2 + (u[1:-1, 2:] - u[1:-1, :-2]) ** 2)


def distances(xp: Any, points: Any, others: Any) -> Any:
    return xp.sqrt(((points[:, None] - others) ** 2).sum(axis=-1))


def nearest_centre(xp: Any, points: Any, centres: Any) -> Any:
    return ((points[:, None] - centres) ** 2).sum(axis=-1).min(axis=1)


def haversine(xp: Any, latitude: Any, longitude: Any) -> Any:
    across = xp.cos(latitude) * math.cos(0.9) * xp.sin((longitude - 0.2) / 2) ** 2
    return 2 * 6371 * xp.arcsin(xp.sqrt(xp.sin((latitude - 0.9) / 2) ** 2 + across))


def normal_likelihood(xp: Any, x: Any, mean: Any, sigma: Any) -> Any:
    return xp.sum(-0.5 * ((x - mean) / sigma) ** 2 - xp.log(sigma) - 0.9189385332)


def logistic_loss(xp: Any, score: Any, label: Any) -> Any:
    return xp.mean(xp.log1p(xp.exp(-label * score)))


def weighted_kernel(xp: Any, x: Any, weights: Any) -> Any:
    return xp.sum(xp.exp(-x * x) * weights[:, None], axis=0)


def chains(elements: int) -> list[Case]:
    line, square = (elements,), _square(elements)
    side = square[0]
    table = (-(-elements // 1000), 1000)
    shapes: dict[Callable[..., Any], tuple[Shape, ...]] = {
        black_scholes: (line, line, line),
        softmax: (table,),
        layer_norm: (table, table[1:]),
        standardise: (table,),
        gelu: (line,),
        heat_step: (square,),
        gradient_magnitude: (square,),
        distances: ((side, 3), (side, 3)),
        nearest_centre: ((-(-elements // (32 * 16)), 16), (32, 16)),
        haversine: (line, line),
        normal_likelihood: (line, line, line),
        logistic_loss: (line, line),
        weighted_kernel: (table, table[:1]),
    }
    return [Case(f.__name__.replace("_", " "), f, inputs) for f, inputs in shapes.items()]


def _assigned(target: Any, key: Any, value: Any) -> Any:
    target = target.copy()
    target[key] = value
    return target


def routines(elements: int) -> list[Case]:
    line, quarter = (elements,), (elements // 4,)
    table, matrix = (-(-elements // 1000), 1000), _square(elements // 8)
    picks, rows = Indices(elements, elements), Indices(table[0], table[0])
    return [
        Case("sort", lambda xp, a: xp.sort(a), (line,), True),
        Case("sort rows", lambda xp, a: xp.sort(a), (table,), True),
        Case("argsort, stable", lambda xp, a: xp.argsort(a, stable=True), (quarter,), True),
        Case("mask", lambda xp, a: a[a > 1], (line,)),
        # The bound is exact in float32, so that the check in float64 selects the same elements.
        Case("mask, sparse", lambda xp, a: a[a > 763 / 512], (line,)),
        Case("mask assign", lambda xp, a: _assigned(a, a > 1, 0), (line,)),
        Case("nonzero", lambda xp, a: xp.nonzero(a > 1)[0], (line,)),
        Case("gather", lambda xp, a, i: a[i], (line, picks)),
        Case("gather rows", lambda xp, a, i: a[i], (table, rows)),
        Case("scatter", lambda xp, a, i: _assigned(a, i, a), (line, picks)),
        Case("matmul", lambda xp, a, b: a @ b, (matrix, matrix), True),
    ]


def through_scipy(elements: int) -> list[Case]:
    """SciPy's own functions, which under SCIPY_ARRAY_API take their arguments' namespace."""
    from scipy import special, stats

    line = (elements,)
    cases = [
        Case("zscore", lambda xp, a: stats.zscore(a), (line,)),
        # Uniform values have no skew, which would leave only rounding errors to compare.
        Case("skew", lambda xp, a: stats.skew(a * a), (line,)),
        Case("pearsonr", lambda xp, a, b: stats.pearsonr(a, a + b).statistic, (line, line)),
        Case("logsumexp", lambda xp, a: special.logsumexp(a), (line,)),
        Case("softmax", lambda xp, a: special.softmax(a), (line,)),
    ]
    return [case._replace(by_scipy=True) for case in cases]
