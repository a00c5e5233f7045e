# cython: cdivision=True, binding=False
"""Counts a loop's iterations, and hands the loop to its native code and back.

This is in C so that no signal handler can run between the native code's writes to arrays and the
matching writes to variables. `blueprint.py` describes the data.
"""

cimport cython
cimport numpy as cnp
from cpython.complex cimport PyComplex_FromDoubles, PyComplex_ImagAsDouble, PyComplex_RealAsDouble
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_Occurred
from cpython.list cimport PyList_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

from karray.api.base cimport float_errors, handles
from karray.native cimport Handle
from karray.settings cimport Settings

import collections
import contextvars
import sys
import time
import types

import numpy as np

from karray import settings as _settings
from karray.api.base import float_errors as _float_errors
from karray.dispatch.graph import layout
from karray.launch import device, timing
from karray.loops import blueprint, other_threads

cdef extern from *:
    """
    #include <frameobject.h>
    /* An error that passes through a loop's iterator must gain no line in its traceback. */
    #define PyTraceBack_Here(frame) ((void)0)

    #if PY_VERSION_HEX < 0x030D0000
    /* Before 3.13, `f_locals` is a copy, and refreshing it changes what `locals()` returned. */
    #ifndef Py_BUILD_CORE
    #define Py_BUILD_CORE 1
    #endif
    #include <internal/pycore_frame.h>

    static PyObject **slot_of(PyObject *frame, Py_ssize_t place, int is_cell) {
        PyObject **slot = &((PyFrameObject *)frame)->f_frame->localsplus[place];
        return is_cell && *slot && PyCell_Check(*slot) ? &((PyCellObject *)*slot)->ob_ref : slot;
    }

    static PyObject *get_local(PyObject *frame, PyObject *name, Py_ssize_t place, int is_cell,
                               PyObject *missing) {
        PyObject *value = *slot_of(frame, place, is_cell);
        return Py_NewRef(value ? value : missing);
    }

    static int set_local(PyObject *frame, PyObject *name, Py_ssize_t place, int is_cell,
                         PyObject *value) {
        PyObject **slot = slot_of(frame, place, is_cell);
        Py_XSETREF(*slot, Py_NewRef(value));
        return 0;
    }
    #else
    #if PY_VERSION_HEX >= 0x030E0000
    /* A frame keeps every value that `f_locals` has replaced, in case its stack has borrowed one.
       None has between two iterations, and the tuple of them would grow with each entry. */
    #ifndef Py_BUILD_CORE
    #define Py_BUILD_CORE 1
    #endif
    #include <internal/pycore_frame.h>
    #define DROP_REPLACED(frame) Py_CLEAR(((PyFrameObject *)(frame))->f_overwritten_fast_locals)
    #else
    #define DROP_REPLACED(frame) ((void)0)
    #endif

    static PyObject *get_local(PyObject *frame, PyObject *name, Py_ssize_t place, int is_cell,
                               PyObject *missing) {
        PyObject *value = PyFrame_GetVar((PyFrameObject *)frame, name);
        if (value || !PyErr_ExceptionMatches(PyExc_NameError)) return value;
        PyErr_Clear();
        return Py_NewRef(missing);
    }

    static int set_local(PyObject *frame, PyObject *name, Py_ssize_t place, int is_cell,
                         PyObject *value) {
        PyObject *proxy = PyFrame_GetLocals((PyFrameObject *)frame);
        int failed = proxy ? PyObject_SetItem(proxy, name, value) : -1;
        Py_XDECREF(proxy);
        DROP_REPLACED(frame);
        return failed;
    }
    #endif

    /* The result is a reference of its own, since another thread may change the class. */
    static PyObject *in_class(PyObject *type, PyObject *name, PyObject *missing) {
    #if PY_VERSION_HEX >= 0x030D0000
        PyObject *found = _PyType_LookupRef((PyTypeObject *)type, name);
    #else
        PyObject *found = Py_XNewRef(_PyType_Lookup((PyTypeObject *)type, name));
    #endif
        return found ? found : Py_NewRef(missing);
    }

    static int has_trace_function(void) {
        PyThreadState *state = PyThreadState_Get();
        return state->c_tracefunc || state->c_profilefunc;
    }

    static inline Py_ssize_t length_of(PyObject *sequence) {
        if (PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence)) return Py_SIZE(sequence);
        lenfunc measure = PyRange_Check(sequence) ? PyRange_Type.tp_as_sequence->sq_length : PyObject_Size;
        Py_ssize_t length = measure(sequence);
        return length < 0 ? (PyErr_Clear(), PY_SSIZE_T_MAX) : length;
    }

    /* Null with no error set means that the iterator is exhausted. */
    static inline PyObject *NEXT_OF(PyObject *iterator) {
        PyObject *item = Py_TYPE(iterator)->tp_iternext(iterator);
        if (!item && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_StopIteration)) PyErr_Clear();
        return item;
    }

    #define STOLEN(x) (x)
    #define HAS_PLAIN_ATTRIBUTES(x) (Py_TYPE(x)->tp_getattro == PyObject_GenericGetAttr)
    #define SETS_PLAINLY(x) (Py_TYPE(x)->tp_setattro == PyObject_GenericSetAttr)
    #define IS_DESCRIPTOR(x) (Py_TYPE(x)->tp_descr_get != NULL)
    """
    object get_local(object frame, object name, Py_ssize_t place, bint is_cell, object missing)
    int set_local(object frame, object name, Py_ssize_t place, bint is_cell, object value) except -1
    bint has_trace_function()
    Py_ssize_t length_of(object)
    PyObject *NEXT_OF(PyObject *) except? NULL
    object STOLEN(PyObject *)
    bint HAS_PLAIN_ATTRIBUTES(object)
    bint SETS_PLAINLY(object)
    object PyObject_Vectorcall(object, PyObject **, size_t, PyObject *)
    PyObject **PySequence_Fast_ITEMS(object)
    bint IS_DESCRIPTOR(object)
    void *PyEval_GetFrame()
    PyObject *PyEval_GetGlobals()
    PyObject *PyEval_GetBuiltins()
    object in_class(object kind, object name, object missing)
    int PyUnicode_KIND(object)
    void *PyUnicode_DATA(object)
    object PyUnicode_FromOrdinal(int)
    object PyArray_NewFromDescr(
        PyTypeObject *, cnp.dtype, int, cnp.npy_intp *, cnp.npy_intp *, void *, int, PyObject *
    )
    int PyArray_SetBaseObject(cnp.ndarray, object) except -1
    object PyArray_Scalar(void *, cnp.dtype, PyObject *)
    void PyArray_ScalarAsCtype(object, void *)

