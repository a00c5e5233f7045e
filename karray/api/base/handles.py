"""Converts between an array's two representations: a NumPy array and a view in the graph.

An array always has at least one of them. The other is made when first needed.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from karray import native
from karray.backends.cpu.flights import running
from karray.dispatch.fusion import evaluation
from karray.dispatch.graph.storage import Storage, View
from karray.dispatch.memory import host, writes
from karray.launch.device import CPU, resolve
from karray.launch.device import _chosen as chosen_device
from karray.native import IS_COMPILED, Handle
from karray.settings import settings

if TYPE_CHECKING:
    from karray.api.base.arrays import Array

PYTHON_NUMBERS = frozenset({bool, int, float, complex})
NUMBERS = PYTHON_NUMBERS | {np.dtype(code).type for code in "?bhilqBHILQefdFD"}
"""The Python and NumPy scalar types that kernels compute in."""

_ndarray = np.ndarray
_array: Any = None
_scalar: Any = None


def register(array: Any, scalar: Any) -> None:
    """Register the array and scalar classes, which derive from `Handle`."""
    global _array, _scalar
    _array, _scalar = array, scalar


def is_array(x: Any) -> bool:
    return type(x) is _array


def is_either_array(x: Any) -> bool:
    """Whether an object is karray's array or NumPy's, whatever its `__class__` claims."""
    return type(x) is _array or type(x) is _ndarray or issubclass(type(x), _ndarray)


def is_scalar(x: Any) -> bool:
    return type(x) is _scalar


def default_device() -> Any:
    """The device that new arrays go to. In the usual case this calls no Python code."""
    if (chosen := native.context_value(chosen_device)) is not None:
        return chosen
    return CPU if settings.device == "cpu" else resolve(None)


def root_of(x: Handle) -> Any:
    """The array that owns the data of `x`: its base if it is a view, or else itself."""
    return x if x.view_base is None else x.view_base


def wrap(value: Any, base: Any = None) -> "Array":
    """A CPU array that takes over a NumPy result, or that is a NumPy view of `base`."""
    kind = _array if type(value) is _ndarray else _scalar
    made: Array = native.new_handle(kind, value, None, base)
    return made


def answer(result: Any, is_deferred: bool = False) -> Any:
    """NumPy's result as the caller gets it. A single number usually stays NumPy's scalar."""
    if type(result) is _ndarray:
        return native.new_handle(_array, result, None, None)
    return wrap(result) if is_deferred or settings.array_scalars else result


def from_view(view: View, kind: Any = None) -> "Array":
    """A new array, or instance of `kind`, for a view that no other array has."""
    made: Array = native.new_handle(_array if kind is None else kind, None, view, None)
    return made


def deferred_scalar(view: View) -> "Array":
    return from_view(view, _scalar)


def showing(x: Handle, view: View) -> "Array":
    """A new array for `view`, which is another view of the storage of `x`."""
    made: Array = native.new_handle(_array, None, view, root_of(x))
    return made


def view_of(x: Handle) -> View:
    if x.graph_view is None:
        own = x.host_array if type(x.host_array) is _ndarray else np.asarray(x.host_array)
        base = x.view_base
        view = host.adopt(own) if base is None else host.view_within(view_of(base), own)
        # Another thread may have made one meanwhile, and an array must have just one storage.
        native.offer_graph_view(x, view)
    made: View = x.graph_view
    return made


def in_memory(x: Handle) -> Any:
    """The array as NumPy sees it if it is in the CPU's memory now, else None."""
    view: View | None = x.graph_view
    if x.host_array is None and view is not None:
        storage = view.storage
        if storage.node is None and storage.device is CPU:
            # Callers recognise this NumPy array by identity, so the first one made must stay.
            native.offer_host_array(x, host.number(view) if is_scalar(x) else host.numpy_view(view))
    return x.host_array


def is_minor(storage: Storage) -> bool:
    """Whether a storage is on the CPU, and either computed or waiting only on small work.

    Whether small work is pending depends on how often a loop has repeated it. So that results
    repeat, only `routing` may distinguish the two cases.
    """
    node = storage.node
    return (node is None or node.widest < settings.small) and storage.device is CPU


def resident(x: Handle) -> Any:
    """Like `in_memory`, after computing any minor work (see `is_minor`)."""
    if x.host_array is None and is_minor(view_of(x).storage):
        return whole_host(x)
    return x.host_array


def host_of(x: Handle) -> Any:
    """The array's present values, for NumPy to read at once."""
    if resident(x) is not None:
        return x.host_array
    view = view_of(x)
    if view.storage.device is not CPU:
        copy = host.download(view)
        return copy[()] if is_scalar(x) else copy
    part = host.computed(view)
    if part is view:
        return in_memory(x)
    return host.number(part) if is_scalar(x) else host.numpy_view(part)


def whole_host(x: Handle) -> Any:
    """Like `host_of` for a CPU array, but never a copy, so views of the result alias `x`."""
    if x.host_array is None:
        evaluation.evaluate_one(view_of(x).storage)
    return in_memory(x)


def storages_of(arrays: tuple[Any, ...]) -> list[Storage]:
    """The storages of the arrays that are in the graph. NumPy's arrays and scalars are skipped."""
    storages = []
    for x in arrays:
        if isinstance(x, Handle):
            handle: Handle = x
            view: View | None = handle.graph_view
            if view is not None:
                storages.append(view.storage)
        elif not isinstance(x, np.generic | np.ndarray):
            raise TypeError(f"expected arrays or their scalars, got a {type(x).__name__}")
    return storages


def finish(arrays: tuple[Any, ...]) -> None:
    """Run what is pending for these arrays, and wait for their devices."""
    storages = storages_of(arrays)
    if len(storages) == 1:
        evaluation.evaluate_one(storages[0])
    elif storages:
        evaluation.evaluate(*storages)
    storage: Storage
    for storage in storages:
        if storage.device is not CPU:
            _synchronize(storage)


def _synchronize(storage: Storage) -> None:
    device = storage.device
    if not IS_COMPILED:
        with device.lock:
            device.engine.synchronize()
        return
    # Explicit calls are quicker than `with`. `Recipe.record` says why they are safe here.
    device.lock.acquire()
    try:
        device.engine.synchronize()
    finally:
        device.lock.release()


def _secure_readers(storage: Storage) -> None:
    writes.before_write(storage)


def is_free_to_write(x: Handle) -> bool:
    """Whether no pending or running work can be reading an array in the CPU's memory."""
    root: Handle = x if x.view_base is None else x.view_base
    view: View | None = root.graph_view
    return view is None or not (view.storage.readers or running)


def before_numpy_writes(x: Handle) -> None:
    """Compute the pending readers of an array in the CPU's memory, so that NumPy may write it."""
    if not is_free_to_write(x):
        _secure_readers(view_of(root_of(x)).storage)


def writable_host(x: Any) -> Any:
    """The memory of a CPU array, for NumPy to write at once."""
    if not isinstance(x, Handle):
        return x
    memory = whole_host(x)
    before_numpy_writes(x)
    return memory
