"""Compiled loops read and change lists of numbers in place, as Python would."""

import sys

import pytest

from tests.loops.running import Program

pytestmark = pytest.mark.usefixtures("no_disk_cache")

START = """
a, k = np.linspace(1, 2, 100), list(range(100))
x, grid = a.tolist(), [[i * j % 7 for j in range(12)] for i in range(12)]
"""

# Each case gives the least number of iterations of its first loop that must run natively.
CASES = {
    "a recurrence": (99, "for i in range(1, 100):\n  x[i] = 0.9 * x[i - 1] + x[-i]"),
    "zeros that become floats": (
        95,
        "y = [0] * 100\nfor i in range(99):\n  y[i] += y[i - 1] + a[i]",
    ),
    "each item keeps its type": (
        12,
        "y, z = [0.5, 1, np.int64(2), True] * 3, [0] * 12\n"
        "for i, v in enumerate(y):\n  z[i] = v\n  x[i] = y[-i] * 2",
    ),
    "a list of None": (9, "y = [None] * 9\nfor i in range(9):\n  y[i] = i * 1j"),
    "reading None": (4, "y = [1.0] * 4 + [None] * 9\nfor i in range(9):\n  x[i] = y[i] * 2"),
    "indices in a list": (99, "for i in range(99):\n  a[k[i + 1]] += x[k[i]]\n  k[i] = k[i] // 2"),
    "a sieve": (
        8,
        "p = [True] * 100\nfor i in range(2, 10):\n  if p[i]:\n"
        "    for j in range(i * i, len(p), i): p[j] = False",
    ),
    "a table": (
        11,
        "for i in range(1, 12):\n  row = grid[i]\n  for j in range(1, len(row)):\n"
        "    row[j] = max(grid[i - 1][j], row[j - 1]) + 1",
    ),
    "a short table": (3, "g = grid[:3]\nfor i in range(3):\n  g[i][i] = g[i - 1][i] + 0.5"),
    "rows that are one list": (
        9,
        "g = [[0] * 9] * 9\nfor i in range(9):\n  g[i][0] += g[0][0] + 1",
    ),
    "ragged rows": (12, "g = [k[:n] for n in range(12)]\ns = 0\nfor r in g:\n  for v in r: s += v"),
    "pairs": (99, "pairs = list(zip(k, k[1:]))\nfor i, j in pairs:\n  x[j] += x[i]"),
    "two lists are swapped": (
        9,
        "y = x[::-1]\nfor i in range(9):\n  for j in range(1, 100): y[j] = x[j - 1] + 1\n"
        "  x, y = y, x\nsame = x is y",
    ),
    "an append that is read": (
        50,
        "t = [1.0]\nfor i in range(50):\n  t.append(t[-1] / len(t) + i)",
    ),
    "a second name": (9, "t = u = [1]\nfor i in range(9):\n  t.append(u[-1] + i)"),
    "the loop's own list grows": (120, "for v in k:\n  if v < 20 and len(k) < 120: k.append(v)"),
    "the loop's own list changes": (
        90,
        "for i, v in enumerate(x):\n  if i == 50: x.insert(0, 7.0)\n  x[min(i + 1, 99)] += v",
    ),
    "zip": (99, "s = 0\nfor v, w, n in zip(x, a, k):\n  s += v * w * n\n  x[n - 1] = s"),
    "Python's functions": (9, "for i in range(9):\n  k[i] = sum(k) % 9 + max(v * 2 for v in k)"),
    "an integer outgrows 64 bits": (9, "for i in range(1, 99):\n  k[i] = k[i - 1] * 9 + 1"),
    "a bad index undoes the iteration": (
        9,
        "t = [0]\nfor i in range(99):\n  t.append(t[-1] + 1)\n  x[i] = -1.0\n  k[i * 11] = 0",
    ),
    "an item of another type": (90, "x[30] = 'a'\nfor i in range(99):\n  x[i] = x[i] * 2"),
    "a row that is a tuple": (5, "grid[5] = (1, 2)\nfor i in range(12):\n  grid[i][0] = 9"),
    "a row that is also appended to": (
        10,
        "last = grid[3]\nfor i in range(12):\n  last.append((i, i))\n  k[i] = len(grid[i])",
    ),
    "a row that is also read by a constant index": (
        10,
        "first = grid[3]\nfor i in range(12):\n  grid[i][0] = 5\n  k[i] = first[0]",
    ),
    "an item with a finaliser is left to Python": (
        8,
        "class Last:\n  def __del__(self): k[0] = k[5]\n"
        "x[5] = Last()\nfor i in range(9):\n  k[i] = -i\n  x[i] = 1.0\n  k[i] = 9",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_compiled_loop_does_what_python_does(name):
    least, text = CASES[name]
    program = Program(START + text)
    assert not program.differences()
    assert program.native_turns[0] >= least, program.refusals


REFUSED = {
    "something else than single numbers": "y = ['a'] * 9\nfor i in range(9):\n  y[i] = 1",
    "puts something else than a number": "for i in range(9):\n  grid[i] = grid[i - 1]",
    "it uses a longlong": "y = [np.longlong(1)] * 99\nfor i in range(98):\n  y[i] = y[i + 1]",
    "reads a list of other things": "y = [a]\nfor i in range(9):\n  y.append(y[-1] + 1)",
    "runs over a list, and appends": (
        "for i in range(3):\n  for v in k:\n    if len(k) < 110: k.append(v)"
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_any_other_loop_stays_with_python(reason):
    program = Program(START + REFUSED[reason])
    assert not program.differences()
    assert program.native_turns[0] == 0
    assert reason in program.refusals[0]


def test_two_lists_that_become_one_are_noticed():
    function = "def f(x, y):\n  for i in range(9):\n    x[0] += 1.0\n    a[i] += y[0]\n"
    program = Program(START + function + "f(x, x[:3])\ny = x[:3]\nf(y, y)")
    assert not program.differences()
    assert program.native_turns[0] > 9


def test_replaced_items_are_released_and_restored_ones_are_kept():
    item = float("1.5")
    items = [item] * 50_000
    before = sys.getrefcount(item)
    program = Program("for i in range(50_000):\n  items[i] = 2.0\n  1 / (i - 40_000)")
    program.on_karray(items=items)
    assert program.native_turns == [40_000]
    assert sys.getrefcount(item) == before - 40_001
