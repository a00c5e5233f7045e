"""Complex magnitudes and powers, gathered with the other complex functions for the table.

All of them compute in the precision of their operand, since some GPUs have no float64.
"""

import math

import numpy as np

from karray.lang import ir
from karray.lang.frontend import function
from karray.lang.math.approximation import close_product
from karray.lang.math.complex_arithmetic import isinf as is_infinite
from karray.lang.math.complex_exponential import cos, cosh, exp, exp2, expm1, sin, sinh, tan, tanh
from karray.lang.math.complex_inverse import (
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctanh,
    log,
    log1p,
    log2,
    log10,
    sqrt,
)
from karray.lang.math.real import copysign, isinf, isnan, trunc
from karray.lang.values.convert import cast
from karray.lang.values.symbol import OPERATORS, Symbol, constant, make_complex, select

__all__ = [
    "absolute",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "fixed_power",
    "log",
    "log1p",
    "log2",
    "log10",
    "power",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]

# An infinity with the sign of the host's NaN, which is negative on x86 and positive on Arm.
_LOST_ANGLE = math.copysign(math.inf, math.inf * 0)
# NumPy computes integer powers by multiplication if the exponent is smaller than this.
_MULTIPLIED_BELOW = 100
_UNDEFINED = complex(np.nan, np.nan)


def absolute(z: Symbol) -> Symbol:
    return OPERATORS["hypot"](z.real, z.imag)


def sign(z: Symbol) -> Symbol:
    x, y = z.real, z.imag
    # The modulus of finite parts may overflow, or lose its precision among the subnormals.
    size = abs(x) + abs(y)
    factor = select(size > 1, constant(0.5, x.dtype), 1 / float(np.finfo(x.dtype).eps))
    size = absolute(make_complex(x * factor, y * factor))
    unit = make_complex(x * factor / size, y * factor / size)
    axis = make_complex(*(select(isinf(part), copysign(1, part), 0) for part in (x, y)))
    return select((z == 0) | (isinf(x) != isinf(y)), axis, unit)


def _direction(z: Symbol) -> Symbol:
    """For an infinite z, its direction with parts of 0 or ±1. Otherwise z, with NaN as zero."""
    parts = z.real, z.imag
    sizes = (select(is_infinite(z) | isnan(x), cast(isinf(x), x.dtype), x) for x in parts)
    return make_complex(*map(copysign, sizes, parts))


@function
def _multiply_as_c(a: Symbol, b: Symbol) -> Symbol:
    """C's product, which recovers an infinity where NumPy's gives NaN in both parts."""
    product = close_product(a, b)
    if isnan(product.real) & isnan(product.imag):
        infinite = is_infinite(a) | is_infinite(b)
        for term in (a.real * b.real, a.real * b.imag, a.imag * b.real, a.imag * b.imag):
            infinite = infinite | isinf(term)
        way = _direction(a) * _direction(b)
        product = select(infinite, make_complex(way.real * np.inf, way.imag * np.inf), product)
    return product


@function
def _integer_power(base: Symbol, exponent: Symbol) -> Symbol:
    """NumPy's multiplications in NumPy's order, so that the roundings are the same."""
    result, square, bits = constant(1, base.dtype), base, abs(exponent)
    while bits > 0:
        result = select((bits & 1) != 0, result * square, result)
        square = square * square
        bits = bits >> 1
    if exponent < 0:
        result = 1 / result
    # Up to the cube, NumPy does not start from 1, whose zero part would turn infinity into NaN.
    result = select(exponent == 3, base * (base * base), result)
    return select(exponent == 1, base, select(exponent == 2, base * base, result))


@function
def power(base: Symbol, exponent: Symbol) -> Symbol:
    count = exponent.real
    if (exponent.imag == 0) & (abs(count) < _MULTIPLIED_BELOW) & (count == trunc(count)):
        result = _integer_power(base, cast(count, ir.INT32))
    else:
        product = _multiply_as_c(exponent, log(base))
        # `exp` takes the sign of a zero from an angle that is NaN or infinite, and a GPU's NaN may
        # not have the sign that NumPy's has.
        angle = select(isnan(product.imag), _LOST_ANGLE, product.imag)
        result = exp(make_complex(product.real, angle))
    of_zero = select(count > 0, 0, constant(_UNDEFINED, base.dtype))
    return select((base == 0) & (exponent != 0), of_zero, result)


def fixed_power(base: Symbol, count: int) -> Symbol:
    """Like `power`, for a constant integer exponent other than 0, 1 and 2."""
    result, square = constant(1, base.dtype), base
    for bit in reversed(f"{abs(count):b}"):
        result, square = result * square if bit == "1" else result, square * square
    result = base * (base * base) if count == 3 else result if count > 0 else 1 / result
    return select(base == 0, 0 if count > 0 else _UNDEFINED, result)
