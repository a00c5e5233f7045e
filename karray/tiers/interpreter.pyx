# cython: cdivision=True
"""Runs a list of instructions over the tiles of a shape. It is launched as any kernel is.

A *register* holds one value for each element of the tile, with a constant stride. It points
directly into an array if the tile is such a run there. Otherwise it points to a buffer of its own,
which stays in the cache. The instructions and their operands are:

    LOAD         register, array
    SCALAR       register, first word, bytes in each word, words
    CONSTANT     register, bytes, two words of data
    UFUNC        a `Call` of one of NumPy's inner loops
    PART         a `Call` of a kernel of `parts.py`
    CHAIN        a `Chain` of the steps of `chains.h`
    NARROW       register of flags; later instructions skip the false flags at both ends
    STORE        register, array
    STORE_WHERE  register, array, register of flags

The kernel's arguments are a `Header`, the extents, each `Array`, and the words of the scalars.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memmove

cdef extern from "chains.h" nogil:
    enum: BLOCK_BYTES
    ctypedef struct ChainOperand:
        char *start
        Py_ssize_t step
    const char *chain_step_names()
    void fill_block(char *, uint64_t)
    void run_chain(const int64_t *, const ChainOperand *, Py_ssize_t, Py_ssize_t, Py_ssize_t)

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
    /* Registers are not on the stack, which may be small. Each has room for a gap after it. */
    enum { REGISTER_MEMORY = 128 * 1024, CHAIN_OPERANDS = 128 };
    static _Thread_local char own_memory[CHAIN_OPERANDS * BLOCK_BYTES + REGISTER_MEMORY + 257 * 64];
    """
    size_t UFUNC_LOOP(object, int)
    size_t UFUNC_DATA(object, int)
    bint IS_SET(const int64_t *) nogil
    enum: REGISTER_MEMORY, CHAIN_OPERANDS
    char *own_memory

cdef enum:
    _END, _LOAD, _SCALAR, _CONSTANT, _UFUNC, _PART, _CHAIN, _NARROW, _STORE, _STORE_WHERE

cdef enum:
    _MOST_REGISTERS = 256
    _MOST_AXES = 64
    _MOST_ARGUMENTS = 24
    _LAUNCH_WORDS = 7
    _LINE_BYTES = 64
    # The size of the moves that copy and fill short runs inline.
    _MOVE_BYTES = 16

END, LOAD, SCALAR, CONSTANT, UFUNC, PART, CHAIN, NARROW, STORE, STORE_WHERE = range(_STORE_WHERE + 1)
MOST_REGISTERS, MOST_REGISTER_BYTES = _MOST_REGISTERS, REGISTER_MEMORY
CHAIN_STEPS, MOST_CHAIN_OPERANDS = chain_step_names().decode(), CHAIN_OPERANDS

ctypedef void (*UfuncLoop)(char **, Py_ssize_t *, Py_ssize_t *, void *) noexcept nogil
ctypedef void (*Kernel)(const int64_t *, int64_t, int64_t) noexcept nogil

cdef struct Header:
    int64_t launch[_LAUNCH_WORDS]
    int64_t instructions, registers, rank, arrays, register_bytes
    # The number of elements in the shape, in one workgroup, and in the largest tile.
    int64_t size, span, tile
    int64_t ends_at_rows

cdef struct Array:
    # If the address is 0, the value of each element is its own index.
    int64_t address, offset, itemsize
    # Whether all the array's axes could be merged into one.
    int64_t is_flat
    int64_t strides[_MOST_AXES]

cdef struct Call:
    # The result's register, and the array to write directly if possible. Either may be -1.
    int64_t result, itemsize, target
    int64_t function, data, count
    # Each is a register, or the bitwise complement of the number of a table's first word.
    int64_t operands[_MOST_ARGUMENTS]

cdef struct Chain:
    # The length of the whole instruction in words, and the width of each lane in bytes.
    int64_t length, width
    # The array that the last result is written to directly if possible, or -1.
    int64_t target
    # The operands are the inputs, the results, and blocks for intermediate values.
    int64_t inputs, results, operands
    # The register and element size of each input and result. The steps follow them.
    int64_t registers[2 * CHAIN_OPERANDS]

cdef struct Register:
    char *start
    char *own
    Py_ssize_t step, itemsize

