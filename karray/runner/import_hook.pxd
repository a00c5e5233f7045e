cdef extern from *:
    """
    /* Python's own import adds no line to a traceback. */
    #define PyTraceBack_Here(frame) ((void)0)
    """

cdef object _python_import, _USER, facade, of_scope
cdef bint IS_COMPILED
