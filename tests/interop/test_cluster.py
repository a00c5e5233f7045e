"""dask.distributed, on loopback."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/dask_cluster.py"


def test_the_example_spills_loses_a_worker_and_keeps_a_device_for_each():
    command = [sys.executable, EXAMPLE, "cpu", "cpu@nvidia"]
    lines = subprocess.check_output(command, text=True, timeout=300).splitlines()
    (data, memory), (spilled, _), (lost,) = (map(int, re.findall(r"\d+", x)) for x in lines[:3])
    assert data > memory
    assert spilled > 0
    assert lost > 0
    assert lines[3] == "the answer of the workers on [['cpu'], ['cpu@nvidia']] matches NumPy's"
