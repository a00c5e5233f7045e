"""For editors and type checkers: what `core` and `methods` give to arrays at run time."""

from typing import Any

from karray.api.base.arrays import Array
from karray.api.ndarray.flags import Flags
from karray.api.ndarray.members import OfArrays
from karray.lang.ir import DType
from karray.native import Handle

class Base(OfArrays, Handle):
    def __add__(self, other: Any, /) -> Array: ...
    def __radd__(self, other: Any, /) -> Array: ...
    def __iadd__(self, other: Any, /) -> Array: ...
    def __sub__(self, other: Any, /) -> Array: ...
    def __rsub__(self, other: Any, /) -> Array: ...
    def __isub__(self, other: Any, /) -> Array: ...
    def __mul__(self, other: Any, /) -> Array: ...
    def __rmul__(self, other: Any, /) -> Array: ...
    def __imul__(self, other: Any, /) -> Array: ...
    def __truediv__(self, other: Any, /) -> Array: ...
    def __rtruediv__(self, other: Any, /) -> Array: ...
    def __itruediv__(self, other: Any, /) -> Array: ...
    def __floordiv__(self, other: Any, /) -> Array: ...
    def __rfloordiv__(self, other: Any, /) -> Array: ...
    def __ifloordiv__(self, other: Any, /) -> Array: ...
    def __mod__(self, other: Any, /) -> Array: ...
    def __rmod__(self, other: Any, /) -> Array: ...
    def __imod__(self, other: Any, /) -> Array: ...
    def __pow__(self, other: Any, /) -> Array: ...
    def __rpow__(self, other: Any, /) -> Array: ...
    def __ipow__(self, other: Any, /) -> Array: ...
    def __and__(self, other: Any, /) -> Array: ...
    def __rand__(self, other: Any, /) -> Array: ...
    def __iand__(self, other: Any, /) -> Array: ...
    def __or__(self, other: Any, /) -> Array: ...
    def __ror__(self, other: Any, /) -> Array: ...
    def __ior__(self, other: Any, /) -> Array: ...
    def __xor__(self, other: Any, /) -> Array: ...
    def __rxor__(self, other: Any, /) -> Array: ...
    def __ixor__(self, other: Any, /) -> Array: ...
    def __lshift__(self, other: Any, /) -> Array: ...
    def __rlshift__(self, other: Any, /) -> Array: ...
    def __ilshift__(self, other: Any, /) -> Array: ...
    def __rshift__(self, other: Any, /) -> Array: ...
    def __rrshift__(self, other: Any, /) -> Array: ...
    def __irshift__(self, other: Any, /) -> Array: ...
    def __matmul__(self, other: Any, /) -> Array: ...
    def __rmatmul__(self, other: Any, /) -> Array: ...
    def __imatmul__(self, other: Any, /) -> Array: ...
    def __lt__(self, other: Any, /) -> Array: ...
    def __le__(self, other: Any, /) -> Array: ...
    def __gt__(self, other: Any, /) -> Array: ...
    def __ge__(self, other: Any, /) -> Array: ...
    def __neg__(self) -> Array: ...
    def __pos__(self) -> Array: ...
    def __abs__(self) -> Array: ...
    def __invert__(self) -> Array: ...
    def __divmod__(self, other: Any, /) -> tuple[Array, Array]: ...
    def __rdivmod__(self, other: Any, /) -> tuple[Array, Array]: ...
    def __bool__(self) -> bool: ...
    def __index__(self) -> int: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __eq__(self, other: object, /) -> Any: ...
    def __ne__(self, other: object, /) -> Any: ...
    def __getitem__(self, key: Any, /) -> Array: ...
    def __setitem__(self, key: Any, value: Any, /) -> None: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def real(self) -> Array:
        """A view of the real parts. Assigning to it writes them."""
    @real.setter
    def real(self, value: Any) -> None:
        """The real parts. Assigning to it writes them."""
    @property
    def imag(self) -> Array:
        """A view of the imaginary parts, or read-only zeros. Assigning to it writes them."""
    @imag.setter
    def imag(self, value: Any) -> None:
        """The imaginary parts. Assigning to it writes them, if the array is complex."""
    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        """The elements in another shape: a view where possible. One length may be -1."""
    def ravel(self, order: Any = "C") -> Array:
        """The elements along one axis: a view where possible."""
    def transpose(self, *axes: Any) -> Array:
        """A view with the axes in this order, or reversed."""
    def all(
        self, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Array:
        """Whether every element is true, over these axes or over all."""
    def any(
        self, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> Array:
        """Whether some element is true, over these axes or over all."""
    def argmax(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
        """The first position of the greatest element, along an axis or in C order."""
    def argmin(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Array:
        """The first position of the least element, along an axis or in C order."""
    def argsort(
        self,
        axis: Any = -1,
        kind: Any = None,
        order: Any = None,
        *,
        descending: bool = False,
        stable: bool | None = None,
    ) -> Array:
        """The positions that would sort the array along an axis."""
    def clip(
        self,
        min: Any = None,
        max: Any = None,
        out: Any = None,
        *,
        a_min: Any = None,
        a_max: Any = None,
        **options: Any,
    ) -> Array:
        """The elements, limited to the range from `min` to `max`."""
    def cumprod(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        """The running product, along an axis or in C order."""
    def cumsum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        """The running sum, along an axis or in C order."""
    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """A read-only view of a diagonal."""
    def dot(self, b: Any, out: Any = None) -> Array:
        """`karray.dot` of this array and `b`."""
    def max(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Array:
        """The greatest element over these axes, or over all. A NaN wins."""
    def mean(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Array:
        """The arithmetic mean over these axes, or over all."""
    def min(
        self,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Array:
        """The least element over these axes, or over all. A NaN wins."""
    def nonzero(self) -> tuple[Array, ...]:
        """The positions of the elements that are not zero, as an array for each axis."""
    def prod(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Array:
        """The product over these axes, or over all."""
    def repeat(self, repeats: Any, axis: Any = None) -> Array:
        """Each element, repeated in place along an axis."""
    def round(self, decimals: int = 0, out: Any = None) -> Array:
        """The elements rounded to `decimals` places, with ties to even."""
    def searchsorted(self, v: Any, side: Any = "left", sorter: Any = None) -> Array:
        """Where in this sorted array the values `v` would go."""
    def squeeze(self, axis: Any = None) -> Array:
        """A view without axes of length 1."""
    def std(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = ...,
        correction: float | None = None,
    ) -> Array:
        """The standard deviation over these axes, or over all."""
    def sum(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = ...,
        where: Any = True,
    ) -> Array:
        """The sum over these axes, or over all."""
    def swapaxes(self, axis1: int, axis2: int) -> Array:
        """A view with two axes exchanged."""
    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Array:
        """The elements at these positions along an axis."""
    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> Array:
        """The sum of a diagonal."""
    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = ...,
        correction: float | None = None,
    ) -> Array:
        """The variance over these axes, or over all."""
    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
    def resize(self, *new_shape: Any, refcheck: bool = True) -> None:
        """Change the shape and size in place."""
    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """Allow or forbid writes."""
    def sort(
        self,
        axis: Any = -1,
        kind: Any = None,
        order: Any = None,
        *,
        descending: bool = False,
        stable: bool | None = None,
    ) -> None:
        """Sort in place along an axis."""
    def view(self, dtype: Any = ..., type: Any = None) -> Any:
        """Another array of the same memory, perhaps read as another dtype."""
    def item(self, *position: Any) -> Any:
        """One element, as a Python number."""
    def tolist(self) -> Any:
        """The elements, as nested lists of Python numbers."""
    def tobytes(self, order: Any = "C") -> bytes:
        """A copy of the elements' bytes."""
    def tofile(self, file: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file, raw or with a separator."""
    def dump(self, file: Any) -> None:
        """Pickle the values to a file, as a NumPy array."""
    def dumps(self) -> bytes:
        """A pickle of the values, as a NumPy array."""
    def byteswap(self, inplace: bool = False) -> Array:
        """The elements with their bytes reversed. NumPy computes it."""
    def getfield(self, dtype: Any, offset: int = 0) -> Array:
        """Some bytes of each element, read as `dtype`."""
    def setfield(self, val: Any, /, dtype: Any, offset: int = 0) -> None:
        """Write some bytes of each element, as `dtype`."""
    def __len__(self) -> int: ...
    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
    @shape.setter
    def shape(self, value: Any) -> None:
        """The length of each axis. Assigning to it reshapes in place."""
    @property
    def dtype(self) -> DType:
        """The elements' type, a `numpy.dtype`."""
    @dtype.setter
    def dtype(self, value: Any) -> None:
        """The elements' type. Assigning to it reinterprets their bytes."""
    @property
    def ndim(self) -> int:
        """The number of axes."""
    @property
    def size(self) -> int:
        """The number of elements."""
    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next, along each axis."""
    @property
    def base(self) -> Any:
        """The array that this is a view of, or None."""
    @property
    def ctypes(self) -> Any:
        """NumPy's `ctypes` helper for the memory, which is then shared."""
    @property
    def data(self) -> Any:
        """The memory as a `memoryview`, which is then shared."""
    @property
    def flags(self) -> Flags:
        """Whether the array is contiguous, writeable and so on."""

    # Only scalars have these, but a type cannot tell which subscripts and reductions give one.
    def __round__(self, ndigits: int | None = None) -> Any: ...
    def is_integer(self) -> bool:
        """Whether a scalar is a whole number."""
    def as_integer_ratio(self) -> tuple[int, int]:
        """A real scalar as an exact numerator and denominator."""
    def bit_count(self) -> int:
        """How many bits are set in an integer scalar's magnitude."""
    def hex(self) -> str:
        """A float64 scalar in hexadecimal."""
