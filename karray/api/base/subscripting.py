"""Fast paths for subscripts: views, single elements, and stores that have a cached action."""

import operator
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, nested, routing, small_keys
from karray.api.base.call_cache import Call
from karray.api.base.handles import NUMBERS
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host
from karray.launch.device import CPU
from karray.native import Handle
from karray.settings import settings

ASSIGNMENT = Call(operator.setitem, 2)

_ndarray, _asarray, _integer, _void = np.ndarray, np.asarray, np.integer, np.void
# Computing a single element needs its own plan and kernel, which cost about as much as computing
# this many bytes. Also, an array that the program keeps is usually needed whole in the end.
_SOON_COMPUTED_BYTES = 2**25
# `_SLICING` keys have a slice, None or `...`, and otherwise only integers. Keys that have anything
# else are `_ADVANCED`.
_SLICING, _ADVANCED = -1, -2


def _is_integer(entry: Any) -> bool:
    if type(entry) is int:
        return True
    if type(entry) is _ndarray or handles.is_array(entry):
        # Return early, since `isinstance` would go on to ask for the array's `__class__`.
        return False
    return isinstance(entry.host_array if handles.is_scalar(entry) else entry, _integer)


def _integers_in(key: Any) -> int:
    """The number of integers in a key of only integers, or else `_SLICING` or `_ADVANCED`."""
    if type(key) is not tuple:
        is_slicing = type(key) is slice or key is None or key is ...
        return _SLICING if is_slicing else 1 if _is_integer(key) else _ADVANCED
    entries: tuple[Any, ...] = key
    count = len(entries)
    for entry in entries:
        if type(entry) is slice or entry is None or entry is ...:
            count = _SLICING
        elif not _is_integer(entry):
            return _ADVANCED
    return count


def _part(x: Handle, key: Any, integers: Any) -> View | None:
    """The view that a basic key selects from a numeric array that has no NumPy array yet."""
    view: View | None = x.graph_view
    if view is None or x.host_array is not None or not handles.is_array(x):
        return None
    is_view = integers == _SLICING or 0 <= integers < len(view.shape)
    return host.sliced(view, key) if is_view and not native.has_fields(view.dtype) else None


def _element_off_cpu(x: Handle, key: Any, integers: Any) -> View | None:
    """The 0-d view that a key of integers selects from an array on another device."""
    view: View | None = x.graph_view
    if view is None or view.storage.device is CPU or integers != len(view.shape):
        return None
    return _part(x, (*key, ...) if type(key) is tuple else (key, ...), _SLICING)


def _is_soon_computed(x: Handle) -> bool:
    """Whether reading one element of a pending, kept array should compute the whole array."""
    view: View = x.graph_view
    is_on_cpu = view.storage.device is CPU and settings.small > 0 and not settings.array_scalars
    return is_on_cpu and view.storage.nbytes <= _SOON_COMPUTED_BYTES


def _selected(a: Any, key: Any) -> Any:
    part = native.part_of(a, key)
    return a[key] if part is None else part


def _as_array(items: Any, dtype: Any) -> Any:
    made = native.array_of_numbers(items, dtype)
    return nested.read_by(_asarray, items, dtype) if made is None else made


def _assigned_sequence(x: Handle, key: Any, items: Any, integers: Any) -> bool:
    """Store a sequence. It is converted first, so a bad item leaves the target unchanged."""
    a = x.host_array
    if integers == _ADVANCED:
        index = small_keys.for_numpy(a, key)
        return index is not None and _by_numpy(x, index, _as_array(items, native.dtype_of(a)))
    if integers == native.rank_of(a) or not settings.small:
        return False
    part, source = _selected(a, key), _as_array(items, native.dtype_of(a))
    # A nested sequence, unlike an array, may not have more axes than the target.
    if native.rank_of(source) > native.rank_of(part):
        return False
    is_whole = native.size_of(source) == native.size_of(part)
    return (is_whole or routing.numpy_assigns(a, part)) and _into_part(x, part, source)


