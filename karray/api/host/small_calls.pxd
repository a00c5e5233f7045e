cimport cython

from karray cimport native
from karray.api.base cimport core, handles
from karray.launch cimport timing
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _SMALL, _DECLINED, Array, Scalar, CPU
cdef frozenset NUMBERS, _NUMPY_NUMBERS, _PLAIN
cdef Py_ssize_t _LONGEST_SEARCHED

@cython.final
@cython.freelist(4)
@cython.no_gc
cdef class _Survey:
    cdef list arrays
    cdef double largest
    cdef bint has_pending

@cython.final
cdef class ShortPath:
    cdef object method, numpys, work
    cdef frozenset refused
    cdef Py_ssize_t positional, written
    cdef double times
    cdef bint computes, is_bounded, makes_arrays

cpdef elements(x)
cdef bint _is_data(items) except -1
cdef _shown(x, _Survey survey)
@cython.locals(position=Py_ssize_t)
cdef _lent(items, _Survey survey)
cdef _lent_options(dict options, refused, _Survey survey)
cdef _received_each(results, list arrays)
cdef _received(result, list arrays)
cdef _called(function, tuple args, dict options)
@cython.locals(limit=double)
cdef bint _is_small(ShortPath path, _Survey survey, given, options) except -1
cdef bint _readied(target) except -1
@cython.locals(is_method=bint)
cdef _answer(ShortPath path, tuple args, dict kwargs)
