cimport cython

from karray cimport native
from karray.api.base cimport handles, routing
from karray.api.base.entries cimport UfuncEntry, Wrapper
from karray.launch cimport timing
from karray.native cimport Arguments
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _SMALL, _DECLINED, _NUMPYS, Array, Scalar, CPU
cdef frozenset NUMBERS, _NUMPY_NUMBERS, _PLAIN
cdef Py_ssize_t _LONGEST_SEARCHED, _DEEPEST, _HELD_ONCE

@cython.final
cdef class Threshold:
    cdef readonly object measure
    cdef readonly double in_memory, times

cdef class ShortPath(Wrapper):
    cdef object _method, _numpys
    cdef Threshold _threshold
    cdef frozenset _refused
    cdef readonly Py_ssize_t _positional
    cdef Py_ssize_t _written
    cdef bint _is_bounded, _makes_arrays

    cdef called(self, Arguments args)

cdef class FallbackPath(ShortPath):
    cdef called(self, Arguments args)

cdef class Product(Wrapper):
    cdef object _numpys

    cdef called(self, Arguments args)

cpdef elements(x)
cdef bint _is_data(items) except -1
@cython.locals(size=double)
cdef _shown(x, Arguments args, Py_ssize_t depth)
@cython.locals(position=Py_ssize_t)
cdef _lent(items, Arguments args, Py_ssize_t depth)
cdef _holder(result, base, x)
cdef _joined(result, first, second)
cdef _of_other_dtype(ShortPath path, result, Arguments args)
cdef _received_each(ShortPath path, results, Arguments args)
@cython.locals(position=Py_ssize_t)
cdef _received(ShortPath path, result, Arguments args)
@cython.locals(is_at_hand=bint, limit=double)
cdef bint _is_small(ShortPath path, Arguments args) except -1
cdef bint _readied(target) except -1
@cython.locals(is_method=bint, is_new=bint, is_ours=bint, position=Py_ssize_t)
cdef _answer(ShortPath path, Arguments args)
