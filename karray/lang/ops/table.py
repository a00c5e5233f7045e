"""The operation table: every elementwise operation, for arrays and for kernels alike."""

from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.math import complex_arithmetic as z
from karray.lang.math import integer, real
from karray.lang.math.common import (
    always,
    builtin,
    comparison,
    identity,
    logical,
    swapped,
)
from karray.lang.math.deferred import Deferred
from karray.lang.ops.operation import Operation, Signature, SpecialFunction
from karray.lang.values.symbol import OPERATORS, part_dtypes, select

complex_functions, parts, powers = map(Deferred, ("complex_functions", "parts", "powers"))
entropy, gamma, gaussian = map(Deferred, ("entropy", "gamma", "gaussian"))
exponential, logarithmic = map(Deferred, ("exponential", "logarithmic"))
hyperbolic, trigonometric = map(Deferred, ("hyperbolic", "trigonometric"))


def _unchanged(dtype: ir.DType) -> Signature:
    return dtype, dtype


def _component(dtype: ir.DType) -> Signature:
    return dtype, part_dtypes(dtype)[0] if dtype.kind == "c" else dtype


def _as_modf(dtype: ir.DType) -> Signature:
    return np.modf.resolve_dtypes((dtype, None, None))[:2]


def _as_exponent(dtype: ir.DType) -> Signature:
    return _as_modf(dtype)[0], ir.INT32


def _selection(_condition: Any, *choices: Any) -> Signature:
    dtype = np.result_type(*(kind() if type(kind) is type else kind for kind in choices))
    return ir.BOOL, dtype, dtype, dtype


def _picks_second_zero() -> bool:
    """Whether NumPy's maximum and minimum of two zeros give the second, as ours do. CPUs vary."""
    for zeros in np.array([0.0, -0.0] * 37, "f"), np.array([0.0, -0.0] * 37):
        for a, b in (zeros, -zeros), (zeros[::3], zeros[0]), (zeros[1], zeros):
            second = np.where(True, b, a).tobytes()
            if np.maximum(a, b).tobytes() != second or np.minimum(a, b).tobytes() != second:
                return False
    return True


# The kinds for which operations are exact. Where NumPy has no loop for integers, they count as the
# floats that they become. Integer `power` is left out since NumPy's loop can raise, and integer
# `reciprocal` since NumPy's goes through a float.
_WHOLE, _REAL, _ALL = "biu", "biuef", "biuefc"
_ORDERED = "biuf" if _picks_second_zero() else _WHOLE

_add, _sub, _mul, _neg = map(builtin, ("add", "sub", "mul", "neg"))
_and, _or = builtin("and"), builtin("or")
_less, _less_equal = comparison("lt"), comparison("le")

