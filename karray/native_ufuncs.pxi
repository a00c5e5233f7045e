# Calls the inner loops of NumPy's ufuncs, without the cost of NumPy's own dispatch.
#
# A loop gets the same pointers and strides as NumPy would give it, so it yields the same bits.

cdef extern from *:
    """
    #include <float.h>
    #include <numpy/ufuncobject.h>

    #define LOOP_OF(ufunc, number) ((void *)((PyUFuncObject *)(ufunc))->functions[number])
    #define DATA_OF(ufunc, number) \\
        (((PyUFuncObject *)(ufunc))->data ? ((PyUFuncObject *)(ufunc))->data[number] : NULL)
    #define NAME_OF(ufunc) (((PyUFuncObject *)(ufunc))->name)
    #define DOUBLE_VALUE(number) PyArrayScalar_VAL(number, Double)

    #define RAISE_ANY() (PyErr_Occurred() ? -1 : 0)

    static int import_ufuncs(void) { import_umath1(-1); return 0; }
    """
    void *LOOP_OF(object ufunc, int number)
    void *DATA_OF(object ufunc, int number)
    const char *NAME_OF(object ufunc)
    double DOUBLE_VALUE(object number)
    int RAISE_ANY() except -1
    int import_ufuncs() except -1
    int PyUFunc_getfperr()
    int PyUFunc_GiveFloatingpointErrors(const char *name, int errors) except -1
    const double FLT_MAX, FLT_MIN
    enum:
        NPY_FPE_UNDERFLOW

ctypedef void (*InnerLoop)(char **, const cnp.npy_intp *, const cnp.npy_intp *, void *) noexcept nogil

cdef enum:
    _TYPE_COUNT = 16
    # NumPy keeps the GIL for up to this many elements. Only so few are cast or updated here.
    _BRIEF = 500
    # NumPy reduces more elements than this in several calls of the loop.
    _MOST_REDUCED = 8192
    # A product of so few multiplications is too brief for other threads to want the GIL.
    _MOST_MULTIPLIED = 8192
    # Python's numbers, which take the type of the other operand if they can.
    _WEAK_INT = -1
    _WEAK_FLOAT = -2

cdef struct Operand:
    char *data
    cnp.npy_intp stride
    int type
    bint is_array
    double number[2]

cdef struct Extent:
    int rank, order
    cnp.npy_intp *shape
    cnp.npy_intp size

import_ufuncs()
# The flag that marks the results of `broadcast_arrays`.
cdef unsigned _WARNS_ON_WRITE = <unsigned>1 << 31
cdef tuple _DTYPES = tuple([cnp.PyArray_DescrFromType(n) for n in range(_TYPE_COUNT)])


cdef inline bint _read_array(cnp.ndarray array, Operand *operand, Extent *extent) noexcept:
    """Whether an array is one run or one line, of the same shape and order as those before it."""
    cdef int rank = RANK_OF(array), order, axis
    operand.type, operand.data = cnp.PyArray_TYPE(array), cnp.PyArray_BYTES(array)
    operand.is_array = True
    # A dtype that is not NumPy's own object may be swapped, or have metadata.
    if not (rank and IS_PLAIN(array) and operand.type < _TYPE_COUNT and cnp.PyArray_ISALIGNED(array)):
        return False
    if <PyObject *>cnp.PyArray_DESCR(array) != PyTuple_GET_ITEM(_DTYPES, operand.type):
        return False
    order = 0 if rank == 1 else FLAGS_OF(array) & (cnp.NPY_ARRAY_C_CONTIGUOUS | cnp.NPY_ARRAY_F_CONTIGUOUS)
    operand.stride = cnp.PyArray_STRIDE(array, 0) if rank == 1 else cnp.PyArray_ITEMSIZE(array)
    if not extent.rank:
        extent.rank, extent.order, extent.shape, extent.size = rank, order, cnp.PyArray_DIMS(array), 1
        for axis in range(rank):
            extent.size *= extent.shape[axis]
        return extent.size > 0 and (rank == 1 or order != 0)
    if rank != extent.rank or order != extent.order:
        return False
    for axis in range(rank):
        if extent.shape[axis] != EXTENT_OF(array, axis):
            return False
    return True


cdef inline bint _read_operand(x, Operand *operand, Extent *extent) noexcept:
    if type(x) is _ndarray:
        return _read_array(<cnp.ndarray>x, operand, extent)
    operand.data, operand.stride, operand.is_array = <char *>operand.number, 0, False
    operand.number[1] = 0
    if type(x) is _int64:
        operand.type, (<cnp.int64_t *>operand.data)[0] = cnp.NPY_INT64, INT64_VALUE(x)
        return True
    if type(x) is _float64:
        operand.type, operand.number[0] = cnp.NPY_DOUBLE, DOUBLE_VALUE(x)
        return True
    operand.type = _WEAK_FLOAT if type(x) is float else _WEAK_INT
    return _as_double(x, operand.number)


