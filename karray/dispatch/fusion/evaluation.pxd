cimport cython

from karray.dispatch.fusion.plan_cache cimport Plan
from karray.dispatch.graph.storage cimport Node, Read, Storage
from karray.native cimport Lock

cdef bint IS_COMPILED

cdef _run(list roots)
@cython.locals(least_shared=Py_ssize_t)
cdef _compute(Storage storage)
cpdef evaluate_one(Storage storage)
