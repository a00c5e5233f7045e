from karray cimport native
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph.storage cimport Storage, View
from karray.dispatch.memory cimport host, writes
from karray.native cimport Handle
from karray.settings cimport Settings

cdef Settings settings
cdef bint IS_COMPILED
cdef object _ndarray, _array, _scalar, CPU, chosen_device
cdef list running

cpdef bint is_array(x) noexcept
cpdef bint is_either_array(x) except -1
cpdef bint is_scalar(x) noexcept
cpdef default_device()
cpdef root_of(Handle x)
cpdef wrap(value, base=*)
cpdef answer(result, bint is_deferred=*)
cpdef from_view(View view, kind=*)
cpdef deferred_scalar(View view)
cpdef showing(Handle x, View view)
cpdef View view_of(Handle x)
cpdef in_memory(Handle x)
cpdef bint is_minor(Storage storage) except -1
cpdef resident(Handle x)
cpdef host_of(Handle x)
cpdef whole_host(Handle x)
cpdef bint is_free_to_write(Handle x) except -1
cpdef before_numpy_writes(Handle x)
cpdef writable_host(x)
cpdef list storages_of(tuple arrays)
cdef _synchronize(Storage storage)
cpdef finish(tuple arrays)
