"""The standard's elementwise functions and operators, against array-api-strict.

tests/lang checks each on every dtype's edge values, in dense arrays and under NumPy's names. These
tests add the standard's names, views, Python numbers and empty arrays.
"""

import itertools
import operator

import array_api_strict as strict
import numpy as np

import karray as ka
from tests.accuracy import records
from tests.array_api.standard import (
    STANDARD_DTYPES,
    arity,
    compare_with_strict,
    functions_of,
    with_special_values,
)
from tests.lang.test_table import UFUNCS
from tests.support import sample

FUNCTIONS = functions_of("elementwise")
SHAPE = 263, 67
ON_FLOATS = "add", "sub", "mul", "truediv"
ON_INTEGERS = "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"
COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"


def is_defined(name, *operands):
    """Whether the standard defines the function for these dtypes and Python numbers."""
    given = [strict.asarray(np.empty(0, x)) if isinstance(x, np.dtype) else x for x in operands]
    try:
        getattr(strict, name)(*given)
    except TypeError:
        return False
    return True


def test_each_function_is_one_that_tests_lang_checks():
    composed = {name for name in FUNCTIONS if not isinstance(getattr(np, name), np.ufunc)}
    assert composed == {"clip", "imag", "real", "round"}
    for name in set(FUNCTIONS) - composed:
        own = getattr(np, name).__name__
        assert own in UFUNCS and getattr(ka, name) is getattr(ka, own)


def test_every_function_on_reversed_transposed_and_broadcast_operands(device):
    def results(xp, *arrays):
        found = {}
        for name in FUNCTIONS:
            # Each function takes the first of the dtypes that it is defined for.
            place = next(n for n, d in enumerate(dtypes) if is_defined(name, *[d] * arity(name)))
            a, b = arrays[place].T[::-1, ::2], arrays[place][1 : SHAPE[0] + 1, 5]
            if name in ("maximum", "minimum"):
                # Which of two zeros wins is up to the instruction that NumPy uses.
                b = xp.where(b == 0, 1.0, b)
            if name == "logaddexp":
                # With two negative operands it cancels, which tests/lang measures.
                b = abs(b)
            if "shift" in name:
                b = b & 15
            found[name] = getattr(xp, name)(*(a, b)[: arity(name)])
        return found

    def ulps(name):
        own = getattr(np, name).__name__
        if own not in table or not table[own]["float32"]:
            return 0
        # NumPy's float32 functions are themselves up to 4 ULP off.
        return records.allowed(table, own, dtypes[0], device.tuning.vendor_math) + 4

    table = records.read_table()
    dtypes = [np.dtype(name) for name in ("float32", "int16", "bool", "complex64")]
    inputs = [with_special_values((2 * SHAPE[0], SHAPE[1]), dtype) for dtype in dtypes]
    assert compare_with_strict(results, *inputs, ulps=ulps).launches


def test_every_function_and_promotion_on_empty_arrays(device):
    def results(xp, *arrays):
        found = {}
        for name, dtypes in defined:
            a, b = (arrays[STANDARD_DTYPES.index(dtypes[end])] for end in (0, -1))
            found[name, dtypes] = getattr(xp, name)(*(a, b[:, :1])[: len(dtypes)])
        return found

    defined = [
        (name, dtypes)
        for name in FUNCTIONS
        for dtypes in itertools.product(STANDARD_DTYPES, repeat=arity(name))
        if is_defined(name, *dtypes)
    ]
    compare_with_strict(results, *(np.empty((0, 3), dtype) for dtype in STANDARD_DTYPES))


def test_python_numbers_on_either_side_promote_as_in_the_standard():
    def results(xp, *arrays):
        found = {}
        binary = [name for name in FUNCTIONS if arity(name) == 2]
        for name, number in itertools.product(binary, (True, 3, 2.5, 1j)):
            for dtype, x in zip(STANDARD_DTYPES, arrays, strict=True):
                if is_defined(name, dtype, number):
                    found[name, dtype, number, "right"] = getattr(xp, name)(x, number)
                    found[name, dtype, number, "left"] = getattr(xp, name)(number, x)
        return found

    compare_with_strict(results, *(np.empty(0, dtype) for dtype in STANDARD_DTYPES))


def test_operators_and_their_reflections(device):
    def results(xp, floats, integers, counts):
        a, i, k = floats[::-1, :], integers[::-1, :], counts[0, :]
        found = {"neg": -a, "pos": +a, "abs": abs(a), "invert": ~i}
        for stems, x, y, number in [
            ((*ON_FLOATS, *COMPARISONS), a, floats[0, :], 2.5),
            (ON_INTEGERS, counts, k, 3),
        ]:
            for stem in stems:
                apply = getattr(operator, f"__{stem}__")
                found |= {stem: apply(x, y), f"r{stem}": apply(number, x)}
        return found

    inputs = with_special_values(SHAPE), sample(SHAPE, np.int32), sample(SHAPE, np.uint8) % 8
    assert compare_with_strict(results, *inputs).launches


def test_in_place_operators(device):
    def results(xp, floats, counts):
        found = {}
        for stems, x in (ON_FLOATS, floats), (ON_INTEGERS, counts):
            for stem in stems:
                found[stem] = target = xp.asarray(x, copy=True)
                assert getattr(operator, f"__i{stem}__")(target, x[0, :]) is target
        found["view"] = floats
        floats[::-2, 1:] -= 0.5
        return found

    inputs = with_special_values(SHAPE), sample(SHAPE, np.uint8) % 8
    assert compare_with_strict(results, *inputs).launches


def test_clip_round_and_where(device):
    def results(xp, z, *arrays):
        found = {"round complex": xp.round(z)}
        for place, a in enumerate(arrays):
            x, low = a[::-1, :], xp.where(a[0, :] == 0, 1, a[0, :])
            found |= {
                (place, "arrays"): xp.clip(x, low, xp.maximum(low, 3)),
                (place, "numbers"): xp.clip(x, min=-1, max=2),
                (place, "below"): xp.clip(x, max=low),
                (place, "above"): xp.clip(x, low),
                (place, "neither"): xp.clip(x),
                (place, "round"): xp.round(x),
                (place, "where"): xp.where(x > low, x, low),
                (place, "where number"): xp.where(x > low, 7, x),
                (place, "where empty"): xp.where(x[:0, :] > low, low, 7),
            }
        return found

    z, a = with_special_values(SHAPE, np.complex64), with_special_values(SHAPE)
    ties = np.arange(SHAPE[1]) - 30.5
    a[1], z[1] = ties, ties * (1 - 1j)
    assert compare_with_strict(results, z, a, sample(SHAPE, np.int8)).launches
