cimport cython

from karray cimport native
from karray.backends.cpu cimport memory
from karray.backends.cpu.memory cimport HostBuffer
from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Storage, View
from karray.dispatch.memory cimport sharing

@cython.final
cdef class _Layout:
    cdef object dtype, shape, strides, form
    cdef Py_ssize_t itemsize, low, nbytes
    cdef bint writable

@cython.final
cdef class _Part:
    cdef object shape, strides, form
    cdef long long distance
    cdef bint writable, is_empty

    cdef View within(self, View view)

cdef object CPU, Loan
cdef dict _known_layouts, _known_subscripts

cdef _Layout _layout_of(array)
@cython.locals(address=size_t)
cpdef View adopt(array, shared=*)
@cython.locals(start=Py_ssize_t)
cpdef View view_within(View base, array)
cdef size_t _address(View view) except? 0
cpdef export(View view)
cpdef numpy_view(View view)
cpdef number(View view)
cpdef View computed(View view)
cpdef View sliced(View view, key)
cdef _phantom(View view)
cdef _Part _part_of(View view, phantom)
