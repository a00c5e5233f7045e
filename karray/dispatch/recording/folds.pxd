from karray.dispatch.fusion cimport evaluation
from karray.dispatch.graph cimport storage as graph
from karray.dispatch.graph.storage cimport Node, Read, Storage, View
from karray.dispatch.recording cimport nodes, retention
from karray.dispatch.recording.nodes cimport Recipe

cdef class FoldRecipe(Recipe):
    cdef object _how, _domain, _walk, _shape, _kept, _strides, _options, _turned
    cdef list _offsets
    cdef bint _may_merge, _rounds_on_cpu

    cdef Node _whole(self, Read source, tuple walks)
    cdef View _recorded(self, list operands)
