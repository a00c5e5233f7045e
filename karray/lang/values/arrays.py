"""N-dimensional arrays as users' kernels see them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError, Location
from karray.lang.ir.builder import current
from karray.lang.values.convert import as_index, cast, holds
from karray.lang.values.memory import Pointer, scratch_pointer
from karray.lang.values.symbol import Symbol, constant, select, wrap
from karray.lang.values.varying import Varying

PRIVATE_BYTES = 65536
"""The most that one private array may take."""


class Subscript(NamedTuple):
    key: Symbol
    extent: Symbol
    stride: Any


class Access(NamedTuple):
    """An access to an array that starts at `origin`. If `pointer` is None, it is a table's."""

    pointer: Pointer | None
    origin: Any
    subscripts: tuple[Subscript, ...]
    location: Location | None
    within: int = 0
    """The index, within the element, of the first scalar that is accessed."""


class Checking(NamedTuple):
    """What `bounds.checks` needs to check a kernel's indices once it has been traced."""

    trusts_launch: bool
    """Whether the kernel may omit checks that hold only for launches which meet a premise."""
    accesses: dict[ir.Statement, Access]


def atomic(operation: str, pointer: Pointer, place: Any, *operands: Symbol) -> Symbol:
    result = ir.Value(operands[0].dtype)
    values = tuple(operand.parts[0] for operand in operands)
    current().append(ir.Atomic(result, operation, pointer.buffer, as_index(place).parts[0], values))
    return wrap(result)


class KernelArray:
    """An array in a kernel, indexed by integers.

    Fewer indices than axes give a view, and negative indices count from the end.
    """

    def __init__(
        self, pointer: Pointer, shape: Sequence[Any], strides: Sequence[Any], offset: Any = 0
    ) -> None:
        self._pointer = pointer
        self._strides = tuple(strides)
        self._origin = self._offset = offset
        self._subscripts: tuple[Subscript, ...] = ()
        self.shape = tuple(shape)
        self.dtype = pointer.dtype

    @classmethod
    def dense(cls, pointer: Pointer, shape: Sequence[Any]) -> "KernelArray":
        return cls(pointer, shape, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def __len__(self) -> Any:
        if not self.shape:
            raise KernelError("len() of an array with no axes")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self.ndim}-d array of {self.dtype}>"

    def __iter__(self) -> NoReturn:
        raise KernelError("a kernel cannot iterate over an array; use `for i in range(len(x))`")

    def __getitem__(self, key: Any) -> Any:
        part = self._select(key)
        return part if part.shape else part._access(Pointer.__getitem__)

    def __setitem__(self, key: Any, value: Any) -> None:
        element = self._element(key)
        for within, action in self._pointer.assignments(value):
            element._access(action, within)

    def access(self, key: Any, action: Callable[[Pointer, Any], Any]) -> Any:
        """Call `action(pointer, place)` on one element, with a bounds check if checking is on."""
        return self._element(key)._access(action)

    def _element(self, key: Any) -> "KernelArray":
        part = self._select(key)
        if part.shape:
            raise KernelError(
                f"this array has {self.ndim} axes, and a kernel writes one element at a time; "
                "give an index for each axis"
            )
        return part

    def _select(self, key: Any) -> "KernelArray":
        indices = key if isinstance(key, tuple) else (key,)
        if len(indices) > self.ndim:
            raise KernelError(
                f"{len(indices)} indices are too many for an array of {self.ndim} axes"
            )
        offset, subscripts = self._offset, self._subscripts
        for index, extent, stride in zip(indices, self.shape, self._strides, strict=False):
            offset = offset + _from_start(index, extent) * stride
            subscripts += (Subscript(_as_symbol(index), as_index(extent), stride),)
        rest = slice(len(indices), None)
        part = KernelArray(self._pointer, self.shape[rest], self._strides[rest], offset)
        part._origin, part._subscripts = self._origin, subscripts
        return part

    def _access(self, action: Callable[[Pointer, Any], Any], within: int = 0) -> Any:
        builder = current()
        if builder.checking is None:
            return action(self._pointer, self._offset)
        access = Access(self._pointer, self._origin, self._subscripts, builder.location, within)
        block: ir.Block = []
        with builder.inside(block):
            result = action(self._pointer, self._offset)
        for statement in block:
            builder.append(statement)
        for statement in ir.walk(block):
            if isinstance(statement, ir.Load | ir.Store | ir.Atomic):
                builder.checking.accesses[statement] = access
        return result


