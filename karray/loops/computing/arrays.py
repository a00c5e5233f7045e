"""Arrays in a compiled loop: views of memory, and expressions that are still to be computed."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from karray.lang import ir
from karray.lang.errors import KernelError
from karray.lang.ir.builder import current
from karray.lang.ir.trees import Node
from karray.lang.values import control, watch
from karray.lang.values.convert import cast
from karray.lang.values.symbol import Symbol
from karray.loops import blueprint
from karray.loops.computing.machine import (
    LARGE,
    Memory,
    Restart,
    counting,
    is_same,
    machine,
    natively,
)

Shape: TypeAlias = tuple[Any, ...]
Row: TypeAlias = Callable[[Any], Symbol]
"""A function that gives the element at an index along the last axis."""

SUPPORTED = "?bhilqBHILQfdFD"
MISMATCH = "shapes differ, or an extent of one is broadcast that is not always one"
_VECTOR_BYTES = 32


def checked(dtype: ir.DType) -> ir.DType:
    """The canonical object for a dtype. Raises `KernelError` if loops do not support it."""
    if dtype.char not in SUPPORTED or not dtype.isnative:
        raise KernelError(f"it computes in {dtype}")
    return np.dtype(np.dtype(dtype.str).char)


def dtype_of_number(kind: type) -> ir.DType:
    """As `checked`, but also refuses a type such as `longlong`, which would come back as int64."""
    dtype = np.dtype(kind)
    if checked(dtype).char != dtype.char:
        raise KernelError(f"it uses a {kind.__name__}")
    return checked(dtype)


def is_one(extent: Any) -> bool:
    """Whether an extent is known at compile time to be 1. Only such an extent is broadcast."""
    return type(extent) is int and extent == 1


class Array:
    dtype: ir.DType
    shape: Shape
    views: tuple["View", ...]
    """The views from whose strides NumPy would choose the layout of a result."""
    is_dense: bool
    """Whether a row can be read in whole vectors, with no exit and no call."""

    def row(self, outer: Shape) -> Row:
        """One row. `outer` has an index for each earlier axis, and may have extra leading ones."""
        raise NotImplementedError

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __bool__(self) -> NoReturn:
        raise KernelError("it takes the truth of an array")


class View(Node, Array):
    """An array in memory.

    Its dtype and its axes' letters are fixed at compile time, and its other fields may differ
    between paths.
    """

    def __init__(self, *branches: Any) -> None:
        super().__init__(*branches)
        self.dtype, letters, self.origin, self.is_whole, self.address, extents, strides = branches
        self.is_writable, self.axes = letters[0] == "w", letters[1:]
        self.shape = tuple(1 if a == "1" else n for a, n in zip(self.axes, extents, strict=True))
        size = self.dtype.itemsize
        self.strides = tuple(
            size if a == "u" else s for a, s in zip(self.axes, strides, strict=True)
        )
        self.views, self.is_dense = (self,), self.axes[-1:] != "s"

    def __repr__(self) -> str:
        return f"a {self.rank}-d array of {self.dtype} with the axes `{self.axes}`"

    def derive(self, address: Any, shape: Sequence[Any], strides: Sequence[Any]) -> "View":
        return view(self.dtype, self.is_writable, self.origin, 0, address, shape, strides)

    def words(self) -> list[Any]:
        return [self.address, *self.shape, *self.strides]

    def address_at(self, indices: Sequence[Any]) -> Any:
        """The address at some indices along the first axes."""
        terms = zip(indices, self.shape, self.strides, strict=False)
        return sum((i * stride for i, n, stride in terms if not is_one(n)), self.address)

    def row(self, outer: Shape) -> Row:
        start = self.address_at(outer[len(outer) - self.rank + 1 :])
        if is_one(self.shape[-1]):
            memory = Memory(start, self.dtype)
            return lambda _: memory.load()
        if self.axes[-1] == "u":
            return Memory(start, self.dtype).load
        return lambda j: Memory(start + j * self.strides[-1], self.dtype).load()


def view(
    dtype: ir.DType,
    is_writable: bool,
    origin: Any,
    is_whole: int,
    address: Any,
    shape: Sequence[Any],
    strides: Sequence[Any],
) -> View:
    if len(shape) > blueprint.MOST_AXES:
        raise KernelError(f"an array has more than {blueprint.MOST_AXES} axes")
    # A dense 1-D array is `u` even at length 1, so that one variable can hold any length.
    axes = [
        "1" if is_one(n) and (len(shape) > 1 or not is_same(s, dtype.itemsize))
        else "u" if is_same(s, dtype.itemsize) else "s"
        for n, s in zip(shape, strides, strict=True)
    ]  # fmt: skip
    letters = sys.intern("rw"[is_writable] + "".join(axes))
    return View(checked(dtype), letters, origin, is_whole, address, tuple(shape), tuple(strides))


class Lazy(Array):
    """An elementwise expression. It reads memory only when it is stored, named or reduced."""

    def __init__(
        self,
        dtype: ir.DType,
        shape: Shape,
        row: Callable[[Shape], Row],
        operands: Sequence[Any] = (),
        is_dense: bool = True,
    ) -> None:
        self.dtype, self.shape, self._row = checked(dtype), shape, row
        arrays = [x for x in operands if isinstance(x, Array)]
        self.views = tuple(each for x in arrays for each in x.views)
        self.is_dense = is_dense and all(x.is_dense for x in arrays)
        self.may_be_in_c_order = all(getattr(x, "may_be_in_c_order", True) for x in arrays)
        self._stores, self._location = machine().stores, current().location

    def row(self, outer: Shape) -> Row:
        if self._stores != machine().stores:
            # A called function has since written to an array, so this must be computed earlier.
            machine().lessons.eager.add(self._location)
            raise Restart
        return self._row(outer)


def deferred(lazy: Lazy) -> Array:
    return in_memory(lazy) if current().location in machine().lessons.eager else lazy


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        first, *others = [n for n in extents if not is_one(n)] or [1]
        for other in others:
            require_equal(first, other)
        result.append(next((n for n in others if type(n) is int), first))
    return tuple(result)


def require_equal(a: Any, b: Any) -> None:
    if not is_same(a, b):
        watch.notice(a != b, MISMATCH)


def mapped(
    function: Callable[..., Any], dtype: ir.DType, *operands: Any, is_dense: bool = True
) -> Lazy:
    """Apply `function` elementwise to arrays, which are broadcast, and to other values."""
    shape = broadcast(*(x.shape for x in operands if isinstance(x, Array)))

    def row(outer: Shape) -> Row:
        rows = [x.row(outer) if isinstance(x, Array) else None for x in operands]
        pairs = list(zip(rows, operands, strict=True))
        return lambda j: function(*[read(j) if read else x for read, x in pairs])

    return Lazy(dtype, shape, row, operands, is_dense)


def filled(value: Symbol, shape: Shape) -> Lazy:
    return Lazy(value.dtype, shape, lambda _: lambda _: value)


def as_dtype(x: Array, dtype: ir.DType) -> Array:
    return x if x.dtype == dtype else mapped(lambda each: cast(each, dtype), dtype, x)


def size_of(shape: Shape) -> Any:
    return functools.reduce(operator.mul, shape)


def small_size(shape: Shape) -> Any:
    """The size of an array that the loop will work on. If it is large, the code exits to Python."""
    size = 1
    for axis, extent in enumerate(shape):
        size = size * extent
        for number in (extent, size)[: 1 + bool(axis)]:
            watch.notice(number >= machine().small, LARGE)
    machine().charge(8 + (size >> 1))
    return size


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    strides = [itemsize]
    for extent in shape[:0:-1]:
        strides.insert(0, strides[0] * extent)
    return tuple(strides)


def allocate(dtype: ir.DType, shape: Shape) -> View:
    address = machine().allocate(small_size(shape) * dtype.itemsize, shape)
    return view(dtype, True, -address, 1, address, shape, dense_strides(shape, dtype.itemsize))


def each_row(shape: Shape, visit: Callable[[Shape], None], outer: Shape = ()) -> None:
    if len(outer) == len(shape) - 1:
        visit(outer)
    elif is_one(shape[len(outer)]):
        each_row(shape, visit, (*outer, 0))
    else:
        with counting(0, shape[len(outer)]) as index:
            each_row(shape, visit, (*outer, index))


def compute(x: Array, shape: Shape, address: Any) -> None:
    """Write the elements, broadcast to `shape`, densely at `address`, which they must not read."""
    strides, length = dense_strides(shape, x.dtype.itemsize), shape[-1]
    width = _VECTOR_BYTES // max(each.dtype.itemsize for each in (x, *x.views))
    has_vectors = x.is_dense and not (type(length) is int and length < width)

    def compute_row(outer: Shape) -> None:
        target = Memory(sum(map(operator.mul, outer, strides), address), x.dtype)
        element, whole = x.row(outer), length & -width if has_vectors else 0
        if has_vectors:
            # The tail is scalar, since a masked store would stall the next read of a short row.
            with control.SimdRange(whole, width).iteration() as (j, _):
                target.store(element(j), j)
        with counting(whole, length) as j:
            target.store(element(j), j)

    each_row(shape, compute_row)


def require_c_order(x: Array) -> None:
    """Exit unless NumPy would give the result C order, the only order that a loop creates.

    NumPy lays out a result in the same order as its operands.
    """
    reason = "it makes an array that NumPy would not lay out in C order"
    if not getattr(x, "may_be_in_c_order", True):
        raise KernelError(reason)
    for each in x.views:
        strides = [abs(s) for n, s in zip(each.shape, each.strides, strict=True) if not is_one(n)]
        for outer, inner in itertools.pairwise(strides):
            watch.notice(outer < inner, reason)


@natively
def copied(x: Array, keeps_order: bool = True) -> View:
    if keeps_order:
        require_c_order(x)
    result = allocate(x.dtype, x.shape)
    compute(x, x.shape, result.address)
    return result


def in_memory(x: Array) -> View:
    return x if isinstance(x, View) else copied(x)


def settled(value: Any) -> Any:
    """The value with its lazy arrays computed, so that it can outlive its statement."""
    if type(value) is tuple:
        return tuple(map(settled, value))
    if type(value) is Listed:
        value.branches = tuple(map(settled, value.branches))
    return in_memory(value) if type(value) is Lazy else value


class Listed(Node):
    """A list, which a compiled loop only reads."""

    has_name = True
    """Whether other references to the list may exist. Only a fresh list display has none."""

    @classmethod
    def displayed(cls, *items: Any) -> "Listed":
        made = cls(*items)
        made.has_name = False
        return made

    def __bool__(self) -> bool:
        return bool(self.branches)


def items_of(value: Any) -> tuple[Any, ...] | None:
    return value.branches if type(value) is Listed else value if type(value) is tuple else None
