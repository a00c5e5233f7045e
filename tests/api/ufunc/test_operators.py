"""Operators, promotion and the arguments of elementwise functions."""

import numpy as np
import pytest

import karray as ka


def test_operators(agree):
    agree("""
        a + b, a - v, a * o, a / b[:, :1], -a, +a, abs(a), a < b, a >= v, a == a, a != b, e + v
        i // 2, i % 3, i ** k, i & k, i | 1, i ^ k, i << k, i >> 1, ~i, ~m, m + m, m * m, m & m
        2 - a, 2 / a, 7 // k, 7 % k, 2 ** k, 1 << k
        64 >> k, 6 & k, 2 < a, divmod(i, 3), divmod(7, k)
        o + o, o * 2, -o, v[0] + v[1], v[0] + o, 1j + v[0], 2 - v[0], v[0] < 1, abs(v[0]), ~m[0, 0]
        a ** 2, a ** -1, abs(a) ** 0.5, a ** 1, i ** 2, m ** 2, i ** 2.0
        a + [1, 2, 3, 4], (1, 2, 3, 4) - a, k * range(4)
    """)


def test_numpy_operands_on_either_side(agree):
    agree("""
        a - nb, nb - a, nv < a, a * no, no * a, nk ** k, nF + a, nv[::-1] + v
        np.float64(2) - f, f - np.float64(2), np.int8(2) * u, np.True_ + m, np.float32(2) < v[0]
        v + nv.astype(">f8"), nv.astype(">f8") + v
        v + np.frombuffer(b"." + nv.tobytes(), offset=1)
        r = a + nb; s = a + nv; nb[...] = 0; nv[...] = 0; r, s
        na += b; na
        a += nb; a *= nv; a -= np.float32(1)
    """)


def test_in_place_operators(agree):
    agree("""
        a += b; a -= v; a *= 2; a /= o; a **= 2; a
        i //= 2; i %= 5; i <<= k; i >>= 1; i |= 8; i &= 13; i ^= k; i **= 2; i
        f += v; u += 100; m |= a > 0; z *= 2; o += 1; e += 1; k += i[0]
        a[1:] += a[:-1]; v += v[::-1]; b -= b[0]
        r = a * 2; a += 1; r
        r = a.T; r += 1; r
    """)


def test_python_numbers_are_weak(agree):
    agree("""
        f + 1, f * 0.1, f + 1j, h * 3.3, u + 1, u * 1.5
        u + True, m + 1, m + 1.5, m + True, k + 2**31 // 2
        u[1] + 1, f[0] * 0.1, f + v[0], u + k[0], f + o, u / 300, u / -1, f + 2**70, f * 1e300
        u == 300, u != -1, u < 300, u >= -1, -1 < u, 300 <= u
        u[0] > -1, i < 2**70, i > -(2**70), u == 255
        xp.less(u, 256), xp.less(-1, u), xp.less(u, 300, out=m)
        xp.less(u, 300, dtype=bool), f < 2**70
        i.astype("u8") > -1, i.astype("u8") > i, i.astype("u8") + i, m == 2, xp.logical_and(u, 256)
        xp.add(1, 2), xp.add(1, 2.5), xp.negative(2**63)
        xp.sqrt(4), xp.less(1, 2**70), xp.add(True, True)
        xp.add(1, 2, out=u, casting="unsafe"), xp.add(1, 2, dtype="u1"), xp.add(2**70, 1.0)
    """)


@pytest.mark.parametrize("regime", ["small"], indirect=True)
def test_a_small_power_in_place_warns_and_fails_as_in_numpy(regime):
    x = ka.array([1e30, 2.0])
    with pytest.warns(RuntimeWarning, match="overflow") as caught:
        x **= [30, -2]
    assert len(caught) == 1 and x.tolist() == [np.inf, 0.25]
    x = ka.array([3, 2], "u1")
    with pytest.raises(TypeError, match="Cannot cast"):
        x **= [30, -2]


