cimport cython

from karray cimport native
from karray.api.base cimport handles

@cython.final
cdef class Items:
    cdef object _array
    cdef Py_ssize_t _position, _step
