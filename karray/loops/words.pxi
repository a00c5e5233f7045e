# Converts numbers and arrays to and from words, and calls Python's built-in functions on them.

cdef bint _put_number(int place, value, int64_t *words) noexcept:
    cdef int overflow = 0
    if type(value) is not _TYPES[place]:
        return False
    if place == 0:
        (<char *>words)[0] = value is True
    elif place == 1:
        words[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
    elif place == 2:
        (<double *>words)[0] = value
    elif place == 3:
        # Cython's own complex numbers lose the sign of a zero, and make NaN of an infinity.
        (<double *>words)[0] = PyComplex_RealAsDouble(value)
        (<double *>words)[1] = PyComplex_ImagAsDouble(value)
    else:
        PyArray_ScalarAsCtype(value, words)
    return not overflow


cdef _number_at(int place, int64_t *words):
    if place == 0:
        return (<char *>words)[0] != 0
    if place == 1:
        return words[0]
    if place == 2:
        return (<double *>words)[0]
    if place == 3:
        return PyComplex_FromDoubles((<double *>words)[0], (<double *>words)[1])
    return PyArray_Scalar(words, <cnp.dtype>_DTYPES[place], NULL)


cdef cnp.ndarray _array_at(cnp.dtype dtype, int rank, int64_t *words, bint writable):
    """The NumPy array that the words describe. It does not keep its memory alive."""
    cdef cnp.npy_intp extents[_AXES]
    cdef cnp.npy_intp strides[_AXES]
    cdef int axis
    for axis in range(rank):
        extents[axis], strides[axis] = words[1 + axis], words[1 + rank + axis]
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(
        <PyTypeObject *>_ndarray, dtype, rank, extents, strides, <void *>words[0],
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL
    )


cdef memory_of(value):
    """The NumPy array behind a karray array on `cpu`, a NumPy array itself, or else None."""
    if type(value) is _ndarray:
        return value
    if not handles.is_array(value):
        return None
    if (<Handle>value).host_array is not None:
        return (<Handle>value).host_array
    return handles.whole_host(value) if value.device is _CPU else None


@cython.final
cdef class Call:
    """A call from native code to a built-in function.

    The operands and the result each have a form: an index in `NUMBER_TYPES`, and an array's rank or
    -1 for a number. An operand whose index is -1 is the address of an object.

    The operands lie one after another in the words, and then the array that gets the result. A
    number comes back in the first words.
    """

    cdef object function
    cdef tuple constants
    cdef bytes forms
    cdef Py_ssize_t count

    def __init__(self, function, operands, result, constants):
        self.function, self.constants, self.count = function, constants, len(operands)
        self.forms = np.array([*operands, result], np.int8).tobytes()

    cdef bint apply(self, int64_t *first) except -1:
        cdef int64_t *words = first
        cdef signed char *forms = <signed char *><char *>self.forms
        cdef int place, rank, axis
        cdef Py_ssize_t at, total = self.count + len(self.constants)
        cdef cnp.ndarray array
        given = PyTuple_New(total)
        for at in range(total):
            if at >= self.count:
                operand = self.constants[at - self.count]
            elif (rank := forms[2 * at + 1]) < 0:
                place = forms[2 * at]
                operand = <object><PyObject *>words[0] if place < 0 else _number_at(place, words)
                words += 2
            else:
                operand = _array_at(_DTYPES[forms[2 * at]], rank, words, False)
                words += 1 + 2 * rank
            Py_INCREF(operand)
            PyTuple_SET_ITEM(given, at, operand)
        result = PyObject_Vectorcall(self.function, PySequence_Fast_ITEMS(given), total, NULL)
        place, rank = forms[2 * self.count], forms[2 * self.count + 1]
        if rank < 0:
            return _put_number(place, result, first)
        if type(result) is not _ndarray:
            return False
        array = <cnp.ndarray>result
        if cnp.PyArray_NDIM(array) != rank or not cnp.PyArray_IS_C_CONTIGUOUS(array):
            return False
        for axis in range(rank):
            if cnp.PyArray_DIM(array, axis) != words[1 + axis]:
                return False
        if not cnp.PyArray_EquivTypes(array.descr, _DTYPES[place]):
            return False
        memcpy(<void *>words[0], cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
        return True


cdef int64_t _calls = 0
"""How many calls native code has made. They take as long as they would in Python."""


cdef int64_t _call(PyObject *call, int64_t *words) noexcept:
    """Make a call. If it fails this returns 0, and Python repeats it and raises the error."""
    global _calls
    _calls += 1
    try:
        return (<Call>call).apply(words)
    except Exception:
        return 0


cdef int64_t _raised() noexcept:
    """Whether an inner loop has set an exception. It is dropped, as Python will repeat the call."""
    if PyErr_Occurred() == NULL:
        return 0
    PyErr_Clear()
    return 1
