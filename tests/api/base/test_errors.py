"""Bad calls raise what NumPy raises, at the call, name the cause and change no array.

The exception's type is taken from NumPy. A line's comment is a part of the message.
"""


def test_shapes(refuse):
    refuse("""
        a + a.T  # (3,4) (4,3)
        a < nv[:3]  # (3,4) (3,)
        a == v[:3]  # broadcast
        v += a  # (3,4)
        a += v[:3]  # broadcast
        o += v  # output operand
        nv += a  # output operand
        xp.add(a, b, out=v)  # output operand
        xp.where(m, a, v[:3])  # broadcast
        xp.clip(a, 0, v[:3], out=a)  # broadcast
        a + [[1, 2], [3]]  # inhomogeneous
        a[0] = v[:3]  # from shape (3,) into shape (4,)
        v[:] = a  # from shape (3,4) into shape (4,)
        v[:] = [1, 2]  # broadcast
        v[:] = [[1, 2, 3, 4]]  # sequence
        v[0] = [1]  # sequence
        m[0, 0, ...] = [1, 2]  # sequence
        v[0] = v[:2]  # sequence
        v[0] = v[:1]  # sequence
        e[:] = v[:3]  # broadcast
        v.fill([1, 2, 3, 4])  # sequence
        a.reshape(5)  # size 12
        a.reshape(-1, -1)  # one unknown
        a.reshape(2.0, 6)  # integer
        a.reshape()  # shape
        e.reshape(0, -1)  # size 0
        a.T[::2].reshape(-1, copy=False)  # copy
        xp.broadcast_to(a, (4,))  # dimensions
        xp.broadcast_to(v, (3, 5))  # broadcast
        xp.broadcast_to(v, (-1, 4))  # negative
        xp.broadcast_arrays(a, v[:3])  # broadcast
        v.mT  # 2
        xp.zeros(2, size=3)  # zeros()
        xp.zeros(-1)  # negative
        xp.ones((2, 1.5))  # integer
        xp.zeros(None)  # shape
        xp.zeros((2**40, 2**40))  # too big
        xp.zeros(2**55)  # allocate
        xp.ones((1,) * 65)  # 64
        xp.full(3, v)  # broadcast
        xp.eye(-1)  # negative
        xp.eye(2, k=0.5)  # integer
        xp.arange(0, 5, 0)  # division
        xp.arange(np.nan)  # length
        xp.arange(np.inf)  # size
        xp.arange(2**55)  # allocate
        xp.arange()  # stop
        xp.linspace(0, 1, -1)  # non-negative
        xp.linspace(0, 1, 2.5)  # integer
        xp.asarray([[1], [2, 3]])  # inhomogeneous
        a.max(0, out=v[:3])  # shape
        a.cumsum(0, out=v)  # shape
        e.max()  # zero-size
        e.argmin(0)  # empty
        bool(a)  # ambiguous
        bool(e)  # ambiguous
        float(v)  # scalar
        float(v[:1])  # scalar
        a.item()  # size 1
        len(o)  # unsized
        len(v[0])  # len()
        iter(o)  # 0-d
    """)


def test_axes(refuse):
    refuse("""
        a.sum(2)  # axis 2 is out of bounds
        xp.mean(a, -3)  # axis -3 is out of bounds
        a.var((0, 2))  # out of bounds
        a.max((0, -2))  # duplicate
        a.sum([0])  # integer
        a.sum(1.0)  # integer
        a.sum(True)  # integer
        a.sum((True,))  # integer
        a.sum(v[0])  # integer
        e.sum(2)  # out of bounds
        o.sum(1)  # out of bounds
        o.sum((0,))  # out of bounds
        o.mean(0)  # out of bounds
        o.argmax(1)  # out of bounds
        a.argmax((0, 1))  # integer
        a.argmax(True)  # integer
        xp.count_nonzero(a, 2)  # out of bounds
        a.cumsum(2)  # out of bounds
        a.cumsum((0,))  # tuple
        xp.cumulative_sum(a)  # axis
        xp.cumulative_sum(a, axis=(0, 1))  # axes
        np.add.accumulate(a, None)  # multiple axes
        np.add.reduce(a, 2)  # out of bounds
        a.transpose(0)  # axes
        a.transpose(0, 0)  # repeated
        a.transpose(0, 2)  # out of bounds
        a.swapaxes(0, 2)  # out of bounds
        xp.moveaxis(a, (0, 1), 0)  # same number
        a.squeeze(0)  # size
        xp.expand_dims(a, 3)  # out of bounds
        xp.flip(a, 2)  # out of bounds
        xp.flip(o, 0)  # out of bounds
    """)


