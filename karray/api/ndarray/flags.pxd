cimport cython

from karray cimport native
from karray.api.base cimport handles
from karray.dispatch.graph.storage cimport View
from karray.native cimport Handle

cdef unsigned _C_CONTIGUOUS, _F_CONTIGUOUS
cdef dict _ATTRIBUTES

@cython.locals(bits=cython.uint)
cdef bint _has_layout(Handle x, unsigned bit) except -1

@cython.final
cdef class Flags:
    cdef object _array

    cdef _owner(self)
