"""The attributes and methods of arrays that make views, or hand Python the elements.

For a numeric array in the CPU's memory they call NumPy directly, which is quicker than any check.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles
from karray.api.base.handles import NUMBERS
from karray.native import Handle

general = SimpleNamespace()
"""The functions that handle all other cases, which `api.ndarray` supplies."""

_ndarray, _dtype, _complex64, _complex128 = np.ndarray, np.dtype, np.complex64, np.complex128
_transpose, _swapaxes, _squeeze, _diagonal, _view, _item = (
    getattr(_ndarray, name)
    for name in ("transpose", "swapaxes", "squeeze", "diagonal", "view", "item")
)
# NumPy is quicker if it is not given the defaults.
_C, _ZERO, _ONE = "C", 0, 1
_BACKWARDS, _COLUMNS_BACKWARDS = np.s_[::-1], np.s_[:, ::-1]


def _side(x: Handle) -> Any:
    return x.graph_view if (a := x.host_array) is None else a


def _itemsize(side: Any) -> Any:
    return native.itemsize_of(side) if type(side) is _ndarray else side.dtype.itemsize


def _in_memory(x: Any) -> Any:
    a = native.host_array_of(x)
    return handles.in_memory(x) if a is None and handles.is_array(x) else a


def _is_dense(a: Any) -> bool:
    return native.is_c_contiguous(a) and native.has_plain_dtype(a)


def _retyped(a: Any, dtype: Any) -> Any:
    """NumPy's view as `dtype`, or None if its elements might be unaligned for kernels."""
    if dtype is ...:
        return _view(a)
    if (
        type(dtype) is str
        or isinstance(dtype, _dtype)
        or (type(dtype) is type and dtype in NUMBERS)
    ):
        view = native.retyped(a, dtype)
        if native.has_plain_dtype(view) and not native.itemsize_of(a) % native.itemsize_of(view):
            return view
    return None


def has_axes(a: Any) -> bool:
    """`numpy.iterable` of NumPy's array."""
    return native.rank_of(a) > 0


def flipped_rows(a: Any) -> Any:
    """`numpy.flipud` of NumPy's array."""
    return a[_BACKWARDS]


def flipped_columns(a: Any) -> Any:
    """`numpy.fliplr` of NumPy's array."""
    return a[_COLUMNS_BACKWARDS]


class Viewing(Handle):
    """An array's shape, dtype and views."""

    __slots__ = ()

    @property
    def shape(self) -> Any:
        """The length of each axis. Assigning to it reshapes in place."""
        return native.shape_of(_side(self))

    @shape.setter
    def shape(self, value: Any) -> None:
        general.set_shape(self, value)

    @property
    def dtype(self) -> Any:
        """The elements' type, a `numpy.dtype`. Assigning to it reinterprets their bytes."""
        return native.dtype_of(_side(self))

    @dtype.setter
    def dtype(self, value: Any) -> None:
        general.set_dtype(self, value)

    @property
    def ndim(self) -> Any:
        """The number of axes."""
        return native.rank_of(self.host_array) or len(_side(self).shape)

    @property
    def size(self) -> Any:
        """The number of elements."""
        return native.count_of(_side(self))

    @property
    def itemsize(self) -> Any:
        """The bytes in one element."""
        return _itemsize(_side(self))

    @property
    def nbytes(self) -> Any:
        """The bytes in all the elements."""
        return native.count_of(_side(self)) * _itemsize(_side(self))

    @property
    def strides(self) -> Any:
        """The bytes from one element to the next, along each axis."""
        if (view := self.graph_view) is None:
            return self.host_array.strides
        return tuple([stride * view.dtype.itemsize for stride in view.strides])

    @property
    def T(self) -> Any:
        """A view with the axes reversed."""
        if type(a := handles.resident(self)) is _ndarray:
            return native.handle_of_view(self, native.transposed(a))
        return general.transpose(self)

    @property
    def real(self) -> Any:
        """A view of the real parts. Assigning to it writes them."""
        if native.has_plain_dtype(a := _in_memory(self)):
            return native.handle_of_view(self, native.real_part(a))
        return general.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        general.set_real(self, value)

    @property
    def imag(self) -> Any:
        """A view of the imaginary parts, or read-only zeros. Assigning to it writes them."""
        a, kind = self.host_array, native.number_type(self.host_array)
        if type(a) is _ndarray and (kind is _complex128 or kind is _complex64):
            return native.handle_of_view(self, a.imag)
        return general.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        general.set_imag(self, value)


# These are plain functions, since a program may call one through the class on NumPy's array.


def reshape(self: Any, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    """The elements in another shape: a view where possible. One length may be -1."""
    if not shape:
        raise TypeError("reshape() needs a shape")
    lengths = shape[0] if len(shape) == 1 else shape
    if order is _C and copy is None and _is_dense(a := _in_memory(self)):
        return native.handle_of_view(self, native.reshaped(a, lengths))
    return general.reshape(self, lengths, order, copy=copy)


def ravel(self: Any, order: Any = "C") -> Any:
    """The elements along one axis: a view where possible."""
    if order is _C and _is_dense(a := _in_memory(self)):
        return native.handle_of_view(self, native.flattened(a))
    return general.ravel(self, order)


def transpose(self: Any, *axes: Any) -> Any:
    """A view with the axes in this order, or reversed."""
    order = axes[0] if len(axes) == 1 else axes or None
    if native.has_plain_dtype(a := _in_memory(self)):
        return native.handle_of_view(
            self, native.transposed(a) if order is None else _transpose(a, order)
        )
    return general.transpose(self, order)


def swapaxes(self: Any, axis1: Any, axis2: Any) -> Any:
    """A view with two axes exchanged."""
    if native.has_plain_dtype(a := _in_memory(self)):
        return native.handle_of_view(self, _swapaxes(a, axis1, axis2))
    return general.swapaxes(self, axis1, axis2)


def squeeze(self: Any, axis: Any = None) -> Any:
    """A view without these axes of length 1, or without any."""
    if native.has_plain_dtype(a := _in_memory(self)):
        is_unchanged = axis is None and not native.has_unit_axis(a)
        return self if is_unchanged else native.handle_of_view(self, _squeeze(a, axis))
    return general.squeeze(self, axis)


def diagonal(self: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    """A read-only view of the diagonals over two axes, which become one last axis."""
    if native.has_plain_dtype(a := _in_memory(self)):
        is_main = offset is _ZERO and axis1 is _ZERO and axis2 is _ONE
        return native.handle_of_view(
            self, native.main_diagonal(a) if is_main else _diagonal(a, offset, axis1, axis2)
        )
    return general.diagonal(self, offset, axis1, axis2)


def view(self: Any, dtype: Any = ..., type: Any = None) -> Any:
    """The same memory as another dtype or class."""
    a = _in_memory(self)
    retyped = _retyped(a, dtype) if type is None and native.has_plain_dtype(a) else None
    return (
        general.view(self, dtype, type) if retyped is None else native.handle_of_view(self, retyped)
    )


def tolist(self: Any) -> Any:
    """The elements as nested lists of Python's numbers."""
    return handles.host_of(self).tolist()


def tobytes(self: Any, order: Any = "C") -> Any:
    """A copy of the elements' bytes."""
    a = handles.host_of(self)
    return a.tobytes() if order is _C else a.tobytes(order)


def item(self: Any, *args: Any) -> Any:
    """One element as Python's number, by its position in C order or by its indices."""
    if type(a := _in_memory(self)) is _ndarray and len(args) < 2:
        return native.item_of(a, args[0]) if args else _item(a)
    return handles.host_of(self).item(*args)
