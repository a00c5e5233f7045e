"""The steps that `native.py` describes, in C."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBUF_FORMAT, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from cpython.weakref cimport PyWeakref_NewRef
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from libc.string cimport memcmp, memcpy, memmove, memset

import struct
import threading

import numpy as np

cdef extern from *:
    """
    #include <numpy/arrayscalars.h>

    #ifdef Py_GIL_DISABLED
    #define HAS_GIL 0
    #else
    #define HAS_GIL 1
    #endif

    /* From Python 3.14 on, the interpreter does not count its own references to a variable. */
    #if PY_VERSION_HEX >= 0x030E0000
    #define IS_TEMPORARY(x) PyUnstable_Object_IsUniqueReferencedTemporary(x)
    #else
    #define IS_TEMPORARY(x) (Py_REFCNT(x) == 1)
    #endif

    static PyObject *new_float64(double value) {
        PyObject *number = PyArrayScalar_New(Double);
        if (number) PyArrayScalar_ASSIGN(number, Double, value);
        return number;
    }

    static PyObject *referent_of(PyObject *reference) {
    #if PY_VERSION_HEX >= 0x030D0000
        PyObject *found;
        return PyWeakref_GetRef(reference, &found) ? found : Py_NewRef(Py_None);
    #else
        return Py_XNewRef(PyWeakref_GetObject(reference));
    #endif
    }

    static PyObject *value_in_context(PyObject *variable) {
        PyObject *value;
        return PyContextVar_Get(variable, NULL, &value) ? NULL : value ? value : Py_NewRef(Py_None);
    }

    /* Dead instances by their size, whose memory is quicker to reuse than to allocate. The GIL
       guards them, so without one there are none. */
    enum { MOST_WORDS = 24, MOST_SPARES = 64 };
    static struct { size_t count; PyObject *objects[MOST_SPARES]; } spares[MOST_WORDS];
    #define SPARES_OF(type) (&spares[(type)->tp_basicsize / sizeof(void *)])

    /* The instance is never in a cycle, so the garbage collector does not track it. */
    static inline PyObject *blank(PyTypeObject *type) {
        if (!HAS_GIL || !SPARES_OF(type)->count) return PyObject_GC_New(PyObject, type);
        return PyObject_Init(SPARES_OF(type)->objects[--SPARES_OF(type)->count], type);
    }

    static PyObject *take_spare(PyTypeObject *type, Py_ssize_t items) {
        PyObject *made = blank(type);
        if (made) memset(made + 1, 0, type->tp_basicsize - sizeof(PyObject));
        return made;
    }

    static void keep_spare(void *dead) {
    #ifndef __SANITIZE_ADDRESS__
        PyTypeObject *type = Py_TYPE((PyObject *)dead);
        if (HAS_GIL && SPARES_OF(type)->count < MOST_SPARES) {
            SPARES_OF(type)->objects[SPARES_OF(type)->count++] = dead;
            return;
        }
    #endif
        PyObject_GC_Del(dead);
    }

    static int recycle(PyTypeObject *type) {
        if (!PyType_IS_GC(type) || type->tp_basicsize >= MOST_WORDS * (Py_ssize_t)sizeof(void *)) {
            PyErr_Format(PyExc_TypeError, "the instances of %R cannot be recycled", type);
            return -1;
        }
        type->tp_alloc = take_spare;
        type->tp_free = keep_spare;
        return 0;
    }

    typedef struct {
        PyObject_HEAD
        PyObject *weak_references, *fields[3];
    } HandleFields;

    static void discard_handle(PyObject *dead) {
        PyTypeObject *type = Py_TYPE(dead);
        if (((HandleFields *)dead)->weak_references) PyObject_ClearWeakRefs(dead);
        for (int n = 0; n < 3; n++) Py_XDECREF(((HandleFields *)dead)->fields[n]);
        keep_spare(dead);
        Py_DECREF(type);
    }

    #define DISCARD_HANDLE ((void *)discard_handle)

    static PyObject *make_handle(PyObject *type, PyObject *host, PyObject *view, PyObject *base) {
        HandleFields *made = (HandleFields *)blank((PyTypeObject *)type);
        if (!made) return NULL;
        made->weak_references = NULL;
        made->fields[0] = Py_NewRef(host);
        made->fields[1] = Py_NewRef(view);
        made->fields[2] = Py_NewRef(base);
        return (PyObject *)made;
    }

    /* Replace Python's slow generic deallocation and operator lookup for a subclass. */
    static int streamline(PyTypeObject *type) {
        if (type->tp_basicsize != sizeof(HandleFields)) {
            PyErr_Format(PyExc_TypeError, "%R adds fields to a handle", type);
            return -1;
        }
        type->tp_dealloc = discard_handle;
        void **own = (void **)type->tp_as_number, **inherited = (void **)type->tp_base->tp_as_number;
        for (size_t n = 0; n < sizeof(PyNumberMethods) / sizeof(void *); n++)
            if (inherited[n]) own[n] = inherited[n];
        /* Cython gives operators no signature, which a docstring can supply. */
        PyMethodDef *method = type->tp_base->tp_methods;
        for (; method && method->ml_name; method++) {
            PyObject *model = PyDict_GetItemString(PyArray_Type.tp_dict, method->ml_name);
            if (!method->ml_doc && model && Py_IS_TYPE(model, &PyWrapperDescr_Type))
                method->ml_doc = ((PyWrapperDescrObject *)model)->d_base->doc;
        }
        return 0;
    }

    static void discard_as_base(PyObject *dead) {
        PyTypeObject *type = Py_TYPE(dead);
        type->tp_base->tp_dealloc(dead);
        if (!PyType_HasFeature(type->tp_base, Py_TPFLAGS_HEAPTYPE)) Py_DECREF(type);
    }

    /* Like `streamline`, for a final subclass of any other compiled class. */
    static void thin(PyTypeObject *type) {
        PyTypeObject *base = type->tp_base;
        if (base == &PyBaseObject_Type || type->tp_basicsize != base->tp_basicsize) return;
        type->tp_flags &= ~Py_TPFLAGS_BASETYPE;
        type->tp_dealloc = discard_as_base;
        if (base->tp_iternext) type->tp_iternext = base->tp_iternext;
    }

    static void use_vectorcall(PyTypeObject *type, Py_ssize_t offset, int binds) {
        type->tp_vectorcall_offset = offset;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | (binds ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
    }

    #define SET_GETBUFFER(type, function) ((type)->tp_as_buffer->bf_getbuffer = (function))
    #define INT64_VALUE(number) PyArrayScalar_VAL(number, Int64)
    #define ITEMS_OF(tuple) (((PyTupleObject *)(tuple))->ob_item)
    #define START_OF(slice) (((PySliceObject *)(slice))->start)
    #define STOP_OF(slice) (((PySliceObject *)(slice))->stop)
    #define STEP_OF(slice) (((PySliceObject *)(slice))->step)
    #define CLEAR_OWNER(buffer) ((buffer)->obj = NULL)
    """
    const bint HAS_GIL
    bint IS_TEMPORARY(object x)
    object new_float64(double value)
    object referent_of(object reference)
    object value_in_context(object variable)
    int recycle(PyTypeObject *kind) except -1
    int streamline(PyTypeObject *kind) except -1
    void thin(PyTypeObject *kind)
    void use_vectorcall(PyTypeObject *kind, Py_ssize_t offset, bint binds)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyObject_Vectorcall(object function, PyObject **args, size_t count, PyObject *names)
    void *DISCARD_HANDLE
    object make_handle(object kind, object host_array, object graph_view, object view_base)
    void SET_GETBUFFER(PyTypeObject *kind, int (*function)(object, Py_buffer *, int) except -1)
    long long INT64_VALUE(object number)
    PyObject **ITEMS_OF(object items)
    PyObject *START_OF(object entry)
    PyObject *STOP_OF(object entry)
    PyObject *STEP_OF(object entry)
    void CLEAR_OWNER(Py_buffer *buffer)
    Py_ssize_t Py_REFCNT(PyObject *x)
    Py_ssize_t PySlice_AdjustIndices(Py_ssize_t, Py_ssize_t *, Py_ssize_t *, Py_ssize_t)
    object PyArray_NewFromDescr(
        PyTypeObject *kind, cnp.dtype dtype, int rank, cnp.npy_intp *shape, cnp.npy_intp *strides,
        void *data, int flags, PyObject *parent
    )
    int PyArray_SetBaseObject(cnp.ndarray array, object base) except -1
    object PyArray_Scalar(void *data, cnp.dtype dtype, PyObject *base)

ctypedef void (*Kernel)(const char *, long long, long long) noexcept nogil
ctypedef void (*Share)(size_t, size_t, const char *, long long, long long, long long) noexcept nogil
ctypedef object (*Call)(object, PyObject *, PyObject *)

cdef enum:
    MOST_AXES = 64
    KEYS_KEPT = 512
    FEW_INDICES = 32

cnp.import_array()

IS_COMPILED = True

_ndarray = np.ndarray
_discard_handle = DISCARD_HANDLE
cdef object _float64 = np.float64, _int64 = np.int64, _true = np.True_, _false = np.False_
cdef object _spare_constant = np.zeros(()), _float64_dtype = np.dtype(np.float64)
cdef object _int64_dtype = np.dtype(np.int64)
cdef frozenset _NUMBERS = frozenset(
    {bool, int, float, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")}
)
cdef tuple _nothing = ()
# In a subscript's key, values above any index stand for None, `...` and slices.
cdef long long _MOST_INDEX = <long long>1 << 60
cdef long long _NONE = _MOST_INDEX, _ELLIPSIS = _MOST_INDEX + 1, _SLICE = _MOST_INDEX + 2
cdef dict _intercepted = {}
cdef list _recent_keys = [b""] * KEYS_KEPT


@cython.final
cdef class Lock:
    """Like `threading.RLock`, at a third of the cost. The GIL guards its fields.

    The lock goes to the thread that has waited longest, so a busy thread cannot starve the others.
    Without a GIL, `_waiters` is a `threading.RLock` instead of a list, and does all the work.
    """

    def __cinit__(self):
        self._waiters = [] if HAS_GIL else threading.RLock()

    cpdef bint acquire(self, bint blocking=True) except -1:
        if not HAS_GIL:
            return self._waiters.acquire(blocking)
        cdef unsigned long thread = <unsigned long>PyThread_get_thread_ident()
        if self._owner and self._owner != thread:
            if not blocking:
                return False
            self._wait(thread)
        self._owner = thread
        self._depth += 1
        return True

    cpdef release(self):
        if not HAS_GIL:
            return self._waiters.release()
        if not self._depth or self._owner != <unsigned long>PyThread_get_thread_ident():
            raise RuntimeError("cannot release un-acquired lock")
        self._depth -= 1
        if not self._depth:
            self._hand_on()

    cdef _wait(self, unsigned long thread):
        gate = threading.Lock()
        gate.acquire()
        waiter = thread, gate
        self._waiters.append(waiter)
        try:
            while self._owner and self._owner != thread:
                gate.acquire()
        except BaseException:
            self._waiters.remove(waiter)
            if self._owner == thread and not self._depth:
                self._hand_on()
            raise
        self._waiters.remove(waiter)

    cdef _hand_on(self):
        if not <list>self._waiters:
            self._owner = 0
            return
        self._owner = self._waiters[0][0]
        # A signal handler may be waiting too, inside its thread's own wait.
        for thread, gate in self._waiters:
            if thread == self._owner and gate.locked():
                gate.release()

    def __enter__(self):
        self.acquire()

    def __exit__(self, kind, error, traceback):
        self.release()

    def _is_owned(self):
        if not HAS_GIL:
            return self._waiters._is_owned()
        return self._depth > 0 and self._owner == <unsigned long>PyThread_get_thread_ident()


def forget_waiters(Lock lock):
    cdef unsigned long thread = <unsigned long>PyThread_get_thread_ident()
    if HAS_GIL:
        lock._waiters = [waiter for waiter in lock._waiters if waiter[0] == thread]


cdef bytes _interned(const long long *words, Py_ssize_t count):
    """The words as bytes. A recent equal key is reused, since its hash is already computed."""
    cdef unsigned long long mixed = 0
    cdef Py_ssize_t at, nbytes = count * sizeof(long long)
    for at in range(count):
        mixed = (mixed + <unsigned long long>words[at] + 1) * 0x9E3779B97F4A7C15ULL
    at = (mixed >> 40) % KEYS_KEPT
    cdef bytes key = <bytes>_recent_keys[at]
    if len(key) != nbytes or memcmp(PyBytes_AS_STRING(key), words, nbytes):
        _recent_keys[at] = key = PyBytes_FromStringAndSize(<const char *>words, nbytes)
    return key


def forget_keys():
    _recent_keys[:] = [b""] * KEYS_KEPT


@cython.final
@cython.freelist(4)
cdef class Key:
    def __cinit__(self):
        self._words, self._room = self._first_words, sizeof(self._first_words) // sizeof(long long)

    def __dealloc__(self):
        if self._words != self._first_words:
            PyMem_Free(self._words)

    cpdef int add(self, long long word) except -1:
        cdef long long *larger
        if self._count == self._room:
            larger = <long long *>PyMem_Malloc(4 * self._room * sizeof(long long))
            if larger == NULL:
                raise MemoryError
            memcpy(larger, self._words, self._count * sizeof(long long))
            if self._words != self._first_words:
                PyMem_Free(self._words)
            self._words, self._room = larger, 4 * self._room
        self._words[self._count] = word
        self._count += 1
        return 0

    cpdef long long at(self, Py_ssize_t place) except? -1:
        if not 0 <= place < self._count:
            raise IndexError(place)
        return self._words[place]

    cpdef frozen(self):
        return _interned(self._words, self._count)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class IdentityMap:
    """The first few pairs are searched in order, which is quicker than making a dict."""

    def __dealloc__(self):
        while self._count:
            self._count -= 1
            Py_XDECREF(self._first[self._count].value)

    cpdef get(self, key):
        cdef Py_ssize_t at
        for at in range(self._count):
            if self._first[at].key == <PyObject *>key:
                return <object>self._first[at].value
        return None if self._rest is None else self._rest.get(identity(key))

    cpdef put(self, key, value):
        cdef Py_ssize_t at = 0
        cdef PyObject *former = NULL
        while at < self._count and self._first[at].key != <PyObject *>key:
            at += 1
        if at < self._count:
            former = self._first[at].value
        elif at < FIRST_PAIRS:
            self._count += 1
        else:
            self._rest = self._rest or {}
            self._rest[identity(key)] = value
            return
        Py_INCREF(value)
        self._first[at].key, self._first[at].value = <PyObject *>key, <PyObject *>value
        Py_XDECREF(former)

    cpdef list values(self):
        cdef list found = [<object>self._first[at].value for at in range(self._count)]
        return found if self._rest is None else [*found, *self._rest.values()]

    cpdef list identities(self):
        return [*[<size_t>self._first[at].key for at in range(self._count)], *(self._rest or ())]

    cpdef clear(self):
        self._rest = None
        while self._count:
            self._count -= 1
            Py_XDECREF(self._first[self._count].value)


cpdef IdentityMap new_identity_map():
    return IdentityMap.__new__(IdentityMap)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Arguments:
    """The caller owns the arguments, so an instance is emptied when its call ends."""

    cdef option(self, name, default):
        cdef Py_ssize_t at
        for at in range(self.count, self.total):
            if self.names[at - self.count] == name:
                return <object>self._given[at]
        return default

    cdef tuple positional(self):
        return _tuple_of(self._given, self.count)

    cdef dict named(self):
        cdef dict options = {} if self.total > self.count else None
        cdef Py_ssize_t at
        for at in range(self.count, self.total):
            options[self.names[at - self.count]] = <object>self._given[at]
        return options

    cdef passed_to(self, function):
        cdef Forwarder inner
        if self._lent_count == 0 and isinstance(function, Forwarder):
            inner = <Forwarder>function
            if inner.direct is None and inner.kept_type is None:
                return inner.called(self)
        return PyObject_Vectorcall(function, self._given, self.count, _names_of(self))

    cdef lent_to(self, function):
        if self._lent_count != self.total:
            raise IndexError(self._lent_count)
        return PyObject_Vectorcall(function, self._lent, self.count, _names_of(self))


# Making an instance takes as long as the rest of a short call, so one is reused under the GIL.
cdef Arguments _spare_arguments = Arguments()


cdef inline PyObject *_names_of(Arguments args) noexcept:
    return <PyObject *>args.names if args.total > args.count else NULL


cdef class Forwarder:
    def __cinit__(self):
        self._vectorcall = <void *>_forwarding_call

    cdef bint forwards(self, Py_ssize_t count, bint has_names, double greatest) except -1:
        return False

    cdef received(self, array):
        return array

    cdef called(self, Arguments args):
        raise NotImplementedError

    def __call__(self, /, *args, **kwargs):
        cdef tuple given = (*args, *kwargs.values()), names = tuple(kwargs)
        return _forwarding_call(self, ITEMS_OF(given), len(args), <PyObject *>names)


cdef inline bint _is_number(x, double *greatest) except -1:
    cdef double value = 0
    cdef bint fits
    if type(x) is int:
        fits = _as_double(x, &value)
        greatest[0] = max(greatest[0], value)
        return fits
    return not _is_handle(x) and (type(x) is _float64 or type(x) is float or type(x) in _NUMBERS)


cdef _forwarding_call(Forwarder self, PyObject **args, size_t flagged_count, PyObject *names):
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count), at = self.leading
    cdef Py_ssize_t total = count if names == NULL else count + PyTuple_GET_SIZE(<tuple>names)
    cdef double greatest = 0
    if total == count == 1 and type(<object>args[0]) is self.kept_type:
        return <object>args[0]
    if self.direct is not None:
        while at < total and _is_number(<object>args[at], &greatest):
            at += 1
        if at == total and self.forwards(count, total > count, greatest):
            result = PyObject_Vectorcall(self.direct, args, flagged_count, names if total > count else NULL)
            return self.received(result) if type(result) is _ndarray else result
    cdef bint has_spare = HAS_GIL and _spare_arguments._given == NULL and args != NULL
    cdef Arguments given = _spare_arguments if has_spare else Arguments.__new__(Arguments)
    given._given, given.count, given.total = args, count, total
    given.names = _nothing if names == NULL else <tuple>names
    try:
        return self.called(given)
    finally:
        given.take_back()
        given._given, given.count, given.total = NULL, 0, 0


cdef tuple _tuple_of(PyObject **items, Py_ssize_t count):
    cdef tuple made = PyTuple_New(count)
    cdef Py_ssize_t at
    for at in range(count):
        Py_INCREF(<object>items[at])
        PyTuple_SET_ITEM(made, at, <object>items[at])
    return made


def forward_calls(kind, bint binds=False):
    cdef Forwarder model = Forwarder()
    cdef Py_ssize_t offset = <char *>&model._vectorcall - <char *><PyObject *>model
    if not issubclass(kind, Forwarder):
        raise TypeError(f"{kind!r} is no forwarder")
    use_vectorcall(<PyTypeObject *>kind, offset, binds)


cpdef call_with(function, first, tuple options, tuple names):
    cdef PyObject *given[MOST_LENT]
    cdef Py_ssize_t count = len(options), at
    if not len(names) <= count < MOST_LENT:
        raise IndexError(count)
    given[0] = <PyObject *>first
    for at in range(count):
        given[1 + at] = PyTuple_GET_ITEM(options, at)
    return PyObject_Vectorcall(function, given, 1 + count - len(names), <PyObject *>names if names else NULL)


cpdef tuple replaced(tuple items, Py_ssize_t position, item, bint is_fresh):
    if not 0 <= position < len(items):
        raise IndexError(position)
    if not is_fresh:
        items = _tuple_of(ITEMS_OF(items), len(items))
    cdef PyObject *former = PyTuple_GET_ITEM(items, position)
    Py_INCREF(item)
    PyTuple_SET_ITEM(items, position, item)
    Py_XDECREF(former)
    return items


cpdef bint is_temporary(x) noexcept:
    return IS_TEMPORARY(x)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class _Listing:
    cdef list items

    def __dealloc__(self):
        # Without a GIL, this too is one atomic step, as the items compare without running code.
        if self.items is not None:
            self.items.remove(_listed)


cdef object _listed = object()


cpdef listed_while_alive(list items):
    cdef _Listing token = _Listing.__new__(_Listing)
    items.append(_listed)
    token.items = items
    return token


cpdef weak(x):
    return PyWeakref_NewRef(x, None)


cpdef referent(reference):
    return referent_of(reference)


cpdef context_value(variable):
    return value_in_context(variable)


cpdef bint has_same_items(items, list others) noexcept:
    cdef Py_ssize_t at
    if type(items) is not list:
        return False
    with cython.critical_section(items):
        if PyList_GET_SIZE(items) != PyList_GET_SIZE(others):
            return False
        for at in range(PyList_GET_SIZE(others)):
            if PyList_GET_ITEM(items, at) != PyList_GET_ITEM(others, at):
                return False
    return True


cdef inline Py_ssize_t _extent(x, int from_last) noexcept:
    cdef int axis = rank_of(x) - 1 - from_last
    return cnp.PyArray_DIM(<cnp.ndarray>x, axis) if axis >= 0 else 1


cpdef Py_ssize_t itemsize_of(array) except -1:
    return cnp.PyArray_ITEMSIZE(<cnp.ndarray?>array)


cpdef shape_of(x):
    cdef int axis
    if type(x) is not _ndarray:
        return x.shape
    shape = PyTuple_New(RANK_OF(x))
    for axis in range(RANK_OF(x)):
        extent = <object>EXTENT_OF(x, axis)
        Py_INCREF(extent)
        PyTuple_SET_ITEM(shape, axis, extent)
    return shape


cpdef Py_ssize_t extent_of(array, int axis) except -1:
    if not 0 <= axis < rank_of(array):
        raise IndexError(axis)
    return cnp.PyArray_DIM(<cnp.ndarray>array, axis)


include "native_indexing.pxi"
include "native_ufuncs.pxi"
include "native_making.pxi"
include "native_overrides.pxi"


cpdef double share_of_changes(mask, Py_ssize_t step) except -1:
    cdef cnp.ndarray flags = <cnp.ndarray?>mask
    cdef Py_ssize_t size = <Py_ssize_t>size_of(mask), position = 1, pairs = 0, changes = 0
    while position < size:
        changes += _flat_address(flags, position - 1)[0] != _flat_address(flags, position)[0]
        pairs += 1
        position += step
    return <double>changes / max(pairs, 1)


cpdef double share_of_true(mask, Py_ssize_t step) except -1:
    cdef cnp.ndarray flags = <cnp.ndarray?>mask
    cdef Py_ssize_t size = <Py_ssize_t>size_of(mask), position = 0, seen = 0, true = 0
    while position < size:
        true += _flat_address(flags, position)[0] != 0
        seen += 1
        position += step
    return <double>true / max(seen, 1)


cpdef double joint_size(a, b) noexcept:
    cdef double size = 1
    cdef int axis
    for axis in range(max(rank_of(a), rank_of(b))):
        size *= _extent(b, axis) if _extent(a, axis) == 1 else _extent(a, axis)
    return size


cpdef double broadcast_size(list operands) except -1:
    cdef double size = 1
    cdef int rank = 0, axis
    for x in operands:
        rank = max(rank, rank_of(x))
    for axis in range(rank):
        for x in operands:
            if _extent(x, axis) != 1:
                size *= _extent(x, axis)
                break
    return size


cpdef size_t address_of(array) except? 0:
    if type(array) is bytes:
        return <size_t>PyBytes_AS_STRING(array)
    return <size_t>cnp.PyArray_DATA(<cnp.ndarray?>array)


cpdef layout_key(array):
    cdef cnp.ndarray shown = <cnp.ndarray?>array
    cdef long long words[2 + 2 * MOST_AXES]
    cdef int rank = cnp.PyArray_NDIM(shown), axis
    words[0], words[1] = <size_t>cnp.PyArray_DESCR(shown), cnp.PyArray_FLAGS(shown)
    for axis in range(rank):
        words[2 + 2 * axis] = cnp.PyArray_DIM(shown, axis)
        words[3 + 2 * axis] = cnp.PyArray_STRIDE(shown, axis)
    return _interned(words, 2 + 2 * rank)


cdef inline bint _spell(index, long long *word) noexcept:
    cdef int overflow = 1
    if index is None:
        word[0] = _NONE
        return True
    if type(index) is int:
        word[0] = PyLong_AsLongLongAndOverflow(index, &overflow)
    return not overflow and word[0] < _MOST_INDEX


cpdef subscript_key(long long form, key):
    cdef long long words[1 + 4 * MOST_AXES]
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t entries = PyTuple_GET_SIZE(key) if is_tuple else 1, at, count = 1
    if entries > MOST_AXES:
        return None
    words[0] = form
    for at in range(entries):
        entry = <object>PyTuple_GET_ITEM(key, at) if is_tuple else key
        if type(entry) is slice:
            words[count] = _SLICE
            if not (
                _spell(<object>START_OF(entry), &words[count + 1])
                and _spell(<object>STOP_OF(entry), &words[count + 2])
                and _spell(<object>STEP_OF(entry), &words[count + 3])
            ):
                return None
            count += 3
        elif entry is ...:
            words[count] = _ELLIPSIS
        elif not _spell(entry, &words[count]):
            return None
        count += 1
    return _interned(words, count)


cpdef bint has_fields(dtype) except -1:
    return cnp.PyDataType_HASFIELDS(<cnp.dtype?>dtype)


cpdef new_bytes(Py_ssize_t count):
    # Python shares bytes objects of length 0 and 1, so those must not be written.
    return PyBytes_FromStringAndSize(NULL, max(count, 2))


cpdef array_at(owner, size_t address, dtype, tuple shape, tuple steps, bint writable):
    cdef cnp.npy_intp extents[MOST_AXES]
    cdef cnp.npy_intp strides[MOST_AXES]
    cdef cnp.npy_intp itemsize = (<cnp.dtype?>dtype).itemsize
    cdef int rank = len(shape), axis
    if rank > MOST_AXES:
        raise ValueError(f"an array has at most {<int>MOST_AXES} dimensions, not {rank}")
    for axis in range(rank):
        extents[axis], strides[axis] = shape[axis], <cnp.npy_intp>steps[axis] * itemsize
    cdef int flags = cnp.NPY_ARRAY_WRITEABLE if writable else 0
    array = _new_array(dtype, rank, extents, strides, <char *>address, flags)
    # NumPy takes over a reference to the base.
    Py_INCREF(owner)
    PyArray_SetBaseObject(<cnp.ndarray>array, owner)
    return array


cpdef number_at(size_t address, dtype):
    return PyArray_Scalar(<void *>address, <cnp.dtype?>dtype, NULL)


cpdef copy_runs(size_t to, size_t source, size_t count, size_t nbytes, size_t step):
    # NumPy would copy through a temporary, and take longer for each short run.
    cdef size_t run
    for run in range(count):
        memcpy(<void *>(to + run * step), <void *>(source + run * step), nbytes)


cdef inline bint _as_double(x, double *value) noexcept:
    """Whether a double can hold the number exactly. If so, it is put in `value`."""
    cdef int overflow = 1
    if type(x) is float or type(x) is _float64:
        value[0] = <double>x
        return True
    if type(x) is int:
        value[0] = <double>PyLong_AsLongLongAndOverflow(x, &overflow)
    return not overflow and -2.0**53 < value[0] < 2.0**53


cpdef number_as(kind, value):
    cdef double exact = 0
    return new_float64(exact) if kind is _float64 and _as_double(value, &exact) else kind(value)


cpdef quickest_form(x, other):
    # NumPy takes about as long to turn a number into an array as to add ten elements. So a number
    # that meets a float64 array is put into a spare 0-d array, unless that is in use. Only the GIL
    # keeps other threads from the spare.
    cdef double value = 0
    if HAS_GIL and rank_of(other) and number_type(other) is _float64 and _as_double(x, &value):
        if Py_REFCNT(<PyObject *>_spare_constant) == 1:
            (<double *>cnp.PyArray_DATA(<cnp.ndarray>_spare_constant))[0] = value
            return _spare_constant
    return x


cpdef new_block(bytes template):
    return PyBytes_FromStringAndSize(PyBytes_AS_STRING(template), len(template))


cpdef put_address(bytes block, Py_ssize_t word, size_t address):
    memcpy(PyBytes_AS_STRING(block) + 8 * word, &address, sizeof(address))


cpdef put_number(bytes block, Py_ssize_t word, str code, value):
    cdef char *place = PyBytes_AS_STRING(block) + 8 * word
    cdef Py_UCS4 kind = code[0]
    cdef double real
    cdef long long whole
    if kind == "d":
        real = value
        memcpy(place, &real, 8)
    elif kind == "q" or (kind == "l" and sizeof(long) == 8):
        whole = value
        memcpy(place, &whole, 8)
    else:
        packed = struct.pack(code, value)
        memcpy(place, PyBytes_AS_STRING(packed), len(packed))


cdef inline _exhaust(then):
    if then is not _nothing:
        for _ in then:
            pass


cpdef run_kernel(size_t kernel, bytes block, long long groups, bint is_brief, then):
    cdef const char *arguments = block
    if is_brief:
        (<Kernel>kernel)(arguments, 0, groups)
    else:
        with nogil:
            (<Kernel>kernel)(arguments, 0, groups)
    _exhaust(then)


cpdef share_kernel(
    size_t share, size_t pool, size_t kernel, bytes block,
    long long groups, long long size, long long count, then
):
    cdef const char *arguments = block
    with nogil:
        (<Share>share)(pool, kernel, arguments, groups, size, count)
    _exhaust(then)


def run_signal_handlers():
    PyErr_CheckSignals()


cpdef unlocked(Lock lock, function):
    lock.release()
    try:
        function()
    finally:
        _acquire_whatever_comes(lock)


cdef _acquire_whatever_comes(Lock lock):
    try:
        lock.acquire()
    except BaseException:
        # A signal handler has raised during the wait, and the caller is about to release the lock.
        _acquire_whatever_comes(lock)
        raise


cdef class DeviceFields:
    pass


cdef class Handle:
    pass


cpdef new_handle(kind, host_array, graph_view, view_base):
    return make_handle(kind, host_array, graph_view, view_base)


cpdef handle_of_view(Handle x, view):
    if view is x.host_array:
        return x
    return make_handle(type(x), view, None, x if x.view_base is None else x.view_base)


cpdef offer_host_array(Handle x, array):
    with cython.critical_section(x):
        if x.host_array is None:
            x.host_array = array


cpdef offer_graph_view(Handle x, view):
    with cython.critical_section(x):
        if x.graph_view is None:
            x.graph_view = view


def recycle_instances(*kinds):
    for kind in kinds:
        recycle(<PyTypeObject *>kind)
        if issubclass(kind, Handle):
            streamline(<PyTypeObject *>kind)
        else:
            thin(<PyTypeObject *>kind)


cdef int _get_buffer(x, Py_buffer *buffer, int flags) except -1:
    # The buffer keeps the export alive, in place of the array.
    CLEAR_OWNER(buffer)
    return PyObject_GetBuffer(x._export(<bint>(flags & PyBUF_FORMAT)), buffer, flags)


def export_buffers(kind):
    SET_GETBUFFER(<PyTypeObject *>kind, _get_buffer)


cdef object _intercepting_call(callee, PyObject *args, PyObject *options):
    # A subclass that was created after `intercept` may have inherited this function.
    cdef PyTypeObject *kind = Py_TYPE(callee)
    while (entry := _intercepted.get(<object>kind)) is None:
        kind = kind.tp_base
        if kind == NULL:
            raise TypeError(f"{type(callee)!r} has lost its own call")
    own_call, holds, handler = <tuple>entry
    named = <dict>options if options != NULL else None
    if holds(<object>args) or (named and holds(tuple(named.values()))):
        return handler(callee, <object>args, named)
    return (<Call><size_t>own_call)(callee, args, options)


def intercept(kind, holds, handler):
    # A `__call__` in Python would take several times as long as a call into Numba does.
    cdef Call *slot = <Call *>&(<PyTypeObject *>kind).tp_call
    if not isinstance(kind, type) or slot[0] == NULL:
        raise AttributeError(f"the calls of {kind!r} cannot be intercepted")
    if slot[0] != _intercepting_call:
        _intercepted[kind] = <size_t>slot[0], holds, handler
        slot[0] = _intercepting_call


# Python's code calls the functions that `native.pxd` inlines through these wrappers.
globals().update(
    base_of=lambda x: base_of(x),
    count_of=lambda x: count_of(x),
    dtype_of=lambda x: dtype_of(x),
    flags_of=lambda x: flags_of(x),
    has_plain_dtype=lambda x: has_plain_dtype(x),
    host_array_of=lambda x: host_array_of(x),
    is_c_contiguous=lambda x: is_c_contiguous(x),
    is_writable=lambda x: is_writable(x),
    number_type=lambda x: number_type(x),
    rank_of=lambda x: rank_of(x),
    references_to=lambda x: references_to(x),
    size_of=lambda x: size_of(x),
)
