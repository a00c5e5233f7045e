# Makes small arrays without the cost of NumPy's own parsing of arguments and choice of casts.

cdef extern from *:
    """
    #define CAST_TO(Target, Source) \\
        for (npy_intp at = 0; at < count; at++) ((Target *)to)[at] = (Target)((const Source *)from)[at]; \\
        return 1;

    #define CAST_TO_REALS(Source) \\
        if (target == NPY_DOUBLE) { CAST_TO(double, Source) } \\
        if (target == NPY_FLOAT) { CAST_TO(float, Source) } \\
        if (target == NPY_INT64) { CAST_TO(npy_int64, Source) } \\
        if (target == NPY_INT32) { CAST_TO(npy_int32, Source) } \\
        return 0;

    /* Whether it knows the cast. A float that does not fit raises a floating-point flag. */
    static Py_NO_INLINE int cast_run(void *to, int target, const void *from, int source, npy_intp count) {
        if (source == NPY_DOUBLE) { CAST_TO_REALS(double) }
        if (source == NPY_FLOAT) { CAST_TO_REALS(float) }
        if (source == NPY_INT64) { CAST_TO_REALS(npy_int64) }
        if (source == NPY_INT32) { CAST_TO_REALS(npy_int32) }
        if (source == NPY_UINT8) { CAST_TO_REALS(npy_uint8) }
        return 0;
    }
    """
    bint cast_run(void *to, int target, const void *source, int kind, cnp.npy_intp count)
    object PyArray_Zeros(int rank, cnp.npy_intp *shape, cnp.dtype dtype, bint is_fortran)

cdef enum:
    _MOST_LISTED = 256
    _MOST_LISTED_AXES = 4
    # NumPy's vector loops overtake a plain one at about this many elements.
    _MOST_CAST = 256
    # From this size NumPy asks for zeroed memory, which may need no writes at all.
    _LAZY_ZEROS_BYTES = 1024


cdef dict _spelt_dtypes():
    dtypes = [np.dtype(code) for code in "?bhilqBHILQfdFD"]
    spellings = [bool, int, float, complex, "int", "float", "complex"]
    for dtype in dtypes:
        spellings += dtype.type, dtype.char, dtype.str[1:], f"{dtype.type.__name__}"
    return {spelling: np.dtype(spelling) for spelling in spellings}


cdef dict _SPELT_DTYPES = _spelt_dtypes()
cdef object _bool_dtype = np.dtype(bool)


cpdef usual_dtype(given):
    if type(given) is type or type(given) is str:
        return _SPELT_DTYPES.get(given)
    if not cnp.PyArray_DescrCheck(given):
        return None
    # A dtype that is not NumPy's own object may be swapped, or have metadata.
    return given if _SPELT_DTYPES.get(<object>(<cnp.dtype>given).typeobj) is given else None


cdef inline bint _is_sequence(x) noexcept:
    # Without a GIL, another thread could change a list while its items are read.
    return type(x) is tuple or (HAS_GIL and type(x) is list)


cdef inline _as_numpys(x):
    return host_array_of(x) if _is_handle(x) else x


cdef char *_put_array(array, cnp.npy_intp *shape, int rank, cnp.dtype dtype, char *to) noexcept:
    cdef Py_ssize_t size = <Py_ssize_t>size_of(array), itemsize = dtype.itemsize, at
    if rank_of(array) != rank or <object>DTYPE_OF(array) is not dtype:
        return NULL
    if memcmp(cnp.PyArray_DIMS(<cnp.ndarray>array), shape, rank * sizeof(cnp.npy_intp)):
        return NULL
    if is_c_contiguous(array):
        memcpy(to, cnp.PyArray_BYTES(<cnp.ndarray>array), size * itemsize)
    else:
        for at in range(size):
            memcpy(to + at * itemsize, _flat_address(<cnp.ndarray>array, at), itemsize)
    return to + size * itemsize


cdef char *_put_numbers(items, cnp.npy_intp *shape, int rank, cnp.dtype dtype, char *to) noexcept:
    """Write nested sequences or arrays of this shape. Returns the end of what it wrote, or null."""
    cdef Py_ssize_t itemsize = dtype.itemsize, at
    if not _is_sequence(items):
        return _put_array(_as_numpys(items), shape, rank, dtype, to)
    if PySequence_Fast_GET_SIZE(items) != shape[0]:
        return NULL
    for at in range(shape[0]):
        item = <object>PySequence_Fast_GET_ITEM(items, at)
        if rank > 1:
            to = _put_numbers(item, shape + 1, rank - 1, dtype, to)
        else:
            to = to + itemsize if _put_number(dtype.type_num, itemsize, to, item) else NULL
        if to == NULL:
            break
    return to


cdef inline _listed_as(cnp.dtype dtype, items, cnp.npy_intp *shape, int rank):
    # There is room for complex numbers.
    cdef double numbers[2 * _MOST_LISTED]
    cdef char *end = _put_numbers(items, shape, rank, dtype, <char *>numbers)
    if end == NULL:
        return None
    made = _new_array(dtype, rank, shape, NULL, NULL, 0)
    memcpy(cnp.PyArray_BYTES(<cnp.ndarray>made), numbers, end - <char *>numbers)
    return made


