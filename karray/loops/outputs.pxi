# Builds Python objects from the words that a loop has left, and assigns them to its variables.

cdef _moved_out(cnp.dtype dtype, int64_t *data):
    """Copy an array out of the arena, into one of karray's."""
    cdef cnp.npy_intp extents[_AXES]
    cdef int axis, rank = data[-1]
    for axis in range(rank):
        extents[axis] = data[axis - rank - 1]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(rank, extents, dtype.type_num, 0)
    memcpy(cnp.PyArray_DATA(array), data, cnp.PyArray_NBYTES(array))
    return handles.wrap(array)


cdef _array_of(tuple form, int64_t *words, list inputs, dict moved):
    cdef cnp.dtype dtype = np.dtype(form[1])
    cdef int64_t origin = words[0]
    if origin >= 0:
        whole = inputs[origin]
    elif (whole := moved.get(origin)) is None:
        whole = moved[origin] = _moved_out(dtype, <int64_t *>-origin)
    if words[1]:
        return whole
    cdef cnp.ndarray memory = memory_of(whole)
    if origin < 0:
        words[2] += <int64_t>cnp.PyArray_DATA(memory) + origin
    view = _array_at(dtype, form[2], words + 2, cnp.PyArray_ISWRITEABLE(memory))
    Py_INCREF(memory)
    PyArray_SetBaseObject(view, memory)
    return view if memory is whole else handles.wrap(view, handles.root_of(whole))


cdef _value_of(tuple form, int64_t *words, list inputs, dict moved):
    kind = form[0]
    if kind == "number":
        return _number_at(form[1], words + <int>form[2])
    if kind == "array":
        return _array_of(form, words + <int>form[3], inputs, moved)
    if kind == "tuple":
        return tuple([_value_of(part, words, inputs, moved) for part in form[1:]])
    if kind == "list":
        return [_value_of(part, words, inputs, moved) for part in form[1:]]
    if kind == "row":
        return <object><PyObject *>words[<int>form[1]]
    if kind == "character":
        return PyUnicode_FromOrdinal(words[<int>form[1]])
    return inputs[form[1]] if kind == "input" else form[1]


@cython.final
cdef class _Output:
    cdef object name
    cdef tuple layouts
    cdef int word
    cdef Py_ssize_t slot
    cdef bint is_global, is_cell

    def __init__(self, given, slots):
        self.name, self.is_global, self.word, self.layouts = given
        if not self.is_global:
            self.slot, self.is_cell = slots[self.name]

    cdef exchange(self, frame, value):
        """Assign, and return the old value. Its finaliser must wait until all are assigned."""
        if self.is_global:
            scope = <dict>PyEval_GetGlobals()
            old, scope[self.name] = scope.get(self.name), value
            return old
        old = get_local(frame, self.name, self.slot, self.is_cell, None)
        set_local(frame, self.name, self.slot, self.is_cell, value)
        return old
