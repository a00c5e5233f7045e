cimport cython

from karray cimport native
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.fusion.plan_cache cimport Plan
from karray.dispatch.graph cimport layout
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Node, Read, Storage, View
from karray.dispatch.memory cimport broadcasts, elements
from karray.dispatch.recording cimport nodes
from karray.native cimport Lock

cdef bint IS_COMPILED
cdef list running
cdef dict _known_stores

# The hazard rules are not declared here, so that tests can switch each of them off.
cdef _before_changing(Storage storage)
cpdef before_write(Storage storage)
cpdef bint is_whole(View view, Node node) except -1
@cython.locals(size=cython.longlong, other_size=cython.longlong)
cdef bint _overlaps(Read write, Read read, shape, long long distance) except -1
@cython.locals(models=dict)
cdef Node _store_node(View target, Read write, source, where)
cdef Plan _plan_store(View target, Read write, source, where, beside)
cdef bint _needs_temporary(Plan plan, View target, Read write) except -1
cdef bint _clobbers_only_broadcasts(Plan plan, View target, Read write) except -1
cdef Storage _takes_target_values(source, View target)
cpdef store(View target, source, where=*, bint disposable=*)
cdef _store_locked(View target, source, where, bint disposable)
cdef tuple _affected_readers(View target, Read write, Storage spared)
cpdef _store(View target, Read write, source, where, bint disposable)
