# Reads, writes and views NumPy's arrays without the cost of NumPy's own parsing of arguments.

cdef extern from *:
    """
    #define SORTED_POSITION(array, value) \\
        PyArray_Return((PyArrayObject *)PyArray_SearchSorted(array, value, NPY_SEARCHLEFT, NULL))

    static inline PyObject *DTYPE_FROM(PyObject *given) {
        PyArray_Descr *made = NULL;
        return PyArray_DescrConverter(given, &made) ? (PyObject *)made : NULL;
    }

    static Py_NO_INLINE void copy_line(char *to, Py_ssize_t step, const char *source,
                                       Py_ssize_t source_step, Py_ssize_t count) {
        for (; count % 4; count--, to += step, source += source_step) memcpy(to, source, 8);
        for (; count; count -= 4, to += 4 * step, source += 4 * source_step)
            for (int n = 0; n < 4; n++) memcpy(to + n * step, source + n * source_step, 8);
    }
    """
    void copy_line(char *to, Py_ssize_t step, const char *source, Py_ssize_t source_step, Py_ssize_t count)
    object SORTED_POSITION(cnp.ndarray array, object value)
    object DTYPE_FROM(object given)
    int PyArray_FillWithScalar(cnp.ndarray array, object value) except -1
    int PyArray_FailUnlessWriteable(cnp.ndarray array, const char *name) except -1

cdef enum:
    _BRIEF_BYTES = 1 << 18


cdef inline Py_ssize_t _within(index, Py_ssize_t extent) noexcept:
    """The index made non-negative, or -1 if it is not an integer within the extent."""
    cdef int overflow = 1
    cdef long long place = 0
    if type(index) is int:
        place = PyLong_AsLongLongAndOverflow(index, &overflow)
    elif type(index) is _int64:
        place, overflow = INT64_VALUE(index), 0
    if overflow or not -extent <= place < extent:
        return -1
    return place + extent if place < 0 else place


cdef inline char *_element_address(array, key) noexcept:
    cdef int rank = rank_of(array), axis
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t place, offset = 0
    if not rank or rank != (PyTuple_GET_SIZE(key) if is_tuple else 1):
        return NULL
    for axis in range(rank):
        index = <object>PyTuple_GET_ITEM(key, axis) if is_tuple else key
        place = _within(index, cnp.PyArray_DIM(<cnp.ndarray>array, axis))
        if place < 0:
            return NULL
        offset += place * cnp.PyArray_STRIDE(<cnp.ndarray>array, axis)
    return cnp.PyArray_BYTES(<cnp.ndarray>array) + offset


cdef inline _number_in(cnp.ndarray array, char *address):
    if cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISBEHAVED_RO(array):
        return new_float64((<double *>address)[0])
    if cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:
        return _true if address[0] else _false
    return PyArray_Scalar(address, <cnp.dtype>cnp.PyArray_DESCR(array), <PyObject *>array)


cdef inline bint _put_integer(int kind, Py_ssize_t itemsize, char *address, long long whole) noexcept:
    cdef bint is_unsigned = cnp.PyTypeNum_ISUNSIGNED(kind)
    cdef long long end = <long long>1 << (8 * itemsize - 1 + is_unsigned) if itemsize < 8 else 0
    if (is_unsigned and whole < 0) or (end and not -end <= whole < end):
        return False
    if itemsize == 8:
        (<cnp.uint64_t *>address)[0] = <cnp.uint64_t>whole
    elif itemsize == 4:
        (<cnp.uint32_t *>address)[0] = <cnp.uint32_t>whole
    elif itemsize == 2:
        (<cnp.uint16_t *>address)[0] = <cnp.uint16_t>whole
    else:
        (<cnp.uint8_t *>address)[0] = <cnp.uint8_t>whole
    return True


