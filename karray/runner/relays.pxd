cimport cython

@cython.final
cdef class Gate:
    cdef object _inspect, _route
    cdef void *_known[1024]
    cdef void *_relays[256]

    cpdef trust(self, x)
    cpdef divert(self, x, route)

cpdef relay(target, route)
cpdef bint is_relaying(frame) noexcept
cpdef kind_of(x)