cdef inline bint _settle(Operand *weak, int other) noexcept:
    """Give one of Python's numbers its type. False if that may be an error, or is unusual."""
    cdef double value = weak.number[0]
    if other == cnp.NPY_FLOAT:
        if value != 0 and not FLT_MIN <= abs(value) <= FLT_MAX:
            return False
        weak.type, (<float *>weak.data)[0] = other, <float>value
    elif other == cnp.NPY_DOUBLE or other == cnp.NPY_CDOUBLE:
        weak.type = other
    elif other != cnp.NPY_INT64 and other != cnp.NPY_BOOL:
        return False
    elif weak.type == _WEAK_FLOAT:
        weak.type = cnp.NPY_DOUBLE
    else:
        weak.type, (<cnp.int64_t *>weak.data)[0] = cnp.NPY_INT64, <cnp.int64_t>value
    return True


cdef inline int _common_type(Operand *x, Operand *y) noexcept:
    """The type that two operands promote to, or -1 if that is left to NumPy."""
    if (x.type < 0 and not _settle(x, y.type)) or (y.type < 0 and not _settle(y, x.type)):
        return -1
    if x.type == y.type:
        return x.type
    return cnp.NPY_DOUBLE if x.type == cnp.NPY_DOUBLE or y.type == cnp.NPY_DOUBLE else -1


cdef bint _cast(Operand *operand, int target, cnp.npy_intp size, double *buffer) noexcept:
    """Convert a few bools or integers to float64 in `buffer`. False for any other cast."""
    cdef cnp.npy_intp count = size if operand.is_array else 1, at
    if target != cnp.NPY_DOUBLE or count > _BRIEF:
        return False
    if operand.type == cnp.NPY_INT64:
        for at in range(count):
            buffer[at] = <double>(<cnp.int64_t *>(operand.data + at * operand.stride))[0]
    elif operand.type == cnp.NPY_BOOL:
        for at in range(count):
            buffer[at] = operand.data[at * operand.stride] != 0
    else:
        return False
    operand.data, operand.stride = <char *>buffer, sizeof(double) if operand.is_array else 0
    return True


@cython.final
@cython.no_gc
cdef class _Loop:
    """The loop that NumPy chooses for operands of one type. `function` may be null."""

    cdef InnerLoop function
    cdef void *data
    cdef int given, result

    def __init__(self, ufunc, dtype):
        try:
            *given, result = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
        except TypeError:
            return
        types = f"{given[0].char * ufunc.nin}->{result.char}"
        if len(set(given)) == 1 and types in ufunc.types and result.num < _TYPE_COUNT:
            number = ufunc.types.index(types)
            self.function, self.data = <InnerLoop>LOOP_OF(ufunc, number), DATA_OF(ufunc, number)
            self.given, self.result = given[0].num, result.num

    cdef inline int run(self, char **data, cnp.npy_intp size, cnp.npy_intp *strides) noexcept:
        """Returns the floating-point errors that occurred."""
        PyUFunc_getfperr()
        if size > _BRIEF:
            with nogil:
                self.function(data, &size, strides, self.data)
        else:
            self.function(data, &size, strides, self.data)
        return PyUFunc_getfperr()


cdef bint _ran_into(out, _Loop loop, char **data, cnp.npy_intp *strides, int arity, Extent *extent) noexcept:
    """The results wait in a buffer, so operands may overlap `out`, and an error changes nothing."""
    cdef Operand target
    cdef double results[2 * _BRIEF]
    cdef cnp.npy_intp itemsize = strides[arity]
    if extent.size > _BRIEF or not is_writable(out) or FLAGS_OF(out) & _WARNS_ON_WRITE:
        return False
    if not _read_array(<cnp.ndarray>out, &target, extent) or target.type != loop.result:
        return False
    if target.stride != itemsize and not itemsize == 8 <= abs(target.stride):
        return False
    data[arity] = <char *>results
    if loop.run(data, extent.size, strides):
        return False
    if target.stride == itemsize:
        memcpy(target.data, results, extent.size * itemsize)
    else:
        copy_line(target.data, target.stride, <char *>results, 8, extent.size)
    return True