cnp.import_array()

ctypedef int64_t (*Entry)(int64_t *words) noexcept

cdef enum:
    _AXES = 8
    # The kinds of record in the undo log, other than an element's size.
    _BLOCK = 0x7F
    _LIST_ITEM = 0x7E
    # In the interpreter's operations: the cost of entering and leaving native code, and the longest
    # iteration that the log is likely to hold.
    _ENTRY_COST = 50
    _LONGEST_ITERATION = 400000
    _LONGEST_UNCOUNTED = 8
    _LONGEST_PAUSE = 1 << 16
    # Above this size, native code is no quicker than NumPy working in the cache.
    _LARGEST_SMALL = 1 << 15

cdef enum:
    _LOCAL, _GLOBAL, _ITERABLE, _ATTRIBUTE, _ITEM, _NAME, _MEMBER

cdef enum:
    _NUMBER, _ARRAY, _RANGE, _TEXT, _CHARACTER, _SEQUENCE, _CONSTANT, _METHOD, _OBJECT, _KNOWN
    _FUNCTION, _FIELD, _SAME, _LIST, _ASSIGNABLE, _STREAM, _NUMBERS

_STEPS = "local", "global", "iterable", "attribute", "item", "name", "member"
_KINDS = "number", "array", "range", "text", "character", "sequence", "constant", "method"
_KINDS += "object", "known", "function", "field", "same", "list", "assignable", "stream", "numbers"

