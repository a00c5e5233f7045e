cimport cython

from karray cimport native
from karray.api.base cimport call_cache, handles, list_operands
from karray.api.base.call_cache cimport Action, Call
from karray.dispatch.fusion cimport evaluation, payoff
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host, writes
from karray.dispatch.recording cimport nodes
from karray.dispatch.recording.nodes cimport Recipe
from karray.launch cimport timing
from karray.native cimport Handle, InnerLoops
from karray.settings cimport Settings

cdef Settings settings
cdef object _ndarray, _bool, _float64, _void, _SMALL, CPU
cdef object _dot
cdef native.InnerLoops _MATMUL
cdef frozenset NUMBERS
cdef dict _foreign_loops
cdef list active, stopwatches

@cython.locals(exact=frozenset)
cdef _by_inner_loop(Call call, InnerLoops loops, a, b, out)
cdef _computed(Call call, a, b, out)
cpdef shown(x)
cdef bint _is_exact(Call call, x) except -1
cdef bint _suits_numpy(Call call, double size, x, y) except -1
cdef bint _stays_deferred(Action action, list operands) except -1
@cython.locals(position=Py_ssize_t)
cdef list _at_hand(Call call, tuple args, bint computes)
cdef list _fetched(Call call, tuple args, list operands)
cdef _answer(result, x, y)
cdef _by_numpy(Call call, list given, tuple args)
cdef _handed(View view)
cdef _untied(Recipe recipe, list operands)
cdef _in_memory(Action action, x)
cdef _through_graph(Call call, tuple args)
@cython.locals(last=Py_ssize_t)
cpdef served(Call call, tuple args)
cpdef bint is_watched() except -1
cdef bint _is_plain(ufunc) except -1
@cython.locals(given=list)
cpdef foreign(ufunc, tuple inputs)
cpdef applied(Call call, x, y)
cdef bint _is_on_cpu(x, y, out) except -1
cdef _resident(x)
@cython.locals(largest=double, ranks=int)
cpdef product(numpys, x, y)
cdef _update(Call call, a, b, out)
cpdef bint updated(Call call, x, y, out) except -1
cpdef bint numpy_assigns(memory, part) except -1
cpdef bint is_plain_copy(part, source) except -1
cpdef bint assigned(Call call, View target, value) except -1
