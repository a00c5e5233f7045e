"""Python versions of the steps that need C to be fast: raw memory, NumPy's structs, native calls.

In a compiled package, `native.pyx` replaces this module. The docstrings here describe both. Some
functions are only optimisations, and do nothing in this version. Every other compiled module has a
single source, which also runs uncompiled.
"""

import contextvars
import ctypes
import functools
import inspect
import math
import operator
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import (
    MethodType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from karray import system
from karray.uninterrupted import issue

IS_COMPILED = False

_ndarray = np.ndarray
_PLAIN_CODES = "?bhilqBHILQefdFD"
_MOST_LENT = 64
_IS_FREE_THREADED = "free-threading" in sys.version
_pointer_at = ctypes.c_size_t.from_address
_POINTER, _COUNT = ctypes.c_void_p, ctypes.c_int64
_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _COUNT, _COUNT)
_Share = ctypes.CFUNCTYPE(None, _POINTER, _POINTER, ctypes.c_char_p, _COUNT, _COUNT, _COUNT)

bound = MethodType
identity = id
weak = weakref.ref
referent = operator.call
context_value = contextvars.ContextVar.get
Lock = threading.RLock


def forget_waiters(lock: Any) -> None:
    """Clear a lock's waiters in a forked child, where those threads no longer exist."""


def forget_keys() -> None:
    """Drop the last few hundred keys, which the C version keeps so as to reuse their hashes."""


class Key(list[int]):
    """Builds a cache key from integers that are added one at a time."""

    add, at = list.append, list.__getitem__

    def frozen(self) -> Hashable:
        return tuple(self)


class InnerLoops:
    """Calls the inner loops of a ufunc that has one result, in half the time that NumPy takes.

    A method returns None, having changed nothing, if NumPy must make the call. That is so after a
    floating-point error, for operands that need broadcasting or most casts, and always without C.
    """

    def __init__(self, ufunc: Any) -> None:
        pass

    def apply(self, x: Any, y: Any, out: Any) -> Any:
        """`ufunc(x, y, out)`. A ufunc of one operand ignores `y`, and `out` may be None."""
        return None

    def reduce(self, array: Any, from_zero: bool) -> Any:
        """`ufunc.reduce(array, None, array.dtype)`, from 0 or else from the first element."""
        return None

    def multiply(self, x: Any, y: Any) -> Any:
        """`x @ y` for small float64 matrices and vectors. The ufunc must be `matmul`."""
        return None


class IdentityMap:
    """Maps objects to values by identity. It does not keep those objects alive."""

    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def get(self, key: Any) -> Any:
        return self._values.get(id(key))

    def put(self, key: Any, value: Any) -> None:
        self._values[id(key)] = value

    def values(self) -> list[Any]:
        return list(self._values.values())

    def identities(self) -> list[int]:
        return list(self._values)

    def clear(self) -> None:
        self._values.clear()


new_identity_map = IdentityMap


class Arguments:
    """A call's arguments: `count` positional ones, then those with `names`, `total` in all.

    In C they stay where the caller put them, so that passing them on needs no tuple or dict.
    Whoever lends replacements notes the size of the `largest` array, and those that are `pending`.
    """

    __slots__ = ("_given", "_lent", "count", "largest", "names", "pending", "total")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._given, self.names = (*args, *kwargs.values()), tuple(kwargs)
        self.count, self.total = len(args), len(self._given)
        self._lent: list[Any] = []
        self.largest: float = 0
        self.pending: list[Any] | None = None

    def at(self, position: int) -> Any:
        return self._given[position]

    def option(self, name: str, default: Any) -> Any:
        """The argument that was given by this name."""
        return self._given[self.count + self.names.index(name)] if name in self.names else default

    def positional(self) -> tuple[Any, ...]:
        return self._given[: self.count]

    def named(self) -> dict[str, Any] | None:
        return self._by_name(self._given) if self.names else None

    def passed_to(self, function: Any) -> Any:
        return function(*self._given[: self.count], **self._by_name(self._given))

    def lend(self, item: Any) -> bool:
        """Add the replacement that `lent_to` passes for the next argument. False if full."""
        self._lent.append(item)
        return len(self._lent) <= _MOST_LENT

    def take_back(self) -> None:
        self._lent.clear()
        self.largest, self.pending = 0, None

    def lent_to(self, function: Any) -> Any:
        return function(*self._lent[: self.count], **self._by_name(self._lent))

    def _by_name(self, items: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names, items[self.count :], strict=True)) if self.names else {}


