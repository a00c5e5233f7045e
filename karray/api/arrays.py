"""The array and scalar classes. Their base has the operators, and `methods` completes them."""

import importlib
import numbers
import operator
import sys
from collections.abc import Iterator
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from karray.api import core
from karray.dispatch import writes
from karray.dispatch.storage import View
from karray.lang.ir import DType
from karray.launch.device import CPU, Device, DeviceLike
from karray.settings import settings

__all__ = ["Array", "Scalar", "ndarray"]

_ndarray, wrap, answer = np.ndarray, core.wrap, core.answer
PYTHON_NUMBERS = frozenset({bool, int, float, complex})
NUMBERS = PYTHON_NUMBERS | {np.dtype(code).type for code in "?bhilqBHILQefdFD"}
"""The Python and NumPy scalar types that kernels compute in."""
DTYPES = frozenset(map(np.dtype, NUMBERS - PYTHON_NUMBERS))
_API_VERSIONS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class _Subclassed(np.ndarray[Any, Any]):
    """The base of users' subclasses, which call `self.view(np.ndarray)` with our class."""

    def view(self, *args: Any, **kwargs: Any) -> Any:
        args = tuple(_ndarray if x is Array else x for x in args)
        return super().view(*args, **{k: _ndarray if x is Array else x for k, x in kwargs.items()})


class _ArrayType(type):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        """A user's subclass derives from NumPy's array, which alone has the hooks that it needs."""
        if body.get("__module__") == "karray":
            return super().__new__(cls, name, bases, body)
        # As Python does for a call of `type`.
        body.setdefault("__module__", sys._getframe(1).f_globals.get("__name__"))
        numpys = tuple(_Subclassed if isinstance(base, cls) else base for base in bases)
        return type(name, numpys, body, **more)

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        """Programs that test for `np.ndarray` also mean the arrays that libraries return."""
        return super().__subclasscheck__(subclass) or (
            cls is Array and issubclass(subclass, _ndarray)
        )


