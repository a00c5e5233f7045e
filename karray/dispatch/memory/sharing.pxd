cimport cython

from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph.storage cimport Storage, View

@cython.final
cdef class Loan:
    cdef object __weakref__
    cdef public object graph_view, memory, outer
