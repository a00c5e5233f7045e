"""Elements and full reductions: NumPy's own scalars by default, and deferred arrays on request."""

import json
import os
import pickle
import subprocess
import sys

import array_api_compat
import numpy as np
import pytest

import karray as ka

NUMBERS = """
    x[1], x[-1, ...][()], (x + 1)[2], x.flat[1], next(iter(x)), next(x.flat), list(x + 1)[0]
    x[k[1]], x.take(1), xp.unstack(x)[0], k[np.array(1)], xp.choose(k[1], [x[0], x[1]])
    x.sum(), x.max(), k.argmax(), (x > 0).all(), xp.std(x), np.mean(x), xp.count_nonzero(k)
    xp.add.reduce(k), np.maximum.reduce(x), x @ x, x.dot(x), xp.vdot(x, x), xp.einsum("i->", k)
    xp.median(x), xp.ptp(k), xp.nanmax(x), xp.linalg.norm(x), xp.trace(xp.outer(k, k))
    xp.average(x, returned=True)[1], xp.searchsorted(x, 2), xp.interp(0.5, x, x)
    xp.sqrt(4), xp.add(1, 2.5), xp.sum([1, 2]), xp.clip(3, 0, 1), xp.round(2.5), xp.real(1j)
    o + 1, -o, o > 0, xp.sqrt(o), o.sum(), *divmod(o, 2), *xp.modf(o), xp.nan_to_num(o)
    xp.nanmean(o), xp.nanvar(o), xp.nanstd(o, axis=0), xp.var(o, mean=o - 1), o.std(where=o > 0)
"""


@pytest.mark.parametrize("line", NUMBERS.strip().splitlines())
def test_a_single_number_is_numpys_own(line, regime):
    def results(xp):
        x, k, o = xp.array([0.5, 1.5, 2, 4], "f4"), xp.arange(4, dtype="i2"), xp.array(2.25)
        return eval(f"({line})", {"xp": xp, "np": np, "x": x, "k": k, "o": o})

    for ours, theirs in zip(results(ka), results(np), strict=True):
        assert type(ours) is type(theirs) and ours == pytest.approx(theirs)


def test_karrays_own_functions_give_them_too(device):
    x = ka.arange(4.0)
    with ka.profile() as profile:
        found = [
            ka.reduce(lambda a, b: a + b, x),
            ka.special.expit(x[0, ...]),
            ka.random.DeviceGenerator(0).normal(),
        ]
    assert profile.launches and {*map(type, found)} == {np.float64}
    assert json.dumps(found[:2]) == "[6.0, 0.5]"
    ka.evaluate(*found)
    assert not ka.explain(*found)


def test_an_element_of_records_is_numpys_live_view():
    records = ka.zeros(3, [("id", "i4"), ("x", "f8")])
    later, element = records["id"] + 1, records[1]
    element["id"] = 7
    records["x"] = 2
    assert type(element) is np.void and (*element,) == (7, 2)
    assert [tuple(each) for each in records] == [(0, 2), (7, 2), (0, 2)]
    assert later.tolist() == [1, 1, 1]


def test_deferred_scalars_stay_on_their_device(device, array_scalars):
    x = ka.arange(4.0)
    ratio = x.sum() / x[3]
    assert (type(ratio), ratio.device) == (ka.Scalar, device)
    assert ka.explain(ratio) and ratio == 2
    assert x.__array_namespace__() is ratio.__array_namespace__(api_version="2023.12") is ka


@pytest.mark.parametrize("deferred", [False, True])
def test_the_standards_namespace_gives_arrays(deferred, regime, configure):
    configure(array_scalars=deferred)
    x = ka.arange(4.0)
    xp = array_api_compat.array_namespace(x)
    total = xp.sum(x)
    results = [total, total + 1, -total, xp.sqrt(total), xp.max(x) > 0, total[()], total.sum()]
    results += [xp.linalg.vector_norm(x), *xp.unstack(x), xp.special.erf(xp.asarray(0.0))]
    assert array_api_compat.array_namespace(x, *results) is xp
    assert {(each.shape, each.device) for each in results} == {((), x.device)}
    assert (float(total), xp.float64, xp.__array_api_version__) == (6, np.float64, "2025.12")
    assert xp.add.reduce(x) == pickle.loads(pickle.dumps(xp.sum))(x) == 6


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "float64"),
        ({"KARRAY_SCALARS": "array"}, "Scalar"),
        ({"SCIPY_ARRAY_API": "1"}, "Scalar"),
        ({"SCIPY_ARRAY_API": "1", "KARRAY_SCALARS": "numpy"}, "float64"),
        ({"KARRAY_SCALARS": "python"}, "KARRAY_SCALARS must be one of numpy, array"),
    ],
)
def test_the_setting(variables, expected):
    code = "import json, karray; s = karray.ones(2).sum(); print(type(s), json.dumps(s))"
    inherited = {k: v for k, v in os.environ.items() if k != "SCIPY_ARRAY_API"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=inherited | variables, capture_output=True, text=True
    )
    assert expected in done.stderr if done.returncode else f"{expected}'> 2.0" in done.stdout


@pytest.mark.parametrize(("chosen", "expected"), [("", "Scalar"), ("numpy", "float64")])
def test_scipys_switch_counts_when_it_is_set_after_karray_is_imported(chosen, expected):
    code = (
        "import json, os, karray; os.environ['SCIPY_ARRAY_API'] = '1'; from scipy import special;"
        "s = karray.ones(2).sum(); print(type(s).__name__, json.dumps(s))"
    )
    inherited = {k: v for k, v in os.environ.items() if k != "SCIPY_ARRAY_API"}
    environment = inherited | {"KARRAY_SCALARS": chosen}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == [expected, "2.0"]
