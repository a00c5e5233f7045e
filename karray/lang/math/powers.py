"""Real powers and roots, and the hypotenuse."""

import numpy as np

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
    power_of_two,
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


def cbrt(x: Symbol) -> Symbol:
    """With |x| = m 8^k and m in [1, 8), a cubic is within 2% of m^(-1/3). Steps that triple its
    digits need no division, and Newton's last one, on the root itself, has an exact residual."""
    third = floor((cast(exponent_of(x), x.dtype) + 0.5) * (1 / 3))
    k = primitive("cast", third, dtype=np.dtype(f"i{x.dtype.itemsize}"))
    m = abs(x) * power_of_two(-2 * k) * power_of_two(-k)
    inverse = horner(m, (1.23686, -0.297079, 0.0458688, -0.00254746))
    for _ in range(x.dtype.itemsize // 4):
        error = fma(-m * inverse, inverse * inverse, 1)
        inverse = fma(inverse * error, fma(error, 2 / 9, 1 / 3), inverse)
    root = m * (inverse * inverse)
    square, low = exact_product(root, root)
    root = fma(fma(low, root, fma(square, root, -m)), inverse * inverse * (-1 / 3), root)
    return select(isfinite(x) & (x != 0), copysign(root * power_of_two(k), x), x)
