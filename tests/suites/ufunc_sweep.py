"""Every ufunc's methods, and the keywords of ufuncs and reductions. The default run has a few."""

import functools

import numpy as np
import pytest

from karray.api.ufunc.ufuncs import UFUNCS
from tests.api.conftest import agree, refuse, regime  # noqa: F401
from tests.support import compare

BINARY = [name for name, ufunc in UFUNCS.items() if (ufunc.nin, ufunc.nout) == (2, 1)]


def _operand(name):
    rng, loops = np.random.default_rng(0), getattr(np, name).types
    if "dd->d" in loops:
        return rng.uniform(0.9, 1.1, (70, 3))
    return rng.integers(-3, 30, (70, 3)) if "ll->l" in loops else rng.random((70, 3)) < 0.5


@pytest.mark.parametrize("spec", ["cpu", "cpu@nvidia"])
@pytest.mark.parametrize("name", BINARY)
def test_every_method(name, spec, configure):
    def results(xp, x):
        ufunc, target = getattr(xp, name), x[:4].copy()
        ufunc.at(target, [0, 3, 0, 0], x[4:8].astype(bool) if name == "ldexp" else x[4:8])
        if name == "ldexp":
            return target, ufunc.reduce(x)
        if xp is np and name in ("power", "arctan2"):
            # With AVX-512, NumPy's loops for these read a running value before it is written.
            runs = [functools.reduce(ufunc, run) for run in (x[5:6], x[2:40], x[40:])]
            return target, ufunc.accumulate(x), np.stack(runs), functools.reduce(ufunc, x)
        return target, ufunc.accumulate(x), ufunc.reduceat(x, [5, 2, 40]), ufunc.reduce(x)

    configure(device=spec)
    x = _operand(name)
    # Each of the 70 steps may be a unit off.
    rounds = name in ("add", "multiply", "hypot", "arctan2") or "power" in name or "exp" in name
    compare(results, x, ulps=70 * rounds)


@pytest.mark.parametrize("name", ["maximum", "fmin", "gcd", "bitwise_xor", "subtract"])
def test_long_rows(device, name):
    x = np.random.default_rng(0).integers(-(10**6), 10**6, 70001) * 6
    x = np.where(x % 7, x, np.nan) if name == "fmin" else x
    compare(lambda xp, x: (getattr(xp, name).accumulate(x), getattr(xp, name).reduce(x)), x)


def test_keywords_of_ufuncs(agree):  # noqa: F811
    agree("""
        xp.add(a, b, out=a, where=m)
        np.add(a, 1, out=nb, where=m)
        xp.add(na, 1, out=F, where=[True, False, True, False])
        xp.multiply(v, 2, out=(i,), where=nm, casting="unsafe")
        xp.negative(a, out=b, where=False)
        xp.add(a, b, where=m)[m]
        xp.add(a, b, out=None, where=m)[m]
        xp.less(a, b, out=m, where=m)
        xp.power(i, i, out=i, where=i > 0)
        xp.add(F, 1, order="C"), xp.add(a, b, order="f"), xp.add(F, F, order="A")
        xp.add(F, a, order="A"), xp.add(F, 1, order=None, subok=False)
        xp.add(o, 1, out=...), xp.modf(o, out=...), xp.add.reduce(k, out=...)
        xp.add(f, f, signature="dd->d"), xp.add(k, 1, signature=(None, None, "f8"))
        xp.add(k, k, dtype=np.dtypes.Float64DType)
        xp.divmod(a, b, a, b)
        xp.divmod(a, b, out=(b, a), where=m)
        xp.divmod(i, 3, out=(None, a)), divmod(a, 2), divmod(7, k + 1)
        np.modf(a, b), np.frexp(h), xp.frexp(k), xp.modf(f, dtype="f8")
        xp.frexp(v, out=(f, k))
        xp.ldexp(f, 3), xp.ldexp(2, k), xp.ldexp(h, u)
        xp.clip(a, 0, 1, out=b, where=m), a.clip(0, 1, dtype="f4", order="F")
        xp.matvec(i, k), xp.vecmat(k[:3], i), np.matvec(i[None], i, out=b[:, :3])
        xp.vecmat(1j * k[:3], i)
        xp.subtract.outer(a, k), np.multiply.outer(f, 2.0), xp.divmod.outer(nk, u + 1.0)
        xp.add.outer(v[:3], v, out=a, where=m)
    """)


