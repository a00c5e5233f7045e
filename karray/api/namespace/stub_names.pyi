"""For editors and type checkers: the names that the package gets only when it runs.

At run time their docstrings are NumPy's.
"""

from typing import Any, overload

# NumPy's own source describes these.
from numpy import array2string as array2string
from numpy import array_repr as array_repr
from numpy import array_str as array_str
from numpy import asmatrix as asmatrix
from numpy import base_repr as base_repr
from numpy import binary_repr as binary_repr
from numpy import bmat as bmat
from numpy import broadcast_shapes as broadcast_shapes
from numpy import char as char
from numpy import ctypeslib as ctypeslib
from numpy import emath as emath
from numpy import exceptions as exceptions
from numpy import f2py as f2py
from numpy import format_float_positional as format_float_positional
from numpy import format_float_scientific as format_float_scientific
from numpy import get_include as get_include
from numpy import get_printoptions as get_printoptions
from numpy import getbufsize as getbufsize
from numpy import geterr as geterr
from numpy import geterrcall as geterrcall
from numpy import info as info
from numpy import isdtype as isdtype
from numpy import issubdtype as issubdtype
from numpy import lib as lib
from numpy import ma as ma
from numpy import mintypecode as mintypecode
from numpy import polynomial as polynomial
from numpy import printoptions as printoptions
from numpy import rec as rec
from numpy import save as save
from numpy import savetxt as savetxt
from numpy import savez as savez
from numpy import savez_compressed as savez_compressed
from numpy import set_printoptions as set_printoptions
from numpy import setbufsize as setbufsize
from numpy import seterr as seterr
from numpy import seterrcall as seterrcall
from numpy import show_config as show_config
from numpy import show_runtime as show_runtime
from numpy import strings as strings
from numpy import typename as typename
from numpy import typing as typing

from karray.api.base.arrays import Array
from karray.api.ufunc.ufuncs import Ufunc as _Ufunc

class _Unary(_Ufunc):
    @overload
    def __call__(self, x: Array, /, out: Any = None, **options: Any) -> Array: ...
    @overload
    def __call__(self, x: object, /, out: Any = None, **options: Any) -> Any: ...

class _Binary(_Ufunc):
    @overload
    def __call__(self, x1: Array, x2: object, /, out: Any = None, **options: Any) -> Array: ...
    @overload
    def __call__(self, x1: object, x2: Array, /, out: Any = None, **options: Any) -> Array: ...
    @overload
    def __call__(self, x1: object, x2: object, /, out: Any = None, **options: Any) -> Any: ...

