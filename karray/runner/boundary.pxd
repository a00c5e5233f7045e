from karray cimport native
from karray.runner cimport crossing, relays

cdef object _EXECUTOR, _OPTIONAL, _LIBRARY, _partial, _setattr
cdef dict _known_owners

cdef _owner_of(x)
cdef bint _is_foreign(x) except -1
