cimport cython

from karray cimport native
from karray.api.base cimport handles
from karray.settings cimport Settings

cdef Settings settings
cdef object _asarray, CPU
cdef frozenset NUMBERS

cpdef bint is_list(x) noexcept
@cython.locals(size=double)
cdef _as_array(items)
@cython.locals(has_lists=bint, has_ours=bint, position=Py_ssize_t)
cdef bint _has_lists_for_cpu(tuple args, Py_ssize_t count) except -1
@cython.locals(position=Py_ssize_t)
cpdef tuple converted(tuple args, Py_ssize_t count)