def _assigned_part(x: Handle, key: Any, value: Any) -> bool:
    a, source, integers = routing.shown(x), routing.shown(value), _integers_in(key)
    if a is None and integers == _ADVANCED:
        a = handles.resident(x)
    target: View | None = None
    if type(a) is not _ndarray:
        target = _part(x, key, integers)
        if target is None and integers > 0 and type(value) in NUMBERS:
            target = _element_off_cpu(x, key, integers)
    elif source is None and (type(value) is list or type(value) is tuple or type(value) is range):
        return native.has_plain_dtype(a) and _assigned_sequence(x, key, value, integers)
    elif integers == _ADVANCED:
        if source is None and isinstance(value, Handle):
            source = handles.resident(value)
        if source is None:
            return False
        index = small_keys.for_numpy(a, key, native.size_of(source) == 1)
        return index is not None and _by_numpy(x, index, source)
    elif integers == native.rank_of(a):
        return source is not None and settings.small > 1 and _by_numpy(x, key, source)
    elif source is not None and routing.numpy_assigns(a, a):
        return _by_numpy(x, key, source)
    else:
        part = _selected(a, key)
        if source is not None and (
            routing.numpy_assigns(a, part) or routing.is_plain_copy(part, source)
        ):
            return _into_part(x, part, source)
        target = host.view_within(handles.view_of(x), part)
    if target is None:
        return False
    if routing.assigned(ASSIGNMENT, target, value):
        return True
    # What remains may be small work that no loop has repeated, or that does not fuse.
    if handles.is_minor(target.storage) and layout.size_of(target.shape) < settings.small:
        handles.whole_host(x)
        source = handles.resident(value) if isinstance(value, Handle) else source
        return source is not None and _by_numpy(x, key, source)
    return False


def _by_numpy(x: Handle, key: Any, source: Any) -> bool:
    handles.before_numpy_writes(x)
    native.store(x.host_array, key, source)
    return True


def _into_part(x: Handle, part: Any, source: Any) -> bool:
    handles.before_numpy_writes(x)
    native.store(part, ..., source)
    return True


def _few_indices(key: Any) -> Any:
    """NumPy's array for a key, or None unless it is certain to be small work."""
    indices = key if type(key) is _ndarray else native.host_array_of(key)
    return indices if native.size_of(indices) < settings.small else None


def assigned(x: Handle, key: Any, value: Any) -> bool:
    """`x[key] = value`. False if the general function must do that."""
    a = x.host_array
    if a is not None and settings.small > 1 and handles.is_free_to_write(x):
        if native.stored_element(a, key, value):
            return True
        if native.is_element(a, key) and type(value) in NUMBERS:
            a[key] = value
            return True
        if native.rank_of(a) == 1 and native.stored_at(a, _few_indices(key), value, True):
            return True
    return _assigned_part(x, key, value)


def _received(x: Handle, part: Any) -> Any:
    return native.handle_of_view(x, part) if type(part) is _ndarray else handles.answer(part)


def _of_structures(x: Handle, key: Any, integers: Any) -> Any:
    """An element or an aligned field of numbers of a structured array in memory, or else None."""
    a = x.host_array
    if not (native.rank_of(a) and native.size_of(a)) or settings.array_scalars:
        return None
    if integers >= 0:
        # As in NumPy, a structured element is a view.
        return host.export(handles.view_of(x))[key] if integers == native.rank_of(a) else None
    if not native.has_plain_dtype(field := a[key]):
        return None
    size, offset = native.itemsize_of(field), native.address_of(field) - native.address_of(a)
    is_aligned = not (offset % size or native.itemsize_of(a) % size)
    return native.handle_of_view(x, field) if is_aligned else None


def get(x: Handle, key: Any) -> Any:
    """`x[key]`, or None if the general function must find it."""
    if (part := native.part_of(x.host_array, key)) is not None:
        return _received(x, part)
    integers = _integers_in(key)
    if x.host_array is None and handles.in_memory(x) is None:
        if (view := _part(x, key, integers)) is not None:
            return handles.showing(x, view)
        if integers >= 0 and not native.is_temporary(x) and _is_soon_computed(x):
            handles.whole_host(x)
        handles.resident(x)
    a = x.host_array
    if type(a) is not _ndarray:
        return None
    if native.number_type(a) is _void and (type(key) is str or integers >= 0):
        return _of_structures(x, key, integers)
    if integers == _ADVANCED:
        few = native.elements_at(a, _few_indices(key), True) if native.rank_of(a) == 1 else None
        if few is not None:
            return handles.wrap(few)
        index = small_keys.for_numpy(a, key)
        return None if index is None else handles.wrap(a[index])
    return None if native.number_type(a) is _void else _received(x, a[key])
