cimport cython

from karray cimport native
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph.storage cimport Storage, View
from karray.dispatch.memory cimport writes
from karray.native cimport Lock

cdef bint IS_COMPILED
cdef object CPU
cdef list running

@cython.final
cdef class Loan:
    cdef object __weakref__, _listing
    cdef public object graph_view, memory, outer

    cdef _start(self, View view)
    cdef _begin(self, Storage storage)

cpdef Loan new_loan(View view)
