"""Iteration over an array's first axis, in either direction."""

from collections.abc import Iterator
from typing import Any

from karray import native
from karray.api.base import handles, values
from karray.dispatch.memory import host
from karray.launch.device import CPU
from karray.settings import settings


class Items:
    """Indexes the array at each step, as NumPy does, since the loop may change its shape."""

    def __init__(self, array: Any, position: Any, step: Any) -> None:
        self._array, self._position, self._step = array, position, step

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        array, position = self._array, self._position
        a = native.host_array_of(array) if handles.is_array(array) else None
        if native.has_plain_dtype(a) and native.rank_of(a) == 1:
            if 0 <= position < native.size_of(a):
                self._position += self._step
                return handles.answer(native.flat_item(a, position))
        elif 0 <= position < len(array if a is None else a):
            key: Any = position
            self._position += self._step
            row = native.part_of(a, key)
            return array[key] if row is None else native.handle_of_view(array, row)
        self._array = ()
        raise StopIteration

    def __length_hint__(self) -> Any:
        length, position = len(self._array), self._position
        if not 0 <= position < length:
            return 0
        return length - position if self._step > 0 else position + 1

    def __reduce__(self) -> Any:
        return iter if self._step > 0 else reversed, (self._array,), self._position

    def __setstate__(self, position: Any) -> None:
        is_forward = self._step > 0
        self._position = max(position, 0) if is_forward else min(position, len(self._array) - 1)


def iterate(x: Any, is_reversed: bool = False) -> Iterator[Any]:
    if not (shape := x.shape):
        raise TypeError("iteration over a 0-d array")
    is_pending = values.resident(x) is None
    if is_pending and shape[0] > 2 and values.is_small(x.device, x.size // shape[0]):
        # A launch for each of many small rows would cost more than one for all.
        values.whole_host(x)
    if x.dtype.names and len(shape) == 1 and x.device is CPU and not settings.array_scalars:
        records = host.export(values.view_of(x))
        return reversed(records) if is_reversed else iter(records)
    return Items(x, shape[0] - 1, -1) if is_reversed else Items(x, 0, 1)
