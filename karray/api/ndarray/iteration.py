"""Iteration over an array's first axis."""

from collections.abc import Iterator
from typing import Any

from karray import native
from karray.api.base import handles, values
from karray.dispatch.memory import host
from karray.launch.device import CPU
from karray.settings import settings


class Items:
    """Indexes the array at each step, as NumPy does, since the loop may change its shape."""

    def __init__(self, array: Any) -> None:
        self._array, self._position = array, 0

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        array = self._array
        a = native.host_array_of(array) if handles.is_array(array) else None
        if native.has_plain_dtype(a) and native.rank_of(a) == 1:
            if self._position < native.size_of(a):
                self._position += 1
                return handles.answer(native.flat_item(a, self._position - 1))
        elif self._position < len(array if a is None else a):
            key: Any = self._position
            self._position += 1
            row = native.part_of(a, key)
            return array[key] if row is None else native.handle_of_view(array, row)
        self._array = ()
        raise StopIteration

    def __length_hint__(self) -> Any:
        return max(len(self._array) - self._position, 0)

    def __reduce__(self) -> Any:
        return iter, (self._array,), self._position

    def __setstate__(self, position: Any) -> None:
        self._position = position


def iterate(x: Any) -> Iterator[Any]:
    if not (shape := x.shape):
        raise TypeError("iteration over a 0-d array")
    is_pending = values.resident(x) is None
    if is_pending and shape[0] > 2 and values.is_small(x.device, x.size // shape[0]):
        # A launch for each of many small rows would cost more than one for all.
        values.whole_host(x)
    if x.dtype.names and len(shape) == 1 and x.device is CPU and not settings.array_scalars:
        return iter(host.export(values.view_of(x)))
    return Items(x)
