"""For editors and type checkers: the names that the package gets only when it runs.

At run time their docstrings are NumPy's.
"""

from typing import Any, overload

import numpy as _np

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
from numpy import core as core
from numpy import ctypeslib as ctypeslib
from numpy import dtypes as dtypes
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

from karray.api.arrays import Array
from karray.api.ufuncs import Ufunc as _Ufunc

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

e = _np.e
"""The base of natural logarithms."""
euler_gamma = _np.euler_gamma
"""The Euler-Mascheroni constant."""
inf = _np.inf
"""Positive infinity."""
nan = _np.nan
"""Not a number."""
pi = _np.pi
"""Half a turn, in radians."""
newaxis = _np.newaxis
"""None, which in a subscript adds an axis of length 1."""
False_ = _np.False_
"""NumPy's false."""
True_ = _np.True_
"""NumPy's true."""
little_endian = _np.little_endian
"""Whether this machine stores the least significant byte first."""
ScalarType = _np.ScalarType
"""The types that count as scalars."""
sctypeDict = _np.sctypeDict
"""NumPy's scalar types, by name."""
typecodes = _np.typecodes
"""The letters of the dtypes, by kind."""
s_ = _np.s_
"""`s_[1:, 0]` is that subscript, as a value."""
index_exp = _np.index_exp
"""As `s_`, but always a tuple."""
test = _np.test
"""Runs NumPy's own tests."""

bool = _np.bool
"""True or false, in one byte."""
bool_ = _np.bool_
"""True or false, in one byte."""
int8 = _np.int8
"""A signed integer of 8 bits."""
byte = _np.byte
"""A signed integer of 8 bits."""
int16 = _np.int16
"""A signed integer of 16 bits."""
short = _np.short
"""A signed integer of 16 bits."""
int32 = _np.int32
"""A signed integer of 32 bits."""
intc = _np.intc
"""A signed integer of 32 bits."""
int64 = _np.int64
"""A signed integer of 64 bits."""
longlong = _np.longlong
"""A signed integer of 64 bits."""
intp = _np.intp
"""A signed integer as wide as a pointer."""
int_ = _np.int_
"""A signed integer as wide as a pointer."""
long = _np.long
"""C's `long`."""
uint8 = _np.uint8
"""An unsigned integer of 8 bits."""
ubyte = _np.ubyte
"""An unsigned integer of 8 bits."""
uint16 = _np.uint16
"""An unsigned integer of 16 bits."""
ushort = _np.ushort
"""An unsigned integer of 16 bits."""
uint32 = _np.uint32
"""An unsigned integer of 32 bits."""
uintc = _np.uintc
"""An unsigned integer of 32 bits."""
uint64 = _np.uint64
"""An unsigned integer of 64 bits."""
ulonglong = _np.ulonglong
"""An unsigned integer of 64 bits."""
uintp = _np.uintp
"""An unsigned integer as wide as a pointer."""
uint = _np.uint
"""An unsigned integer as wide as a pointer."""
ulong = _np.ulong
"""C's `unsigned long`."""
float16 = _np.float16
"""A float of 16 bits, with about 3 decimal digits."""
half = _np.half
"""A float of 16 bits, with about 3 decimal digits."""
float32 = _np.float32
"""A float of 32 bits, with about 7 decimal digits."""
single = _np.single
"""A float of 32 bits, with about 7 decimal digits."""
float64 = _np.float64
"""A float of 64 bits, as Python's."""
double = _np.double
"""A float of 64 bits, as Python's."""
complex64 = _np.complex64
"""A complex number of two float32."""
csingle = _np.csingle
"""A complex number of two float32."""
complex128 = _np.complex128
"""A complex number of two float64, as Python's."""
cdouble = _np.cdouble
"""A complex number of two float64, as Python's."""
longdouble = _np.longdouble
"""C's `long double`. Its arrays are NumPy's."""
float128 = _np.float128
"""C's `long double`. Its arrays are NumPy's."""
clongdouble = _np.clongdouble
"""A complex number of two long doubles. Its arrays are NumPy's."""
complex256 = _np.complex256
"""A complex number of two long doubles. Its arrays are NumPy's."""
bytes_ = _np.bytes_
"""Bytes of a fixed length. Its arrays are NumPy's."""
str_ = _np.str_
"""Text of a fixed length. Its arrays are NumPy's."""
datetime64 = _np.datetime64
"""A date or an instant. Its arrays are NumPy's."""
timedelta64 = _np.timedelta64
"""A duration. Its arrays are NumPy's."""
object_ = _np.object_
"""Any Python object. Its arrays are NumPy's."""
void = _np.void
"""A structure, or raw bytes."""
record = _np.record
"""A structure whose fields are also attributes."""
generic = _np.generic
"""The base of all scalar types."""
number = _np.number
"""The base of the numeric scalar types."""
integer = _np.integer
"""The base of the integer types."""
signedinteger = _np.signedinteger
"""The base of the signed integer types."""
unsignedinteger = _np.unsignedinteger
"""The base of the unsigned integer types."""
inexact = _np.inexact
"""The base of the real and complex floating types."""
floating = _np.floating
"""The base of the real floating types."""
complexfloating = _np.complexfloating
"""The base of the complex types."""
flexible = _np.flexible
"""The base of the types whose size varies."""
character = _np.character
"""The base of the types of text and bytes."""
dtype = _np.dtype
"""How an array's elements are stored. It is NumPy's own class."""
broadcast = _np.broadcast
"""Walks several arrays in step, as if they had been broadcast."""
busdaycalendar = _np.busdaycalendar
"""Which days are working days."""
errstate = _np.errstate
"""`with errstate(divide="raise"):` sets what floating-point errors do."""
matrix = _np.matrix
"""NumPy's 2-d array whose `*` is the matrix product."""
memmap = _np.memmap
"""NumPy's array in a mapped file."""
ndenumerate = _np.ndenumerate
"""Yields each position of an array with its element."""
ndindex = _np.ndindex
"""Yields each position of a shape, in C order."""
nditer = _np.nditer
"""NumPy's general iterator over arrays."""
poly1d = _np.poly1d
"""A polynomial, by its coefficients from the highest power down."""
recarray = _np.recarray
"""NumPy's structured array whose fields are also attributes."""

busday_offset = _np.busday_offset
"""Dates moved by a number of working days."""
datetime_as_string = _np.datetime_as_string
"""Dates as text."""
datetime_data = _np.datetime_data
"""The unit of a dtype of dates or durations, and how many make a step."""
frompyfunc = _np.frompyfunc
"""A ufunc of objects that calls a Python function. `vectorize` compiles one."""
nested_iters = _np.nested_iters
"""Iterators for nested loops over groups of axes."""
promote_types = _np.promote_types
"""The smallest dtype that holds both of these."""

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
