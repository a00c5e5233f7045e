from karray.settings cimport Settings

cdef Settings settings
