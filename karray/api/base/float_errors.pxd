from karray cimport native

cdef object warnings, _state, _own_filters
cdef tuple _latest

cpdef frozenset raised()
cpdef bint is_quiet() except -1
