from karray.api.base cimport core, handles
from karray.settings cimport Settings

cdef Settings settings
