"""The gates and relays that `relays.py` describes, in C."""

cimport cython
from cpython.object cimport PyObject, PyTypeObject

import operator
import pkgutil

import numpy as np

cdef extern from *:
    """
    /* This is C, since an error that passed through Cython would gain a line in its traceback. */

    #ifdef Py_GIL_DISABLED
    #define HAS_GIL 0
    #define LOAD_POINTER(place) _Py_atomic_load_ptr_acquire(place)
    #define EXCHANGE_POINTER(place, value) _Py_atomic_exchange_ptr(place, value)
    #else
    #define HAS_GIL 1
    #define LOAD_POINTER(place) (*(place))
    static inline PyObject *EXCHANGE_POINTER(PyObject **place, PyObject *value) {
        PyObject *former = *place;
        *place = value;
        return former;
    }
    #endif

    #if defined(_MSC_VER) && !defined(_Thread_local)
    #define _Thread_local __declspec(thread)
    #endif

    #define ITEMS_OF(tuple) (((PyTupleObject *)(tuple))->ob_item)

    enum { KINDS_KNOWN = 1024, RELAYS_KEPT = 256, MOST_LENT = 12, OF_INSTANCES = 1, DIVERTED = 2 };
    enum { START, GATE, PLAIN, LEND, RECEIVE, WATCHERS };
    typedef struct {
        PyObject_HEAD
        void *methods;
        PyObject *inspect, *route, *known[KINDS_KNOWN], *relays[RELAYS_KEPT];
    } GateFields;
    typedef struct {
        PyObject_HEAD
        PyObject *gate;
    } TrustedFields;
    typedef struct {
        PyObject_HEAD
        PyObject *target, *route;
        vectorcallfunc call;
    } RelayFields;
    static PyTypeObject *relay_type, *array_type;
    /* A dead relay, whose memory is quicker to reuse than to allocate. The GIL guards it. */
    static PyObject *spare_relay;
    #define ON_ROUTE(relay, part) PyTuple_GET_ITEM(((RelayFields *)(relay))->route, part)

    static PyObject *relay_call(PyObject *, PyObject *const *, size_t, PyObject *);

    static PyObject *new_relay(PyObject *target, PyObject *route) {
        RelayFields *made = HAS_GIL && spare_relay
            ? (RelayFields *)PyObject_Init(EXCHANGE_POINTER(&spare_relay, NULL), relay_type)
            : PyObject_New(RelayFields, relay_type);
        if (!made) return NULL;
        made->target = Py_NewRef(target), made->route = Py_NewRef(route), made->call = relay_call;
        return (PyObject *)made;
    }

    static void discard_relay(PyObject *dead) {
        PyObject *target = ((RelayFields *)dead)->target, *route = ((RelayFields *)dead)->route;
        if (HAS_GIL && !spare_relay) spare_relay = dead;
        else PyObject_Free(dead);
        if (PyType_HasFeature(relay_type, Py_TPFLAGS_HEAPTYPE)) Py_DECREF(relay_type);
        Py_DECREF(target);
        Py_DECREF(route);
    }

    static inline PyObject *tagged_kind(PyObject *x) {
        if (PyMethod_Check(x)) x = PyMethod_GET_FUNCTION(x);
        if (PyFunction_Check(x)) return PyFunction_GET_GLOBALS(x);
        PyTypeObject *type = Py_TYPE(x);
        if (type == &PyCFunction_Type || type == &PyCMethod_Type) {
            PyObject *self = ((PyCFunctionObject *)x)->m_self;
            if (!self) return x;
            type = Py_TYPE(x = self);
        }
        int is_own_kind = type == &PyModule_Type || PyType_Check(x);
        if (is_own_kind || (type->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR)) return x;
        /* The tag keeps a class's instances distinct from the class itself. */
        return (PyObject *)((size_t)type | OF_INSTANCES);
    }

    #define HELD(kind) ((PyObject *)((size_t)(kind) & ~(size_t)(OF_INSTANCES | DIVERTED)))
    #define KIND_OF(x) Py_NewRef(HELD(tagged_kind(x)))
    #define HASH_OF(x, way) ((size_t)(x) * 0x9E3779B97F4A7C15ull >> (40 + 12 * (way)))
    /* A kind has two places. With one, two kinds of a hot loop would now and then evict each other. */
    #define PLACE_OF(gate, kind, way) (((GateFields *)(gate))->known + HASH_OF(kind, way) % KINDS_KNOWN)

    /* A debugger that steps into the user's call must not land in the boundary's own code. */
    static Py_NO_INLINE PyObject *call_untraced(PyObject *function, PyObject **args, size_t count) {
        PyThreadState *thread = PyThreadState_Get();
        PyThreadState_EnterTracing(thread);
        PyObject *result = PyObject_Vectorcall(function, args, count, NULL);
        PyThreadState_LeaveTracing(thread);
        return result;
    }

    /* Whether keeping an object keeps nothing alive but a module, or a kind that is kept anyway. */
    static inline int is_lasting(PyObject *x, size_t kind) {
        PyFunctionObject *function = (PyFunctionObject *)x;
        if (PyFunction_Check(x)) return PyDict_GetItem(function->func_globals, function->func_name) == x;
        return (PyObject *)kind == x || (PyCFunction_CheckExact(x) && PyModule_CheckExact(HELD(kind)));
    }

    /* Making and freeing a relay would add a fifth to the time of a short function. */
    static Py_NO_INLINE PyObject *relay_for(GateFields *gate, PyObject *x, size_t kind) {
        PyObject **kept = gate->relays + HASH_OF(x, 0) % RELAYS_KEPT;
        if (HAS_GIL && *kept && ((RelayFields *)*kept)->target == x) return Py_NewRef(*kept);
        PyObject *made = new_relay(x, gate->route);
        if (HAS_GIL && made && is_lasting(x, kind)) Py_XSETREF(*kept, Py_NewRef(made));
        return made;
    }

    /* Most objects are instances, so that kind is tried before the object's own is worked out. */
    static inline int is_trusted_instance(PyObject *gate, PyObject *x) {
        size_t kind = (size_t)Py_TYPE(x) | OF_INSTANCES;
        return (size_t)LOAD_POINTER(PLACE_OF(gate, kind, 0)) == kind;
    }

    static PyObject *pass_gate(PyObject *gate, PyObject *x) {
        if (is_trusted_instance(gate, x)) return Py_NewRef(x);
        size_t kind = (size_t)tagged_kind(x);
        size_t known = (size_t)LOAD_POINTER(PLACE_OF(gate, kind, 0));
        if ((known & ~(size_t)DIVERTED) != kind) known = (size_t)LOAD_POINTER(PLACE_OF(gate, kind, 1));
        if (known == kind) return Py_NewRef(x);
        if (known == (kind | DIVERTED)) return relay_for((GateFields *)gate, x, kind);
        return call_untraced(((GateFields *)gate)->inspect, &x, 1);
    }

    static Py_NO_INLINE int passes_unchanged(PyObject *gate, PyObject *x) {
        PyObject *passed = pass_gate(gate, x);
        Py_XDECREF(passed);
        return passed ? passed == x : -1;
    }

    static int is_trusted(PyObject *trusted, PyObject *x) {
        PyObject *gate = ((TrustedFields *)trusted)->gate;
        return is_trusted_instance(gate, x) ? 1 : passes_unchanged(gate, x);
    }

    static void note_kind(PyObject *gate, PyObject *x, int is_diverted) {
        size_t kind = (size_t)tagged_kind(x);
        /* A method of a method, such as `x.f.__sizeof__`, must not stand for all methods. */
        PyTypeObject *type = (PyTypeObject *)HELD(kind);
        int is_method = type == &PyMethod_Type || type == &PyCFunction_Type || type == &PyCMethod_Type;
        if (is_method && (kind & OF_INSTANCES)) return;
        PyObject **first = PLACE_OF(gate, kind, 0);
        Py_INCREF(HELD(kind));
        PyObject *former = EXCHANGE_POINTER(first, (PyObject *)(kind | (is_diverted ? DIVERTED : 0)));
        size_t evicted = (size_t)former & ~(size_t)DIVERTED;
        if (former && evicted != kind && PLACE_OF(gate, evicted, 1) != first)
            former = EXCHANGE_POINTER(PLACE_OF(gate, evicted, 1), former);
        Py_XDECREF(HELD(former));
    }

    static void forget_kinds(PyObject *gate) {
        for (int n = 0; n < KINDS_KNOWN; n++) {
            PyObject *former = EXCHANGE_POINTER(((GateFields *)gate)->known + n, NULL);
            Py_XDECREF(HELD(former));
        }
        for (int n = 0; n < RELAYS_KEPT; n++) Py_CLEAR(((GateFields *)gate)->relays[n]);
    }

    static PyObject *operations;
    static _Thread_local void *relaying;
    enum { POWER = 12, COMPARISONS, GETITEM = COMPARISONS + 6, SETITEM, DELITEM, SETATTR };

    /* Only the GIL keeps other threads from changing the list meanwhile. */
    static int is_short_list_of_numbers(PyObject *x) {
        if (!(HAS_GIL && PyList_CheckExact(x) && PyList_GET_SIZE(x) < 16)) return 0;
        for (Py_ssize_t n = 0; n < PyList_GET_SIZE(x); n++)
            if (!PyLong_CheckExact(PyList_GET_ITEM(x, n)) && !PyFloat_Check(PyList_GET_ITEM(x, n))) return 0;
        return 1;
    }

    static Py_NO_INLINE int is_plain_object(PyObject *kinds, PyObject *x, int depth);

    static inline int are_plain(PyObject *kinds, PyObject *const *items, Py_ssize_t count, int depth) {
        for (Py_ssize_t n = 0; n < count; n++) {
            PyObject *x = items[n];
            int is_number = PyLong_CheckExact(x) || PyFloat_CheckExact(x) || PyBool_Check(x);
            if (!is_number && !is_plain_object(kinds, x, depth)) return 0;
        }
        return 1;
    }

    static int is_plain_object(PyObject *kinds, PyObject *x, int depth) {
        if (is_short_list_of_numbers(x)) return 1;
        if (PyTuple_CheckExact(x) && depth && PyTuple_GET_SIZE(x) < 16)
            return are_plain(kinds, ITEMS_OF(x), PyTuple_GET_SIZE(x), depth - 1);
        int is_found = PySet_Contains(kinds, (PyObject *)Py_TYPE(x));
        return is_found < 0 ? (PyErr_Clear(), 0) : is_found;
    }

    static inline int may_hold_arrays(PyObject *plain, PyObject *result) {
        if (PyTuple_CheckExact(result) || PyList_CheckExact(result)) return !is_plain_object(plain, result, 2);
        return Py_IS_TYPE(result, array_type) || PyTuple_Check(result) || PyDict_CheckExact(result);
    }

    /* Steals the reference to the result, so that `finish` can tell who else holds it. The first
       `count` arguments and what was lent for them follow it in the box. */
    static PyObject *finished(PyObject *finish, PyObject *result, PyObject *const *args,
                              PyObject **lent, Py_ssize_t count) {
        PyObject *box = PyList_New(result ? 1 + 2 * count : 0);
        if (!box) return Py_DecRef(result), NULL;
        if (result) PyList_SET_ITEM(box, 0, result);
        for (Py_ssize_t n = 0; result && n < count; n++) {
            PyList_SET_ITEM(box, 1 + 2 * n, Py_NewRef(args[n]));
            PyList_SET_ITEM(box, 2 + 2 * n, Py_NewRef(lent[n]));
        }
        result = call_untraced(finish, &box, 1);
        Py_DECREF(box);
        return result;
    }

    /* Returns how many of the arguments it could replace without `start`. -1 means an error. */
    static Py_ssize_t lend_each(PyObject *self, PyObject *function, PyObject *const *args,
                                Py_ssize_t total, int skipped, PyObject **lent) {
        for (Py_ssize_t n = 0; n < total; n++) {
            Py_ssize_t first = skipped;
            if (n < skipped || are_plain(ON_ROUTE(self, PLAIN), args + n, 1, 2)) {
                lent[n] = Py_NewRef(args[n]);
                continue;
            }
            /* Only `start` can tell whether these run a library's code or the user's. */
            if (PyType_Check(function) || function == PyTuple_GET_ITEM(operations, SETATTR)) return n;
            while (args[first] != args[n]) first++;
            lent[n] = first < n ? Py_NewRef(lent[first]) : call_untraced(ON_ROUTE(self, LEND), (PyObject **)args + n, 1);
            if (lent[n] == Py_None) return Py_DecRef(Py_None), n;
            if (!lent[n]) {
                for (; n; n--) Py_DECREF(lent[n - 1]);
                return -1;
            }
        }
        return total;
    }

    static PyObject *run_started(PyObject *self, PyObject *function, PyObject *args, PyObject *named) {
        PyObject *given[] = {((RelayFields *)self)->target, function, args, named};
        PyObject *call = call_untraced(ON_ROUTE(self, START), given, 4);
        if (!call) return NULL;
        PyObject *finish = Py_NewRef(PyTuple_GET_ITEM(call, 3)), *type, *error, *traceback;
        PyObject **parts = ITEMS_OF(call);
        void *outer = relaying;
        relaying = PyEval_GetFrame();
        PyObject *result = PyObject_Call(parts[0], parts[1], parts[2] == Py_None ? NULL : parts[2]);
        relaying = outer;
        PyErr_Fetch(&type, &error, &traceback);
        Py_DECREF(call);
        result = finished(finish, result, NULL, NULL, 0);
        Py_DECREF(finish);
        if (!type) return result;
        Py_XDECREF(result);
        PyErr_Restore(type, error, traceback);
        return NULL;
    }

    /* A callback tells from its caller's frame that a Python function has called it. Compiled code
       has no frame, so the user's frame is marked instead. */
    static inline PyObject *call_library(PyObject *function, PyObject *const *args, size_t count,
                                         PyObject *names) {
        if (PyFunction_Check(function))
            return ((PyFunctionObject *)function)->vectorcall(function, args, count, names);
        void **innermost = &relaying, *outer = *innermost;
        *innermost = PyEval_GetFrame();
        PyObject *result = PyObject_Vectorcall(function, args, count, names);
        *innermost = outer;
        return result;
    }

    /* The arguments are as in a vectorcall. The first `skipped` of them do not cross. */
    static inline PyObject *run_relay(PyObject *self, PyObject *function, PyObject *const *args,
                                      size_t flagged_count, PyObject *names, int skipped) {
        Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
        Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
        if (total <= MOST_LENT && ON_ROUTE(self, PLAIN) != Py_None && !PyList_GET_SIZE(ON_ROUTE(self, WATCHERS))) {
            PyObject *lent[MOST_LENT], *x = NULL;
            int is_plain = are_plain(ON_ROUTE(self, PLAIN), args + skipped, total - skipped, 2);
            Py_ssize_t done = is_plain ? 0 : lend_each(self, function, args, total, skipped, lent);
            if (is_plain || done == total) {
                x = call_library(function, is_plain ? args : lent, count, names);
                if (x && may_hold_arrays(ON_ROUTE(self, PLAIN), x))
                    x = finished(ON_ROUTE(self, RECEIVE), x, args + skipped, lent + skipped, is_plain ? 0 : total - skipped);
            }
            for (Py_ssize_t n = 0; n < done; n++) Py_DECREF(lent[n]);
            if (is_plain || done == total || done < 0) return x;
        }
        PyObject *positional = PyTuple_New(count), *result = NULL;
        if (!positional) return NULL;
        for (Py_ssize_t n = 0; n < count; n++) PyTuple_SET_ITEM(positional, n, Py_NewRef(args[n]));
        PyObject *named = total > count ? PyDict_New() : Py_NewRef(Py_None);
        for (Py_ssize_t n = count; named && n < total; n++)
            if (PyDict_SetItem(named, PyTuple_GET_ITEM(names, n - count), args[n])) Py_CLEAR(named);
        if (named) result = run_started(self, function, positional, named);
        Py_XDECREF(named);
        Py_DECREF(positional);
        return result;
    }

    static PyObject *relay_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names) {
        return run_relay(self, ((RelayFields *)self)->target, args, count, names, 0);
    }

    static PyObject *relay_operation(PyObject *self, int operation, PyObject *x, PyObject *y) {
        PyObject *args[] = {((RelayFields *)self)->target, x, y};
        return run_relay(self, PyTuple_GET_ITEM(operations, operation), args, y ? 3 : 2, NULL, 1);
    }

    static int status_of(PyObject *result) {
        Py_XDECREF(result);
        return result ? 0 : -1;
    }

    /* A relay is only ever the left operand. */
    #define EACH_OPERATOR(X) \
        X(0, add) X(1, subtract) X(2, multiply) X(3, true_divide) X(4, floor_divide) \
        X(5, remainder) X(6, matrix_multiply) X(7, and) X(8, or) X(9, xor) X(10, lshift) X(11, rshift)
    #define OPERATOR(number, name) static PyObject *relay_##name(PyObject *self, PyObject *other) { \
        return relay_operation(self, number, other, NULL); }
    #define OPERATOR_SLOT(number, name) .nb_##name = relay_##name,
    EACH_OPERATOR(OPERATOR)

    static PyObject *relay_power(PyObject *self, PyObject *other, PyObject *modulus) {
        return relay_operation(self, POWER, other, NULL);
    }

    static PyObject *relay_compare(PyObject *self, PyObject *other, int comparison) {
        return relay_operation(self, COMPARISONS + comparison, other, NULL);
    }

    static PyObject *relay_getitem(PyObject *self, PyObject *key) {
        return relay_operation(self, GETITEM, key, NULL);
    }

    static int relay_setitem(PyObject *self, PyObject *key, PyObject *value) {
        return status_of(relay_operation(self, value ? SETITEM : DELITEM, key, value));
    }

    static int relay_setattr(PyObject *self, PyObject *name, PyObject *value) {
        return status_of(relay_operation(self, SETATTR, name, value));
    }

    static PyObject *relay_getattr(PyObject *self, PyObject *name) {
        PyObject *found = PyObject_GetAttr(((RelayFields *)self)->target, name);
        if (found) Py_SETREF(found, pass_gate(ON_ROUTE(self, GATE), found));
        return found;
    }

    static int complete(PyTypeObject *gate, PyTypeObject *trusted, PyTypeObject *relay,
                        PyTypeObject *array, PyObject *given_operations) {
        static PyNumberMethods numbers = {EACH_OPERATOR(OPERATOR_SLOT) .nb_power = relay_power};
        static PyMappingMethods subscripts = {NULL, relay_getitem, relay_setitem};
        static PyMappingMethods passing = {NULL, pass_gate, NULL};
        static PySequenceMethods testing = {.sq_contains = is_trusted};
        if (gate->tp_basicsize != sizeof(GateFields) || trusted->tp_basicsize != sizeof(TrustedFields)
            || relay->tp_basicsize != sizeof(RelayFields)) {
            PyErr_SetString(PyExc_TypeError, "gates and relays do not have the expected fields");
            return -1;
        }
        operations = Py_NewRef(given_operations), relay_type = relay;
        gate->tp_as_mapping = &passing, trusted->tp_as_sequence = &testing;
        array_type = array, relay->tp_dealloc = discard_relay;
        relay->tp_vectorcall_offset = offsetof(RelayFields, call);
        relay->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
        relay->tp_call = PyVectorcall_Call, relay->tp_as_number = &numbers;
        relay->tp_as_mapping = &subscripts, relay->tp_richcompare = relay_compare;
        relay->tp_getattro = relay_getattr, relay->tp_setattro = relay_setattr;
        return 0;
    }
    """
    void *relaying
    object KIND_OF(object x)
    void note_kind(object gate, object x, bint is_diverted)
    object new_relay(object target, object route)
    void forget_kinds(object gate)
    int complete(
        PyTypeObject *gate, PyTypeObject *trusted, PyTypeObject *relay, PyTypeObject *array,
        object operations,
    ) except -1


