cimport cython

from karray.dispatch.graph.storage cimport Read, Storage
from karray.launch.allocator cimport Allocator
from karray.launch.launcher cimport Launcher

@cython.final
cdef class Slot:
    cdef readonly Py_ssize_t place, number
    cdef readonly long long offset

@cython.final
cdef class Step:
    cdef readonly object algorithm, problem
    cdef readonly double size, gain, toll
    cdef bint _is_optional
    cdef readonly Allocator allocator
    cdef public Launcher launcher
    cdef object _candidate, _work
    cdef public bint overwrites, is_stoppable
    cdef readonly list template, buffers, offsets, numbers, encoded, fresh, inlined, tables, inputs
    cdef public list last_uses
    cdef public object reuse

    cpdef Launcher launcher_for_now(self, engine)
