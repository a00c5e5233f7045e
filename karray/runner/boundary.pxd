from karray cimport native
from karray.runner.crossing cimport Crossing

cdef object _EXECUTOR, _OPTIONAL, _LIBRARY, _check
cdef frozenset _DISPATCHING

cdef _owner_of_instances(kind)
cdef _owner_of(x)
cdef bint _is_foreign(x) except -1
