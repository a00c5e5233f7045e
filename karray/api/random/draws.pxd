cimport cython

from karray cimport native
from karray.api.base cimport handles
from karray.native cimport Arguments, Forwarder

@cython.final
cdef class _Caller:
    cdef bint is_drawing

cdef class Draw(Forwarder):
    cdef dict __dict__
    cdef object __weakref__, _quickened
    cdef bint _is_composed, _writes
    cdef Py_ssize_t _size_position
    cdef double _most

    cdef bint forwards(self, Py_ssize_t count, bint has_names, double greatest) except -1
    cdef received(self, array)
    cdef called(self, Arguments args)
    cdef _size_in(self, Arguments args)
    cdef _drawn(self, Arguments args)

cdef object _ndarray, _thread, _MOST_LEFT, CPU

cdef bint _is_large(size) except -1
@cython.locals(position=Py_ssize_t)
cdef bint _has_arrays(Arguments args) except -1
cdef _new(result, device)
cdef _lent(x, bint writes)
@cython.locals(position=Py_ssize_t, has_ours=bint)
cdef _with_arrays(function, bint writes, Arguments args)
