"""The compiled steps that make and fill small arrays do exactly what NumPy's own do."""

import itertools
import pickle
import sysconfig
import warnings

import numpy as np
import pytest

import karray as ka
from karray import native
from karray.api.base import handles
from tests.support import compiled_only, sample

pytestmark = compiled_only
HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
CODES = "?bhilqBHILQefdFD"
DTYPES = [*CODES, int, float, np.float32, "int32", np.dtype("f8"), ">f8", "O", "U3", "g", None]
DTYPES += [np.dtype(float, metadata={"unit": "m"})]
NUMBERS = [True, False, np.True_, 0, 1, -1, 127, 128, -129, 255, 256, 65536, 2**31, -(2**31)]
NUMBERS += [2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, np.int64(-3), np.int64(2**60 + 1)]
NUMBERS += [0.5, -0.0, 0.1, 1e39, 1e-40, np.inf, np.nan, np.float64(2.5), 1j, np.float32(0.1), None]


@pytest.fixture(autouse=True)
def _numpy_gets_small_work(configure):
    configure(small=1000, fallback="allow")


def shown(x):
    x = handles.in_memory(x) if type(x) is ka.Array else x
    return x.dtype, x.dtype.char, x.dtype.metadata, x.shape, x.strides, repr(x.tolist())


