"""`--thin` drops cases, but no test and no device."""

import collections
import subprocess
import sys
from pathlib import Path


def collected(path, *options):
    command = sys.executable, "-m", "pytest", "-q", "--collect-only", path, *options
    listed = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    return [line for line in listed.splitlines() if "::" in line]


def cases_on_each_device(*options):
    tests = (line.partition("[") for line in collected("tests/lang/test_table.py", *options))
    return collections.Counter((name, "@nvidia" in case) for name, _, case in tests)


def test_each_test_keeps_a_share_of_its_cases_on_each_device():
    whole, thinned = cases_on_each_device(), cases_on_each_device("--thin", "4")
    assert min(whole.values()) == 1 and max(whole.values()) > 8
    assert thinned == {key: (count + 3) // 4 for key, count in whole.items()}


def test_no_regime_or_named_device_is_dropped():
    selection = "tests/suites/ufunc_sweep.py", "-k", "refusals or (every_method and hypot)"
    whole = collected(*selection)
    assert len(whole) == 6 and collected(*selection, "--thin", "4") == whole
