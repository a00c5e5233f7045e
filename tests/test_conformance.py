"""`python -m karray check` passes on a sound device, and says what is wrong with a faulty one."""

import subprocess
import sys

import pytest

import karray as ka
from karray import conformance
from karray.launch.engine import Engine


def run_check(spec):
    command = [sys.executable, "-m", "karray", "check", "--device", spec]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_sound_device_passes():
    run = run_check("cpu@nvidia")
    assert run.returncode == 0, run.stdout
    assert f"{len(conformance.CHECKS)} of {len(conformance.CHECKS)} checks passed" in run.stdout


def test_a_wrong_device_spec_is_named():
    run = run_check("gpu")
    assert run.returncode == 1
    assert "'gpu' not understood" in run.stderr


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("no contraction, division, subnormals", " = fadd ", " = fadd contract "),
        ("integer arithmetic", " = ashr ", " = lshr "),
        ("automatic launches of awkward shapes", " = add i8 ", " = sub i8 "),
    ],
)
def test_a_faulty_compiler_is_found(monkeypatch, capsys, name, right, wrong):
    device = ka.Device("cpu@apple")
    engine = Engine("faulty", device.engine.backend, device.limits, device.tuning)

    def render(kernel, render=engine._render):
        return render(kernel).replace(right, wrong).replace(" = fmul ", " = fmul contract ")

    monkeypatch.setattr(engine, "_render", render)
    monkeypatch.setattr(device, "engine", engine)
    monkeypatch.setattr(conformance, "CHECKS", {name: conformance.CHECKS[name]})
    assert conformance.run(device) == 1
    assert "FAILED" in capsys.readouterr().out
