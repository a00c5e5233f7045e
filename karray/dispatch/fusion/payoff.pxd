cimport cython

from karray.settings cimport Settings

@cython.final
cdef class _Account:
    cdef long long trial, calls_left, deadline
    cdef double size, balance, credit, debt, largest

@cython.final
cdef class _Books:
    cdef long long calls
    cdef _Account latest

cdef Settings settings
cdef _Books _books
cdef dict _by_size
cdef long long TIMES_SMALL, _LAUNCH_COST, _THREADED_COST, _LEAST_SHARE

cdef _Account _account(double size)
cpdef bint is_medium(double size) except -1
cpdef bint is_numpys_turn(double size) except -1
cdef bint _has_account(double size) except -1
cpdef book_planning(double size, Py_ssize_t nodes)
@cython.locals(limit=double)
cpdef double book(double size, double gain) except -1