class Forwarder:
    """A callable whose subclass defines `called`.

    A sole argument of type `kept_type` is returned as it is.

    The C version has a shortcut. If all arguments after the first `leading` ones are numbers, and
    `forwards` agrees, the call goes straight to `direct`. An array result then passes through
    `received`. `forwards` is told the number of positional arguments, whether there are others, and
    the greatest `int` among them.
    """

    __slots__ = ("direct", "kept_type", "leading")

    direct: Any
    kept_type: Any
    leading: int

    def called(self, args: Arguments) -> Any:
        raise NotImplementedError

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and type(args[0]) is getattr(self, "kept_type", None):
            return args[0]
        return self.called(Arguments(args, kwargs))


def forward_calls(kind: type, binds: bool = False) -> None:
    """Enable vectorcall for a `Forwarder` class, and calls as a method too if it `binds`."""


def call_with(function: Any, first: Any, options: tuple[Any, ...], names: tuple[str, ...]) -> Any:
    """Call a function on `first` and then the options, of which the last have `names`."""
    count = len(options) - len(names)
    return function(first, *options[:count], **dict(zip(names, options[count:], strict=True)))


def replaced(items: tuple[Any, ...], position: int, item: Any, is_fresh: bool) -> tuple[Any, ...]:
    """The tuple with one item replaced. If it `is_fresh` from here, it may change in place."""
    return (*items[:position], item, *items[position + 1 :])


def is_temporary(x: Any) -> bool:
    """Whether only the expression being evaluated holds an object. May wrongly return True."""
    return True


def references_to(x: Any) -> int:
    """An object's reference count plus a constant, or -1 if this thread cannot rely on it.

    Without a GIL, the thread that made an object keeps a count of its own, and any other thread
    adds up two numbers that it reads at different times. The object's first word names its maker,
    or is 0 once the counts have been merged.
    """
    if _IS_FREE_THREADED:
        made_here = object()
        if _pointer_at(id(x)).value not in (0, _pointer_at(id(made_here)).value):
            return -1
    return sys.getrefcount(x)


class _Listing:
    __slots__ = ("__weakref__", "reference")

    reference: Any


def listed_while_alive(items: list[Any]) -> Any:
    """Add an entry to a list, and return a token. The entry is removed when the token is freed."""
    # Without a GIL, comparing weak references would let other threads change the list in `remove`.
    token, entry = _Listing(), _Listing()
    # Unlike `__del__`, a native callback cannot be cut short, or swallow Ctrl-C.
    entry.reference = weakref.ref(token, MethodType(next, map(items.remove, (entry,))))
    items.append(entry)
    return token


def has_same_items(items: Any, others: list[Any]) -> bool:
    """Whether a list is an unchanged copy of another. The C version compares items by identity."""
    return bool(items == others)


def rank_of(x: Any) -> int:
    """The number of axes of a NumPy array, or 0 for anything else."""
    return x.ndim if type(x) is _ndarray else 0


def size_of(x: Any) -> float:
    """The number of elements of a NumPy array, or 1 for anything else."""
    return x.size if type(x) is _ndarray else 1


def count_of(x: Any) -> Any:
    return x.size


def dtype_of(x: Any) -> Any:
    return x.dtype


def has_unit_axis(array: Any) -> bool:
    return 1 in array.shape


def flags_of(x: Any) -> int:
    """The `flags.num` of a NumPy array, or 0 for anything else."""
    return x.flags.num if type(x) is _ndarray else 0


def itemsize_of(array: Any) -> int:
    itemsize: int = array.itemsize
    return itemsize


def shape_of(x: Any) -> Any:
    return x.shape


def number_type(x: Any) -> Any:
    """The type of a number, or of the elements of NumPy's array."""
    return x.dtype.type if type(x) is _ndarray else type(x)