assert blueprint.MOST_AXES == _AXES
cdef int _LIMIT = blueprint.LIMIT, _POSITION = blueprint.POSITION, _DONE = blueprint.DONE
cdef int _KEPT = blueprint.KEPT, _SPENT = blueprint.SPENT, _LOG = blueprint.LOG
cdef int _ARENA = blueprint.ARENA, _SMALL = blueprint.SMALL, _SIZE_SHIFT = blueprint.SIZE_SHIFT
cdef int _OUTBOX = blueprint.OUTBOX
cdef int _PAUSED = blueprint.PAUSED, _EXHAUSTED = blueprint.EXHAUSTED
cdef int _FIRST_OWN = blueprint.OPERANDS + blueprint.OPERAND_WORDS
cdef int64_t _BUDGET = blueprint.BUDGET, _CALL_WORK = blueprint.CALL_WORK
cdef size_t _LOG_AT = 8 * blueprint.MOST_WORDS
cdef size_t _ARENA_AT = _LOG_AT + blueprint.LOG_BYTES + blueprint.LOG_SLACK_BYTES
cdef size_t _OUTBOX_AT = _ARENA_AT + blueprint.ARENA_BYTES
cdef size_t _WORKSPACE_BYTES = _OUTBOX_AT + blueprint.OUTBOX_BYTES + 64

MISSING = object()
cdef object _missing = MISSING, _ndarray = np.ndarray, _CPU = device.CPU
cdef object _Function = types.FunctionType, _Method = types.MethodType, _Module = types.ModuleType
cdef object _monitor = getattr(getattr(sys, "monitoring", None), "get_tool", None)
cdef object _is_finalizing = sys.is_finalizing, _clock = time.perf_counter_ns
cdef Settings settings = _settings.settings
cdef list _stopwatches = timing.stopwatches
cdef tuple _TYPES = blueprint.NUMBER_TYPES
cdef tuple _DTYPES = tuple(map(np.dtype, _TYPES))
_INERT_DESCRIPTORS = frozenset({
    _Function, staticmethod, types.MemberDescriptorType, type(collections.namedtuple("_", "x").x)
})


def _ignoring_errors():
    np.seterr(all="ignore")
    return _float_errors.NUMPYS_STATE.get()


cdef object _state = _float_errors.NUMPYS_STATE
cdef object _ignoring = contextvars.Context().run(_ignoring_errors)

cdef int64_t _interpreted = 0, _worked = 0
"""The operations of all loops: those that were interpreted, and those plus the native ones."""

observed = {}
"""The sites that have run during a profile, each with its `native_turns` at the start."""
cdef dict _observed = observed

include "words.pxi"
include "lists.pxi"
include "undo_log.pxi"
include "streams.pxi"
include "inputs.pxi"
include "outputs.pxi"

ROUTINES = {"store_block": <size_t>_store_block, "call": <size_t>_call, "raised": <size_t>_raised}
ROUTINES |= _DRAWING | _OF_LISTS


@cython.final
cdef class _Workspace:
    """The words, the log, the arena and the outbox. Pages that no loop touches take no memory."""

    cdef char *block
    cdef char *start

    def __cinit__(self):
        self.block = <char *>malloc(_WORKSPACE_BYTES)
        self.start = <char *>((<size_t>self.block + 63) & ~<size_t>63)

    def __dealloc__(self):
        free(self.block)


cdef list _idle_workspaces = []


cdef _Workspace _take_workspace():
    with cython.critical_section(_idle_workspaces):
        if _idle_workspaces:
            return _idle_workspaces.pop()
    return _Workspace()


