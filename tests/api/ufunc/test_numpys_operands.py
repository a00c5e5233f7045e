"""Statements that mix karray's arrays with NumPy's own, such as those that a library keeps."""

import numpy as np
import pytest

import karray as ka
from tests.support import assert_python_calls, assert_same, sample

UPDATES = [
    *("n += x", "n *= x + 1", "n -= x * n", "n[1:] += x[1:]", "n[::2] /= x[::2]", "n += x[0]"),
    *("xp.add(x, n[::-1], out=n)", "xp.add(n[:-1], x[1:], out=n[1:])", "xp.add(x.T, n.T, out=n)"),
    *("xp.multiply(n, n, n)", "np.negative(x, out=n)", "xp.less(x, n, out=n)", "xp.modf(x, n, m)"),
    *("xp.add(n, x, out=n, where=x > 0)", "xp.modf(n, m, n)", "xp.add(n, x, out=single)"),
    *("swapped += x", "xp.add(flags, x > 0, out=flags, where=flags[::-1])"),
]


def scope_of(xp):
    n = sample((12, 12))
    ours = {"x": xp.array(sample((12, 12), seed=1)), "xp": xp, "np": np}
    narrow = {"single": n.astype("f4"), "swapped": n.astype(n.dtype.newbyteorder()), "flags": n > 0}
    return {"n": n, "m": n * 2, **narrow, **ours}


@pytest.mark.parametrize("line", UPDATES)
def test_numpys_array_is_updated_in_place(regime, configure, line):
    if "swapped" in line:
        configure(fallback="allow")
    ours, theirs = scope_of(ka), scope_of(np)
    before = dict(ours)
    with ka.profile() as profile:
        exec(line, ours)
    exec(line, theirs)
    for name in ("n", "m", "single", "swapped", "flags"):
        assert ours[name] is before[name]
        np.testing.assert_array_equal(ours[name], theirs[name], strict=True)
    assert_same(ours["x"], theirs["x"])
    if regime == "kernels" and "swapped" not in line:
        assert profile.launches


@pytest.mark.parametrize("regime", ["small", "kernels"], indirect=True)
@pytest.mark.parametrize("update", ["shown += x", "shown[1:] += x[:-1]", "shown += x.T"])
def test_an_export_is_updated_from_its_own_array(regime, update):
    ours, theirs = scope_of(ka), scope_of(np)
    for scope in ours, theirs:
        exec(f"earlier = x * 2; shown = np.asarray(x); {update}", scope)
    assert_same(ours["x"], theirs["x"])
    assert_same(ours["earlier"], theirs["earlier"])


def test_a_kernel_updates_numpys_array_in_one_pass():
    scope = scope_of(ka)
    with ka.profile() as profile:
        exec("n += x * 2", scope)
    assert len(profile.launches) == 1
    assert not profile.allocations


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("n.flags.writeable = False; n += x", ValueError, "read-only"),
        ("flags += x", TypeError, "[Cc]annot cast"),
        ("n[0] += x", ValueError, "non-broadcastable"),
        ("n[:5] @ x[:5]", ValueError, "mismatch"),
    ],
)
def test_a_refused_statement_changes_nothing(regime, line, error, message):
    scope = scope_of(ka)
    with pytest.raises(error, match=message):
        exec(line, scope)
    for name in ("n", "flags"):
        np.testing.assert_array_equal(scope[name], scope_of(np)[name])


@pytest.mark.parametrize(
    "line",
    [
        *("n + x", "n < x", "n @ x", "x @ n[0]", "xp.dot(n, x)", "xp.add(n, m)", "xp.exp(n)"),
        *("n.__iadd__(x)", "xp.add(x, x, out=n)", "n.__setitem__(..., x)"),
    ],
)
def test_small_work_needs_no_python(configure, line):
    configure(small=1000)
    ours, theirs = scope_of(ka), scope_of(np)
    result, expected = eval(line, ours), eval(line, theirs)
    if expected is not None and expected is not theirs["n"]:
        assert_same(result, expected)
    np.testing.assert_array_equal(ours["n"], theirs["n"])
    assert_python_calls(line, ours, 0)


def test_the_default_device_takes_numpys_operands(configure):
    configure(device="cpu@nvidia", small=1000)
    n = sample((12, 12))
    for result in (ka.add(n, n), ka.dot(n, n[0]), ka.exp(n)):
        assert str(result.device) == "cpu@nvidia"
