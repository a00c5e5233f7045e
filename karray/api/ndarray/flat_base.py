"""The base class of `flatiter`, with fast paths on which NumPy accesses a few CPU elements."""

from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, routing
from karray.native import Handle
from karray.settings import settings

_ndarray, _int64 = np.ndarray, np.int64


def _few(a: Any, key: Any) -> Any:
    """A slice or index array as NumPy should get it, if it selects few elements, else None."""
    if key is ...:
        key = slice(None)
    if type(key) is slice:
        is_few = native.size_of(a) < settings.small or len(range(a.size)[key]) < settings.small
        return key if is_few else None
    index = handles.resident(key) if handles.is_array(key) else key
    is_line = native.rank_of(index) == 1 and native.number_type(index) is _int64
    return index if is_line and native.size_of(index) < settings.small else None


def _numbers_of(x: Handle) -> Any:
    """The NumPy array of `x`, if it is in the CPU's memory and not structured, else None."""
    a = handles.resident(x)
    return a if native.has_plain_dtype(a) else None


class FlatBase:
    """The fast paths. A subclass supplies the general functions `_get`, `_set` and `_next`."""

    __slots__ = ("base", "index")

    base: Any
    index: int

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        if (a := _numbers_of(self.base)) is None:
            return self._next()  # type: ignore[attr-defined]
        if self.index >= native.size_of(a):
            raise StopIteration
        self.index += 1
        return handles.answer(native.flat_item(a, self.index - 1))

    def __getitem__(self, key: Any) -> Any:
        self.index = 0
        if (a := _numbers_of(self.base)) is not None:
            if (position := native.flat_position(a, key)) >= 0:
                return handles.answer(native.flat_item(a, position))
            if (few := _few(a, key)) is not None:
                found = native.elements_at(a, few)
                return handles.wrap(a.flat[few] if found is None else found)
        return self._get(key)  # type: ignore[attr-defined]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.index = 0
        a, source = _numbers_of(self.base), routing.shown(value)
        if a is not None and source is not None and native.size_of(source) < settings.small:
            position = native.flat_position(a, key)
            if position >= 0 and type(source) is not _ndarray:
                handles.before_numpy_writes(self.base)
                native.set_flat_item(a, position, source)
                return
            if (few := _few(a, key)) is not None:
                handles.before_numpy_writes(self.base)
                # Copy the source, or NumPy might read values that it has just overwritten.
                a.flat[few] = source.copy() if type(source) is _ndarray else source
                return
        self._set(key, value)  # type: ignore[attr-defined]

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Cannot delete iterator elements")


def maker(kind: type, mutable: Any) -> Any:
    """Make the getter of `flat`, which gives a `kind`. A scalar first goes through `mutable`."""
    native.recycle_instances(kind)

    def flat(x: Any) -> Any:
        """The elements in C order, to loop over, read or write. Values that are assigned repeat."""
        made: FlatBase = kind.__new__(kind)  # type: ignore[call-overload]
        made.base, made.index = x if handles.is_array(x) else mutable(x), 0
        return made

    return flat
