"""Runs programs under `python`, and under the runner."""

import ast
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import karray as ka

HERE = Path(__file__).parent
RUN = ("-m", "karray", "run")
LIBRARY = {"site_packages__strict_library": (HERE / "installed/strict_library.py").read_text()}
CASES = HERE / "run_cases.py"


def python(directory, *arguments, variables=(), **modules):
    """Writes the given modules, and runs Python beside them. `a__b` is the file `a/b.py`."""
    for name, text in modules.items():
        path = (
            directory / f"{re.sub('(?<=[a-z])__(?=[a-z])', '/', name).replace('site_', 'site-')}.py"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    paths = os.pathsep.join([os.path.dirname(ka.__path__[0]), str(directory / "site-packages")])
    own = {"PYTHONPATH": paths, "KARRAY_SMALL": "0", "KARRAY_FALLBACK": "allow"}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=directory,
        env=os.environ | own | dict(variables),
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout, done.stderr


def differences(directory, cases, device, variables=(), **modules):
    """A report of the functions in the file `cases` that return something else under `python`."""

    def results(*launcher):
        report = directory / "report.json"
        code, _, errors = python(
            directory, *launcher, CASES, cases, report, variables=variables, **modules
        )
        assert code == 0, errors
        return json.loads(report.read_text())

    expected, found = results(), results(*RUN, "--device", device)
    tree = ast.parse(Path(cases).read_text())
    count = sum(getattr(node, "name", "").startswith("case_") for node in tree.body)
    assert len(expected) == count > 0
    broken = [x for x in expected.values() if x.startswith("Traceback")]
    assert not broken, broken
    return "\n".join(
        f"{name}:\n{x}\n{found[name]}" for name, x in expected.items() if x != found[name]
    )