_TABLE = (
    Operation("astype", 0, _unchanged, biufec=identity),
    Operation("where", 1, _selection, exact=_ALL, biufec=select),
    Operation("real", 0, _component, biufec=lambda x: x.real),
    Operation("imag", 0, _component, biufec=lambda x: x.imag),
    # Arithmetic
    Operation("add", 1, exact=_ALL, b=_or, iuf=_add, c=z.on_parts(_add)),
    Operation("subtract", 1, exact=_ALL, iuf=_sub, c=z.on_parts(_sub)),
    Operation("multiply", 1, exact=_REAL, b=_and, iuf=_mul, c=z.multiply),
    Operation("divide", 4, exact=_REAL, f=builtin("div"), c=z.divide),
    Operation("floor_divide", 20, exact=_WHOLE, iu=integer.floor_divide, f=real.floor_divide),
    Operation("remainder", 20, exact=_WHOLE, iu=integer.remainder, f=real.remainder),
    Operation("fmod", 20, exact=_WHOLE, iu=integer.fmod, f=real.fmod),
    Operation("gcd", 200, exact=_WHOLE, iu=integer.gcd),
    Operation("lcm", 220, exact=_WHOLE, iu=integer.lcm),
    Operation("negative", 1, exact=_ALL, iuf=_neg, c=z.on_parts(_neg)),
    Operation("positive", 0, exact=_ALL, iufec=identity),
    Operation("conjugate", 1, exact=_ALL, iufe=identity, c=z.conjugate),
    Operation("square", 1, exact=_REAL, iufc=lambda x: x * x),
    Operation(
        "reciprocal", 4, exact="ef", iu=integer.reciprocal, f=lambda x: 1 / x, c=z.reciprocal
    ),
    Operation(
        "maximum", 1, exact=_ORDERED, b=_or, iu=integer.maximum, f=real.maximum, ec=z.maximum
    ),
    Operation(
        "minimum", 1, exact=_ORDERED, b=_and, iu=integer.minimum, f=real.minimum, ec=z.minimum
    ),
    Operation("fmax", 2, exact=_WHOLE, b=_or, iu=integer.maximum, fc=real.fmax),
    Operation("fmin", 2, exact=_WHOLE, b=_and, iu=integer.minimum, fc=real.fmin),
    Operation("heaviside", 4, f=real.heaviside),
    # Comparison
    Operation("equal", 1, exact=_ALL, biuf=comparison("eq"), c=z.equal),
    Operation("not_equal", 1, exact=_ALL, biuf=comparison("ne"), c=z.not_equal),
    Operation("less", 1, exact=_ALL, biuf=_less, c=z.less),
    Operation("less_equal", 1, exact=_ALL, biuf=_less_equal, c=z.less_equal),
    Operation("greater", 1, exact=_ALL, biuf=swapped(_less), c=swapped(z.less)),
    Operation("greater_equal", 1, exact=_ALL, biuf=swapped(_less_equal), c=swapped(z.less_equal)),
    # Logic and bits
    Operation("logical_and", 1, exact=_ALL, biufc=logical("and")),
    Operation("logical_or", 1, exact=_ALL, biufc=logical("or")),
    Operation("logical_xor", 1, exact=_ALL, biufc=logical("xor")),
    Operation("logical_not", 1, exact=_ALL, biufc=logical("not")),
    Operation("bitwise_and", 1, exact=_WHOLE, biu=_and),
    Operation("bitwise_or", 1, exact=_WHOLE, biu=_or),
    Operation("bitwise_xor", 1, exact=_WHOLE, biu=builtin("xor")),
    Operation("invert", 1, exact=_WHOLE, biu=builtin("not")),
    Operation("left_shift", 2, exact=_WHOLE, iu=integer.left_shift),
    Operation("right_shift", 2, exact=_WHOLE, iu=integer.right_shift),
    Operation("bitwise_count", 12, exact=_WHOLE, iu=integer.bitwise_count),
    # The parts of a float
    Operation("isnan", 1, exact=_ALL, biu=always(False), f=real.isnan, c=z.isnan),
    Operation("isinf", 1, exact=_ALL, biu=always(False), f=real.isinf, c=z.isinf),
    Operation("isfinite", 1, exact=_ALL, biu=always(True), f=real.isfinite, c=z.isfinite),
    Operation("signbit", 1, exact=_REAL, f=real.signbit),
    Operation("copysign", 1, exact=_REAL, f=real.copysign),
    Operation("nextafter", 10, fe=real.nextafter),
    Operation("spacing", 12, fe=parts.spacing),
    Operation("ldexp", 30, i=parts.ldexp),
    Operation("significand", 8, _as_modf, exact=_REAL, f=parts.significand),
    Operation("exponent", 10, _as_exponent, exact=_REAL, f=parts.exponent),
    Operation("fraction", 4, _as_modf, exact=_REAL, f=parts.fraction),
    Operation("floor", 1, exact=_REAL, biu=identity, f=real.floor),
    Operation("ceil", 1, exact=_REAL, biu=identity, f=builtin("ceil")),
    Operation("trunc", 1, exact=_REAL, biu=identity, f=real.trunc),
    Operation("rint", 1, exact=_REAL, f=real.rint, c=z.on_parts(real.rint)),
    # Magnitudes and powers
    Operation(
        "absolute",
        1,
        complex_cost=26,
        exact=_REAL,
        bu=identity,
        i=integer.absolute,
        f=builtin("fabs"),
        c=complex_functions.absolute,
    ),
    Operation("fabs", 1, exact=_REAL, f=builtin("fabs")),
    Operation(
        "sign",
        2,
        complex_cost=45,
        exact=_REAL,
        iu=integer.sign,
        f=real.sign,
        c=complex_functions.sign,
    ),
    Operation("sqrt", 6, complex_cost=70, exact=_REAL, f=real.sqrt, c=complex_functions.sqrt),
    Operation("cbrt", 30, f=powers.cbrt),
    Operation("hypot", 26, f=powers.hypot),
    Operation("power", 95, iu=integer.power, f=powers.power, c=complex_functions.power),
    Operation("float_power", 95, f=powers.power, c=complex_functions.power),
    # Exponentials and logarithms
    Operation("exp", 24, f=exponential.exp, c=complex_functions.exp),
    Operation("exp2", 22, f=exponential.exp2, c=complex_functions.exp2),
    Operation("expm1", 26, f=exponential.expm1, c=complex_functions.expm1),
    Operation("log", 26, f=logarithmic.log, c=complex_functions.log),
    Operation("log1p", 35, f=logarithmic.log1p, c=complex_functions.log1p),
    Operation("log2", 26, f=logarithmic.log2, c=complex_functions.log2),
    Operation("log10", 28, f=logarithmic.log10, c=complex_functions.log10),
    Operation("logaddexp", 75, f=logarithmic.logaddexp),
    Operation("logaddexp2", 80, f=logarithmic.logaddexp2),
    # Trigonometry
    *(Operation(name, 1, f=real.radians) for name in ("radians", "deg2rad")),
    *(Operation(name, 1, f=real.degrees) for name in ("degrees", "rad2deg")),
    Operation("sin", 28, f=trigonometric.sin, c=complex_functions.sin),
    Operation("cos", 27, f=trigonometric.cos, c=complex_functions.cos),
    Operation("tan", 27, f=trigonometric.tan, c=complex_functions.tan),
    Operation("arcsin", 28, f=trigonometric.arcsin, c=complex_functions.arcsin),
    Operation("arccos", 32, f=trigonometric.arccos, c=complex_functions.arccos),
    Operation("arctan", 30, f=trigonometric.arctan, c=complex_functions.arctan),
    Operation("arctan2", 38, f=trigonometric.arctan2),
    Operation("sinh", 38, f=hyperbolic.sinh, c=complex_functions.sinh),
    Operation("cosh", 38, f=hyperbolic.cosh, c=complex_functions.cosh),
    Operation("tanh", 28, f=hyperbolic.tanh, c=complex_functions.tanh),
    Operation("arcsinh", 52, f=hyperbolic.arcsinh, c=complex_functions.arcsinh),
    Operation("arccosh", 50, f=hyperbolic.arccosh, c=complex_functions.arccosh),
    Operation("arctanh", 45, f=hyperbolic.arctanh, c=complex_functions.arctanh),
    # SciPy's special functions
    SpecialFunction("erf", 55, "dfDF", f=gaussian.erf),
    SpecialFunction("erfc", 70, "dfDF", f=gaussian.erfc),
    SpecialFunction("erfinv", 70, "fd", f=gaussian.erfinv),
    SpecialFunction("ndtr", 75, "dfDF", f=gaussian.ndtr),
    SpecialFunction("log_ndtr", 120, "dfDF", f=gaussian.log_ndtr),
    SpecialFunction("ndtri", 75, "fd", f=gaussian.ndtri),
    SpecialFunction("gammaln", 100, "df", f=gamma.gammaln),
    SpecialFunction("expit", 33, "df", f=entropy.expit),
    SpecialFunction("log_expit", 75, "df", f=entropy.log_expit),
    SpecialFunction("logit", 50, "df", f=entropy.logit),
    SpecialFunction("xlogy", 35, "dfDF", 2, fc=entropy.xlogy),
    SpecialFunction("xlog1py", 40, "dfDF", 2, fc=entropy.xlog1py),
    SpecialFunction("entr", 35, "fd", f=entropy.entr),
    SpecialFunction("rel_entr", 55, "fd", 2, f=entropy.rel_entr),
)


