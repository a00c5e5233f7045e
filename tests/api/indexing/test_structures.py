"""Arrays of structured dtypes."""

import pickle

import numpy as np
import pytest

import karray as ka
from karray.lang.values import records
from tests.support import assert_same, sample

_FIELDS = [
    ("flag", "?"),
    ("v", "f8"),
    ("m", "f4", (2, 2)),
    ("inner", [("h", "f2"), ("z", "c8"), ("n", "i1")]),
    ("k", "i2"),
]
PACKED, ALIGNED = np.dtype(_FIELDS), np.dtype(_FIELDS, align=True)
# Its size is a multiple of 8, so its float64 lies across two words.
STRADDLING = np.dtype([("a", "i1"), ("v", "f8"), ("b", "i4"), ("c", "i2"), ("d", "u1")])


def structures(shape, dtype):
    def fill(part):
        for name in part.dtype.names or ():
            fill(part[name])
        if not part.dtype.names:
            part[...] = sample(part.shape, part.dtype)

    fill(x := np.zeros(shape, dtype))
    return x


def assert_holds(x, expected):
    assert type(x) is ka.Array
    assert_same(x, expected)


def test_copies_views_and_assignment(device):
    dtype = PACKED

    def program(xp, x):
        before, y = x.copy(), xp.zeros((6, 5), dtype)
        x[1:] = x[:-1]
        y[:, 1:3] = x.T[:, :2]
        y[0], y[5, 4] = source[2, 2], source[1, 1].item()
        y[3, 0] = x[0, 0]
        return before, x, y, x.T.reshape(-1), xp.zeros_like(x), xp.ones(3, dtype)

    source = structures((5, 6), dtype)
    x = ka.array(source)
    assert (x.device, x.dtype, x.strides) == (device, dtype, source.strides)
    for ours, theirs in zip(program(ka, x), program(np, source.copy()), strict=True):
        assert_holds(ours, theirs)
    assert_holds(pickle.loads(pickle.dumps(x)).to_device("cpu"), np.asarray(x))


def test_an_aligned_field_is_a_view(device):
    a = structures((5, 6), ALIGNED)
    x = ka.array(a)
    doubled = x["v"] * 2
    expected = a["v"] * 2
    for each in (x, a):
        each["v"] += 1
        each["m"][..., 0, 1] = 7
    assert_same(doubled, expected)
    assert_holds(x, a)
    assert x["m"].strides == a["m"].strides


def test_an_unaligned_field_can_be_read_and_assigned(device):
    a = structures(9, PACKED)
    x = ka.array(a)
    assert_same(x["inner"]["z"], a["inner"]["z"])
    for each in (x, a):
        each["m"] = each["m"] + 1
        each[["k", "v"]] = (3, 4.5)
    assert_holds(x, a)
    with pytest.raises(ValueError, match="no field of name w"):
        x["w"]


@pytest.mark.parametrize("small", [0, 1000])
def test_an_element_is_a_mutable_view(device, configure, small):
    configure(small=small)
    x = ka.zeros(4, ALIGNED)
    element = x[2]
    assert (type(element), element.shape) == (np.void if device == "cpu" else ka.Array, ())
    element["v"] = 5
    x[2]["k"] = 3
    assert (x["v"].tolist(), element["k"]) == ([0, 0, 5, 0], 3)


def test_arithmetic_is_numpys(device, configure):
    configure(fallback="allow")
    a = structures(9, ALIGNED)
    x = ka.array(a)
    for call in (lambda: x + x, lambda: x * 2, x.sum, x.max, lambda: x.astype(float)):
        with pytest.raises(TypeError):
            call()
    with ka.profile() as profile:
        assert_same(x == x[::-1], a == a[::-1])
        assert_holds(x[[3, 1]], a[[3, 1]])
        assert_holds(x.astype(PACKED), a.astype(PACKED))
    assert len(profile.fallbacks) == 2


def test_structures_of_other_things_stay_numpys(configure):
    configure(fallback="allow")
    for fields in ([("name", "U3")], [("v", ">f8", (2,))], [("o", object)]):
        assert type(ka.array(np.zeros(3, fields))) is np.ndarray


def test_memory_that_is_not_aligned_stays_numpys_and_kernels_get_a_copy():
    a = np.zeros(81, np.uint8)[1:].view([("a", "f8"), ("b", "f8")])
    assert ka.asarray(a) is a
    assert_holds(ka.scan(lambda a, b: b, a), a)


@pytest.mark.parametrize("dtype", [PACKED, STRADDLING], ids=["packed", "straddling"])
def test_kernels_load_and_store_every_field(device, dtype):
    a = structures((2, 40), dtype)
    assert_holds(ka.reduce(lambda a, b: tuple(b), ka.array(a), 0), a[1])


def test_subarrays_compute_as_arrays_do():
    def op(a, b):
        m, n = a["m"], b["m"]
        mixed = np.maximum(m, n[0]) - 2 / abs(n) + np.float32(3) * m[:, 1] * a["m"][1, 0]
        masked = -np.sqrt(mixed**2) * (m < n)
        return b["flag"], sum(m[0]), masked, a["inner"], len(m) * 10 + m.shape[1]

    a = structures(2, ALIGNED)
    assert_holds(ka.reduce(op, a), np.array(op(*a), ALIGNED))
    assert records.from_numpy(a[0])["inner"]["z"] == a[0]["inner"]["z"]