def test_out_dtype_and_casting(agree):
    agree("""
        xp.add(a, v, out=b), xp.negative(v, a), xp.add(o, 1, out=(o,)), xp.add(v, v, out=None)
        xp.add(1, 2, out=a), xp.less(a, 0, out=b), xp.add(v, v, out=f), xp.add(a, b, out=na)
        xp.add(a, b, out=i, casting="unsafe"), xp.add(u, u, out=k), xp.add(a[::-1], 1, out=a)
        xp.add(z, 1, out=a, casting="unsafe"), xp.add(v, 1j, dtype=float, casting="unsafe")
        xp.add(u, u, dtype="i4"), xp.add(v, v, dtype="f4"), xp.divide(k, 2, dtype="f4")
        xp.add(u, 300, dtype="i4")
        xp.add(v, 1.5, dtype="i4", casting="unsafe"), xp.sqrt(u, dtype="f8")
        xp.add(a, b, casting="no"), xp.add(a, 1.0, casting="no"), xp.add(f, v, casting="safe")
        xp.add(a, b, where=True, order="K", subok=True, dtype=None)
        np.add(a, v), np.add(a, 1, out=b), np.negative(na, out=a), np.add(u, u, dtype="i4")
        xp.add([1, 2], [3, 4]), xp.add(nv, 1), xp.add.nin, xp.abs.__name__, xp.add.identity
    """)


def test_results_keep_the_order_of_axes(agree):
    agree("""
        F + 1, F + F, F + a, F * v, -a.T, F[::-1] + 1, F[:, ::2] + 1, F < 0, xp.where(m, F, F)
        p = t.transpose(1, 2, 0); p + 1, p + p.copy(), p + v[:, None], p[:, :1] + v[:, None]
        xp.broadcast_to(v, (3, 4)).T + 1, xp.where(F > 0, F, 0), F.clip(0, 1), F.round()
        F.round(1), F[::2].round(1)
    """)


def test_where(agree):
    agree("""
        xp.where(m, a, v), xp.where(m, 1, 0), xp.where(m, f, 0.1)
        xp.where(i, u, 1.5), np.where(m, a, 0)
        xp.where(True, o, 1), xp.where(m[0, 0], v[0], v[1])
        xp.where(m, u, 200), xp.where(0.5, k, nv), xp.where(2, k, 1), xp.where(m, 2**70, a)
        xp.where(nm, [1, 2, 3, 4], k), xp.where(z, True, False)
        xp.where(e, 1, v), xp.where(2, 1, 0)
    """)


def test_clip(agree):
    agree("""
        a.clip(-1, 1), a.clip(0), a.clip(max=0), xp.clip(a, None, v), xp.clip(a, min=b), a.clip()
        xp.clip(u, -5, 300), xp.clip(u, 1.5, 9)
        xp.clip(f, 0, 0.1), xp.clip(k, 3, 1), xp.clip(v[0], 0, 1)
        xp.clip(v, a, np.nan), xp.clip(o, 0, 1)
        xp.clip(nv, a, 1), xp.clip(3, 0, u), xp.clip(m, 0, 1)
        xp.clip(a, 0, 1, out=a), np.clip(v, 0, 1, b), xp.clip(u, k, 7.5)
    """)


def test_round(agree):
    agree("""
        a.round(), a.round(2), xp.round(a * 100, -1)
        f.round(1), h.round(1), z.round(), np.around(v, 3)
        i.round(), i.round(2), u.round(-1), m.round()
        o.round(), v[0].round(1), v.round(30), v.round(400)
        xp.round(a, out=b), xp.round(k, 0, k), xp.real(z), xp.imag(z), xp.real(a), np.imag(k)
    """)


def test_what_numpy_2_5_began_to_refuse(agree, refuse):
    check = agree if np.lib.NumpyVersion(np.__version__) < "2.5.0" else refuse
    check("xp.where(m, u, 300)")
    check("xp.cross(a[:, :2], b[:, :2])", falls_back=True)
