"""The array and scalar classes. Their base class has the operators, and `api.ndarray` the rest."""

import importlib
import numbers
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from karray import native
from karray.api.base import handles
from karray.api.base.array_type import ArrayType
from karray.api.base.handles import NUMBERS as NUMBERS
from karray.api.base.handles import PYTHON_NUMBERS as PYTHON_NUMBERS
from karray.api.base.handles import answer as answer
from karray.api.base.handles import wrap as wrap
from karray.dispatch.graph.storage import View
from karray.launch.device import CPU, Device
from karray.settings import settings

if TYPE_CHECKING:
    from karray.api.base.stub_methods import Base
else:
    from karray.api.base.core import Base

__all__ = ["Array", "Scalar", "ndarray"]

_ndarray = np.ndarray
DTYPES = frozenset(map(np.dtype, NUMBERS - PYTHON_NUMBERS))
_API_VERSIONS = (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class Array(Base, metaclass=ArrayType):
    """An N-dimensional array that behaves as NumPy's does, and lives on a device.

    Make one as in NumPy, with functions such as `array`, `asarray` and `zeros`. It has the
    attributes and methods of `numpy.ndarray`, and `karray.ndarray` is another name for this class.
    As in the array API standard, `x.device` tells where it lives and `x.to_device(device)` gives it
    on another device.

    Examples
    --------
    >>> x = ka.arange(6).reshape(2, 3)
    >>> type(x), x.device
    (<class 'karray.Array'>, Device('cpu'))
    >>> x.to_device("cpu@nvidia").device
    Device('cpu@nvidia')
    """

    __slots__ = ()
    __module__ = "karray"
    __array_priority__ = 0.0

    host_array: Any
    """The values as NumPy sees them, once they are known to be in the CPU's memory."""
    graph_view: View | None
    """The array's view in the graph. For an array that NumPy computed, it is made when needed."""
    view_base: "Array | None"
    """The array that this one is a view of. If there is a storage, that array has it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Scalar:
            raise TypeError("make a scalar by indexing or reducing an array")
        if cls is Array:
            return cls._construct(*args, **kwargs)
        return _ndarray.__new__(cls, *args, **kwargs)  # type: ignore[type-var]

    __class_getitem__: Any = classmethod(GenericAlias)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`numpy.ndarray` if the array can be exported, so that `isinstance` accepts it."""
        return _ndarray if can_export(self) else type(self)

    @property
    def device(self) -> Device:
        """Where the array lives and its kernels run."""
        return CPU if self.graph_view is None else self.graph_view.storage.device

    __hash__: Any = None

    def __copy__(self) -> "Array":
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> "Array":
        return self.copy("K")

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in _API_VERSIONS:
            raise ValueError(f"version {api_version!r} of the array API standard is not supported")
        return importlib.import_module("karray" if settings.array_scalars else "karray.array_api")


def can_export(x: Array) -> bool:
    """Whether NumPy can be given a view in which each side sees the other's writes."""
    return type(x) is Array and (settings.shadows or x.device is CPU)


class _Unsized(TypeError, AttributeError):
    """`len` must raise a `TypeError`, while `hasattr(x, "__len__")` needs an `AttributeError`."""


class Scalar(Array):
    """A single number, held as a 0-d array that stays on its device and may be pending.

    Under `KARRAY_SCALARS=array`, indexing one element or reducing a whole array gives a `Scalar`.
    By default they give NumPy's own scalars. A `Scalar` owns its value, so it is never a view. It
    is a `numbers.Number`, but not a `float` or a `numpy.generic`.

    Examples
    --------
    The array API namespace gives these under either setting:

    >>> x = ka.arange(4)
    >>> total = x.__array_namespace__().sum(x)
    >>> type(total), total.item()
    (<class 'karray.Scalar'>, 6)
    """

    __slots__ = ()
    __module__ = "karray"

    # Programs tell a number from a sequence by `__iter__` and `__len__`.
    __iter__ = None  # type: ignore[assignment]

    @property
    def __len__(self) -> int:  # type: ignore[override]
        raise _Unsized("len() of unsized object")


numbers.Number.register(Scalar)
handles.register(Array, Scalar)
native.recycle_instances(Array, Scalar)
native.export_buffers(Array)
native.export_buffers(Scalar)

ndarray = Array
"""NumPy's name for `Array`. NumPy's own arrays count as its instances too."""

# Use `isinstance(x, Ours)` to tell karray's arrays and scalars from NumPy's arrays.
if TYPE_CHECKING:
    Ours = Array
else:
    Ours = Base
