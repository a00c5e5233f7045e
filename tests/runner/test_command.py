"""`python -m karray run`, against `python script.py`."""

import textwrap
import zipfile

import numpy as np
import pytest

import karray as ka
from karray.interop import as_numpy
from tests.runner.processes import RUN


def test_only_the_users_modules_get_karray(python):
    script = """
        import multiprocessing
        import numpy, numpy.lib.stride_tricks, numpy._core.multiarray
        import numpy.lib.stride_tricks as tricks
        from numpy import *
        from numpy import fft
        from numpy.linalg import norm
        import karray, mine, strict_library as library

        class Point:
            pass

        def device_in_child(point):
            assert library.total(mine.make()) == mine.total() == 3
            return str(mine.make().device), type(numpy.zeros(2)) is karray.Array, point

        if __name__ == "__main__":
            assert tricks is numpy.lib.stride_tricks
            assert tricks.as_strided is karray.lib.stride_tricks.as_strided
            assert (zeros, fft.fft, norm) == (karray.zeros, karray.fft.fft, karray.linalg.norm)
            assert "evaluate" not in globals()
            assert library.np.zeros is not zeros and library.np.__name__ == numpy.__name__
            assert numpy.__version__ == library.np.__version__
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    *found, point = pool.apply(device_in_child, (Point(),))
                    print(*found, type(point) is Point, pool.apply(mine.make).device)
    """
    mine = """
        import strict_library
        def make():
            import numpy as np
            return np.ones(3)
        def total():
            return strict_library.total(make())
    """
    result = python(*RUN, "--device", "cpu@nvidia", "script.py", script=script, mine=mine)
    assert result == (0, "cpu@nvidia True True cpu@nvidia\n" * 3, "")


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


WHERE = """
    import sys, numpy, strict_library
    assert strict_library.total(numpy.ones(2)) == 2
    names = ("__name__", "__file__", "__package__")
    print(sys.argv, sys.path[0], [globals().get(x) for x in names], __spec__ and __spec__.name)
    print(type(numpy.ones(1)).__module__, file=open("kind", "w"))
    raise ValueError
"""


@pytest.mark.parametrize(
    "program", ["-m tool.inner", "-mtool", "tool", "tool.zip", "-- tool/inner.py", "-c"]
)
def test_every_way_to_name_a_program_is_as_under_python(program, python, tmp_path):
    files = {"tool__inner": WHERE, "tool/__main__": WHERE}
    with zipfile.ZipFile(tmp_path / "tool.zip", "w") as archive:
        archive.writestr("__main__.py", textwrap.dedent(WHERE))
    arguments = [*program.split(), *[textwrap.dedent(WHERE)] * (program == "-c"), "--profile", "-m"]
    expected = python(*arguments, **files)
    assert "ValueError" in expected[2] and (tmp_path / "kind").read_text() == "numpy\n"
    assert python(*RUN, *arguments) == expected
    assert (tmp_path / "kind").read_text() == "karray\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m", "name a script, a directory, -m module or -c code"),
        ("--device cpu", "name a script, a directory, -m module or -c code"),
        ("-m absent", "No module named absent"),
        ("--include absent -c 1", "there is no package 'absent' to include"),
        ("--include scipy.absent -c 1", "there is no Python source for 'scipy.absent'"),
        ("--include scikit-image -c 1", "not a name that can be imported"),
        ("--include numpy -c 1", "numpy cannot run on karray"),
    ],
)
def test_a_wrong_command_is_a_clear_error(arguments, message, python):
    code, _, errors = python(*RUN, *arguments.split())
    assert code and message in errors and "Traceback" not in errors


PACKAGE = {
    "site_packages__package__part": """
        import numpy, strict_library
        def kind():
            x = numpy.ones(2)
            return type(x).__module__, int(strict_library.total(x))
    """,
    "site_packages__package__other": """
        import numpy
        def kind():
            return type(numpy.ones(2)).__module__
    """,
}


def test_an_included_package_gets_karray(python):
    script = "from package import part, other; print(*part.kind(), other.kind())"
    for options, expected in [
        ((), "numpy 2 numpy"),
        (("--include", "package"), "karray 2 karray"),
        (("--include=package.part",), "karray 2 numpy"),
    ]:
        assert python(*RUN, *options, "-c", script, **PACKAGE) == (0, f"{expected}\n", "")


def test_install_serves_the_modules_that_come_after(python):
    script = """
        import before, karray
        karray.install("cpu@nvidia", include=["package"])
        karray.install()
        import after, numpy
        from package import part
        print(before.kind(), after.kind(), part.kind(), numpy.ones(1).device)
        karray.install(include="strict_library")
    """
    part = PACKAGE["site_packages__package__part"]
    _, out, errors = python("s.py", s=script, before=part, after=part, **PACKAGE)
    assert out == "('numpy', 2) ('karray', 2) ('karray', 2) cpu@nvidia\n"
    assert "ValueError: strict_library has been imported with NumPy already" in errors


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


