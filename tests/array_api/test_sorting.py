"""`sort` and `argsort` give NumPy's stable order, bit for bit, on every path."""

import numpy as np
import pytest

import karray as ka
from karray.dispatch.ops import host_sorting
from tests.array_api.ordering import assert_identical, awkward, check_sorts, specials, stable_order
from tests.support import DTYPES, assert_same, sample

# Rows that are merged, over several workgroups, and rows that take a radix sort.
SHORT, LONG = (700, 29), (3, 4999)
sort_in_place = ka.Array.sort
VIEWS = {
    "transposed": lambda a: a.transpose(2, 0, 1),
    "stepped": lambda a: a[::-1, 1::2, ::3],
    "offset": lambda a: a[2:],
    "one row": lambda a: a[1:2, 3:4],
}


@pytest.fixture(params=["kernels", "large for NumPy", "small"])
def path(request, configure):
    """Each way in which the CPU sorts."""
    configure(small={"kernels": 0, "large for NumPy": 1, "small": 2**30}[request.param])


def pytest_generate_tests(metafunc):
    # PoCL takes seconds to compile for each width, so only a run that names its devices has all.
    if "device_dtype" in metafunc.fixturenames:
        every = metafunc.config.getoption("device")
        dtypes = [dtype for dtype in DTYPES if every or dtype.itemsize == 4]
        metafunc.parametrize("device_dtype", dtypes, ids=str)


def check_kernels(dtype):
    for shape, kernel in ((SHORT, "sort_merge"), ((9, 45), "sort_"), (LONG, "sort_move")):
        a = awkward(shape, dtype)
        with ka.profile() as profile:
            for descending in (False, True):
                check_sorts(ka, ka.array(a), a, descending=descending)
        assert profile.launches[-1].name.startswith(kernel)


def test_each_device_sorts_in_both_directions(device, device_dtype):
    check_kernels(device_dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_gpus_kernels_sort_every_dtype(dtype):
    with ka.default_device("cpu@nvidia"):
        check_kernels(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_cpu_sorts_every_dtype_in_both_directions(path, dtype):
    for shape, axis in ((50, 0), (3001, 0), ((40, 90), 0), ((40, 90), 1), ((900, 5), 1)):
        for a in (awkward(shape, dtype), sample(shape, dtype)):
            for descending in (False, True):
                check_sorts(ka, ka.array(a), a, axis, descending)
                x = ka.array(a)
                assert sort_in_place(x, axis, descending=descending) is None
                assert_identical(x, np.take_along_axis(a, stable_order(a, axis, descending), axis))


@pytest.mark.parametrize("special", [-0.0, np.nan])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_one_kind_of_tie_alone_keeps_its_order(path, dtype, special):
    a = sample(3000, dtype)
    a[::7], a[::21] = special, -special
    check_sorts(ka, ka.array(a), a)
    check_sorts(ka, ka.array(a), a, descending=True)


def test_rows_that_are_ordered_or_only_look_so(path):
    rising = np.arange(5000.0)
    for a in (rising, rising[::-1], rising // 3, np.where(rising % 78, 7, rising), rising * 0):
        check_sorts(ka, ka.array(a), a)


@pytest.mark.parametrize("view", VIEWS)
def test_any_axis_of_a_view_has_numpys_layout(path, view):
    a = awkward((7, 20, 45), np.float32)
    a, x = VIEWS[view](a), VIEWS[view](ka.array(a))
    for axis in range(-1, 2):
        check_sorts(ka, x, a, axis)
        for name in ("sort", "argsort"):
            ours, theirs = getattr(ka, name)(x, axis), getattr(np, name)(a, axis)
            assert np.asarray(ours).squeeze().strides == theirs.squeeze().strides
    assert_identical(ka.sort(x, None), np.sort(a, None, stable=True))
    assert_identical(ka.argsort(x, None), np.argsort(a, None, stable=True))


def test_columns_and_pending_inputs_stay_on_the_device(device):
    a = sample((250, 40), np.int32)
    x = ka.array(a)
    with ka.profile() as profile:
        columns, pending, part = ka.sort(x, 0), ka.argsort(x ^ 5), ka.sort(x[3:])
        ka.evaluate(columns, pending, part)
    assert not profile.transfers
    assert_same(columns, np.sort(a, 0))
    assert_same(pending, np.argsort(a ^ 5, stable=True))
    assert_same(part, np.sort(a[3:]))


def test_a_copy_for_the_layout_keeps_the_payloads_of_float16(path):
    a = awkward((300, 9), np.float16)
    x = ka.array(a)
    check_sorts(ka, x, a, 0)
    sort_in_place(x, 0)
    assert_identical(x, np.sort(a, 0, stable=True))


def test_broadcast_input(path):
    a = sample((5, 1), np.int16)
    for axis in (0, 1):
        check_sorts(ka, ka.broadcast_to(ka.array(a), (5, 600)), np.broadcast_to(a, (5, 600)), axis)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (1,), (4, 1)])
def test_empty_and_single_elements(device, shape):
    a = sample(shape, np.float32)
    check_sorts(ka, ka.array(a), a)
    sort_in_place(ka.array(a))


@pytest.mark.parametrize("shape", [(0,), (0, 3000), (3000, 0), (3000, 1)])
def test_empty_and_single_elements_on_the_cpu(path, shape):
    a = sample(shape, np.float32)
    check_sorts(ka, ka.array(a), a)
    sort_in_place(ka.array(a))


def test_in_place_writes_through_a_view_after_pending_readers(device):
    a = sample((20, 30), np.int32)
    x = ka.array(a)
    before = x ^ 5
    sort_in_place(x[2:])
    assert_same(before, a ^ 5)
    a[2:].sort()
    assert_same(x, a)


def test_numpy_sorts_in_place_after_pending_readers(configure):
    configure(small=100)
    a = sample(1000)
    x = ka.array(a) + 1
    before = x * 2
    sort_in_place(x[::-1])
    assert_same(before, (a + 1) * 2)
    assert_same(x, np.sort(a + 1)[::-1])


def test_a_result_does_not_see_later_writes(path):
    a = sample((30, 20))
    x = ka.array(a)
    results = ka.sort(x, 0), ka.argsort(x, 0)
    x[...] = 0
    assert_same(results[0], np.sort(a, 0))
    assert_same(results[1], np.argsort(a, 0))


def test_numpys_routines_cost_no_launch_and_do_not_end_deferral(configure):
    configure(small=100)
    x = ka.array(sample(3000))
    with ka.profile() as profile:
        y, _ = ka.sort(x), ka.argsort(x)
        pending = x + y
    assert not (profile.launches or profile.transfers or profile.fallbacks)
    assert ka.explain(pending)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "f2", "f8", "c8"])
