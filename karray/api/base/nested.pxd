cimport cython

from karray.api.base cimport handles

cdef frozenset NUMBERS, _PLAIN
cdef Py_ssize_t _LONGEST_SEARCHED

cdef bint _is_searched(value, kinds, bint is_thorough=*) except -1
@cython.locals(found=list, rest=list)
cpdef list arrays_in(value)