def extent_of(array: Any, axis: int) -> int:
    extent: int = array.shape[axis]
    return extent


def has_plain_dtype(array: Any) -> bool:
    """Whether this is a NumPy array of numbers that kernels support, in native byte order."""
    return type(array) is _ndarray and array.dtype.char in _PLAIN_CODES and array.dtype.isnative


def base_of(array: Any) -> Any:
    """The `base` of a NumPy array, or None for anything else."""
    return array.base if type(array) is _ndarray else None


def is_writable(x: Any) -> bool:
    return type(x) is _ndarray and x.flags.writeable


def is_c_contiguous(x: Any) -> bool:
    """Whether this is a C-contiguous NumPy array."""
    return type(x) is _ndarray and x.flags.c_contiguous


def usual_dtype(given: Any) -> Any:
    """`numpy.dtype(given)` if that is of numbers and C recognises its spelling, else None."""
    return None


def array_of_numbers(items: Any, dtype: Any = None) -> Any:
    """`numpy.array(items, dtype)` for lists of a few numbers or tiny arrays, if C is quicker.

    Otherwise it is None. The arrays may be karray's.
    """
    return None


def filled(shape: Any, dtype: Any, value: Any, limit: float) -> Any:
    """An array of under `limit` elements if C is quicker, else None.

    Each is `value`, or is unset if that is None. False stands for a zero of any dtype.
    """
    return None


def integers(start: Any, stop: Any, limit: float) -> Any:
    """Like `filled`, for `numpy.arange(start, stop)`."""
    return None


def converted(array: Any, dtype: Any) -> Any:
    """A copy of a C-contiguous array, as `dtype` unless that is None.

    It is None instead if NumPy would warn, or would be as quick.
    """
    return None


def has_no_nan_or_minus_zero(line: Any) -> bool:
    """`line` must be a float64 array with one axis."""
    return not (np.isnan(line) | ((line == 0) & np.signbit(line))).any()


def is_element(array: Any, key: Any) -> bool:
    """Whether C can see at once that a key selects one number of an array."""
    return False


def ascends_strictly(line: Any, order: Any) -> bool:
    """Whether `line[order]` has no ties. `line` must be of float64, and `order` its `argsort`."""
    ordered = line[order]
    return bool((ordered[:-1] < ordered[1:]).all())


def stored_element(array: Any, key: Any, value: Any) -> bool:
    """Do `array[key] = value` if that stores one number, and C can with no error or warning."""
    return False


def item_of(array: Any, key: Any) -> Any:
    return array.item(key)


def elements_at(array: Any, indices: Any, is_key: bool = False) -> Any:
    """`array.take(indices)` if they are a few valid indices and C is quicker, else None.

    With `is_key` it is `array[indices]` of an array with one axis, so bools are a mask.
    """
    return None


def stored_at(array: Any, indices: Any, value: Any, is_key: bool = False) -> bool:
    """Like `stored_element`, for `array.put(indices, value)` with a few indices and one number."""
    return False


def part_of(array: Any, key: Any) -> Any:
    """`array[key]` if the key is a basic one and C is quicker, else None."""
    return None


def store(array: Any, key: Any, source: Any) -> None:
    array[key] = source


def reshaped(array: Any, lengths: Any) -> Any:
    return array.reshape(lengths)


def transposed(array: Any) -> Any:
    return array.T


def flattened(array: Any) -> Any:
    return array.ravel()


def main_diagonal(array: Any) -> Any:
    return array.diagonal()


def real_part(array: Any) -> Any:
    return array.real


def retyped(array: Any, dtype: Any) -> Any:
    return array.view(np.dtype(dtype))


def sorted_position(array: Any, value: Any) -> Any:
    return array.searchsorted(value)


def flat_position(array: Any, key: Any) -> int:
    """A flat index made non-negative, or -1 if the key is not an integer within the array."""
    is_within = type(key) in (int, np.int64) and -array.size <= key < array.size
    return int(key % array.size) if is_within else -1


def flat_item(array: Any, position: int) -> Any:
    """The element at a non-negative flat index in C order."""
    return array.flat[position]


