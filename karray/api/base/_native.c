/* The commonest small calls, answered without entering Python.
 *
 * One Python call and one object take three times as long as NumPy takes to add two scalars. So
 * this file has the base class of arrays, which lends small operands to NumPy and wraps the result.
 * Everything else goes to the Python functions given to `install`. Where no compiler was at hand,
 * portable.py stands in for it.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <structmember.h>

/* The leading fields of NumPy's objects, which its ABI fixes. */
typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind, code, byte_order;
} DType;

typedef struct {
    PyObject_HEAD
    char *data;
    int rank;
    Py_ssize_t *shape, *strides;
    PyObject *base;
    DType *dtype;
} Ndarray;

typedef struct {
    PyObject_HEAD
    PyObject *np, *view, *base, *weak_references;
} Base;

/* What `install` is given. */
static PyTypeObject *array_type, *scalar_type, *ndarray_type, *float64_type, *integer_type;
static PyObject *numbers, *settings, *small_slot, *scalars_slot, *spare_constant;
static PyObject *general_binary, *general_in_place, *general_unary, *general_matmul;
static PyObject *general_get, *general_set, *general_value, *general_buffer;
static PyObject *ufunc_calls, *general_ufunc, *general_struct;

static PyObject *storage_name, *readers_name, *before_write_name;

/* ---- Operands and results ---- */

static inline int is_ours(PyObject *x) {
    return Py_IS_TYPE(x, array_type) || Py_IS_TYPE(x, scalar_type);
}

static inline int is_ndarray(PyObject *x) { return x && Py_IS_TYPE(x, ndarray_type); }

static inline int rank_of(PyObject *x) { return is_ndarray(x) ? ((Ndarray *)x)->rank : 0; }

/* The array as NumPy sees it, if it is in the CPU's memory. */
static inline PyObject *resident(PyObject *x) {
    PyObject *np = ((Base *)x)->np;
    return np == Py_None ? NULL : np;
}

static int is_number_type(PyTypeObject *type) {
    return type == &PyFloat_Type || type == &PyLong_Type ||
           PySet_Contains(numbers, (PyObject *)type) == 1;
}

/* What NumPy should get for an operand, or NULL. The reference is borrowed. */
static inline PyObject *shown(PyObject *x) {
    if (is_ours(x)) return resident(x);
    return is_number_type(is_ndarray(x) ? ((Ndarray *)x)->dtype->scalar_type : Py_TYPE(x)) ? x : NULL;
}

/* The elements that two operands broadcast to, if they do. */
static inline double joint_size(PyObject *a, PyObject *b) {
    double size = 1;
    for (int i = rank_of(a) - 1, j = rank_of(b) - 1; i >= 0 || j >= 0; i--, j--) {
        Py_ssize_t extent = i >= 0 ? ((Ndarray *)a)->shape[i] : 1;
        size *= (double)(extent == 1 && j >= 0 ? ((Ndarray *)b)->shape[j] : extent);
    }
    return size;
}

/* `settings.small`, which may change at any time. */
static double threshold(void) {
    PyObject *value = Py_TYPE(small_slot)->tp_descr_get(small_slot, settings, NULL);
    int overflow = 0;
    long long small = value ? PyLong_AsLongLongAndOverflow(value, &overflow) : -1;
    Py_XDECREF(value);
    if (small == -1) PyErr_Clear();
    return overflow > 0 ? INFINITY : (double)small;
}

static inline int is_small(PyObject *a, PyObject *b) { return joint_size(a, b) < threshold(); }

/* Dead arrays, whose memory is quicker to reuse than to allocate. */
static Base *spares[64];
static size_t spare_count;

/* Steals `np`. The result is in no cycle, so the collector is not told of it. */
static PyObject *make(PyTypeObject *type, PyObject *np, PyObject *view, PyObject *base) {
    Base *result = spare_count ? (Base *)PyObject_Init((PyObject *)spares[--spare_count], type)
                               : PyObject_GC_New(Base, type);
    if (!result) {
        Py_DECREF(np);
        return NULL;
    }
    result->np = np;
    result->view = Py_NewRef(view);
    result->base = Py_NewRef(base);
    result->weak_references = NULL;
    return (PyObject *)result;
}

