from karray cimport native
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph cimport layout
from karray.dispatch.graph.storage cimport Node, Read, Storage, View
from karray.settings cimport Settings

cdef Settings settings

cdef tuple _distinct(Read read, shape)
cpdef bint is_slight(Read read, domain, View target) except -1
cpdef bint may_repay(View target) except -1
cdef _apart(source, domain, View target)
cpdef detach(View target)
