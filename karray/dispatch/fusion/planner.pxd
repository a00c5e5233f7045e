cimport cython

from karray.dispatch.graph.storage cimport Node, Read, Storage

cdef double _LAUNCH_ELEMENTS

@cython.locals(size=double, rounds=int)
cpdef tuple history(Storage storage, Node node)
