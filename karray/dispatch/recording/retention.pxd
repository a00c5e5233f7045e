cimport cython

from karray cimport native
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Node, Storage

@cython.final
cdef class _Holders:
    cdef list _references
    cdef Py_ssize_t _bytes_since_sweep

    @cython.locals(earlier=Py_ssize_t)
    cdef add(self, Storage storage, Node node, Py_ssize_t most_pinned)

cdef Py_ssize_t _MOST_HOLDERS
cdef _Holders _of_cpu
cdef object CPU

cpdef Py_ssize_t own_weight(Node node) except -1
@cython.locals(outweighs=bint, most_weight=Py_ssize_t, most_pinned=Py_ssize_t)
cpdef enforce(Storage storage, Node node)
@cython.locals(weight=Py_ssize_t, pinned=Py_ssize_t, own=Node, read=Storage, seen=set)
cdef list _count_properly(Storage storage, Node node)
