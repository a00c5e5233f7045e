cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

cdef extern from *:
    """
    #include <numpy/ndarraytypes.h>

    #define AS_ARRAY(x) ((PyArrayObject *)(x))
    #define RANK_OF(array) PyArray_NDIM(AS_ARRAY(array))
    #define EXTENT_OF(array, axis) PyArray_DIM(AS_ARRAY(array), axis)
    #define FLAGS_OF(array) ((unsigned)PyArray_FLAGS(AS_ARRAY(array)))
    #define BASE_OF(array) PyArray_BASE(AS_ARRAY(array))
    #define ELEMENT_TYPE(array) ((PyObject *)PyArray_DESCR(AS_ARRAY(array))->typeobj)
    #define DTYPE_OF(array) ((PyObject *)PyArray_DESCR(AS_ARRAY(array)))
    #define DISCARDS(x) ((void *)Py_TYPE(x)->tp_dealloc)

    static inline int IS_PLAIN(PyObject *array) {
        int number = PyArray_TYPE(AS_ARRAY(array));
        int is_known = (number >= 0 && number <= NPY_CDOUBLE) || number == NPY_HALF;
        return is_known && number != NPY_LONGDOUBLE && PyArray_ISNBO(PyArray_DESCR(AS_ARRAY(array))->byteorder);
    }

    #ifdef Py_GIL_DISABLED
    #define HAS_EXACT_COUNT(x) (_Py_IsOwnedByCurrentThread(x) || !_Py_atomic_load_uintptr(&(x)->ob_tid))
    #else
    #define HAS_EXACT_COUNT(x) 1
    #endif
    #define REFERENCES_TO(x) (HAS_EXACT_COUNT(x) ? Py_REFCNT(x) : -1)
    """
    object PyMethod_New(object function, object instance)
    int RANK_OF(object array)
    Py_ssize_t EXTENT_OF(object array, int axis)
    unsigned FLAGS_OF(object array)
    PyObject *BASE_OF(object array)
    PyObject *ELEMENT_TYPE(object array)
    PyObject *DTYPE_OF(object array)
    void *DISCARDS(object x)
    bint IS_PLAIN(object array)
    Py_ssize_t REFERENCES_TO(object x)
    enum:
        NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE

cdef object _ndarray
cdef void *_discard_handle

cdef enum:
    MOST_LENT = 64
    FIRST_PAIRS = 8

@cython.final
cdef class Lock:
    cdef unsigned long _owner
    cdef Py_ssize_t _depth
    cdef object _waiters

    cpdef bint acquire(self, bint blocking=*) except -1
    cpdef release(self)
    cdef _wait(self, unsigned long thread)
    cdef _hand_on(self)

@cython.final
cdef class Key:
    cdef long long *_words
    cdef long long _first_words[64]
    cdef Py_ssize_t _count, _room

    cpdef int add(self, long long word) except -1
    cpdef long long at(self, Py_ssize_t place) except? -1
    cpdef frozen(self)

cdef struct Pair:
    PyObject *key
    PyObject *value

@cython.final
cdef class IdentityMap:
    cdef Pair _first[FIRST_PAIRS]
    cdef Py_ssize_t _count
    cdef dict _rest

    cpdef get(self, key)
    cpdef put(self, key, value)
    cpdef list values(self)
    cpdef list identities(self)
    cpdef clear(self)

@cython.final
cdef class InnerLoops:
    cdef object _ufunc
    cdef list _loops
    cdef int _arity

    cdef _loop(self, int kind)
    cpdef apply(self, x, y, out)
    cpdef reduce(self, array, bint from_zero)
    cpdef multiply(self, x, y)

cdef class DeviceFields:
    cdef public object engine
    cdef public Lock lock

cdef class Handle:
    cdef object __weakref__
    cdef public object host_array, graph_view, view_base

@cython.final
cdef class Arguments:
    cdef PyObject **_given
    cdef PyObject *_lent[MOST_LENT]
    cdef Py_ssize_t _lent_count
    cdef Py_ssize_t count, total
    cdef tuple names
    cdef list pending
    cdef double largest

    cdef option(self, name, default)
    cdef tuple positional(self)
    cdef dict named(self)
    cdef passed_to(self, function)
    cdef lent_to(self, function)

    cdef inline at(self, Py_ssize_t position):
        return <object>self._given[position] if 0 <= position < self.total else None

    cdef inline bint lend(self, item) noexcept:
        if self._lent_count == MOST_LENT:
            return False
        Py_INCREF(item)
        self._lent[self._lent_count] = <PyObject *>item
        self._lent_count += 1
        return True

    cdef inline void take_back(self) noexcept:
        self.largest, self.pending = 0, None
        while self._lent_count:
            self._lent_count -= 1
            Py_XDECREF(self._lent[self._lent_count])

cdef class Forwarder:
    cdef void *_vectorcall
    cdef public object direct, kept_type
    cdef public Py_ssize_t leading

    cdef bint forwards(self, Py_ssize_t count, bint has_names, double greatest) except -1
    cdef received(self, array)
    cdef called(self, Arguments args)

