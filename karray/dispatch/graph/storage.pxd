cimport cython

from karray cimport native
from karray.dispatch.graph cimport layout

cdef class Storage
cdef class View

cdef object CPU
cdef Py_ssize_t _FEWEST_READERS_PRUNED
cdef list _NO_OUTSIDERS

@cython.final
cdef class Read:
    cdef readonly Storage storage
    cdef readonly object dtype, strides
    cdef readonly long long offset

    cdef inline Read _start(self, Storage storage, dtype, strides, long long offset)
    cpdef bint equals(self, Read other) except -1
    cpdef Read along(self, strides)

@cython.final
cdef class Node:
    cdef public object operation, domain, shape, strides, on_repeat
    cdef public long long form
    cdef public tuple signature, sources
    cdef public double size, widest, spent
    cdef public Py_ssize_t own_weight, weight, pinned, visits
    cdef public bint urgent

    cpdef Node reading(self, tuple sources)
    cpdef classify(self)

@cython.final
cdef class Storage:
    cdef object __weakref__
    cdef public native.DeviceFields device
    cdef public object buffer, owner, padding
    cdef public Node node
    cdef public list readers, outsiders
    cdef public tuple twins
    cdef public Py_ssize_t nbytes, prune_at, number

    cdef inline Storage _start(self, device, Py_ssize_t nbytes, buffer, Node node)
    cpdef list outsider_list(self)
    cpdef bint is_shared(self) except -1
    cpdef watch(self)
    cpdef bint is_unwritten_since(self, watch) except -1
    cpdef add_reader(self, reader)
    @cython.locals(count=Py_ssize_t)
    cpdef list prune_readers(self)
    cpdef list pending_readers(self)
    cpdef bint reads(self, Storage other) except -1
    @cython.locals(previous=Storage)
    cpdef define(self, Node node)
    cpdef redefinition(self, Node node)

cdef class View:
    cdef object __weakref__
    cdef public Storage storage
    cdef public View base
    cdef public object dtype, shape, strides, form
    cdef public long long offset
    cdef public bint writable

    cdef inline View _start(self, Storage storage, dtype, shape, strides, form)
    cpdef View place(self, long long offset, View base, bint writable)
    cpdef classify(self)
    cpdef View derive(self, shape, strides, long long offset, dtype=*, bint writable=*)
    cpdef Read read_over(self, domain)

cpdef form_of(description)
cpdef form_of_view(device, dtype, shape, strides)
cpdef Storage storage_of(source)
cpdef list storages_of(Node node)
cpdef Read new_read(Storage storage, dtype, strides, long long offset)
cpdef Storage new_storage(device, Py_ssize_t nbytes, buffer, Node node)
cpdef View new_view(Storage storage, dtype, shape, strides, form)
