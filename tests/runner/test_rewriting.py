"""Tools that look at a program see it as it was written."""

import dis
import marshal
import sys
import textwrap

import pytest

from karray.runner import rewriting
from tests.runner.processes import RUN

CHAINS = """
def chains(data, other):
    result = (
        other.copy()
        .copy()
        .get("a", str)(
            data,
        )
    )
    items = [
        other[key] for key in
        sorted(other, key=other.get)
    ]
    other[data] = (
        result
        .upper()
        .lower()
    )
    return (
        result,
        items,
    )
"""


def gates_in(source):
    """How many times the functions of this module load the gate."""
    code = rewriting.of_source(textwrap.dedent(source), "<test>")
    rest, count = [code], 0
    while rest:
        code = rest.pop()
        rest += rewriting.inner_codes(code)
        loads = (
            x for x in dis.get_instructions(code) if x.argval is rewriting._GATES[rewriting._GATE]
        )
        count += len(list(loads))
    return count


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("def f(x): return x\nf(f(1))", 0),
        ("import math, numpy as np\ndef f(x): return np.sin(math.sqrt(len(x)))", 0),
        ("def f(a):\n for i in range(9): a[i, i + 1] = 2 * i; print(a[i] + a[i - 1])", 0),
        ("def f(k):\n d, s = {}, []\n d[k] = d.get(k)\n s.append(k)", 0),
        ("class A:\n def f(self, x): self.x = self.f(x)", 0),
        ("def f(a, b): return a * b + a", 0),
        ("class A(object):\n def f(s): pass\nclass B(A): pass\nb = B()\nb.f()\nb.x = b", 0),
        ("class A:\n def f(s): pass\nclass B(A):\n def g(self, x): self.x = x; super().f()", 0),
        ("import lib\nclass B(lib.A):\n def g(self, x): self.x = x; super().g(); self.g()", 2),
        ("class A:\n @wrap\n def f(self, x): self.x = x", 2),
        ("import lib\nclass A(lib.B):\n def f(s): pass\na = A()\na.f()", 2),
        ("import lib\nclass A(metaclass=lib.M):\n def f(s): pass\na = A()\na.f()", 2),
        ("class A:\n def __new__(c): pass\n def f(s): pass\na = A()\na.f()", 2),
        ("class A:\n def __getitem__(s, k): pass\na = A()\nb = a[1:]\nb.sum()", 1),
        ("class A:\n def f(s): pass\nclass Mixin:\n def g(self, x): self.h(x)", 1),
        ("def f(a):\n r = range(9)\n print([a[i] + a[min(i, 2)] for i in reversed(r)])", 0),
        ("def f(a, b):\n for i, k in enumerate(b): print(a[i], a[k]); a = b", 1),
        ("def f(a, range):\n for i in range(9): print(a[i]); a = 0", 2),
        ("class A: pass\na = A()\na.given_elsewhere(a)", 1),
        ("import lib\ndef f(x): return x\nf = lib.g\nf(1)", 1),
        ("def f(x): return x\ndef g():\n global f\n f = 1\nf(1)", 1),
        ("def f(x): return x\ndef g(f): return f(1)", 1),
        ("def f(x): return x\n[f(1) for f in ()]", 1),
        ("from lib import *\nlen(1)", 1),
        ("from lib import sum\nsum(1)", 1),
        ("class A:\n def len(self): pass\n def f(self, x): return self.g(len(x))", 1),
        ("def f(a, k):\n i = 0\n i += k\n print(a[i])", 1),
        ("def f(a, x): a[0] -= x", 1),
        ("def f(a):\n d = {}\n for d in a: d.get(1)", 1),
        ("def f(a):\n d = {}\n with a as d: d.get(1)", 1),
        ("import numpy as np\nnp.random.RandomState(1)", 1),
        ("import numpy as np\na = np.zeros(9)\ndef f(k, x): a[k] = x; a.put(k, x)", 0),
        ("import numpy as np\ndef f(k, x):\n a = np.zeros(9, like=x)\n a[k] = x", 1),
        ("import re\np = re.compile('')\ndef f(s):\n m = p.match(s)\n return m.group(s)", 0),
        ("import re\ndef f(p, s):\n m = p.match(s)\n return m.group(s)", 2),
        ("model = None\ndef f(x): return model.predict(x)", 1),
        ("import collections as c\nq = c.Counter()\nq.f = id\nq.f(q)", 1),
    ],
)
def test_only_what_may_reach_a_library_is_checked(source, count):
    assert gates_in(source) == count


@pytest.mark.parametrize(
    "body",
    [
        "if False: print([i for i in x])\n return g(x)",
        "if g: return 3 or sum(i for i in x)\n return x[1] * x[0]",
        "if x:\n  while True: return g(x)\n  g = lambda: 0\n return (lambda: 3)()",
    ],
)
def test_unreachable_functions_do_not_upset_the_rewriting(body):
    scope = {}
    exec(rewriting.of_source(f"def f(g, x):\n {body}", "<test>"), scope)
    assert scope["f"](sum, [1, 2]) == 3