def outcome(function, *args, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = shown(function(*args, **options))
        except Exception as error:
            return type(error)
    return found, [str(each.message) for each in caught]


def is_numpys_or_none(made, function, *args):
    return made is None or (shown(made), []) == outcome(function, *args)


LINE = np.array([1.5, 2.5])
LISTS = [[1, 2], (1.5, 2), [[1, 2], (3, -0.0)], [[[np.float64(1)], [2**52]]], [1, True]]
LISTS += [[True, False], [2**53 + 1], [[[[1]]]], [LINE, LINE[::-1]], [[1, 2], LINE]]
LISTS += [(sample((2, 3)).T,), [LINE > 2, [True, True]]]
OTHERS = [[], [[]], [[1], [2, 3]], [[1], 2], [1, [2]], [2**53 + 1, 0.5], [1j], ["1"], LINE]
OTHERS += [[np.float32(1)], [[[[[1]]]]], [1.0] * 257, 1.0, range(2), [LINE, LINE[:1]], [LINE[:0]]]
OTHERS += [[LINE, LINE > 2], [LINE > 2, [2, 3]], [np.array(1.0)], [LINE] * 129, [1, LINE]]


@pytest.mark.parametrize("items", LISTS + OTHERS)
def test_a_list_becomes_the_array_that_numpy_makes(items):
    made = native.array_of_numbers(items)
    is_taken = any(items is x for x in LISTS) and (HAS_GIL or type(items) is tuple)
    assert (made is not None) == is_taken
    for dtype in DTYPES:
        assert is_numpys_or_none(native.array_of_numbers(items, dtype), np.array, items, dtype)


def test_numbers_are_promoted_and_converted_as_in_numpy():
    for pair in itertools.product(NUMBERS, repeat=2):
        assert is_numpys_or_none(native.array_of_numbers(pair), np.array, pair), pair
    for x, dtype in itertools.product(NUMBERS, DTYPES):
        assert outcome(ka.array, (x,), dtype) == outcome(np.array, (x,), dtype), (x, dtype)
        assert outcome(ka.asarray, x, dtype) == outcome(np.asarray, x, dtype), (x, dtype)


@pytest.mark.parametrize("name", ["array", "asarray", "asanyarray", "ascontiguousarray"])
def test_a_number_gets_the_axes_that_numpy_gives_it(name):
    for x, dtype in itertools.product([1.5, 3, np.float64(2)], [None, "f4", int]):
        assert outcome(getattr(ka, name), x, dtype) == outcome(getattr(np, name), x, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_buffers_and_iterators_are_read_as_in_numpy(dtype):
    for data, options in itertools.product(
        [bytes(range(33)), bytearray(32), b""], [{}, {"offset": 1}, {"count": 1}]
    ):
        ours, numpys = (outcome(xp.frombuffer, data, dtype, **options) for xp in (ka, np))
        assert ours == numpys
    for items in [1, 0], [], [300, -1.5], ["a"]:
        assert outcome(ka.fromiter, iter(items), dtype) == outcome(np.fromiter, iter(items), dtype)


def test_an_array_over_a_buffer_is_not_read_late(configure):
    data = bytearray(8)
    x = ka.frombuffer(data, dtype="u1")
    configure(small=0)
    doubled = x * 2
    data[0], x[1] = 3, 4
    assert (doubled.tolist(), x[0], data[1]) == ([0] * 8, 3, 4)


@pytest.mark.parametrize("key", [1, np.s_[::2], ..., np.array([True, False, True]), [2]])
def test_a_number_is_stored_as_in_numpy(key):
    def stored(xp, x, code):
        a = xp.zeros(3, code)
        a[key] = x
        return a

    for x, code in itertools.product(NUMBERS, CODES):
        assert outcome(stored, ka, x, code) == outcome(stored, np, x, code), (x, code)


def test_casts_give_numpys_values_and_warnings():
    values = [[0, 1, 127], [-1.5, 300.7, -0.0], [np.nan], [1e10], [1e300], [1e-300], [2**62 + 1]]
    taken = 0
    for items, code, dtype in itertools.product(values, CODES, DTYPES):
        with warnings.catch_warnings(action="ignore"):
            a = np.array(items).astype(code)
        made = native.converted(a, dtype)
        taken += made is not None
        assert is_numpys_or_none(made, a.astype, code if dtype is None else dtype), (a, dtype)
    assert taken > 300
    odd = np.array([0, 2], "u1").view(bool)
    assert [native.converted(odd, code).tolist() for code in "Bd"] == [[0, 1]] * 2


@pytest.mark.parametrize("name", ["array", "asarray", "ascontiguousarray"])
def test_a_conversion_shares_memory_where_numpys_does(name):
    def shares(xp, code, view, dtype):
        a = view(xp.array(pickle.loads(pickle.dumps(sample((2, 3), code)))))
        b = getattr(xp, name)(a, dtype=dtype)
        return shown(b), xp.shares_memory(a, b)

    views = (lambda a: a), (lambda a: a.T), (lambda a: a[0, 0, ...])
    for given in itertools.product("lqd", views, ("l", "q", float, "f4", None)):
        assert shares(ka, *given) == shares(np, *given), given


def test_copies_have_numpys_layout():
    whole = sample((3, 4))
    for a, order in itertools.product((whole, whole.T, whole[:1], whole[:, ::2]), "CFAK"):
        x = ka.array(a)
        a = np.array(a)
        for name, given in ("copy", ()), ("flatten", ()), ("astype", ("f4",)):
            assert shown(getattr(x, name)(*given, order)) == shown(getattr(a, name)(*given, order))
        assert shown(ka.copy(x, order)) == shown(np.copy(a, order))
        assert shown(ka.zeros_like(x)) == shown(np.zeros_like(a))
        assert shown(ka.ones_like(x)) == shown(np.ones_like(a))


def test_filled_arrays_are_numpys():
    shapes = 3, 0, (), (2, 0), (2, np.int64(3)), (30, 30), -1, (2, -1), (2, None), 2.0, True, [2]
    for shape, dtype in itertools.product(shapes, DTYPES):
        for name in "zeros", "ones":
            ours, theirs = (outcome(getattr(xp, name), shape, dtype=dtype) for xp in (ka, np))
            assert ours == theirs, (name, shape, dtype)
    for x, dtype in itertools.product(NUMBERS, (*CODES, None)):
        assert outcome(ka.full, 2, x, dtype) == outcome(np.full, 2, x, dtype), (x, dtype)


def test_ranges_are_numpys():
    ends = 0, 3, -2, np.int64(5), True, 2.5, 600
    for given in (*itertools.product(ends), *itertools.product(ends, repeat=2)):
        assert outcome(ka.arange, *given) == outcome(np.arange, *given), given


def test_new_arrays_go_to_the_default_device():
    with ka.default_device("cpu@nvidia") as device:
        made = ka.zeros((2, 2)), ka.ones(2, int), ka.arange(1, 3), ka.array([1], float)
    assert {each.device for each in made} == {device}


@pytest.mark.parametrize("rest", [(0,), (3,), (3, 1), (10**7,)])
def test_a_range_cannot_start_at_none(rest):
    assert outcome(ka.arange, None, *rest) is outcome(np.arange, None, *rest) is TypeError
    assert ka.arange(stop=3).tolist() == [0, 1, 2]


@pytest.mark.parametrize("length", [1, 300, 2000])
@pytest.mark.parametrize(("number", "code"), [(300, "b"), (-1, "B"), (np.nan, "i"), (1j, "d")])
def test_a_0d_array_in_a_list_is_cast_as_an_array(length, number, code):
    def items(xp):
        return [1] * length + [xp.array(number)]

    def stored(xp, key):
        a = xp.zeros(length + 1, code)
        a[key] = items(xp)
        return a

    for key in np.s_[:], np.arange(length + 1), np.ones(length + 1, bool):
        assert outcome(stored, ka, key) == outcome(stored, np, key)
    assert outcome(ka.array, items(ka), code) == outcome(np.array, items(np), code)


@pytest.mark.parametrize("dtype", [">f8", "g", "i4,f8", "U9"])
@pytest.mark.parametrize("length", [2, 2000])
def test_a_result_of_an_unusual_dtype_warns_only_once(dtype, length):
    for call in (
        lambda xp: xp.full(length, 1j, dtype),
        lambda xp: xp.array([xp.ones(length, complex)], dtype),
        lambda xp: xp.array(np.ones(length, complex), dtype),
        lambda xp: xp.array([1] * length + [xp.array(1j)], dtype),
        lambda xp: xp.concatenate([xp.ones(length, complex)], dtype=dtype, casting="unsafe"),
    ):
        assert outcome(call, ka) == outcome(call, np)


def test_a_tuple_or_scalar_of_an_unusual_dtype_warns_only_once():
    for call in (
        lambda xp: xp.linspace(0, 1j, 3, retstep=True, dtype="g")[0],
        lambda xp: xp.sum(xp.ones(3, complex), dtype="g"),
    ):
        assert outcome(call, ka) == outcome(call, np)


def test_a_small_result_of_an_unusual_dtype_counts_as_a_fallback():
    with ka.profile() as profile:
        assert type(ka.full(2, 1, ">f8")) is np.ndarray
        assert type(ka.full(2, 1, "i4,f8")) is ka.Array
    assert len(profile.fallbacks) == 1


def test_a_ufunc_that_is_only_data_stays_karrays():
    assert ka.take([ka.add, ka.subtract], 0) is ka.add
    assert ka.sum([ka.add]) is ka.add


def endless_lists():
    first, last, deep = [], [1], [1]
    first.append(first)
    last.append(last)
    for _ in range(200_000):
        deep = [deep]
    return first, last, deep


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.array(x),
        lambda xp, x: xp.sum(x),
        lambda xp, x: xp.unwrap(x),
        lambda xp, x: xp.concatenate([xp.ones(2), x]),
        lambda xp, x: xp.ones(2).__setitem__(..., x),
    ],
)
def test_a_list_without_a_bottom_is_refused(call):
    for x in endless_lists():
        assert outcome(call, ka, x) is outcome(call, np, x) is ValueError


def test_flags_without_an_array_raise():
    flags = ka.ones(2).flags
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(flags)
    for name in ("c_contiguous", "writeable", "owndata", "aligned"):
        with pytest.raises(TypeError, match="only an array"):
            getattr(type(flags).__new__(type(flags)), name)
