cdef class Launch:
    cdef readonly object program, grid, workgroup, work
    cdef list _positions, _sizes

    cpdef list arguments(self, list bindings)
    cpdef run(self, list bindings, then)
