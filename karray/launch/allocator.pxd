cimport cython

cdef list active

@cython.final
cdef class Allocator:
    cdef readonly object backend, device
    cdef object _unused

    cpdef allocate(self, nbytes, zeros=*)
    cpdef scratch(self, nbytes)
