# Reads and changes Python's lists of numbers, and lists of such lists, where they lie.
#
# Only a number or None is ever replaced. So no finaliser runs, and a row that native code points at
# stays alive. The undo log puts a replaced item back, or else the outbox has it released.

from cpython.list cimport PyList_Append, PyList_SetSlice
from cpython.ref cimport Py_XDECREF

cdef extern from *:
    """
    /* These run for every item. Cython would count references that they have no need of. */
    static int64_t list_integer(PyObject *number) {
        int overflow;
        int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
        return overflow ? INT64_MIN : value;
    }

    static inline PyObject **slot_in(PyObject *row, int64_t index) {
        return 0 <= index && index < Py_SIZE(row) ? ((PyListObject *)row)->ob_item + index : NULL;
    }

    #define IS_LIST(x) PyList_CheckExact(x)
    #define IS_COMMON(x) (PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyBool_Check(x))
    #define IS_LONE_FLOAT(x) (PyFloat_CheckExact(x) && Py_REFCNT(x) == 1)
    #define VALUE_OF(x) (&((PyFloatObject *)(x))->ob_fval)
    #define OFFSET_OF_TYPE offsetof(PyObject, ob_type)
    #define OFFSET_OF_SIZE offsetof(PyVarObject, ob_size)
    #define OFFSET_OF_LISTED offsetof(PyListObject, ob_item)
    #define OFFSET_OF_TUPLED offsetof(PyTupleObject, ob_item)
    #define OFFSET_OF_VALUE offsetof(PyFloatObject, ob_fval)
    """
    int64_t list_integer(PyObject *) noexcept
    PyObject **slot_in(PyObject *, int64_t)
    bint IS_LIST(PyObject *)
    bint IS_COMMON(PyObject *)
    bint IS_LONE_FLOAT(PyObject *)
    double *VALUE_OF(PyObject *)
    Py_ssize_t Py_SIZE(PyObject *)
    size_t OFFSET_OF_TYPE, OFFSET_OF_SIZE, OFFSET_OF_LISTED, OFFSET_OF_TUPLED, OFFSET_OF_VALUE

TYPE_AT, SIZE_AT, VALUE_AT = OFFSET_OF_TYPE, OFFSET_OF_SIZE, OFFSET_OF_VALUE
LISTED_AT, TUPLED_AT = OFFSET_OF_LISTED, OFFSET_OF_TUPLED

cdef enum:
    _DEEPEST_LISTS = 4
    # A list that has grown is logged with this in place of an index.
    _APPENDED = -1

cdef int64_t _RELEASE = blueprint.RELEASE
cdef int _SET_APART = blueprint.SET_APART


cdef inline bint _is_row(x) noexcept:
    return type(x) is list or type(x) is tuple


cdef inline int _place_of(x) noexcept:
    """The index of an object's type in `NUMBER_TYPES`, or -1."""
    cdef int place
    if type(x) is float:
        return 2
    for place in range(PyTuple_GET_SIZE(_TYPES)):
        if <PyObject *>Py_TYPE(x) == PyTuple_GET_ITEM(_TYPES, place):
            return place
    return -1


cdef bint _sample(row, int depth, int *deepest, int64_t *places) except -1:
    """Look at a few items of each level. Returns False unless they fit one list of numbers."""
    cdef Py_ssize_t size = len(row), at
    cdef int place
    for at in (0, 1, size // 2, size - 1):
        if not 0 <= at < size or (item := row[at]) is None:
            continue
        if _is_row(item):
            if depth == _DEEPEST_LISTS or (places[0] and depth >= deepest[0]):
                return False
            deepest[0] = max(deepest[0], depth + 1)
            if not _sample(item, depth + 1, deepest, places):
                return False
        elif depth < deepest[0] or (place := _place_of(item)) < 0:
            return False
        else:
            places[0] |= <int64_t>1 << place
    return True


cpdef sample_of(value):
    """A nested list's depth, and a mask of its numbers' places in `NUMBER_TYPES`; or None.

    Both are guesses from a few items, since native code checks each item that it uses.
    """
    cdef int depth = 1
    cdef int64_t places = 0
    return (depth, places) if _is_row(value) and _sample(value, 1, &depth, &places) else None


cdef bint _fits_sample(value, int depth, int64_t places) except -1:
    cdef int deepest = 1
    cdef int64_t found = 0
    if not (_is_row(value) and _sample(value, 1, &deepest, &found)):
        return False
    return not found & ~places and (deepest == depth or not found)


cdef int64_t _is_set_apart(PyObject *row, int64_t *words) noexcept:
    cdef int64_t *other = words + _SET_APART
    while other[0] and other[0] != <int64_t>row:
        other += 1
    return other[0]


cdef inline int64_t *_log_item(int64_t *log, PyObject *row, int64_t index, PyObject *old) noexcept:
    log[0], log[1], log[2] = <int64_t>row, index, <int64_t>old
    log[3] = <int64_t>_LIST_ITEM << _SIZE_SHIFT
    return log + 4


cdef int64_t *_list_store(
    int64_t *log, PyObject *row, int64_t index, int64_t place, int64_t *number, int64_t *record
) noexcept:
    """Replace an item, and fill in the outbox's `record`. Returns the log's new end, or null."""
    cdef PyObject **slot = slot_in(row, index) if IS_LIST(row) else NULL
    if not slot:
        return NULL
    record[0], record[1] = _RELEASE, 0
    if place == 2 and IS_LONE_FLOAT(slot[0]):
        # Nothing else can see this float, so it is overwritten like an array's element.
        memcpy(log, VALUE_OF(slot[0]), 8)
        log[1] = <int64_t>VALUE_OF(slot[0])
        memcpy(VALUE_OF(slot[0]), number, 8)
        return log + 2
    if not (IS_COMMON(slot[0]) or <object>slot[0] is None or _place_of(<object>slot[0]) >= 0):
        return NULL
    try:
        new = _number_at(place, number)
    except MemoryError:
        return NULL
    record[1] = <int64_t>slot[0]
    log = _log_item(log, row, index, slot[0])
    Py_INCREF(new)
    slot[0] = <PyObject *>new
    return log


cdef int64_t *_list_append(int64_t *log, PyObject *row, int64_t place, int64_t *number) noexcept:
    if not IS_LIST(row):
        return NULL
    try:
        PyList_Append(<object>row, _number_at(place, number))
    except MemoryError:
        return NULL
    return _log_item(log, row, _APPENDED, NULL)


cdef void _undo_item(PyObject *row, int64_t index, PyObject *old) noexcept:
    cdef PyObject **slot = slot_in(row, index)
    cdef PyObject *new
    if index == _APPENDED:
        PyList_SetSlice(<object>row, Py_SIZE(row) - 1, Py_SIZE(row), ())
    elif slot:
        new, slot[0] = slot[0], old
        Py_XDECREF(new)


_OF_LISTS = {
    "list_integer": <size_t>list_integer,
    "is_set_apart": <size_t>_is_set_apart,
    "list_store": <size_t>_list_store,
    "list_append": <size_t>_list_append,
}