cdef struct Tile:
    Py_ssize_t first, count, rank
    const int64_t *extents
    int64_t corner[_MOST_AXES]
    bint is_one_row
    # One block for each operand of a chain.
    char *blocks


cdef struct Span:
    # Rows of elements in memory. `step` is the stride of the elements, and `pitch` of the rows.
    char *start
    Py_ssize_t step, pitch


cdef inline void _copy_each(Span to, Span source, Py_ssize_t count, Py_ssize_t rows, size_t size) noexcept nogil:
    cdef Py_ssize_t n, row
    for row in range(rows):
        for n in range(count):
            memmove(to.start + row * to.pitch + n * to.step, source.start + row * source.pitch + n * source.step, size)


cdef inline uint64_t _repeated(const char *element, Py_ssize_t size) noexcept nogil:
    cdef uint64_t word = 0
    if size >= 8:
        memcpy(&word, element, 8)
    elif size == 4:
        word = (<const uint32_t *>element)[0] * 0x100000001ULL
    elif size == 2:
        word = (<const uint16_t *>element)[0] * 0x1000100010001ULL
    else:
        word = (<const uint8_t *>element)[0] * 0x101010101010101ULL
    return word


cdef inline void _fill(char *to, const char *element, Py_ssize_t nbytes, Py_ssize_t size) noexcept nogil:
    """Fill `nbytes`, at least `_MOVE_BYTES`, with an element. The last two moves may overlap."""
    cdef uint64_t pattern[2]
    cdef Py_ssize_t done = 0
    pattern[0], pattern[1] = _repeated(element, size), _repeated(element + (size & 16) // 2, size)
    while done + _MOVE_BYTES < nbytes:
        memcpy(to + done, pattern, _MOVE_BYTES)
        done += _MOVE_BYTES
    memcpy(to + nbytes - _MOVE_BYTES, pattern, _MOVE_BYTES)


cdef inline void _move_halves(Span to, Span source, Py_ssize_t nbytes, Py_ssize_t rows, Py_ssize_t half) noexcept nogil:
    """Copy each row as its first and its last `half` bytes, which may overlap."""
    cdef Py_ssize_t move, done, last = nbytes - half
    for _ in range(rows):
        for move in range(half // _MOVE_BYTES):
            done = move * _MOVE_BYTES
            memmove(to.start + done, source.start + done, _MOVE_BYTES)
            memmove(to.start + last + done, source.start + last + done, _MOVE_BYTES)
        to.start += to.pitch
        source.start += source.pitch


cdef inline void _move(Span to, Span source, Py_ssize_t nbytes, Py_ssize_t rows) noexcept nogil:
    """Copy rows of `nbytes`, at least `_MOVE_BYTES`. The two sides must be disjoint or identical."""
    cdef Py_ssize_t row
    # With a constant size, a short row takes neither a call nor a loop.
    if nbytes <= 2 * _MOVE_BYTES:
        _move_halves(to, source, nbytes, rows, _MOVE_BYTES)
    elif nbytes <= 4 * _MOVE_BYTES:
        _move_halves(to, source, nbytes, rows, 2 * _MOVE_BYTES)
    elif nbytes <= 8 * _MOVE_BYTES:
        _move_halves(to, source, nbytes, rows, 4 * _MOVE_BYTES)
    else:
        for row in range(rows):
            memmove(to.start + row * to.pitch, source.start + row * source.pitch, nbytes)


cdef void _copy(Span to, Span source, Py_ssize_t count, Py_ssize_t rows, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t row, nbytes = count * size
    cdef bint is_run = to.step == size and nbytes >= _MOVE_BYTES
    if is_run and source.step == size:
        _move(to, source, nbytes, rows)
    elif is_run and source.step == 0:
        for row in range(rows):
            _fill(to.start + row * to.pitch, source.start + row * source.pitch, nbytes, size)
    # Each constant size becomes a single move.
    elif size == 8:
        _copy_each(to, source, count, rows, 8)
    elif size == 4:
        _copy_each(to, source, count, rows, 4)
    elif size == 1:
        _copy_each(to, source, count, rows, 1)
    elif size == 2:
        _copy_each(to, source, count, rows, 2)
    else:
        _copy_each(to, source, count, rows, 16)


cdef inline void _copy_flagged(Span to, Span source, Span flags, Py_ssize_t count, size_t size) noexcept nogil:
    """Copy the elements whose flags are true.

    Eight equal flags are handled together. Among mixed flags, an unselected element is copied to a
    spare location, so that no branch depends on a single flag.
    """
    cdef char spare[16]
    cdef size_t selected, away = <size_t>spare
    cdef Py_ssize_t n, first = 0, stop
    cdef uint64_t eight
    while first < count:
        stop, eight = min(first + 8, count), 1
        if flags.step == 1 and stop == first + 8:
            memcpy(&eight, flags.start + first, 8)
        if eight == 0x101010101010101ULL:
            for n in range(first, stop):
                memmove(to.start + n * to.step, source.start + n * source.step, size)
        elif eight:
            for n in range(first, stop):
                selected = -<size_t>(flags.start[n * flags.step] != 0)
                memmove(
                    <char *>(away ^ ((<size_t>(to.start + n * to.step) ^ away) & selected)),
                    source.start + n * source.step, size,
                )
        first = stop


cdef void _copy_where(
    Span to, Span source, Span flags, Py_ssize_t count, Py_ssize_t rows, Py_ssize_t size
) noexcept nogil:
    for _ in range(rows):
        if size == 8:
            _copy_flagged(to, source, flags, count, 8)
        elif size == 4:
            _copy_flagged(to, source, flags, count, 4)
        elif size == 1:
            _copy_flagged(to, source, flags, count, 1)
        elif size == 2:
            _copy_flagged(to, source, flags, count, 2)
        else:
            _copy_flagged(to, source, flags, count, 16)
        to.start += to.pitch
        source.start += source.pitch
        flags.start += flags.pitch


cdef inline int64_t _place(const Array *array, const int64_t *position, Py_ssize_t rank) noexcept nogil:
    cdef int64_t place = array.offset
    cdef Py_ssize_t axis
    for axis in range(rank):
        place += position[axis] * array.strides[axis]
    return place


cdef inline char *_address(const Array *array, int64_t place) noexcept nogil:
    return <char *>array.address + place * array.itemsize


cdef inline void _aim(Tile *tile, int64_t first, int64_t count, bint ends_at_rows) noexcept nogil:
    """Move the tile to start at flat index `first`, with at most `count` elements."""
    cdef Py_ssize_t axis
    cdef int64_t rest = first
    for axis in range(tile.rank - 1, 0, -1):
        rest, tile.corner[axis] = rest // tile.extents[axis], rest % tile.extents[axis]
    tile.corner[0] = rest
    rest = tile.extents[tile.rank - 1] - tile.corner[tile.rank - 1]
    tile.first, tile.count = first, min(count, rest) if ends_at_rows else count
    tile.is_one_row = tile.count <= rest


cdef inline bint _is_one_run(const Tile *tile, const Array *array) noexcept nogil:
    return tile.is_one_row or array.is_flat


cdef struct Rows:
    # Some of a tile's rows, which are consecutive along the last axis but one. They start at
    # `place` in an array and at `first` in the tile, and each has `count` elements.
    int64_t place, first, count, rows
    int64_t position[_MOST_AXES]


cdef inline void _first_rows(Rows *at, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t last = tile.rank - 1
    at.place, at.first, at.count, at.rows = _place(array, tile.corner, tile.rank), 0, tile.count, 1
    if not _is_one_run(tile, array):
        memcpy(at.position, tile.corner, 8 * tile.rank)
        at.count = tile.extents[last] - tile.corner[last]


cdef inline bint _next_rows(Rows *at, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t last = tile.rank - 1, axis = last - 1
    at.first += at.count * at.rows
    if at.first >= tile.count:
        return False
    at.position[last] = 0
    at.position[axis] += at.rows
    while at.position[axis] == tile.extents[axis]:
        at.position[axis] = 0
        axis -= 1
        at.position[axis] += 1
    at.place = _place(array, at.position, tile.rank)
    at.count = min(tile.extents[last], tile.count - at.first)
    at.rows = tile.extents[last - 1] - at.position[last - 1]
    if at.rows * at.count > tile.count - at.first:
        at.rows = (tile.count - at.first) // at.count
    return True


cdef inline Span _in_array(const Rows *at, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t last = tile.rank - 1, size = array.itemsize
    return Span(_address(array, at.place), array.strides[last] * size, array.strides[max(last - 1, 0)] * size)


cdef inline Span _in_register(const Rows *at, const Register *x) noexcept nogil:
    return Span(x.start + at.first * x.step, x.step, at.count * x.step)


cdef void _load_rows(Register *to, const Tile *tile, const Array *array) noexcept nogil:
    cdef Py_ssize_t n, row, last = tile.rank - 1
    cdef int64_t place, stride = array.strides[last]
    cdef int64_t *places
    cdef Rows at
    _first_rows(&at, tile, array)
    to.start, to.step = to.own, array.itemsize
    while True:
        if array.address:
            _copy(_in_register(&at, to), _in_array(&at, tile, array), at.count, at.rows, array.itemsize)
        else:
            for row in range(at.rows):
                places = <int64_t *>to.own + at.first + row * at.count
                place = at.place + row * array.strides[max(last - 1, 0)]
                for n in range(at.count):
                    places[n] = place + n * stride
        if not _next_rows(&at, tile, array):
            return


cdef inline void _load(Register *to, const Tile *tile, const Array *array) noexcept nogil:
    to.itemsize = array.itemsize
    if array.address and _is_one_run(tile, array):
        to.start = _address(array, _place(array, tile.corner, tile.rank))
        to.step = array.strides[tile.rank - 1] * array.itemsize
    else:
        _load_rows(to, tile, array)


cdef void _store(Register *values, Register *flags, const Tile *tile, const Array *array) noexcept nogil:
    cdef Span to, source
    cdef Rows at
    _first_rows(&at, tile, array)
    while True:
        to, source = _in_array(&at, tile, array), _in_register(&at, values)
        if flags != NULL:
            _copy_where(to, source, _in_register(&at, flags), at.count, at.rows, array.itemsize)
        elif to.start != source.start or to.step != source.step or at.count != tile.count:
            _copy(to, source, at.count, at.rows, array.itemsize)
        if not _next_rows(&at, tile, array):
            return


cdef inline char *_adjacent(Register *x, Py_ssize_t count) noexcept nogil:
    if x.step != x.itemsize and count > 1:
        _copy(Span(x.own, x.itemsize, 0), Span(x.start, x.step, 0), count, 1, x.itemsize)
        x.start, x.step = x.own, x.itemsize
    return x.start


cdef inline void _open(
    Register *result, Py_ssize_t itemsize, bint varies, const Tile *tile, const Array *target
) noexcept nogil:
    """Choose where a result is to be written."""
    result.start, result.itemsize, result.step = result.own, itemsize, itemsize if varies else 0
    if varies and target != NULL and _is_one_run(tile, target) and target.strides[tile.rank - 1] == 1:
        result.start = _address(target, _place(target, tile.corner, tile.rank))


cdef void _chain(const Chain *chain, Register *registers, const Tile *tile, const Array *target) noexcept nogil:
    cdef ChainOperand operands[CHAIN_OPERANDS]
    cdef Py_ssize_t n, arrays = chain.inputs + chain.results, lanes = <int>BLOCK_BYTES // <int>chain.width
    cdef const int64_t *steps = chain.registers + 2 * arrays
    cdef Register *x
    cdef bint varies = False, is_in_place = False
    for n in range(chain.inputs):
        varies |= registers[chain.registers[2 * n]].step != 0
    cdef Py_ssize_t count = tile.count if varies else 1
    for n in range(chain.operands):
        operands[n] = ChainOperand(tile.blocks + n * BLOCK_BYTES, 0)
    for n in range(chain.inputs):
        x = registers + chain.registers[2 * n]
        if x.step == 0:
            fill_block(operands[n].start, _repeated(x.start, x.itemsize))
        elif count < lanes:
            _copy(Span(operands[n].start, x.itemsize, 0), Span(x.start, x.step, 0), count, 1, x.itemsize)
        else:
            operands[n] = ChainOperand(_adjacent(x, count), x.itemsize)
    for n in range(chain.inputs, arrays):
        x = registers + chain.registers[2 * n]
        _open(x, chain.registers[2 * n + 1], varies, tile, target if n == arrays - 1 else NULL)
        operands[n] = ChainOperand(x.start, x.itemsize)
    for n in range(chain.inputs):
        is_in_place |= operands[n].start == operands[arrays - 1].start
    cdef Py_ssize_t last = max(count - lanes, 0)
    cdef Py_ssize_t rest = <int>count % <int>lanes if is_in_place or count < lanes else 0
    if count >= lanes:
        run_chain(steps, operands, 0, last - rest, lanes)
    if not rest:
        return
    # The last block is partial, and a whole one would overrun or reread overwritten inputs. So it
    # is computed into spare blocks, and only its new elements are copied out.
    for n in range(chain.inputs, arrays):
        operands[n] = ChainOperand(tile.blocks + n * BLOCK_BYTES, 0)
    run_chain(steps, operands, last, last, lanes)
    for n in range(chain.inputs, arrays):
        x = registers + chain.registers[2 * n]
        memcpy(
            x.start + (count - rest) * x.itemsize,
            operands[n].start + (count - rest - last) * x.itemsize, rest * x.itemsize,
        )


cdef bint _narrow(Register *flags, Register *registers, Py_ssize_t count, Tile *tile) noexcept nogil:
    """Shrink the tile to skip false flags at its ends. Returns whether anything is left."""
    cdef Py_ssize_t n, first = 0, stop = tile.count, step = flags.step
    cdef uint64_t eight = 0
    while step == 1 and first + 8 <= stop and not (<uint64_t *>memcpy(&eight, flags.start + first, 8))[0]:
        first += 8
    while first < stop and not flags.start[first * step]:
        first += 1
    if first == stop:
        return False
    while step == 1 and first + 8 <= stop and not (<uint64_t *>memcpy(&eight, flags.start + stop - 8, 8))[0]:
        stop -= 8
    for n in range(count):
        registers[n].start += first * registers[n].step
    _aim(tile, tile.first + first, stop - first, False)
    return True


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
        _open(result, call.itemsize, varies, tile, target)
        count = count if varies else 1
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


cdef void _run_tile(const Header *header, Register *registers, Tile *tile) noexcept nogil:
    cdef const int64_t *at = <const int64_t *>header.instructions
    cdef const int64_t *arrays = tile.extents + tile.rank
    cdef Py_ssize_t n, width = 4 + tile.rank
    cdef const int64_t *words = arrays + header.arrays * width
    cdef const Call *call
    cdef const Chain *chain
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
        if at[0] == _CHAIN:
            chain = <const Chain *>(at + 1)
            _chain(
                chain, registers, tile,
                <const Array *>(arrays + chain.target * width) if chain.target >= 0 else NULL,
            )
            at += chain.length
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
        elif at[0] == _NARROW:
            if not _narrow(x, registers, header.registers, tile):
                return
            at += 2
        elif at[0] == _SCALAR:
            # Each part starts its word. Whole words are copied, and the next overwrites the excess.
            for n in range(at[4]):
                memcpy(x.own + n * at[3], words + at[2] + n, 8)
            x.start, x.step, x.itemsize = x.own, 0, at[3] * at[4]
            at += 5
        else:
            x.start, x.step, x.itemsize = <char *>(at + 3), 0, at[2]
            at += 5


cdef void _interpret(const Header *header, int64_t first, int64_t last) noexcept nogil:
    cdef Register registers[_MOST_REGISTERS]
    cdef Tile tile
    cdef Py_ssize_t n
    cdef int64_t done = first * header.span, stop = min(last * header.span, header.size)
    # The gap keeps registers in different cache sets, and stops NumPy from suspecting an overlap.
    cdef Py_ssize_t pitch = header.register_bytes + _LINE_BYTES
    cdef size_t memory = <size_t>own_memory
    tile.blocks = <char *>(memory + -memory % _LINE_BYTES)
    for n in range(header.registers):
        registers[n].own = registers[n].start = tile.blocks + CHAIN_OPERANDS * BLOCK_BYTES + n * pitch
        registers[n].step = 0
    tile.rank, tile.extents = header.rank, <const int64_t *>(header + 1)
    while done < stop and not IS_SET(<const int64_t *>header.launch[0]):
        _aim(&tile, done, min(header.tile, stop - done), header.ends_at_rows)
        done += tile.count
        _run_tile(header, registers, &tile)


ENTRY = <size_t>_interpret


def ufunc_loop(ufunc, int number):
    """The address and the data of the loop for `ufunc.types[number]`. The address may be 0."""
    return UFUNC_LOOP(ufunc, number), UFUNC_DATA(ufunc, number)
