"""The direct calls of NumPy's inner loops give what NumPy's own calls give, to the bit."""

import itertools
import operator
import sysconfig
import warnings

import numpy as np
import pytest

import karray as ka
from karray import native
from karray.api.ufunc.ufuncs import CACHED

pytestmark = pytest.mark.skipif(not native.IS_COMPILED, reason="only C calls the loops directly")

HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
UFUNCS = sorted((x for x in CACHED if x is not np.power), key=lambda x: x.__name__)
NUMBERS = 2, -3, 0.3, 1e-50, 1e50, 2**53 + 1, True, np.float64(1.7), np.int64(3), np.float32(0.1)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-320, 1e308, 1e-30, -700.0, -800.0]


def values(code, shape, seed=0):
    numbers = np.random.default_rng(seed).uniform(0.1, 9, (2, *shape))
    if code in "FD":
        return (numbers[0] + 1j * numbers[1]).astype(code)
    return numbers[0] > 4 if code == "?" else (numbers[0] + (code not in "efd")).astype(code)


def layouts(code, seed):
    line, matrix = values(code, (1200,), seed), values(code, (5, 7), seed)
    yield from (line[:1], line[:37], line[:74:2], line[36::-1], line[:600], line[:0])
    yield from (matrix, matrix.T, np.asfortranarray(matrix), matrix[:, 1:], matrix[:1], line[:7])


def shown(x):
    return type(x), x.dtype, x.shape, x.strides, x.flags.num, x.tobytes()


def outcome(function, *args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(*args)
        except (TypeError, ValueError, FloatingPointError, OverflowError) as error:
            return type(error)
    result = ka.asnumpy(result) if isinstance(result, ka.Array) else result
    return result.dtype, result.shape, result.tobytes(), [str(x.message) for x in caught]


def operands_for(ufunc):
    for code in "?bBilLefdFD":
        yield from zip(layouts(code, 0), layouts(code, 1), strict=True)
        line = values(code, (9,))
        if ufunc.nin == 2:
            yield from ((line, values(other, (9,), 1)) for other in "?lfd")
            yield from ((line, number) for number in NUMBERS)
            yield from ((number, line) for number in NUMBERS)
    yield from itertools.product(layouts("d", 0), layouts("d", 1)) if ufunc.nin == 2 else ()


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda x: x.__name__)
def test_a_result_is_numpys_or_is_left_to_numpy(ufunc):
    loops, taken = native.InnerLoops(ufunc), 0
    for x, y in operands_for(ufunc):
        if (found := loops.apply(x, y, None)) is not None:
            with np.errstate(all="raise", under="ignore"):
                assert shown(found) == shown(ufunc(*(x, y)[: ufunc.nin])), (x, y)
            taken += 1
    # Only operands of one type are handled, and the exponent of `ldexp` is an integer.
    assert (taken > 5) == (ufunc is not np.ldexp)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda x: x.__name__)
@pytest.mark.parametrize("mode", ["warn", "raise"])
def test_floating_point_errors_are_reported_as_numpy_reports_them(ufunc, mode, configure):
    configure(small=24576)
    for first, second in itertools.product(SPECIAL, SPECIAL if ufunc.nin == 2 else [0]):
        given = [np.array([1.5, first]), np.array([0.5, second])][: ufunc.nin]
        with np.errstate(all=mode):
            ours = outcome(getattr(ka, ufunc.__name__), *map(ka.array, given))
            assert ours == outcome(ufunc, *given), given


def test_an_earlier_error_is_not_blamed_on_the_next_call():
    with np.errstate(all="ignore"):
        np.ones(2) / 0
    assert native.InnerLoops(np.add).apply(np.ones(2), 1, None) is not None