def set_flat_item(array: Any, position: int, value: Any) -> None:
    array.flat[position] = value


def share_of_changes(mask: Any, step: int) -> float:
    """The fraction of flags that differ from the one before, sampled every `step` in C order."""
    changes = mask.flat[:-1:step] != mask.flat[1::step]
    return float(np.count_nonzero(changes) / max(changes.size, 1))


def share_of_true(mask: Any, step: int) -> float:
    """The fraction of flags that are true, sampled every `step` in C order."""
    flags = mask.flat[::step]
    return float(np.count_nonzero(flags) / max(flags.size, 1))


def joint_size(a: Any, b: Any) -> float:
    """`broadcast_size` for two operands."""
    if type(a) is not _ndarray:
        return size_of(b)
    return a.size if type(b) is not _ndarray or a.shape == b.shape else broadcast_size([a, b])


def broadcast_size(operands: list[Any]) -> float:
    """The size of the operands' broadcast shape. It does not check that they do broadcast."""
    extents: dict[int, int] = {}
    for x in operands:
        for axis, extent in enumerate(x.shape[::-1] if type(x) is _ndarray else ()):
            if extent != 1:
                extents.setdefault(axis, extent)
    return math.prod(extents.values())


def address_of(array: Any) -> int:
    """The data pointer, read from the array's C struct. `ctypes.data` takes ten times as long."""
    return _pointer_at(id(array) + object.__basicsize__).value


def layout_key(array: Any) -> Hashable:
    """A cache key for an array's dtype, shape, strides and flags, valid while the dtype lives."""
    return id(array.dtype), array.shape, array.strides, array.flags.num


def subscript_key(form: int, key: Any) -> Hashable:
    """A cache key for a subscript of views of this form, or None unless its numbers are `int`s.

    It may also be None for a very long subscript, or a very large number.
    """
    words: list[Any] = [form]
    for entry in key if type(key) is tuple else (key,):
        indices = (entry.start, entry.stop, entry.step) if type(entry) is slice else (entry,)
        if entry is not ... and any(x is not None and type(x) is not int for x in indices):
            return None
        words.append(indices)
    return tuple(words)


def has_fields(dtype: Any) -> bool:
    return dtype.names is not None


def new_bytes(count: int) -> Any:
    """An object that owns `count` bytes of memory, whose address `address_of` gives."""
    return np.empty(count, np.uint8)


def array_at(
    owner: Any, address: int, dtype: Any, shape: Sequence[int], steps: Sequence[int], writable: bool
) -> Any:
    """NumPy's array over memory that `owner` keeps alive. The `steps` count elements."""
    described = {
        "version": 3,
        "data": (address, not writable),
        "typestr": dtype.str,
        # This is the default, but without it NumPy 2.1.0 crashes on a void type.
        "descr": [("", dtype.str)],
        "shape": shape,
        "strides": tuple([step * dtype.itemsize for step in steps]),
    }
    array = np.asarray(SimpleNamespace(owner=owner, __array_interface__=described))
    if array.dtype is not dtype:
        array = array.view(dtype)
    return array


def number_at(address: int, dtype: Any) -> Any:
    """NumPy's scalar with the value of an element in memory."""
    return np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0]


def copy_runs(to: int, source: int, count: int, nbytes: int, step: int) -> None:
    """Copy `count` runs of `nbytes`, `step` apart at both addresses. They must not overlap."""
    runs = np.dtype(np.uint8), (count, nbytes), (step, 1)
    array_at(None, to, *runs, True)[...] = array_at(None, source, *runs, False)


def number_as(kind: Any, value: Any) -> Any:
    """A Python number as one of NumPy's scalar types."""
    return kind(value)


def quickest_form(x: Any, other: Any) -> Any:
    """An operand that NumPy treats like `x` when paired with `other`, but may convert faster."""
    return x


def new_block(template: bytes) -> Any:
    """A writable copy of a kernel's block of arguments, which is made of 8-byte words."""
    return bytearray(template)


def put_address(block: Any, word: int, address: int) -> None:
    struct.pack_into("P", block, 8 * word, address)