def check_table_index(index: Symbol, length: int) -> None:
    """Check an index into a constant table. It has no load, so a dummy prefetch marks the place."""
    builder = current()
    if builder.checking is not None:
        subscript = Subscript(
            as_index(index) if index.dtype.kind == "b" else index, as_index(length), 0
        )
        hint = ir.Prefetch(ir.Buffer(ir.UINT8, "private"), index.parts[0])
        builder.append(hint)
        builder.checking.accesses[hint] = Access(None, 0, (subscript,), builder.location)


def _as_symbol(index: Any) -> Symbol:
    if isinstance(index, Symbol):
        return cast(index, index.dtype)
    narrow = current().index_dtype
    fits = type(index) is Varying or holds(narrow, int(index))
    return constant(index, narrow if fits else ir.INT64)


def _from_start(index: Any, extent: Any) -> Any:
    if isinstance(index, int | np.integer) and not isinstance(index, bool):
        if isinstance(extent, int) and not -extent <= index < extent:
            raise KernelError(f"index {index} is out of bounds for an axis of size {extent}")
        if not isinstance(index, Varying):
            if not holds(ir.INT64, int(index)):
                raise KernelError(f"index {index} is out of bounds for any axis")
            if holds(current().index_dtype, int(index)):
                return int(index) + extent if index < 0 else int(index)
        index = _as_symbol(index)
    if isinstance(index, str):
        raise KernelError(
            f"read a field of an element, as in x[i][{index!r}], and write a whole element as a "
            f"tuple; or pass x[{index!r}] to the kernel"
        )
    if not isinstance(index, Symbol) or index.dtype.kind not in "iu":
        raise KernelError(
            f"a kernel indexes an array with integers, not {index!r}; "
            "use int() for a float, `//` to divide, and a loop instead of a slice"
        )
    place = as_index(index)
    if index.dtype.kind == "u" or current().is_non_negative(index.parts[0]):
        return place
    return select(place < 0, place + extent, place)


def _scratch(space: ir.Space, shape: Any, dtype: Any) -> KernelArray:
    extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    dtype, length = np.dtype(dtype), math.prod(extents)
    if min(extents, default=1) < 1:
        raise KernelError(f"every extent of a {space} array must be at least 1, not {extents}")
    if space == "private" and length * dtype.itemsize > PRIVATE_BYTES:
        raise KernelError(
            f"a private array may take {PRIVATE_BYTES} bytes, not {length * dtype.itemsize}; "
            "pass an array with a row for each item"
        )
    pointer = scratch_pointer(space, length, dtype)
    return KernelArray.dense(pointer, extents)


def local_array(shape: Any, dtype: Any) -> KernelArray:
    """Make an uninitialised array in local memory, which the whole workgroup shares.

    Parameters
    ----------
    shape : int or tuple of int
        It must be known while the kernel is compiled.
    dtype : dtype
        The type of the elements.

    Examples
    --------
    >>> @ka.kernel
    ... def reverse(x):
    ...     (i,) = lang.index()
    ...     tile = lang.local_array(4, x.dtype)
    ...     tile[i] = x[i]
    ...     lang.barrier()
    ...     x[i] = tile[3 - i]
    >>> x = ka.array([1, 2, 3, 4])
    >>> reverse[lang.Config(4, workgroup=4)](x)
    >>> x
    array([4, 3, 2, 1])
    """
    return _scratch("local", shape, dtype)


def private_array(shape: Any, dtype: Any) -> KernelArray:
    """Make an uninitialised array of up to 64 KiB, which only this work-item sees.

    Parameters
    ----------
    shape : int or tuple of int
        It must be known while the kernel is compiled.
    dtype : dtype
        The type of the elements.

    Examples
    --------
    >>> @ka.kernel
    ... def swap_pairs(x):
    ...     (i,) = lang.index()
    ...     pair = lang.private_array(2, x.dtype)
    ...     pair[0], pair[1] = x[2 * i], x[2 * i + 1]
    ...     x[2 * i], x[2 * i + 1] = pair[1], pair[0]
    >>> x = ka.array([1, 2, 3, 4])
    >>> swap_pairs[2](x)
    >>> x
    array([2, 1, 4, 3])
    """
    return _scratch("private", shape, dtype)