@cython.final
cdef class Program:
    """A loop's native code for one set of kinds of inputs. `words` has its routines' addresses."""

    cdef Entry entry
    cdef bytes template
    cdef list inputs, outputs
    cdef tuple apart, set_apart, appends
    cdef bint writes, creates, calls, needs_solitude
    cdef object kept
    cdef readonly object blueprint
    cdef readonly dict statuses

    def __init__(self, plan, size_t entry, bytes words, slots, kept, bint needs_solitude):
        assigned = {output.name for output in plan.outputs if output.is_global}
        self.inputs = [_Input(each, slots, assigned) for each in plan.inputs]
        self.outputs = [_Output(each, slots) for each in plan.outputs]
        self.entry, self.template, self.kept = <Entry>entry, words[8 * _FIRST_OWN :], kept
        self.writes, self.creates, self.needs_solitude = plan.writes, plan.creates, needs_solitude
        self.apart, self.set_apart, self.appends = plan.apart, plan.set_apart, plan.appends
        self.calls = any(routine[0] == "call" for _, routine in plan.routines)
        self.blueprint, self.statuses = plan, {}

    cdef list gather(self, frame, iterable, int64_t *words):
        """Find the inputs and fill in their words. Returns None if one is of the wrong kind."""
        cdef _Input each
        if self.creates and device.resolve(None) is not _CPU:
            return None
        memcpy(words + _FIRST_OWN, <char *>self.template, len(self.template))
        found = []
        for each in self.inputs:
            value = each.find(frame, found, iterable)
            if not each.put(value, words + each.word, found, self.writes):
                return None
            found.append(value)
        for first, second in self.apart:
            if found[first] is found[second]:
                return None
        words += _SET_APART
        for first in self.set_apart:
            words[0] = <int64_t><PyObject *>found[first]
            words += 1
        words[0] = 0
        return found

    cdef int64_t run(self, char *workspace, int64_t limit, int64_t position) except -1:
        cdef int64_t *words = <int64_t *>workspace
        words[_LIMIT], words[_POSITION], words[_DONE] = limit, position, 0
        words[_LOG] = <int64_t>(workspace + _LOG_AT)
        words[_ARENA] = <int64_t>(workspace + _ARENA_AT)
        words[_OUTBOX] = <int64_t>(workspace + _OUTBOX_AT)
        words[_SMALL] = min(settings.small, _LARGEST_SMALL)
        # NumPy's errors are ignored, as a warning would run Python code within an iteration.
        token = PyContextVar_Set(_state, _ignoring) if self.calls else None
        cdef int64_t status = self.entry(words)
        _undo(<int64_t *>(workspace + _LOG_AT), <int64_t *>words[_LOG])
        if self.calls:
            PyContextVar_Reset(_state, token)
        return status

    cdef list publish(self, frame, int64_t *words, list inputs):
        cdef _Output each
        cdef _Input field
        cdef int64_t *record = <int64_t *>(<char *>words + _OUTBOX_AT)
        moved, old = {}, []
        while record < <int64_t *>words[_OUTBOX]:
            if record[0] == _RELEASE:
                Py_XDECREF(<PyObject *>record[1])
                record += 2
                continue
            target, form, length = self.appends[record[0]]
            (<list>inputs[target]).append(_value_of(form, record, inputs, moved))
            record += <int>length
        for number, field in enumerate(self.inputs):
            if field.kind == _FIELD:
                field.assign(inputs[field.parent], inputs[number], words + field.word)
        for each in self.outputs:
            if words[each.word]:
                value = _value_of(each.layouts[words[each.word] - 1], words, inputs, moved)
                old.append(each.exchange(frame, value))
        return old


cpdef obstacle():
    """The reason why no loop may run natively at the moment, or None."""
    cdef int tool
    if has_trace_function():
        return "a debugger, tracer or profiler is on"
    if _monitor is not None:
        for tool in range(6):
            if _monitor(tool) is not None:
                return "a debugger, tracer or profiler is on"
    if _is_finalizing():
        return "Python is about to exit"
    if settings.small < 2 or settings.array_scalars:
        return "KARRAY_SMALL or KARRAY_SCALARS gives single numbers to kernels"
    return None if float_errors.is_quiet() else "floating-point errors are to be raised"


cdef inline bint _is_indexed(x) except -1:
    if type(x) is range:
        return True
    if _is_row(x):
        # Counting costs a little, so a short list, or one of other things, is left alone.
        if length_of(x) <= _LONGEST_UNCOUNTED:
            return False
        first = (<list>x)[0] if type(x) is list else (<tuple>x)[0]
        return _is_row(first) or _place_of(first) >= 0
    return handles.is_array(x) or type(x) is _ndarray or type(x) is str


