cimport cython

from karray cimport native
from karray.api.base cimport handles, routing
from karray.native cimport Handle
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _int64

@cython.no_gc
cdef class FlatBase:
    cdef readonly Handle base
    cdef public Py_ssize_t index

cdef _few(a, key)
cdef _numbers_of(Handle x)
