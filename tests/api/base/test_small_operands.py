"""Small calls that take a short way: on lists, on structures, and of functions with no kernel."""

import contextlib
import sys

import numpy as np
import pytest
from scipy import special

import karray as ka
from karray import native

LISTS = {
    "L": [1.5, -2, 3],
    "T": (1, 2, 3),
    "LL": [[1, 2, 3], [4, 5, 6]],
    "B": [True, False, True],
    "N": [np.float32(1), np.float32(2), np.float32(3)],
    "long": [n / 7 for n in range(600)],
}
STATEMENTS = """
    v + L; T * v; v - LL; i * T; f + L; f * N; v == L; v ** T; i & B; np.hypot(L, T); np.abs(LL)
    np.sqrt(long); np.maximum(L, 0); np.where(B, L, v); np.clip(L, 0, 2); v @ L; LL @ v
    np.dot(T, T); np.dot(LL, L); np.sum(L); np.sum(LL, axis=0); np.max(T); np.argmin(L); np.any(B)
    np.cumsum(LL); np.sort(L); np.argsort(long); np.roll(T, 1); np.diag(L); np.diag(LL)
    np.array(LL); np.asarray(T); np.array(v, copy=True); v.__iadd__(L); v.__imul__(T)
    np.polyfit(v, v * v, 2); np.roots(v); np.hanning(5); np.polynomial.polynomial.polyval(2, v)
    special.erf(v); special.xlogy(2, v); special.jv(1, i); special.expit(f)
    s["x"]; s["n"]; s["xy"]; s[1]["x"]; v.tolist(); v.tobytes(); v[::2].strides
""".replace("\n", ";").split(";")
ERRORS = "v + [1, 2]", "v + [1, [2], 3]", "i.__iadd__(L)", "i ** [-1, 1, 1]", "v @ [1]", "s['y']"


def names_for(module):
    structures = np.zeros(3, [("x", "f8"), ("n", "i4"), ("m", "i4"), ("xy", "f8", 2)])
    structures["x"], structures["xy"] = (1, 2, 3), 7
    arrays = {"v": [0.5, 1, 2], "i": [1, 2, 3], "f": np.ones(3, "f4"), "s": structures}
    return {"np": module, "special": special, **LISTS} | {
        name: module.array(x) for name, x in arrays.items()
    }


@contextlib.contextmanager
def frames_of_karray():
    seen, folder = [], ka.__path__[0]

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(folder):
            seen.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield seen
    finally:
        sys.setprofile(None)


@pytest.fixture(autouse=True)
def with_small_arrays(configure):
    configure(small=24576, device="cpu", fallback="warn")


@pytest.mark.parametrize("statement", [text.strip() for text in STATEMENTS if text.strip()])
def test_the_result_is_numpys_and_no_general_function_runs(statement):
    expected = eval(statement, names_for(np))
    eval(statement, names_for(ka))
    names = names_for(ka)
    with frames_of_karray() as seen:
        found = eval(statement, names)
    assert type(found) is (ka.Array if type(expected) is np.ndarray else type(expected))
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
    assert not native.IS_COMPILED or {"general", "_dispatch", "fall_back", "get"}.isdisjoint(seen)


@pytest.mark.parametrize("statement", ERRORS)
def test_the_error_is_numpys(statement):
    with pytest.raises((TypeError, ValueError)) as expected:
        eval(statement, names_for(np))
    with pytest.raises(TypeError if issubclass(expected.type, TypeError) else ValueError):
        eval(statement, names_for(ka))


def test_a_list_is_read_when_the_call_is_made():
    large, row = ka.ones((20_000, 3)), [1.0, 2.0, 3.0]
    with ka.profile() as profile:
        result = large * row + 1
        row[0] = 9
        assert result[-1].tolist() == [2, 3, 4] and result.sum() == 180_000
    assert profile.launches


def test_a_field_and_an_element_are_views_that_pending_work_does_not_see():
    s = names_for(ka)["s"]
    field = s["x"]
    before = ka.ones((30_000, 1)) * field
    s[1]["x"] = 20
    field[2] = 30
    assert before[0].tolist() == [1, 2, 3] and s["x"].tolist() == [1, 20, 30]
    assert (ka.ones((30_000, 1)) * field).sum() == 51 * 30_000 and field.base is s


def test_a_small_fallback_is_still_counted_and_still_refused(configure):
    v = ka.ones(3)
    with ka.profile() as profile:
        ka.roots(v), special.jv(1, v), special.erf(v)
    assert [each.name for each in profile.fallbacks] == ["roots", "jv"]
    configure(fallback="error")
    for call in (lambda: ka.roots(v), lambda: special.jv(1, v)):
        with pytest.raises(ka.FallbackError):
            call()


def test_scipy_computes_a_small_call_of_its_own_whatever_is_pending_or_watching():
    x = np.linspace(-3, 3, 200)
    pending = (ka.ones((30_000, 1)) * ka.array(x))[0]
    with ka.profile():
        watched = special.erf(ka.array(x))
    out = ka.empty(200)
    assert special.erf(ka.array(x), out=out) is out
    for found in (special.erf(ka.array(x)), special.erf(pending), watched, out):
        assert found.tobytes() == special.erf(x).tobytes()
    assert special.xlogy(x.tolist(), ka.array(x + 4)).tobytes() == special.xlogy(x, x + 4).tobytes()


def test_an_inexact_loop_gets_the_strides_of_its_output():
    z = np.arange(1, 9) / 7 + 1j * np.arange(2, 10) / 3
    found, expected = (xp.abs(xp.array(z), out=xp.zeros(8)[::-1]) for xp in (ka, np))
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("size", [40, 300, 1000])
@pytest.mark.parametrize("ties", [[], [0.0, -0.0, 0.0, -0.0], [np.nan, -np.nan] * 2, [0.5] * 4])
def test_a_short_sort_is_stable(size, ties):
    generator = np.random.default_rng(size)
    line = generator.permutation([*generator.normal(size=size), *ties * 5])[::-1]
    assert ka.argsort(ka.asarray(line)).tolist() == line.argsort(stable=True).tolist()
    assert ka.sort(ka.asarray(line)).tobytes() == np.sort(line, stable=True).tobytes()