# These take tuples that `runner/loop_sites.py` has built, so their indices need no checks.
@cython.boundscheck(False)
cdef inline _part(given, Py_ssize_t place):
    return (<tuple>given)[place]


cdef _iterable(given, int depth):
    """The iterable of a `for` loop.

    `given` is the iterable itself if `depth` is 0, and otherwise a callable and its arguments, the
    last of which has the next lower depth.
    """
    if depth == 0:
        return given
    if depth == 1:
        return PyObject_Vectorcall(
            _part(given, 0), PySequence_Fast_ITEMS(given) + 1, PyTuple_GET_SIZE(given) - 1, NULL
        )
    if PyTuple_GET_SIZE(given) == 2:
        return _part(given, 0)(_iterable(_part(given, 1), depth - 1))
    return given[0](*given[1:-1], _iterable(given[-1], depth - 1))


cdef inline _last_of(given, int depth):
    """The innermost of what `_iterable` combines. No loop over them all has more items than it."""
    for _ in range(depth):
        given = _part(given, 1 if _part(given, 0) is enumerate else -1)
    return given


cdef bint _is_resumable(given, int depth) except -1:
    cdef Py_ssize_t place
    if depth == 0:
        return _is_indexed(given)
    combine, last = _part(given, 0), _part(given, -1)
    if combine is enumerate:
        if PyTuple_GET_SIZE(given) == 3:
            return depth == 1 and _is_indexed(_part(given, 1)) and type(last) is int
    elif combine is reversed:
        return depth == 1 and type(last) is not list and _is_indexed(last)
    elif combine is not zip:
        return False
    for place in range(1, PyTuple_GET_SIZE(given) - 1):
        if not _is_indexed(_part(given, place)):
            return False
    return _is_resumable(last, depth - 1)


cdef Py_ssize_t _reversed_length(given, int depth) except -2:
    """The length of the sequence that a resumable iterable reverses, or -1 if there is none."""
    if depth == 0:
        return -1
    given = <tuple>_last_of(given, depth - 1)
    return length_of(given[1]) if given[0] is reversed else -1


cdef _resumed(given, int depth, int64_t position):
    """Like `_iterable`, but without the first `position` items."""
    if depth == 0:
        # Unlike a slice, this sees the changes that the loop makes to a list's or array's length.
        items = iter(given)
        items.__setstate__(position)
        return items
    if given[0] is reversed:
        if type(given[1]) is range:
            return reversed(given[1][: len(given[1]) - position])
        items = reversed(given[1])
        items.__setstate__(len(given[1]) - 1 - position)
        return items
    if given[0] is zip:
        firsts = [_resumed(x, 0, position) for x in given[1:-1]]
        return zip(*firsts, _resumed(given[-1], depth - 1, position))
    return enumerate(_resumed(given[1], depth - 1, position), position + sum(given[2:]))


