from karray cimport native
from karray.api.base cimport handles, routing, subscripting
from karray.api.base.call_cache cimport Call
from karray.api.base.viewing cimport Viewing
from karray.dispatch.memory cimport host
from karray.native cimport Handle

cdef class Base(Viewing):
    pass

cdef object _product, _numpys_matmul
cdef Call _ADD, _SUB, _MUL, _TRUEDIV, _FLOORDIV, _MOD, _AND, _OR, _XOR, _LSHIFT, _RSHIFT
cdef Call _LT, _LE, _EQ, _NE, _GT, _GE, _NEG, _POS, _ABS, _INVERT, _POW, _SQUARE

cdef Call _power(exponent)
cdef _binary(Call call, x, y)
cdef _unary(Call call, Handle x)
cdef _in_place(Call call, Handle x, y)
cdef _matmul(x, y)
cdef _ufunc_result(ufunc, tuple inputs, dict kwargs)
cdef _number(Handle x)
cpdef bint holds_arrays(value, int depth=*) except -1