def test_keywords_of_reductions(agree):  # noqa: F811
    agree(
        """
        a.sum(initial=2), i.sum(0, initial=1.5), xp.prod(a, 1, initial=v[0], keepdims=True)
        xp.sum(t, (0, 2), where=m), np.sum(na, where=m), a.prod(0, where=[True, False] * 2)
        a.max(1, where=m, initial=-1), xp.min(i, initial=-9), a.sum(initial=None)
        m.all(0, where=a > 0), xp.any(a, where=False), xp.any(a, 0, out=v)
        e.max(0, initial=1), e.sum(0, where=v > 0), xp.sum(e, 0, out=k), o.sum(where=False)
        xp.sum(a, 0, out=f), xp.sum(i, 0, out=nv), xp.max(i, 0, out=k)
        xp.cumsum(k, out=v), np.multiply.accumulate(k, out=f)
        a.mean(where=m), i.mean(0, where=i > 0), h.mean(where=k > 0), z.mean(1, where=a > -9)
        a.mean(0, where=False)
        xp.mean(i, 0, out=f), xp.mean(i, 0, out=k), i.mean(dtype=int, where=m)
        a.var(1, where=a > -9, ddof=1), xp.std(z, where=m), i.var(ddof=0.5, where=m)
        a.var(0, mean=a.mean(0, keepdims=True)), xp.std(i, mean=3), xp.std(a, 0, out=f)
        a.var(0, where=m, ddof=2)
        np.subtract.reduce(t, 1), xp.divide.reduce(i[:2], -1, keepdims=True), xp.subtract.reduce(v)
        xp.subtract.reduce(F, 1, initial=5, where=m), xp.subtract.reduce(a, (), initial=1)
        xp.subtract.reduce(v, where=False, initial=3), xp.subtract.reduce(t.T, 1)
        xp.power.reduce(i[:, 1:3], 1, where=i[:, 1:3] > 0, initial=1), xp.subtract.reduce(o)
        xp.subtract.reduce(a, dtype="f4", out=v), xp.subtract.reduce(a[:1])
        xp.gcd.reduce(i, (0, 1)), xp.bitwise_and.reduce(u, where=k > 0), xp.logical_xor.reduce(a)
        xp.hypot.reduce(a, None, where=m), xp.logaddexp.reduce(abs(a), 1, initial=0)
        xp.subtract.accumulate(F, 1), xp.subtract.accumulate(v), xp.divide.accumulate(h)
        xp.fmax.accumulate(z), xp.hypot.accumulate(a, -1), xp.logical_or.accumulate(i[:, 2])
        xp.maximum.accumulate(e), xp.add.accumulate(u), xp.add.accumulate(array=u, dtype="u1")
        xp.add.reduceat(t, [0, 2, 1], -1), np.add.reduceat(u, k), xp.maximum.reduceat(F, nk)
        xp.add.reduceat(v, []), xp.add.reduceat(z, [0]), xp.add.reduceat(k, k, out=v)
        np.add.reduceat(nv, k), xp.add.reduceat(h, indices=[1]), xp.add.reduceat(t.T, [0, 1], 1)
        """,
        ulps=8,
    )


def test_refusals(refuse):  # noqa: F811
    refuse("""
        xp.add(a, b, out=a, where=i)  # cast
        xp.add(v, v, out=v, where=m)  # broadcast
        xp.add(a, b, out=(a, b))  # exactly one entry
        xp.add(a, b, out=[a])  # ArrayType
        xp.add(a, b, order="X")  # order
        xp.add(a, b, subok=1)  # boolean
        xp.add(a, b, wrong=1)  # wrong
        xp.add(a, b, dtype="f8", signature="dd->d")  # both
        xp.add(a, b, signature="ll->l")  # cast
        xp.divmod(a, b, out=a)  # tuple
        xp.frexp(a, out=(i, i))  # cast
        xp.power(i, i, out=i, where=i < 0)  # negative
        xp.matvec(v, v)  # dimensions
        xp.matvec(a, v[:3])  # mismatch
        a.max(where=m)  # initial
        a.sum(where=m, initial=None)  # initial
        a.sum(where=i)  # cast
        v.sum(where=m)
        u.max(initial=300)  # 300
        a.sum(0, out=b)
        xp.subtract.reduce(a, None)  # reorderable
        xp.subtract.reduce(e)  # identity
        xp.power.reduce(i, 1)  # negative
        xp.power.accumulate(i, 1)  # negative
        xp.less.reduce(a)  # loop
        xp.negative.reduce(a)  # binary
        xp.divmod.reduce(a)  # single
        xp.negative.outer(a, a)  # binary
        xp.add.accumulate(a, None)  # multiple axes
        xp.add.accumulate(o)  # scalar
        xp.ldexp.accumulate(i)  # compatible
        xp.add.reduceat(v, [4])  # out-of-bounds
        xp.add.reduceat(v, v)  # cast
        xp.add.reduceat(v, i)  # deep
    """)
