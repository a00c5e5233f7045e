"""Where a kernel would not do as Python does, `vectorize` notices, and NumPy takes over."""

import cmath
import itertools
import math
import random

import numba
import numpy as np
import pytest

import karray as ka
from karray.lang import ir
from karray.lang.vectorize import vectorized
from tests.lang.random_kernels.cases import assert_same_outcome
from tests.support import assert_same, compare

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MOST, LEAST = 2**63 - 1, -(2**63)
INF, NAN = math.inf, math.nan
TABLE, GRID = [10, 20, 30], np.arange(6).reshape(2, 3)


@pytest.fixture(autouse=True)
def _allow_fallbacks(configure):
    configure(fallback="allow")


def reasons(function, *arrays, **options):
    """Why NumPy took over, in a call whose outcome must equal NumPy's."""
    with ka.profile() as profile:
        assert_same_outcome(function, *arrays, **options)
    assert profile.launches or profile.fallbacks
    return [fallback.reason for fallback in profile.fallbacks]


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def doubles_until_past(n):
    power = 1
    while power <= n:
        power *= 2
    return power % 1000


def factorial(n):
    product = 1
    for k in range(2, n + 1):
        product *= k
    return product % 1009


def strides(n):
    count = 0
    for _ in range(n - 10, n, 7):
        count += 1
    return count


def steps_by(n):
    total = 0
    for k in range(0, 9, n):
        total += k
    return total


def square(v):
    return v * v


inner = ka.vectorize(lambda v: v * v % 7)
numba_square = numba.njit(square)
numba_inverse = numba.njit(lambda v: 1 / v)

