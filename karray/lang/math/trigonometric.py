"""Circular functions, from x = k pi/2 + r with r no larger than pi/4, and their inverses."""

import math

from karray.lang.frontend import function
from karray.lang.math.approximation import entry, integer_shifter, polynomial
from karray.lang.math.coefficients import ARCSIN, ARCTAN, COS, COT, HALF_PI, SIN
from karray.lang.math.common import library, unless_vendor
from karray.lang.math.real import copysign, fma, signbit, sqrt
from karray.lang.symbol import Symbol, constant, from_bits, select, to_bits

# Up to here, by the float's size, three parts of pi/2 leave r accurate even beside a multiple
# of it, and the rounding of 2/pi keeps r within the reach of the polynomials.
_REDUCIBLE = {4: 2.0**20, 8: 2.0**40}


def _reduce(x: Symbol) -> tuple[Symbol, Symbol]:
    """An integer whose low bits are k, and r, of |x|."""
    shifter = integer_shifter(x)
    shifted = fma(abs(x), 2 / math.pi, shifter)
    k, r = shifted - shifter, abs(x)
    for part in entry(HALF_PI, x):
        r = fma(k, -part, r)
    return to_bits(shifted), r


@function
def _unless_huge(name: str, x: Symbol, result: Symbol) -> Symbol:
    """Reducing a huge argument takes a long table of pi's digits, which the library has.

    Such results are only as good as the library. glibc's float64 ones, which are NumPy's too,
    lose digits within about 1e-13 of a multiple of pi/2.
    """
    if abs(x) > _REDUCIBLE[x.dtype.itemsize]:
        result = library(name)(x)
    return result


def _signed(value: Symbol, bits: Symbol) -> Symbol:
    """Negate `value` if the highest of `bits` is set. A comparison would take a multiplier."""
    return from_bits(to_bits(value) ^ (bits & to_bits(constant(-0.0, value.dtype))))


def _sine(quadrant: Symbol, r: Symbol) -> Symbol:
    """Both polynomials are computed, so the sine and cosine of one angle share all their work."""
    square = r * r
    sine = fma(r * square, polynomial(square, SIN), r)
    cosine = fma(square, polynomial(square, COS), 1)
    value = select((quadrant & 1) == 0, sine, cosine)
    return _signed(value, quadrant << (8 * r.dtype.itemsize - 2))


@unless_vendor("sin")
def sin(x: Symbol) -> Symbol:
    return _unless_huge("sin", x, _signed(_sine(*_reduce(x)), to_bits(x)))


@unless_vendor("cos")
def cos(x: Symbol) -> Symbol:
    quadrant, r = _reduce(x)
    return _unless_huge("cos", x, _sine(quadrant + 1, r))


@unless_vendor("tan")
def tan(x: Symbol) -> Symbol:
    """r cot r has a far shorter polynomial than tan r, and gives either with one division."""
    quadrant, r = _reduce(x)
    r_cot = fma(r * r, polynomial(r * r, COT), 1)
    even = (quadrant & 1) == 0
    value = select(even, r, -r_cot) / select(even, r_cot, r)
    return _unless_huge("tan", x, _signed(value, to_bits(x)))


def _either(condition: Symbol, if_true: float, if_false: float, like: Symbol) -> Symbol:
    return select(condition, if_true, constant(if_false, like.dtype))


def _turned(quarters: Symbol, factor: Symbol, head: Symbol, tail: Symbol) -> Symbol:
    """quarters * pi/2 + factor * (head + tail), with the large terms, which cancel, first."""
    high, low, _ = entry(HALF_PI, head)
    return fma(factor, head, quarters * high) + fma(factor, tail, quarters * low)


def _small_arcsine(x: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    """Whether |x| is at most 1/2, then in two parts arcsin|x| if so and arccos|x| / 2 if not."""
    a = abs(x)
    central = a <= 0.5
    square = select(central, a * a, fma(a, -0.5, 0.5))
    s = select(central, a, sqrt(square))
    return central, s, s * square * polynomial(square, ARCSIN)


@unless_vendor("asin")
def arcsin(x: Symbol) -> Symbol:
    central, head, tail = _small_arcsine(x)
    high, low, _ = entry(HALF_PI, x)
    return copysign(select(central, head + tail, fma(head, -2, high) + fma(tail, -2, low)), x)


@unless_vendor("acos")
def arccos(x: Symbol) -> Symbol:
    central, head, tail = _small_arcsine(x)
    quarters = select(central, 1, _either(x < 0, 2, 0, x))
    factor = _either(central, -1, 2, x)
    return _turned(quarters, select(x < 0, -factor, factor), head, tail)


def _small_arctangent(t: Symbol) -> Symbol:
    """For t from 0 to 1."""
    return fma(t * (t * t), polynomial(t * t, ARCTAN), t)


def _after_quarters(quarters: Symbol, angle: Symbol) -> Symbol:
    high, low, _ = entry(HALF_PI, angle)
    return fma(quarters, high, fma(quarters, low, angle))


@unless_vendor("atan")
def arctan(x: Symbol) -> Symbol:
    a = abs(x)
    steep = a > 1
    angle = select(a == 1, math.pi / 4, _small_arctangent(select(steep, 1 / a, a)))
    high, low, _ = entry(HALF_PI, x)
    return copysign(select(steep, high + (low - angle), angle), x)


@unless_vendor("atan2")
def arctan2(y: Symbol, x: Symbol) -> Symbol:
    rise, run = abs(y), abs(x)
    steep, leftward = rise > run, signbit(x)
    angle = _small_arctangent(select(steep, run, rise) / select(steep, rise, run))
    # Two zeros or two infinities have no quotient.
    angle = select(rise == run, _either(run == 0, 0, math.pi / 4, x), angle)
    quarters = select(steep, 1, _either(leftward, 2, 0, x))
    return copysign(_after_quarters(quarters, select(steep ^ leftward, -angle, angle)), y)
