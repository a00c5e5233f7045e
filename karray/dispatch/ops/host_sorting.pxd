from karray cimport native

cdef object _FLOAT64, _STABLE, _sort, _argsort

cdef bint _is_plain_line(a) except -1
cdef bint _sorted_at_once(source, target, axis) except -1
