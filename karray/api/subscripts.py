"""The short path of indexing, assignment and iteration. `indexing` takes what is left.

Loops over elements spend their time here. So the commonest keys call nothing, not even `wrap`, and
types are tested by identity, which is twice as quick as by a set.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from karray.api import indexing, values
from karray.api.arrays import ARRAY, SCALAR, Array, Scalar
from karray.api.extents import UNMEASURED
from karray.settings import settings

_new: Callable[..., Array] = object.__new__
_ndarray, _void, _intp = np.ndarray, np.void, np.intp
_INTEGERS = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"])


def _basic(entries: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """A key as NumPy should get it, if it selects a view or an element."""
    shown = []
    for entry in entries:
        kind = type(entry)
        if kind is Scalar:
            entry = entry._np
            if type(entry) not in _INTEGERS:
                return None
        elif not (
            kind is int or kind is slice or kind in _INTEGERS or entry is ... or entry is None
        ):
            return None
        shown.append(entry)
    return tuple(shown)


def _get(self: Array, key: Any) -> Array:
    a, kind = self._np, type(key)
    if a is None:
        return indexing.get(self, key)
    if kind is int:
        part = a[key]
    elif kind is tuple:
        for entry in key:
            if type(entry) is not int and type(entry) is not slice and entry is not None:
                if (shown := _basic(key)) is None:
                    return indexing.get(self, key)
                part = a[shown]
                break
        else:
            part = a[key]
    elif kind is Scalar and type(key._np) is _intp:
        part = a[key._np]
    elif kind is slice or kind is _intp:
        part = a[key]
    elif shown := _basic((key,)):
        part = a[shown]
    else:
        return indexing.get(self, key)
    if type(part) is _ndarray:
        result = _new(*ARRAY)
        result._np = part
        result._view = None
        result._base = self if self._base is None else self._base
        result._extent = UNMEASURED
    elif type(part) is _void:
        return indexing.get(self, key)
    else:
        result = _new(*SCALAR)
        result._np = part
        result._view = result._base = None
    return result


def _set(self: Array, key: Any, value: Any) -> None:
    a, kind = self._np, type(value)
    if kind is Scalar:  # noqa: SIM114 (each lookup is then specialised for one class)
        source = value._np
    elif kind is Array:
        source = value._np
    else:
        source = value
    if a is None or source is None:
        return indexing.assign(self, key, value)
    # `fixed` counts the axes that are known to be fixed by an integer.
    shown: Any = key
    if type(key) is int:
        fixed = 1
    elif type(key) is Scalar and type(key._np) is _intp:
        fixed, shown = 1, key._np
    else:
        fixed, entries = 0, key if type(key) is tuple else (key,)
        for entry in entries:
            if type(entry) is int:
                fixed += 1
            elif type(entry) is not slice:
                if (shown := _basic(entries)) is None:
                    return indexing.assign(self, key, value)
                break
    small = settings.small
    if (1 if fixed == a.ndim else a.size) >= small and a[shown].size >= small:
        return indexing.assign(self, key, value)
    view = (self if self._base is None else self._base)._view
    if view is not None and view.storage.readers:
        self._before_small_write()
    a[shown] = indexing.staged(a[shown], value) if kind is list or kind is tuple else source
    return None


def _iterate(self: Array) -> Iterator[Array]:
    if not (shape := self.shape):
        raise TypeError("iteration over a 0-d array")
    a = self._np
    if a is None and shape[0] > 2 and values.is_small(self.device, self.size // shape[0]):
        # A launch for each of many small rows would cost more than one for all.
        a = values.whole_host(self)
    if a is None or a.dtype.names:
        return map(self.__getitem__, range(shape[0]))
    if a.ndim == 1:
        return _each(a, SCALAR, None)
    return _each(a, ARRAY, self if self._base is None else self._base)


def _each(a: Any, kind: tuple[type], base: Array | None) -> Iterator[Array]:
    for part in a:
        result = _new(*kind)
        result._np = part
        result._view = None
        result._base = base
        result._extent = UNMEASURED
        yield result


for _name, _method in (("getitem", _get), ("setitem", _set), ("iter", _iterate)):
    setattr(Array, f"__{_name}__", _method)