def test_threads_share_numpys_routines(configure, monkeypatch, dtype):
    configure(small=100)
    monkeypatch.setattr(host_sorting, "thread_count", lambda: 5)
    monkeypatch.setattr(host_sorting, "_SHARE", 500)
    monkeypatch.setattr(host_sorting, "suits_argsort", lambda *_: True)
    for shape, axis in ((9001, 0), ((1, 4001), 1), ((2, 3, 2501), 2), ((70, 51), 0)):
        for a in (awkward(shape, dtype), sample(shape, dtype)):
            for descending in (False, True):
                check_sorts(ka, ka.array(a), a, axis, descending)


def test_float16_with_few_values_sorts_on_the_host(configure):
    configure(small=1)
    repeated = np.random.default_rng(0).integers(-3, 3, (40, 3000)).astype(np.float16)
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for a in (repeated, every):
        assert_identical(ka.sort(ka.array(a)), np.sort(a, stable=True))


@pytest.mark.parametrize("distinct", [4, 5000])
def test_argsort_on_the_host_is_stable_with_many_ties_or_few(configure, distinct):
    configure(small=1)
    a = np.random.default_rng(0).integers(0, distinct, (3, 1000)).astype(np.float32)
    a[:, ::50] = np.nan
    assert_same(ka.argsort(ka.array(a)), np.argsort(a, stable=True))


@pytest.mark.parametrize("threads", [1, 3])
def test_keys_too_long_to_pack_whole_are_still_told_apart(configure, monkeypatch, threads):
    configure(small=1)
    monkeypatch.setattr(host_sorting, "thread_count", lambda: threads)
    monkeypatch.setattr(host_sorting, "_SHARE", 500)
    rng = np.random.default_rng(0)
    for shape in (3000,), (4, 750):
        steps = rng.integers(-40, 40, shape)
        close = 1.7e9 + steps * 2.0**-22
        cases = [close, -close, steps, steps.astype("u8"), steps << 20, (steps << 24).astype("i4")]
        for a in cases:
            # These widen the range of the keys to 64 bits.
            a[..., 5], a[..., 9] = specials(a.dtype)[[0, -1]]
        for a in (*cases, awkward(shape, "f4"), awkward(shape, "f8"), awkward(shape, "u8")):
            for descending in (False, True):
                check_sorts(ka, ka.array(a), a, -1, descending)


