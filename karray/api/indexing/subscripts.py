"""The general functions for `x[key]` and `x[key] = value`, used when no fast path applies."""

import math
import operator
from typing import Any

import numpy as np

from karray.api.base import nested, scalars, values
from karray.api.base.arrays import NUMBERS, Array, Ours, Scalar
from karray.api.host import mirroring
from karray.api.indexing import fields, masking, selection
from karray.api.ufunc import dtypes
from karray.api.ufunc.ufunc_call import spell_shape
from karray.dispatch import recording
from karray.dispatch.fusion import planner
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import Storage, View
from karray.dispatch.memory import host, writes
from karray.dispatch.ops import masks
from karray.lang.ir import DType
from karray.launch.device import CPU


def _is_element(x: Array, key: tuple[Any, ...]) -> bool:
    return len(key) == x.ndim and all(type(entry) is int for entry in key)


def _select(view: View, key: tuple[Any, ...]) -> View:
    # An ellipsis makes NumPy return a view even of one element.
    key = key if any(entry is ... for entry in key) else (*key, ...)
    return host.rearranged(view, lambda phantom: phantom[key])


def subscript(x: Array, key: Any) -> Any:
    """`x[key]`."""
    return scalars.handed(get(x, key))


def get(x: Array, key: Any) -> Any:
    if type(key) is Scalar and isinstance(key.host_array, np.integer):
        return x[int(key.host_array)]
    if fields.is_key(x, key):
        return fields.get(x, key)
    basic = tuple(selection.entries_of(key, x.device))
    if any(map(selection.is_array, basic)):
        return _gather(x, basic)
    x, deferred = values.mutable(x), scalars.are_deferred((x,))
    if x.dtype.names is not None and _is_element(x, basic):
        # As in NumPy, a structured element is a view.
        if x.device is CPU and not deferred:
            return host.export(values.view_of(x))[basic]
        basic = (*basic, ...)
    if values.resident(x) is not None:
        return values.alias(x, x.host_array[basic]) if x.dtype.names else x[basic]
    part = _select(values.view_of(x), basic)
    if _is_element(x, basic):
        if values.calls_numpy(x.device) and _is_often_read(part.storage):
            values.whole_host(x)
            return x[basic]
        # Unless the result is deferred, copying it on the device first would only cost a launch.
        return values.result_of(recording.copy(part)) if deferred else host.read(part)[()]
    return values.showing(x, part)


def _is_often_read(storage: Storage) -> bool:
    """Count one more single-element launch, and say if computing all would now be cheaper."""
    if (node := storage.node) is None:
        return True
    node.visits += 1
    return planner.history(storage, node)[0]


def _for_numpy(entries: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(values.for_numpy, entries))


def _gather(x: Array, entries: tuple[Any, ...]) -> Array:
    if selection.is_small(x, entries):
        return values.from_numpy(values.host_of(x)[_for_numpy(entries)], CPU)
    x = values.mutable(x)
    if masked := masking.masked_rows(x, entries):
        return masking.selected(*masked)
    selected = selection.Selection(x, entries)
    selected.check_bounds()
    found = selected.gather()
    if any(entry is ... for entry in entries):
        return values.from_view(recording.release(found))
    return values.result_of(found)


def _scatter(x: Array, entries: tuple[Any, ...], value: Any) -> None:
    masks_only = all(selection.is_mask(entry) for entry in entries if selection.is_array(entry))
    # NumPy's sequential writes beat first finding which write to each element comes last.
    in_order = not masks_only and _size(value) > 1 and values.calls_numpy(x.device)
    if selection.is_small(x, entries) or (in_order and selection.is_on_cpu(x, entries)):
        # NumPy writes in the indices' memory order, so that must be C order for the last to win.
        key = [
            np.asarray(e, order="C") if type(e) is np.ndarray else e for e in _for_numpy(entries)
        ]
        value = values.for_numpy(value)
        values.writable_host(x)[tuple(key)] = value
        return
    values.writable_view(x)
    whole_mask = len(entries) == 1 and masks_only and entries[0].shape == x.shape != ()
    if whole_mask and np.ndim(value) > 1:
        raise TypeError(
            "boolean array indexing assignment requires a 0 or 1-dimensional input, "
            f"input has {np.ndim(value)} dimensions"
        )
    if masked := masking.masked_rows(x, entries, any_order=type(value) in NUMBERS):
        _store_rows(x, *masked, _as_array(value, x.dtype))
        return
    selected = selection.Selection(x, entries)
    source = _source_for(x, selected.shape, _as_array(value, x.dtype))
    selected.check_bounds()
    selected.scatter(source)


