"""`karray.random` gives NumPy's streams."""

import copy
import importlib.util
import inspect
import pickle

import numpy as np
import pytest

import karray as ka
from tests.support import assert_python_calls, assert_same

PARAMETERS = {
    "beta f gamma noncentral_chisquare uniform vonmises wald": (2, 3),
    "gumbel laplace logistic lognormal normal integers randint": (1, 9),
    "chisquare exponential pareto poisson power rayleigh weibull zipf choice": (5,),
    "standard_gamma standard_t": (2.5,),
    "random random_sample standard_cauchy standard_exponential standard_normal": (),
    "binomial negative_binomial": (7, 0.3),
    "geometric logseries": (0.3,),
    "hypergeometric noncentral_f triangular": (3, 4, 5),
    "dirichlet": ([1, 2],),
    "multinomial": (5, [0.2, 0.8]),
    "multivariate_normal": ([0, 1], [[2, 1], [1, 2]]),
    "multivariate_hypergeometric": ([3, 4], 2),
}


def seeded_module(xp):
    xp.random.seed(7)
    return xp.random


SOURCES = {
    "Generator": lambda xp: xp.random.default_rng(7),
    "RandomState": lambda xp: xp.random.RandomState(7),
    "functions": seeded_module,
}


@pytest.fixture(autouse=True)
def keep_the_global_state():
    state = np.random.get_state()
    yield
    np.random.set_state(state)


@pytest.mark.parametrize("source", SOURCES)
def test_every_distribution_continues_numpys_stream(device, source):
    def draws(xp):
        rng = SOURCES[source](xp)
        return [
            getattr(rng, name)(*parameters, size=size)
            for names, parameters in PARAMETERS.items()
            for name in names.split()
            for size in (None, 3, (2, 0), ())
            if hasattr(rng, name)
        ]

    with ka.profile() as profile:
        drawn = draws(ka)
    assert len(drawn) > 140 and not profile.fallbacks
    assert bool(profile.transfers) == (str(device) != "cpu")
    for ours, theirs in zip(drawn, draws(np), strict=True):
        assert_same(ours, theirs)
        if type(theirs) is np.ndarray:
            assert type(ours) is ka.Array and ours.device is device
        else:
            assert type(ours) is type(theirs)


def test_arrays_as_arguments(agree):
    lines = """
        r.normal(v, abs(a))
        r.uniform(high=a.max(), size=k[:2].tolist())
        r.poisson(u[1], size=(k[0], 2))
        r.choice(v, 9, p=abs(v) / abs(v).sum())
        r.choice(a=v, size=(2, 2), replace=False)
        float(r.choice(v))
        r.choice(["a", "b"], 3)
        r.permutation(a), r.permutation(k[0]), r.permutation(e)
        b = a + 1; r.shuffle(a), b, r.random()
        r.shuffle(x=a[::-1, 1]); r.shuffle(a[1:]); r.shuffle(e); r.shuffle(na); r.random()
        rows = [a[0], a[1], a[2]]; r.shuffle(rows); rows
    """.strip().splitlines()
    more = """
        r.choice(t, 2, axis=1).ravel(), r.choice(a), r.permutation(t, axis=-1).ravel()
        r.shuffle(t, 2); r.random()
        r.permuted(a, axis=1), r.permuted(a, axis=0, out=a) is a, r.permuted(x=b, out=F) is F
        c = a.copy(); b = c + 1; r.random(out=c) is c, b, c
        g = f.copy(); r.standard_normal(None, np.float32, g) is g, g
        r.standard_gamma(v * v, out=a[1])
        r.random(out=na) is na
    """.strip().splitlines()
    table = [f"r = xp.random.default_rng(k[0]); {line.strip()}" for line in lines + more]
    table += [f"r = xp.random.RandomState(k); {line.strip()}" for line in lines]
    table += [f"r = xp.random; r.seed(k[0]); {line.strip()}" for line in lines]
    agree("\n".join(table), computes=False)


def test_bad_arguments(refuse):
    refuse("""
        xp.random.default_rng(0).normal(0, -abs(v))  # scale
        xp.random.default_rng(0).random(3, out=a[0])  # size must match
        xp.random.default_rng(0).random(out=i[0])  # wrong type
        xp.random.default_rng(0).random(out=xp.broadcast_to(v, (1, 4)))  # writable
        xp.random.default_rng(0).shuffle(xp.broadcast_to(v, (2, 4)))  # read-only
        xp.random.default_rng(0).shuffle(a, axis=2)  # axis 2
        xp.random.default_rng(0).choice(v, 5, replace=False)  # larger sample
        xp.random.default_rng(0).choice(v, nothing=1)  # nothing
        xp.random.default_rng(v)  # seed
        xp.random.choice(a)  # 1-dimensional
    """)


def test_results_go_where_the_arguments_are_and_elements_stay_there():
    data = ka.array(np.arange(6000.0).reshape(100, 60), device="cpu@nvidia")
    rng = ka.random.default_rng(0)
    with ka.profile() as profile:
        rng.shuffle(data)
        results = [data, rng.choice(data, 5), rng.permutation(data)]
        ka.evaluate(*results)
    assert max(transfer.nbytes for transfer in profile.transfers) <= 100 * 8
    assert {x.device for x in (*results, rng.normal(data))} == {data.device}
    with ka.default_device(data.device):
        assert rng.normal(ka.ones(2, device="cpu")[0], size=3).device is data.device


