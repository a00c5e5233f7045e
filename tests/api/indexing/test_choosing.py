"""Functions that test elements, choose among them, or write to some of them."""

import numpy as np
import pytest

import karray as ka
from tests.api.conftest import composed
from tests.support import assert_same, compare, sample

SPECIAL = "v[:3] = np.nan, np.inf, -np.inf"


@composed
def test_writing(agree):
    agree("""
        r = a + 1; np.copyto(a, v); xp.copyto(src=1, dst=b[1:]); xp.copyto(v[1:], v[:-1]); r
        xp.copyto(a, b, where=m); xp.copyto(b, 0, where=[1, 0, 0, 1])
        xp.copyto(k, v[None], "unsafe")
        xp.copyto(na, b, where=m); xp.put(nv, k, 1); xp.copyto(F, nb); xp.copyto(o, v[0])
        xp.put(v, k, [1, 2, 3]); F.put([-1, 5], b); xp.put(a, u, v, "wrap"); xp.put(b, i, 0, "clip")
        xp.put(v, [], 1); xp.put(v, 0, []); xp.put(o, 0, 1); xp.put(e, [], [])
        xp.putmask(a, m, b); xp.putmask(F, m.ravel(), [1, 2, 3, 4, 5]); xp.putmask(v, u, 0)
        xp.place(a, m, [1, 2]); xp.place(F, ~m, b); xp.place(v, u, 7); xp.place(v, u * 0, [])
        xp.put_along_axis(a, a.argmax(1, keepdims=True), 0, 1); xp.put_along_axis(v, k, v + 1, 0)
        r = a.copy(); xp.put_along_axis(r, k, 7, None); r
        xp.fill_diagonal(a, 0); xp.fill_diagonal(b.T, [1, 2]); xp.fill_diagonal(t[:, :2, :2], v)
        xp.fill_diagonal(a.T[:, :2], 9, wrap=True); xp.fill_diagonal(e, 1)
    """)


@composed
def test_choosing(agree):
    agree("""
        xp.extract(m, F), xp.extract([0, 2], a), xp.compress(u, a, 1), a.compress([True, False], 0)
        xp.compress(v > 0, a), xp.compress([1, 0, 1, 0, 0], v), xp.compress([0, 1, 1], a, 0, b[1:])
        xp.choose(k, a), k.choose(v, 0, a), xp.choose(m, [f, 1.5]), xp.choose(k[0], [1, 2, 3])
        xp.choose(i, [v, 1], mode="wrap"), xp.choose(i, [v], xp.ones((3, 4), "f4"), "clip")
        xp.select([m, a > 0], [F, v]), xp.select([v > 0], [f], np.nan), xp.select([o > 0], [1])
        xp.piecewise(v, [v < 0, v > 0.5], [lambda x, c: x * c, 1, lambda x, c: x + c], 3)
        xp.piecewise(v, v > 0, [1]), xp.piecewise(o, o > 0, [2, 3]), xp.piecewise(o, [False], [1])
        xp.apply_along_axis(xp.max, 0, i), xp.apply_along_axis(lambda x, n: x[:n, None], 1, t, 2)
        xp.apply_along_axis(len, 0, v), xp.apply_along_axis(lambda x: str(x.size), 1, a)
        xp.apply_over_axes(xp.max, i, [0, -1]), xp.apply_over_axes(xp.cumsum, i, 1)
    """)


@composed
def test_choose_fills_an_output_with_gaps(regime):
    out = ka.zeros((3, 2))
    ka.choose([1, 0, 1], [1.0, 2.0], out[::-1, 0])
    assert out.tolist() == [[2, 0], [1, 0], [2, 0]]


@composed
def test_logic(agree):
    agree(f"""
        xp.isclose(a, a + 1e-9 * i**3, 0), xp.isclose(k, 2), xp.isclose(1, 1.0)
        {SPECIAL}; xp.isclose(v, v), xp.isclose(v, v, equal_nan=True), xp.isclose(v, np.inf)
        np.allclose(a, a + 1e-9), xp.allclose(a, b), xp.allclose(e, 1), xp.allclose(z, z)
        xp.isclose(v, 0, atol=np.inf), xp.isclose(f, 0, 0, u)
        {SPECIAL}; xp.array_equal(v, v), xp.array_equal(v, v + 0, True), xp.array_equal(a, na)
        xp.array_equal(a, v), xp.array_equal(v, [[1], [1, 2]]), xp.array_equal(k, [2, 0, 1, 2])
        xp.array_equiv(v, xp.stack([v, v])), xp.array_equiv(v, a), xp.array_equiv(v, a.T)
        {SPECIAL}; xp.isposinf(v), xp.isneginf(v, m[0]), xp.isposinf(k), xp.isneginf(-np.inf)
        z.imag[0] = 0; xp.isreal(z), xp.iscomplex(z), xp.isreal(v), xp.iscomplex(v), xp.iscomplex(o)
    """)


