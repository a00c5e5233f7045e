# cython: cdivision=True
"""Runs a list of instructions over the tiles of a shape. It is launched as any kernel is.

A register holds one value for each element of the tile, at equal steps. It points into an array
where that has such a run, and else at memory of its own, which stays in the cache.

    LOAD         register, array
    SCALAR       register, first word, bytes in each word, words
    CONSTANT     register, bytes, two words of data
    UFUNC        a `Call` of one of NumPy's inner loops
    PART         a `Call` of a kernel of `parts.py`
    STORE        register, array
    STORE_WHERE  register, array, register of flags

The kernel's arguments are a `Header`, the extents, each `Array`, and the words of the scalars.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove

cdef extern from *:
    """
    #define NO_IMPORT_UFUNC
    #include <numpy/ndarraytypes.h>
    #include <numpy/ufuncobject.h>
    #define UFUNC_LOOP(u, n) ((size_t)((PyUFuncObject *)(u))->functions[n])
    #define UFUNC_DATA(u, n) ((size_t)(((PyUFuncObject *)(u))->data ? ((PyUFuncObject *)(u))->data[n] : 0))
    #define IS_SET(flag) (*(volatile int64_t *)(flag))
    #ifdef _MSC_VER
    #define _Thread_local __declspec(thread)
    #endif
    /* Not on the stack, which a program may have made small. There is room for a gap after each. */
    enum { REGISTER_MEMORY = 128 * 1024 };
    static _Thread_local char own_memory[REGISTER_MEMORY + 257 * 64];
    """
    size_t UFUNC_LOOP(object, int)
    size_t UFUNC_DATA(object, int)
    bint IS_SET(const int64_t *) nogil
    int REGISTER_MEMORY
    char *own_memory

cdef enum:
    _END, _LOAD, _SCALAR, _CONSTANT, _UFUNC, _PART, _STORE, _STORE_WHERE

cdef enum:
    _MOST_REGISTERS = 256
    _MOST_AXES = 64
    _MOST_ARGUMENTS = 24
    _LAUNCH_WORDS = 7
    _LINE_BYTES = 64

END, LOAD, SCALAR, CONSTANT, UFUNC, PART, STORE, STORE_WHERE = range(_STORE_WHERE + 1)
MOST_REGISTERS, MOST_REGISTER_BYTES = _MOST_REGISTERS, REGISTER_MEMORY

ctypedef void (*UfuncLoop)(char **, Py_ssize_t *, Py_ssize_t *, void *) noexcept nogil
ctypedef void (*Kernel)(const int64_t *, int64_t, int64_t) noexcept nogil

cdef struct Header:
    int64_t launch[_LAUNCH_WORDS]
    int64_t instructions, registers, rank, arrays, register_bytes
    # The elements of the shape, of one workgroup, and at most of one tile.
    int64_t size, span, tile
    int64_t ends_at_rows

cdef struct Array:
    # With no address, its elements are their own places.
    int64_t address, offset, itemsize
    # Whether all its axes continue each other.
    int64_t is_flat
    int64_t strides[_MOST_AXES]

cdef struct Call:
    # A result goes straight into the array `target` if it can. Either may be -1.
    int64_t result, itemsize, target
    int64_t function, data, count
    # Registers, or the complement of the first of a table's two words.
    int64_t operands[_MOST_ARGUMENTS]

cdef struct Register:
    char *start
    char *own
    Py_ssize_t step, itemsize

cdef struct Tile:
    Py_ssize_t count, rank
    const int64_t *extents
    int64_t corner[_MOST_AXES]
    bint is_one_row


cdef inline void _copy_each(
    char *to, Py_ssize_t to_step, const char *source, Py_ssize_t step, Py_ssize_t count, size_t size
) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(count):
        memmove(to + n * to_step, source + n * step, size)


cdef inline void _copy_sized(
    char *to, Py_ssize_t to_step, const char *source, Py_ssize_t step, Py_ssize_t count, size_t size
) noexcept nogil:
    # Each constant size becomes a single move.
    if size == 8:
        _copy_each(to, to_step, source, step, count, 8)
    elif size == 4:
        _copy_each(to, to_step, source, step, count, 4)
    elif size == 1:
        _copy_each(to, to_step, source, step, count, 1)
    elif size == 2:
        _copy_each(to, to_step, source, step, count, 2)
    else:
        _copy_each(to, to_step, source, step, count, 16)


cdef inline void _copy(
    char *to, Py_ssize_t to_step, const char *source, Py_ssize_t step, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t done = 16
    if count <= done or to_step != size or (step != size and step):
        _copy_sized(to, to_step, source, step, count, size)
    elif step:
        memmove(to, source, count * size)
    else:
        _copy_sized(to, size, source, 0, done, size)
        while done < count:
            memcpy(to + done * size, to, min(done, count - done) * size)
            done *= 2


cdef inline void _copy_flagged(
    char *to, Py_ssize_t to_step, Register *values, Register *flags, Py_ssize_t first,
    Py_ssize_t count, size_t size,
) noexcept nogil:
    """What is not selected goes to a spare place, so that nothing branches on a flag."""
    cdef char spare[16]
    cdef size_t selected, away = <size_t>spare
    cdef Py_ssize_t n, step = values.step, flag_step = flags.step
    cdef const char *source = values.start + first * step
    cdef const char *flag = flags.start + first * flag_step
    for n in range(count):
        selected = -<size_t>(flag[n * flag_step] != 0)
        memmove(<char *>(away ^ ((<size_t>(to + n * to_step) ^ away) & selected)), source + n * step, size)


cdef inline int64_t _place(const Array *array, const int64_t *position, Py_ssize_t rank) noexcept nogil:
    cdef int64_t place = array.offset
    cdef Py_ssize_t axis
    for axis in range(rank):
        place += position[axis] * array.strides[axis]
    return place


cdef inline char *_address(const Array *array, int64_t place) noexcept nogil:
    return <char *>array.address + place * array.itemsize


cdef struct Row:
    # One of a tile's runs along the last axis: its place in an array, and in the tile.
    int64_t place, first, count
    int64_t position[_MOST_AXES]


cdef inline void _first_row(Row *row, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t last = tile.rank - 1
    row.place, row.first, row.count = _place(array, tile.corner, tile.rank), 0, tile.count
    if not (tile.is_one_row or array.is_flat):
        memcpy(row.position, tile.corner, 8 * tile.rank)
        row.count = tile.extents[last] - tile.corner[last]


cdef inline bint _next_row(Row *row, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t axis = tile.rank - 1
    row.first += row.count
    if row.first >= tile.count:
        return False
    row.count = min(tile.extents[axis], tile.count - row.first)
    while True:
        row.place -= row.position[axis] * array.strides[axis]
        row.position[axis] = 0
        axis -= 1
        if row.position[axis] + 1 < tile.extents[axis]:
            row.position[axis] += 1
            row.place += array.strides[axis]
            return True


cdef void _load(Register *to, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t n, size = array.itemsize, stride = array.strides[tile.rank - 1]
    cdef Row row
    _first_row(&row, tile, array)
    to.itemsize = size
    if array.address and row.count == tile.count:
        to.start, to.step = _address(array, row.place), stride * size
        return
    to.start, to.step = to.own, size
    while True:
        if array.address:
            _copy(to.own + row.first * size, size, _address(array, row.place), stride * size, row.count, size)
        else:
            for n in range(row.count):
                (<int64_t *>to.own)[row.first + n] = row.place + n * stride
        if not _next_row(&row, tile, array):
            return


cdef void _store(Register *values, Register *flags, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t size = array.itemsize, step = array.strides[tile.rank - 1] * size
    cdef char *to
    cdef Row row
    _first_row(&row, tile, array)
    while True:
        to = _address(array, row.place)
        if flags == NULL:
            if to != values.start or step != values.step or row.count != tile.count:
                _copy(to, step, values.start + row.first * values.step, values.step, row.count, size)
        elif size == 8:
            _copy_flagged(to, step, values, flags, row.first, row.count, 8)
        elif size == 4:
            _copy_flagged(to, step, values, flags, row.first, row.count, 4)
        elif size == 1:
            _copy_flagged(to, step, values, flags, row.first, row.count, 1)
        else:
            _copy_flagged(to, step, values, flags, row.first, row.count, size)
        if not _next_row(&row, tile, array):
            return


cdef inline char *_adjacent(Register *x, Py_ssize_t count) noexcept nogil:
    if x.step != x.itemsize and count > 1:
        _copy(x.own, x.itemsize, x.start, x.step, count, x.itemsize)
        x.start, x.step = x.own, x.itemsize
    return x.start


cdef void _call(
    int64_t kind, const Call *call, Register *registers, const Tile *tile, const Array *target,
    const Header *header, const int64_t *words,
) noexcept nogil:
    cdef Py_ssize_t n, word, count = tile.count
    cdef Register *result = NULL
    cdef char *starts[_MOST_ARGUMENTS]
    cdef Py_ssize_t steps[_MOST_ARGUMENTS]
    cdef int64_t block[_LAUNCH_WORDS + _MOST_ARGUMENTS]
    cdef bint varies = call.result < 0
    for n in range(call.count):
        varies |= call.operands[n] >= 0 and registers[call.operands[n]].step != 0
    if call.result >= 0:
        result = registers + call.result
        result.start, result.itemsize, result.step = result.own, call.itemsize, call.itemsize
        if not varies:
            count, result.step = 1, 0
        elif target != NULL and (tile.is_one_row or target.is_flat) and target.strides[tile.rank - 1] == 1:
            result.start = _address(target, _place(target, tile.corner, tile.rank))
    if kind == _UFUNC:
        for n in range(call.count):
            starts[n], steps[n] = registers[call.operands[n]].start, registers[call.operands[n]].step
        starts[call.count], steps[call.count] = result.start, call.itemsize
        (<UfuncLoop>call.function)(starts, &count, steps, <void *>call.data)
    else:
        block[0] = header.launch[0]
        for word in range(1, _LAUNCH_WORDS):
            block[word] = 1
        block[_LAUNCH_WORDS], word = count, _LAUNCH_WORDS + 1
        for n in range(call.count):
            if call.operands[n] < 0:
                memcpy(block + word, words + ~call.operands[n], 16)
                word += 2
            else:
                block[word] = <int64_t>_adjacent(registers + call.operands[n], count)
                word += 1
        block[word] = <int64_t>result.start if result != NULL else 0
        (<Kernel>call.function)(block, 0, 1)


cdef void _run_tile(const Header *header, Register *registers, const Tile *tile) noexcept nogil:
    cdef const int64_t *at = <const int64_t *>header.instructions
    cdef const int64_t *arrays = tile.extents + tile.rank
    cdef Py_ssize_t n, width = 4 + tile.rank
    cdef const int64_t *words = arrays + header.arrays * width
    cdef const Call *call
    cdef Register *x
    while at[0] != _END:
        if at[0] == _UFUNC or at[0] == _PART:
            call = <const Call *>(at + 1)
            _call(
                at[0], call, registers, tile,
                <const Array *>(arrays + call.target * width) if call.target >= 0 else NULL,
                header, words,
            )
            at += 7 + call.count
            continue
        x = registers + at[1]
        if at[0] == _LOAD:
            _load(x, tile, <const Array *>(arrays + at[2] * width))
            at += 3
        elif at[0] == _STORE:
            _store(x, NULL, tile, <const Array *>(arrays + at[2] * width))
            at += 3
        elif at[0] == _STORE_WHERE:
            _store(x, registers + at[3], tile, <const Array *>(arrays + at[2] * width))
            at += 4
        elif at[0] == _SCALAR:
            _copy_sized(x.own, at[3], <const char *>(words + at[2]), 8, at[4], at[3])
            x.start, x.step, x.itemsize = x.own, 0, at[3] * at[4]
            at += 5
        else:
            x.start, x.step, x.itemsize = <char *>(at + 3), 0, at[2]
            at += 5


cdef void _interpret(const Header *header, int64_t first, int64_t last) noexcept nogil:
    cdef Register registers[_MOST_REGISTERS]
    cdef Tile tile
    cdef Py_ssize_t n, axis
    cdef int64_t rest, done = first * header.span, stop = min(last * header.span, header.size)
    # The gap keeps registers in different sets of the cache, and NumPy from seeing an overlap.
    cdef Py_ssize_t pitch = header.register_bytes + _LINE_BYTES
    cdef size_t memory = <size_t>own_memory
    for n in range(header.registers):
        registers[n].own = <char *>(memory + -memory % _LINE_BYTES + n * pitch)
    tile.rank, tile.extents = header.rank, <const int64_t *>(header + 1)
    while done < stop and not IS_SET(<const int64_t *>header.launch[0]):
        rest = done
        for axis in range(tile.rank - 1, 0, -1):
            rest, tile.corner[axis] = rest // tile.extents[axis], rest % tile.extents[axis]
        tile.corner[0] = rest
        rest = tile.extents[tile.rank - 1] - tile.corner[tile.rank - 1]
        tile.count = min(header.tile, stop - done)
        if header.ends_at_rows:
            tile.count = min(tile.count, rest)
        tile.is_one_row = tile.count <= rest
        _run_tile(header, registers, &tile)
        done += tile.count


ENTRY = <size_t>_interpret


def ufunc_loop(ufunc, int number):
    """The address and the data of the loop for `ufunc.types[number]`. The address may be 0."""
    return UFUNC_LOOP(ufunc, number), UFUNC_DATA(ufunc, number)
