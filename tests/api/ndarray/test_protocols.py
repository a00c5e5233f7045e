"""An array on `cpu` passes for NumPy's: its buffer, its array interface and its class."""

import ctypes
import hashlib
import io
from types import SimpleNamespace

import numpy as np
import pytest

import karray as ka
from tests.support import DTYPES, HAS_BUFFERS, assert_same, sample

PADDED = np.dtype([("x", "f8"), ("id", "i2")], align=True)
RECORDS = [np.dtype("i4,f8"), PADDED, np.dtype([(("title", "x"), "f4")]), PADDED[["id"]]]

has_buffers = pytest.mark.skipif(
    not HAS_BUFFERS,
    reason="before Python 3.12, only compiled code can offer a buffer",
)


@has_buffers
@pytest.mark.parametrize("small", [0, 100])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_buffer_is_numpys(dtype, small, configure):
    configure(small=small)
    data = sample((3, 4), dtype)
    x = ka.array(data).copy()
    for ours, theirs in (x, data), (x.T, data.T), (x[::-1, 1], data[::-1, 1]), (x[:0], data[:0]):
        a, b = memoryview(ours), memoryview(theirs)
        assert (a.format, a.shape, a.readonly) == (b.format, b.shape, b.readonly)
        assert a.tobytes() == bytes(ours) == bytearray(ours) == b.tobytes()
    assert hashlib.md5(x).digest() == hashlib.md5(data).digest()
    with pytest.raises(ValueError, match="contiguous"):
        hashlib.md5(x.T)


@has_buffers
def test_a_buffer_is_an_export():
    x = ka.zeros(4)
    before = x + 1
    with memoryview(x) as buffer:
        during = x + 2
        buffer[0] = 5
        x[1] = 6
        assert buffer.tolist() == [5, 6, 0, 0]
    after = x + 3
    assert ka.explain(after)
    io.BytesIO(bytes(32)).readinto(x)
    assert [each[0] for each in (before, during, after, x)] == [1, 2, 8, 0]
    with pytest.raises(TypeError, match=r"read-write|writable"):
        io.BytesIO().readinto(ka.broadcast_to(x, 4))


@pytest.mark.parametrize("dtype", [np.dtype(float), *RECORDS], ids=str)
def test_numpy_converts_with_no_raw_pointer(dtype):
    x = ka.ones(3, dtype)
    shown = np.asarray(x)
    assert shown.dtype == np.array(x).dtype == dtype and np.shares_memory(shown, x)
    assert bytes(x) == shown.tobytes()
    del shown
    # With no buffer, NumPy takes the raw pointer of a record that the interface can describe.
    assert bool(ka.explain(x.copy())) == (HAS_BUFFERS or dtype != RECORDS[0])


def test_off_the_cpu_bytes_are_right_and_there_is_no_buffer():
    x = ka.arange(300, 304, dtype="i2", device="cpu@nvidia")
    assert bytes(x) == np.arange(300, 304, dtype="i2").tobytes()
    assert int.from_bytes(x[:1], "little") == 300
    with pytest.raises((BufferError, TypeError), match=r"asnumpy|bytes-like"):
        memoryview(x)


def test_the_array_interface_does_not_depend_on_who_asks(device):
    x = ka.arange(6.0).reshape(2, 3)
    spelled = "".join(["__array_", "interface__"])
    assert eval("hasattr(x, name)", {"x": x + 0, "name": spelled}) == (device == "cpu")
    assert hasattr(x + 0, "__array_interface__") == (device == "cpu")


def test_memory_behind_the_array_interface_is_never_read_late():
    x = ka.arange(6.0).reshape(2, 3)
    interface = x[::-1, 1:].__array_interface__
    later = x + 1
    assert np.asarray(SimpleNamespace(__array_interface__=interface)).tolist() == [[4, 5], [1, 2]]
    ctypes.c_double.from_address(interface["data"][0]).value = 0
    assert (x[1, 1], later[1, 1]) == (0, 5)


def test_each_kind_of_array_is_an_instance_of_the_other(device):
    x = ka.ones(3)
    assert isinstance(x, np.ndarray) == isinstance(x[0, ...], np.ndarray) == (device == "cpu")
    assert type(x) is ka.ndarray and ka.explain(x)
    for theirs in np.ones(3), np.ma.ones(3), np.array(["text"]):
        assert isinstance(theirs, ka.ndarray) and issubclass(type(theirs), ka.ndarray)
    assert not any(isinstance(other, ka.ndarray) for other in (x[0], [1], ka.ndarray))


def test_a_deferred_scalar_does_not_pass_for_numpys_array(array_scalars):
    total = ka.ones(3).sum()
    assert not isinstance(total, np.ndarray) and not isinstance(np.ones(3), ka.Scalar)
    assert_same(np.asarray(total), 3.0)


def test_subclasses_are_numpys_however_they_are_made():
    class Options(ka.ndarray):
        def __init_subclass__(cls, tag=None):
            cls.tag = tag

    class Tagged(Options, tag=1):
        pass

    made = type("Made", (ka.ndarray,), {})
    assert (made.__name__, made.__module__, Tagged.tag) == ("Made", __name__, 1)
    assert type(ka.ones(2).view(made).view(ka.ndarray)) is np.ndarray
