from karray cimport native
from karray.api.base cimport handles
from karray.native cimport Handle

cdef class Viewing(Handle):
    pass

cdef object _ndarray, _dtype, _complex64, _complex128, _C, _ZERO, _ONE, _BACKWARDS, _COLUMNS_BACKWARDS
cdef object _transpose, _swapaxes, _squeeze, _diagonal, _view, _item
cdef frozenset NUMBERS

cdef _side(Handle x)
cdef _itemsize(side)
cdef _in_memory(x)
cdef bint _is_dense(a) except -1
cdef _retyped(a, dtype)
