"""The methods and attributes of arrays that need functions from layers above the array class.

`methods.py` copies them into `Array` and `Scalar`, which is why `self` has those types.
"""

# mypy: disable-error-code="misc"

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from karray.api.base import pickles, values
from karray.api.base.arrays import Array, Ours, Scalar, wrap
from karray.api.indexing import subscripts
from karray.api.manipulation import reshaping
from karray.api.ndarray import attributes, exchange, flat_base, iteration, subclasses
from karray.api.ndarray.flat import flatiter
from karray.api.statistics import reductions
from karray.api.ufunc import dtypes, ufuncs
from karray.launch.device import CPU, Device, DeviceLike

_ndarray = np.ndarray


def _fill_flat(x: Array, value: Any) -> None:
    x.flat[...] = value


class OfArrays:
    _base_for = staticmethod(subclasses.base_for)
    _construct = staticmethod(attributes.construct)

    flat = property(flat_base.maker(flatiter, values.mutable), _fill_flat)
    """The elements in C order. Assigning to it repeats the values to fill them."""

    @property
    def mT(self: Array) -> Array:
        """A view with the last two axes exchanged."""
        return reshaping.matrix_transpose(self)

    def __contains__(self: Array, value: Any) -> bool:
        return bool(reductions.any(self == value))

    def __iter__(self: Array) -> Iterator[Array]:
        return iteration.iterate(self)

    def __reversed__(self: Array) -> Iterator[Array]:
        """Python's default would mistake a kernel's late `IndexError` for the end of the array."""
        return iteration.iterate(self, is_reversed=True)

    def __repr__(self: Array) -> str:
        text = repr(values.host_of(self))
        return text if self.device is CPU else f"{text.removesuffix(')')}, device='{self.device}')"

    def __reduce__(self: Array) -> tuple[Any, ...]:
        return pickles.reduced(self)

    def __array__(self: Array, dtype: Any = None, copy: bool | None = None) -> Any:
        return values.to_numpy(self, dtype, copy)

    def __dlpack__(
        self: Array,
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
    def __cuda_array_interface__(self: Array) -> dict[str, Any]:
        return exchange.describe(self, "__cuda_array_interface__")

    @property
    def __sycl_usm_array_interface__(self: Array) -> dict[str, Any]:
        return exchange.describe(self, "__sycl_usm_array_interface__")

    def to_device(self: Array, device: DeviceLike, /, *, stream: None = None) -> Array:
        """The array itself if it is on that device, and otherwise a copy there."""
        if stream is not None:
            raise ValueError("the stream argument of to_device is not supported")
        return values.moved(self, Device(device))

    def astype(
        self: Array,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        """The elements converted to `dtype`."""
        return dtypes.cast(self, dtype, order, casting, copy)

    def copy(self: Array, order: str | None = "C") -> Array:
        """An array of the same values that shares no memory with this one."""
        return dtypes.cast(self, self.dtype, "C" if order is None else order, "no", True)

    def flatten(self: Array, order: str = "C") -> Array:
        """A copy of the elements along one axis."""
        return reshaping.ravel(self, order).copy()

    def conjugate(self: Array) -> Array:
        """Each element with its imaginary part negated."""
        return ufuncs.UFUNCS["conjugate"](self) if self.dtype.kind == "c" else self

    conj = conjugate
    """Another name for `conjugate`."""

    def partition(self: Array, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        """Reorder in place, so that no element before index `kth` exceeds any from there on."""
        self[...] = np.partition(self, kth, operator.index(axis), *args, **kwargs)

    def compress(self: Array, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """The slices along an axis for which `condition` is true."""
        return np.compress(condition, self, axis, out)

    def choose(self: Array, *choices: Any, out: Any = None, mode: Any = "raise") -> Any:
        """At each position, the element of the choice whose index this array holds there."""
        return np.choose(self, choices[0] if len(choices) == 1 else choices, out, mode)

    def put(self: Array, indices: Any, values: Any, mode: Any = "raise") -> None:
        """Write `values` at these positions, counted in C order."""
        np.put(self, indices, values, mode)  # type: ignore[arg-type]

    def argpartition(self: Array, kth: Any, *args: Any, **kwargs: Any) -> Any:
        """The positions that would partition the array at `kth`."""
        return np.argpartition(self, kth, *args, **kwargs)


class OfScalars:
    def __getitem__(self: Scalar, key: Any) -> Array:
        found = subscripts.get(self, key)
        return found if isinstance(found, Ours) else wrap(found)

    def __setitem__(self: Scalar, key: Any, value: Any) -> None:
        # The standard's 0-d arrays can be written, and SciPy does that to its reductions.
        if not (key is ... or isinstance(key, Ours | bool | np.bool | _ndarray)):
            raise TypeError(f"a {self.dtype} scalar does not support item assignment")
        staged = values.mutable(self)
        staged[key] = value
        updated = values.from_view(values.view_of(staged), Scalar)
        self.host_array, self.graph_view = updated.host_array, updated.graph_view

    def __hash__(self: Scalar) -> int:
        value = values.host_of(self)
        # A NaN hashes by identity, and each download would be another object.
        return hash(value) if value == value else id(self) >> 4

    def __round__(self: Scalar, ndigits: int | None = None) -> Any:
        rounded = round(values.host_of(self), ndigits)
        return rounded if ndigits is None else values.from_numpy(rounded, self.device)
