"""The kernel examples and the manual's code run, as written, on every device."""

import re
import runpy
from pathlib import Path

import pytest

import karray as ka

ROOT = Path(__file__).parents[1]
EXAMPLES = {path.stem: path for path in sorted((ROOT / "examples/kernels").glob("*.py"))}


def run_example(name):
    """Each checks its own result."""
    return runpy.run_path(str(EXAMPLES[name]), run_name="__main__")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_kernels_and_matches_numpy(device, name, capsys):
    with ka.profile() as profile:
        names = run_example(name)
    assert names["__doc__"]
    assert {launch.device for launch in profile.launches} == {str(device)}
    assert not profile.fallbacks
    own = {x.__name__ for x in names.values() if repr(x).startswith("<karray kernel")}
    assert own <= {launch.name for launch in profile.launches}
    (line,) = capsys.readouterr().out.splitlines()
    assert f" on {device} match" in line


def test_the_index_lists_every_example():
    index = (ROOT / "examples/kernels/README.md").read_text()
    assert EXAMPLES and sorted(re.findall(r"\]\((\w+)\.py\)", index)) == sorted(EXAMPLES)


def test_the_manuals_code_runs(device, tmp_path):
    manual = (ROOT / "docs/kernels.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    # A kernel's source must be in a file.
    script = tmp_path / "manual.py"
    script.write_text("\n".join(blocks))
    with ka.profile() as profile:
        runpy.run_path(str(script))
    assert len(profile.launches) >= len(blocks) > 0
    assert {launch.device for launch in profile.launches} == {str(device)}