cpdef array_of_numbers(items, dtype=None):
    cdef cnp.npy_intp shape[_MOST_LISTED_AXES]
    cdef Py_ssize_t size = 1
    cdef int rank = 0, axis
    first = items
    while rank < _MOST_LISTED_AXES and _is_sequence(first):
        shape[rank] = PySequence_Fast_GET_SIZE(first)
        size *= shape[rank]
        if not 0 < size <= _MOST_LISTED:
            return None
        first, rank = <object>PySequence_Fast_GET_ITEM(first, 0), rank + 1
    first = _as_numpys(first)
    if not (0 < rank <= _MOST_LISTED_AXES - rank_of(first) and 0 < size * size_of(first) <= _MOST_LISTED):
        return None
    for axis in range(rank_of(first)):
        shape[rank] = EXTENT_OF(first, axis)
        rank += 1
    if dtype is not None:
        dtype = usual_dtype(dtype)
        return None if dtype is None else _listed_as(<cnp.dtype>dtype, items, shape, rank)
    # Each of these types refuses the numbers that would promote it to the next.
    made = None
    if number_type(first) is not float and number_type(first) is not _float64:
        made = _listed_as(<cnp.dtype>_bool_dtype, items, shape, rank)
        if made is None:
            made = _listed_as(<cnp.dtype>_int64_dtype, items, shape, rank)
    return _listed_as(<cnp.dtype>_float64_dtype, items, shape, rank) if made is None else made


cpdef filled(shape, dtype, value, double limit):
    cdef cnp.npy_intp extents[MOST_AXES]
    cdef bint is_tuple = type(shape) is tuple
    cdef Py_ssize_t rank = PyTuple_GET_SIZE(shape) if is_tuple else 1, axis, extent
    cdef double size = 1, trial = 0
    dtype = _float64_dtype if dtype is None else usual_dtype(dtype)
    if dtype is None or rank > MOST_AXES:
        return None
    for axis in range(rank):
        extent = -1
        if not _read_bound(<object>PyTuple_GET_ITEM(shape, axis) if is_tuple else shape, &extent) or extent < 0:
            return None
        extents[axis], size = extent, size * max(extent, 1)
    if not size < limit:
        return None
    cdef bint is_zero = value is False
    if not (is_zero or value is None or _put_number((<cnp.dtype>dtype).type_num, (<cnp.dtype>dtype).itemsize, <char *>&trial, value)):
        return None
    if is_zero and size * (<cnp.dtype>dtype).itemsize >= _LAZY_ZEROS_BYTES:
        # NumPy takes over a reference to the dtype.
        Py_INCREF(dtype)
        return PyArray_Zeros(rank, extents, <cnp.dtype>dtype, False)
    made = _new_array(dtype, rank, extents, NULL, NULL, 0)
    if is_zero:
        memset(cnp.PyArray_BYTES(<cnp.ndarray>made), 0, cnp.PyArray_NBYTES(<cnp.ndarray>made))
    elif value is not None and not rank:
        memcpy(cnp.PyArray_BYTES(<cnp.ndarray>made), &trial, (<cnp.dtype>dtype).itemsize)
    elif value is not None:
        PyArray_FillWithScalar(<cnp.ndarray>made, value)
    return made


cpdef integers(start, stop, double limit):
    cdef Py_ssize_t first = 0, end = 0, at
    if start is None or stop is None or not (_read_bound(start, &first) and _read_bound(stop, &end)):
        return None
    cdef cnp.npy_intp count = end - first
    if not 0 < count < min(limit, _BRIEF):
        return None
    made = _new_array(_int64_dtype, 1, &count, NULL, NULL, 0)
    for at in range(count):
        (<cnp.int64_t *>cnp.PyArray_BYTES(<cnp.ndarray>made))[at] = first + at
    return made


cpdef converted(array, dtype):
    if not (has_plain_dtype(array) and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array)):
        return None
    cdef cnp.npy_intp size = <cnp.npy_intp>size_of(array), at
    cdef cnp.npy_intp nbytes = size * cnp.PyArray_ITEMSIZE(<cnp.ndarray>array)
    cdef char *source = cnp.PyArray_BYTES(<cnp.ndarray>array)
    cdef char flags[_MOST_CAST]
    dtype = <object>DTYPE_OF(array) if dtype is None else usual_dtype(dtype)
    if dtype is None or not 0 < nbytes <= _BRIEF_BYTES:
        return None
    cdef int kind = cnp.PyArray_TYPE(<cnp.ndarray>array), target = (<cnp.dtype>dtype).type_num
    if kind == cnp.NPY_BOOL and kind != target and size <= _MOST_CAST:
        for at in range(size):
            flags[at] = source[at] != 0
        kind, source = cnp.NPY_UINT8, flags
    elif kind != target and size > _MOST_CAST:
        return None
    if kind != target and not cast_run(NULL, target, NULL, kind, 0):
        return None
    made = _new_array(dtype, RANK_OF(array), cnp.PyArray_DIMS(<cnp.ndarray>array), NULL, NULL, 0)
    if kind == target:
        memcpy(cnp.PyArray_BYTES(<cnp.ndarray>made), source, nbytes)
        return made
    cdef bint may_raise = cnp.PyTypeNum_ISFLOAT(kind)
    if may_raise:
        PyUFunc_getfperr()
    cast_run(cnp.PyArray_BYTES(<cnp.ndarray>made), target, source, kind, size)
    return None if may_raise and PyUFunc_getfperr() else made
