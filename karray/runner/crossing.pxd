cimport cython

from karray cimport native
from karray.api.base cimport handles
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host

cdef object FunctionType, _ndarray, _reference_count, _weak_references, CPU, NUMBERS, _plain
cdef dict _lent_within
cdef Py_ssize_t _HELD_ONCE
cdef int _DEEPEST, _DENSE, _OWNED, _ALIGNED_WRITABLE
cdef list stopwatches

@cython.final
cdef class Crossing:
    cdef native.IdentityMap _lent, _given
    cdef list _exchanges
    cdef tuple _timing
    cdef object _arguments, _holders

    cdef _begin(self)
    cpdef tuple start(self, function, tuple args, kwargs)
    cpdef hand_over(self, result)
    cdef _note_kept(self)
    cdef _release(self)
    @cython.locals(position=Py_ssize_t)
    cdef tuple _out_each(self, tuple given)
    cdef _out(self, x, int depth)
    cdef _note_lent(self, x, lent)
    cdef _exchange_within(self, container, int depth)
    cdef _counterpart(self, x, int depth)
    cdef _back(self, holder, key, int depth)
    cdef _back_within(self, container, int depth)
    cdef _receive(self, holder, key)
    cdef _restore(self)

cpdef Crossing new_crossing()
@cython.locals(crossing=Crossing, position=Py_ssize_t)
cpdef received(list box)
cpdef lent_at_once(x)
cpdef bint is_plain_sequence(x) except -1
cdef Py_ssize_t _references(holder, key) except -2
@cython.locals(flags=cython.longlong)
cdef bint _is_unshared(holder, key, int views) except -1
cdef bint _took_new_array(holder, key) except -1
cdef bint _is_among(kind, kinds) except -1
cdef bint _is_rebuildable(kind) except -1
cdef _rebuilt(kind, list items)
cdef bint _holds_array(x, int depth) except -1
cdef bint _is_searched(x, int depth) except -1
cdef _holders_of(exchange)
