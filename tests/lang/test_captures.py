"""A rebuilt callable keeps what it could see when its snapshot was taken."""

import functools
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pytest

from karray.lang import KernelError
from karray.lang.frontend.captures import Snapshot, rebuild

outer = ModuleType("outer")
outer.inner = ModuleType("outer.inner")


class Point(NamedTuple):
    x: int

    def scaled(self):
        return self.x * outer.inner.scale


class Model:
    @property
    def scale(self):
        return outer.inner.scale

    def __call__(self):
        return self.scale


def recursive(depth=2):
    return recursive(depth - 1) if depth else outer.inner.scale


@pytest.mark.parametrize(
    "function", [Point(1).scaled, Model(), recursive, functools.partial(recursive, 1)]
)
def test_a_later_change_is_seen_by_later_snapshots_only(function):
    outer.inner.scale = 2
    before = Snapshot().take(function)
    assert Snapshot().take(function) == before
    outer.inner.scale = 3
    after = Snapshot().take(function)
    assert (rebuild(before)(), rebuild(after)()) == (2, 3)


def test_state_that_cannot_be_copied_is_refused_when_used():
    rng = np.random.default_rng(0)
    copy = rebuild(Snapshot().take(lambda noisy: rng.random() if noisy else 0))
    assert copy(False) == 0
    with pytest.raises(KernelError, match="cannot capture this Generator"):
        copy(True)