cdef inline bint _put_number(int kind, Py_ssize_t itemsize, char *address, value) noexcept:
    """Write a bool, an integer or a float as this type, if its kind and its range allow."""
    cdef double real = 0
    cdef long long whole = 0
    cdef int overflow = 0
    if type(value) is float or type(value) is _float64:
        real = <double>value if type(value) is float else DOUBLE_VALUE(value)
    else:
        if type(value) is int:
            whole = PyLong_AsLongLongAndOverflow(value, &overflow)
        elif type(value) is _int64:
            whole = INT64_VALUE(value)
        elif type(value) is bool or value is _true or value is _false:
            whole = value is True or value is _true
            if kind == cnp.NPY_BOOL:
                address[0] = <char>whole
                return True
        else:
            return False
        if cnp.PyTypeNum_ISINTEGER(kind):
            return not overflow and _put_integer(kind, itemsize, address, whole)
        real = <double>whole
        if overflow or not abs(real) < 2.0**53:
            return False
    if kind == cnp.NPY_DOUBLE:
        (<double *>address)[0] = real
    elif kind == cnp.NPY_FLOAT and (real == 0 or FLT_MIN <= abs(real) <= FLT_MAX):
        (<float *>address)[0] = <float>real
    else:
        return False
    return True


cdef inline bint _put_as_it_is(cnp.ndarray array, char *address, value) noexcept:
    """Store a number for which NumPy would give no error or warning. False for any other value."""
    if not cnp.PyArray_ISBEHAVED(array):
        return False
    return _put_number(cnp.PyArray_TYPE(array), cnp.PyArray_ITEMSIZE(array), address, value)


cpdef bint is_element(array, key) noexcept:
    return has_plain_dtype(array) and _element_address(array, key) != NULL


cpdef bint stored_element(array, key, value) noexcept:
    cdef char *address = _element_address(array, key)
    return address != NULL and _put_as_it_is(<cnp.ndarray>array, address, value)


cpdef Py_ssize_t flat_position(array, key) except -2:
    return _within(key, <Py_ssize_t>size_of(array))


@cython.cdivision(True)
cdef inline char *_flat_address(cnp.ndarray array, Py_ssize_t position) noexcept:
    cdef char *address = cnp.PyArray_BYTES(array)
    cdef int axis
    if cnp.PyArray_IS_C_CONTIGUOUS(array):
        return address + position * cnp.PyArray_ITEMSIZE(array)
    for axis in reversed(range(cnp.PyArray_NDIM(array))):
        address += position % cnp.PyArray_DIM(array, axis) * cnp.PyArray_STRIDE(array, axis)
        position //= cnp.PyArray_DIM(array, axis)
    return address


cdef inline cnp.ndarray _containing(array, Py_ssize_t position):
    if type(array) is not _ndarray or not 0 <= position < size_of(array):
        raise IndexError(position)
    return <cnp.ndarray>array


cpdef flat_item(array, Py_ssize_t position):
    cdef cnp.ndarray shown = _containing(array, position)
    return _number_in(shown, _flat_address(shown, position))


cpdef set_flat_item(array, Py_ssize_t position, value):
    cdef cnp.ndarray shown = _containing(array, position)
    if not _put_as_it_is(shown, _flat_address(shown, position), value):
        array.flat[position] = value


cpdef item_of(array, key):
    cdef char *address = _element_address(array, key) if has_plain_dtype(array) else NULL
    return cnp.PyArray_GETITEM(<cnp.ndarray>array, address) if address else array.item(key)


cdef inline Py_ssize_t _positions(array, indices, bint is_key, Py_ssize_t *positions) noexcept:
    """Check a few flat indices and make them non-negative. Returns their number, or -1."""
    cdef Py_ssize_t size = <Py_ssize_t>size_of(array), count = <Py_ssize_t>size_of(indices), at
    cdef char *start
    cdef cnp.int64_t index
    if rank_of(indices) != 1 or not 0 < count <= FEW_INDICES or not has_plain_dtype(array):
        return -1
    if is_key and count == size and cnp.PyArray_TYPE(<cnp.ndarray>indices) == cnp.NPY_BOOL:
        count = 0
        for at in range(size):
            positions[count] = at
            count += _flat_address(<cnp.ndarray>indices, at)[0] != 0
        return count
    if number_type(indices) is not _int64 or not cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>indices):
        return -1
    start = cnp.PyArray_BYTES(<cnp.ndarray>indices)
    for at in range(count):
        index = (<cnp.int64_t *>(start + at * cnp.PyArray_STRIDE(<cnp.ndarray>indices, 0)))[0]
        if not -size <= index < size:
            return -1
        positions[at] = index + size if index < 0 else index
    return count


