cimport cython

from karray cimport native
from karray.api.base cimport handles, routing, small_keys
from karray.api.base.call_cache cimport Call
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host
from karray.launch cimport timing
from karray.native cimport Handle
from karray.settings cimport Settings

cdef class Base(Handle):
    pass

cdef Settings settings
cdef Py_ssize_t _SLICING, _ADVANCED
cdef object _ndarray, _asarray, _integer, _void, _product
cdef Call _ADD, _SUB, _MUL, _TRUEDIV, _FLOORDIV, _MOD, _AND, _OR, _XOR, _LSHIFT, _RSHIFT
cdef Call _LT, _LE, _EQ, _NE, _GT, _GE, _NEG, _POS, _ABS, _INVERT, _POW, _SQUARE

cdef Call _power(exponent)
cdef _binary(Call call, x, y)
cdef _unary(Call call, Handle x)
cdef _in_place(Call call, Handle x, y)
cdef _matmul(x, y)
cpdef bint numpy_multiplies(Handle x, Handle y) except -1
cdef _side(Handle x)
cdef _number(Handle x)
cdef bint _is_integer(entry) except -1
@cython.locals(count=Py_ssize_t)
cdef Py_ssize_t _integers_in(key) except -3
cdef View _part(Handle x, key, Py_ssize_t integers)
cdef bint _is_soon_computed(Handle x) except -1
cdef bint _assigned_sequence(Handle x, key, items, Py_ssize_t integers) except -1
@cython.locals(integers=Py_ssize_t)
cdef bint _assigned(Handle x, key, value) except -1
cdef bint _by_numpy(Handle x, key, source) except -1
cpdef bint holds_arrays(value, int depth=*) except -1
