cimport cython

from karray cimport native
from karray.api.base cimport call_cache, handles, routing
from karray.api.base.call_cache cimport Call
from karray.launch cimport timing
from karray.native cimport Arguments, Forwarder
from karray.settings cimport Settings

cdef Settings settings
cdef object _SMALL

cdef class Wrapper(Forwarder):
    cdef dict __dict__
    cdef object __weakref__
    cdef readonly object general

cdef _served(Call call, Arguments args)

cdef class Cached(Wrapper):
    cdef Call _call

    cdef called(self, Arguments args)

cdef class _Binder(Forwarder):
    cdef called(self, Arguments args)

cdef class Converter(Wrapper):
    cdef called(self, Arguments args)

cdef class Evaluator(Wrapper):
    @cython.locals(position=Py_ssize_t)
    cdef called(self, Arguments args)

cdef class UfuncEntry(Forwarder):
    cdef public Call _cached
    cdef public object _general

    cdef bint forwards(self, Py_ssize_t count, bint has_names, double greatest) except -1
    cdef called(self, Arguments args)
