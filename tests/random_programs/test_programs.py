"""Deferral is invisible: random programs read the same values from karray and from NumPy."""

import operator

import numpy as np
import pytest

import karray as ka
from karray.api.base import handles
from karray.dispatch.fusion import evaluation, planner
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import sharing, writes
from karray.dispatch.recording import nodes
from tests.random_programs.oracle import Program, check
from tests.random_programs.writer import Writer
from tests.support import assert_same

# Rows and single elements then take the short path to NumPy, and whole arrays take kernels.
MIXED = 30


def test_random_programs_on_the_cpu():
    programs = [Writer(seed, family_size=5).program(12) for seed in range(100)]
    assert sum(len(check(program).launches) for program in programs) > 10 * len(programs)


@pytest.mark.parametrize("lazy", [True, False])
def test_random_programs_on_every_device(device, lazy):
    program = Writer(1001 + lazy, shares_memory=device == "cpu").program(12)
    assert check(program._replace(small=0, lazy=lazy)).launches


def test_a_complex_product_overflows_as_without_fma(device):
    lines = [
        "a = xp.full(40, 3 + 1j)",
        "b = xp.full(40, complex(-inf, 1.5e308))",
        "near(lambda: unfused(a, b))(xp.multiply(a, b, out=a))",
        "assert np.isneginf(np.asarray(a).real).all() and np.isnan(np.asarray(a).imag).all()",
    ]
    assert check(Program(lines)).launches


def test_dot_with_one_zero_keeps_nans(device):
    a, zero = ka.array([[np.nan], [np.inf], [2]] * 20, "float32"), ka.zeros(1, "float32")
    with np.errstate(invalid="ignore"), ka.profile() as profile:
        assert_same(ka.dot(a, zero), np.array([np.nan, np.nan, 0] * 20, "float32"))
    assert profile.launches


def _nothing(*_):
    return None


def _no_readers(direct, spared):
    return [], spared is not None


def _direct_readers(direct, spared, search=writes._live_readers):
    live, found = search(direct, spared)
    return [reader for reader in live if reader in direct], found


def _always(*_):
    return True


def _redefine_under_readers(target, old, source, redefine=writes._redefine):
    # Readers that feed the new value must still be handed over, or the graph would have a cycle.
    feeding = planner.pending_below([source.storage] if isinstance(source, View) else [])
    left = [reader for reader in target.storage.pending_readers() if reader not in feeding]
    target.storage.readers = [ref for ref in target.storage.readers if ref() in feeding]
    redefine(target, old, source)
    evaluation.evaluate(*left)


RULES = {
    "readers come before a write": (writes, "_live_readers", _no_readers),
    "also through dead intermediates": (writes, "_live_readers", _direct_readers),
    "unless they read elsewhere": (writes, "_reads_elsewhere", _always),
    "an overlapping source is set aside": (writes, "_clobbers", _nothing),
    "shared memory overlaps by its bytes": (writes, "may_alias", operator.is_),
    "a stored source becomes a copy": (writes, "_become_copy", _nothing),
    "a redefined value keeps its readers": (writes, "_redefine", _redefine_under_readers),
    "an export is a write": (sharing, "_secure_readers", evaluation.evaluate),
    "shared memory is read at once": (nodes, "_reads_shared", _nothing),
    "a small store is a write": (handles, "_secure_readers", _nothing),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_programs_notice_a_missing_rule(rule, monkeypatch):
    monkeypatch.setattr(*RULES[rule])
    with pytest.raises(AssertionError, match="differ"):
        for seed in range(1000):
            lines = Writer(seed, plain=True).program(30).lines
            check(Program(lines, small=MIXED if "small" in rule else 0))