class Array(core.Base, metaclass=_ArrayType):
    """An N-dimensional array with NumPy's behaviour, on some device. Make one with `asarray`."""

    __slots__ = ()
    __module__ = "karray"
    __array_priority__ = 0.0

    _np: Any
    """The values as NumPy sees them, once they are known to be in the CPU's memory."""
    _view: View | None
    """What the graph sees. For an array that NumPy computed, it is made on first need."""
    _base: "Array | None"
    """The array that this is a view of, which has the storage if there is one."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Scalar:
            raise TypeError("make a scalar by indexing or reducing an array")
        if cls is Array:
            return memory.construct(*args, **kwargs)
        return _ndarray.__new__(cls, *args, **kwargs)  # type: ignore[type-var]

    __class_getitem__: Any = classmethod(GenericAlias)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """On `cpu` this is NumPy's, which makes `isinstance(x, numpy.ndarray)` true."""
        return _ndarray if type(self) is Array and self.device is CPU else type(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return (self._view or self._np).shape

    @shape.setter
    def shape(self, value: Any) -> None:
        """The length of each axis. Assigning to it reshapes in place."""
        memory.set_shape(self, value)

    @property
    def dtype(self) -> DType:
        """The elements' type, a `numpy.dtype`."""
        return (self._view or self._np).dtype

    @dtype.setter
    def dtype(self, value: Any) -> None:
        """The elements' type. Assigning to it reinterprets their bytes."""
        memory.set_dtype(self, value)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        a = self._np
        return len(self.shape) if a is None else a.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return (self._view or self._np).size

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next, along each axis."""
        if self._view is None:
            return tuple(self._np.strides)
        return tuple(stride * self.itemsize for stride in self._view.strides)

    @property
    def device(self) -> Device:
        """Where the array lives and its kernels run."""
        return CPU if self._view is None else self._view.storage.device

    @property
    def flat(self) -> "flat.flatiter":
        """The elements in C order, to iterate over, read or write."""
        return flat.flatiter(values.mutable(self))

    @flat.setter
    def flat(self, value: Any) -> None:
        """The elements in C order. Assigning to it repeats the values to fill them."""
        self.flat[...] = value

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        if type(a := self._np) is _ndarray:
            return wrap(a.T, self if self._base is None else self._base)
        return manipulation.transpose(self)

    @property
    def mT(self) -> "Array":
        """A view with the last two axes exchanged."""
        return manipulation.matrix_transpose(self)

    @property
    def real(self) -> "Array":
        """A view of the real parts."""
        return self if self.dtype.kind in "biuf" else elementwise.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        """The real parts. Assigning to it writes them."""
        elementwise.real(self)[...] = value

    @property
    def imag(self) -> "Array":
        """A view of the imaginary parts, or read-only zeros."""
        parts: Array = elementwise.imag(self)
        return parts

    @imag.setter
    def imag(self, value: Any) -> None:
        """The imaginary parts. Assigning to it writes them, if the array is complex."""
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        elementwise.imag(self)[...] = value

    def __len__(self) -> int:
        if self._np is not None:
            return len(self._np)
        if not (shape := self.shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __contains__(self, value: Any) -> bool:
        return bool(statistics.any(self == value))

    def __iter__(self) -> Iterator["Array"]:
        return indexing.iterate(self)

    def __reversed__(self) -> Iterator["Array"]:
        """Python's own would take a kernel's late `IndexError` for the end."""
        return map(self.__getitem__, reversed(range(len(self))))

    def _before_small_write(self) -> None:
        view = (self if self._base is None else self._base)._view
        if view is not None and view.storage.readers:
            writes.before_write(view.storage)

    __hash__: Any = None

    def __repr__(self) -> str:
        text = repr(values.host_of(self))
        return text if self.device is CPU else f"{text.removesuffix(')')}, device='{self.device}')"

    def __copy__(self) -> "Array":
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> "Array":
        return self.copy("K")

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.reduced(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return values.to_numpy(self, dtype, copy)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in _API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return importlib.import_module("karray" if settings.array_scalars else "karray.array_api")

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        return exchange.to_dlpack(
            self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return exchange.describe(self, "__cuda_array_interface__")

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        return exchange.describe(self, "__sycl_usm_array_interface__")

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> "Array":
        """The array itself if it is on that device, and otherwise a copy there."""
        if stream is not None:
            raise ValueError("the stream argument of to_device is not supported")
        return values.moved(self, Device(device))

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "Array":
        """The elements converted to `dtype`."""
        a = self._np
        if type(a) is _ndarray and a.size < settings.small:
            target = np.dtype(dtype)
            if target in DTYPES and a.dtype in DTYPES:
                converted = a.astype(target, order, casting, True, copy)
                return self if converted is a else wrap(converted)
        return dtypes.cast(self, dtype, order, casting, copy)

    def copy(self, order: str | None = "C") -> "Array":
        """An array of the same values that shares no memory with this one."""
        a = self._np
        if a is not None and a.size < settings.small:
            return wrap(a.copy(order))
        return dtypes.cast(self, self.dtype, "C" if order is None else order, "no", True)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> "Array":
        """The elements in another shape: a view where possible. One length may be -1."""
        if not shape:
            raise TypeError("reshape() needs a shape")
        if type(a := self._np) is _ndarray and order == "C" and not copy and a.flags.c_contiguous:
            return wrap(a.reshape(*shape), self if self._base is None else self._base)
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: Any = "C") -> "Array":
        """The elements along one axis: a view where possible."""
        if type(a := self._np) is _ndarray and order == "C" and a.flags.c_contiguous:
            return wrap(a.ravel(), self if self._base is None else self._base)
        return manipulation.ravel(self, order)

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in this order, or reversed."""
        if type(a := self._np) is _ndarray:
            return wrap(a.transpose(*axes), self if self._base is None else self._base)
        return manipulation.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> "Array":
        """A copy of the elements along one axis."""
        a = self._np
        if a is not None and a.size < settings.small:
            return wrap(a.flatten(order))
        return manipulation.ravel(self, order).copy()

    def conjugate(self) -> "Array":
        """Each element with its imaginary part negated."""
        return ufuncs.UFUNCS["conjugate"](self) if self.dtype.kind == "c" else self

    conj = conjugate
    """Another name for `conjugate`."""

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Reorder in place, so that position `kth` divides the lesser from the greater."""
        self[...] = np.partition(self, kth, operator.index(axis), *args, **kwargs)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """The slices along an axis for which `condition` is true."""
        return np.compress(condition, self, axis, out)

    def choose(self, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
        """At each position, the element of the choice that this array names there."""
        return np.choose(self, choices[0] if len(choices) == 1 else choices, out, mode)

    def put(self, indices: Any, values: Any, mode: Any = "raise") -> None:
        """Write `values` at these positions, counted in C order."""
        np.put(self, indices, values, mode)  # type: ignore[arg-type]

    def argpartition(self, kth: Any, *args: Any, **kwargs: Any) -> Any:
        """The positions that would partition the array at `kth`."""
        return np.argpartition(self, kth, *args, **kwargs)


class _Unsized(TypeError, AttributeError):
    """What `len` must raise, and what `hasattr` must see."""


class Scalar(Array):
    """A single number as a 0-d array that owns its value, and may be deferred on its device.

    Elements and full reductions are these under `KARRAY_SCALARS=array`, and otherwise NumPy's.
    """

    __slots__ = ()
    __module__ = "karray"

    def __getitem__(self, key: Any) -> Array:
        found = indexing.get(self, key)
        return found if isinstance(found, Ours) else wrap(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        # The standard's 0-d arrays can be written, and SciPy does that to its reductions.
        if not (key is ... or isinstance(key, Ours | bool | np.bool | _ndarray)):
            raise TypeError(f"a {self.dtype} scalar does not support item assignment")
        staged = values.mutable(self)
        staged[key] = value
        updated = values.from_view(values.view_of(staged), Scalar)
        self._np, self._view = updated._np, updated._view

    # Programs tell a number from a sequence by these two.
    __iter__ = None  # type: ignore[assignment]

    @property
    def __len__(self) -> int:  # type: ignore[override]
        raise _Unsized("len() of unsized object")

    def __hash__(self) -> int:
        value = values.host_of(self)
        # A NaN hashes by identity, and each download would be another object.
        return hash(value) if value == value else id(self) >> 4

    def __round__(self, ndigits: int | None = None) -> Any:
        rounded = round(values.host_of(self), ndigits)
        return rounded if ndigits is None else values.from_numpy(rounded, self.device)


numbers.Number.register(Scalar)

ndarray = Array
"""NumPy's name for `Array`. NumPy's own arrays count as its instances too."""

# What `isinstance` must ask for to tell our arrays and scalars from NumPy's arrays.
if TYPE_CHECKING:
    Ours = Array
else:
    Ours = core.Base

from karray.api import (  # noqa: E402
    dtypes,
    elementwise,
    exchange,
    flat,
    indexing,
    manipulation,
    memory,
    pickles,
    statistics,
    ufuncs,
    values,
)