/* `scalars.are_deferred`, for up to two operands. */
static int scalars_are_deferred(PyObject *x, PyObject *y) {
    if ((x && Py_IS_TYPE(x, scalar_type)) || (y && Py_IS_TYPE(y, scalar_type))) return 1;
    PyObject *value = Py_TYPE(scalars_slot)->tp_descr_get(scalars_slot, settings, NULL);
    Py_XDECREF(value);
    return value == Py_True;
}

/* What the caller gets for NumPy's result on the operands. Steals it, and it may be an error. */
static inline PyObject *answered(PyObject *result, PyObject *x, PyObject *y) {
    if (is_ndarray(result)) return make(array_type, result, Py_None, Py_None);
    return result && scalars_are_deferred(x, y) ? make(scalar_type, result, Py_None, Py_None) : result;
}

static inline PyObject *root_of(PyObject *x) {
    return ((Base *)x)->base == Py_None ? x : ((Base *)x)->base;
}

/* Have the array's pending readers computed, if it has any. */
static int before_write(PyObject *x) {
    PyObject *view = ((Base *)root_of(x))->view;
    if (view == Py_None) return 0;
    PyObject *storage = PyObject_GetAttr(view, storage_name);
    PyObject *readers = storage ? PyObject_GetAttr(storage, readers_name) : NULL;
    int any = readers ? PyObject_IsTrue(readers) : -1;
    Py_XDECREF(storage);
    Py_XDECREF(readers);
    if (any <= 0) return any;
    PyObject *done = PyObject_CallMethodNoArgs(x, before_write_name);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

/* ---- float64 ---- */

static inline int as_double(PyObject *x, double *value) {
    if (Py_IS_TYPE(x, float64_type) || PyFloat_CheckExact(x)) {
        *value = PyFloat_AS_DOUBLE(x);
        return 1;
    }
    int overflow = 1;
    if (PyLong_CheckExact(x)) *value = (double)PyLong_AsLongLongAndOverflow(x, &overflow);
    return !overflow && fabs(*value) < 0x1p53;
}

/* A new reference to an operand of `other`. NumPy takes about as long to turn a number into an
 * array as to add ten elements, so one that meets float64 is lent a ready one, unless it is out. */
static PyObject *prepared(PyObject *x, PyObject *other) {
    double value;
    if (rank_of(other) && ((Ndarray *)other)->dtype->scalar_type == float64_type &&
        Py_REFCNT(spare_constant) == 1 && as_double(x, &value)) {
        *(double *)((Ndarray *)spare_constant)->data = value;
        x = spare_constant;
    }
    return Py_NewRef(x);
}

/* ---- Operators ---- */

static PyObject *power(PyObject *a, PyObject *b) { return PyNumber_Power(a, b, Py_None); }
static PyObject *power_in_place(PyObject *a, PyObject *b) {
    return PyNumber_InPlacePower(a, b, Py_None);
}

/* The slot, the ufunc, and Python's function and its in-place form. */
#define ARITHMETIC(X)                                                          \
    X(add, add, PyNumber_Add, PyNumber_InPlaceAdd)                             \
    X(subtract, subtract, PyNumber_Subtract, PyNumber_InPlaceSubtract)         \
    X(multiply, multiply, PyNumber_Multiply, PyNumber_InPlaceMultiply)         \
    X(true_divide, divide, PyNumber_TrueDivide, PyNumber_InPlaceTrueDivide)    \
    X(floor_divide, floor_divide, PyNumber_FloorDivide, PyNumber_InPlaceFloorDivide) \
    X(remainder, remainder, PyNumber_Remainder, PyNumber_InPlaceRemainder)     \
    X(and, bitwise_and, PyNumber_And, PyNumber_InPlaceAnd)                     \
    X(or, bitwise_or, PyNumber_Or, PyNumber_InPlaceOr)                         \
    X(xor, bitwise_xor, PyNumber_Xor, PyNumber_InPlaceXor)                     \
    X(lshift, left_shift, PyNumber_Lshift, PyNumber_InPlaceLshift)             \
    X(rshift, right_shift, PyNumber_Rshift, PyNumber_InPlaceRshift)
#define UNARY(X)                              \
    X(negative, negative, PyNumber_Negative)  \
    X(positive, positive, PyNumber_Positive)  \
    X(absolute, absolute, PyNumber_Absolute)  \
    X(invert, invert, PyNumber_Invert)

/* The comparisons come first, in the order of Py_LT to Py_GE. */
#define UFUNCS(X)                                                                  \
    X(, less) X(, less_equal) X(, equal) X(, not_equal) X(, greater) X(, greater_equal) \
    X(, power) ARITHMETIC(X) UNARY(X)
#define NUMBERED(slot, ufunc, ...) OP_##ufunc,
#define SPELLED(slot, ufunc, ...) #ufunc,
enum { UFUNCS(NUMBERED) OP_COUNT };
static const char *const spellings[] = {UFUNCS(SPELLED)};
static PyObject *names[OP_COUNT];

static inline PyObject *binary(int op, binaryfunc function, PyObject *x, PyObject *y) {
    PyObject *a = shown(x), *b = a ? shown(y) : NULL;
    /* Python's complex would take a float64 for a float, and answer itself. */
    if (!b || !is_small(a, b) || (PyComplex_CheckExact(a) && Py_IS_TYPE(b, float64_type))) {
        PyObject *args[] = {names[op], x, y};
        return PyObject_Vectorcall(general_binary, args, 3, NULL);
    }
    /* NumPy has exact paths for some exponents, but only if they are numbers. */
    a = prepared(a, b);
    b = prepared(b, op == OP_power ? NULL : a);
    PyObject *result = function ? function(a, b) : PyObject_RichCompare(a, b, op);
    Py_DECREF(a);
    Py_DECREF(b);
    return answered(result, x, y);
}

static PyObject *in_place(int op, binaryfunc update, PyObject *x, PyObject *y) {
    PyObject *a = resident(x), *b = a ? shown(y) : NULL;
    /* NumPy would find a negative exponent in an array only after writing the powers before it. */
    if (!b || !is_small(a, NULL) || (op == OP_power && is_ndarray(b))) {
        PyObject *args[] = {names[op], x, y};
        return PyObject_Vectorcall(general_in_place, args, 3, NULL);
    }
    Py_INCREF(a);
    b = prepared(b, op == OP_power ? NULL : a);
    PyObject *result = before_write(x) ? NULL : update(a, b);
    Py_DECREF(a);
    Py_DECREF(b);
    Py_XDECREF(result);
    return result ? Py_NewRef(x) : NULL;
}

static PyObject *applied(unaryfunc function, PyObject *a) {
    Py_INCREF(a);
    PyObject *result = function(a);
    Py_DECREF(a);
    return result;
}

static PyObject *unary(int op, unaryfunc function, PyObject *x) {
    PyObject *a = resident(x);
    if (a && is_small(a, NULL)) return answered(applied(function, a), x, NULL);
    return PyObject_CallFunctionObjArgs(general_unary, names[op], x, NULL);
}

/* Like a NumPy scalar, ours is not updated in place: `s += 1` binds the name to another. */
#define DEFINE_BINARY(slot, ufunc, function, update)                             \
    static PyObject *base_##slot(PyObject *x, PyObject *y) {                     \
        return binary(OP_##ufunc, function, x, y);                               \
    }                                                                            \
    static PyObject *base_inplace_##slot(PyObject *x, PyObject *y) {             \
        return Py_IS_TYPE(x, scalar_type) ? base_##slot(x, y) : in_place(OP_##ufunc, update, x, y); \
    }
