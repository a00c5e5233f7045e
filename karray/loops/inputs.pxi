# Finds a loop's inputs and checks their kinds, without running any of the program's code.

cdef _known():
    """The module `known`, imported late since only programs with compiled loops need it."""
    from karray.loops import known

    return known


cdef _attribute(owner, name):
    if type(owner) is _Module:
        return (<dict>owner.__dict__).get(name, _missing)
    if type(owner) is type:
        found = in_class(owner, name, _missing)
        if found is _missing or in_class(type, name, _missing) is not _missing:
            return _missing
    elif HAS_PLAIN_ATTRIBUTES(owner):
        found = in_class(type(owner), name, _missing)
    else:
        return _missing
    if IS_DESCRIPTOR(found) and type(found) not in _INERT_DESCRIPTORS:
        return _missing
    return getattr(owner, name, _missing)


cdef _namespace(int step, owner):
    """The object in which a step looks, or the dict of globals if it looks in a module's."""
    if step == _NAME:
        return owner.__globals__
    return owner.__dict__ if step == _ATTRIBUTE and type(owner) is _Module else owner


cdef _follow(int step, owner, key):
    if step == _ATTRIBUTE:
        return _attribute(owner, key)
    if step == _NAME:
        found = (<dict>owner.__globals__).get(key, _missing)
        return (<dict>owner.__builtins__).get(key, _missing) if found is _missing else found
    if step == _MEMBER:
        try:
            return getattr(owner, key)
        except ValueError:
            return _missing
    if type(owner) is dict:
        return (<dict>owner).get(key, _missing)
    if type(owner) in (tuple, list) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return _missing


def follow(step, owner, key):
    """What a step from an input finds, or `MISSING`."""
    return _follow(_STEPS.index(step), owner, key)


cpdef bint can_assign(owner, step, key) except -1:
    """Whether an assignment would only replace an existing value that is not a global."""
    if step == "item":
        return type(owner) is dict and key in <dict>owner and "__builtins__" not in <dict>owner
    if type(owner) is _Module or not (HAS_PLAIN_ATTRIBUTES(owner) and SETS_PLAINLY(owner)):
        return False
    found = in_class(type(owner), key, _missing)
    if IS_DESCRIPTOR(found):
        is_slot = type(found) is types.MemberDescriptorType
        return is_slot and key in getattr(owner, "__slots__", ())
    return key in getattr(owner, "__dict__", ())


def local_of(frame, name, place, is_cell):
    return get_local(frame, name, place, is_cell, _missing)


