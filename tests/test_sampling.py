"""`--thin` drops cases, but no test and no device."""

import collections
import subprocess
import sys
from pathlib import Path


def cases_on_each_device(*options):
    command = sys.executable, "-m", "pytest", "-q", "--collect-only", "tests/lang/test_table.py"
    listed = subprocess.check_output([*command, *options], cwd=Path(__file__).parents[1], text=True)
    tests = (line.partition("[") for line in listed.splitlines() if "::" in line)
    return collections.Counter((name, "@nvidia" in case) for name, _, case in tests)


def test_each_test_keeps_a_share_of_its_cases_on_each_device():
    whole, thinned = cases_on_each_device(), cases_on_each_device("--thin", "4")
    assert min(whole.values()) == 1 and max(whole.values()) > 8
    assert thinned == {key: (count + 3) // 4 for key, count in whole.items()}