#define DEFINE_UNARY(slot, ufunc, function) \
    static PyObject *base_##slot(PyObject *x) { return unary(OP_##ufunc, function, x); }
ARITHMETIC(DEFINE_BINARY)
DEFINE_BINARY(raise, power, power, power_in_place)
UNARY(DEFINE_UNARY)

static PyObject *base_power(PyObject *x, PyObject *y, PyObject *modulus) {
    return modulus == Py_None ? base_raise(x, y) : Py_NewRef(Py_NotImplemented);
}

static PyObject *base_inplace_power(PyObject *x, PyObject *y, PyObject *Py_UNUSED(modulus)) {
    return base_inplace_raise(x, y);
}

static PyObject *base_compare(PyObject *x, PyObject *y, int op) { return binary(op, NULL, x, y); }

/* NumPy gets small products, and those of a vector, which have no tiles to reuse. */
static PyObject *base_matmul(PyObject *x, PyObject *y) {
    PyObject *a = is_ours(x) ? resident(x) : NULL, *b = is_ours(y) ? resident(y) : NULL;
    int ranks = rank_of(a) * rank_of(b);
    if (!ranks || !(ranks <= 2 ? threshold() > 0 : is_small(a, NULL) && is_small(b, NULL)))
        return PyObject_CallFunctionObjArgs(general_matmul, x, y, NULL);
    Py_INCREF(a);
    Py_INCREF(b);
    PyObject *result = PyNumber_MatrixMultiply(a, b);
    Py_DECREF(a);
    Py_DECREF(b);
    return answered(result, x, y);
}