def test_a_draw_on_the_cpu_is_not_copied_and_a_chosen_object_is_left_alone():
    with ka.profile() as profile:
        drawn = ka.random.rand(100_000)
    assert not profile.allocations and ka.explain(drawn + 1)
    objects = np.empty(1, object)
    objects[0] = np.ones(3)
    assert ka.random.choice(objects) is objects[0]


def test_the_functions_share_numpys_global_state():
    ka.random.seed(3)
    state = ka.random.get_state()
    mixed = [ka.random.randn(), np.random.randn(), ka.random.rand(), ka.random.bytes(2)]
    ka.random.set_state((state[0], ka.array(state[1]), *state[2:]))
    assert mixed == [np.random.randn(), ka.random.randn(), np.random.rand(), np.random.bytes(2)]
    assert pickle.loads(pickle.dumps(ka.random.rand)) is ka.random.rand


@pytest.mark.parametrize("name", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_bit_generators_spawn_copy_and_pickle(name):
    def draws(xp):
        kind, seed = getattr(xp.random, name), xp.asarray([5, 6])
        rng = xp.random.Generator(kind(xp.random.SeedSequence([seed[0], 1]).spawn(2)[1]))
        legacy = xp.random.RandomState(kind(seed[1]))
        # This leaves a second normal number in the state.
        legacy.normal()
        copies = [*pickle.loads(pickle.dumps([rng, legacy])), *copy.deepcopy([rng, legacy])]
        return [each.normal(size=3) for each in (rng, legacy, *copies, *rng.spawn(2))]

    for ours, theirs in zip(draws(ka), draws(np), strict=True):
        assert type(ours) is ka.Array
        assert_same(ours, theirs)


def test_the_classes_stand_for_numpys():
    class Dice(ka.random.Generator):
        pass

    ours, theirs = ka.random.default_rng(0), np.random.default_rng(0)
    assert isinstance(ours, np.random.Generator) and isinstance(theirs, ka.random.Generator)
    assert isinstance(ours.bit_generator, ka.random.PCG64) and not isinstance(ours, Dice)
    assert isinstance(Dice(ours.bit_generator), Dice)
    assert not isinstance(ours, ka.random.RandomState)
    assert ka.random.default_rng(ours) is ours
    assert ka.random.default_rng(theirs).bit_generator is theirs.bit_generator


@pytest.mark.parametrize("source", ["Generator", "RandomState"])
def test_scipy_takes_our_generators_on_any_device(device, configure, source):
    from scipy import sparse, stats

    # SciPy factorises what it has drawn, and not every device has a library for that.
    configure(fallback="allow")

    def results(rng):
        return (
            stats.gamma.rvs(2, size=5, random_state=rng),
            sparse.random_array((6, 6), density=0.3, rng=rng).toarray(),
            stats.special_ortho_group.rvs(3, random_state=rng),
        )

    class Moving(getattr(np.random, source)):
        """NumPy's draws, factorised by the same library as ours."""

        def normal(self, *args, **kwargs):
            return ka.array(super().normal(*args, **kwargs))

    numpys = Moving(np.random.PCG64(7) if source == "Generator" else 7)
    for ours, theirs in zip(results(SOURCES[source](ka)), results(numpys), strict=True):
        assert_same(ours, np.array(theirs))


def test_what_a_generator_gives_does_not_depend_on_its_caller(tmp_path):
    path = tmp_path / "site-packages" / "library.py"
    path.parent.mkdir()
    path.write_text("import numpy\ndef noise(rng): return rng.normal(size=3)")
    library = importlib.util.module_from_spec(importlib.util.spec_from_file_location("x", path))
    library.__spec__.loader.exec_module(library)
    assert type(library.noise(ka.random.default_rng(0))) is ka.Array


@pytest.mark.parametrize("source", SOURCES)
def test_a_draw_of_one_number_runs_no_python(source):
    ours, theirs = (SOURCES[source](xp) for xp in (ka, np))
    line = "drawn = rng.random(), rng.normal(1, scale=2.0), rng.standard_normal(), rng.beta(2, 3)"
    scopes = {"rng": ours}, {"rng": theirs}
    SOURCES[source](ka)
    assert_python_calls(line, scopes[0], 0)
    SOURCES[source](np)
    exec(line, scopes[1])
    assert scopes[0]["drawn"] == scopes[1]["drawn"]


def test_draws_pass_for_functions():
    for ours, theirs in (
        (ka.random.normal, np.random.normal),
        (
            ka.random.Generator.random,
            np.random.Generator.random,
        ),
    ):
        assert pickle.loads(pickle.dumps(ours)) is ours is copy.deepcopy(ours)
        assert inspect.isroutine(ours) and inspect.signature(ours) == inspect.signature(theirs)
        assert (ours.__name__, ours.__doc__) == (theirs.__name__, theirs.__doc__)
    bound = ka.random.default_rng(1).random
    assert pickle.loads(pickle.dumps(bound))() == bound()