@pytest.mark.parametrize("threads", [1, 3])
def test_numpy_searches_for_keys_that_are_in_order(configure, monkeypatch, threads):
    configure(small=100)
    monkeypatch.setattr(host_sorting, "thread_count", lambda: threads)
    monkeypatch.setattr(host_sorting, "_SHARE", 500)
    table, keys = np.arange(0, 900, dtype="i4")[::3], np.linspace(-5, 905, 3000).reshape(2, -1)
    for sought, by_kernels in (keys, False), (keys[:, ::-1], False), (sample(3000) * 99, True):
        with ka.profile() as profile:
            found = ka.searchsorted(ka.array(table), ka.array(sought), "right")
            assert_same(found, np.searchsorted(table, sought, "right"))
        assert bool(profile.launches) == by_kernels


def test_long_rows_take_the_kernels_unless_they_are_in_order(configure, monkeypatch):
    configure(small=100)
    monkeypatch.setattr(host_sorting, "_vectors_pay", lambda: False)
    for a, by_kernels in ((sample(2**12, np.int32), True), (np.arange(2**12), False)):
        with ka.profile() as profile:
            assert_same(ka.argsort(ka.array(a)), np.argsort(a, stable=True))
        assert bool(profile.launches) == by_kernels


@pytest.mark.parametrize(
    "options", [{"kind": "quicksort"}, {"kind": "heap"}, {"stable": False}, {"kind": "mergesort"}]
)
def test_numpys_own_functions_and_arguments(path, options):
    a = sample((3, 1000))
    assert_same(np.sort(ka.array(a), **options), np.sort(a))
    order = np.argsort(ka.array(a), **options)
    assert type(order) is ka.Array
    assert_same(order, np.argsort(a))


def test_lists_and_arrays_without_axes(path):
    assert_same(ka.sort([3, 1, 2]), np.array([1, 2, 3]))
    for x in (ka.array(2.0), ka.array([2.0])[0], 2.0):
        assert_same(ka.argsort(x), np.array([0]))
        assert_same(ka.sort(x, None), np.array([2.0]))


@pytest.mark.parametrize(
    "options",
    [
        {"axis": 2},
        {"axis": -3},
        {"axis": (0,)},
        {"axis": 1.0},
        {"kind": "bubble"},
        {"kind": 3},
        {"kind": "stable", "stable": True},
        {"order": "x"},
    ],
    ids=str,
)
def test_bad_arguments_raise_numpys_errors(path, options):
    a = sample((3, 4))
    for ours, theirs in ((ka.sort, np.sort), (ka.argsort, np.argsort), (sort_in_place, a.sort)):
        with pytest.raises((TypeError, ValueError)) as expected:
            theirs(**options) if ours is sort_in_place else theirs(a, **options)
        with pytest.raises(expected.type):
            ours(ka.array(a), **options)


def test_what_cannot_be_sorted(path):
    x = ka.ones(3)
    for function in (ka.sort, sort_in_place):
        with pytest.raises(np.exceptions.AxisError):
            function(ka.array(1.0))
    with pytest.raises(TypeError, match="integer"):
        sort_in_place(x, None)
    with pytest.raises(ValueError, match="read-only"):
        sort_in_place(ka.broadcast_to(x, (2, 3)))


def test_structures_fall_back(device, configure):
    configure(fallback="allow")
    a = np.array([(1, 5), (0, 7), (2, 3)], [("p", "i4"), ("q", "i4")])
    x = ka.array(a)
    with ka.profile() as profile:
        assert_identical(ka.argsort(x, order="q"), np.argsort(a, order="q"))
        sort_in_place(x, order="q")
    assert len(profile.fallbacks) == 2
    assert_identical(x, np.sort(a, order="q"))


@pytest.mark.parametrize("dtype", ["i2", "f8", "c8"])
def test_very_short_rows_are_ranked(configure, dtype):
    configure(small=100)
    a = awkward((37, 7), dtype)
    with ka.profile() as profile:
        for descending in (False, True):
            check_sorts(ka, ka.array(a), a, 1, descending)
    assert "sort_merge_ranks" in {launch.name for launch in profile.launches}


@pytest.mark.parametrize("vectors_pay", [False, True])
def test_long_rows_take_the_kernels_where_numpys_vectors_do_not_pay(
    configure, monkeypatch, vectors_pay
):
    configure(small=100)
    monkeypatch.setattr(host_sorting, "_vectors_pay", lambda: vectors_pay)
    a = sample(2**17, np.int32)
    with ka.profile() as profile:
        assert_same(ka.sort(ka.array(a)), np.sort(a))
    assert bool(profile.launches) != vectors_pay


def test_a_sum_does_not_show_which_way_its_operand_was_sorted(configure, monkeypatch):
    configure(small=100)
    x, sums = ka.array(sample((2**17, 2), np.float32)), set()
    for vectors_pay in (False, True):
        monkeypatch.setattr(host_sorting, "_vectors_pay", lambda answer=vectors_pay: answer)
        sums.add(ka.sort(x, axis=0).sum().tobytes())
    assert len(sums) == 1
