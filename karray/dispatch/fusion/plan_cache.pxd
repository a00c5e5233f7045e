cimport cython

from karray cimport native
from karray.dispatch.fusion cimport payoff, planner
from karray.dispatch.fusion.steps cimport Slot, Step
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Node, Read, Storage
from karray.launch.launcher cimport Launcher

cdef list running
cdef object CPU
cdef Py_ssize_t _NO_STORAGE

cdef _note_repeat(Node node, Step step)

@cython.final
cdef class Plan:
    cdef native.DeviceFields _device
    cdef object _engine, _scatter
    cdef Read _output
    cdef list _roots, _storages, _scalars, _steps
    cdef native.Key _origins

    cdef bint _waited_for_flights(self) except -1
    @cython.locals(has_history=bint)
    cdef _survey(self)
    cdef _list(self, Storage storage, long long origin)
    @cython.locals(number=Py_ssize_t)
    cdef Py_ssize_t _number_of(self, Storage storage) except -2
    @cython.locals(number=Py_ssize_t, origin=cython.longlong)
    cdef _note(self, source, native.Key key)
    @cython.locals(is_live=bint, launched=bint, computed=bint)
    cdef _note_history(self, native.Key key)
    @cython.locals(number=Py_ssize_t)
    cpdef list last_reads(self, Storage target)
    cpdef list last_tables(self)
    cpdef soon_needed(self)
    @cython.locals(largest=double, gain=double, calls=double, number=Py_ssize_t)
    cpdef run(self, then=*)
    @cython.locals(number=Py_ssize_t)
    cdef list _bindings(self, Step step)
    @cython.locals(number=Py_ssize_t)
    cdef bint _run_step(self, Step step, then) except -1
