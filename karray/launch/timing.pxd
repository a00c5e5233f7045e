cdef list _running

cpdef explain(reason)
cpdef in_numpy(function, reason=*)
