"""Under default settings, small exact work that a loop repeats is fused. Nothing else changes."""

import numpy as np
import pytest

import karray as ka
from karray.api.ufunc import actions
from karray.dispatch.fusion import payoff
from karray.lang.ops import table
from karray.settings import Settings
from tests.support import assert_python_calls, assert_same, sample

SIZE = 24_000
WARM = 600
"""The rounds after which a statement of two or more operations is hot."""
STATEMENTS = [
    "a[1:-1] = 0.3 * (b[:-2] + b[1:-1] + b[2:])",
    "a[...] = xp.where(b > 0.5, b * c, c - 1)",
    "a[0] = float(abs(b * 3 - c).max())",
    "a[::2] += b[1::2] * c[::2] - 0.25 * b[::2] * b[::2]",
    "xp.multiply(b * b - c, c, out=a)",
    "a[:] = (b * c > 0).astype('f4') * c ** 2",
    "a[1:] = (a[1:] + b[:-1]) / 2",
    "a[1] = xp.argmin((b - c) * (b + c))",
    "a[:] = xp.floor(b * 9) * xp.sign(c) + xp.rint(c * 3)",
]
LARGE_ONLY = [
    "a[:] = xp.exp(b).clip(1, 2)",
    "a[2] = (b * c).sum()",
    "a[:] = b.cumsum()",
    "a[:] = 0",
    "a[:] = xp.exp(b, out=None)",
]


@pytest.fixture(autouse=True)
def _defaults(configure, monkeypatch):
    monkeypatch.delenv("KARRAY_SMALL", raising=False)
    configure(small=Settings().small, small_when_hot=Settings().small_when_hot)


def arrays(xp, size=SIZE):
    return {"xp": xp, **{name: xp.array(sample(size, seed=n)) for n, name in enumerate("abc")}}


def launches(line, scope, rounds=1):
    code = compile(line, "<line>", "exec")
    with ka.profile() as profile:
        for _ in range(rounds):
            exec(code, scope)
    return len(profile.launches)


def test_setting_the_threshold_sets_it_for_loops_too(monkeypatch):
    assert Settings().small_when_hot < 3000 < Settings().small
    monkeypatch.setenv("KARRAY_SMALL", "5000")
    assert Settings().small_when_hot == Settings().small == 5000


def check_warming(line):
    """Check that NumPy runs the first rounds, and one launch each later one. Returns our scope."""
    ours, theirs = arrays(ka), arrays(np)
    assert launches(line, ours, 20) == 0
    launches(line, ours, WARM)
    assert launches(line, ours, 10) == 10
    launches(line, theirs, WARM + 30)
    assert_same(ours["a"], theirs["a"])
    return ours


@pytest.mark.parametrize("line", STATEMENTS)
def test_a_loop_starts_in_numpy_and_goes_on_in_one_kernel(line):
    check_warming(line)


@pytest.mark.parametrize(
    "result",
    [
        "xp.exp(b * c + 1)",
        "(b * c - 1).sum()",
        "(b * c - 1).std()",
        "(b * c - 1) @ c",
        "abs(b * c + 9) ** 1.5",
        "xp.cumsum(b * c - 1)",
        "xp.tanh((b * c).reshape(100, -1).max(1, keepdims=True))",
        "xp.tanh((b[:, None] * c[:2] - 1).max(1, keepdims=True))",
        "(b * 1e30 - c).astype('f4') * (b + 1j)",
    ],
)
def test_what_rounds_stays_numpys_however_hot(result):
    ours, expected = arrays(ka, 10_000), eval(result, arrays(np, 10_000))
    for _ in range(3):
        launches("a[:] = b * c - b * b + c * c", ours, WARM)
        assert_same(eval(result, ours), expected)
    assert launches("a[:] = b * c - b * b + c * c", ours) == 1


@pytest.mark.parametrize(
    "extreme",
    [
        "((b - b.mean()) * 0).max()",
        "((b - b.mean()) * -0.0).max()",
        "xp.min((c - c.mean()) * 0)",
        "((b - b.mean()) * 0).reshape(100, -1).min(1)",
        "(b * 0 + -xp.nan).max()",
    ],
)
def test_an_extreme_is_numpys_zero_or_nan_however_hot(extreme):
    ours, expected = arrays(ka), eval(extreme, arrays(np))
    launches(STATEMENTS[1], ours, WARM)
    assert launches(STATEMENTS[1], ours) == 1
    assert eval(extreme, ours).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    "result",
    [
        *("xp.maximum(b * 1, c)", "xp.minimum(b * 1, c)", "xp.maximum(0, b * 1)"),
        *("xp.minimum(b[::-1] * 1, 0)", "(b * 1).clip(0, 1)", "xp.clip(b * 1, -1, -0.0)"),
        *("xp.clip(b * 1, 1, 0)", "xp.clip(b * 1, c, 1)", "xp.sign(b * 1)", "xp.ceil(b / 2)"),
        *("xp.floor(b / 2)", "xp.trunc(b / 2)", "xp.rint(b / 2)", "xp.fabs(b / 2)", "+(b * 1)"),
    ],
)
def test_bounds_and_roundings_keep_numpys_zeros_however_hot(result, dtype):
    special = [0.0, -0.0, 1, -1, 3, -5] + [np.nan, np.inf, -np.inf] * (dtype != "i2")
    b, c = np.random.default_rng(0).choice(special, (2, SIZE)).astype(dtype)
    expected, warm = eval(result, {"xp": np, "b": b, "c": c}), arrays(ka)
    ours = {"xp": ka, "b": ka.array(b), "c": ka.array(c)}
    cold = eval(result, ours)
    launches(STATEMENTS[1], warm, WARM)
    with ka.profile() as profile:
        hot = np.array(eval(result, ours))
    assert len(profile.launches) == 1
    assert cold.tobytes() == hot.tobytes() == expected.tobytes()


