from karray.api.base cimport handles
from karray.native cimport Handle

cdef object getrefcount, getweakrefcount, _OF_ONE_NAME, _OF_ONE_FIELD

cdef _references_to_memory(Handle x)
cdef bint _has_memory_to_itself(Handle x) except -1
