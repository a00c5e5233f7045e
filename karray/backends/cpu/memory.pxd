cimport cython

from karray cimport native

cdef size_t _ALIGNMENT

cdef class HostBuffer:
    cdef readonly object owner
    cdef readonly size_t address
    cdef readonly Py_ssize_t nbytes
    cdef readonly bint writable

    cdef inline _start(self, owner, size_t address, Py_ssize_t nbytes, bint writable)
    cpdef is_only_holder(self)

@cython.final
cdef class _Block:
    cdef readonly object capacity, data
    cdef readonly size_t address

    cpdef fits(self, nbytes)

@cython.final
cdef class _Lease(HostBuffer):
    cdef object __weakref__
    cdef object _watch

cpdef size_t _aligned(data) except? 0
cpdef HostBuffer new_buffer(owner, size_t address, Py_ssize_t nbytes, bint writable)
