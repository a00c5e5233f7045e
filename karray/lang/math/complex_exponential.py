"""The complex exponential, and the circular and hyperbolic functions made from it.

Special values are those of C's Annex G. Where it leaves a sign open, the sign is glibc's.
"""

import math

import numpy as np

from karray.lang.math.complex_arithmetic import mirrored
from karray.lang.math.real import copysign, isfinite, isinf, isnan
from karray.lang.symbol import OPERATORS, Symbol, make_complex, select

# Beyond this, sinh(x) and cosh(x) both round to exp(x) / 2.
_ONE_SIDED = 20


def _phase(angle: Symbol) -> tuple[Symbol, Symbol]:
    return OPERATORS["cos"](angle), OPERATORS["sin"](angle)


def _largest_exponent(x: Symbol) -> int:
    return math.floor(math.log(np.finfo(x.dtype).max))


def _shifted_phase(x: Symbol, angle: Symbol) -> tuple[Symbol, Symbol, Symbol]:
    """An exponent that cannot overflow, and the cosine and sine times what was taken from it.

    exp(x) may overflow where its product with a sine does not. After two steps, even the product
    with the least subnormal does.
    """
    cos, sin = _phase(angle)
    limit = _largest_exponent(x)
    step = limit - _ONE_SIDED
    for _ in range(2):
        over = x > limit
        x = select(over, x - step, x)
        cos, sin = (select(over, part * math.exp(step), part) for part in (cos, sin))
    return select(x > limit, limit, x), cos, sin


def _cosh_and_sinh(x: Symbol) -> tuple[Symbol, Symbol]:
    """Both from one exponential, for an `x` that is not negative."""
    excess = OPERATORS["expm1"](x)
    ratio = excess / (excess + 1)
    return 1 + 0.5 * excess * ratio, 0.5 * (excess + ratio)


def exp(z: Symbol) -> Symbol:
    x, y = z.real, z.imag
    exponent, cos, sin = _shifted_phase(x, y)
    size = OPERATORS["exp"](exponent)
    ordinary = make_complex(size * cos, select(y == 0, y, size * sin))
    limit = make_complex(select(x < 0, 0, x), select(x < 0, copysign(0, y), np.nan))
    return select(isinf(x) & ~isfinite(y), limit, ordinary)


def expm1(z: Symbol) -> Symbol:
    """NumPy has no special cases here: an infinite exponential times a zero sine is NaN."""
    x, y = z.real, z.imag
    exponent, cos, sin = _shifted_phase(x, y)
    size, half = OPERATORS["exp"](exponent), OPERATORS["sin"](0.5 * y)
    real = select(exponent < x, size, OPERATORS["expm1"](x)) * cos - 2 * half * half
    return make_complex(real, select((y == 0) & (x == np.inf), np.nan, size * sin))


def sinh(z: Symbol) -> Symbol:
    x, y = z.real, z.imag
    exponent, cos, sin = _shifted_phase(abs(x), y)
    even, odd = _cosh_and_sinh(exponent)
    limit = select(x == 0, x, select(isinf(x), abs(x), np.nan))
    real = select(isfinite(y), copysign(odd, x) * cos, limit)
    return make_complex(real, select(y == 0, y, even * sin))


def cosh(z: Symbol) -> Symbol:
    x, y = z.real, z.imag
    exponent, cos, sin = _shifted_phase(abs(x), y)
    even, odd = _cosh_and_sinh(exponent)
    real = select(isinf(x) & ~isfinite(y), np.inf, even * cos)
    imag = select(isnan(x) & (y == 0), y, copysign(odd, x) * sin)
    return make_complex(real, select((x == 0) & ~isfinite(y), 0, imag))


def tanh(z: Symbol) -> Symbol:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), in which nothing cancels."""
    x, y = z.real, z.imag
    limit = _largest_exponent(x)
    even, odd = _cosh_and_sinh(select(abs(x) > limit, limit, abs(x)))
    cos, sin = _phase(y)
    divisor = odd * odd + cos * cos
    flat = (abs(x) > _ONE_SIDED) & (isfinite(y) | isinf(x))
    real = copysign(select(flat, 1, select(x == 0, 0, odd * even / divisor)), x)
    # The divisor overflows before the quotient underflows.
    imag = sin * cos / select(flat, odd, divisor) / select(flat, odd, 1)
    return make_complex(real, select((y == 0) | (flat & ~isfinite(y)), copysign(0, y), imag))


def sin(z: Symbol) -> Symbol:
    return mirrored(sinh(mirrored(z)))


def cos(z: Symbol) -> Symbol:
    return cosh(make_complex(-z.imag, z.real))


def tan(z: Symbol) -> Symbol:
    return mirrored(tanh(mirrored(z)))
