from karray cimport native
from karray.api.host cimport small_work
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _intp, _astype, _clip, _copy, _flatten
cdef object _count_nonzero, _add_reduce, _sorted_copy, _argsort

cdef bint _keeps_c_order(order) except -1
