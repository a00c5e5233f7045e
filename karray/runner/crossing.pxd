cimport cython

from karray.api.base cimport handles
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host

cdef object _ndarray, CPU
cdef list stopwatches

@cython.final
cdef class Crossing:
    cdef dict _lent, _given
    cdef list _containers
    cdef tuple _timing
    cdef object _arguments, _holders

    cpdef tuple start(self, function, tuple args, kwargs)
    cdef _count_holders(self)
    cdef _out(self, x, int depth)
    cdef _exchange_within(self, container, int depth)
    cdef _counterpart(self, x, int depth)
    cdef _back(self, holder, key, int depth)
    cdef _back_within(self, container, int depth)
    cdef _receive(self, holder, key)
    cdef _restore(self)

cdef _references(holder, key)
cdef bint _is_rebuildable(kind) except -1
cdef _rebuilt(kind, list items)
cdef bint _has_array_at_an_end(x, int depth) except -1
cdef bint _is_searched(x, int depth) except -1
cdef list _places(container)
