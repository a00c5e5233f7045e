"""Indexing a structured array by the names of its fields."""

from typing import Any

from karray.api import values
from karray.api.arrays import Array
from karray.dispatch import graph, layout, storage, structures, writes
from karray.dispatch.storage import View
from karray.lang.ir import DType


def is_key(x: Array, key: Any) -> bool:
    names = key if type(key) is list else [key]
    return bool(x.dtype.names and names) and all(isinstance(name, str) for name in names)


def _place(dtype: DType, name: str) -> tuple[int, DType]:
    if dtype.fields is None or name not in dtype.fields:
        raise ValueError(f"no field of name {name}")
    return dtype.fields[name][1], dtype[name]


def _words(view: View, offset: int, field: DType) -> View:
    word = structures.word_of(view.dtype, offset, field.itemsize)
    return structures.words(view, word, offset, field.itemsize)


def _as_field(words: View, field: DType, writable: bool) -> View:
    """The values that dense words in C order make up."""
    shape = (*words.shape[:-1], *field.shape)
    return words.derive(shape, layout.dense_strides(shape), 0, field.base, writable)


def get(x: Array, key: str | list[str]) -> Array:
    """A view; or of a field that is not aligned, a copy that is read-only so no write is lost."""
    view = values.view_of(x)
    if isinstance(key, list):
        # Kernels write whole elements, which would overwrite the fields that are left out.
        some = view.derive(view.shape, view.strides, view.offset, x.dtype[key], writable=False)
        return values.showing(x, some)
    offset, field = _place(x.dtype, key)
    part = structures.inside(view, offset, field)
    if part is not None:
        return values.showing(x, part)
    words = _words(view, offset, field)
    dense = graph.copy(words, layout.dense_strides(words.shape))
    return values.from_view(_as_field(graph.release(dense), field, writable=False))


def assign(x: Array, key: str | list[str], value: Any) -> None:
    view = values.writable_view(x)
    if isinstance(key, list):
        staged = get(x, key).copy()
        staged[...] = value
        for name in key:
            assign(x, name, get(staged, name))
        return
    offset, field = _place(x.dtype, key)
    if (part := structures.inside(view, offset, field)) is not None:
        values.from_view(part)[...] = value
        return
    target = _words(view, offset, field)
    with storage.lock:
        strides = layout.dense_strides(target.shape)
        words = storage.allocate(x.device, target.dtype, target.shape, strides)
    values.from_view(_as_field(words, field, writable=True))[...] = value
    writes.store(target, words)
