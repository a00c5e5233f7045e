"""One call of a host function: lends it karray's arrays, and makes karray's of what it returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api import values
from karray.api.arrays import NUMBERS, Array, Scalar
from karray.backends.cpu.memory import pool
from karray.dispatch import host, writes
from karray.dispatch.host import HostArray
from karray.dispatch.storage import lock
from karray.lang.records import is_structure
from karray.launch.device import CPU, Device

# A longer list that starts with a number is data. NumPy can still convert any array in it.
_LONGEST_SEARCHED = 256


def _is_searched(value: Any) -> bool:
    if type(value) is list or type(value) is tuple:
        return len(value) <= _LONGEST_SEARCHED or type(value[0]) not in NUMBERS
    return isinstance(value, tuple) and hasattr(value, "_make")


def map_nested(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: map_nested(convert, item) for key, item in value.items()}
    if _is_searched(value):
        items = [map_nested(convert, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return convert(value)


def arrays_in(value: Any) -> list[Any]:
    """The arrays in nested containers: ours, NumPy's, and those that override its functions."""
    found, rest = [], [value]
    while rest:
        item = rest.pop()
        if hasattr(type(item), "__array_function__"):
            found.append(item)
        elif type(item) is dict:
            rest += item.values()
        elif _is_searched(item):
            rest += item
    return found[::-1]


def _is_foreign_memory(array: HostArray) -> bool:
    while type(array.base) is np.ndarray:
        array = array.base
    return array.base is not None


class HostCall:
    """Without `exports`, the function is trusted to keep no array, and to write only `written`."""

    def __init__(
        self, arrays: list[Any], written: list[Any], device: Device, exports: bool = True
    ) -> None:
        self._arrays, self._device, self._exports = arrays, device, exports
        self._written = {id(x): x for x in written if type(x) is Array}
        self._pairs: dict[int, tuple[Any, Any]] = {}

    def run(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if not (self._written and any(map(self._is_staged, self._written.values()))):
            return self._run(function, args, kwargs)
        # A whole copy goes back, which would undo another thread's writes to its other elements.
        with lock:
            return self._run(function, args, kwargs)

    def _run(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self._pairs = {id(x): (x, self._shown(x)) for x in self._arrays}
        if self._exports:
            pool.make_way()
        try:
            result = function(*map_nested(self._lend, args), **map_nested(self._lend, kwargs))
        except FloatingPointError:
            # NumPy raises this after it has written its output.
            self._write_back()
            raise
        self._write_back()
        return map_nested(self._receive, result)

    def _is_staged(self, x: Array) -> bool:
        return id(x) in self._written and x.device is not CPU and values.view_of(x).writable

    def _shown(self, x: Any) -> Any:
        if type(x) is not Array:
            return values.for_numpy(x)
        if self._is_staged(x):
            # A function may work in Fortran's order, but only on an array that lies densely so.
            return np.asarray(values.host_of(x), order="F" if x.flags.fnc else "C")
        if self._exports:
            return values.to_numpy(x, None, None)
        if x.device is not CPU:
            return values.host_of(x)
        return values.writable_host(x) if id(x) in self._written else values.whole_host(x)

    def _lend(self, value: Any) -> Any:
        return self._pairs[id(value)][1] if isinstance(value, Array) else value

    def _write_back(self) -> None:
        for key, x in self._written.items():
            if self._is_staged(x):
                writes.store(values.view_of(x), host.upload(self._pairs[key][1], x.device))

    def _receive(self, result: Any) -> Any:
        if type(result) is not np.ndarray and not isinstance(result, np.generic):
            return result
        for x, shown in self._pairs.values():
            if result is shown and type(x) is not Scalar:
                return x
        if not (values.is_supported(result.dtype) or is_structure(result.dtype)):
            return result
        if result.base is None:
            return values.from_numpy(result, self._device)
        for x, shown in self._pairs.values():
            if np.may_share_memory(result, shown):
                return self.view_into(x, np.asarray(result))
        if type(result) is np.ndarray and result.size and _is_foreign_memory(result):
            return self.view_into(None, result)
        # An array that the result only shows may be a cache's, unless the function is trusted.
        return values.from_numpy(result.copy("K") if self._exports else result, self._device)

    def view_into(self, x: Any, result: HostArray) -> Any:
        # Kernels write a structure's padding, where the array under it may have other values.
        retyped = result.dtype.names is not None and x is not None and result.dtype != x.dtype
        if self._device is CPU and self._exports and (retyped or not host.is_addressable(result)):
            return result
        if self._device is not CPU or retyped or not host.is_addressable(result):
            # NumPy's result is a view and this is a copy, so a write to it would be lost.
            copy = host.upload(result, self._device)
            return values.from_view(copy.derive(copy.shape, copy.strides, 0, writable=False))
        if isinstance(x, Array) and not self._exports and result.dtype == x.dtype:
            return values.alias(x, result)
        if isinstance(x, Array) and x.itemsize % result.itemsize == 0 and not x.dtype.names:
            return values.showing(x, host.view_within(values.view_of(x), result))
        return values.from_view(host.adopt(result, shared=True))