cpdef kind_of(x):
    return KIND_OF(x)


@cython.final
cdef class Gate:
    def __init__(self, inspect):
        self._inspect = inspect

    def __reduce__(self):
        return pkgutil.resolve_name, ("numpy:s_",)

    cpdef trust(self, x):
        note_kind(self, x, False)

    cpdef divert(self, x, route):
        self._route = route
        note_kind(self, x, True)

    def forget(self):
        forget_kinds(self)


@cython.final
cdef class Trusted:
    cdef Gate _gate

    def __init__(self, gate):
        self._gate = gate

    def __reduce__(self):
        return tuple, ()


@cython.final
@cython.no_gc
cdef class Relay:
    cdef object _target, _route
    cdef void *_call


cpdef relay(target, route):
    return new_relay(target, route)


cpdef bint is_relaying(frame) noexcept:
    return <void *>frame == relaying


_RELAYED = "add sub mul truediv floordiv mod matmul and or xor lshift rshift pow lt le eq ne gt ge"
_RELAYED += " getitem setitem delitem"
complete(
    <PyTypeObject *>Gate,
    <PyTypeObject *>Trusted,
    <PyTypeObject *>Relay,
    <PyTypeObject *>np.ndarray,
    (*[getattr(operator, f"__{name}__") for name in _RELAYED.split()], setattr),
)
