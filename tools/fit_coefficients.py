"""Derive the constants and minimax polynomials of karray's math functions.

Run `python tools/fit_coefficients.py` to rewrite karray/lang/math/coefficients.py.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import mpmath  # type: ignore[import-untyped]

Real: TypeAlias = Any

TARGET = Path(__file__).resolve().parents[1] / "karray" / "lang" / "math" / "coefficients.py"
HEADER = '''"""Constants and minimax polynomials. Written by tools/fit_coefficients.py: do not edit.

Each is keyed on the float's size in bytes. A constant is a sum of parts, the largest first. A
polynomial starts at its constant term; its error is relative to the function that it serves.
"""

Table = dict[int, tuple[float, ...]]
'''
SIGNIFICAND_BITS = {4: 24, 8: 53}
GRID_POINTS = 240
REFITS = 3
"""How many leading coefficients are rounded one by one, for the others to absorb the error."""

mp = mpmath.mp.clone()
mp.prec = 256


@dataclass(frozen=True)
class Fit:
    """`function(t) = head(t) + factor(t) * P(t**power)`, for `t` up to `reach` in magnitude."""

    name: str
    formula: str
    function: Callable[[Real], Real]
    head: Callable[[Real], Real]
    factor: Callable[[Real], Real]
    reach: Real
    terms: tuple[int, int]
    """For float32 and float64."""
    power: int = 2


# A reach exceeds the ideal interval by as much as the rounding of a reduction can.
_LOG_REACH = 1.001 * (3 - 2 * mp.sqrt(2))
_QUADRANT_REACH = 1.06 * mp.pi / 4

FITS = (
    Fit(
        "EXP",
        "exp(r) - 1 = r + r^2 P(r)",
        mp.expm1,
        head=lambda r: r,
        factor=lambda r: r**2,
        reach=1.001 * mp.ln2 / 2,
        terms=(5, 10),
        power=1,
    ),
    Fit(
        "LOG",
        "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
        lambda s: 2 * mp.atanh(s),
        head=lambda s: 2 * s,
        factor=lambda s: s**3,
        reach=_LOG_REACH,
        terms=(3, 7),
    ),
    Fit(
        "EXTENDED_LOG",
        "log((1 + s) / (1 - s)) = 2 s + 2/3 s^3 + s^5 P(s^2)",
        lambda s: 2 * mp.atanh(s),
        head=lambda s: 2 * s + 2 * s**3 / 3,
        factor=lambda s: s**5,
        reach=_LOG_REACH,
        terms=(3, 7),
    ),
    Fit(
        "SIN",
        "sin(r) = r + r^3 P(r^2)",
        mp.sin,
        head=lambda r: r,
        factor=lambda r: r**3,
        reach=_QUADRANT_REACH,
        terms=(3, 6),
    ),
    Fit(
        "COS",
        "cos(r) = 1 + r^2 P(r^2)",
        mp.cos,
        head=lambda _: 1,
        factor=lambda r: r**2,
        reach=_QUADRANT_REACH,
        terms=(4, 7),
    ),
    Fit(
        "COT",
        "r cot(r) = 1 + r^2 P(r^2)",
        lambda r: r * mp.cot(r),
        head=lambda _: 1,
        factor=lambda r: r**2,
        reach=_QUADRANT_REACH,
        terms=(5, 10),
    ),
    Fit(
        "ARCSIN",
        "arcsin(s) = s + s^3 P(s^2)",
        mp.asin,
        head=lambda s: s,
        factor=lambda s: s**3,
        reach=mp.mpf(0.5),
        terms=(5, 12),
    ),
    Fit(
        "ARCTAN",
        "arctan(t) = t + t^3 P(t^2)",
        mp.atan,
        head=lambda t: t,
        factor=lambda t: t**3,
        reach=mp.mpf(1),
        terms=(8, 20),
    ),
)

CONSTANTS = {
    "LN_2": (mp.ln2, 2),
    "LOG2_E": (1 / mp.ln2, 2),
    "LOG10_E": (1 / mp.ln10, 2),
    "LOG10_2": (mp.ln2 / mp.ln10, 2),
    "TWO_THIRDS": (mp.mpf(2) / 3, 2),
    "HALF_PI": (mp.pi / 2, 3),
}
"""Each value, and the number of parts to split it into."""


@dataclass(frozen=True)
class Sample:
    """At `x` a polynomial should be `value`; a deviation counts `weight` times."""

    x: Real
    value: Real
    weight: Real

    def error(self, coefficients: Sequence[Real]) -> Real:
        total = mp.zero
        for coefficient in reversed(coefficients):
            total = total * self.x + coefficient
        return (total - self.value) * self.weight

    def without(self, constant_term: Real) -> "Sample":
        """What is left for the higher terms to fit."""
        return Sample(self.x, (self.value - constant_term) / self.x, self.weight * abs(self.x))


def rounded(value: Real, size: int) -> float:
    with mp.workprec(SIGNIFICAND_BITS[size]):
        return float(+value)


def split(value: Real, count: int, size: int) -> list[float]:
    parts: list[float] = []
    for _ in range(count):
        parts.append(rounded(value - mp.fsum(parts), size))
    return parts


def samples_of(fit: Fit) -> list[Sample]:
    """Samples at Chebyshev's nodes, which crowd where the error oscillates fastest."""
    samples = []
    for index in range(GRID_POINTS):
        node = -mp.cospi(mp.mpf(2 * index + 1) / (2 * GRID_POINTS))
        t = fit.reach * (node if fit.power == 1 else mp.sqrt((node + 1) / 2))
        exact, factor = fit.function(t), fit.factor(t)
        samples.append(Sample(t**fit.power, (exact - fit.head(t)) / factor, abs(factor / exact)))
    return samples


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """The places of `count` peaks of alternating sign, the highest among them."""
    runs = itertools.groupby(range(len(errors)), lambda place: errors[place] > 0)
    peaks = [max(run, key=lambda place: abs(errors[place])) for _, run in runs]
    while len(peaks) > count:
        heights = [abs(errors[place]) for place in peaks]
        lowest = heights.index(min(heights))
        if len(peaks) > count + 1 and 0 < lowest < len(peaks) - 1:
            # An inner peak goes with its lower neighbour, or the signs would not alternate.
            first = lowest - (heights[lowest - 1] < heights[lowest + 1])
            del peaks[first : first + 2]
        else:
            del peaks[0 if heights[0] < heights[-1] else -1]
    return peaks


