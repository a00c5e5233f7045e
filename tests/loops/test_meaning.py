"""A compiled loop leaves what Python and NumPy would: values, types, aliases and errors."""

import numpy as np
import pytest

from tests.loops.running import Program

pytestmark = pytest.mark.usefixtures("no_disk_cache")

START = """
import cmath, math
values = np.random.default_rng(0)
a, b = values.uniform(-4, 4, 40), values.uniform(1, 2, 40)
g, k = values.random((40, 40)), values.permutation(40)
"""

# Each case gives the least number of iterations of its first loop that must run natively.
CASES = {
    "a name changes type": (40, "s = 0\nfor i in range(40):\n  s += a[i] if i > 5 else i"),
    "types that meet in an inner loop": (
        9,
        """
f, small = a.astype('f4'), k.astype('i4')
for i in range(9):
    s, z, best = 0.1, 0, 0
    for j in range(i):
        s += f[j]
        z = z * z * 0.01 + 0.25j
        best = max(best, small[j] * 2**26)
    b[i] = s + z.imag + best * 64
""",
    ),
    "an integer outgrows 64 bits": (39, "x = 1\nfor i in range(60):\n  x = x * 3\n  a[i % 7] += 1"),
    "NumPy's integers wrap": (
        40,
        "h = np.uint32(7)\nfor x in k.astype('u4'):\n  h = (h * np.uint32(16777619)) ^ x",
    ),
    "the loop's own array is resized": (
        25,
        "x, s = a.copy(), 0\nfor i, v in enumerate(x):\n"
        "  if i == 20: x.resize(30, refcheck=False)\n  s += v",
    ),
    **{
        f"a reversed array {how}": (
            10,
            f"x, s = a.copy(), 0\nfor i, v in enumerate(reversed(x)):\n"
            f"  if i == {turn}: x.resize({shape}, refcheck=False)\n  s = s * 0.5 + v",
        )
        for how, turn, shape in [
            ("grows", 10, 60),
            ("shrinks", 20, 30),
            ("shrinks past the position", 10, 5),
            ("is reshaped", 35, (10, 4)),
            ("gains an axis", 10, (40, 1)),
        ]
    },
    "a bad index after a write": (39, "for i in range(50):\n  b[i % 40] = i\n  a[i + 1] = b[-i]"),
    "an error in a function": (
        5,
        "def f(x, n):\n  x[n] = 0\n  return 1 / (n - 5)\nfor i in range(9):\n  b[:i] += f(a, i)",
    ),
    "a value that does not fit": (
        16,
        "u = np.zeros(40, 'u1')\nfor i in range(40):\n  u[i] = i * i",
    ),
    "a domain error": (3, "for i in range(9):\n  a[i] = i\n  b[i] = math.log(3 - i)"),
    "a failed assertion": (7, "for i in range(9):\n  a[i] = 0\n  assert i < 7, f'at {i}'"),
    "break and else": (
        12,
        "for i in range(30):\n  a[i] = 1\n  if i == 12: break\nelse:\n  a[0] = 5",
    ),
    "the test of a while writes": (
        9,
        "def more():\n  c[0] += 1\n  return c[0] < 10\nc = np.zeros(1)\nwhile more():\n  a[3] *= 2",
    ),
    "a rare statement is left to Python": (
        36,
        "seen = []\nfor i in range(40):\n  a[i] += b[i]\n  if i % 16 == 15: seen.insert(0, a[0])",
    ),
    "overlapping slices": (
        30,
        "r = a[::-1]\nfor i in range(1, 31):\n  a[i:] += a[:-i]\n  a[:i] = r[:i]\n  g[1:] = g[:-1]",
    ),
    "lines of two strides": (6, "for i in range(1, 15):\n  a[6 : 6 + 2 * i : 2] = a[:i]"),
    "views and new arrays outlive the loop": (
        9,
        """
for i in range(9):
    row, made = g[i, ::-2], a * i
    part, same, old = made[3:], made, b
    a, b = b, a
    pair = row[:2], i
part[0] = row[0] = 99
""",
    ),
    "a result in Fortran's order is NumPy's to make": (
        8,
        "for i in range(9):\n  a[i] = i\n  if i == 8: turned = g.T * 2",
    ),
    "a line of one element is broadcast": (
        9,
        "for i in range(9):\n  b[:] = b * a[0:1] + np.array([i]) + b / b.sum(keepdims=True)",
    ),
    "a number that is an extent on one path is negative on another": (
        8,
        """
s = 0.0
for i in range(8):
    n = i - 4
    if n > 0: s += len(np.zeros(n))
    else: s += a[20:30][n:].sum() + math.log(b[i], 2)
""",
    ),
    "a range without end": (50, "for i in range(2**63 - 1):\n  if i == 50: break"),
    "appended values": (
        7,
        """
seen, y = [], a[:3].copy()
for i in range(9):
    y = y * 0.5
    seen.append(y)
    seen.append((i, [max(a[i], 0), None], g[i, :2], y.copy()))
    y[0] = 1 / (i - 7)
seen[-2][1] = seen[1][2][0] = 5
""",
    ),
    "the outbox fills up": (
        30_000,
        "seen = []\nfor i in range(30_000):\n  seen.append(i / 3)\nseen = np.array(seen)",
    ),
    "attributes and items that the loop assigns": (
        7,
        """
class Ball:
    __slots__ = 'height', 'bounces', 'path'
    def step(self):
        self.height -= 1.5
        self.path += self.height
        if self.height < 0:
            self.height, self.bounces = -self.height, ball.bounces + 1
ball, clock = Ball(), {'t': np.float32(0)}
ball.height, ball.bounces, ball.path = 4.0, 0, b
try:
    for i in range(9):
        clock['t'] += 0.1
        ball.step()
        a[i] = ball.height / (i - 7)
finally:
    state = ball.height, ball.bounces, clock['t']
""",
    ),
    "an attribute changes its type": (
        7,
        """
class Sum: pass
total = Sum()
total.value = 0
for i in range(9):
    total.value += 0.5 if i == 4 else 1
state = total.value
""",
    ),
    "complex numbers keep their zeros and infinities": (
        3,
        "z, w = complex(-0.0, 1), complex(1, math.inf)\nfor i in range(3):\n  z, w, u = w, z, -z",
    ),
    "a huge integer meets a float": (
        3,
        "for i in range(9):\n  least = a[i] if i < 3 else min(-(2**66), a[i])",
    ),
    "the arena fills up": (
        4000,
        "y = a.copy()\nfor i in range(4000):\n  before = y\n  y = 0.5 * y + b",
    ),
    "a function writes while an expression waits": (
        9,
        "def f(x):\n  x[0] += 1\n  return 2.0\nfor i in range(9):\n  b[:] = (a + 1) * f(a)",
    ),
    "a function reads the loop's variable": (
        9,
        "def f(): return t * 2\nt = 0.0\nfor i in range(9):\n  t += 0.5\n  a[i] = f()",
    ),
    "methods, attributes, dicts and defaults": (
        9,
        """
class Spring:
    stiffness = 3.0
    def __init__(self): self.rest, self.mode = b, 'linear'
    def force(self, x, i, gain=2, *, bias=0.5):
        return gain * self.stiffness * (x - self.rest[i]) + bias if self.mode == 'linear' else 0
spring, options, moves = Spring(), {'dt': 0.1}, [(0, 1), (-1, 0)]
for i in range(9):
    for di, dj in moves:
        g[i + di, dj] += options['dt'] * spring.force(a[i], i, bias=1)
""",
    ),
    "closures and globals of a function": (
        9,
        """
def run(scale):
    global total
    count = 0
    def scaled(x): return scale * x
    def counted(): return count
    for i in range(9):
        total += scaled(a[i])
        count += 1
    return counted()
total = 0.0
counted = run(3)
""",
    ),
    "strings": (
        6,
        """
first, second, d = 'kitten', 'sittińg', np.zeros((7, 8), int)
for i, x in enumerate(first, 1):
    for j in range(1, len(second) + 1):
        d[i, j] = min(d[i - 1, j] + 1, d[i - 1, j - 1] + (x != second[j - 1]) - (x in 'aeiou'))
""",
    ),
    "iterators resume where native code stopped": (
        30,
        """
seen = []
for n, (x, row, j) in enumerate(zip(a, g, reversed(range(38)))):
    row[j] = x * n
    if n % 13 == 12: seen.insert(0, (n, x, j))
""",
    ),
    "squares are pow's": (
        9000,
        "x = values.random(9000)\nfor i in range(9000):\n  x[i] = x[i] ** 2 + float(x[i]) ** 2",
    ),
    "long sums and products": (
        5,
        """
x = values.random(24000)
for i in range(5):
    n = 24000 >> i
    a[i], b[i] = x[:n].sum() + np.sum(x[:n] * 3), x[:n] @ x[-n:] + np.dot(x[:n][::-1], x[:n])
    g[i, :2] = g[i:, 3:].sum(), g[i : i + 3, :3].mean()
""",
    ),
    "matrices": (
        9,
        """
p, f = np.eye(4), g[:4, :4].copy()
for i in range(9):
    p = f @ p @ f.T / 3 + np.outer(a[i : i + 4], b[:4])
    a[:4] = np.dot(p, b[:4]) / np.trace(p) + p.sum(axis=0)
    p[[0, 2]] = p[[2, 0]]
""",
    ),
    "index arrays and masks": (
        9,
        "for i in range(9):\n  a[k[: i + 3] // 4] += b[k[i]]\n  b[a > i] = a[a > i].sum()",
    ),
    "complex numbers": (
        9,
        """
z, w = 0.3 - 0.1j, (a + 1j * b)[3]
for i in range(9):
    z, w = z**2 + a[i] / (z + 9), w * cmath.exp(1j * i) / abs(w) ** 2
    b[i] = abs(z * b[i]) + (w**2).real
""",
    ),
    "Python's functions of iterables": (
        9,
        """
for i in range(1, 10):
    b[i] = sum(a[j] * g[i, j] for j in range(i)) + max(a[:i]) - min(x * y for x, y in zip(a, b))
    found = any(x > 3 for x in a[:i])
""",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_compiled_loop_does_what_python_does(name):
    least, text = CASES[name]
    program = Program(START + text)
    assert not program.differences()
    assert program.native_turns[0] >= least, program.refusals


REFUSED = {
    "it calls insert": "seen = []\nfor i in range(9):\n  seen.insert(0, i)",
    "keeps a list": "rows = []\nfor i in range(9):\n  row = [i]\n  rows.append(row)",
    "assigns 'step' of a Watched": """
class Watched:
    def __setattr__(self, name, value): a[0] += vars(self).setdefault(name, value)
watched = Watched()
for i in range(9):
    watched.step = i + 1
""",
    "it calls sorted": "for i in range(9):\n  a[i] = sorted(b)[i]",
    "calls itself": "def f(n): return n and 1 + f(n - 1)\nfor i in range(1, 9):\n  a[i] = f(i)",
    "uses 'next' of a Counter": """
class Counter:
    reads = 0
    @property
    def next(self):
        Counter.reads += 1
        return Counter.reads
counter = Counter()
for i in range(9):
    a[i] = counter.next
""",
    "may share count": """
def run():
    count = 0
    def counted(): return count
    for i in range(9):
        count += 1
        a[i] = counted()
run()
""",
    "read-only": "a.flags.writeable = False\nfor i in range(9):\n  a[i] = 0",
    "an iterator": "for i in range(9):\n  pairs = zip(a, b)\n  for x, y in pairs: g[0, 0] += x",
    "body of a class": "class Table:\n  for i in range(9):\n    a[i] = i",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_any_other_loop_stays_with_python(reason):
    program = Program(START + REFUSED[reason])
    assert not program.differences()
    assert program.native_turns[0] == 0
    assert reason in program.refusals[0]


def test_a_second_name_for_the_loops_variable_is_not_read_stale():
    program = Program(
        START + "scope, t = globals(), 0.0\nfor i in range(9):\n  t += 1\n  a[i] = scope['t']"
    )
    assert not program.differences()


def test_a_view_of_numpys_array_that_overlaps_itself_stays_writable():
    program = Program("for i in range(8):\n  row = windows[i]")
    windows = np.lib.stride_tricks.as_strided(np.zeros(10), (8, 3), (8, 8))
    assert not program.differences(windows=windows)
    assert program.native_turns == [8]


def test_what_is_made_of_numpys_own_arrays_stays_numpys():
    program = Program("for i in range(3):\n  b = a * 2\nkind = type(b).__module__")
    assert not program.differences(a=np.ones(4))


def test_code_for_two_objects_is_not_used_when_they_are_one():
    program = Program(
        """
        class Cell:
            def __init__(self): self.count = 1
        def run(source, target, read, grown):
            for i in range(3):
                target.count += source.count
                grown.append(read[-1] + 1)
            return target.count, grown
        cell, items = Cell(), [1]
        apart = run(Cell(), Cell(), [1], [])
        joined = run(cell, cell, [1], []), run(Cell(), Cell(), items, items)
        """
    )
    assert not program.differences()
    assert program.native_turns[0] >= 3


def test_a_huge_range_keeps_its_length_and_its_end():
    program = Program(
        """
        def run(ids):
            for i in range(3):
                length, last = len(ids), ids[-1]
            return length, last
        found = run(range(9)), run(range(2**62))
        for top in reversed(range(2**62)):
            if top % 4 == 0: break
        """
    )
    assert not program.differences()
    assert program.native_turns[0] == 3


def test_long_masks_stay_with_numpy():
    program = Program(
        "x = np.arange(3000.0)\nfor n in range(500, 3000, 500):\n  x[:n][x[:n] > 9] += 1"
    )
    assert not program.differences()
    assert program.native_turns == [2]


def test_large_arrays_keep_their_kernels():
    program = Program(
        START + "x = np.ones(50_000)\nfor i in range(9):\n  a[i] = i\n  x[: 9000 * i] += 1"
    )
    assert not program.differences()
    assert program.native_turns == [3]


def test_work_that_was_deferred_sees_the_values_from_before_the_loop():
    program = Program(
        """
        x = np.arange(400_000.0)
        later, pending = x * 2, x + 1
        for i in range(9):
            x[i] = pending[i + 5]
        """
    )
    assert not program.differences()
    assert program.native_turns == [9]


def test_an_iteration_that_overflows_the_log_is_undone_and_its_inner_loop_compiled():
    program = Program(
        """
        x = np.zeros(70_000)
        for sweep in range(2):
            for i in range(len(x)):
                x[i] += x[i - 1] + 1
        """
    )
    assert not program.differences()
    assert program.native_turns == [0, 140_000]


def test_each_type_of_input_gets_code_of_its_own():
    program = Program(
        """
        def halve(x, step):
            for i in range(1, len(x)):
                x[i] = x[i - 1] / 2 + step
            return x
        results = (
            halve(np.ones(9), 1), halve(np.ones(9, 'f4'), 0.1), halve(np.ones(18, 'i2')[::2], -3)
        )
        """
    )
    assert not program.differences()
    assert program.native_turns[0] >= 20
    assert len(program.sites[0].programs) == 3
