"""`python -m karray run`, against `python script.py`."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import karray as ka
from karray.interop import as_numpy


@pytest.fixture
def python(tmp_path):
    """Writes the given modules, and runs Python beside them."""

    def run(*arguments, **modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        paths = [os.path.dirname(ka.__path__[0]), str(tmp_path / "site-packages")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "KARRAY_SMALL": "0"}
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout, done.stderr

    return run


RUN = ("-m", "karray", "run")


def test_only_the_users_modules_get_karray(python, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "library.py").write_text("import numpy")
    script = """
        import multiprocessing, pickle
        import numpy, numpy.lib.stride_tricks, numpy._core.multiarray
        import numpy.lib.stride_tricks as tricks
        from numpy import *
        from numpy import fft
        from numpy.linalg import norm
        import karray, library, mine

        class Point:
            pass

        def device_in_child(point):
            return str(mine.make().device), type(numpy.zeros(2)) is karray.Array, point

        if __name__ == "__main__":
            assert tricks is numpy.lib.stride_tricks is karray.lib.stride_tricks
            assert (zeros, fft, norm) == (karray.zeros, karray.fft, karray.linalg.norm)
            assert "evaluate" not in globals()
            assert library.numpy.__name__ == "numpy"
            assert numpy.__version__ == library.numpy.__version__
            assert type(pickle.loads(pickle.dumps(library.numpy.ones(2)))) is library.numpy.ndarray
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    *found, point = pool.apply(device_in_child, (Point(),))
                    print(*found, type(point) is Point)
    """
    mine = "def make():\n    import numpy as np\n    return np.ones(3)"
    result = python(*RUN, "--device", "cpu@nvidia", "script.py", script=script, mine=mine)
    assert result == (0, "cpu@nvidia True True\n" * 3, "")


@pytest.mark.parametrize("ending", ["import broken", "sys.exit(7)", "raise KeyboardInterrupt", "("])
def test_a_script_starts_and_ends_as_under_python(python, ending):
    script = f"""
        import atexit, sys
        print(sys.argv, sys.path[0], __name__, __file__, __spec__, sys.modules[__name__].sys)
        atexit.register(print, "at exit")
        {ending}
    """
    arguments = ("script.py", "--device", "x", "--", "-h")
    expected = python(*arguments, script=script, broken="raise ValueError('mine')")
    assert expected[0] != 0
    assert python(*RUN, *arguments) == expected


def test_a_missing_script_is_a_clear_error(python):
    message = "karray: cannot open the script 'absent.py': No such file or directory\n"
    assert python(*RUN, "absent.py") == (1, "", message)


def test_the_profile_is_by_line(python):
    script = """
        import numpy as np
        x = np.arange(100.0)
        for _ in range(3):
            total = float((x * x).sum())
        np.polyfit(x, x, 1)
    """
    code, out, err = python(*RUN, "--profile", "--device", "cpu@nvidia", "s.py", s=script)
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in err.splitlines()}
    assert (code, out, list(rows)) == (0, "", ["line", "s.py:5", "s.py:6", "total"])
    assert rows["s.py:5"].endswith("3 (24 bytes) 0 total = float((x * x).sum())")
    assert int(rows["s.py:5"].split()[0]) >= 3
    assert "1 (polyfit)" in rows["s.py:6"]


def test_conversions_share_numpys_memory_where_numpys_do():
    source = np.zeros((2, 3))
    calls = [
        lambda xp: xp.asarray(source),
        lambda xp: xp.asarray(source, float),
        lambda xp: xp.asarray(source, copy=True),
        lambda xp: xp.asarray(source, np.float32),
        lambda xp: xp.asanyarray(source[:, ::2]),
        lambda xp: xp.ascontiguousarray(source),
        lambda xp: xp.asfortranarray(source),
        lambda xp: xp.array(source),
        lambda xp: xp.array(source, copy=None, ndmin=3),
    ]
    pairs = [(call(as_numpy), call(np)) for call in calls]
    before = pairs[0][0] + 1
    source += 5
    assert before.tolist() == [[1] * 3] * 2
    for ours, numpys in pairs:
        assert (type(ours), ours.tolist()) == (ka.Array, numpys.tolist())
    pairs[0][0][1] = 7
    assert source[1, 0] == 7
    with ka.default_device("cpu@nvidia"):
        assert as_numpy.asarray(source).device == "cpu@nvidia"


def test_ndarray_stands_for_both_kinds_of_array():
    class Mine(as_numpy.ndarray):
        def first(self):
            return as_numpy.ndarray.__getitem__(self, 0)

    x = ka.arange(3)
    for array in (x, np.arange(3), x.view(Mine), x.view(as_numpy.ndarray), as_numpy.ndarray(3)):
        assert isinstance(array, as_numpy.ndarray)
        assert len(as_numpy.ndarray.tolist(array)) == 3
    assert not any(isinstance(value, as_numpy.ndarray) for value in (x[0], [1], np.float64(1)))
    assert [type(x), type(np.ones(1))] == [as_numpy.ndarray] * 2
    assert not isinstance(x, Mine)
    assert x.view(Mine).first() == 0
