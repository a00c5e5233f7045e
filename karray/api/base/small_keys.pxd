cimport cython

from karray cimport native
from karray.api.base cimport handles
from karray.dispatch.fusion cimport payoff
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _asarray, _bool, _count_nonzero, _take, _put, _searchsorted, _RAISE, _LEFT, CPU
cdef frozenset _INTEGERS
cdef Py_ssize_t _SAMPLE_STEP, _MOST_SAMPLES, _LONG_RUN, _LONG_RUN_IF_LARGE, _SPARSE, TIMES_SMALL

cdef Py_ssize_t _sample_step(double size) except -1
cpdef bint is_sparse(mask) except -1
@cython.locals(size=double, share=double)
cpdef bint has_few_runs(mask) except -1
cdef _listed(items)
@cython.locals(rank=int)
cdef _shown(entry)
cdef bint _is_mask(entry) except -1
cdef int _axes_of(entry) except -1
@cython.locals(rank=int, spanned=int, axis=int, rest=int, row=double)
cdef double _row_of(a, tuple entries) except -1
@cython.locals(arrays=int, row=double, picked=double, limit=double, flags=double)
cdef bint _is_little(a, tuple entries) except -1
@cython.locals(size=double)
cdef _whole_mask(key, bint fills)
@cython.locals(size=double, entries=tuple, position=Py_ssize_t)
cpdef for_numpy(a, key, bint fills=*)
