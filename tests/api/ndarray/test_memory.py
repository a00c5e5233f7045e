"""The attributes and methods of arrays that describe their memory, and `flat`."""

import ctypes
import numbers
import weakref
from collections.abc import Iterable

import numpy as np
import pytest

import karray as ka


def test_flags_and_base(agree):
    agree(
        """
        [(x.flags.c_contiguous, x.flags["F"], x.flags.writeable) for x in (a + 1, F * 2, a[:, 1])]
        r = a + 1; r.flags.owndata, r.base, r[1:].base is r, r.T[0].base is r, r[1].flags["OWNDATA"]
        r = F + 1; xp.isfortran(r), r.flags == r.copy("K").flags, repr(r.flags), repr(r.T.flags)
        r = a + 1; w = r[0]; r.flags.writeable = False; w[0] = 5; r, r[1], w
        r = a + 1; r.setflags(write=False); r.setflags(write=True); r += 1; r
        r = a * 2; w = r[1]; r.shape = 2, -1; w += 1; r[0, 0] = 3; r, w
        r = v[1]; r.resize(3, refcheck=False); r
        r = a * 2; r.resize(4, 3); s = v * 2; s.resize((2, 3), refcheck=False); r, s
        q = F + 1; q.resize(5, refcheck=False); q
        r = a + 1; d = r.diagonal(); d.base is r, d.flags.owndata, d.flags.writeable, d
        """
    )


def test_a_read_only_array_is_resized_if_numpy_allows_it(regime):
    def outcome(xp):
        x = xp.arange(4.0) + 1
        x.setflags(write=False)
        try:
            x.resize(5, refcheck=False)
        except ValueError as error:
            return str(error), x.tolist()
        # NumPy does not zero what it adds to a read-only array.
        return x.flags.writeable, x.size, x[:4].tolist()

    assert outcome(ka) == outcome(np)


def test_views_keep_their_memory_when_their_base_is_resized(regime):
    x = ka.array([0.0, 1.0, 2.0, 3.0])
    read, unread = x[1:], x[2:]
    doubled = ka.broadcast_to(read, (20000, 3)) * 2
    x.resize(6, refcheck=False)
    unread[0] = -1
    spread = ka.broadcast_to(unread, (20000, 2)) + 1
    read[2] = -2
    assert (doubled[0].tolist(), spread[0].tolist()) == ([2, 4, 6], [0, 4])
    assert (x.tolist(), read.tolist()) == ([0, 1, 2, 3, 0, 0], [1, -1, -2])


def test_views_as_other_dtypes(agree):
    agree(
        """
        r = a + 1; r.view(), r.view("i8"), r.view("u1"), r.view(complex), r[1:, 2:].view("f4")
        r = a + 1; s = r * 2; r.view("u8")[1] ^= 1 << 63; r, s
        r = z * 2; r.view(float)[:, ::2], r.T.view(type=xp.ndarray), (v * 2)[1].view("i8")
        r = k + 1; r.dtype = "u2"; r
        """
    )


def test_flat(agree):
    agree(
        """
        a.flat[5], F.flat[5], F.flat[-1], F.flat[::5], a.T.flat[k], F.flat[m.ravel()], len(a.flat)
        a.flat[::5] = 0; F.flat[::5] = [1, 2]; b.T.flat[k] = v; t.flat[3] = 7
        F.flat[()], F.flat[[3, -1]], F.flat[k.flat], F.flat[(nk,)], a.flat[[]], F.flat[nm.ravel()]
        F.flat = v[:3]; a.flat = 2; b.flat[:2] = t
        r = F.flat; next(r), next(r), r.index, r.coords, list(r)[:2], r.copy(), F.flat > 0
        """
    )


def test_bad_uses_are_refused(refuse):
    refuse(
        """
        a.T.shape = 12  # in-place
        a.shape = 5  # reshape
        v[1].shape = 1  # not writable
        v[1].dtype = "i8"  # not writable
        a.T.view("f4")  # contiguous
        (a + 1)[1:].resize(20)  # own
        r = xp.broadcast_to(v, (2, 4)); r.flags.writeable = False; r[0] = 1  # read-only
        r = a[:]; r.setflags(write=False); r.flat[0] = 1  # read-only
        F.flat[12]  # bounds
        a.flat[0, 0]  # too many indices
        a.flat[m[0]]  # did not match
        a.flat[0] = [1, 2]  # single item
        """
    )


