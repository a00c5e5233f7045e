"""The compiled steps that index, reshape and store do exactly what NumPy's own do."""

import itertools
import sysconfig

import numpy as np
import pytest

import karray as ka
from karray import native
from tests.support import compiled_only, sample

pytestmark = compiled_only
BOUNDS = None, 0, 1, 3, 5, 6, -1, -5, -6, np.int64(2), 2**62, -(2**70)
STEPS = None, 1, 2, 5, 6, -1, -2, -6, 0, 2**63
ENTRIES = 0, 4, 5, -5, -6, np.int64(-1), True, 1.0, None, ..., slice(None), slice(3, 0, -2)


@pytest.fixture(autouse=True)
def _numpy_gets_small_work(configure):
    configure(small=1000)


def layouts():
    for dtype in "f8", "i1", "c16":
        whole = sample((5, 10, 3), dtype)
        yield from (whole, whole[::-1, ::2], whole.T, whole[:, 0, 0], whole[:1], whole[:, :0])
    yield np.broadcast_to(sample(3), (5, 3))


def outcome(function, *args):
    try:
        x = function(*args)
    except Exception as error:
        return type(error), str(error)
    if type(x) is not np.ndarray:
        return type(x), x
    return x.__array_interface__, x.strides, x.flags.num, id(x.base)


def test_a_part_is_numpys_view_or_element():
    slices = itertools.starmap(slice, itertools.product(BOUNDS, BOUNDS, STEPS))
    keys = [*slices, *(key for n in range(4) for key in itertools.product(ENTRIES, repeat=n))]
    taken = 0
    for a, key in itertools.product(layouts(), keys):
        if native.part_of(a, key) is not None:
            taken += 1
            assert outcome(native.part_of, a, key) == outcome(a.__getitem__, key), key
    assert taken > 5000


def test_the_other_views_are_numpys():
    lengths = [-1, 150, 5, (), (-1, -1), (0, -1), (7, -1), (-2, 75), (None, 5), (True, -1), 150.0]
    lengths += [(-1, 1), (1, -1, 5), (3, 1, 50, 1), (np.int64(30), 5), (2**40, 2**40), [5, -1]]
    for a in layouts():
        for each in lengths if a.flags.c_contiguous else ():
            assert outcome(native.reshaped, a, each) == outcome(a.reshape, each), each
        assert outcome(native.transposed, a) == outcome(a.transpose)
        assert outcome(native.real_part, a) == outcome(getattr, a, "real")
        assert outcome(native.main_diagonal, a) == outcome(a.diagonal)
        assert not a.flags.c_contiguous or outcome(native.flattened, a) == outcome(a.ravel)
        for key in 0, -1, 99, (0, 0), (4, -1, 2):
            assert outcome(native.item_of, a, key) == outcome(a.item, key)


@pytest.mark.parametrize("dtype", ["f8", "i8", "u1", "c16"])
@pytest.mark.parametrize("indices", [[0, -1, 3, 3], [9] * 32, [1] * 33, [2, 10], [-11], []])
def test_a_few_indices_pick_and_store_as_in_numpy(dtype, indices):
    def results(xp):
        a, few = xp.array(sample(20, dtype))[::-2], xp.array(indices * 2, int)[::2]
        for line in "a[few]", "a.take(few)", "a.flat[few]", "a.put(few, 7)", "a.put(few, 0.5)":
            yield outcome(lambda: repr(eval(line, {"a": a, "few": few})))  # noqa: B023
        yield outcome(a.__setitem__, few, 3)
        yield a.tolist()

    assert list(results(ka)) == list(results(np))


@pytest.mark.parametrize("flags", [[0, 1, 1, 0], [0] * 4, [1] * 4, [1, 0], [1] * 5])
def test_a_short_mask_selects_but_take_reads_it_as_indices(flags):
    def results(xp):
        a, mask = xp.array(sample(8))[::-2], xp.array(flags * 2, bool)[::2]
        for line in "a[mask]", "a.take(mask)", "a.put(mask, 7)":
            yield outcome(lambda: repr(eval(line, {"a": a, "mask": mask})))  # noqa: B023
        yield outcome(a.__setitem__, mask, 3)
        yield a.tolist()

    assert list(results(ka)) == list(results(np))


def test_a_mask_is_read_before_a_store_overwrites_it():
    a = ka.array([False, False, True])
    a[a[::-1]] = True
    assert a.tolist() == [True, False, True]


def test_indices_are_read_before_a_store_overwrites_them():
    a = ka.array([1, 2, 0, 0])
    a[a[:2]] = 3
    assert a.tolist() == [1, 3, 3, 0]


@pytest.mark.parametrize(
    "source", ["a[::-1, 0]", "a[0, :4]", "a[:1, 1:2]", "a[0]", "a[:, :2]", "a[:, 0] > 0"]
)
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_store_overlaps_broadcasts_and_fails_as_numpys_does(source, is_writable):
    found = []
    for store in native.store, np.ndarray.__setitem__:
        a = sample((4, 5))
        a.flags.writeable = is_writable
        found.append((outcome(store, a, (slice(None), 1), eval(source)), a.tolist()))
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", ["f8", "i2", "c16"])
def test_a_store_of_a_run_or_a_line_is_numpys_however_they_overlap(dtype):
    lines = [
        np.s_[start : start + count * step : step]
        for start, step, count in itertools.product((20, 21, 27), (1, 2, -1, -3), (1, 4, 6))
    ]
    for to, source in itertools.product(lines, repeat=2):
        ours, theirs = sample(60, dtype), sample(60, dtype)
        found = outcome(native.store, ours[to], ..., ours[source])
        assert found == outcome(theirs.__setitem__, to, theirs[source])
        assert ours.tolist() == theirs.tolist()


def test_a_store_into_broadcast_arrays_warns():
    target = np.broadcast_arrays(np.zeros((1, 3)), np.zeros((2, 3)))[0]
    with pytest.warns(DeprecationWarning, match="overlapping"):
        native.store(target, 0, np.ones(3))
    assert target.tolist() == [[1, 1, 1]] * 2


def test_a_view_as_another_dtype_is_numpys():
    dtypes = "i8", ">f8", "u1", "?", "c8", "f4", "M8[s]", "O", "2f4", "f4,f4", "nonsense", float
    for a, dtype in itertools.product(layouts(), dtypes):
        assert outcome(native.retyped, a, dtype) == outcome(a.view, dtype), dtype


def test_a_search_is_numpys():
    values = 0.5, np.nan, 2, [0.1, 7], np.array(0.3), "x", None
    for a, value in itertools.product((np.arange(5.0), np.arange(5)[::2], np.ones((2, 2))), values):
        found = [
            outcome(search, a, value) for search in (native.sorted_position, type(a).searchsorted)
        ]
        if type(found[1][0]) is dict:
            assert native.sorted_position(a, value).tolist() == a.searchsorted(value).tolist()
        else:
            assert found[0] == found[1]


def test_an_empty_array_is_like_numpys():
    ours, theirs = ka.empty(7).host_array, np.empty(7)
    assert (ours.shape, ours.dtype, ours.flags.num) == (
        theirs.shape,
        theirs.dtype,
        theirs.flags.num,
    )


def test_a_number_meets_a_float_array_as_a_reused_array():
    spare = native.quickest_form(2.5, np.ones(3))
    assert spare == 2.5 and native.quickest_form(4, np.ones(3)) == 4 and spare == 2.5
    assert (type(spare) is np.ndarray) != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