def _fixed_power(exponent: float) -> Operation:
    cost = 5 * int(abs(exponent)).bit_length() + 6 * (exponent < 0) + 12 * (exponent % 1 != 0)
    return Operation(
        f"power {exponent}",
        cost,
        _unchanged,
        iu=lambda x: powers.multiplied(x, int(exponent)),
        f=lambda x: powers.fixed_power(x, exponent),
        c=lambda x: complex_functions.fixed_power(x, int(exponent)),
    )


_FIXED_POWERS = {
    sign * exponent: _fixed_power(sign * exponent)
    for exponent in (*range(2, 17), 0.5, 1.5, 2.5, 3.5)
    for sign in (1, -1)
    if sign * exponent not in (2, 0.5)
}

OPERATIONS = {operation.name: operation for operation in (*_TABLE, *_FIXED_POWERS.values())}
OPERATORS.update(OPERATIONS)

_EXACT_POWERS = {2: "square", 1: "positive", -1: "reciprocal", 0.5: "sqrt"}


def constant_power(exponent: Any, dtype: ir.DType) -> Operation | None:
    """A unary operation for a constant exponent, or None if the power needs a logarithm."""
    if dtype == ir.FLOAT16 or (dtype.kind == "c" and exponent.real % 1):
        return None
    if exponent in _EXACT_POWERS and dtype.kind != "c":
        # NumPy has special paths for these exponents too.
        return OPERATIONS[_EXACT_POWERS[exponent]]
    return _FIXED_POWERS.get(exponent)