def test_a_tracer_sees_the_same_lines():
    def lines(code):
        seen, scope, earlier = [], {}, sys.gettrace()

        def trace(frame, event, _):
            if frame.f_code.co_filename == "<test>":
                seen.append((event, frame.f_lineno))
                return trace
            return None

        exec(code, scope)
        sys.settrace(trace)
        try:
            scope["chains"]("x", {"b": 1})
        finally:
            sys.settrace(earlier)
        return seen

    assert gates_in(CHAINS) > 5
    assert lines(rewriting.of_source(CHAINS, "<test>")) == lines(compile(CHAINS, "<test>", "exec"))


def test_annotations_and_deep_formulas_are_left_as_they_are():
    scope = {}
    source = "from __future__ import annotations\ndef f(x: A[B].c(1)) -> A[B]: pass"
    exec(rewriting.of_source(source, "<test>"), scope)
    assert scope["f"].__annotations__ == {"x": "A[B].c(1)", "return": "A[B]"}
    exec(rewriting.of_source("x = 1\ny = " + " + ".join(["x"] * 2000), "<test>"), scope)
    assert scope["y"] == 2000


def test_the_bytecode_cache_holds_what_python_compiles(python, tmp_path):
    helper = "import strict_library\ndef total(x): return strict_library.total(x)\n" + "#" * 3000
    script = "import helper, numpy; print(helper.total(numpy.ones(2)))"
    writing = {"PYTHONDONTWRITEBYTECODE": "", "KARRAY_CACHE_DIR": str(tmp_path / "cache")}
    assert python(*RUN, "-c", script, helper=helper, variables=writing) == (0, "2.0\n", "")
    (cached,) = tmp_path.glob("__pycache__/helper.*")
    expected = compile(helper, str(tmp_path / "helper.py"), "exec")
    assert marshal.loads(cached.read_bytes()[16:]) == expected
    assert python(*RUN, "-c", script, variables=writing) == (0, "2.0\n", "")
    edited = helper.replace("(x)\n", "(x) + 10\n")
    assert python(*RUN, "-c", script, helper=edited, variables=writing) == (0, "12.0\n", "")


def test_pytest_explains_assertions_and_its_tests_have_karray(python, tmp_path):
    tests = """
        import pytest, strict_library
        np = pytest.importorskip("numpy")

        @pytest.fixture
        def x():
            return np.ones(2)

        def test_passes(x):
            assert type(x).__module__ == "karray" and strict_library.total(x) == 2
            assert type(x) is np.ndarray

        def test_fails(x):
            assert strict_library.total(x + 1) == 5
    """
    writing = {"PYTHONDONTWRITEBYTECODE": ""}
    code, out, _ = python(*RUN, "-m", "pytest", "-q", test_it=tests, variables=writing)
    assert code == 1 and "1 failed, 1 passed" in out
    assert "assert np.float64(4.0) == 5" in out and "(array([1., 1.]) + 1)" in out
    assert not list(tmp_path.glob("__pycache__/test_it*"))


def test_pdb_steps_as_under_python(python):
    script = """
        import io, pdb, sys, numpy as np, strict_library
        def mine(x):
            return x + 1
        steps = "b mine; c; r; n; n; n; p y; n; p sorted(locals())[-3:]; c"
        commands = io.StringIO(steps.replace("; ", "\\n"))
        x = np.ones(2)
        pdb.Pdb(stdin=commands, stdout=sys.stdout, nosigint=True, readrc=False).set_trace()
        x += 1
        y = mine(x)
        z = strict_library.total(
            y,
        )
        print(z)
    """
    expected = python("s.py", s=script)
    assert "array([3., 3.])" in expected[1]
    assert python(*RUN, "s.py") == expected


@pytest.mark.parametrize("warning", ["1 is 1", "'\\d'"])
def test_an_import_repeats_no_warning(warning, python):
    script = """
        import warnings
        for name in "ab":
            warnings.warn("once")
            __import__(name)
    """
    expected = python("-Wdefault", "s.py", s=script, a=warning, b="")
    assert expected[2].count("Warning") == 2
    assert python("-Wdefault", *RUN, "s.py", a=warning + " ") == expected


def test_numba_and_kernels_compile_the_programs_functions(python):
    script = """
        import karray as ka, numba, numpy as np
        from karray import lang
        from helper import double

        @numba.njit(cache=True)
        def total(x):
            return x.sum() + np.sum(x[1:])

        @ka.kernel
        def scale(x, functions):
            (i,) = lang.index()
            x[i] = functions[1](double(x[i]))

        x = np.ones(4)
        with ka.profile() as profile:
            scale[x.shape](x, (lambda v: double(v) + 1, lambda v: double(v) + 2))
            y = np.vectorize(lambda v: double(v) if v > 0 else v)(x)
        print(total(x), y, "scale" in [each.name for each in profile.launches], profile.fallbacks)
    """
    result = python(*RUN, "s.py", s=script, helper="def double(v): return 2 * v")
    assert result == (0, "42.0 [12. 12. 12. 12.] True []\n", "")


def test_a_modules_warning_points_at_its_importer(python):
    old = "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)"
    expected = python("s.py", s="import old", old=old)
    assert "s.py:1: DeprecationWarning" in expected[2]
    assert python(*RUN, "s.py") == expected