@pytest.mark.parametrize("code", "?lfd")
def test_an_update_is_numpys_however_its_operands_overlap(code):
    loops, taken = native.InnerLoops(np.add), 0
    parts = np.s_[:8], np.s_[1:9], np.s_[7::-1], np.s_[:16:2], np.s_[20:28]
    for keys in itertools.product(parts, repeat=3):
        ours, theirs = values(code, (30,)), values(code, (30,))
        if loops.apply(*(ours[key] for key in keys)) is not None:
            np.add(*(theirs[key] for key in keys))
            taken += 1
        assert shown(ours) == shown(theirs)
    assert taken >= 75


def test_an_unusual_target_is_left_to_numpy_unchanged():
    loops, ones = native.InnerLoops(np.divide), np.ones(4)
    frozen = np.ones(4)
    frozen.flags.writeable = False
    repeated = np.lib.stride_tricks.as_strided(np.ones(1), (4,), (0,))
    warning = np.broadcast_arrays(np.ones(4), np.ones((1, 4)))[0]
    for out in (frozen, repeated, np.ones(4, "f4"), np.ones(4, ">f8"), np.ones(5), np.ones((1, 4))):
        assert loops.apply(ones, 2, out) is None and (out == 1).all()
    assert loops.apply(np.ones((1, 4)), 2, warning) is None
    assert loops.apply(ones, np.array([2.0, 2, 2, 0]), ones) is None and (ones == 1).all()
    assert loops.apply(np.ones(4, np.dtype(float, metadata={"unit": "m"})), 2, None) is None


@pytest.mark.parametrize("name", ["sum", "min", "max", "any", "all"])
@pytest.mark.parametrize("code", "?bBilefdFD")
def test_a_whole_reduction_has_numpys_bits(name, code, configure):
    configure(small=24576, small_when_hot=24576)
    arrays = [*layouts(code, 0), *(values(code, (n,)) for n in (2, 8, 129, 8192, 8193, 20000))]
    if code in "fd":
        with np.errstate(over="ignore"):
            arrays += [np.array(each, code) for each in itertools.product(SPECIAL[:7], repeat=3)]
    for array in arrays:
        assert outcome(operator.methodcaller(name), ka.asarray(array)) == outcome(
            operator.methodcaller(name), array
        )


def test_the_usual_reductions_are_not_left_to_numpy():
    assert native.InnerLoops(np.add).reduce(np.ones((3, 4)), True) == 12
    assert native.InnerLoops(np.maximum).reduce(np.arange(9)[::2], False) == 8


@pytest.mark.parametrize("code", "?blfdD")
def test_operators_give_what_numpys_do(code, configure):
    configure(small=24576)
    names = "add sub mul truediv floordiv mod and_ lshift lt eq pow iadd imul itruediv ipow ior"
    for name, other in itertools.product(names.split(), (*NUMBERS, values("d", (9,), 1))):
        function, line = getattr(operator, name), values(code, (9,))
        ours = ka.array(other) if type(other) is np.ndarray else other
        assert outcome(function, ka.array(line), ours) == outcome(function, line, other), name


def test_a_small_product_has_numpys_bits():
    loops = native.InnerLoops(np.matmul)

    def operands(rows, columns, seed):
        whole = values("d", (2 * rows, 2 * columns), seed) - 4
        part = whole[:rows, :columns]
        return part, part.copy(), part.copy("F"), whole[::2, ::2], part[::-1], part[:, ::-1]

    for n, k, m in itertools.product((1, 2, 3, 8, 17), repeat=3):
        lefts, rights = operands(n, k, 0), operands(k, m, 1)
        rows, columns = [x[0] for x in lefts], [y[:, 0] for y in rights]
        pairs = itertools.product((*lefts, *rows), (*rights, *columns))
        for x, y in (*pairs, *((x, x.T) for x in lefts), *((x.T, x) for x in lefts)):
            found, expected = loops.multiply(x, y), x @ y
            assert shown(found) == shown(expected), (x.shape, x.strides, y.shape, y.strides)
    assert loops.multiply(np.ones((2, 3)), np.ones(2)) is None
    assert loops.multiply(np.full(2, 1e200), np.full(2, 1e200)) is None
