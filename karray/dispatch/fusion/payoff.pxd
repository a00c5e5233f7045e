cimport cython

from karray.settings cimport Settings

@cython.final
cdef class _Account:
    cdef long long trial, calls_left, deadline
    cdef double size, balance

@cython.final
cdef class _Books:
    cdef long long calls, medium_sizes
    cdef _Account latest

cdef Settings settings
cdef _Books _books
cdef dict _by_size
cdef long long TIMES_SMALL, _LAUNCH_COST, _THREADED_ELEMENTS, _LEAST_SHARE

cdef _Account _account(double size)
cpdef bint is_medium(double size) except -1
cpdef bint is_numpys_turn(double size) except -1
@cython.locals(limit=double, least=Py_ssize_t)
cpdef book(double size, double gain)