# A function, the values that a kernel answers, and those that it must leave to Python.
INTEGERS = {
    "add": (lambda n: (n + 5) % 11, [MOST - 5, LEAST], [MOST - 4]),
    "add two": (lambda n: (n + n) % 11, [MOST // 2, LEAST // 2], [2**62, LEAST // 2 - 1]),
    "subtract": (lambda n: (-2 - n) % 11, [MOST - 1, LEAST], [MOST]),
    "scale": (lambda n: n * -3 % 11, [MOST // 3, -(MOST // 3)], [MOST // 3 + 1, LEAST // 3]),
    "multiply": (lambda n: square(n) % 11, [3037000499], [3037000500, 2**32, LEAST]),
    "cube": (lambda n: n**3 % 1000003, [2**21 - 1, -(2**21)], [2**21, -(2**21) - 1, 10**7]),
    "power": (lambda n: (-2) ** n % 11, [0, 63], [64, -1]),
    "ratio": (lambda n: 2**n / 3**n, [33], [34, 60]),
    "negated power": (lambda n: 1.0 * 2 ** -int(n), [0, 70, -50], [-70]),
    "left shift": (lambda n: (-1 << n) % 11, [0, 63], [64, 200, -1]),
    "right shift": (lambda n: -5 >> n, [0, 200], [-1]),
    "negative": (lambda n: -n % 11, [MOST, -MOST], [LEAST]),
    "abs": (lambda n: abs(n) % 11, [-MOST], [LEAST]),
    "divmod": (lambda n: divmod(LEAST, n)[0] % 11, [-2, LEAST], [-1, 0]),
    "remainder": (lambda n: LEAST % n, [-1], [0]),
    "divide": (lambda n: n / 3, [2**53], [2**53 + 1]),
    "gcd": (lambda n: math.gcd(n, 0) % 11, [-MOST], [LEAST]),
    "lcm": (lambda n: math.lcm(n, 6) % 11, [0, -(2**60)], [2**62]),
    "list": (lambda n: TABLE[n], [2, -3], [3, -4, LEAST]),
    "array": (lambda n: GRID[n, n], [-2], [2]),
    "scalar type": (lambda n: np.int8(n) * np.int8(100), [127, -128], [128]),
    "NumPy's operand": (lambda n: np.uint8(200) + int(n), [255], [256, -1]),
    "collatz": (collatz, [27, 97], [MOST]),
    "endless once wrapped": (doubles_until_past, [2**62 - 1], [2**62]),
    "factorial": (factorial, [20], [21]),
    "last step": (strides, [MOST - 7], [MOST]),
    "step": (steps_by, [2, -2], [0]),
    "integer or float": (lambda n: (n if n > 0 else 0.5) ** 3 % 7, [-1, 9], [10**7 + 1]),
    "nested": (lambda n: inner(n) + 1, [9], [2**40]),
    "Numba's result": (lambda n: numba_square(n) * 4 % 11, [2**32], [2**31]),
    "Numba's division": (lambda n: numba_inverse(n) + 1, [4], [0]),
}
FLOATS = {
    "divide": (lambda x: 1 / x, [INF, NAN, 5e-324], [0.0, -0.0]),
    "floor divide": (lambda x: divmod(7.5, x), [-2.0, NAN], [0.0]),
    "inverse": (lambda x: x**-1, [INF], [0.0, 5e-324]),
    "square": (lambda x: x**2, [1e154, INF, NAN], [1e155]),
    "root": (lambda x: x**0.5, [-0.0, -INF, 4.0], [-4.0]),
    "power": (lambda x: x**x, [-2.0, 0.0, NAN], [-0.5, 200.0]),
    "int": (lambda x: int(x) % 11, [-(2.0**63), -0.5], [2.0**63, NAN, INF]),
    "round": (lambda x: round(x) % 11, [2.5, -3.5], [1e30, NAN]),
    "floor": (lambda x: math.floor(x) + math.ceil(x), [-2.5], [-INF]),
    "sqrt": (math.sqrt, [-0.0, INF, NAN], [-1e-300, -INF]),
    "exp": (math.exp, [709.0, -1e9, INF], [710.0]),
    "log": (lambda x: math.log(2, x), [0.5, INF], [0.0, 1.0, -1.0]),
    "sin": (math.sin, [1e300, NAN], [INF]),
    "atanh": (lambda x: math.atanh(x / 2), [0.0], [2.0, 3.0]),
    "gamma": (math.gamma, [-0.5, INF], [0.0, -1.0, 172.0]),
    "fmod": (lambda x: math.fmod(x, x), [-3.0, NAN], [0.0, INF]),
    "cmath": (lambda x: cmath.log(x) + cmath.exp(x), [-1.0], [0.0, 710.0]),
    "complex division": (lambda x: 1j / complex(x, 3 * x), [7.0], [0.0]),
    "NumPy's float or Python's": (lambda x: 1 / (np.log(x) if x > 0 else 0.0), [1.0], [-1.0]),
}
CASES = {**INTEGERS, **{f"float {name}": case for name, case in FLOATS.items()}}


@pytest.mark.parametrize("name", CASES)
def test_a_fault_gives_pythons_answer_or_error(device, name):
    function, fine, faulty = CASES[name]
    first, ulps = (1, 0) if name in INTEGERS else (1.5, 8)
    assert not reasons(function, [first, *fine], ulps=ulps)
    for value in faulty:
        assert reasons(function, [first] * 37 + [value, first], ulps=ulps), value


def test_the_reason_names_the_fault_and_its_line(device):
    (reason,) = reasons(lambda n: 1 // n + square(n), [1, 2**40])
    assert "does not fit in 64 bits" in reason
    assert f'File "{__file__}", line {square.__code__.co_firstlineno + 1}' in reason


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 1 / x if x else 0.0,
        lambda x: x and 7 // x,
        lambda x: math.sqrt(x) if x >= 0 else -1.0,
        lambda x: TABLE[x] if 0 <= x < 3 else -1,
        lambda x: x != 0 < 1 / x,
        lambda x: any(d == 0 or 1 / (d - 1) > 9 for d in (x * x, x * x + 1) if True) or x == 1,
        lambda x: all(d and 1 / x for d in (x, 1)),
        lambda x: np.float64(1) / x + np.sqrt(x) + np.int64(MOST) * x,
    ],
)
def test_paths_not_taken_and_numpys_scalars_do_not_fault(device, function):
    assert not reasons(function, [2, 0, -3, 5])


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (lambda n: (n < 2.0**63, n == 2.0**53, n > float(n)), [MOST, 2**53 + 1, LEAST, 3]),
        (lambda x: (x < 2**53 + 1, x == 2**53 + 1, x < 10**400), [2.0**53, INF, NAN]),
        (lambda n: (~(n > 0), ~bool(n) + 0), [1, 0]),
        (lambda x: (x + 1e-9 - x, (x + 1) % 2), np.float32([1, 2**24])),
        (lambda n: (n - 3.0, n > -1, np.uint64(n) >> 1), np.uint64([5, 0])),
        (lambda x: (-max(x, 0), max(x, 0) // 2), [1.5, -1.5]),
    ],
)
@pytest.mark.filterwarnings("ignore:Bitwise inversion '~' on bool:DeprecationWarning")
def test_kernels_compute_as_python_does(device, function, values):
    otypes = "d" * len(function(values[0]))
    assert not reasons(function, values, otypes=otypes)


def test_unsigned_elements_are_pythons_integers(device):
    assert not reasons(lambda n: (n - 3) // 2, np.uint64([7, 0]), otypes="l")
    assert reasons(lambda n: (n + n) % 11, np.uint64([7, 2**64 - 1]))
    assert not reasons(lambda n: np.uint64(n) >> 1, np.uint64([7, 2**64 - 1]))


@pytest.mark.parametrize(
    ("otypes", "fine", "faulty"),
    [("b", [127, -128], 128), ("B", [-0.9, 255.9], -1.0), ("l", [-(2.0**63)], NAN), ("L", [0], -1)],
)
def test_results_that_do_not_fit(device, otypes, fine, faulty):
    assert not reasons(lambda v: v, fine, otypes=otypes)
    assert reasons(lambda v: v, [*fine, faulty], otypes=otypes)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 0 if x < 0 else x,
        lambda x: max(x, 0) * 3,
        lambda x: x > 0 and x,
        lambda x: (1, 2.5)[int(x > 0)],
        lambda x: 0.5 if x < 0 else x,
        lambda x: (x, True if x < 0 else 2),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_first_element_decides_the_dtype(device, function, dtype):
    for values in itertools.permutations([-1.5, 2.5]):
        assert not reasons(function, np.array(values, dtype))


@pytest.mark.parametrize(
    ("function", "values", "options"),
    [
        (lambda n: n + 300, np.int8([1, 2]), {}),
        (lambda n: 2**n * 1.0, [-1, 2], {}),
        (lambda n: n * 100 // 100, np.int8([5, 5]), {"cache": True}),
        (lambda n: n * 10**30 % 7, [1, 2], {"otypes": "l"}),
        (lambda n: {1: 5}[n], [1, 2], {}),
        (lambda x: isinstance(x if x > 0 else 0, int), [1.5, -1.5], {}),
        (lambda x: isinstance(x if x > 0 else 1j, complex), [1.5, -1.5], {}),
        (lambda z: z < 1, [1j], {"otypes": "?"}),
    ],
)
def test_what_only_python_can_tell(function, values, options):
    assert reasons(function, values, **options)


def test_a_list_keeps_the_types_of_its_numbers():
    mixed = [0.5, 2**53 + 1]
    assert_same(ka.vectorize(lambda v: v % 2)(mixed), np.vectorize(lambda v: v % 2)(mixed))


def test_an_argument_that_is_numpys_scalar_keeps_its_meaning(device):
    compare(lambda xp, x: xp.vectorize(lambda v, w: v / w)(x, x.min()), np.arange(4.0))
    compare(lambda xp, x: xp.vectorize(lambda v, w: v * w)(x, np.float32(0.1)), np.arange(4.0))
    with pytest.raises(ZeroDivisionError):
        ka.vectorize(lambda v, w: v / w)(ka.ones(3), ka.zeros(()))


class Noisy:
    def __init__(self, x):
        self.value = x + random.random()


class Die:
    @property
    def face(self):
        return random.random()

    def __mul__(self, other):
        return other * random.random()


DIE = Die()


@pytest.mark.parametrize("function", [lambda x: Noisy(x).value, lambda x: DIE.face, DIE.__mul__])
def test_a_hidden_side_effect_happens_for_each_element(function):
    assert len(np.unique(np.array(ka.vectorize(function)(ka.ones(9))))) == 9


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x * 2 + 1 if x > 0 else 0.0, "f8"),
        (lambda x: math.sqrt(x * x + 1) / (1 + abs(x)), "f8"),
        (lambda x: math.exp(-abs(x)) + math.tanh(x) ** 2, "f8"),
        (lambda n: n * n - 3 * n + math.sin(n), "i4"),
        (lambda n: TABLE[n % 3] + (n >> 4 & 255) ** 3, "i8"),
        (lambda n: numba_square(n), "i8"),
    ],
)
def test_what_cannot_fault_stays_deferred(device, function, dtype):
    x = np.arange(1, 40).astype(dtype)
    array = ka.array(x)
    with ka.profile() as profile:
        result = ka.vectorize(function)(array + 1) * 2
        assert not profile.launches
        assert_same(result, np.vectorize(function)(x + 1) * 2, ulps=8)
    assert len(profile.launches) == 1


def test_results_and_faults_take_one_run_of_the_function(device, monkeypatch):
    run, runs = vectorized._run, []

    def counted(*args, **kwargs):
        runs.append(vectorized.current().kernel)
        return run(*args, **kwargs)

    def loops(function):
        runs.clear()
        compare(lambda xp, n: xp.vectorize(function)(n, 3), np.arange(1, 60))
        (kernel,) = {each for each in runs if each.name}
        return sum(isinstance(step, ir.Loop) for step in ir.walk(kernel.body)), runs.count(kernel)

    def halvings(n, least):
        while n > least:
            n //= 2
        return n

    monkeypatch.setattr(vectorized, "_run", counted)
    assert loops(lambda n, k: (collatz(n + k), n, k)) == loops(halvings)


def test_a_device_without_float64_does_not_compute_in_less():
    with ka.default_device("cpu@apple"):
        x = np.float32([1, 2**24])
        (reason,) = reasons(lambda v: (v + 1) % 2, x)
        assert "float64" in reason
        assert not reasons(lambda v: (np.float32(v) + 1) % 2, x)
        assert not reasons(lambda n: n * n, [3, 2**31])


def test_kernels_and_operators_still_wrap(device):
    @ka.kernel
    def squares(out, n):
        out[0] = inner(n) + n * n

    out, n = ka.zeros(1, "i8"), np.int64(2**40 + 3)
    squares[1](out, int(n))
    assert_same(out, np.array([n * n % 7 + n * n]))
    assert_same(ka.reduce(lambda a, b: int(a) * int(b), ka.array([n, n])), n * n)
