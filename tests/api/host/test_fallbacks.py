"""NumPy's dispatch protocols, and the calls that NumPy computes because no kernel does."""

import io

import numpy as np
import pytest

import karray as ka
from karray.dispatch.ops import fallback


def test_results_come_back_as_karray_arrays(agree):
    agree(
        """
        np.sort(a), np.concatenate([a, nb]), np.stack((v, v)), np.unwrap(v), np.allclose(a, b)
        xp.roots(k), np.unique_counts(k), np.i0(v)
        np.matmul(i, k, dtype=float), np.multiply.outer(v, k), xp.where(m[0])
        np.stack(collections.deque([v, v])), np.packbits(m), xp.pad(v, 1, lambda *_: None)
        z.round(1), a.round(1, b), xp.arange(3, dtype=complex), xp.arange(4, dtype="f2")
        a == None, a != "text", v == ["a", "b", "c", "d"], v == np.datetime64("2020")
        [x + 0 for x in np.meshgrid(v, k, copy=False)]
        r = np.diff(v, 0); s = np.real_if_close(a); r, s
        """,
        falls_back=True,
    )


def test_dtypes_that_kernels_lack_stay_with_numpy(agree):
    agree(
        """
        xp.asarray(["a", "b"]), xp.zeros(2, object), k.astype(str), v.astype(">f8"), xp.full(2, "x")
        xp.array([None], ndmin=2), xp.zeros_like(v, "m8[s]"), k * np.timedelta64(1, "s")
        xp.ones(2, np.longdouble), xp.transpose(np.array([["a"]])), xp.where(m, "y", "n")
        v + np.ma.masked_less(nv, 0), np.ma.masked_less(nk, 1) + k, xp.sum(np.ma.masked_less(nk, 1))
        """,
        falls_back=True,
    )


def test_fallbacks_that_write(agree):
    agree(
        """
        r = a + 1; np.put(a, [0], 5, mode=0); np.put(v=1, ind=9, a=b[1:], mode=1); r
        r = a * 2; w = np.ma.array(nm); np.putmask(b, w, 1); np.place(a, w, [7]); r
        r = v - 1; np.add.at(v, k, 1); np.cbrt(a, out=b); np.modf(a, a, b); r
        np.take(a, [0, 1, 2], 0, b), np.choose(k % 2, [v, f], v), np.concatenate([v], out=v)
        a[0, 0] = np.nan; np.nan_to_num(a, False), np.nan_to_num(b, copy=False)
        r = a[:, :3]; r @= b[:, :3]; np.copyto(v[1:], v[:-1])
        np.quantile(v.copy(), 0.5, None, None, True, "inverted_cdf", weights=k)
        """,
        falls_back=True,
    )


def test_a_view_that_numpy_makes_is_a_view_or_else_read_only(regime, configure):
    configure(fallback="allow")
    x = ka.arange(6.0)
    first, second = x[:3].getfield(float), x[3:].getfield(float)
    later = second + 1
    if regime == "own memory":
        with pytest.raises(ValueError, match="read-only"):
            first[0] = 7
    else:
        first[0], x[3] = 7, 8
        assert (x[0], second[0]) == (7, 8)
    assert later.tolist() == [4, 5, 6]


def test_overlap_is_judged_where_the_arrays_are(agree):
    agree(
        """
        np.shares_memory(a, a.T), np.shares_memory(a[:, 0], a[:, 1]), np.shares_memory(a, a + 0)
        np.may_share_memory(a[:, 0], a[:, 1]), np.may_share_memory(a[0], a[2])
        xp.shares_memory(z.real, z.imag), xp.shares_memory(z, z.imag), xp.shares_memory(v, v[0])
        xp.shares_memory(a, nb), xp.may_share_memory(e, e), xp.may_share_memory(nb, nb.T)
    """,
        computes=False,
    )


