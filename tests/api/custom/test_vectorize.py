"""`vectorize` gives `numpy.vectorize`'s answers, or Numba's, from fused kernels."""

import cmath
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
import pytest

import karray as ka
from tests.lang import test_frontend as flow
from tests.support import assert_same, compare, sample

N = np.arange(1, 60)


def nested(n, scale=3):
    def clamp(v, high=20):
        if v > high:
            return high
        return v * scale

    for k in reversed(range(0, n, 4)):
        if k in (8, 20):
            break
    else:
        k = -1
    return clamp(n) + k


def reused(n):
    if n % 2:
        t = (n, 1)
        y = t[0]
    elif n > 40:
        return -1
    else:
        t = 2.5
        y = int(t * n)
    for k in range(2):
        y += (abs, lambda v: -v)[k](y & 5) + (3, 4)[k]
    while True:
        last = y % 7
        y -= 3
        if last == 0:
            break
    return y + last


class Pair(NamedTuple):
    a: int
    b: int

    def total(self, n):
        return self.a if n > 9 else self.b * n


@dataclass(slots=True)
class Scaled:
    factor: float

    def __call__(self, n):
        return n * self.factor if isinstance(n, int | np.integer) else -1.0


TABLE = np.arange(12).reshape(3, 4)
FUNCTIONS = [
    *flow.FUNCTIONS[:3],
    flow.unrolled_search,
    nested,
    reused,
    functools.partial(nested, scale=5),
    Pair(2, 3).total,
    Scaled(0.5),
    lambda n: (n > 9) + (n > 20) + 0 * n,
    lambda n: 0.0 + 2 ** -int(n % 5),
    lambda n: TABLE[n % 3, -1] + min(n, 7, n // 2),
    lambda n: (divmod(n, 7)[1], math.floor(n / 3), math.sqrt(n)),
    lambda n: cmath.sqrt(n * n).real + round(n / 2),
    eval("lambda n: math.sqrt(n) + max(n, 3)"),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_python_means_what_it_does_in_numpy(function):
    compare(lambda xp, n: xp.vectorize(function)(n), N)


@pytest.mark.parametrize("dtype", ["i1", "u2", "f2", "f4", "f8"])
def test_types_are_numpys(dtype):
    def both(xp, x):
        f = xp.vectorize(lambda v, w: (v * 100 // 50, v * 0.1 + 0.3, math.sqrt(v), v + w))
        return f(x, w=2)

    compare(both, N.astype(dtype))


def test_it_broadcasts_and_fuses(device):
    def total(xp, n, m):
        return xp.vectorize(lambda a, b: a % b if b else a // 2)(n[:, None] + 1, m).sum(axis=1)

    def safe(xp, n, m):
        return xp.vectorize(lambda a, b: a % 7 if b > 3 else a // 2)(n[:, None] + 1, m).sum(axis=1)

    compare(total, N, N[:7])
    assert len(compare(safe, N, N[:7]).launches) == 1


def test_options():
    def polyval(p, x):
        return sum(c * x**k for k, c in enumerate(p))

    compare(lambda xp, x: xp.vectorize(polyval, "f", excluded=[0])([1, 2, 3], x), N)
    inner = ka.vectorize(otypes=[int], doc="Halves.")(lambda x: x / 2)
    assert inner.__doc__ == "Halves."
    assert_same(ka.vectorize(lambda x: inner(x) + 1)(N), N // 2 + 1)


def test_captured_values_are_those_of_each_call():
    class Settings:
        shift = 1

    rate = 0.5
    f = ka.vectorize(lambda x, y: x * rate + y + Settings.shift)
    x = ka.array(N)
    ka.evaluate(f(x, 1))
    with ka.profile() as profile:
        rate = 2.0
        assert_same(f(x, 2), N * 2.0 + 3)
    assert not profile.compiles
    Settings.shift = 5
    pending = f(x, 0)
    Settings.shift, rate = 7, 4.0
    assert_same(f(x, 0), N * 4.0 + 7)
    assert_same(pending, N * 2.0 + 5)


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_numbas_functions_keep_its_types(dtype):
    @numba.njit
    def f(x):
        y = x * x
        y += 1
        return y, x * 0.1 if x > 0 else -(x**2)

    x = sample(40, dtype)
    expected = zip(*map(f, x), strict=True)
    for actual, column in zip(ka.vectorize(f)(x), expected, strict=True):
        assert_same(actual, np.array(column))


LOG = []


def logs(n):
    LOG.append(n)
    return n


def raises(n):
    if n > 99:
        raise ValueError("too large")
    return n


def asserts(n):
    assert n < 100
    return n


def unassigned(n):
    if n < 100:
        y = n
    return y


def falls_off(n):  # noqa: RET503
    if n < 100:
        return n


def digits(n):
    return len(str(n))


REASONS = {
    logs: "cannot change a list",
    raises: "cannot raise",
    asserts: "cannot assert",
    unassigned: "y may not have been assigned",
    falls_off: "on some paths only",
    digits: "into text",
}


@pytest.mark.parametrize("function", REASONS)
def test_other_python_runs_on_the_host_and_says_why(function, configure):
    configure(fallback="allow")
    with ka.profile() as profile:
        assert_same(ka.vectorize(function)(ka.array(N)), np.vectorize(function)(N))
    (fallback,) = profile.fallbacks
    assert REASONS[function] in fallback.reason
    assert f'File "{__file__}", line' in fallback.reason


def test_the_users_exception_propagates(configure):
    configure(fallback="allow")
    with pytest.raises(ValueError, match="too large"):
        ka.vectorize(raises)(N * 2)


def test_source_edited_after_import_is_not_traced(tmp_path):
    path, scope = tmp_path / "edited.py", {}
    exec(compile("def f(x):\n    return x + 1\n", str(path), "exec"), scope)
    path.write_text("def f(x):\n    return x + 2\n")
    assert_same(ka.vectorize(scope["f"])(N), N + 1)


def test_array_functions_mean_what_numpys_mean_on_numbers(device):
    where = ka.where

    def bounded(v):
        return ka.where(v > 30, ka.clip(v, 40, 50), where(v > 9, v, 0))

    with ka.profile() as profile:
        result = ka.vectorize(bounded)(ka.array(N))
    assert not profile.fallbacks
    assert_same(result, np.where(N > 30, N.clip(40, 50), np.where(N > 9, N, 0)))


def test_numpy_gets_a_few_elements_unless_the_function_has_a_loop(configure):
    def digits(n):
        count = 1
        while n >= 10:
            n, count = n // 10, count + 1
        return count

    def parts(x, y):
        return x * y if x > 1 else 0.0, x > y

    configure(small=1000)
    for function, shapes, is_numpys in [
        (parts, [(5,), (3, 1)], True),
        (parts, [(50,), (3, 1)], False),
        (digits, [(5,)], False),
    ]:
        operands = [sample(shape) * 30 for shape in shapes]
        with ka.profile() as profile:
            found = ka.vectorize(function)(*map(ka.array, operands))
            results = found if type(found) is tuple else (found,)
            ka.evaluate(*results)
        assert_same(found, np.vectorize(function)(*operands))
        assert {type(x) for x in results} == {ka.Array}
        assert bool(profile.launches) != is_numpys


def test_a_few_elements_follow_the_options_and_raise_once(configure):
    configure(small=1000)
    seen = []

    def inverse(x):
        seen.append(x)
        return 1 / x

    function = ka.vectorize(inverse, otypes="f")
    assert function(ka.array([2])).dtype == np.float32
    function.otypes = "d"
    assert function(ka.array([4])).dtype == np.float64
    with pytest.raises(ZeroDivisionError):
        function(ka.array([1, 0]))
    assert seen == [2, 4, 1, 0]
