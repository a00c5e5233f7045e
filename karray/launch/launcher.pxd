from karray.backends.launches cimport Launch
from karray.launch.allocator cimport Allocator

cdef list active

cdef class Launcher:
    cdef readonly list launches
    cdef readonly object runner
    cdef object _described, _lock
    cdef tuple _scratch_bytes
    cdef Allocator _allocator

    cpdef run(self, list bindings, then)
    cpdef run_aside(self, list bindings, then, uses, fills)
    cdef list _with_scratch(self, list bindings)
    cdef _report(self)