/* ---- Conversions to numbers ---- */

static PyObject *converted(unaryfunc convert, PyObject *x) {
    if (resident(x)) return applied(convert, resident(x));
    PyObject *value = PyObject_CallOneArg(general_value, x);
    PyObject *result = value ? convert(value) : NULL;
    Py_XDECREF(value);
    return result;
}

static PyObject *to_bool(PyObject *a) {
    int truth = PyObject_IsTrue(a);
    return truth < 0 ? NULL : PyBool_FromLong(truth);
}

static PyObject *base_index(PyObject *x) { return converted(PyNumber_Index, x); }
static PyObject *base_int(PyObject *x) { return converted(PyNumber_Long, x); }
static PyObject *base_float(PyObject *x) { return converted(PyNumber_Float, x); }
static int base_bool(PyObject *x) {
    PyObject *truth = converted(to_bool, x);
    Py_XDECREF(truth);
    return truth ? truth == Py_True : -1;
}

/* ---- Subscripts ---- */

static inline int is_integer(PyObject *entry) {
    if (PyLong_CheckExact(entry)) return 1;
    if (Py_IS_TYPE(entry, scalar_type)) entry = ((Base *)entry)->np;
    return PyType_IsSubtype(Py_TYPE(entry), integer_type);
}

/* How many integers a key has, or -1 unless it selects a view or an element. */
static int integers_in(PyObject *key) {
    int is_tuple = PyTuple_CheckExact(key), count = 0;
    for (Py_ssize_t n = 0; n < (is_tuple ? PyTuple_GET_SIZE(key) : 1); n++) {
        PyObject *entry = is_tuple ? PyTuple_GET_ITEM(key, n) : key;
        if (PySlice_Check(entry) || entry == Py_None || entry == Py_Ellipsis) continue;
        if (!is_integer(entry)) return -1;
        count++;
    }
    return count;
}

static inline int has_numbers(PyObject *a) {
    return is_ndarray(a) && ((Ndarray *)a)->dtype->kind != 'V';
}

/* NumPy's array for a short line of indices or flags, if `a` is a line too. */
static PyObject *short_index(PyObject *a, PyObject *key) {
    PyObject *index = rank_of(a) == 1 && Py_IS_TYPE(key, array_type) ? resident(key) : NULL;
    return rank_of(index) == 1 && is_small(index, NULL) ? index : NULL;
}

static PyObject *base_get(PyObject *x, PyObject *key) {
    PyObject *a = resident(x), *base = root_of(x);
    if (has_numbers(a) && integers_in(key) >= 0) {
        Py_INCREF(key);
    } else if (has_numbers(a) && short_index(a, key)) {
        key = Py_NewRef(resident(key));
        base = Py_None;
    } else {
        return PyObject_CallFunctionObjArgs(general_get, x, key, NULL);
    }
    Py_INCREF(a);
    Py_INCREF(base);
    PyObject *part = PyObject_GetItem(a, key);
    PyObject *result = is_ndarray(part) ? make(array_type, part, Py_None, base) : answered(part, x, NULL);
    Py_DECREF(a);
    Py_DECREF(key);
    Py_DECREF(base);
    return result;
}

static PyObject *base_item(PyObject *x, Py_ssize_t index) {
    PyObject *key = PyLong_FromSsize_t(index);
    PyObject *result = key ? base_get(x, key) : NULL;
    Py_XDECREF(key);
    return result;
}

/* 1 if a key selects few elements by no more than integers and slices, and -1 on an error. */
static int selects_little(PyObject *a, PyObject *key) {
    int integers = integers_in(key);
    if (integers < 0) return 0;
    if (is_small(integers == rank_of(a) ? NULL : a, NULL)) return 1;
    PyObject *part = PyObject_GetItem(a, key);
    int little = part ? is_small(part, NULL) : -1;
    Py_XDECREF(part);
    return little;
}

