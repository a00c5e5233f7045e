cimport cython

from karray cimport native
from karray.api.base cimport float_errors, handles
from karray.dispatch.graph.storage cimport View
from karray.dispatch.recording.nodes cimport Recipe
from karray.native cimport Arguments

@cython.final
cdef class Call:
    cdef public object numpys, resolve, allows, update, general
    cdef readonly Py_ssize_t arity
    cdef readonly bint is_exact, is_ufunc, has_exponent
    cdef readonly frozenset exact_types
    cdef public frozenset constant_types, reduced_types
    cdef public native.InnerLoops loops
    cdef public bint sums
    cdef tuple options, names
    cdef dict variants
    cdef object variant_table

@cython.final
cdef class Action:
    cdef readonly Recipe recipe
    cdef readonly tuple kinds
    cdef readonly object in_memory
    cdef readonly double size
    cdef readonly bint is_exact, may_raise, has_ties

cdef dict _first_levels
cdef frozenset NUMBERS
cdef object _dtype, _int64, _FALSE, _TRUE, _NOT_PLAIN

cdef _option_key(option)
cdef _variant(Call call, Arguments args)
@cython.locals(position=Py_ssize_t)
cdef Call with_options(Call call, Arguments args)
cdef _exponent_form(exponent)
@cython.locals(position=Py_ssize_t)
cpdef list operands_of(Call call, tuple args)
cdef _resolved(Call call, list operands)
@cython.locals(position=Py_ssize_t, last=Py_ssize_t)
cpdef Action action_for(Call call, list operands)
@cython.locals(position=Py_ssize_t)
cpdef bint convert_numbers(Action action, list operands) except -1
