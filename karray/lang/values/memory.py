"""Memory as a kernel sees it: global arrays, and scratch arrays of any aggregate."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.ir.builder import current
from karray.lang.ir.trees import map_branches
from karray.lang.values.convert import cast, from_stored, stored_dtypes, to_stored
from karray.lang.values.records import Record, field_bytes
from karray.lang.values.symbol import Symbol, common_dtype, wrap


class Pointer:
    """Elements of one dtype at consecutive indices."""

    def __init__(
        self, dtype: ir.DType, space: ir.Space, length: int = 0, *, writable: bool = True
    ) -> None:
        stored = stored_dtypes(dtype)
        self.dtype = dtype
        self._parts = len(stored)
        self.buffer = ir.Buffer(stored[0], space, length * self._parts, writable)

    def __getitem__(self, index: Any) -> Symbol:
        return self.load(index, 1)[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.store(index, [value])

    def load(self, index: Any, count: int, aligned: bool = True) -> list[Symbol]:
        """Read `count` elements in one access. An `aligned` index is a multiple of `count`."""
        parts = self._parts
        values = tuple(ir.Value(self.buffer.dtype) for _ in range(count * parts))
        aligned = aligned and self._is_aligned(count)
        current().append(ir.Load(values, self.buffer, self.scaled(index), aligned))
        return [from_stored(values[i * parts : (i + 1) * parts], self.dtype) for i in range(count)]

    def store(self, index: Any, values: Sequence[Any], streaming: Symbol | None = None) -> None:
        """Write elements in one access. `index` must be a multiple of their number."""
        if not self.buffer.writable:
            raise KernelError("assignment destination is read-only")
        parts = tuple(part for value in values for part in to_stored(cast(value, self.dtype)))
        hint = None if streaming is None else streaming.parts[0]
        current().append(
            ir.Store(self.buffer, self.scaled(index), parts, self._is_aligned(len(values)), hint)
        )

    def assignments(self, value: Any) -> Iterator[tuple[int, Callable[["Pointer", Any], None]]]:
        """The accesses that write one element, each with the index of its first scalar.

        They skip the element's padding, which may hold fields that a view leaves out.
        """
        if self.dtype.names is None or 0 not in field_bytes(self.dtype):
            yield 0, lambda pointer, index: pointer.store(index, [value])
            return
        used = np.frombuffer(field_bytes(self.dtype), f"u{self.buffer.dtype.itemsize}")
        for number, part in enumerate(map(wrap, to_stored(cast(value, self.dtype)))):
            if used[number]:
                yield (
                    number,
                    functools.partial(Pointer._merge, number=number, part=part, kept=~used[number]),
                )

    def _merge(self, index: Any, *, number: int, part: Symbol, kept: Any) -> None:
        """Write one scalar of an element, except for the bits that are `kept`."""
        units = Pointer(self.buffer.dtype, self.buffer.space)
        units.buffer, place = self.buffer, wrap(self.scaled(index)) + number
        units[place] = part | (units[place] & kept) if kept else part

    def prefetch(self, index: Any) -> None:
        current().append(ir.Prefetch(self.buffer, self.scaled(index)))

    def _is_aligned(self, count: int) -> bool:
        """Whether an access is aligned to its whole size, as a complex number in a buffer is."""
        if self.dtype.names is not None:
            return False
        return count > 1 or (self._parts > 1 and self.buffer.space == "global")

    def scaled(self, index: Any) -> ir.Value:
        """The index of an element's first scalar in the buffer."""
        return (cast(index, current().index_dtype) * self._parts).parts[0]


class Records:
    """An array of aggregates, kept as one array for each scalar or structure in them."""

    def __init__(self, pointers: Any) -> None:
        self._pointers = pointers

    def __getitem__(self, index: Any) -> Any:
        return _map_elements(lambda pointer: pointer[index], self._pointers)

    def __setitem__(self, index: Any, record: Any) -> None:
        _map_elements(lambda pointer, value: pointer.store(index, [value]), self._pointers, record)


def _map_elements(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Like `map_leaves`, but a structure in the first tree counts as one element."""
    if isinstance(tree, Record) or not isinstance(tree, tuple | list):
        return function(tree, *others)
    return map_branches(lambda *branches: _map_elements(function, *branches), tree, *others)


def scratch_pointer(space: ir.Space, length: int, dtype: ir.DType) -> Pointer:
    """Uninitialised elements in local or private memory, which the kernel then declares."""
    pointer = Pointer(dtype, space, length)
    current().kernel.scratch.append(pointer.buffer)
    return pointer


def _scratch(space: ir.Space, length: int, like: Any) -> Records:
    def pointer_for(element: Any) -> Pointer:
        structured = isinstance(element, Record | np.void)
        dtype = element.dtype if structured else common_dtype(element)
        return scratch_pointer(space, length, dtype)

    return Records(_map_elements(pointer_for, like))


def private_array(length: int, like: Any) -> Records:
    """An uninitialised array for this work-item, of values with the types of `like`."""
    return _scratch("private", length, like)


def local_array(length: int, like: Any) -> Records:
    """An uninitialised array shared by the workgroup, of values with the types of `like`."""
    return _scratch("local", length, like)


def barrier() -> None:
    """Wait until every item of the workgroup is here and its local writes are visible."""
    current().append(ir.Barrier())


def global_barrier() -> None:
    """Like `barrier`, but the workgroup's writes to global memory become visible to it too."""
    current().append(ir.Barrier(global_memory=True))
