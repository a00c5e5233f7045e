"""A store that broadcasts parts of its own target copies those parts, and then works in place."""

import numpy as np
import pytest

import karray as ka
from karray.dispatch.memory import writes
from tests.support import assert_same, sample

IN_PLACE = [
    "a[:] = xp.minimum(a, xp.add.outer(a[:, 3], a[3]))",
    "a -= a[:, :1] * a[0]",
    "a[1:, 2:] -= a[1:, 5, None] * (a[2, 2:] + b[1:, 2:])",
    "a.T[:] = a.T * a[::-1, 4] + a[1, ::-1, None]",
    "a[:] = a.view('i8')[2] // 2**52 + a",
    "t = a * a[1]; a[:] = t; b[:] = t + a[1]",
    "t = b * a[1]; a[2:] = a[2:] + t[2:] - a[3]; b[:] = t",
    "a[:] = xp.where(a[:, 1:2] > 0, a, a[2])",
]
WITH_A_TEMPORARY = ["a[:] = a[::-1] - a[0]", "a[1:] = a[:-1] * a[1:, :1]"]


def outcome(xp, line):
    scope = {"xp": xp, **{name: xp.array(sample((40, 30), seed=n)) for n, name in enumerate("ab")}}
    with ka.profile() as profile:
        exec(line, scope)
    return scope["a"], scope["b"], profile


@pytest.mark.parametrize("line", IN_PLACE + WITH_A_TEMPORARY)
def test_the_values_are_numpys(device, line):
    with ka.default_device(device):
        *found, profile = outcome(ka, line)
    assert profile.launches
    for ours, numpys in zip(found, outcome(np, line)[:2], strict=True):
        assert_same(ours, numpys)


@pytest.mark.parametrize("line", IN_PLACE + WITH_A_TEMPORARY)
def test_only_other_overlaps_take_a_temporary(line, monkeypatch):
    sources, set_aside = [], writes._set_aside
    monkeypatch.setattr(writes, "_set_aside", lambda x: sources.append(x.shape) or set_aside(x))
    outcome(ka, line)
    assert bool(sources) == (line in WITH_A_TEMPORARY)