@composed
def test_cleaning(agree):
    agree(f"""
        {SPECIAL}; xp.nan_to_num(v), xp.nan_to_num(v, True, 1, 2, u), xp.nan_to_num(v[1])
        {SPECIAL}; z.imag = v; xp.nan_to_num(z), xp.nan_to_num(k), xp.nan_to_num(v, copy=False)
        xp.real_if_close(z), xp.real_if_close(z, 1e30), xp.real_if_close(z, 0.5), xp.fix(a * 3)
        xp.asarray_chkfinite(v), xp.asarray_chkfinite([1, 2], float), xp.require(F, "f4", ["C"])
        xp.require(v[1:], requirements=["owndata"]), xp.require(xp.broadcast_to(o, 2), None, "W")
    """)
    agree("xp.angle(z), xp.angle(z, deg=True), xp.angle(v), xp.angle(1j)", ulps=4)


@composed
def test_bad_arguments_change_nothing(refuse):
    refuse("""
        xp.copyto(k, v)  # same_kind
        xp.copyto(u, 300)  # out of bounds
        xp.copyto(v, a)  # broadcast
        xp.copyto(v, 0, where=m)  # where mask
        xp.copyto(v, 0, where=k)  # safe
        xp.copyto(xp.broadcast_to(v, (2, 4)), 0)  # read-only
        xp.copyto([1], v)  # list
        xp.put(v, [9, 0], 1)  # out of bounds
        xp.put(e, 0, 1)  # empty
        xp.putmask(v, m, 0)  # same size
        xp.putmask(k, u, v)  # safe
        xp.place(v, u, [])  # empty
        xp.put_along_axis(a, k, 0, 1)  # dimensions
        xp.fill_diagonal(v, 0)  # 2-d
        xp.fill_diagonal(t, 0)  # equal length
        xp.compress(m, a)  # 1-d
        xp.compress([0, 0, 0, 1], a, 0)  # out of bounds
        xp.choose(k, [v, v])  # invalid entry
        xp.choose(v, [v, v])  # cast
        xp.select([k], [v])  # boolean
        xp.select([m], [a, b])  # condition
        xp.piecewise(v, [v > 0], [1, 2, 3])  # 1 or 2 functions
        xp.apply_along_axis(len, 1, e)  # dimensions are 0
        xp.isposinf(z)  # ambiguous
        xp.asarray_chkfinite(v / 0)  # infs or NaNs
        xp.require(a, None, "CF")  # both
    """)


def test_across_workgroups(device):
    def chosen(xp, x, y):
        xp.putmask(y, x > 1, x)
        return xp.select([xp.isclose(x, y, 0.5), x > y], [x, xp.nan_to_num(x / (y > 0))], -1)

    compare(chosen, sample(20011, np.float32), sample(20011, np.float32, seed=1))


def test_only_the_verdict_of_a_comparison_leaves_the_device():
    x = ka.arange(5000.0, device="cpu@nvidia")
    with ka.profile() as profile:
        assert ka.allclose(x, x + 1e-9) and not ka.array_equal(x, x[::-1])
    assert [transfer.nbytes for transfer in profile.transfers] == [1, 1]


@pytest.mark.parametrize("call", ["delete(x, 3)", "tile(x, 2)", "take(x, i)", "bincount(i)"])
def test_numpy_moves_the_elements_of_medium_arrays(configure, call):
    configure(small=100)
    for size, launches in ((500, False), (5000, True)):
        data = {"x": np.linspace(0, 1, size), "i": np.arange(size) % 7}
        arrays = {name: ka.array(a) for name, a in data.items()}
        with ka.profile() as profile:
            assert_same(
                eval(f"xp.{call}", {"xp": ka}, arrays), eval(f"xp.{call}", {"xp": np}, data)
            )
        assert bool(profile.launches) == launches
