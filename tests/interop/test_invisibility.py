"""Importing karray changes nothing for code that does not use it."""

import subprocess
import sys

import pytest

OBSERVE = """
import inspect, json, sys, traceback, warnings
import matplotlib.cbook, numba, numpy, pandas, PIL.Image
from numba.core.dispatcher import Dispatcher

classes = pandas.Series, pandas.DataFrame, pandas.Index, json.JSONEncoder, Dispatcher
owners = *classes, pandas.core.construction, pandas._libs.lib, matplotlib.cbook, PIL.Image
jitted = numba.njit(lambda x: x)


def frames_entered(call):
    files = []
    sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return files


def observe():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = pandas.DataFrame({"x": [1.0, 2]})
        frame[pandas.Series([True, False], [1, 0])]
        frame.set_index("x", verify_integrity=True)
    try:
        pandas.DataFrame(numpy.ones((2, 2, 2)))
    except ValueError as error:
        lines = traceback.format_tb(error.__traceback__)
    calls = lambda: jitted(1.0), lambda: pandas.Series(numpy.ones(2))[[0]].groupby([0]).sum()
    return {
        "warnings": [(each.category, each.filename, each.lineno) for each in caught],
        "traceback": lines,
        "frames": [(call(), frames_entered(call))[1] for call in calls],
        "members": [{name: id(x) for name, x in vars(owner).items()} for owner in owners],
        "signature": inspect.signature(pandas.DataFrame.groupby, follow_wrapped=False),
        "source": inspect.getsource(pandas.DataFrame.set_index),
    }


observe()
before = observe()
import karray

after = observe()
assert len(before["warnings"]) == 2, before["warnings"]
assert before == after, [key for key in before if before[key] != after[key]]
assert pandas.Series(karray.arange(2)).isin(karray.ones(1)).tolist() == [False, True]
assert jitted(karray.ones(2)).tolist() == [1, 1]
"""

OLD_FINDER = """
import sys, karray


class Old:
    def find_module(self, name, path=None):
        return None


sys.meta_path.insert(1, Old())
import pandas

assert pandas.Series(karray.arange(2)).isin(karray.ones(1)).tolist() == [False, True]
"""


@pytest.mark.parametrize("script", [OBSERVE, OLD_FINDER], ids=["libraries", "an old finder"])
def test_nothing_changes(script, tmp_path):
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert not done.returncode, done.stderr
