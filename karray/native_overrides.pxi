# Takes calls of NumPy's scalars and of libraries' ufuncs to an array without `__array_ufunc__`.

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

    #define ENTRY_OF(ufunc) (((PyUFuncObject *)(ufunc))->vectorcall)
    static vectorcallfunc numpys_entry;
    static PyObject *on_arrays;

    static PyObject *offering_entry(PyObject *ufunc, PyObject *const *args, size_t flagged, PyObject *names) {
        Py_ssize_t count = PyVectorcall_NARGS(flagged), n = 0;
        while (n < count && !Py_IS_TYPE(args[n], outranking)) n++;
        if (n < count && !names && count == ((PyUFuncObject *)ufunc)->nin) {
            PyObject *given[] = {ufunc, PyTuple_New(count)};
            if (!given[1]) return NULL;
            for (n = 0; n < count; n++) PyTuple_SET_ITEM(given[1], n, Py_NewRef(args[n]));
            PyObject *result = PyObject_Vectorcall(on_arrays, given, 2, NULL);
            Py_DECREF(given[1]);
            if (result != Py_None) return result;
            Py_DECREF(result);
        }
        return numpys_entry(ufunc, args, flagged, names);
    }

    static void offer_calls(PyObject *ufunc, PyObject *ordinary, PyObject *handler) {
        if (!on_arrays) on_arrays = Py_NewRef(handler), numpys_entry = ENTRY_OF(ordinary);
        /* Another library may have replaced this ufunc's entry. */
        if (ENTRY_OF(ufunc) == numpys_entry) ENTRY_OF(ufunc) = offering_entry;
    }
    """
    void yield_to(PyTypeObject *array, PyTypeObject *floats, PyTypeObject *integers)
    void offer_calls(object ufunc, object ordinary, object handler)


def outrank_scalars(kind):
    yield_to(<PyTypeObject *>kind, <PyTypeObject *>_float64, <PyTypeObject *>_int64)


def outrank_ufunc(ufunc, handler):
    if type(ufunc) is not np.ufunc:
        raise TypeError(f"{ufunc!r} is not a ufunc")
    offer_calls(ufunc, np.add, handler)