cpdef elements_at(array, indices, bint is_key=False):
    cdef Py_ssize_t positions[FEW_INDICES]
    cdef cnp.npy_intp count = _positions(array, indices, is_key, positions), at
    if count < 0:
        return None
    made = _new_array(<object>DTYPE_OF(array), 1, &count, NULL, NULL, 0)
    cdef char *to = cnp.PyArray_BYTES(<cnp.ndarray>made)
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(<cnp.ndarray>made)
    for at in range(count):
        memcpy(to + at * size, _flat_address(<cnp.ndarray>array, positions[at]), size)
    return made


cpdef bint stored_at(array, indices, value, bint is_key=False) noexcept:
    cdef Py_ssize_t positions[FEW_INDICES]
    cdef Py_ssize_t count = _positions(array, indices, is_key, positions), at
    cdef char *address
    for at in range(count):
        address = _flat_address(<cnp.ndarray>array, positions[at])
        if not _put_as_it_is(<cnp.ndarray>array, address, value):
            return False
    return count > 0


cdef inline _new_array(dtype, int rank, cnp.npy_intp *shape, cnp.npy_intp *strides, char *data, int flags):
    # NumPy takes over a reference to the dtype.
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(
        <PyTypeObject *>_ndarray, <cnp.dtype>dtype, rank, shape, strides, data, flags, NULL
    )


cdef inline _typed_view(array, dtype, int rank, cnp.npy_intp *shape, cnp.npy_intp *strides, Py_ssize_t offset):
    cdef char *data = cnp.PyArray_BYTES(<cnp.ndarray>array) + offset
    made = _new_array(dtype, rank, shape, strides, data, cnp.PyArray_FLAGS(<cnp.ndarray>array))
    Py_INCREF(array)
    PyArray_SetBaseObject(<cnp.ndarray>made, array)
    return made


cdef inline _view(array, int rank, cnp.npy_intp *shape, cnp.npy_intp *strides, Py_ssize_t offset):
    return _typed_view(array, <object>DTYPE_OF(array), rank, shape, strides, offset)


cdef inline _view_as(cnp.ndarray array, dtype):
    return _typed_view(array, dtype, RANK_OF(array), cnp.PyArray_DIMS(array), cnp.PyArray_STRIDES(array), 0)


cdef inline bint _read_bound(bound, Py_ssize_t *value) noexcept:
    """Read a small integer. None leaves `value` as it is, and anything else gives False."""
    cdef int overflow = 1
    cdef long long number = 0
    if bound is None:
        return True
    if type(bound) is int:
        number = PyLong_AsLongLongAndOverflow(bound, &overflow)
    elif type(bound) is _int64:
        number, overflow = INT64_VALUE(bound), 0
    value[0] = number
    return not overflow and -_MOST_INDEX < number < _MOST_INDEX


cdef inline Py_ssize_t _sliced(entry, Py_ssize_t extent, Py_ssize_t *start, Py_ssize_t *step) noexcept:
    """The length of a slice, or -1 if it is empty or unusual."""
    cdef Py_ssize_t stop, length
    step[0] = 1
    if not (_read_bound(<object>STEP_OF(entry), step) and 0 < abs(step[0]) <= extent):
        return -1
    start[0] = 0 if step[0] > 0 else extent
    stop = extent if step[0] > 0 else -extent - 1
    if not (_read_bound(<object>START_OF(entry), start) and _read_bound(<object>STOP_OF(entry), &stop)):
        return -1
    if step[0] == 1 and 0 <= start[0] < stop <= extent:
        return stop - start[0]
    length = PySlice_AdjustIndices(extent, start, &stop, step[0])
    return length if length else -1


cdef inline Py_ssize_t _axes_taken_after(key, Py_ssize_t position) noexcept:
    cdef Py_ssize_t count = 0, at
    for at in range(position + 1, PyTuple_GET_SIZE(key) if type(key) is tuple else 0):
        count += PyTuple_GET_ITEM(key, at) != <PyObject *>None
    return count


