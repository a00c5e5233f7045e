"""`karray.special`: SciPy's types, special values and dispatch. tests/accuracy has the errors."""

import itertools
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import karray as ka
from karray import lang
from tests.accuracy import measuring, sampling
from tests.support import DTYPES, assert_same, compare, sample

NAMES = ka.special.__all__
SMALL = 65536

each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_function = pytest.mark.parametrize("name", NAMES)


def nin(name):
    return getattr(ka.special, name).nin


@each_precision
@pytest.mark.parametrize("family", ["special", "special-binary"])
def test_special_values_are_scipys(device, dtype, family):
    family, limits = measuring.FAMILIES[family], np.finfo(dtype)
    values = [0.0, float(limits.smallest_normal), 0.5, 1, 2, 3, 1000, float(limits.max), np.inf]
    values = [*values, *(-value for value in values), np.nan]
    operands = np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()[: family.arity]
    for (name, _), actual in measuring.computed(family.members, operands).items():
        expected = getattr(scipy.special, name)(*operands)
        if name == "erfinv":
            # SciPy drops the sign of a zero from this odd function.
            expected = np.copysign(expected, operands[0])
        exact = ~np.isfinite(expected) | (expected == 0)
        assert_same(actual[exact], expected[exact], label=name)
        assert_same(actual, expected, ulps=24, label=name)


@each_precision
@pytest.mark.parametrize("family", ["special", "special-binary"])
def test_bits_depend_on_neither_size_nor_neighbours(dtype, family, configure):
    family = measuring.FAMILIES[family]
    operands = sampling.Sampler(np.dtype(dtype), seed=0).operands(family.arity, 8000)
    large, order = measuring.computed(family.members, operands), np.argsort(operands[0])
    configure(small=SMALL)
    for function, expected in large.items():
        assert_same(function(*(ka.array(x[order]) for x in operands)), expected[order])
        element = function(*(ka.array(x)[7] for x in operands))
        assert type(element) is ka.Scalar
        assert_same(element, expected[7])


def test_small_calls_compile_once_and_leave_nothing_pending(configure):
    configure(small=SMALL)
    x = ka.array(sample((4, 5)))
    ka.special.xlogy(x, x)
    with ka.profile() as profile:
        results = [ka.special.xlogy(*pair) for pair in ((2, x.T), (x[::2, :1], x[0]), (x[:0], 1))]
    assert not profile.compiles
    assert not ka.explain(*results)


def outcome(function, *operands, **options):
    try:
        result = function(*operands, **options)
    except TypeError:
        return TypeError
    return result.dtype


@each_function
def test_result_types_are_scipys(name, configure):
    configure(fallback="allow")
    ours, theirs = getattr(ka.special, name), getattr(scipy.special, name)
    kinds = [*(np.empty(0, dtype) for dtype in DTYPES), True, 2, 2.0, 2j]
    for operands in itertools.product(kinds, repeat=ours.nin):
        if any(isinstance(x, np.ndarray) for x in operands):
            assert outcome(ours, *operands) == outcome(theirs, *operands), operands
    for operands in itertools.product((2, 2.0), repeat=ours.nin):
        assert outcome(ours, *operands) == outcome(theirs, *operands), operands


@pytest.mark.parametrize("name", ["gammaln", "rel_entr"])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_dtype_out_and_casting_accept_what_scipy_does(name):
    ours, theirs = getattr(ka.special, name), getattr(scipy.special, name)
    choices = "hlefdD", [None, *"lefd"], [None, *"lfD"], ["no", "safe", "same_kind", "unsafe"]
    for code, dtype, out, casting in itertools.product(*choices):
        operands = [np.empty(0, code)] * ours.nin
        options = {"dtype": dtype, "out": out and np.empty(0, out), "casting": casting}
        expected = outcome(theirs, *operands, **options)
        assert outcome(ours, *operands, **options) == expected, (code, options)


def layouts(special, xp):
    x, n = xp.asarray(abs(sample((70, 90)))), xp.asarray(sample(90, np.int8))
    target, narrow = x.copy(), xp.zeros((3, 90), "f4")
    assert special.expit(target, out=target) is target
    special.ndtr(n, narrow[::2])
    return target, narrow, special.xlogy(n, x[::-2]), special.entr(x.T), special.xlogy(x.T, 2)


def test_views_and_empty_arrays(device):
    def results(special, x):
        a, b = x.T[::-1, ::2], x[:70, 3]
        return special.expit(a), special.xlogy(a, b), special.erf(a[:0]), special.rel_entr(a[:0], b)

    compare(
        lambda xp, x: results(ka.special if xp is ka else scipy.special, x),
        sample((140, 263)),
        ulps=6,
    )


@pytest.mark.parametrize(("spec", "small"), [("cpu", 0), ("cpu", SMALL), ("cpu@nvidia", 0)])
def test_layouts_and_out(spec, small, configure):
    configure(device=spec, small=small)
    with ka.profile() as profile:
        results = layouts(ka.special, ka)
        ka.evaluate(*results)
    assert profile.launches
    for actual, expected in zip(results, layouts(scipy.special, np), strict=True):
        assert actual.strides == expected.strides
        assert_same(actual, expected, ulps=6)


@pytest.mark.parametrize("small", [0, SMALL])
def test_a_pending_reader_keeps_the_values_that_out_overwrites(small, configure):
    configure(small=small)
    x = ka.array([0.0, 1.0])
    wide = x + ka.zeros((SMALL, 1))
    ka.special.erfc(x, out=x)
    assert_same(wide[5], [0.0, 1.0])