def test_what_a_script_leaves_is_finalised(python):
    script = """
        import os

        class Last:
            def __del__(self):
                print("gone")

        last, unclosed = Last(), os.fdopen(os.dup(1), "w")
        unclosed.write("flushed")
    """
    status, printed, _ = python(*RUN, "script.py", script=script)
    assert status == 0 and "gone" in printed and "flushed" in printed


def test_a_compiled_object_with_no_finaliser_is_closed(python, tmp_path):
    script = f"""
        import sqlite3, typing

        class Row:
            def show(self): ...

        # The cache in `typing` keeps the class, and so the program's globals.
        rows: typing.List[Row] = []
        database = sqlite3.connect({str(tmp_path / "rows.db")!r})
        database.executescript("pragma journal_mode = wal; create table rows (x)")
    """
    assert python(*RUN, "script.py", script=script)[0] == 0
    assert [path.name for path in tmp_path.glob("rows.db*")] == ["rows.db"]


def test_a_file_that_an_older_object_holds_is_flushed(python):
    script = """
        import os, textwrap

        class Unhashable(type):
            __hash__ = None

        odd = object.__new__(Unhashable("Odd", (), {}))
        textwrap.TextWrapper.kept = os.fdopen(os.dup(1), "w")
        textwrap.TextWrapper.kept.write("flushed")
    """
    assert python(*RUN, "script.py", script=script)[:2] == (0, "flushed")


def test_numpys_scalars_keep_their_meaning_on_the_left_of_any_operand(python):
    script = """
        import operator, warnings
        import numpy as np

        class Refusing:
            __array_ufunc__ = None
            __add__ = __radd__ = __mul__ = __rmul__ = __gt__ = lambda self, other: "mine"

        class Float(np.float64):
            pass

        arrays = [np.arange(3).astype(code) for code in "?Bqfd"]
        arrays += np.ones(()), np.ones(50000)[::2] * 3, np.ones(2, "f8,f8"), np.array(["a"])
        others = 2, 2.5, np.float32(2), np.int64(3), Float(2), [1, 2], Refusing(), None
        for name in "add sub mul truediv lt le eq ne gt ge iadd".split():
            for x in np.float64(1.5), np.int64(2), Float(1):
                for y in *arrays, *others:
                    for pair in (x, y), (y, x):
                        with warnings.catch_warnings(record=True, action="always") as caught:
                            try:
                                print(name, repr(getattr(operator, name)(*pair)))
                            except TypeError:
                                print(name, "refused")
                        print([str(each.message) for each in caught])
    """
    given = {"script": script, "variables": {"KARRAY_SMALL": "1000"}}
    assert python(*RUN, "script.py", **given) == (0, python("script.py", **given)[1], "")


def test_scipys_ufuncs_keep_their_bits_and_errors_on_small_arrays(python):
    script = """
        import sys, warnings
        import numpy as np
        from scipy import special

        class Claiming:
            def __array_ufunc__(self, *given, **options):
                return "mine"

        line = np.array([0.3, -1.0, 0.0, 2.0, 710.0, np.nan])
        arrays = line, line[::-2], line.reshape(2, 3).T, line.astype("f"), line[:0], line + 1j
        arrays += np.arange(-2, 4), line > 0, np.ones(()), np.linspace(-9, 9, 600)
        for name in "erf expit gammaln log1p psi erfinv spence xlogy eval_hermite airy".split():
            ufunc = getattr(special, name)
            for how in "ignore", "warn", "raise":
                for x in arrays:
                    for first in [(3,), (x,), (Claiming(),)] if ufunc.nin == 2 else [()]:
                        caught = warnings.catch_warnings(record=True, action="always")
                        with caught as warned, special.errstate(all=how):
                            try:
                                found = np.asarray(ufunc(*first, x))
                                print(name, found.dtype, found.strides, found.tolist())
                            except (TypeError, special.SpecialFunctionError) as error:
                                print(name, type(error))
                        print([str(each.message) for each in warned])
        out = np.zeros(6)
        print(special.erf(line, out) is special.erf(line, out=out) is out)
        print(type(special.erf(line)).__module__, file=sys.stderr)
    """
    given = {"script": script, "variables": {"KARRAY_SMALL": "1000", "KARRAY_FALLBACK": "allow"}}
    status, printed, kind = python(*RUN, "script.py", **given)
    assert (status, printed) == (0, python("script.py", **given)[1])
    assert kind.startswith("karray")
