cimport cython

from karray cimport native
from karray.dispatch.fusion cimport payoff
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Node, Read, Storage, View
from karray.dispatch.memory cimport host
from karray.dispatch.recording.nodes cimport Recipe

@cython.final
cdef class _Window:
    cdef object corner, margins, strides, walk
    cdef long long offset

@cython.final
cdef class _Padding:
    cdef object form, padded, recipe, watch
    cdef long long offset
    cdef _Window window

cdef dict _known_moves

cdef _remember(recipe, View x, Storage padded, _Window window)

@cython.final
cdef class _Side:
    cdef Py_ssize_t count, length, step, to, source

cdef class RollRecipe(Recipe):
    cdef _Window _centre
    cdef object _padded_bytes, _padded_form, _shifts, _size
    cdef list _sides
    cdef bint _is_grouped

    @cython.locals(on_cpu=bint, start=size_t, to=size_t, source=size_t, unit=size_t)
    cdef Storage _padded(self, View x)
    cdef View _copied_in_pieces(self, View x)
    cdef _move(self, _Window window)
    cdef View _recorded(self, list operands)
