"""The GPU schedules under Oclgrind's checks for races, bounds and uninitialised values.

Oclgrind has no sub-groups, so the collectives take their paths through local memory here.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def grind(tmp_path):
    """Runs cases up to the first that is faulted; returns their names and Oclgrind's log."""
    assert shutil.which("oclgrind"), "Oclgrind is missing: apt-get install oclgrind"
    log = tmp_path / "log"

    def run(*cases, module="tests.toolchains.under_oclgrind"):
        checks = ["--data-races", "--uninitialized", "--max-errors", "10"]
        # A scatter of one value to repeated indices writes that value twice by design.
        checks += ["--uniform-writes"] * ("lookups" not in cases)
        # Optimised code has instructions that the check for uninitialised values cannot follow.
        options = ["--build-options", "-cl-opt-disable", "--log", log]
        script = [sys.executable, "-m", module, log, *cases]
        own = {"KARRAY_FALLBACK": "error", "KARRAY_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            ["oclgrind", *checks, *options, *script],
            cwd=ROOT,
            env=os.environ | own,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr + log.read_text()
        return done.stdout.splitlines(), log.read_text()

    return run


@pytest.mark.parametrize("group", ["maps", "reductions", "scans", "operators", "products", "sorts"])
def test_the_schedules_match_numpy_and_are_clean(grind, group):
    progress, log = grind(group)
    assert not log, f"{progress[-1]}\n{log}"
    assert progress[-1] == "all done"


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("race", "data race"),
        ("bounds", "Invalid write"),
        ("uninitialised local", "Uninitialized value"),
        ("uninitialised global", "Uninitialized value"),
    ],
)
def test_a_planted_fault_is_reported(grind, fault, report):
    assert report in grind("planted", fault)[1]
