"""The array and scalar classes."""

import copy

import numpy as np
import pytest

import karray as ka


def test_attributes(agree):
    agree("""
        [(x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes) for x in (t, u, o, e, a[0, 0])]
        t.strides, t.T.strides, o.strides, a[0, 0].strides, len(t), len(e)
        t.T, t.mT, o.T, a[0, 0].T, z.real, z.imag, a.real
        a.imag, F.imag, z[1, 1].real, z[1, 1].imag
        z.real = v; z.imag = 2
        a.real = 1
        z.conj(), a.conjugate(), a[0, 0].imag
    """)


def test_conversion_to_python(agree, array_scalars):
    agree("""
        bool(o), int(o), float(o), complex(o), bool(a[:1, :1]), bool(i[2, 2]), complex(z[0, 0])
        a.tolist(), o.tolist(), e.tolist(), m.tolist()
        a[0, 0].tolist(), a.tobytes(), a.tobytes("F")
        a.item(5), a.item(1, 2), o.item(), u[2].item(), i[:1, :1].item()
        operator.index(k[0]), operator.index(k[0, ...])
        [5, 6, 7][k[0]], list(range(k[0])), hex(u[2])
        [str(x) for x in (a, u, o, e, m, a[0, 0], f[0], m[0, 0])]
        f"{a[0, 0]:.2f} {o:5.1f} {k[0]:03d} {v}"
        [repr(x) for x in (a[0, 0], f[0], m[0, 0], k[0])], "%d %g" % (k[0], v[0])
        round(v[0]), round(v[0], 2), round(k[0], -1)
        math.floor(v[1]), math.trunc(v[1]), math.exp(v[0])
        v[0].is_integer(), hash(v[0]), hash(k[0]), {2: "found"}[k[0]], len({k[0], k[3]})
    """)


def test_iteration(agree):
    agree("""
        list(a), list(v), list(e), list(reversed(k)), [*t[0]]
        9 in i, 7 in i, v[1] in v, 300 in u
        sorted(k), max(v), sum(k)
    """)


def test_an_iterator_can_be_measured_and_copied(agree):
    agree("""
        [(next(it), it.__length_hint__(), list(copy.copy(it)), list(it)) for it in [iter(k)]]
        [(list(it), it.__length_hint__(), list(copy.copy(it))) for it in [iter(a + 1)]]
        [(next(it), it.__length_hint__(), list(copy.copy(it)), list(it)) for it in [reversed(k)]]
    """)


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
@pytest.mark.parametrize("change", ["x.shape = 3, 4", "x.resize(5, refcheck=False)", "x += 100"])
@pytest.mark.parametrize("order", [iter, reversed])
def test_iteration_sees_what_the_loop_does_to_the_array(device, change, order):
    def items(xp):
        names, seen = {"x": xp.arange(12.0)}, []
        for item in order(names["x"]):
            seen.append(item.tolist())
            if len(seen) == 2:
                exec(change, names)
        return seen

    assert items(ka) == items(np)


def test_copies_and_pickles(agree):
    agree("""
        copy.copy(F), copy.deepcopy([a.T]), copy.copy(v[0]), copy.deepcopy(v[0]), copy.copy(o)
        a.copy(), F.copy(), a.copy("F"), F.copy("A"), t.transpose(1, 2, 0).copy("K"), F.copy(None)
        pickle.loads(pickle.dumps([u, o, e, v[0], m[0, 0], F.copy("F")]))
        xp.broadcast_to(v, (3, 4)).copy(), xp.broadcast_to(v, (3, 4)).copy("K")
        pickle.loads(pickle.dumps([xp.add, xp.sum, xp.zeros])) == [xp.add, xp.sum, xp.zeros]
    """)


def test_astype(agree):
    agree("""
        a.astype("f4"), F.astype(int), a.astype(complex, "F")
        F.astype("f4", order="C"), k.astype(bool)
        a.astype(float), a.astype(float, copy=False), F.astype(float, "C", copy=False)
        a[:, ::2].astype(float, "A", copy=False), v[0].astype("f4"), o.astype("f4"), e.astype(int)
        z.astype(float)
        xp.astype(a, "f4"), xp.astype(a, a.dtype, copy=False), k.astype(float, casting="safe")
        xp.result_type(f, 1.0), xp.result_type(u, k[0], "f2")
        xp.can_cast(u, "i2"), np.can_cast(a, "f4")
    """)


def test_a_scalar_owns_its_value(agree, array_scalars):
    agree("""
        v[0], v[1] = v[1], v[0]
        a[0], a[1] = a[1], a[0]
        s = v[0]; v[0] = 9; s
        s = a.max(); a[...] = 0; s
        s = r = v[0]; s += 1; s, r
        s = r = o; s += 1; s, r
        v[0] += 1; a[1, 2] *= v[0]
        s = v[0]; s[...][...] = 1; s.reshape(1)[0] = 2; s[None][0] = 3; xp.asarray(s)[()] = 4; s
        s = v[0]; s.ravel()[0] = 1; xp.expand_dims(s, 0)[0] = 2; s.fill(3); np.asarray(s)[()] = 4; s
        s = z[0, 0]; r = s.real; r += 1; s
        s = v[0]; s[()], s[...], s[None], s.reshape(())
        s = v[0]; s.squeeze(), s.transpose(), s.copy(), s.flatten()
        [0] * k[0], k[0] * (1, 2), "ab" * k[0], v[0] + [1, 2]
    """)


def test_repr_names_any_device_but_the_cpu():
    assert repr(ka.arange(2, dtype="i1")) == "array([0, 1], dtype=int8)"
    assert repr(ka.arange(2, device="cpu@nvidia")) == "array([0, 1], device='cpu@nvidia')"


def test_a_nan_scalar_keeps_its_hash(regime, array_scalars):
    nan = ka.array([np.nan])[0]
    others = [(hash(nan), float(nan), np.float64(n)) for n in range(4)]
    assert {found for found, *_ in others} == {hash(nan)}


def test_a_scalar_takes_the_standards_assignments_and_changes_nothing_else(regime, array_scalars):
    x = ka.arange(3.0)
    element, total = x[1], x.sum()
    twice, kept = total * 2, copy.copy(total)
    element[...] = 7
    total[total > 0] = 5
    total[total < 0] = 6
    assert [float(each) for each in (element, x[1], total, twice, kept)] == [7, 1, 5, 6, 3]