@pytest.mark.parametrize("step", ["xp.maximum(b - c, 0)", "(b - c).clip(0, 1)"])
def test_a_bound_fuses_where_numpy_picks_the_same_zero(step):
    is_exact = actions._clip_keeps_zeros() if "clip" in step else table._picks_second_zero()
    line, scope = f"a[:] = {step} * c - b * b + c * c", arrays(ka)
    launches(line, scope, WARM)
    assert (launches(line, scope) == 1) == is_exact


def test_a_small_periodic_stencil_starts_in_numpy_and_goes_on_in_kernels():
    line = "a[:] = b + 0.1 * (xp.roll(b, 1) + xp.roll(b, -1, axis=0) - 2 * b); b[:] = a"
    ours = check_warming(line)
    shorter = "a[:] = xp.roll(b, 1) * b - xp.roll(b, -1, axis=0)"
    assert launches(shorter, ours, 3) == 3
    assert_python_calls(shorter, ours, 0)


def test_a_loop_with_nothing_to_fuse_goes_back_to_numpy():
    scope = arrays(ka)
    counts = [launches("xp.evaluate(b + c)", scope, 200) for _ in range(10)]
    assert 0 < sum(counts) < 100
    assert counts[-1] == 0
    launches(STATEMENTS[1], scope, payoff._CALLS_AFTER_LOSING)
    assert launches(STATEMENTS[1], scope) == 1


@pytest.mark.parametrize(
    ("call", "dtype", "size", "is_fused"),
    [
        ("negative(b)", "f8", 100_000, True),
        ("negative(b)", "f4", 100_000, False),
        ("negative(b)", "f4", 200_000, True),
        ("logical_or(b, c)", "f8", 30_000, True),
        ("logical_or(b, c)", "i8", 30_000, False),
    ],
)
def test_a_lone_operation_stays_in_kernels_if_threads_or_vectors_gain(call, dtype, size, is_fused):
    scope = {"xp": ka, "b": ka.array(sample(size, dtype)), "c": ka.array(sample(size, dtype, 1))}
    launches(f"xp.evaluate(xp.{call})", scope, 1500)
    assert launches(f"xp.evaluate(xp.{call})", scope) == is_fused


@pytest.mark.parametrize(("width", "is_fused"), [(2, True), (16, False)])
def test_columns_that_lie_a_cache_line_apart_go_back_to_numpy(width, is_fused):
    scope = arrays(ka, (12_000, width))
    line = "a[:, 0] = 0.5 * (b[:, 0] + b[:, 1]) - c[:, 0] * c[:, 1]"
    assert launches(line, scope, WARM)
    assert launches(line, scope) == is_fused


def test_sizes_that_keep_changing_never_reach_a_kernel():
    scope = arrays(ka)
    sweep = "for n in range(3000, 3100): a[:n] = b[:n] * c[:n] - 1"
    assert launches(sweep, scope, 600) == 0


def test_errors_are_raised_however_hot():
    scope = arrays(ka)
    launches(STATEMENTS[1], scope, WARM)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        launches("b * c / (c - c)", scope)
    with pytest.raises(ValueError, match="broadcast"):
        launches("a[1:] = b * c", scope)
    with pytest.raises(OverflowError):
        launches("(b > c).astype('i1') + 300", scope)


@pytest.mark.parametrize(
    ("line", "size"),
    [(line, size) for line in STATEMENTS for size in (SIZE, 400_000)]
    + [(line, 400_000) for line in LARGE_ONLY],
)
def test_a_known_statement_runs_no_python(line, size):
    scope = arrays(ka, size)
    launches(line, scope, WARM if size == SIZE else 3)
    assert launches(line, scope) > 0
    assert_python_calls(line, scope, 0)


def test_a_launch_that_numpy_could_not_replace_is_no_reason_to_stop_fusing():
    scope = arrays(ka, 30_000)
    line = "a[0] = b.sum() + c.sum() + xp.exp(b).sum(); kept = xp.where(b > c, b, 0); kept.sum()"
    launches(line, scope, 300)
    exec("kept = xp.where(b > c, b, 0)", scope)
    assert scope["kept"].host_array is None


def test_a_loop_whose_long_chains_are_mostly_recomputed_goes_back_to_numpy():
    scope = arrays(ka, 4000)
    line = "t = b\nfor _ in range(20): t = t * c + b\nfor n in range(1, 6): a[:] = t * n"
    assert launches(line, scope, 60)
    assert launches(line, scope, 400) < 400
