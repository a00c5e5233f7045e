from karray cimport native
from karray.api.base cimport handles
from karray.api.base.entries cimport Converter
from karray.launch cimport timing
from karray.native cimport Arguments
from karray.settings cimport Settings

cdef Settings settings
cdef object _ZERO, _float64, CPU

cdef bint _has_at_most_dtype(Arguments args) except -1
cdef _dtype_in(Arguments args)
cdef _new(made)

cdef class Maker(Converter):
    cdef made(self, Arguments args)
    cdef called(self, Arguments args)

cdef class Filler(Maker):
    cdef object _value
    cdef double _times

    cdef made(self, Arguments args)

cdef class Ranger(Maker):
    cdef made(self, Arguments args)

cdef class Copier(Maker):
    cdef bint _keeps
    cdef object _shape_of_number

    cdef made(self, Arguments args)

cdef class Reader(Maker):
    cdef object _numpys

    cdef made(self, Arguments args)
