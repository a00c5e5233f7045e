"""Views into structured elements: of one field, or of their bytes as words.

Copies move words, so their kernels are short and coalesce whatever the size of an element.
"""

import math

import numpy as np

from karray.dispatch import layout
from karray.dispatch.storage import View
from karray.lang.convert import stored_dtypes
from karray.lang.ir import DType


def word_of(dtype: DType, *offsets: int) -> DType:
    """The widest unsigned type that a structure's memory, and these places in it, align with."""
    return np.dtype(f"u{math.gcd(stored_dtypes(dtype)[0].itemsize, *offsets)}")


def inside(view: View, offset: int, dtype: DType) -> View | None:
    """What lies `offset` bytes into each element, unless it is not aligned to its own size.

    A subarray dtype adds its axes.
    """
    size = dtype.base.itemsize
    if offset % size or view.dtype.itemsize % size:
        return None
    scale = view.dtype.itemsize // size
    strides = (*(stride * scale for stride in view.strides), *layout.dense_strides(dtype.shape))
    start = view.offset * scale + offset // size
    return view.derive((*view.shape, *dtype.shape), strides, start, dtype.base)


def words(view: View, word: DType | None = None, start: int = 0, length: int | None = None) -> View:
    """Each element, or `length` bytes of it from `start` on, along one more axis."""
    word = word_of(view.dtype) if word is None else word
    count = (view.dtype.itemsize if length is None else length) // word.itemsize
    shown = inside(view, start, np.dtype((word, (count,))))
    assert shown is not None
    return shown