static int base_set(PyObject *x, PyObject *key, PyObject *value) {
    if (!value) {
        PyErr_SetString(PyExc_ValueError, "cannot delete array elements");
        return -1;
    }
    PyObject *a = Py_XNewRef(resident(x)), *source = Py_XNewRef(shown(value));
    PyObject *index = Py_XNewRef(short_index(a, key));
    int little = source && is_ndarray(a) ? (index ? 1 : selects_little(a, key)) : 0, status = -1;
    if (little > 0) {
        status = before_write(x) ? -1 : PyObject_SetItem(a, index ? index : key, source);
    } else if (!little) {
        PyObject *done = PyObject_CallFunctionObjArgs(general_set, x, key, value, NULL);
        status = done ? 0 : -1;
        Py_XDECREF(done);
    }
    Py_XDECREF(a);
    Py_XDECREF(source);
    Py_XDECREF(index);
    return status;
}

/* ---- The class ---- */

/* NumPy sends `x[0] * x` here. The arguments are a ufunc, its method's name and the operands. */
static PyObject *base_ufunc(PyObject *x, PyObject *const *args, Py_ssize_t count, PyObject *keys) {
    int is_plain = !keys && count == 4 && PyUnicode_CheckExact(args[1]) &&
                   !PyUnicode_CompareWithASCIIString(args[1], "__call__") &&
                   (is_ours(args[2]) || shown(args[2])) && (is_ours(args[3]) || shown(args[3]));
    PyObject *call = is_plain ? PyDict_GetItem(ufunc_calls, args[0]) : NULL;
    if (call) return PyObject_Vectorcall(call, args + 2, 2, NULL);
    PyObject *method = PyMethod_New(general_ufunc, x);
    PyObject *result = method ? PyObject_Vectorcall(method, args, count, keys) : NULL;
    Py_XDECREF(method);
    return result;
}

/* NumPy drops any error from a request for a buffer, Ctrl-C included, and asks next for
 * `__array_struct__`. That raises the error again, unless it was a refusal. */
static PyObject *interruption, *interrupted;

static void note_interruption(PyObject *x) {
    if (PyErr_ExceptionMatches(PyExc_BufferError) || PyErr_ExceptionMatches(PyExc_TypeError) ||
        PyErr_ExceptionMatches(PyExc_MemoryError))
        return;
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyErr_NormalizeException(&kind, &error, &traceback);
    interrupted = x;
    Py_XSETREF(interruption, Py_XNewRef(error));
    PyErr_Restore(kind, error, traceback);
}

static PyObject *base_struct(PyObject *x, void *Py_UNUSED(closure)) {
    PyObject *error = interrupted == x ? interruption : NULL;
    if (!error) return PyObject_CallOneArg(general_struct, x);
    interruption = NULL;
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF(error);
    return NULL;
}

/* The buffer is that of an export, which it keeps alive in place of the array. */
static int base_buffer(PyObject *x, Py_buffer *buffer, int flags) {
    Py_CLEAR(interruption);
    buffer->obj = NULL;
    PyObject *typed = flags & PyBUF_FORMAT ? Py_True : Py_False;
    PyObject *export = PyObject_CallFunctionObjArgs(general_buffer, x, typed, NULL);
    if (!export) note_interruption(x);
    int status = export ? PyObject_GetBuffer(export, buffer, flags) : -1;
    Py_XDECREF(export);
    return status;
}

/* For the two classes, which add no fields. Python's own way would take as long as an addition. */
static void discard(PyObject *x) {
    Base *self = (Base *)x;
    PyTypeObject *type = Py_TYPE(x);
    PyObject_GC_UnTrack(x);
    if (self->weak_references) PyObject_ClearWeakRefs(x);
    Py_XDECREF(self->np);
    Py_XDECREF(self->view);
    Py_XDECREF(self->base);
    if (spare_count < Py_ARRAY_LENGTH(spares))
        spares[spare_count++] = self;
    else
        PyObject_GC_Del(x);
    Py_DECREF(type);
}

#define BINARY_SLOTS(slot, ...) .nb_##slot = base_##slot, .nb_inplace_##slot = base_inplace_##slot,
#define UNARY_SLOT(slot, ...) .nb_##slot = base_##slot,

