cimport cython

from karray cimport native
from karray.api.base cimport core, handles
from karray.launch cimport timing
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _SMALL, _DECLINED, Array, Scalar, CPU
cdef frozenset DTYPES, NUMBERS, _NUMPY_NUMBERS, _PLAIN
cdef Py_ssize_t _LONGEST_SEARCHED

@cython.final
@cython.freelist(4)
cdef class _Survey:
    cdef list arrays
    cdef double largest
    cdef bint has_pending

@cython.final
cdef class ShortPath:
    cdef object numpys, work
    cdef Py_ssize_t positional
    cdef double times
    cdef bint is_bounded, writes_first

cpdef elements(x)
cdef list _lent(items, _Survey survey)
cdef dict _lent_options(dict options, _Survey survey)
@cython.locals(limit=double)
cdef bint _is_small(ShortPath path, _Survey survey, tuple given, options) except -1
@cython.locals(survey=_Survey)
cdef _answer(ShortPath path, tuple args, dict kwargs)
cdef _received(result, list arrays)
