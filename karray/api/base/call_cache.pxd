cimport cython

from karray cimport native
from karray.api.base cimport float_errors, handles
from karray.dispatch.fusion cimport evaluation, payoff
from karray.dispatch.graph.storage cimport View
from karray.dispatch.memory cimport host, writes
from karray.dispatch.recording cimport nodes
from karray.dispatch.recording.nodes cimport Recipe
from karray.native cimport Handle
from karray.settings cimport Settings

@cython.final
cdef class Call:
    cdef public object numpys, resolve, allows, update, general
    cdef readonly Py_ssize_t arity
    cdef readonly bint is_exact, is_ufunc, has_exponent

@cython.final
cdef class Action:
    cdef readonly Recipe recipe
    cdef readonly tuple kinds
    cdef readonly object in_memory
    cdef readonly double size
    cdef readonly bint is_exact, may_raise, has_ties

cdef Settings settings
cdef object _ndarray, _float64, _void, CPU
cdef dict _first_levels
cdef frozenset NUMBERS

cpdef shown(x)
cdef bint _is_real(x) except -1
cdef bint _suits_numpy(Call call, double size, x, y) except -1
cdef bint _stays_deferred(Action action, list operands) except -1
cdef _options_key(Call call, tuple args, kwargs)
cdef _first_level(Call call, tuple args, kwargs)
cdef _exponent_form(exponent)
@cython.locals(position=Py_ssize_t)
cdef list _operands(Call call, tuple args)
@cython.locals(position=Py_ssize_t, last=Py_ssize_t)
cdef Action _action(Call call, dict level, list operands, tuple args, kwargs)
@cython.locals(position=Py_ssize_t)
cdef bint _converted(Action action, list operands) except -1
@cython.locals(position=Py_ssize_t)
cdef list _at_hand(Call call, tuple args, bint computes)
cdef _answer(result, x, y)
cdef _by_numpy(Call call, list given, tuple args, kwargs)
cdef _handed(View view)
cdef _untied(Recipe recipe, list operands)
cdef _through_graph(Call call, tuple args, kwargs)
@cython.locals(last=Py_ssize_t)
cpdef served(Call call, tuple args, kwargs)
cpdef applied(Call call, x, y)
cdef _update(Call call, a, b, Handle out)
cpdef bint updated(Call call, x, y, Handle out) except -1
cpdef bint numpy_assigns(memory, part) except -1
cpdef bint assigned(Call call, View target, value) except -1
