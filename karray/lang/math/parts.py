"""Functions that take floats apart and put them together exactly, as `frexp` and `ldexp` do."""

from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.math.real import copysign, exponent_of, isfinite, isinf, nextafter, scale, trunc
from karray.lang.values.convert import cast
from karray.lang.values.symbol import Symbol, constant, from_bits, select, to_bits

# Any float overflows or underflows well within this shift, and adding its exponent cannot wrap.
_LARGEST_SHIFT = 2**16


def fraction(x: Symbol) -> Symbol:
    return copysign(select(isinf(x), 0, x - trunc(x)), x)


def exponent(x: Symbol) -> Symbol:
    """The exponent as `frexp` gives it, for a significand from 0.5 up to 1."""
    found = select(isfinite(x) & (x != 0), exponent_of(x) + 1, 0)
    # C leaves the exponent of an infinity or a NaN open. Windows's library gives -1, and others 0.
    if unspecified := int(np.frexp(np.inf)[1]):
        return select(isfinite(x), found, unspecified)
    return found


def significand(x: Symbol) -> Symbol:
    """`x` with the exponent of 0.5, unless it is zero, infinite or NaN."""
    limits: Any = np.finfo(x.dtype)
    normal = select(abs(x) < limits.smallest_normal, x * 2.0**limits.nmant, x)
    field, of_half = (2 * limits.maxexp - 1) << limits.nmant, (limits.maxexp - 2) << limits.nmant
    return select(isfinite(x) & (x != 0), from_bits(to_bits(normal) & ~field | of_half), x)


def ldexp(x: Symbol, shift: Symbol) -> Symbol:
    """x * 2**shift. It scales the significand, so that even a subnormal result rounds only once."""
    x = cast(x, np.promote_types(x.dtype, ir.FLOAT32))
    shift = select(shift > _LARGEST_SHIFT, _LARGEST_SHIFT, shift)
    shift = select(shift < -_LARGEST_SHIFT, -_LARGEST_SHIFT, shift)
    own = exponent_of(x)
    return scale(scale(x, -own), own + cast(shift, own.dtype))


def spacing(x: Symbol) -> Symbol:
    """The distance to the next float away from zero. For float16, NumPy always steps upwards."""
    upwards = constant(np.inf, x.dtype)
    towards = upwards if x.dtype == ir.FLOAT16 else select(x < 0, -upwards, upwards)
    return select(isinf(x), np.nan, nextafter(x, towards) - x)
