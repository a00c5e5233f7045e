cimport cython

from karray cimport native
from karray.api.base cimport handles, routing, small_keys
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host
from karray.native cimport Handle
from karray.settings cimport Settings

cdef Settings settings
cdef Py_ssize_t _SLICING, _ADVANCED
cdef object _ndarray, _asarray, _integer, _void

cdef bint _is_integer(entry) except -1
@cython.locals(count=Py_ssize_t)
cdef Py_ssize_t _integers_in(key) except -3
cdef View _part(Handle x, key, Py_ssize_t integers)
cdef View _element_off_cpu(Handle x, key, Py_ssize_t integers)
cdef bint _is_soon_computed(Handle x) except -1
cdef _selected(a, key)
cdef _as_array(items, dtype)
cdef bint _into_part(Handle x, part, source) except -1
cdef bint _assigned_sequence(Handle x, key, items, Py_ssize_t integers) except -1
@cython.locals(integers=Py_ssize_t)
cdef bint _assigned_part(Handle x, key, value) except -1
cdef bint _by_numpy(Handle x, key, source) except -1
cdef _few_indices(key)
cdef _received(Handle x, part)
@cython.locals(is_aligned=bint, offset=size_t, size=size_t)
cdef _of_structures(Handle x, key, Py_ssize_t integers)
cpdef bint assigned(Handle x, key, value) except -1
@cython.locals(integers=Py_ssize_t)
cpdef get(Handle x, key)
