from karray cimport native
from karray.api.base cimport core, handles
from karray.launch cimport timing
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _SMALL, Array, Scalar, CPU
cdef frozenset DTYPES, NUMBERS, _NUMPY_NUMBERS, _PLAIN
cdef Py_ssize_t _LONGEST_SEARCHED

cdef list _lent(items, list arrays, double times)
cdef dict _lent_options(dict options, list arrays)
cdef _received(result, list arrays)