def test_dtypes_and_values(refuse):
    refuse("""
        a & b  # bitwise_and
        -m  # boolean
        m - m  # boolean
        z // 2  # floor_divide
        i += 1.5  # float64
        i /= 2  # cast
        a *= 1j  # complex128
        m += 1  # cast
        u += k  # cast
        ni += a  # cast
        u + 256  # 256 out of bounds
        u += -1  # -1 out of bounds
        u[1] * 300  # 300
        i + 2**63  # too large
        a + 10**400  # too large
        m == 2**70  # too large
        xp.add(2**70, 1)  # too large
        xp.maximum(u, -1)  # -1
        xp.clip(u, 300, 400)  # 300
        k ** -1  # negative
        i **= i  # negative
        2 ** i  # negative
        xp.add(a, b, out=i)  # cast
        xp.add(a, b, dtype=int)  # cast
        xp.add(f, v, casting="no")  # cast
        xp.add(k, 1.5, casting="equiv")  # cast
        xp.add(a, b, casting="bad")  # casting
        xp.add(a, b, dtype="bad")  # bad
        xp.sqrt(a, dtype=int)  # loop
        xp.add(a, b, out=v[0])  # array
        xp.add(a)  # 2
        a.max(out=v[0])  # array
        a.sum(dtype="bad")  # bad
        a.astype(int, casting="safe")  # safe
        a.astype("bad")  # bad
        a.round(1.5)  # integer
        xp.zeros(2, "bad")  # bad
        xp.asarray(300, "u1")  # 300
        xp.full(2, 300, "u1")  # 300
        xp.arange(300, 310, dtype="u1")  # 300
        xp.arange(np.int8(-6), 7, dtype="u1")  # -6
        u[0] = 300  # 300
        u[:] = [1, 2, 3, -4]  # -4
        k[0] = i[0, 0] * 2**40  # out of bounds
        k[:] = np.nan  # NaN
        k[0] = v[0] * np.nan  # NaN
        k[0] = None  # NoneType
        v[:] = 1j  # complex
        v[0] = "text"  # text
        a.imag = 1  # imaginary
        operator.index(v[0])  # integer
        operator.index(k)  # integer
        hash(a)  # unhashable
        [1] * v[0]  # int
    """)


def test_indices(refuse):
    refuse("""
        a[3]  # index 3 is out of bounds for axis 0
        a[0, -5]  # index -5 is out of bounds for axis 1
        a[0, 4] = 1  # out of bounds
        a[u[1]]  # out of bounds
        e[0]  # out of bounds
        v[2**70]  # ind
        a[0, 0, 0]  # too many
        o[0]  # too many
        o[:] = 1  # too many
        v[0][0]  # ind
        a[..., ...]  # ellipsis
        a[1.0]  # integers
        a["name"]  # integers
        a[0, 1.5] = 1  # integers
        a[::0]  # zero
        a[1.5:]  # slice indices
        a.item(12)  # out of bounds
        v[0][()] = 1  # item assignment
        del v[0]  # delete
    """)


def test_read_only_arrays(refuse):
    refuse("""
        xp.broadcast_to(v, (3, 4))[0] = 1  # read-only
        r = xp.broadcast_to(v, (3, 4)); r += 1  # read-only
        xp.broadcast_to(v, (3, 4)).T[0].fill(1)  # read-only
        xp.add(a, b, out=xp.broadcast_to(v, (3, 4)))  # read-only
        a.max(0, out=xp.broadcast_to(v, 4))  # read-only
        xp.add(a, b, out=np.broadcast_to(nv, (3, 4)))  # read-only
        a.imag[0] = 1  # read-only
    """)


def test_devices_orders_and_copies(refuse):
    refuse("""
        xp.zeros(2, device="gpu")  # gpu
        xp.asarray(a, device="cpu:x")  # cpu:x
        xp.arange(3, device="")  # device
        xp.ones_like(a, device="tpu")  # tpu
        xp.linspace(0, 1, device=0)  # device
        a.to_device("gpu")  # gpu
        a.to_device("cpu", stream=1)  # stream
        a.copy("X")  # order
        a.copy(1)  # order
        a.ravel("X")  # order
        a.reshape(12, order="K")  # order
        xp.zeros((2, 2), order="K")  # order
        xp.asarray(a, order="X")  # order
        xp.asarray([1], copy=False)  # copy
        xp.asarray(a, "f4", copy=False)  # copy
        xp.asarray(na, "f4", copy=False)  # copy
        xp.asarray(v[0], copy=False)  # copy
        xp.var(a, ddof=1, correction=1)  # ddof
        xp.clip(a, a_min=0, a_max=1, min=0)  # min
        a.__array_namespace__(api_version="1999.12")  # 1999.12
    """)


def test_calls_that_reach_numpy(refuse):
    refuse(
        """
        v[[0, 4]]  # out of bounds
        v[k + 2] = 0  # out of bounds
        v[m]  # too many
        v[f]  # integer
        a[v[0]]  # integer
        a + "text"  # add
        a < None  # not supported
        xp.add(a, b, bad=1)  # bad
        xp.add(a, b, out=[0])  # array
        xp.where(m, a)  # both
        a @ b  # mismatch
        np.concatenate([a, v])  # dimensions
        np.add.accumulate(o)  # scalar
        np.copyto(k, v)  # cast
        np.copyto(xp.broadcast_to(v, (3, 4)), 1)  # read-only
    """,
        falls_back=True,
    )