@cython.final
cdef class Site:
    """One loop of the program. `runner/loop_sites.py` shows the forms that count its turns.

    Its `heat` is what it has cost the interpreter, inner loops included, while no compiled code
    fitted its values. The next `turns_to_time` turns are timed, and `least_ns` is the least that one
    took for each operation of its estimated cost.

    `runs` counts how often the loop has started. A `for` over fewer than `least_length` items is too
    short to enter native code, and counts only for the loops around it. If the loop `runs_to_end`, a
    run during which nothing can fall due is counted whole, and Python iterates it directly.
    """

    cdef readonly object source, filename
    cdef readonly int number, depth, line, last_line
    cdef readonly int64_t turn_cost, native_turns
    cdef public int64_t weight, heat, due, pause, turns_to_time, runs, least_length
    cdef public double least_ns
    cdef public bint is_off, runs_to_end
    cdef public object record, note
    cdef readonly list programs
    cdef int64_t _backoff, _interpreted, _worked, _turn_start
    cdef bint _fits, _is_being_promoted

    def __init__(self, source, filename, number, depth, line, last_line, weight):
        """`number` is this loop's index among those of its `syntax.Source`."""
        self.source, self.filename, self.number, self.depth = source, filename, number, depth
        self.line, self.last_line, self.weight = line, last_line, weight
        self.programs, self.due = [], -1

    def __reduce__(self):
        """Some libraries pickle whole functions for other processes, with their sites."""
        place = self.number, self.depth, self.line, self.last_line, self.weight
        return Site, (self.source, self.filename, *place)

    cdef observe(self, given):
        """Note that the loop has run during a profile. A `for` loop gives what it runs over."""
        _observed.setdefault(self, self.native_turns)
        if given is not _missing and not _is_resumable(given, self.depth):
            self.note = "it does not run over a range, an array, a string or a list of numbers"

    cdef inline int turn(self) except -1:
        if PyList_GET_SIZE(_stopwatches):
            self.observe(_missing)
        if not self.is_off and self.count():
            self.attend(None)
        return 0

    cdef inline void begin_run(self) noexcept:
        self.runs += 1
        self._interpreted, self._worked = _interpreted, _worked

    def __pos__(self):
        self.begin_run()
        if PyList_GET_SIZE(_stopwatches):
            self.observe(_missing)

    def __neg__(self):
        self.turn()
        return True

    def __iter__(self):
        self.begin_run()
        return self

    def __next__(self):
        self.turn()
        if self.is_off:
            raise StopIteration
        return ()

    def __getitem__(self, given):
        global _interpreted, _worked
        cdef Py_ssize_t length
        if PyList_GET_SIZE(_stopwatches):
            self.observe(given)
        iterable = _iterable(given, self.depth) if self.depth else given
        if self.is_off or not (_is_resumable(given, self.depth) if self.depth else _is_indexed(given)):
            return iterable
        if self.pause or self.least_length or self.runs_to_end:
            length = length_of(_last_of(given, self.depth) if self.depth else given)
            if self.counted_whole(length):
                _interpreted += length * self.weight
                _worked += length * self.weight
                return iterable
        return self.counting(given, iterable)

    cdef Steps counting(self, given, iterable):
        cdef Steps steps = Steps.__new__(Steps)
        self.begin_run()
        steps.site, steps.given, steps.iterator = self, given, iter(iterable)
        steps.reversed_length = _reversed_length(given, self.depth)
        return steps

    cdef inline bint counted_whole(self, Py_ssize_t length) noexcept:
        """Account for a run of `length` turns at once, unless one of them may need `attend`."""
        if length < max(self.pause, self.least_length):
            self.pause = max(self.pause - length, 0)
            return True
        # The cost of inner loops is not known beforehand.
        if not (self.runs_to_end and self.turn_cost == self.weight) or self.turns_to_time > 0:
            return False
        # Native code that is being compiled may arrive during a long run.
        cdef int64_t most = min(self.due - self.heat, _LONGEST_ITERATION)
        if PyList_GET_SIZE(self.programs) or <double>length * self.weight > most:
            return False
        self.heat += length * self.weight
        self.runs += 1
        return True

    cdef inline bint count(self) noexcept:
        """Called before each iteration. Returns whether `attend` must be called too."""
        global _interpreted, _worked
        _interpreted += self.weight
        _worked += self.weight
        # Another thread's turn may have counted these operations already.
        self.turn_cost = max(_interpreted - self._interpreted, 1)
        if _worked - self._worked < _LONGEST_ITERATION and not self._fits:
            self.heat += self.turn_cost
        self._interpreted, self._worked = _interpreted, _worked
        if self.heat > self.due or self.turns_to_time > 0:
            return True
        # Threads count without a lock, and so may overshoot.
        if self.pause > 0:
            self.pause -= 1
            return False
        return PyList_GET_SIZE(self.programs) > 0

    cdef bint attend(self, Steps steps) except -1:
        """Time, promote or enter the loop. Returns False if native code has finished it."""
        if self.turns_to_time > 0:
            self.time_turn()
        elif self.heat > self.due:
            self.promote_alone(steps)
        try:
            if self.pause > 0:
                self.pause -= 1
            elif self.programs and _stopwatches:
                return timing.timed("kernels", self.continue_natively, steps)
            elif self.programs:
                return self.continue_natively(steps)
            return True
        finally:
            self._interpreted, self._worked = _interpreted, _worked

    cdef time_turn(self):
        cdef int64_t now = _clock()
        if self._turn_start:
            self.least_ns = min(self.least_ns, <double>(now - self._turn_start) / self.turn_cost)
        self.turns_to_time -= 1
        self._turn_start = _clock() if self.turns_to_time else 0

    cdef promote_alone(self, Steps steps):
        """Other threads that run the same loop go on in Python meanwhile."""
        with cython.critical_section(self):
            if self._is_being_promoted:
                return
            self._is_being_promoted = True
        try:
            self.promote(steps)
        finally:
            self._is_being_promoted = False

    cdef promote(self, Steps steps):
        if self.due < 0 and settings.compile == "hot":
            self.due = blueprint.WARM
        elif (reason := obstacle()) is None:
            frame = <object>PyEval_GetFrame()
            try:
                # Imported late, since most programs have no warm loop.
                from karray.loops import promotion

                promotion.promote(self, frame, steps)
            except RecursionError:
                self.due = 2 * self.heat
        else:
            self.note, self.due = reason, 2 * self.heat

    cpdef bint continue_natively(self, Steps steps) except -1:
        cdef int64_t status = _PAUSED, gain = 0
        cdef _Workspace workspace = _take_workspace()
        while status == _PAUSED:
            gain -= _ENTRY_COST
            if not workspace.block or obstacle() is not None:
                break
            status = self.run_once(steps, workspace.start, &gain)
            if status == _PAUSED:
                PyErr_CheckSignals()
                other_threads.let_run()
        if workspace.block and not _idle_workspaces:
            _idle_workspaces.append(workspace)
        # A loop that keeps losing time in native code is tried less and less often.
        loses = gain < 0 and settings.compile != "always"
        self.pause = self._backoff if loses else 0
        self._backoff = min(2 * self._backoff + 1, _LONGEST_PAUSE) if loses else 0
        return status != _EXHAUSTED

    cdef int64_t run_once(self, Steps steps, char *workspace, int64_t *gain) except -2:
        """Run the first program whose guards pass. Returns its status, or -1 if none can run."""
        global _interpreted, _worked
        cdef Program program
        cdef int64_t *words = <int64_t *>workspace
        cdef int64_t status, position = 0 if steps is None else steps.position
        frame = <object>PyEval_GetFrame()
        _interpreted += _ENTRY_COST
        # Native code would count back from the array's present end, and Python from its first.
        if steps is not None and steps.reversed_length != _reversed_length(steps.given, self.depth):
            return -1
        for program in self.programs:
            try:
                inputs = program.gather(frame, None if steps is None else steps.given, words)
            except RecursionError:
                return -1
            if inputs is not None:
                break
        else:
            self._fits = False
            return -1
        self._fits = True
        if program.needs_solitude and not other_threads.are_absent():
            return -1
        cdef int64_t calls = _calls
        status = program.run(workspace, _BUDGET // self.weight + 1, position)
        if words[_DONE]:
            if steps is not None:
                steps.position, steps.iterator = position + words[_DONE], None
            old = program.publish(frame, words, inputs)
        kept = words[_DONE] * self.weight + words[_KEPT]
        _worked += kept
        gain[0] += max(kept - (_calls - calls) * _CALL_WORK, 0) - (words[_SPENT] - words[_KEPT]) // 32
        self.native_turns += words[_DONE]
        if _stopwatches:
            program.statuses[status] = program.statuses.get(status, 0) + 1
        return status


@cython.final
@cython.freelist(16)
cdef class Steps:
    """The iterator of a `for` loop. Native code advances `position`, and discards `iterator`."""

    cdef Site site
    cdef object iterator
    cdef Py_ssize_t reversed_length
    cdef readonly object given
    cdef readonly int64_t position

    def __iter__(self):
        return self

    def __next__(self):
        if not self.site.is_off and self.site.count() and not self.site.attend(self):
            raise StopIteration
        if self.iterator is None:
            self.iterator = iter(_resumed(self.given, self.site.depth, self.position))
        self.position += 1
        cdef PyObject *item = NEXT_OF(<PyObject *>self.iterator)
        if item == NULL:
            raise StopIteration
        return STOLEN(item)
