cimport cython

from karray cimport native

cdef size_t _ALIGNMENT
cdef double _MOST_SLACK

cdef class HostBuffer:
    cdef readonly object owner
    cdef readonly size_t address
    cdef readonly Py_ssize_t nbytes
    cdef readonly bint writable

    cdef inline _start(self, owner, size_t address, Py_ssize_t nbytes, bint writable)
    cpdef is_only_holder(self)

@cython.final
cdef class _Block:
    cdef readonly object data
    cdef readonly Py_ssize_t capacity
    cdef readonly size_t address

    cpdef bint fits(self, double nbytes) except -1

@cython.final
cdef class _Lease(HostBuffer):
    cdef object __weakref__
    cdef object _watch

@cython.final
cdef class _Pool:
    cdef readonly list idle
    cdef readonly object _allowed
    cdef object _bound, _give_back, _is_roomy, _trimmings

    cpdef HostBuffer take(self, nbytes)
    cdef HostBuffer _lease(self, _Block block, nbytes)
    cdef bint _remove(self, _Block block) except -1

cpdef size_t _aligned(data) except? 0
cpdef HostBuffer new_buffer(owner, size_t address, Py_ssize_t nbytes, bint writable)
