"""Calls the loops of `samplers.h`, on a generator's state in the form that NumPy gives it."""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from "samplers.h" nogil:
    enum:
        UNIFORM, NORMAL, EXPONENTIAL, KEY_WORDS

    ctypedef struct Wide:
        uint64_t high, low

    ctypedef struct Pcg:
        Wide state, increment
        bint is_dxsm

    ctypedef struct Twister:
        uint32_t key[KEY_WORDS]
        int position

    ctypedef struct Ziggurat:
        pass

    ctypedef void *Routine
    void survey_ziggurat(Ziggurat *, Routine, int)
    void fill_from_pcg(Pcg *, int, const Ziggurat *, double *, Py_ssize_t, double, double)
    void temper(Twister *)
    void fill_fractions(Twister *, double *, Py_ssize_t, double, double)
    void fill_normal_pairs(Twister *, double *, Py_ssize_t, double, double)
    void fill_integers(Twister *, int64_t *, Py_ssize_t, int64_t, uint32_t)

from karray cimport native

_WORD = 1 << 64


cdef void *_data_of(line) except? NULL:
    if line.ndim != 1 or line.itemsize != 8 or not line.flags.carray:
        raise ValueError("samples need a dense, writable line of 8-byte elements")
    return <void *>native.address_of(line)


@cython.final
cdef class PcgSampler:
    """Draws one distribution from PCG64. `routine` is the address of NumPy's ziggurat for it."""

    cdef int _shape
    cdef Ziggurat _ziggurat

    def __init__(self, str distribution, size_t routine):
        self._shape = {"uniform": UNIFORM, "normal": NORMAL, "exponential": EXPONENTIAL}[distribution]
        if self._shape != UNIFORM:
            survey_ziggurat(&self._ziggurat, <Routine>routine, self._shape)

    def fill(self, dict state, bint is_dxsm, line, double start, double scale):
        cdef Pcg pcg
        cdef double *out = <double *>_data_of(line)
        cdef Py_ssize_t count = len(line)
        pcg.state.high, pcg.state.low = divmod(state["state"], _WORD)
        pcg.increment.high, pcg.increment.low = divmod(state["inc"], _WORD)
        pcg.is_dxsm = is_dxsm
        with nogil:
            fill_from_pcg(&pcg, self._shape, &self._ziggurat, out, count, start, scale)
        state["state"] = <object>pcg.state.high << 64 | <object>pcg.state.low


def fill_from_twister(str distribution, dict state, line, start, scale):
    """For "integers", `scale` is the greatest less the least. Normal samples come in pairs."""
    cdef Twister twister
    cdef void *out = _data_of(line)
    cdef Py_ssize_t count = len(line)
    cdef double first = start, factor = scale
    cdef int64_t least
    cdef uint32_t span
    key, twister.position = state["key"], state["pos"]
    if key.nbytes != sizeof(twister.key) or not 0 <= twister.position <= KEY_WORDS:
        raise ValueError("the generator's state is not that of MT19937")
    memcpy(twister.key, <void *>native.address_of(key), sizeof(twister.key))
    temper(&twister)
    if distribution == "integers":
        least, span = start, scale
        with nogil:
            fill_integers(&twister, <int64_t *>out, count, least, span)
    elif distribution == "normal":
        with nogil:
            fill_normal_pairs(&twister, <double *>out, count // 2, first, factor)
    else:
        with nogil:
            fill_fractions(&twister, <double *>out, count, first, factor)
    memcpy(<void *>native.address_of(key), twister.key, sizeof(twister.key))
    state["pos"] = twister.position