static PyTypeObject base_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "karray.api.base._native.Base",
    .tp_basicsize = sizeof(Base),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_weaklistoffset = offsetof(Base, weak_references),
    .tp_richcompare = base_compare,
    .tp_as_number = &(PyNumberMethods){
        ARITHMETIC(BINARY_SLOTS) BINARY_SLOTS(power, ) UNARY(UNARY_SLOT)
        .nb_matrix_multiply = base_matmul,
        .nb_bool = base_bool, .nb_index = base_index, .nb_int = base_int, .nb_float = base_float,
    },
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = base_get, .mp_ass_subscript = base_set},
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = base_buffer},
    .tp_as_sequence = &(PySequenceMethods){.sq_item = base_item},
    .tp_methods = (PyMethodDef[]){
        {"__array_ufunc__", (PyCFunction)(void (*)(void))base_ufunc, METH_FASTCALL | METH_KEYWORDS, NULL},
        {NULL, NULL, 0, NULL},
    },
    .tp_getset = (PyGetSetDef[]){
        {"__array_struct__", base_struct, NULL, NULL, NULL},
        {NULL, NULL, NULL, NULL, NULL},
    },
    .tp_members = (PyMemberDef[]){
        {"host_array", T_OBJECT_EX, offsetof(Base, np), 0, NULL},
        {"graph_view", T_OBJECT_EX, offsetof(Base, view), 0, NULL},
        {"view_base", T_OBJECT_EX, offsetof(Base, base), 0, NULL},
        {"__weakref__", T_OBJECT, offsetof(Base, weak_references), READONLY, NULL},
        {NULL, 0, 0, 0, NULL},
    },
};

/* ---- Functions, which portable.py describes ---- */

static PyObject *wrap(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count < 1 || count > 2) return PyErr_Format(PyExc_TypeError, "wrap takes a value and a base");
    PyTypeObject *type = is_ndarray(args[0]) ? array_type : scalar_type;
    return make(type, Py_NewRef(args[0]), Py_None, count == 2 ? args[1] : Py_None);
}

static PyObject *answer(PyObject *Py_UNUSED(module), PyObject *result) {
    return answered(Py_NewRef(result), NULL, NULL);
}

static PyObject *showing(PyObject *Py_UNUSED(module), PyObject *view) {
    return make(array_type, Py_NewRef(Py_None), view, Py_None);
}

static PyObject *call_ufunc(PyObject *given, PyObject *const *args, Py_ssize_t count, PyObject *keys) {
    PyObject *ufunc = PyTuple_GET_ITEM(given, 0), *general = PyTuple_GET_ITEM(given, 2);
    if (keys || count != PyLong_AsLong(PyTuple_GET_ITEM(given, 1)))
        return PyObject_Vectorcall(general, args, count, keys);
    PyObject *x = args[0], *y = args[count - 1], *a = shown(x), *b = shown(y);
    if (!a || !b || !is_small(a, b)) return PyObject_Vectorcall(general, args, count, keys);
    /* With no array of ours the default device has a say, unless the result is NumPy's scalar. */
    if (!is_ours(x) && !is_ours(y) && (rank_of(a) || rank_of(b) || scalars_are_deferred(x, y)))
        return PyObject_Vectorcall(general, args, count, keys);
    PyObject *operands[] = {Py_NewRef(a), Py_NewRef(b)};
    PyObject *result = PyObject_Vectorcall(ufunc, operands, count, NULL);
    Py_DECREF(a);
    Py_DECREF(b);
    return answered(result, x, y);
}

static PyObject *for_ufunc(PyObject *Py_UNUSED(module), PyObject *given) {
    static PyMethodDef call = {
        "call", (PyCFunction)(void (*)(void))call_ufunc, METH_FASTCALL | METH_KEYWORDS, NULL};
    PyObject *ufunc, *general;
    int arity;
    if (!PyArg_ParseTuple(given, "OiO", &ufunc, &arity, &general)) return NULL;
    if (arity != 1 && arity != 2) return PyErr_Format(PyExc_ValueError, "an arity of %d", arity);
    return PyCFunction_New(&call, given);
}

static int holds_ours(PyObject *x, int depth) {
    if (is_ours(x)) return 1;
    int is_list = PyList_CheckExact(x);
    if (!(is_list || PyTuple_Check(x)) || depth > 8) return 0;
    Py_ssize_t count = Py_SIZE(x), step = is_list && count > 16 ? count - 1 : 1;
    for (Py_ssize_t n = 0; n < count; n += step)
        if (holds_ours(PySequence_Fast_GET_ITEM(x, n), depth + 1)) return 1;
    return 0;
}

static PyObject *holds_arrays(PyObject *Py_UNUSED(module), PyObject *value) {
    return PyBool_FromLong(holds_ours(value, 0));
}