cpdef part_of(array, key):
    cdef cnp.npy_intp shape[MOST_AXES]
    cdef cnp.npy_intp strides[MOST_AXES]
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t entries = PyTuple_GET_SIZE(key) if is_tuple else 1, offset = 0, at = 0
    # The axes before `whole_until` are those of an ellipsis, if the key has had one.
    cdef Py_ssize_t axis = 0, whole_until = -1, start, step, stride
    cdef int rank = 0
    if not (has_plain_dtype(array) and 0 < RANK_OF(array) <= MOST_AXES - entries):
        return None
    while at < entries or axis < RANK_OF(array):
        if at == entries or axis < whole_until:
            shape[rank], strides[rank] = EXTENT_OF(array, axis), cnp.PyArray_STRIDE(<cnp.ndarray>array, axis)
            axis, rank = axis + 1, rank + 1
            continue
        entry = <object>PyTuple_GET_ITEM(key, at) if is_tuple else key
        if entry is None:
            shape[rank], strides[rank] = 1, 0
            rank += 1
        elif entry is ...:
            if whole_until >= 0 or (whole_until := RANK_OF(array) - _axes_taken_after(key, at)) < axis:
                return None
        elif axis == RANK_OF(array):
            return None
        else:
            stride = cnp.PyArray_STRIDE(<cnp.ndarray>array, axis)
            if type(entry) is slice:
                shape[rank] = _sliced(entry, EXTENT_OF(array, axis), &start, &step)
                if shape[rank] < 0:
                    return None
                strides[rank] = step * stride
                rank += 1
            elif (start := _within(entry, EXTENT_OF(array, axis))) < 0:
                return None
            offset += start * stride
            axis += 1
        at += 1
    if rank or whole_until >= 0:
        return _view(array, rank, shape, strides, offset)
    return _number_in(<cnp.ndarray>array, cnp.PyArray_BYTES(<cnp.ndarray>array) + offset)


cdef inline bint _lie_apart(char *one, Py_ssize_t reach, char *other, Py_ssize_t other_reach) noexcept:
    """Whether two lines of 8-byte elements share no byte. A reach is the last element's offset."""
    if one + max(reach, 0) + 8 <= other + min(other_reach, 0):
        return True
    return other + max(other_reach, 0) + 8 <= one + min(reach, 0)


cdef inline bint _copied_briefly(cnp.ndarray part, cnp.ndarray source) noexcept:
    """Copy one run or one line, if that is too brief for other threads to want the GIL."""
    cdef char *to = cnp.PyArray_BYTES(part)
    cdef char *start = cnp.PyArray_BYTES(source)
    cdef Py_ssize_t nbytes = cnp.PyArray_NBYTES(part), count, step, source_step
    if not (0 < nbytes <= _BRIEF_BYTES and cnp.PyArray_SAMESHAPE(part, source)):
        return False
    if is_c_contiguous(part) and is_c_contiguous(source):
        memmove(to, start, nbytes)
        return True
    if RANK_OF(part) != 1 or cnp.PyArray_ITEMSIZE(part) != 8:
        return False
    count, step, source_step = EXTENT_OF(part, 0), cnp.PyArray_STRIDE(part, 0), cnp.PyArray_STRIDE(source, 0)
    # NumPy chooses the order for a target that overlaps itself.
    if abs(step) < 8 or not _lie_apart(to, (count - 1) * step, start, (count - 1) * source_step):
        return False
    copy_line(to, step, start, source_step, count)
    return True


cpdef store(array, key, source):
    cdef double trial = 0
    cdef bint is_array = type(source) is _ndarray, fits = False
    part = array if key is ... else part_of(array, key)
    if has_plain_dtype(part) and is_writable(part):
        if is_array:
            if number_type(part) is not number_type(source):
                cast = converted(source, <object>DTYPE_OF(part))
                source = source if cast is None else cast
            fits = has_plain_dtype(source) and number_type(part) is number_type(source)
        else:
            fits = _put_as_it_is(<cnp.ndarray>part, <char *>&trial, source)
    if not fits:
        array[key] = source
        return
    # A result of `broadcast_arrays` is writable, but NumPy warns of the write.
    PyArray_FailUnlessWriteable(<cnp.ndarray>part, "assignment destination")
    if not is_array:
        PyArray_FillWithScalar(<cnp.ndarray>part, source)
    elif not _copied_briefly(<cnp.ndarray>part, <cnp.ndarray>source):
        cnp.PyArray_CopyInto(<cnp.ndarray>part, <cnp.ndarray>source)