def _store_rows(x: Array, target: View, mask: View, value: Any) -> None:
    row = target.shape[len(mask.shape) :]
    if value.ndim <= len(row) or value.shape[-1 - len(row)] == 1:
        source = _source_for(x, (1, *row), value)
        masks.fill(target, mask, source)
    else:
        census = masks.count(mask)
        source = _source_for(x, (census.total, *row), value)
        assert isinstance(source, View)
        masks.store(target, census, source)


def _size(value: Any) -> int:
    return math.prod(np.shape(value))


def _as_array(value: Any, dtype: DType) -> Any:
    """With index arrays, unlike slices, NumPy converts a sequence before it checks its shape."""
    return value if isinstance(value, Ours | np.ndarray) else np.asarray(value, dtype)


def assign(x: Array, key: Any, value: Any) -> None:
    value = values.unbound(value, x.device)
    values.common_device((x, value))
    if fields.is_key(x, key):
        fields.assign(x, key, value)
        return
    entries = tuple(selection.entries_of(key, x.device))
    write = _scatter if any(map(selection.is_array, entries)) else _store
    try:
        nested.read_by(lambda items, at: write(x, at, items), value, entries)
    except values.NoKernel as missing:
        reason = str(missing)
    else:
        return
    mirroring.fall_back(operator.setitem, reason, (x, entries, value), {}, written=x)


def _store(x: Array, basic: tuple[Any, ...], value: Any) -> None:
    target = _select(values.writable_view(x), basic)
    if values.is_small(x.device, target.size):
        value, memory = values.for_numpy(value), values.writable_host(x)
        if x.dtype.names is not None and _is_element(x, basic):
            # NumPy would copy a whole element, and with it the fields that this view leaves out.
            basic = (*basic, ...)
        memory[basic] = staged(memory[basic], value) if isinstance(value, list | tuple) else value
    else:
        writes.store(target, _source_for(x, target.shape, value, _is_element(x, basic)))


def staged(target: Any, sequence: Any) -> Any:
    """Convert a sequence into a new array, so that a bad item leaves the target unchanged."""
    converted = np.empty(target.shape, target.dtype)
    converted[... if type(target) is np.ndarray else ()] = sequence
    return converted


def fill(x: Array, value: Any) -> None:
    """Write one value to every element."""
    if type(value) is not Scalar or value.dtype != x.dtype:
        converted = np.empty((), x.dtype)
        converted.fill(values.for_numpy(value))
        value = converted[()]
    if type(x) is not Scalar:
        x[...] = value


def _needs_no_check(value: Any, dtype: DType, is_element: bool) -> bool:
    """Whether a value can be cast unseen. NumPy refuses a scalar that does not fit the dtype."""
    if type(value) is Scalar:
        return np.can_cast(value.dtype, dtype, "safe" if dtype.kind in "iu" else "same_kind")
    is_array = type(value) is Array or (
        type(value) is np.ndarray and values.is_supported(value.dtype)
    )
    return is_array and not (is_element and value.shape)


def _source_for(x: Array, wanted: Shape, value: Any, is_element: bool = False) -> recording.Operand:
    """The value, checked for writing to a part of `x` of the `wanted` shape."""
    device, dtype = x.device, x.dtype
    if isinstance(value, Ours) and (value.dtype.names or dtype.names):
        dtypes.castable(value, dtype)
    elif dtype.names:
        value = np.asarray(value, dtype)
    elif _needs_no_check(value, dtype, is_element):
        dtypes.before_cast(value.dtype, dtype)
    elif type(value) in (list, tuple) and (data := np.asarray(value, dtype)).ndim <= len(wanted):
        value = data
    else:
        value = values.for_numpy(value)
        # A nested sequence, unlike an array, may not have more axes than the target.
        own = np.shape(value)
        converted = np.empty(own[max(len(own) - len(wanted), 0) :], dtype)
        converted[() if is_element else ...] = value
        value = converted
    shape = value.shape
    while len(shape) > len(wanted) and shape[0] == 1:
        shape = shape[1:]
    pairs = zip(shape[::-1], wanted[::-1], strict=False)
    if len(shape) > len(wanted) or any(n not in (1, extent) for n, extent in pairs):
        raise ValueError(
            f"could not broadcast input array from shape {spell_shape(value.shape)} "
            f"into shape {spell_shape(wanted)}"
        )
    if device is not CPU and type(value) is np.ndarray:
        # The device may lack the value's own dtype.
        value = value.real.astype(dtype) if value.dtype.kind == "f" else value
    value = value if shape == value.shape else value.reshape(shape)
    return values.operand_of(value, dtype, wanted, device)