@cython.final
cdef class _Input:
    cdef int parent, step, kind, word, place, rank
    cdef Py_ssize_t slot
    cdef bint is_cell, is_writable, is_ours, is_scipys, may_be_assigned
    cdef int64_t least, most
    cdef bytes axes
    cdef object key, expected, seen

    def __init__(self, given, slots, assigned):
        self.parent, self.key, self.word = given.parent, given.key, given.word
        self.step, self.kind = _STEPS.index(given.step), _KINDS.index(given.kind[0])
        self.expected, self.seen = given.kind[1:], _missing
        if self.step == _LOCAL:
            self.slot, self.is_cell = slots[given.key]
        self.may_be_assigned = self.parent >= 0 and given.key in assigned
        if self.kind == _NUMBER or self.kind == _FIELD:
            self.place, self.least, self.most = self.expected
        elif self.kind == _ARRAY:
            code, axes, self.is_writable, self.is_ours = self.expected
            self.place, self.rank, self.axes = np.dtype(code).num, len(axes), axes.encode()
        elif self.kind == _NUMBERS:
            self.rank, self.most = self.expected
        elif self.kind == _RANGE:
            self.most, self.least = self.expected
        elif self.kind == _KNOWN:
            self.is_scipys = self.expected[0].startswith(_known().SCIPYS)

    cdef find(self, frame, list earlier, iterable):
        if self.step == _LOCAL:
            return get_local(frame, self.key, self.slot, self.is_cell, _missing)
        if self.step == _GLOBAL:
            found = (<dict>PyEval_GetGlobals()).get(self.key, _missing)
            if found is _missing:
                return (<dict>PyEval_GetBuiltins()).get(self.key, _missing)
            return found
        if self.step == _ITERABLE:
            return iterable
        owner = earlier[self.parent]
        # Native code would see a stale value through another path to one of the loop's variables.
        if self.may_be_assigned and _namespace(self.step, owner) is <object>PyEval_GetGlobals():
            return _missing
        return _follow(self.step, owner, self.key)

    cdef bint put(self, value, int64_t *words, list earlier, bint writes) except -1:
        """Write a value to its words, or return False if it is not of this input's kind."""
        if self.kind == _NUMBER or self.kind == _FIELD:
            if not _put_number(self.place, value, words):
                return False
            return self.place != 1 or self.least <= words[0] <= self.most
        if self.kind == _ARRAY:
            return self.put_array(value, words, writes)
        if self.kind == _NUMBERS:
            words[0] = <int64_t><PyObject *>value
            return _fits_sample(value, self.rank, self.most)
        if self.kind == _RANGE:
            return type(value) is range and self.put_range(value, words)
        if self.kind == _OBJECT:
            return value is not None and value is not _missing
        if self.kind == _KNOWN:
            if value is not self.seen and _known().name_of(value) != self.expected[0]:
                return False
            self.seen = value
            return value is not _missing and not (self.is_scipys and _known().scipy_warns())
        if self.kind == _FUNCTION:
            return type(value) is _Function and self.is_function(value)
        if self.kind == _SAME:
            return value is earlier[self.expected[0]]
        if self.kind == _STREAM:
            return _put_stream(value, self.expected, <_Stream *>words)
        if self.kind == _LIST:
            return type(value) is list
        if self.kind == _ASSIGNABLE:
            return can_assign(value, self.expected[0], self.expected[1])
        if self.kind == _METHOD:
            return type(value) is _Method
        if self.kind == _SEQUENCE:
            is_list, length = self.expected
            return type(value) is (list if is_list else tuple) and len(value) == length
        if self.kind == _CONSTANT:
            return type(value) is type(self.expected[0]) and value == self.expected[0]
        if type(value) is not str:
            return False
        if self.kind == _CHARACTER:
            words[0] = ord(value) if len(value) == 1 else -1
            return words[0] >= 0
        words[0], words[1] = <int64_t>PyUnicode_DATA(value), len(value)
        return PyUnicode_KIND(value) == self.expected[0]

    cdef assign(self, owner, old, int64_t *words):
        """Write a field back to its owner. A number that has not changed keeps its identity."""
        cdef int64_t before[2]
        _put_number(self.place, old, before)
        if not memcmp(before, words, (<cnp.dtype>_DTYPES[self.place]).itemsize):
            return
        if self.step == _ITEM:
            owner[self.key] = _number_at(self.place, words)
        else:
            setattr(owner, self.key, _number_at(self.place, words))

    cdef bint is_function(self, function) except -1:
        digest, shares_globals = self.expected
        code, scope = function.__code__, function.__globals__
        if code is not self.seen and _known().digest_of(code) != digest:
            return False
        self.seen = code
        return shares_globals == (<PyObject *>scope == PyEval_GetGlobals())

    cdef bint put_range(self, value, int64_t *words) except -1:
        cdef int64_t start, stop, step, bound = <int64_t>1 << 60
        try:
            start, stop, step = value.start, min(value.stop, bound), value.step
        except OverflowError:
            return False
        # No loop gets to the end of a range that counts to `sys.maxsize`.
        is_endless = self.step == _ITERABLE and stop == bound and step == 1 and start < bound // 4
        if not (-bound < start < bound and -bound < step < bound):
            return False
        if not (-bound < stop < bound or is_endless):
            return False
        words[0], words[1], words[2] = start, step, bound // 2 if is_endless else len(value)
        least = start if step > 0 else start + (words[2] - 1) * step
        return (not self.most or step == self.most) and (not words[2] or least >= self.least)

    cdef bint put_array(self, value, int64_t *words, bint writes) except -1:
        found = memory_of(value)
        if found is None or self.is_ours == (found is value):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>found
        cdef int axis
        cdef int64_t extent, stride, size = cnp.PyArray_ITEMSIZE(array)
        cdef char *axes = self.axes
        if cnp.PyArray_TYPE(array) != self.place or cnp.PyArray_NDIM(array) != self.rank:
            return False
        if not cnp.PyArray_ISBEHAVED_RO(array) or self.is_writable != is_writable(array):
            return False
        words[0] = <int64_t>cnp.PyArray_DATA(array)
        for axis in range(self.rank):
            extent, stride = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
            if (axes[axis] == b"1" and extent != 1) or (axes[axis] == b"u" and stride != size):
                return False
            words[1 + axis], words[1 + self.rank + axis] = extent, stride
        if writes and self.is_writable and self.is_ours:
            handles.before_numpy_writes(value)
        return <uint64_t>words[0] >> _SIZE_SHIFT == 0


cpdef bint is_writable(cnp.ndarray array) except -1:
    """Whether a loop may write an array. Not if it overlaps itself, or if NumPy would warn."""
    if not cnp.PyArray_ISWRITEABLE(array) or cnp.PyArray_FLAGS(array) < 0:
        return False
    if cnp.PyArray_ISONESEGMENT(array):
        return True
    whole = <object>array
    return layout.is_one_to_one(whole.shape, tuple([s // whole.itemsize for s in whole.strides]))
