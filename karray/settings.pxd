cimport cython

@cython.final
cdef class Settings:
    cdef public Py_ssize_t small, small_when_hot
    cdef public bint lazy, array_scalars, shadows
    cdef public object compile, device, fallback, num_threads, cache_dir, check_bounds
    cdef public object fold_threshold, pool_bytes, pickles_move