def test_bad_calls_are_refused():
    x = ka.ones(3)
    with pytest.raises(TypeError, match="takes 2 operands"):
        ka.special.xlogy(x)
    with pytest.raises(ValueError, match="broadcast"):
        ka.special.rel_entr(x, ka.ones(4))
    with pytest.raises(TypeError, match="real numbers, not complex128"):
        ka.special.gammaln(x * 1j)
    with pytest.raises(ValueError, match="read-only"):
        ka.special.erf(x, out=ka.broadcast_to(x, 3))


def test_they_fuse_and_scipys_ufuncs_reach_them(device):
    data = sample(5000)
    x = ka.array(data)
    with ka.profile() as profile:
        result = scipy.special.xlogy(x * x, 1 + ka.special.expit(x)) + scipy.special.ndtr(x)
        ka.evaluate(result)
    assert len(profile.launches) == 1
    assert not profile.transfers
    expected = scipy.special.xlogy(data * data, 1 + scipy.special.expit(data))
    np.testing.assert_allclose(result, expected + scipy.special.ndtr(data), rtol=1e-13, atol=1e-13)


def test_float32_needs_no_float64():
    x = ka.array(sample(100, np.float32))
    results = [getattr(ka.special, name)(*[x] * nin(name)) for name in NAMES]
    for target in ("opencl", "cuda"):
        launches = ka.explain(*results, target=target)
        assert launches
        assert not any("double" in launch.source for launch in launches)


def test_complex_products_with_logarithms(device):
    x, y = sample(3000, complex, 0), sample(3000, complex, 1)
    x[:3], y[:3] = 0, [0, -1, np.nan]
    functions = [measuring.Function("xlogy"), measuring.Function("xlog1py")]
    for (name, _), actual in measuring.computed(functions, (x, y)).items():
        np.testing.assert_allclose(actual, getattr(scipy.special, name)(x, y), rtol=1e-14)


@pytest.mark.parametrize("small", [0, SMALL])
def test_scipy_computes_what_kernels_cannot(small, configure):
    configure(small=small, fallback="allow")
    z = sample(5, complex)
    with ka.profile() as profile:
        assert_same(ka.special.erf(ka.array(z)), scipy.special.erf(z))
        masked = ka.special.erfc(ka.zeros(2), out=ka.zeros(2), where=ka.array([True, False]))
        assert_same(masked, [1.0, 0.0])
        with scipy.special.errstate(singular="raise"), pytest.raises(Exception, match="singular"):
            ka.special.gammaln(ka.zeros(2))
    assert len(profile.fallbacks) == 2


def test_numpys_errstate_is_ignored_as_by_scipy():
    with np.errstate(all="raise"):
        assert_same(ka.special.logit(ka.zeros(2)), scipy.special.logit(np.zeros(2)))


def mixture(x):
    return (
        math.erf(x) + math.erfc(x),
        math.lgamma(x),
        ka.special.rel_entr(abs(x), ka.special.ndtr(0.0)),
        scipy.special.log_ndtr(x),
    )


def test_they_work_in_kernels_and_vectorized_functions(device):
    @ka.kernel
    def fill(out, x):
        (i,) = lang.index()
        out[0, i], out[1, i], out[2, i], out[3, i] = mixture(x[i])

    data = np.append(sample(3000), -np.inf)
    x, out = ka.array(data), ka.empty((4, data.size))
    fill[x.shape](out, x)
    special = ka.special
    expected = [
        special.erf(x) + special.erfc(x),
        special.gammaln(ka.where(ka.isinf(x), np.inf, x)),
        special.rel_entr(abs(x), 0.5),
        special.log_ndtr(x),
    ]
    ka.evaluate(*expected)
    assert_same(out, np.array(expected))
    if device == "cpu":
        assert_same(ka.vectorize(mixture)(x), np.array(expected))


def test_a_kernel_refuses_complex_arguments():
    with pytest.raises(lang.KernelError, match="erf of real numbers only"):
        ka.kernel(lambda z: ka.special.erf(z[0]))[1](ka.ones(1, complex))


def test_functions_pickle_by_name():
    assert pickle.loads(pickle.dumps(ka.special.erf)) is ka.special.erf


def run(script, **environment):
    environment = os.environ | {"KARRAY_FALLBACK": "error", **environment}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert not done.returncode, done.stderr.decode()


def test_scipy_need_not_be_installed():
    run("""if True:
        import sys, pytest
        sys.modules["scipy"] = None
        import karray as ka
        assert ka.special.erf(0.0) == 0 and ka.special.erfc(ka.zeros(10**5))[0] == 1
        with pytest.raises(ka.FallbackError, match="needs SciPy"):
            ka.special.erf(1j)
    """)


def test_scipys_array_api_mode_picks_them():
    script = """if True:
        import numpy as np, karray as ka, scipy.special as sp
        x = ka.array(np.linspace(0.1, 0.9, 1000))
        with ka.profile() as profile:
            for name in ka.special.__all__:
                assert ka.explain(getattr(sp, name)(*[x, 0.5][: getattr(ka.special, name).nin]))
        assert not profile.launches
        assert ka.all(ka.vectorize(lambda v: sp.expit(v))(x) == sp.expit(x))
    """
    run(script, SCIPY_ARRAY_API="1", KARRAY_SMALL="0")
