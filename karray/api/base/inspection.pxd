from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph.storage cimport Storage, View
from karray.native cimport Handle

cdef list _storages(tuple arrays)