@cython.final
cdef class InnerLoops:
    def __init__(self, ufunc):
        self._ufunc, self._arity, self._loops = ufunc, ufunc.nin, [None] * _TYPE_COUNT

    cdef _loop(self, int kind):
        if (found := self._loops[kind]) is None:
            found = self._loops[kind] = _Loop(self._ufunc, _DTYPES[kind])
        return found

    cpdef apply(self, x, y, out):
        cdef Operand operands[2]
        cdef Extent extent
        cdef double buffers[2][_BRIEF]
        cdef char *data[3]
        cdef cnp.npy_intp strides[3]
        cdef int arity = self._arity, kind, errors, at
        extent.rank = 0
        if not _read_operand(x, operands, &extent) or (arity == 2 and not _read_operand(y, operands + 1, &extent)):
            return None
        if not extent.rank or (kind := _common_type(operands, operands + arity - 1)) < 0:
            return None
        cdef _Loop loop = <_Loop>self._loop(kind)
        if loop.function == NULL:
            return None
        for at in range(arity):
            if operands[at].type != loop.given and not _cast(operands + at, loop.given, extent.size, buffers[at]):
                return None
            data[at], strides[at] = operands[at].data, operands[at].stride
        dtype = <object>PyTuple_GET_ITEM(_DTYPES, loop.result)
        strides[arity] = (<cnp.dtype>dtype).itemsize
        if out is not None:
            return out if _ran_into(out, loop, data, strides, arity, &extent) else None
        made = _new_array(dtype, extent.rank, extent.shape, NULL, NULL, extent.order == cnp.NPY_ARRAY_F_CONTIGUOUS)
        data[arity] = cnp.PyArray_BYTES(<cnp.ndarray>made)
        errors = loop.run(data, extent.size, strides)
        # SciPy's loops can be set to raise.
        RAISE_ANY()
        if errors == NPY_FPE_UNDERFLOW:
            # This error is common and usually ignored, so the result is not computed again.
            PyUFunc_GiveFloatingpointErrors(NAME_OF(self._ufunc), errors)
        return None if errors & ~NPY_FPE_UNDERFLOW else made

    cpdef reduce(self, array, bint from_zero):
        cdef Operand operand
        cdef Extent extent
        cdef double total[2]
        extent.rank = 0
        if type(array) is not _ndarray or not _read_array(<cnp.ndarray>array, &operand, &extent):
            return None
        cdef _Loop loop = <_Loop>self._loop(operand.type)
        cdef cnp.npy_intp itemsize = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array), skipped = not from_zero
        if loop.function == NULL or not loop.given == loop.result == operand.type:
            return None
        if operand.stride < itemsize or not 1 < extent.size <= _MOST_REDUCED:
            return None
        total[0] = total[1] = 0
        memcpy(total, operand.data, skipped * itemsize)
        cdef char *data[3]
        cdef cnp.npy_intp strides[3]
        data[:] = [<char *>total, operand.data + skipped * operand.stride, <char *>total]
        strides[:] = [0, operand.stride, 0]
        if loop.run(data, extent.size - skipped, strides):
            return None
        return _number_in(<cnp.ndarray>array, <char *>total)

    cpdef multiply(self, x, y):
        cdef cnp.npy_intp shape[2]
        cdef cnp.npy_intp of_x[4]
        cdef cnp.npy_intp of_y[4]
        if not (_read_matrix(x, 1, of_x) and _read_matrix(y, 0, of_y) and of_x[1] == of_y[0]):
            return None
        cdef _Loop loop = <_Loop>self._loop(cnp.NPY_DOUBLE)
        cdef bint has_rows = RANK_OF(x) == 2, has_columns = RANK_OF(y) == 2
        if loop.function == NULL or of_x[0] * of_x[1] * of_y[1] > _MOST_MULTIPLIED:
            return None
        shape[0], shape[has_rows] = of_x[0], of_y[1]
        made = _new_array(_float64_dtype, has_rows + has_columns, shape, NULL, NULL, 0)
        cdef char *data[3]
        cdef cnp.npy_intp counts[4]
        cdef cnp.npy_intp strides[9]
        data[:] = [cnp.PyArray_BYTES(x), cnp.PyArray_BYTES(y), cnp.PyArray_BYTES(made)]
        counts[:] = [1, of_x[0], of_x[1], of_y[1]]
        strides[:] = [0, 0, 0, of_x[2], of_x[3], of_y[2], of_y[3], 8 * of_y[1] * (of_x[0] > 1), 8 * (of_y[1] > 1)]
        PyUFunc_getfperr()
        loop.function(data, counts, strides, loop.data)
        if PyUFunc_getfperr():
            return None
        return made if has_rows or has_columns else new_float64((<double *>data[2])[0])


cdef inline bint _read_matrix(x, int vector_axis, cnp.npy_intp *words) noexcept:
    """Put a float64 matrix's two extents and strides in `words`. A vector lies along one axis."""
    cdef int rank = rank_of(x), axis
    if not (0 < rank <= 2 and <object>DTYPE_OF(x) is _float64_dtype and cnp.PyArray_ISALIGNED(<cnp.ndarray>x)):
        return False
    words[0], words[1], words[2], words[3] = 1, 1, 0, 0
    for axis in range(rank):
        words[axis if rank == 2 else vector_axis] = EXTENT_OF(x, axis)
        # NumPy gives an axis of length 1 no stride, and the loop picks its routine by the strides.
        words[2 + (axis if rank == 2 else vector_axis)] = cnp.PyArray_STRIDE(<cnp.ndarray>x, axis) * (EXTENT_OF(x, axis) != 1)
    return 0 < words[0] <= _BRIEF and 0 < words[1] <= _BRIEF
