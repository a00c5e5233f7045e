"""Large draws give NumPy's samples and leave its state, whoever makes them."""

import numpy as np
import pytest

import karray as ka
from karray.api.random import parallel_pcg64, sampling
from tests.support import assert_same, compiled_only

MODERN = [
    "random((3, 70001))",
    "standard_normal(size=200001)",
    "standard_exponential(200001)",
    "uniform(-1, 2.5, 200001)",
    "normal(scale=3, size=(200001,))",
    "normal(1, 0, 200001)",
    "normal(scale=0, size=200001)",
    "exponential(2, 140000)",
]
LEGACY = [
    "rand(30, 40, 50)",
    "random_sample(40001)",
    "random(size=312 * 200)",
    "uniform(3, -2.5, 40000)",
    "randn(201, 201)",
    "standard_normal(40000)",
    "normal(2, 0.3, 40001)",
    "normal(scale=0, size=40002)",
    "randint(10, size=40000)",
    "randint(-5, 2**32 - 5, (200, 200))",
    "randint(2**40, 2**40 + 2, 40000)",
]


def assert_same_steps(ours, theirs, *steps):
    for step in steps:
        got, expected = (eval(f"rng.{step}", {"rng": rng, "np": np}) for rng in (ours, theirs))
        assert_same(got, expected)
        assert np.asarray(got).tobytes() == np.asarray(expected).tobytes()


@pytest.fixture
def own_fills(monkeypatch):
    """For each draw that asked for one of karray's loops, whether it got it."""
    found, own_fill = [], sampling.own_fill
    monkeypatch.setattr(
        sampling, "own_fill", lambda *a: found.append(own_fill(*a) is not None) or own_fill(*a)
    )
    return found


@pytest.mark.parametrize("loops", ["ours", "numpys"])
@pytest.mark.parametrize("bits", ["PCG64", "PCG64DXSM"])
@pytest.mark.parametrize("call", MODERN)
def test_threads_share_a_draw(bits, call, loops, configure, monkeypatch):
    configure(num_threads=3)
    monkeypatch.setattr(parallel_pcg64, "_SHARE", 2**16)
    if loops == "numpys":
        monkeypatch.setattr(sampling, "own_fill", lambda *_: None)
    joins, join = [], parallel_pcg64._after
    monkeypatch.setattr(parallel_pcg64, "_after", lambda *a: joins.append(join(*a)) or joins[-1])
    ours, theirs = (xp.random.Generator(getattr(xp.random, bits)(5)) for xp in (ka, np))
    # The first step leaves half a word in the generator, which the last step must use.
    assert_same_steps(ours, theirs, "random(3, np.float32)", call, "random(3, np.float32)")
    assert ours.bit_generator.state == theirs.bit_generator.state
    # If all samples are equal, the threads' parts cannot be aligned, so one thread redraws them.
    assert {part is None for part in joins} == {"0, 2" in call or "scale=0" in call}


@compiled_only
@pytest.mark.parametrize("call", MODERN)
def test_our_loops_draw_from_pcg64(call, configure, own_fills):
    configure(num_threads=1)
    ours, theirs = (xp.random.default_rng(11) for xp in (ka, np))
    assert_same_steps(ours, theirs, call, call)
    assert ours.bit_generator.state == theirs.bit_generator.state
    assert own_fills == [True, True]


@compiled_only
@pytest.mark.parametrize("before", ["rand(0)", "randn(1)", "randint(9, size=1)"])
@pytest.mark.parametrize("call", LEGACY)
def test_our_loops_draw_from_the_twister(call, before, own_fills):
    ours, theirs = (xp.random.RandomState(11) for xp in (ka, np))
    assert_same_steps(ours, theirs, before, call, call)
    np.testing.assert_equal(ours.get_state(), theirs.get_state())
    assert own_fills == [True, True]


@compiled_only
def test_our_loops_draw_from_the_global_state(own_fills):
    ka.random.seed(3)
    assert_same_steps(ka.random, theirs := np.random.RandomState(3), *LEGACY)
    np.testing.assert_equal(np.random.get_state(), theirs.get_state())
    assert own_fills == [True] * len(LEGACY)


@compiled_only
def test_a_loop_that_differs_from_numpy_is_not_used(monkeypatch):
    def rounded_otherwise(distribution, generator, line, *parameters):
        from_twister(distribution, generator, line, *parameters)
        line[-1] = np.nextafter(line[-1], 9)

    from_twister = sampling._from_twister
    monkeypatch.setattr(sampling, "_from_twister", rounded_otherwise)
    assert sampling.own_fill.__wrapped__("normal", np.random.MT19937) is None


@pytest.mark.parametrize(
    "call",
    [
        "randint(4, 5, 40000)",
        "randint(0, 2**32 + 1, 40000)",
        "randint(0.5, 7.5, 40000)",
        "randint(0, 9, 40000, np.uint8)",
        "randint(9, None, 40000)",
        "normal([0, 1], 1, (40000, 2))",
    ],
)
def test_numpy_makes_the_other_draws(call):
    assert_same_steps(ka.random.RandomState(2), np.random.RandomState(2), call, "rand(2)")


@pytest.mark.parametrize("family", ["default_rng", "RandomState"])
@pytest.mark.parametrize(
    "call",
    [
        "normal(0, -1, 40000)",
        "uniform(0, np.inf, 40000)",
        "uniform(0, 10**400, 40000)",
        "normal(0, 1, 40000, loc=2)",
        "randint(5, 5, 40000)",
        "rand(200, 200, size=2)",
    ],
)
def test_bad_parameters_are_refused_as_numpy_does(family, call):
    ours, theirs = (getattr(xp.random, family)(2) for xp in (ka, np))
    with pytest.raises(Exception) as expected:
        eval(f"rng.{call}", {"rng": theirs, "np": np})
    with pytest.raises(expected.type):
        eval(f"rng.{call}", {"rng": ours, "np": np})
    assert ours.random() == theirs.random()


def test_a_subclass_sees_the_calls_between_numpys_methods():
    class Zeros(ka.random.RandomState):
        def random_sample(self, size=None):
            return np.zeros(size)

    assert not Zeros(0).rand(200, 200).any()
