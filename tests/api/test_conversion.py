"""Arrays to and from NumPy: what is copied, what is shared, and what is refused."""

import array

import numpy as np
import pytest

import karray as ka
from tests.support import assert_same, sample


def _read_only(x):
    x.flags.writeable = False
    return x


class _Subclass(np.ndarray):
    pass


SOURCES = {
    "plain": lambda: sample((3, 4)),
    "reversed": lambda: sample((3, 4))[::-1, ::-2].T,
    "0-d": lambda: np.array(1.5),
    "empty": lambda: np.empty((0, 3)),
    "read-only": lambda: _read_only(sample(4)),
    "broadcast": lambda: np.broadcast_to(sample(4), (3, 4)),
    "subclass": lambda: sample(4).view(_Subclass),
    "buffer": lambda: array.array("d", [1, 2, 3]),
}
UNADDRESSABLE = {
    "byte-swapped": lambda: sample(4).astype(">f8"),
    "unaligned": lambda: np.frombuffer(bytearray(b"." + sample(4).tobytes()), offset=1),
    "field": lambda: np.array([(1, 2.5), (3, 4.5)], "i1,f8")["f1"],
}
on_cpu = pytest.mark.parametrize("regime", ["small", "kernels"], indirect=True)


@pytest.mark.parametrize("name", SOURCES | UNADDRESSABLE)
def test_asarray_copies(name, regime):
    source = (SOURCES | UNADDRESSABLE)[name]()
    shown = np.asarray(source)
    expected = shown.astype(float)
    x = ka.asarray(source)
    doubled = x * 2
    if shown.flags.writeable:
        shown[...] = 0
    x += 1
    assert type(x) is ka.ndarray
    assert_same(x, expected + 1)
    assert_same(doubled, expected * 2)


@on_cpu
@pytest.mark.parametrize("name", SOURCES)
def test_copy_false_shares_memory_both_ways(name, regime):
    source = SOURCES[name]()
    shown, x = np.asarray(source), ka.asarray(source, copy=False)
    if not shown.flags.writeable:
        with pytest.raises(ValueError, match="read-only"):
            x += 1
        assert not np.asarray(x).flags.writeable
        return
    doubled, expected = x * 2, shown * 2
    shown[...] = 3
    x += 1
    assert_same(shown, np.full(shown.shape, 4.0))
    assert_same(doubled, expected)


@pytest.mark.parametrize("name", UNADDRESSABLE)
def test_copy_false_refuses_memory_that_kernels_cannot_walk(name, regime):
    with pytest.raises(ValueError, match="copy=False"):
        ka.asarray(UNADDRESSABLE[name](), copy=False)


@on_cpu
def test_numpy_shares_the_memory_of_a_cpu_array(regime):
    x = ka.arange(6.0)
    before = x + 1
    shown = np.asarray(x[::-2], copy=False)
    during = x + 1
    shown[0] = 50
    x[1] = 10
    assert shown.tolist() == [50, 3, 10]
    assert x.tolist() == [0, 10, 2, 3, 4, 50]
    assert before.tolist() == during.tolist() == [1, 2, 3, 4, 5, 6]


def test_a_copy_for_numpy_is_independent(regime):
    x = ka.arange(4.0)
    for copy in np.array(x), np.asarray(x, "f4"), np.asarray(x, copy=True), np.asarray(x[1]):
        copy[...] = 9
    assert x.tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, "f4", copy=False)


def test_numpy_takes_karray_values_where_it_takes_its_own(agree):
    agree(
        """
        nv[0] = v[1]; nv[1:] = v[:3]; na[k[0]] = o; na[0, k] = 1; nk[:] = k[::-1]
        np.array([v, v]).tolist(), np.array([v[0], k[1]]).tolist(), np.float32(v[0]), nv[k].tolist()
    """,
        computes=False,
    )