def test_methods_that_numpy_computes(agree):
    agree(
        """
        k.byteswap(), z.getfield(float, 8) + 0, pickle.loads(v.dumps()).tolist()
        r = k + 1; k.byteswap(True); z.setfield(3, float, 8); r
        """,
        falls_back=True,
    )


def test_the_constructor_and_subclasses(device):
    x = ka.ndarray((2, 3), np.int32, order="F")
    assert (x.device, x.strides, ka.ndarray[int].__origin__) == (device, (4, 8), ka.Array)
    assert ka.ndarray(2, np.uint8, b"abcde", 1, (2,)).tolist() == [98, 100]

    class Tagged(ka.ndarray):
        def __new__(cls, values, tag):
            made = ka.array(values).view(cls)
            made.tag = tag
            return made

        def __array_finalize__(self, source):
            self.tag = getattr(source, "tag", None)

    doubled = ka.asanyarray(Tagged([1, 2], "metres")) * 2
    assert (type(doubled), doubled.tag, doubled.tolist()) == (Tagged, "metres", [2, 4])


def test_memory_that_is_handed_out_is_never_read_late():
    x = ka.arange(4.0) + 0
    address = x.ctypes.data
    before = x * 2
    ctypes.c_double.from_address(address).value = 7
    x[1:].data[0] = 8
    assert (before.tolist(), x.tolist()) == ([0, 2, 4, 6], [7, 8, 2, 3])
    with pytest.raises(BufferError, match="cpu@nvidia"):
        x.to_device("cpu@nvidia").ctypes  # noqa: B018


def test_deferred_scalars_are_numbers(device, array_scalars):
    x = ka.array([2.5, -0.5])
    assert isinstance(x[0], numbers.Number) and np.isscalar(x[0]) and not ka.isscalar(x[0, ...])
    assert not (hasattr(x[0], "__len__") or isinstance(x[0], Iterable))
    assert (ka.common_type(x), ka.isrealobj(x), ka.amax(x)) == (np.float64, True, 2.5)
    assert x.sum().as_integer_ratio() == (2, 1) and x.astype(int)[0].bit_count() == 1
    assert (ka.iterable(x), ka.iterable(x[0]), ka.iscomplexobj(x * 1j)) == (True, False, True)
    assert (ka.min_scalar_type(x[0]), ka.min_scalar_type(x)) == (np.float16, np.float64)


@pytest.mark.parametrize("held", ["x[:2]", "x", "x.flat", "ka.asnumpy(x)", "weakref.ref(x)"])
@pytest.mark.parametrize("small", [0, 100])
def test_resize_refuses_while_anything_else_refers_to_the_array(held, small, configure):
    configure(small=small)
    x = ka.arange(4.0)
    holder = eval(held, {"x": x, "ka": ka, "weakref": weakref})
    with pytest.raises(ValueError, match="referenced"):
        x.resize(6)
    x.resize(2, 2)
    del holder
    later = x + 1
    x.resize(6)
    assert (x.tolist(), later.tolist()) == ([0, 1, 2, 3, 0, 0], [[1, 2], [3, 4]])


def test_a_flat_iterator_comes_only_from_an_array(configure):
    configure(small=100)
    with pytest.raises(TypeError, match="cannot create"):
        ka.flatiter()
    records = ka.zeros(3, [("a", "i4"), ("b", "f4")])
    records.flat[1]["b"] = 77
    assert records["b"].tolist() == [0, 77, 0]


@pytest.mark.parametrize("given", [(), (None,)])
def test_flags_cannot_be_made_without_an_array(given):
    x = ka.ones((2, 3)).T
    assert type(x.flags)(x) == x.flags
    with pytest.raises(TypeError):
        type(x.flags)(*given)


@pytest.mark.parametrize("start", [iter, reversed])
@pytest.mark.parametrize("position", [-2, -1, 1, 9])
def test_an_iterators_position_is_clamped_as_in_python(start, position):
    ours, theirs = start(ka.arange(4)), start(np.arange(4))
    ours.__setstate__(position)
    theirs.__setstate__(position)
    assert list(ours) == list(theirs)