def put_number(block: Any, word: int, code: str, value: Any) -> None:
    """Write a number into a word of the block. `code` is a format character of `struct`."""
    struct.pack_into(code, block, 8 * word, value)


def run_kernel(kernel: int, block: Any, groups: int, is_brief: bool, then: Any) -> None:
    """Run all of a kernel's workgroups, then the change `then`, as `uninterrupted.issue` does.

    Only a brief kernel may keep the GIL.
    """
    issue(_Kernel(kernel), (bytes(block), 0, groups), then)


def share_kernel(
    share: int, pool: int, kernel: int, block: Any, groups: int, size: int, count: int, then: Any
) -> None:
    """Like `run_kernel`, through a pool's `share`, in batches of `size` on `count` threads."""
    issue(_Share(share), (pool, kernel, bytes(block), groups, size, count), then)


def run_signal_handlers() -> None:
    """Run pending signal handlers. Python does so between bytecodes, but compiled code has none."""


def unlocked(lock: Any, function: Callable[[], object]) -> None:
    """Call a function with one level of a lock released.

    This version keeps the lock, since Ctrl-C could come between the call and taking it again.
    """
    function()


class DeviceFields:
    """The fields of a device that every statement reads."""

    __slots__ = ("engine", "lock")

    engine: Any
    lock: Any


class Handle:
    """The fields of an array, which `api.base.handles` looks after."""

    __slots__ = ("__weakref__", "graph_view", "host_array", "view_base")

    host_array: Any
    graph_view: Any
    view_base: Any


def new_handle(kind: Any, host_array: Any, graph_view: Any, view_base: Any) -> Any:
    """A new instance of a recycled `Handle` subclass, made without calling its `__new__`."""
    made = object.__new__(kind)
    made.host_array, made.graph_view, made.view_base = host_array, graph_view, view_base
    return made


def handle_of_view(x: Handle, view: Any) -> Any:
    """The handle for `view`, which is the `host_array` of `x` or NumPy's view of that."""
    root = x if x.view_base is None else x.view_base
    return x if view is x.host_array else new_handle(type(x), view, None, root)


def host_array_of(x: Any) -> Any:
    """The `host_array` of a handle, or None for anything else."""
    return x.host_array if isinstance(x, Handle) else None


_offering = threading.RLock()
system.reset_after_fork(_offering)


def offer_host_array(x: Handle, array: Any) -> None:
    """Set a handle's `host_array`, unless another thread or a signal handler has set it first."""
    with _offering:
        if x.host_array is None:
            x.host_array = array


def offer_graph_view(x: Handle, view: Any) -> None:
    """Like `offer_host_array`, for `graph_view`."""
    with _offering:
        if x.graph_view is None:
            x.graph_view = view


def recycle_instances(*kinds: type) -> None:
    """Make instances of these classes quick to create and drop, by reusing their memory.

    They must never be part of a reference cycle, and a subclass must keep its base's operators.
    """


def export_buffers(kind: type) -> None:
    """Give a class the buffer protocol, through its `_export`. `__buffer__` needs Python 3.12."""


def outrank_scalars(kind: type) -> None:
    """Have `float64` and `int64` leave `+ - * /` and comparisons to a `kind` on their right.

    They would otherwise reach it through a ufunc and `__array_ufunc__`, in three times as long.
    """


def outrank_ufunc(ufunc: Any, handler: Callable[..., Any]) -> None:
    """Offer `handler(ufunc, inputs)` the plain calls on the kind that `outrank_scalars` was given.

    It returns None to decline. All ufuncs share one handler, which `__array_ufunc__` would also
    reach, in three times as long.
    """


def intercept(kind: Any, holds: Callable[[Any], bool], handler: Callable[..., Any]) -> None:
    """Send calls of `kind`'s instances to `handler` if `holds` is true of any argument.

    It is called as `handler(callee, args, kwargs or None)`.
    """
    own_call = inspect.unwrap(kind.__call__)

    @functools.wraps(own_call)
    def call(callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(holds, (*args, *kwargs.values()))):
            return handler(callee, args, kwargs)
        return own_call(callee, *args, **kwargs)

    kind.__call__ = call