cpdef IdentityMap new_identity_map()
cpdef weak(x)
cpdef referent(reference)
cpdef context_value(variable)
cpdef bint has_same_items(items, list others) noexcept
cpdef call_with(function, first, tuple options, tuple names)
cpdef tuple replaced(tuple items, Py_ssize_t position, item, bint is_fresh)
cpdef bint is_temporary(x) noexcept
cpdef Py_ssize_t extent_of(array, int axis) except -1
cpdef bint is_element(array, key) noexcept
cpdef ascends_strictly(line, order)
cpdef has_no_nan_or_minus_zero(line)
cpdef bint stored_element(array, key, value) noexcept
cpdef part_of(array, key)
cpdef store(array, key, source)
cpdef elements_at(array, indices, bint is_key=*)
cpdef bint stored_at(array, indices, value, bint is_key=*) noexcept
cpdef reshaped(array, lengths)
cpdef transposed(array)
cpdef flattened(array)
cpdef main_diagonal(array)
cpdef real_part(array)
cpdef usual_dtype(given)
cpdef array_of_numbers(items, dtype=*)
cpdef filled(shape, dtype, value, double limit)
cpdef integers(start, stop, double limit)
cpdef converted(array, dtype)
cpdef retyped(array, dtype)
cpdef sorted_position(array, value)
cpdef item_of(array, key)
cpdef Py_ssize_t itemsize_of(array) except -1
cpdef shape_of(x)
cpdef listed_while_alive(list items)
cpdef Py_ssize_t flat_position(array, key) except -2
cpdef flat_item(array, Py_ssize_t position)
cpdef set_flat_item(array, Py_ssize_t position, value)
cpdef double share_of_changes(mask, Py_ssize_t step) except -1
cpdef double share_of_true(mask, Py_ssize_t step) except -1
cpdef double joint_size(a, b) noexcept
cpdef double broadcast_size(list operands) except -1
cpdef size_t address_of(array) except? 0
cpdef layout_key(array)
cpdef subscript_key(long long form, key)
cpdef bint has_fields(dtype) except -1
cpdef new_bytes(Py_ssize_t count)
cpdef array_at(owner, size_t address, dtype, tuple shape, tuple steps, bint writable)
cpdef number_at(size_t address, dtype)
cpdef copy_runs(size_t to, size_t source, size_t count, size_t nbytes, size_t step)
cpdef number_as(kind, value)
cpdef quickest_form(x, other)
cpdef new_block(bytes template)
cpdef put_address(bytes block, Py_ssize_t word, size_t address)
cpdef put_number(bytes block, Py_ssize_t word, str code, value)
cpdef run_kernel(size_t kernel, bytes block, long long groups, bint is_brief, then)
cpdef share_kernel(
    size_t share, size_t pool, size_t kernel, bytes block,
    long long groups, long long size, long long count, then
)
cpdef unlocked(Lock lock, function)
cpdef new_handle(kind, host_array, graph_view, view_base)
cpdef handle_of_view(Handle x, view)
cpdef offer_host_array(Handle x, array)
cpdef offer_graph_view(Handle x, view)

# Each of these takes less time than a call into another module would.

cdef inline size_t identity(x) noexcept:
    return <size_t><PyObject *>x

cdef inline bound(function, instance):
    return PyMethod_New(function, instance)

cdef inline Py_ssize_t references_to(x) noexcept:
    return REFERENCES_TO(x)

cdef inline int rank_of(x) noexcept:
    return RANK_OF(x) if type(x) is _ndarray else 0

cdef inline double size_of(x) noexcept:
    cdef double size = 1
    cdef int axis
    for axis in range(rank_of(x)):
        size *= EXTENT_OF(x, axis)
    return size

cdef inline count_of(x):
    cdef Py_ssize_t count = 1
    cdef int axis
    if type(x) is not _ndarray:
        return x.size
    for axis in range(RANK_OF(x)):
        count *= EXTENT_OF(x, axis)
    return count

cdef inline dtype_of(x):
    return <object>DTYPE_OF(x) if type(x) is _ndarray else x.dtype

cdef inline bint has_unit_axis(x) noexcept:
    cdef int axis
    for axis in range(rank_of(x)):
        if EXTENT_OF(x, axis) == 1:
            return True
    return False

cdef inline unsigned flags_of(x) noexcept:
    return FLAGS_OF(x) if type(x) is _ndarray else 0

cdef inline number_type(x):
    return <object>ELEMENT_TYPE(x) if type(x) is _ndarray else type(x)

cdef inline bint has_plain_dtype(x) noexcept:
    return type(x) is _ndarray and IS_PLAIN(x)

cdef inline base_of(x):
    return <object>BASE_OF(x) if type(x) is _ndarray and BASE_OF(x) != NULL else None

cdef inline bint is_writable(x) noexcept:
    return flags_of(x) & NPY_ARRAY_WRITEABLE != 0

cdef inline bint is_c_contiguous(x) noexcept:
    return flags_of(x) & NPY_ARRAY_C_CONTIGUOUS != 0

cdef inline bint _is_handle(x) noexcept:
    return DISCARDS(x) == _discard_handle

cdef inline host_array_of(x):
    return (<Handle>x).host_array if _is_handle(x) else None