absolute: _Unary
"""The magnitude of each element."""
abs: _Unary
"""The magnitude of each element."""
add: _Binary
"""`x1 + x2`."""
arccos: _Unary
"""The inverse cosine, in radians from 0 to pi."""
acos: _Unary
"""The inverse cosine, in radians from 0 to pi."""
arccosh: _Unary
"""The inverse hyperbolic cosine."""
acosh: _Unary
"""The inverse hyperbolic cosine."""
arcsin: _Unary
"""The inverse sine, in radians from -pi/2 to pi/2."""
asin: _Unary
"""The inverse sine, in radians from -pi/2 to pi/2."""
arcsinh: _Unary
"""The inverse hyperbolic sine."""
asinh: _Unary
"""The inverse hyperbolic sine."""
arctan: _Unary
"""The inverse tangent, in radians from -pi/2 to pi/2."""
atan: _Unary
"""The inverse tangent, in radians from -pi/2 to pi/2."""
arctan2: _Binary
"""The angle of the point with ordinate `x1` and abscissa `x2`, from -pi to pi."""
atan2: _Binary
"""The angle of the point with ordinate `x1` and abscissa `x2`, from -pi to pi."""
arctanh: _Unary
"""The inverse hyperbolic tangent."""
atanh: _Unary
"""The inverse hyperbolic tangent."""
bitwise_and: _Binary
"""`x1 & x2`."""
bitwise_count: _Unary
"""How many bits are set in each integer's magnitude."""
bitwise_or: _Binary
"""`x1 | x2`."""
bitwise_xor: _Binary
"""`x1 ^ x2`."""
cbrt: _Unary
"""The real cube root."""
ceil: _Unary
"""The least whole number that is not below each element."""
conjugate: _Unary
"""Each element with its imaginary part negated."""
conj: _Unary
"""Each element with its imaginary part negated."""
copysign: _Binary
"""The magnitude of `x1` with the sign of `x2`."""
cos: _Unary
"""The cosine of angles in radians."""
cosh: _Unary
"""The hyperbolic cosine."""
deg2rad: _Unary
"""Angles in degrees as radians."""
radians: _Unary
"""Angles in degrees as radians."""
divide: _Binary
"""`x1 / x2`."""
true_divide: _Binary
"""`x1 / x2`."""
divmod: _Ufunc
"""The pair `x1 // x2, x1 % x2`."""
equal: _Binary
"""`x1 == x2`."""
exp: _Unary
"""e to the power of each element."""
exp2: _Unary
"""2 to the power of each element."""
expm1: _Unary
"""`exp(x) - 1`, accurate near zero."""
fabs: _Unary
"""The magnitude of real numbers, as floats."""
float_power: _Binary
"""`x1 ** x2`, in at least double precision."""
floor: _Unary
"""The greatest whole number that is not above each element."""
floor_divide: _Binary
"""`x1 // x2`, the quotient rounded down."""
fmax: _Binary
"""The greater of each pair. A NaN loses."""
fmin: _Binary
"""The lesser of each pair. A NaN loses."""
fmod: _Binary
"""What is left after division, with the sign of `x1`."""
frexp: _Ufunc
"""The pair of a fraction and an exponent for which `x == fraction * 2**exponent`."""
gcd: _Binary
"""The greatest common divisor of each pair of integers."""
greater: _Binary
"""`x1 > x2`."""
greater_equal: _Binary
"""`x1 >= x2`."""
heaviside: _Binary
"""0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
hypot: _Binary
"""`sqrt(x1**2 + x2**2)`, without overflow on the way."""
invert: _Unary
"""`~x`."""
bitwise_invert: _Unary
"""`~x`."""
bitwise_not: _Unary
"""`~x`."""
isfinite: _Unary
"""Whether each element is neither infinite nor NaN."""
isinf: _Unary
"""Whether each element is infinite."""
isnan: _Unary
"""Whether each element is NaN."""
isnat: _Ufunc
"""Whether each date or duration is NaT. NumPy computes it."""
lcm: _Binary
"""The least common multiple of each pair of integers."""
ldexp: _Binary
"""`x1 * 2**x2`, for integers `x2`."""
left_shift: _Binary
"""`x1 << x2`."""
bitwise_left_shift: _Binary
"""`x1 << x2`."""
less: _Binary
"""`x1 < x2`."""
less_equal: _Binary
"""`x1 <= x2`."""
log: _Unary
"""The logarithm to base e."""
log10: _Unary
"""The logarithm to base 10."""
log1p: _Unary
"""`log(1 + x)`, accurate near zero."""
log2: _Unary
"""The logarithm to base 2."""
logaddexp: _Binary
"""`log(exp(x1) + exp(x2))`, without overflow on the way."""
logaddexp2: _Binary
"""`log2(2**x1 + 2**x2)`, without overflow on the way."""
logical_and: _Binary
"""Whether both of each pair are true."""
logical_not: _Unary
"""Whether each element is false."""
logical_or: _Binary
"""Whether either of each pair is true."""
logical_xor: _Binary
"""Whether exactly one of each pair is true."""
matvec: _Ufunc
"""The product of matrices in the last two axes and vectors in the last. From NumPy 2.2."""
maximum: _Binary
"""The greater of each pair. A NaN wins."""
minimum: _Binary
"""The lesser of each pair. A NaN wins."""
modf: _Ufunc
"""The pair of each element's fraction and its whole part."""
multiply: _Binary
"""`x1 * x2`."""
negative: _Unary
"""`-x`."""
nextafter: _Binary
"""The float next to `x1` on the side of `x2`."""
not_equal: _Binary
"""`x1 != x2`."""
positive: _Unary
"""`+x`, a copy."""
power: _Binary
"""`x1 ** x2`."""
pow: _Binary
"""`x1 ** x2`."""
rad2deg: _Unary
"""Angles in radians as degrees."""
degrees: _Unary
"""Angles in radians as degrees."""
reciprocal: _Unary
"""`1 / x`, in the dtype of `x`."""
remainder: _Binary
"""`x1 % x2`, which has the sign of `x2`."""
mod: _Binary
"""`x1 % x2`, which has the sign of `x2`."""
right_shift: _Binary
"""`x1 >> x2`."""
bitwise_right_shift: _Binary
"""`x1 >> x2`."""
rint: _Unary
"""The nearest whole number, with ties to the even one."""
sign: _Unary
"""-1, 0 or 1, or for a complex number `x / abs(x)`."""
signbit: _Unary
"""Whether the sign bit is set, as it is in -0.0."""
sin: _Unary
"""The sine of angles in radians."""
sinh: _Unary
"""The hyperbolic sine."""
spacing: _Unary
"""The step from each float to the next one away from zero."""
sqrt: _Unary
"""The square root."""
square: _Unary
"""`x * x`."""
subtract: _Binary
"""`x1 - x2`."""
tan: _Unary
"""The tangent of angles in radians."""
tanh: _Unary
"""The hyperbolic tangent."""
trunc: _Unary
"""The whole part, rounded towards zero."""
vecmat: _Ufunc
"""The product of conjugated vectors in the last axis and matrices. From NumPy 2.2."""

