"""Real powers and roots, and the hypotenuse."""

import numpy as np

from karray.lang import ir
from karray.lang.convert import cast
from karray.lang.frontend import function
from karray.lang.math.approximation import exact_product, horner, limits_of
from karray.lang.math.common import unless_vendor
from karray.lang.math.exponential import extended_exp
from karray.lang.math.logarithmic import extended_log
from karray.lang.math.real import (
    copysign,
    exponent_of,
    floor,
    fma,
    isfinite,
    isinf,
    isnan,
    scale,
    sqrt,
    trunc,
)
from karray.lang.symbol import Symbol, constant, primitive, select


def _special_power(x: Symbol, y: Symbol, size: Symbol) -> Symbol:
    """C's rules for every case, given |x|^y where x is finite and not zero."""
    extreme = select((x == 0) == (y < 0), np.inf, constant(0, x.dtype))
    size = select((x == 0) | isinf(x), extreme, size)
    whole = trunc(y) == y
    odd = whole & (trunc(y * 0.5) != y * 0.5)
    undefined = isnan(x) | isnan(y) | ((x < 0) & isfinite(x) & ~whole)
    result = select(undefined, np.nan, select(odd, copysign(size, x), size))
    return select((y == 0) | (x == 1) | ((x == -1) & isinf(y)), 1, result)


@unless_vendor("pow")
@function
def power(x: Symbol, y: Symbol) -> Symbol:
    """e^(y log|x|). The exponential magnifies its argument's error, so that has two parts."""
    log_high, log_low = extended_log(abs(x))
    high, low = exact_product(y, log_high)
    result = extended_exp(high, fma(y, log_low, low))
    # The rules are a quarter of the work, and most vectors need none of them.
    if not ((x > 0) & (x < np.inf) & isfinite(y)):
        result = _special_power(x, y, result)
    return result


@unless_vendor("hypot")
def hypot(x: Symbol, y: Symbol) -> Symbol:
    a, b = abs(x), abs(y)
    larger, smaller = select(a > b, a, b), select(a > b, b, a)
    # Outside this range the squares could overflow or underflow; scaling brings them back in.
    bound = 2.0 ** (3 * limits_of(x).maxexp // 8)
    huge, tiny, one = larger > bound, larger < 1 / bound, constant(1, x.dtype)
    factor = select(huge, bound**-2, select(tiny, bound**2, one))
    inverse = select(huge, bound**2, select(tiny, bound**-2, one))
    larger, smaller = larger * factor, smaller * factor
    length = sqrt(fma(larger, larger, smaller * smaller)) * inverse
    return select(isinf(x) | isinf(y), np.inf, length)


@unless_vendor("cbrt")
def cbrt(x: Symbol) -> Symbol:
    """With |x| = m 8^k and m in [1, 8), a parabola is within 3% of the root of m. Each of
    Halley's steps triples the digits, and Newton's last one has an exact residual."""
    third = floor((cast(exponent_of(x), x.dtype) + 0.5) * (1 / 3))
    k = primitive("cast", third, dtype=ir.INT32)
    m = scale(abs(x), -3 * k)
    root = horner(m, (0.78, 0.245, -0.0117))
    for _ in range(x.dtype.itemsize // 4):
        cube = root * root * root
        root = root * (fma(m, 2, cube) / fma(cube, 2, m))
    square, low = exact_product(root, root)
    root = root - fma(low, root, fma(square, root, -m)) / (3 * square)
    return select(isfinite(x) & (x != 0), copysign(scale(root, k), x), x)
