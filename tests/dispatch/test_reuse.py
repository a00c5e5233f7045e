"""A loop stops computing a value twice, and nothing else is stored for that."""

import numpy as np
import pytest

import karray as ka
from karray.dispatch.fusion import reuse
from karray.launch.device import CPU
from tests.random_programs import oracle
from tests.random_programs.writer import Writer
from tests.support import assert_same, sample

SIZE = reuse.LEAST_SIZE


@pytest.fixture(autouse=True)
def _no_history():
    CPU.engine.plans.clear()
    yield
    CPU.engine.plans.clear()


def step(u):
    return u + 0.01 * (u * (1 - u) * (u - 0.3) - u / 7)


def is_stored(x):
    return x.graph_view.storage.node is None


def test_a_state_that_each_step_reduces_comes_to_be_stored_by_the_reduction():
    ours, theirs, stored = ka.array(abs(sample(SIZE)) % 1), abs(sample(SIZE)) % 1, []
    for _ in range(12):
        ours, theirs = step(ours), step(theirs)
        assert ours.max() == theirs.max()
        stored.append(is_stored(ours))
    assert not stored[0]
    assert all(stored[5:])
    assert_same(ours, theirs)


def test_a_sum_keeps_its_bits_once_its_operand_is_stored():
    u, sums, stored = ka.array(sample(SIZE, "f4")), set(), []
    for _ in range(5):
        v = step(u)
        sums.add(v.sum().tobytes())
        stored.append(is_stored(v))
        ka.evaluate(v)
    assert stored == [False, False, True, True, True]
    assert len(sums) == 1


def test_a_value_that_is_no_longer_needed_ceases_to_be_stored():
    u, stored = ka.array(sample(SIZE)), []
    for turn in range(60):
        v = step(u)
        v.max()
        stored.append(is_stored(v))
        if turn < 3:
            ka.evaluate(v)
    assert stored[3]
    assert not any(stored[40:])


@pytest.mark.parametrize(
    ("value", "afterwards"),
    [
        ("step(u)", "None"),
        ("step(u)", "ka.evaluate(v[:100] + 1)"),
        ("step(u)", "turn % 4 or ka.evaluate(v)"),
        ("u * 2", "ka.evaluate(v)"),
        ("step(u[:512, None] - row)", "ka.evaluate(v)"),
    ],
    ids=["unused", "a few elements", "seldom", "cheap", "far larger than its inputs"],
)
def test_other_values_stay_unstored(value, afterwards):
    u, row = ka.array(sample(SIZE)), ka.array(sample(512))
    scope = {"ka": ka, "step": step, "u": ka.array(u[:512]) if "row" in value else u, "row": row}
    ka.evaluate(scope["u"])
    for scope["turn"] in range(12):
        scope["v"] = eval(value, scope)
        scope["v"].max()
        assert not is_stored(scope["v"])
        eval(afterwards, scope)


def test_random_programs_give_numpys_answers_if_every_kept_value_is_expected(monkeypatch):
    stored, expected = [], reuse.Reuse.expected

    def noted(self, storages):
        found = expected(self, storages)
        stored.append(found is not None)
        return found

    monkeypatch.setattr(reuse, "_is_worth_watching", lambda storage, _: bool(storage.node))
    monkeypatch.setattr(reuse, "_LEAST_REPEATS", 0)
    monkeypatch.setattr(reuse.Reuse, "expected", noted)
    for seed in range(12):
        oracle.check_tiers(Writer(seed, family_size=5).program(12))
    assert np.sum(stored) > 20
