cimport cython

from karray cimport native
from karray.api.base cimport routing, small_keys
from karray.api.host cimport small_calls
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray

@cython.locals(size=double)
cdef _product(shape)
