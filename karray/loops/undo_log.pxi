# The undo log: a stack of records, each of which ends in its address and its kind.

cdef extern from *:
    """
    #define SWAP_AS(type) \\
        if (step == sizeof(type)) \\
            for (int64_t n = 0; n < count; n++) { \\
                type old; \\
                memcpy(&old, row + n * sizeof(type), sizeof(type)); \\
                memcpy(row + n * sizeof(type), block + n * sizeof(type), sizeof(type)); \\
                memcpy(block + n * sizeof(type), &old, sizeof(type)); \\
            } \\
        else \\
            for (int64_t n = 0; n < count; n++) { \\
                type old; \\
                memcpy(&old, row + n * step, sizeof(type)); \\
                memcpy(row + n * step, block + n * sizeof(type), sizeof(type)); \\
                memcpy(block + n * sizeof(type), &old, sizeof(type)); \\
            }
    typedef struct { char bytes[16]; } Bytes16;
    typedef struct { char bytes[64]; } Bytes64;

    static inline void swap_row(char *block, char *row, int64_t count, int64_t step, int64_t size) {
        if (step == size) {
            /* Whole cache lines first. */
            int64_t elements = count, stride = step;
            count = elements * size / 64, step = 64;
            SWAP_AS(Bytes64)
            block += 64 * count, row += 64 * count;
            count = (elements * size & 63) >> (size == 16 ? 4 : size == 8 ? 3 : size / 2);
            step = stride;
        }
        switch (size) {
            case 1: SWAP_AS(int8_t) break;
            case 2: SWAP_AS(int16_t) break;
            case 4: SWAP_AS(int32_t) break;
            case 8: SWAP_AS(int64_t) break;
            default: SWAP_AS(Bytes16)
        }
    }
    """
    void swap_row(char *block, char *row, int64_t count, int64_t step, int64_t size)


cdef char *_swap(
    char *block, char *array, int64_t *extents, int64_t *strides, int64_t rank, int64_t size
) noexcept:
    """Exchange an array's elements with a dense block of them, and return the block's end."""
    cdef int64_t n
    if rank == 1:
        swap_row(block, array, extents[0], strides[0], size)
        return block + extents[0] * size
    for n in range(extents[0]):
        block = _swap(block, array + n * strides[0], extents + 1, strides + 1, rank - 1, size)
    return block


cdef int64_t *_store_block(char *block, int64_t *target, int64_t rank, int64_t size) noexcept:
    """Store the values at the end of the log. The old ones take their place, as its next record."""
    cdef char *end = _swap(block, <char *>target[0], target + 1, target + 1 + rank, rank, size)
    return _close_block(block, end, target, rank, size)


cdef int64_t *_close_block(
    char *block, char *end, int64_t *target, int64_t rank, int64_t size
) noexcept:
    """Make a record of the old values from `block` to `end`, and return the log's new end."""
    cdef int64_t *words = <int64_t *>((<size_t>end + 15) & ~<size_t>15)
    cdef int64_t n
    for n in range(2 * rank + 1):
        words[n] = target[n]
    words += 2 * rank + 1
    words[0], words[1], words[2] = <int64_t>block, size, rank | <int64_t>_BLOCK << _SIZE_SHIFT
    return words + 3


cdef void _undo(int64_t *start, int64_t *end) noexcept:
    cdef int64_t tag, rest
    cdef int64_t *target
    while end > start:
        tag, rest = end[-1] >> _SIZE_SHIFT, end[-1] & ((<int64_t>1 << _SIZE_SHIFT) - 1)
        if tag == _BLOCK:
            target = end - 4 - 2 * rest
            _swap(<char *>end[-3], <char *>target[0], target + 1, target + 1 + rest, rest, end[-2])
            end = <int64_t *>end[-3]
        elif tag == _LIST_ITEM:
            end -= 4
            _undo_item(<PyObject *>end[0], end[1], <PyObject *>end[2])
        else:
            end -= 2
            memcpy(<void *>rest, end, tag or 8)
