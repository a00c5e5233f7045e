"""Integer arithmetic as NumPy defines it, where C and LLVM differ or leave it undefined."""

import numpy as np

from karray.lang import ir
from karray.lang.frontend import function
from karray.lang.ir.builder import current
from karray.lang.math import real
from karray.lang.values.control import in_vector_loop
from karray.lang.values.convert import cast
from karray.lang.values.symbol import Symbol, constant, from_bits, primitive, select, to_bits

# The floats within 2**51 of this one are exactly the integers, and their bit patterns are
# consecutive. Adding it therefore converts vectors of int64 where no instruction does.
_CARRIER = 1.5 * 2.0**52
_CARRIER_BITS = int(np.float64(_CARRIER).view(np.int64))
_MODERATE_BITS = 50


def _narrow_quotient(a: Symbol, b: Symbol, through: ir.DType) -> Symbol:
    """Divide by multiplying with a slightly enlarged reciprocal.

    The excess keeps an exact quotient from rounding to just below its integer, and is too small to
    carry any other quotient to the next integer.
    """
    inverse = (1 + 8 * float(np.finfo(through).eps)) / cast(b, through)
    whole = a.dtype if a.dtype.itemsize == 4 else ir.INT32
    return cast(primitive("cast", cast(a, through) * inverse, dtype=whole), a.dtype)


def _wide_quotient(a: Symbol, b: Symbol) -> Symbol:
    """A 64-bit quotient by two underestimates in float64, the second on the first's remainder.

    Their sum is at most 1 too small, which the last step corrects.
    """
    rest, divisor = _magnitude(a), _magnitude(b)
    inverse = (1 - 2.0**-50) / cast(divisor, ir.FLOAT64)
    quotient = constant(0, ir.UINT64)
    for _ in range(2):
        estimate = primitive("cast", cast(rest, ir.FLOAT64) * inverse, dtype=ir.UINT64)
        quotient, rest = quotient + estimate, rest - estimate * divisor
    quotient = cast(select(rest >= divisor, quotient + 1, quotient), a.dtype)
    return select((a ^ b) < 0, -quotient, quotient) if a.dtype.kind == "i" else quotient