static struct {
    PyTypeObject *type;
    ternaryfunc own_call;
    PyObject *handler;
} intercepted[32];
static size_t intercepted_count;

static PyObject *intercepting_call(PyObject *callee, PyObject *args, PyObject *options) {
    int diverts = holds_ours(args, -1);
    PyObject *value;
    for (Py_ssize_t at = 0; options && !diverts && PyDict_Next(options, &at, NULL, &value);)
        diverts = holds_ours(value, 0);
    /* A subclass that was made since may have inherited this function. */
    for (PyTypeObject *type = Py_TYPE(callee); type; type = type->tp_base) {
        for (size_t n = 0; n < intercepted_count; n++) {
            if (intercepted[n].type != type) continue;
            if (!diverts) return intercepted[n].own_call(callee, args, options);
            PyObject *given[] = {callee, args, options ? options : Py_None};
            return PyObject_Vectorcall(intercepted[n].handler, given, 3, NULL);
        }
    }
    return PyErr_Format(PyExc_TypeError, "%R has lost its own call", Py_TYPE(callee));
}

/* A `__call__` in Python would take several times as long as a call into Numba does. */
static PyObject *intercept(PyObject *Py_UNUSED(module), PyObject *args) {
    PyTypeObject *type;
    PyObject *handler;
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &handler)) return NULL;
    if (type->tp_call == intercepting_call) Py_RETURN_NONE;
    if (!type->tp_call || intercepted_count == Py_ARRAY_LENGTH(intercepted))
        return PyErr_Format(PyExc_AttributeError, "the calls of %R cannot be intercepted", type);
    intercepted[intercepted_count].type = (PyTypeObject *)Py_NewRef(type);
    intercepted[intercepted_count].own_call = type->tp_call;
    intercepted[intercepted_count++].handler = Py_NewRef(handler);
    type->tp_call = intercepting_call;
    Py_RETURN_NONE;
}

static PyObject *install(PyObject *Py_UNUSED(module), PyObject *args, PyObject *options) {
    static char *keys[] = {"array", "scalar", "ndarray", "float64", "integer", "numbers", "settings",
                           "small", "array_scalars", "constant", "binary", "in_place", "unary",
                           "matmul", "get", "set", "value", "buffer", "calls", "ufunc",
                           "struct", NULL};
    if (!PyArg_ParseTupleAndKeywords(
            args, options, "OOOOOOOOOOOOOOOOOOOOO", keys, &array_type, &scalar_type, &ndarray_type,
            &float64_type, &integer_type, &numbers, &settings, &small_slot, &scalars_slot,
            &spare_constant, &general_binary, &general_in_place, &general_unary, &general_matmul,
            &general_get, &general_set, &general_value, &general_buffer, &ufunc_calls,
            &general_ufunc, &general_struct))
        return NULL;
    if (!PyType_IS_GC(array_type) || scalar_type->tp_basicsize != sizeof(Base))
        return PyErr_Format(PyExc_TypeError, "the classes are not laid out as `make` needs");
    array_type->tp_dealloc = scalar_type->tp_dealloc = discard;
    /* They are kept for good. */
    static PyObject *kept;
    kept = PyDict_Values(options);
    return kept ? Py_NewRef(Py_None) : NULL;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyMethodDef functions[] = {
        {"wrap", (PyCFunction)(void (*)(void))wrap, METH_FASTCALL, NULL},
        {"answer", answer, METH_O, NULL},
        {"showing", showing, METH_O, NULL},
        {"for_ufunc", for_ufunc, METH_VARARGS, NULL},
        {"holds_arrays", holds_arrays, METH_O, NULL},
        {"intercept", intercept, METH_VARARGS, NULL},
        {"install", (PyCFunction)(void (*)(void))install, METH_VARARGS | METH_KEYWORDS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = functions};
    for (int op = 0; op < OP_COUNT; op++)
        if (!(names[op] = PyUnicode_InternFromString(spellings[op]))) return NULL;
    storage_name = PyUnicode_InternFromString("storage");
    readers_name = PyUnicode_InternFromString("readers");
    before_write_name = PyUnicode_InternFromString("_before_small_write");
    base_type.tp_new = PyBaseObject_Type.tp_new;
    PyObject *module = PyErr_Occurred() ? NULL : PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &base_type)) Py_CLEAR(module);
    return module;
}
