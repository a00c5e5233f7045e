"""Sequences of a few indices are NumPy's to apply, with no Python of karray's in between."""

import numpy as np
import pytest

import karray as ka
from tests.support import assert_python_calls, assert_same, sample

USUAL = [
    *("range(4), i", "i, range(4, 0, -1)", "range(3)", "(0, 1), (1, 2)", "[i, i], 0"),
    *("xp.where(i > 1), 1", "xp.where(i > 9), 1", "..., (1,)", "[[0], [2]], (True, 1)"),
]
UNUSUAL = [
    *("range(0), 0", "(), 0", "range(9), 0", "range(2**70, 2**70 + 1)", "(0.5,), 0"),
    *("(i, i[:2]), 0", "(i, 1), 0", "(True, False, True, True, False), 0", "(i > 1,), 0"),
    *("(i[0, ...], 1), 0", "(slice(1),), 0", "(None,), 0", "(i * 1.0,), 0", "range(-2, 2), 1"),
]


@pytest.fixture(autouse=True)
def _numpy_gets_small_work(configure):
    configure(small=1000, fallback="allow")


def scope_of(xp):
    return {"xp": xp, "a": xp.array(sample((5, 6))), "i": xp.array([3, 0, 2, 2])}


def outcome(xp, key):
    scope = scope_of(xp)
    try:
        exec(f"picked = a[{key}]; a[{key}] *= -2", scope)
    except (IndexError, ValueError, OverflowError) as error:
        return type(error)
    return scope["picked"], scope["a"]


@pytest.mark.parametrize("key", USUAL + UNUSUAL)
def test_a_sequence_in_a_key_selects_as_in_numpy(key):
    ours, numpys = outcome(ka, key), outcome(np, key)
    if type(numpys) is type:
        assert ours is numpys
    else:
        for found, expected in zip(ours, numpys, strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize("key", USUAL)
def test_a_usual_sequence_runs_no_python(key):
    assert_python_calls(f"a[{key}] *= 1", scope_of(ka), 0)
