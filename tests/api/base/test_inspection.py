"""The namespace, `evaluate`, `explain`, `profile`, and the command line."""

import os
import subprocess
import sys

import numpy as np
import pytest

import karray as ka

OWN_NAMES = {"Array", "Scalar", "Device", "FallbackError", "FallbackWarning"}
OWN_NAMES |= {"clear_caches", "default_device", "devices", "evaluate", "explain", "profile"}
OWN_NAMES |= {"asnumpy", "install", "load_ipython_extension", "kernel", "reduce", "scan", "special"}


def test_the_namespace_is_numpys_names_and_a_few_more():
    assert set(dir(ka)) - set(dir(np)) == OWN_NAMES
    assert set(ka.__all__) <= set(dir(ka))


def test_explain_lists_what_evaluate_then_runs():
    x = ka.array(np.arange(5.0))
    y = x * x + 1
    with ka.profile() as profile:
        planned = ka.explain(y)
        assert "__global__" in ka.explain(y, target="cuda")[0].source
        assert not profile.launches
        ka.evaluate(y, x, y[1:])
        ka.evaluate(y)
        ka.evaluate()
    assert len(planned) == 1
    assert planned == profile.launches
    assert planned[0].name in str(planned)
    assert str(planned) in str(profile)
    assert not ka.explain(y)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="list"):
        ka.evaluate([1.0])
    with pytest.raises(ValueError, match="metal"):
        ka.explain(ka.ones(1), target="metal")


def test_without_deferral_nothing_is_left_pending(configure):
    configure(lazy=False)
    x = ka.arange(5.0)
    made = [x, x + 1, x.sum(), x[0], x.copy(), x.imag, ka.zeros(3), ka.full((2, 5), x), ka.eye(2)]
    assert not ka.explain(*made, ka.linspace(0, 1, 5), ka.where(x, 1, 0))


def _info(**environment):
    command = [sys.executable, "-m", "karray", "info"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_info_lists_the_devices():
    run = _info(KARRAY_DEVICE="cpu")
    assert run.returncode == 0, run.stderr
    for text in ka.__version__, "default device: cpu", *(f"\n{d}: {d.name}" for d in ka.devices()):
        assert text in run.stdout


def test_info_reports_a_bad_default_device():
    run = _info(KARRAY_DEVICE="abacus")
    assert run.returncode == 1
    assert "abacus" in run.stderr
    assert "Traceback" not in run.stderr