def _truncated_division(a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """C's quotient and remainder, except that both are 0 for a divisor of 0, and -1 wraps.

    x86 cannot divide vectors of integers, so they are multiplied by a reciprocal. The reciprocal of
    a scalar divisor is computed once, before the loop.
    """
    trapping = (b == 0) | (b == -1) if b.dtype.kind == "i" else b == 0
    divisor = select(trapping, 1, b)
    if a.dtype.itemsize <= 2:
        quotient = _narrow_quotient(a, divisor, ir.FLOAT32)
    elif isinstance(b.parts[0], ir.Constant):
        # Compilers have a better method for constant divisors.
        quotient = primitive("div", a, divisor)
    elif a.dtype.itemsize == 4 and current().features.fast_float64:
        quotient = _narrow_quotient(a, divisor, ir.FLOAT64)
    elif current().features.wide_integers:
        quotient = _wide_quotient(a, divisor)
    else:
        quotient = primitive("div", a, divisor)
    return select(trapping, a * b, quotient), a - quotient * divisor


def _rounds_up(remainder: Symbol, divisor: Symbol) -> Symbol:
    rounds: Symbol = (remainder != 0) & ((remainder < 0) != (divisor < 0))
    return rounds


def _general_division(a: Symbol, b: Symbol, floors: bool) -> tuple[Symbol, Symbol]:
    quotient, rest = _truncated_division(a, b)
    if not floors:
        return quotient, rest
    rounds_up = _rounds_up(rest, b)
    return quotient - cast(rounds_up, a.dtype), select(rounds_up, rest + b, rest)


def _as_float(x: Symbol) -> Symbol:
    converted: Symbol = from_bits(cast(x, ir.INT64) + _CARRIER_BITS) - _CARRIER
    return converted


def _as_integer(x: Symbol, dtype: ir.DType) -> Symbol:
    return cast(to_bits(x + _CARRIER) - _CARRIER_BITS, dtype)


@function
def _moderate_division(a: Symbol, b: Symbol, floors: bool) -> tuple[Symbol, Symbol]:
    """Divide int64 in float64, falling back to the general method for large operands.

    Most integers are far below 2**53. There an inexact quotient never rounds to a whole number.
    """
    x, y = _as_float(a), _as_float(b)
    whole = real.floor(x / y) if floors else real.trunc(x / y)
    quotient, rest = _as_integer(whole, a.dtype), _as_integer(x - whole * y, a.dtype)
    bound = 2**_MODERATE_BITS
    offset = bound // 2 if a.dtype.kind == "i" else 0
    if cast((a + offset) | select(b == 0, bound, b + offset), ir.UINT64) >> _MODERATE_BITS != 0:
        quotient, rest = _general_division(a, b, floors)
    return quotient, rest


def _division(a: Symbol, b: Symbol, floors: bool) -> tuple[Symbol, Symbol]:
    """The quotient and the remainder, rounded as in Python if `floors`, and otherwise as in C."""
    features = current().features
    by_lanes = a.dtype.itemsize == 8 and not features.wide_integers and in_vector_loop()
    if by_lanes and features.fast_float64 and not isinstance(b.parts[0], ir.Constant):
        return _moderate_division(a, b, floors)
    return _general_division(a, b, floors)


def _noted(name: str, a: Symbol, b: Symbol, result: Symbol) -> Symbol:
    """Record which division `result` comes from, for the proofs that indices are in bounds."""
    current().divisions[result.parts[0]] = ir.Let(result.parts[0], name, (*a.parts, *b.parts))
    return result


def floor_divide(a: Symbol, b: Symbol) -> Symbol:
    return _noted("floor_divide", a, b, _division(a, b, True)[0])


def remainder(a: Symbol, b: Symbol) -> Symbol:
    return _noted("remainder", a, b, _division(a, b, True)[1])


def reciprocal(x: Symbol) -> Symbol:
    return cast(1.0 / cast(x, ir.FLOAT32), x.dtype)


@function
def power(base: Symbol, exponent: Symbol) -> Symbol:
    result = constant(1, base.dtype)
    while exponent > 0:
        result = select((exponent & 1) != 0, result * base, result)
        base = base * base
        exponent = exponent >> 1
    return result


def _shift(name: str, x: Symbol, count: Symbol, beyond: Symbol | int) -> Symbol:
    """Shift, giving `beyond` for counts that are negative or not below the width."""
    bits = 8 * x.dtype.itemsize
    known = count.parts[0]
    if isinstance(known, ir.Constant) and 0 <= known.value < bits:
        return primitive(name, x, count)
    within = cast(count, np.dtype(f"u{x.dtype.itemsize}")) < bits
    return select(within, primitive(name, x, count & (bits - 1)), beyond)


def left_shift(x: Symbol, count: Symbol) -> Symbol:
    return _shift("shl", x, count, 0)


def right_shift(x: Symbol, count: Symbol) -> Symbol:
    sign = primitive("shr", x, 8 * x.dtype.itemsize - 1) if x.dtype.kind == "i" else 0
    return _shift("shr", x, count, sign)


def absolute(x: Symbol) -> Symbol:
    return select(x < 0, -x, x)


def sign(x: Symbol) -> Symbol:
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def maximum(a: Symbol, b: Symbol) -> Symbol:
    return select(a > b, a, b)


def minimum(a: Symbol, b: Symbol) -> Symbol:
    return select(a < b, a, b)


def fmod(a: Symbol, b: Symbol) -> Symbol:
    return _division(a, b, False)[1]


def _magnitude(x: Symbol) -> Symbol:
    """The absolute value as an unsigned integer, so that the most negative integer has one too."""
    return cast(absolute(x), np.dtype(f"u{x.dtype.itemsize}"))


@function
def _euclid(a: Symbol, b: Symbol) -> Symbol:
    while b != 0:
        a, b = b, fmod(a, b)
    return a


def gcd(a: Symbol, b: Symbol) -> Symbol:
    return _euclid(_magnitude(a), _magnitude(b))


def lcm(a: Symbol, b: Symbol) -> Symbol:
    return _division(_magnitude(a), gcd(a, b), False)[0] * _magnitude(b)


def bitwise_count(x: Symbol) -> Symbol:
    return primitive("ctpop", _magnitude(x))
