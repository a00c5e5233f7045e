"""Indexing and assignment."""

import operator
from typing import Any

import numpy as np

from karray.api import dtypes, fields, hosted, values
from karray.api.arrays import Array, Scalar
from karray.api.ufuncs import spell_shape
from karray.dispatch import graph, host, writes
from karray.dispatch.storage import View
from karray.launch.device import CPU

_ADVANCED = "kernels do not take index arrays or masks"


def _basic(key: Any) -> tuple[Any, ...] | None:
    """The key with Python integers for its integers, or None if it holds arrays or masks."""
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if entry is None or entry is ... or isinstance(entry, slice):
            entries.append(entry)
        elif type(entry) is Scalar and entry.dtype.kind in "iu":
            entries.append(int(entry))
        elif isinstance(entry, Array | np.ndarray | bool | np.bool):
            return None
        elif hasattr(entry, "__index__") and not hasattr(entry, "__len__"):
            entries.append(operator.index(entry))
        elif np.ndim(entry):
            return None
        else:
            raise IndexError(
                "only integers, slices, ellipsis, newaxis and integer or boolean arrays "
                f"are valid indices, not {type(entry).__name__}"
            )
    return tuple(entries)


def _is_element(x: Array, key: tuple[Any, ...]) -> bool:
    return len(key) == x.ndim and all(type(entry) is int for entry in key)


def _select(view: View, key: tuple[Any, ...]) -> View:
    # An ellipsis makes NumPy return a view even of one element.
    key = key if any(entry is ... for entry in key) else (*key, ...)
    return host.rearranged(view, lambda phantom: phantom[key])


def _small_key(x: Array, key: Any) -> Any:
    """The key for NumPy, if the array and the index arrays are all small."""
    entries = key if isinstance(key, tuple) else (key,)
    arrays = [x, *(entry for entry in entries if isinstance(entry, Array))]
    if all(values.is_small(array.device, array.size) for array in arrays):
        return tuple(map(values.for_numpy, entries))
    return None


def get(x: Array, key: Any) -> Array:
    if type(key) is Scalar and isinstance(key._np, np.integer):
        return x[int(key._np)]
    if fields.is_key(x, key):
        return fields.get(x, key)
    basic = _basic(key)
    if basic is None:
        if (small := _small_key(x, key)) is not None:
            return values.from_numpy(values.host_of(x)[small], CPU)
        result: Array = hosted.fall_back(operator.getitem, _ADVANCED, (x, key), {})
        return result
    x = values.mutable(x)
    if x.dtype.names is not None and _is_element(x, basic):
        # As in NumPy, a structured element is a view.
        basic = (*basic, ...)
    if values.resident(x) is not None:
        return x[basic]
    part = _select(values.view_of(x), basic)
    if _is_element(x, basic):
        return values.result_of(graph.copy(part))
    return values.from_view(part)


def assign(x: Array, key: Any, value: Any) -> None:
    values.common_device((x, value))
    if fields.is_key(x, key):
        fields.assign(x, key, value)
        return
    basic = _basic(key)
    if basic is None:
        if (small := _small_key(x, key)) is not None:
            value = values.for_numpy(value)
            values.writable_host(x)[small] = value
        else:
            hosted.fall_back(operator.setitem, _ADVANCED, (x, key, value), {}, written=x)
        return
    target = _select(values.writable_view(x), basic)
    if values.is_small(x.device, target.size):
        value, memory = values.for_numpy(value), values.writable_host(x)
        memory[basic] = staged(memory[basic], value) if isinstance(value, list | tuple) else value
        return
    try:
        source = _source_for(target, value, _is_element(x, basic))
    except values.NoKernel as missing:
        reason = str(missing)
    else:
        writes.store(target, source)
        return
    hosted.fall_back(operator.setitem, reason, (x, basic, value), {}, written=x)


def staged(target: Any, sequence: Any) -> Any:
    """A sequence converted apart from its target, which a bad item then leaves as it was."""
    converted = np.empty(target.shape, target.dtype)
    converted[... if type(target) is np.ndarray else ()] = sequence
    return converted


def fill(x: Array, value: Any) -> None:
    if type(value) is not Scalar or value.dtype != x.dtype:
        converted = np.empty((), x.dtype)
        converted.fill(values.for_numpy(value))
        value = converted[()]
    if type(x) is not Scalar:
        x[...] = value


def _needs_no_check(value: Any, target: View, is_element: bool) -> bool:
    """Whether any values of this array can be cast. NumPy refuses a scalar that does not fit."""
    if type(value) is Scalar:
        return np.can_cast(
            value.dtype, target.dtype, "safe" if target.dtype.kind in "iu" else "same_kind"
        )
    is_array = type(value) is Array or (
        type(value) is np.ndarray and values.is_supported(value.dtype)
    )
    return is_array and not (is_element and value.shape)


def _source_for(target: View, value: Any, is_element: bool) -> graph.Operand:
    device = target.storage.device
    if isinstance(value, Array) and (value.dtype.names or target.dtype.names):
        dtypes.castable(value, target.dtype)
    elif target.dtype.names:
        value = np.asarray(value, target.dtype)
    elif _needs_no_check(value, target, is_element):
        dtypes.before_cast(value.dtype, target.dtype)
    else:
        value = values.for_numpy(value)
        # A nested sequence, unlike an array, may not have more axes than the target.
        own = np.shape(value)
        converted = np.empty(own[max(len(own) - len(target.shape), 0) :], target.dtype)
        converted[() if is_element else ...] = value
        value = converted
    shape = value.shape
    while len(shape) > len(target.shape) and shape[0] == 1:
        shape = shape[1:]
    pairs = zip(shape[::-1], target.shape[::-1], strict=False)
    if len(shape) > len(target.shape) or any(n not in (1, wanted) for n, wanted in pairs):
        raise ValueError(
            f"could not broadcast input array from shape {spell_shape(value.shape)} "
            f"into shape {spell_shape(target.shape)}"
        )
    if device is not CPU and type(value) is np.ndarray:
        # The device may lack the value's own dtype.
        value = value.real.astype(target.dtype) if value.dtype.kind == "f" else value
    value = value if shape == value.shape else value.reshape(shape)
    return values.operand_of(value, target.dtype, target.shape, device)