def remez(samples: Sequence[Sample], terms: int) -> list[Real]:
    """The polynomial whose largest weighted error over the samples is least, to within 1%."""
    reference = [(place + 1) * (len(samples) - 1) // (terms + 1) for place in range(terms + 1)]
    for _ in range(50):
        chosen = [samples[place] for place in reference]
        rows = [
            [*(sample.x**power for power in range(terms)), (-1) ** row / sample.weight]
            for row, sample in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [sample.value for sample in chosen])
        errors = [sample.error(coefficients) for sample in samples]
        if max(map(abs, errors)) <= 1.01 * abs(level):
            return list(coefficients)
        reference = alternating_peaks(errors, terms + 1)
    raise ArithmeticError("the exchange did not converge")


def representable_fit(samples: Sequence[Sample], terms: int, size: int) -> list[float]:
    fixed: list[float] = []
    while len(fixed) < min(REFITS, terms - 1):
        fixed.append(rounded(remez(samples, terms - len(fixed))[0], size))
        samples = [sample.without(fixed[-1]) for sample in samples]
    return fixed + [rounded(value, size) for value in remez(samples, terms - len(fixed))]


def lines() -> Iterator[str]:
    yield HEADER
    for name, (value, count) in CONSTANTS.items():
        yield f"{name}: Table = {{"
        for size in SIGNIFICAND_BITS:
            yield f"    {size}: {tuple(split(value, count, size))},"
        yield "}"
    for fit in FITS:
        samples = samples_of(fit)
        yield f"\n# {fit.formula}, up to {float(fit.reach):.4f}"
        yield f"{fit.name}: Table = {{"
        for size, terms in zip(SIGNIFICAND_BITS, fit.terms, strict=True):
            coefficients = representable_fit(samples, terms, size)
            worst = max(abs(sample.error(coefficients)) for sample in samples)
            yield f"    {size}: (  # error 2^{float(mp.log(worst, 2)):.1f}"
            yield from (f"        {coefficient!r}," for coefficient in coefficients)
            yield "    ),"
        yield "}"


def render() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    TARGET.write_text(render())