def test_the_policy_counts_warns_or_refuses(configure, monkeypatch):
    monkeypatch.setattr(fallback, "_warned", set())
    small, large = ka.ones(3), ka.ones(40000)
    with pytest.raises(ka.FallbackError, match="byteswap"):
        small.byteswap(inplace=True)
    assert (small == 1).all()
    with ka.profile() as profile:
        configure(fallback="allow")
        np.unwrap(large)
        configure(fallback="warn")
        np.unwrap(small)
        with pytest.warns(ka.FallbackWarning, match="unwrap") as caught:
            np.unwrap(large)
        np.unwrap(large)
    assert caught[0].filename == __file__
    assert [event.name for event in profile.fallbacks] == ["unwrap"] * 4


@pytest.mark.parametrize(
    "line",
    [
        "1 / x",
        "x /= 0",
        "k // 0",
        "k[:1] = x[:1] + 1e300",
        "(x + 1e308).sum()",
        "(x + 1e300).astype('f4')",
        "divmod(k, 0)",
        "np.fmod(k, 0)",
        "np.divide(1, x, out=x, where=k < 2)",
        "np.divide.at(x, k[1:], 0)",
        "np.divide.reduce(x[::-1])",
        "np.floor_divide.accumulate(k[::-1])",
        "np.divide.reduceat(x[::-1], [0])",
        "np.nansum(x + 1e308)",
    ],
)
def test_errstate_raise_is_honoured_at_the_call(line, regime, configure):
    configure(fallback="allow" if regime == "own memory" else "error")
    afterwards = []
    for xp in np, ka:
        scope = {"np": np, "x": xp.arange(3.0), "k": xp.arange(3)}
        with xp.errstate(all="raise"), pytest.raises(FloatingPointError):
            exec(line, scope)
        afterwards.append(np.array(scope["x"]))
    np.testing.assert_equal(*afterwards)


def test_errstate_leaves_kernels_what_cannot_raise():
    k = ka.arange(3)
    with np.errstate(all="raise"):
        assert ka.explain(k + 1 < 2)


class _Duck:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return "duck"

    def __array_function__(self, function, types, args, kwargs):
        return "duck"


class _OptsOut:
    __array_ufunc__ = None

    def __radd__(self, other):
        return "reflected"


def test_other_array_types_get_their_turn(regime):
    x, duck = ka.ones(3), _Duck()
    results = [x + duck, x < duck, ka.add(x, duck), np.add(x, duck), np.concatenate([x, duck])]
    results += [np.where(x, x, duck), ka.where(x, x, duck), ka.sum(duck), ka.add(x, x, out=duck)]
    assert results == ["duck"] * 9
    assert x + _OptsOut() == "reflected"
    with pytest.raises(TypeError):
        x += _OptsOut()


def test_numpy_gets_the_callers_own_lists_and_dicts(regime, configure):
    configure(fallback="allow")
    x = ka.arange(3)
    rows, seen = [[1], [x, 3], {"x": x}], {"x": x}
    objects = ka.array(rows, dtype=object)
    assert all(a is b for a, b in zip(objects, rows, strict=True))
    assert ka.take(objects, 1) is rows[1] and ka.full(1, seen)[0] is seen
    ka.vectorize(lambda v, s: s.setdefault(v, 0), excluded={1})(x, seen)
    ka.apply_along_axis(lambda _, s: s.append(0) or "", 0, np.array(["a"]), rows[1])
    assert (list(seen), len(rows[1])) == (["x", 0, 1, 2], 3)
    ka.pad(x, 1, lambda line, widths, axis, options: options["s"].update(padded=1), s=seen)
    assert "padded" in seen
    holder = np.empty(1, object)
    holder[0] = np.zeros(2)
    assert ka.take(holder, 0) is holder[0]


@pytest.mark.parametrize("with_array", [False, True])
def test_containers_may_contain_themselves(with_array, regime):
    root = {"children": [], "weights": ka.ones(2) if with_array else [1, 1]}
    root["children"] += [{"parent": root}, (root["children"],)]
    file = io.BytesIO()
    ka.save(file, root)
    assert b"karray" not in file.getvalue()
    file.seek(0)
    loaded = ka.load(file, allow_pickle=True).item()
    assert loaded["children"][0]["parent"] is loaded and list(loaded["weights"]) == [1, 1]
    assert loaded["children"][1][0] is loaded["children"]