# NumPy computes these, but the arrays that they return are ours.
def bartlett(M: Any) -> Array:
    """The triangular window of `M` points."""

def blackman(M: Any) -> Array:
    """Blackman's window of `M` points."""

def hamming(M: Any) -> Array:
    """Hamming's window of `M` points."""

def hanning(M: Any) -> Array:
    """Hann's window of `M` points."""

def kaiser(M: Any, beta: Any) -> Array:
    """Kaiser's window of `M` points."""

def i0(x: Any) -> Array:
    """The modified Bessel function of the first kind and order 0."""

def frombuffer(
    buffer: Any, dtype: Any = None, count: Any = -1, offset: Any = 0, *, like: Any = None
) -> Any:
    """A 1-d array of the bytes of an object, which on `cpu` shares them."""

def fromfile(
    file: Any,
    dtype: Any = None,
    count: Any = -1,
    sep: Any = "",
    offset: Any = 0,
    *,
    like: Any = None,
) -> Any:
    """A 1-d array of the raw or separated values in a file."""

def fromiter(iter: Any, dtype: Any, count: Any = -1, *, like: Any = None) -> Any:
    """A 1-d array of the values that an iterable yields."""

def fromregex(file: Any, regexp: Any, dtype: Any, encoding: Any = None) -> Any:
    """A structured array of what a pattern matches in a text file."""

def fromstring(
    string: Any, dtype: Any = ..., count: Any = -1, *, sep: Any, like: Any = None
) -> Any:
    """A 1-d array of the separated numbers in a text."""

def genfromtxt(fname: Any, dtype: Any = ..., *args: Any, **kwargs: Any) -> Any:
    """The table in a text file, which may lack some values."""

def loadtxt(
    fname: Any,
    dtype: Any = ...,
    comments: Any = "#",
    delimiter: Any = None,
    converters: Any = None,
    skiprows: Any = 0,
    usecols: Any = None,
    unpack: Any = False,
    ndmin: Any = 0,
    encoding: Any = None,
    max_rows: Any = None,
    *,
    quotechar: Any = None,
    like: Any = None,
) -> Any:
    """The table in a text file."""

def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> Array:
    """Truth values as the bits of bytes."""

def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: Any = "big") -> Array:
    """The bits of bytes, as zeros and ones."""

def poly(seq_of_zeros: Any) -> Any:
    """The coefficients of the polynomial with these roots."""

def polyadd(a1: Any, a2: Any) -> Any:
    """The sum of two polynomials."""

def polyder(p: Any, m: Any = 1) -> Any:
    """The `m`th derivative of a polynomial."""

def polydiv(u: Any, v: Any) -> Any:
    """The quotient and the remainder of two polynomials."""

def polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, w: Any = None, cov: Any = False
) -> Any:
    """The polynomial of degree `deg` that fits the points by least squares."""

def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    """The `m`th antiderivative of a polynomial."""

def polymul(a1: Any, a2: Any) -> Any:
    """The product of two polynomials."""

def polysub(a1: Any, a2: Any) -> Any:
    """The difference of two polynomials."""

def roots(p: Any) -> Any:
    """The roots of a polynomial."""

def sort_complex(a: Any) -> Array:
    """A complex copy, sorted by real and then imaginary part."""

def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = ...) -> Array:
    """Angles with whole periods added, so that neighbours differ little."""

def busday_count(
    begindates: Any,
    enddates: Any,
    weekmask: Any = "1111100",
    holidays: Any = ...,
    busdaycal: Any = None,
    out: Any = None,
) -> Any:
    """How many working days lie between dates."""

def is_busday(
    dates: Any,
    weekmask: Any = "1111100",
    holidays: Any = None,
    busdaycal: Any = None,
    out: Any = None,
) -> Any:
    """Whether each date is a working day."""

def row_stack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    """The deprecated name of `vstack`."""
