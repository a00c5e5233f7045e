# Makes the operators of NumPy's usual scalars give way to an array on their right.

cdef extern from *:
    """
    static PyTypeObject *outranking;

    #define EACH_OPERATOR(DO, kind) \
        DO(kind, nb_add) DO(kind, nb_subtract) DO(kind, nb_multiply) DO(kind, nb_true_divide)

    #define DEFINE_OPERATOR(kind, slot) \
        static binaryfunc own_##kind##slot; \
        static PyObject *yielding_##kind##slot(PyObject *x, PyObject *y) { \
            return Py_IS_TYPE(y, outranking) ? Py_NewRef(Py_NotImplemented) : own_##kind##slot(x, y); \
        }

    #define DEFINE_OPERATORS(kind) \
        EACH_OPERATOR(DEFINE_OPERATOR, kind) \
        static richcmpfunc own_##kind; \
        static PyObject *yielding_##kind(PyObject *x, PyObject *y, int how) { \
            return Py_IS_TYPE(y, outranking) ? Py_NewRef(Py_NotImplemented) : own_##kind(x, y, how); \
        }

    #define REPLACE_OPERATOR(kind, slot) \
        own_##kind##slot = kind->tp_as_number->slot; \
        kind->tp_as_number->slot = yielding_##kind##slot;

    #define REPLACE_OPERATORS(kind) \
        EACH_OPERATOR(REPLACE_OPERATOR, kind) \
        own_##kind = kind->tp_richcompare; \
        kind->tp_richcompare = yielding_##kind;

    DEFINE_OPERATORS(floats)
    DEFINE_OPERATORS(integers)

    static void yield_to(PyTypeObject *array, PyTypeObject *floats, PyTypeObject *integers) {
        if (outranking) return;
        outranking = array;
        REPLACE_OPERATORS(floats)
        REPLACE_OPERATORS(integers)
    }
    """
    void yield_to(PyTypeObject *array, PyTypeObject *floats, PyTypeObject *integers)


def outrank_scalars(kind):
    yield_to(<PyTypeObject *>kind, <PyTypeObject *>_float64, <PyTypeObject *>_int64)