cpdef has_no_nan_or_minus_zero(line):
    cdef char *start = cnp.PyArray_BYTES(<cnp.ndarray?>line)
    cdef Py_ssize_t stride = cnp.PyArray_STRIDE(<cnp.ndarray>line, 0), at
    cdef cnp.uint64_t bits = 0, sign = <cnp.uint64_t>1 << 63, infinity = <cnp.uint64_t>0x7FF << 52
    cdef bint has_ties = False
    for at in range(EXTENT_OF(line, 0)):
        memcpy(&bits, start + at * stride, sizeof(bits))
        has_ties |= (bits == sign) | (bits & ~sign > infinity)
    return not has_ties


cpdef ascends_strictly(line, order):
    cdef char *start = cnp.PyArray_BYTES(<cnp.ndarray>line)
    cdef cnp.npy_intp *places = <cnp.npy_intp *>cnp.PyArray_DATA(<cnp.ndarray>order)
    cdef Py_ssize_t stride = cnp.PyArray_STRIDE(<cnp.ndarray>line, 0), at
    cdef double former = 0, value = 0
    for at in range(EXTENT_OF(order, 0)):
        memcpy(&value, start + places[at] * stride, sizeof(double))
        if at and not former < value:
            return False
        former = value
    return True


cpdef sorted_position(array, value):
    return SORTED_POSITION(<cnp.ndarray?>array, value)


@cython.cdivision(True)
cpdef reshaped(array, lengths):
    cdef cnp.npy_intp shape[MOST_AXES]
    cdef bint is_tuple = type(lengths) is tuple
    cdef Py_ssize_t rank = PyTuple_GET_SIZE(lengths) if is_tuple else 1, axis, unknown = -1
    cdef Py_ssize_t left = <Py_ssize_t>size_of(array), extent
    # With as many axes as before, NumPy may keep the strides of those of length 1.
    if not (is_c_contiguous(array) and left > 1 and 0 < rank <= MOST_AXES and rank != RANK_OF(array)):
        return array.reshape(lengths)
    for axis in range(rank):
        extent = 0
        if not _read_bound(<object>PyTuple_GET_ITEM(lengths, axis) if is_tuple else lengths, &extent):
            return array.reshape(lengths)
        if extent == -1 and unknown < 0:
            unknown = axis
        elif extent == 1 or (extent > 1 and left % extent == 0):
            shape[axis], left = extent, left if extent == 1 else left // extent
        else:
            return array.reshape(lengths)
    if unknown >= 0:
        shape[unknown] = left
    elif left != 1:
        return array.reshape(lengths)
    cdef cnp.npy_intp strides[MOST_AXES]
    extent = cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    for axis in reversed(range(rank)):
        strides[axis], extent = extent, extent * shape[axis]
    return _view(array, rank, shape, strides, 0)


cpdef transposed(array):
    cdef cnp.npy_intp shape[MOST_AXES]
    cdef cnp.npy_intp strides[MOST_AXES]
    cdef int rank = RANK_OF(<cnp.ndarray?>array), axis
    for axis in range(rank):
        shape[axis] = EXTENT_OF(array, rank - 1 - axis)
        strides[axis] = cnp.PyArray_STRIDE(<cnp.ndarray>array, rank - 1 - axis)
    return _view(array, rank, shape, strides, 0)


cpdef flattened(array):
    cdef cnp.npy_intp size = <cnp.npy_intp>size_of(array)
    return _view(array, 1, &size, NULL, 0) if is_c_contiguous(array) else array.ravel()


cpdef main_diagonal(array):
    return cnp.PyArray_Diagonal(<cnp.ndarray?>array, 0, 0, 1)


cpdef real_part(array):
    cdef cnp.ndarray whole = <cnp.ndarray?>array
    if cnp.PyArray_TYPE(whole) != cnp.NPY_CDOUBLE or not has_plain_dtype(array):
        return array.real
    return _view_as(whole, _float64_dtype)


cpdef retyped(array, dtype):
    cdef cnp.dtype wanted = <cnp.dtype>DTYPE_FROM(dtype)
    cdef bint is_number = cnp.PyTypeNum_ISNUMBER(wanted.type_num) and has_plain_dtype(array)
    if is_number and wanted.itemsize == cnp.PyArray_ITEMSIZE(<cnp.ndarray>array):
        return _view_as(<cnp.ndarray>array, wanted)
    return array.view(wanted)
