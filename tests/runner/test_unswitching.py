"""A loop tests its steady variables once, and means the same whichever copy of it runs."""

import ast
import sys
import textwrap

import pytest

from karray.runner import rewriting


class Foreign(list):
    """Stands for a library's object, which must be used only through the gate."""

    def __getitem__(self, key):
        raise AssertionError("the gate was skipped")


class Counting:
    """Both the gate and `trusted`."""

    def __init__(self):
        self.passes = self.tests = 0

    def __getitem__(self, x):
        self.passes += 1
        return list(x) if type(x) is Foreign else x

    def __contains__(self, x):
        self.tests += 1
        return type(x) is not Foreign


@pytest.fixture
def gate(monkeypatch, configure):
    configure(compile="needed")
    counting = Counting()
    for placeholder in (rewriting._GATE, rewriting._TRUSTED):
        monkeypatch.setitem(rewriting._GATES, placeholder, counting)
    return counting


def source_of(body):
    body = textwrap.indent(textwrap.dedent(body).strip(), " ")
    return f"def f(a, b, keys=(0, 1, 2), t=0):\n{body}\n return t"


def function_of(body, rewrite=rewriting.of_source):
    exec(rewrite(source_of(body), "<test>"), scope := {})
    return scope["f"]


def as_written(source, filename):
    return compile(source, filename, "exec")


HOISTED = {
    "for k in keys: t += a[k] * b[k]": 2,
    "while t < 3: t += a[t] > b[t]": 2,
    "while t < 3:\n t += a[t]\nelse: t += 1": 1,
    "t = sum(a[k] for k in keys)": 1,
    "t = {k: b[k] for k in keys}": 1,
    "for j in keys:\n for k in keys: t += a[j] * b[k]": 2,
    "for row in a, b:\n for k in keys: t += row[k]": 2,
    "for row in a, b: t += row[keys[0]] + row[keys[1]] + row[keys[2]]": 2,
    "for k in keys:\n row = a if k else b\n t += row[k] * row[k - 1] * row[k - 2]": 3,
    "for k in keys:\n try: t += a[k + 1]\n except IndexError: break\n finally: t += a[k]": 1,
}
KEPT = [
    "for k in keys: t += a[k]; a, b = b, a",
    "for k in keys: t += a[k] + len(a := b)",
    "for a in a, b: t += a[t % 2]",
    "for k in keys:\n t += a[k]\n match b:\n  case a: pass",
    "for k in keys:\n t += a[k]\n with __import__('contextlib').nullcontext(b) as a: pass",
    "def swap():\n nonlocal a\n a = b\nfor k in keys: t += a[k]; swap()",
    "for k in keys: g = (a[j] for j in keys)\na = b\nt = sum(g)",
    "for k in keys: g = lambda: a[k]\na = b\nt = g()",
    "t = [a[k] for k in keys for a in (b,)]",
    "c = a\ng = ((c := x) for x in (a, b))\nfor _ in g: t += c[t % 2]",
    "if t: c = a\nfor k in keys[:0]: t += c[k]",
    "for c in (): pass\nfor k in keys[:0]: t += c[k]",
    "del a\nfor k in keys[:0]: t += a[k]",
    "try: 1 / t\nexcept Exception as a: pass\nfor k in keys[:0]: t += a[k]",
    "for k in keys:\n global late\n late = a[k] + b[k]\n t += late",
]


ODD_LAYOUTS = [
    "t = 0\nwhile t < 3: t += 1",
    "for x in a, b:\n d = {\n  1: x[t], 2: x[t], 3: x[t]}",
    "d = [\n a[k] for k in\n keys]",
]


@pytest.mark.parametrize(("body", "tests"), HOISTED.items())
def test_a_loop_over_the_programs_own_objects_passes_no_gate(gate, body, tests):
    function_of(body)([1, 2, 3], [0, 1, 0])
    assert (gate.passes, gate.tests) == (0, tests)


@pytest.mark.parametrize("kinds", [(list, Foreign), (Foreign, list), (Foreign, Foreign)])
@pytest.mark.parametrize("body", [*HOISTED, *KEPT])
def test_a_librarys_object_always_passes_the_gate(gate, body, kinds):
    a, b = [1, 2, 3], [0, 1, 0]
    assert function_of(body)(kinds[0](a), kinds[1](b)) == function_of(body, as_written)(a, b)


def test_one_librarys_object_does_not_slow_the_inner_loops(gate):
    function = function_of("for j in keys:\n t += a[j]\n for k in keys: t += b[k]")
    assert function(Foreign([1, 2, 3]), [0, 1, 0]) == 9
    assert gate.passes == 3


def test_another_cell_may_assign_a_cells_globals(gate):
    source, scope = "a = keys\nfor k in keys: t = [a[k], swap()]", {"keys": (0, 1)}
    scope["swap"] = lambda: scope.update(a=Foreign([3, 4]))
    written = as_written(source, "<test>")
    exec(rewriting.of_tree(lambda: ast.parse(source), written, cell=scope), scope)
    assert scope["t"][0] == 4


def test_a_long_chain_of_branches_keeps_its_gates(gate):
    branches = "".join(f"elif t == {n}: t = a[t]\n" for n in range(1, 600))
    assert function_of(f"if t: pass\n{branches}else: t = a[t]")(Foreign([7]), None) == 7


def test_the_code_does_not_double_with_each_level_of_loops(gate):
    def size(depth):
        lines = [f"{' ' * n}for a{n + 1} in a{n}[t]:" for n in range(depth)]
        body = "\n".join(["a0 = a", *lines, " " * depth + f"t += a{depth - 1}[t] + b[t]"])
        return len(function_of(body).__code__.co_code)

    assert size(12) < 6 * size(6)


@pytest.mark.parametrize(
    "body", [*HOISTED, "while (t\n < 3):\n t += a[t]", "while 1:\n break", *ODD_LAYOUTS]
)
@pytest.mark.parametrize("when", ["needed", "hot"])
def test_a_tracer_sees_the_same_lines(configure, body, when):
    configure(compile=when)

    def lines(function):
        seen, earlier = [], sys.gettrace()

        def trace(frame, event, _):
            if frame.f_code.co_filename == "<test>":
                seen.append((event, frame.f_lineno))
                return trace
            return None

        sys.settrace(trace)
        try:
            function([1, 2, 3], [0, 1, 0])
        finally:
            sys.settrace(earlier)
        return seen

    body = body.replace(": t += ", ":\n    t += ") if "\n" not in body else body
    assert lines(function_of(body)) == lines(function_of(body, as_written))
