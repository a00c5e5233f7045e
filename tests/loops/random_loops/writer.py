"""Writes a seeded program of loops. As a rule, a statement is kept if NumPy can run it once."""

import cmath
import copy
import math
import random
import warnings

import numpy as np

_DTYPES = ["f8"] * 5 + ["i8"] * 3 + ["f4", "f4", "i4", "u1", "i2", "u8", "?", "c16", "c8"]
_CONSTANTS = ["0", "1", "2", "3", "-1", "7", "255", "0.5", "-2.25", "0.1", "1e300", "0.0", "True"]
_LARGE = ["2**31", "2**62", "3**39", "-(2**63)", "2**53 + 1", "2**70", "1.5j", "(1 - 0.5j)"]
_ARITHMETIC = ["+", "-", "*"] * 4 + ["/", "/", "//", "%", "&", "|", "^", ">>"]
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
_OF_ONE = """abs abs int float round bool np.sqrt np.exp np.sin np.log np.abs np.tanh np.floor
    np.sign np.float32 np.int32 np.uint8 np.float64 np.isnan np.cbrt np.conj math.sqrt math.exp
    math.sin math.cos math.log math.floor math.ceil math.atan math.tanh math.erf math.gamma
    math.log1p math.isnan math.fabs cmath.exp"""
_OF_TWO = """min max min max np.maximum np.minimum np.hypot np.arctan2 np.fmod np.add math.hypot
    math.atan2 math.pow math.gcd math.copysign math.fmod complex"""
_UFUNCS = "np.sqrt np.abs np.exp np.sin np.tanh np.square np.floor np.sign np.log abs -"
_FOLDS = """np.sum({}) ({}).sum() ({}).max() np.min({}) np.mean({}) ({}).any() np.all({})
    np.argmax({}) ({}).argmin() np.linalg.norm({}) np.prod({}) len({}) ({}).size np.std({})
    ({}).var() np.count_nonzero({}) np.searchsorted(a,{})[0]"""
_OF_ONE, _OF_TWO, _UFUNCS, _FOLDS = map(str.split, (_OF_ONE, _OF_TWO, _UFUNCS, _FOLDS))
_EFFECTS = "log.append((s, a[:2], b * 2))", "box['total'] += t", "log.append([x, box['total']])"
_DRAWS = """values.random() values.normal() values.integers(5) values.uniform(p,9) np.random.rand()
    np.random.randn() np.random.randint(-3,n) np.random.choice(a) random.random()
    random.randint(0,n)"""
_LINES, _GRIDS, _NUMBERS = ["a", "b", "c", "w"], ["g", "h"], ["s", "t", "v", "x", "y"]
_LISTS = ["items", "others", "places", "rows"]


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.counters, self.numbers, self.held = [], list(_NUMBERS), []
        self.scope = {"np": np, "math": math, "cmath": cmath, "seed": 0}
        self.draws = _DRAWS.split() if seed % 5 == 4 else []
        self.has_lists = seed % 8 in (1, 4)
        self.functions = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        chosen = self.random.choice(choices)
        return chosen() if callable(chosen) else chosen

    def index(self):
        i = self.pick(*self.counters, "1") if self.chance(0.9) else "n"
        usual = i, i, i, f"{i} - 1", f"{i} + 1", f"-{i}", "0", "-1", f"({i} * 3) % n", f"k[{i}]"
        return self.pick(*usual) if self.chance(0.95) else self.pick(f"2 * {i}", f"{i} - 14", "s")

    def item(self):
        if self.chance(0.6):
            return f"{self.pick('items', 'items', 'others')}[{self.index()}]"
        return self.pick(f"rows[{self.index()}][{self.index()}]", f"items[places[{self.index()}]]")

    def of_lists(self):
        return self.pick(
            lambda: f"items.append({self.number(1)})",
            lambda: f"others.append({self.tame()})",
            lambda: f"places[{self.index()}] = len({self.pick('items', 'others')}) % n",
            lambda: f"others = rows[{self.index()}]",
            lambda: f"s = {self.pick('max', 'min', 'any')}({self.pick('items', 'rows[1]')})",
            "items, others = others, items",
        )

    def element(self):
        if self.has_lists and self.chance(0.5):
            return self.item()
        if self.chance(0.65):
            return f"{self.pick(*_LINES, *self.held)}[{self.index()}]"
        return self.pick("{}[{}, {}]", "{}[{}][{}]").format(
            self.pick(*_GRIDS), self.index(), self.index()
        )

    def tame(self):
        """A number that does not grow from turn to turn."""
        if self.draws and self.chance(0.3):
            return self.pick(*self.draws)
        constant = self.pick(*_CONSTANTS) if self.chance(0.9) else self.pick(*_LARGE)
        return self.pick(self.element, self.element, constant, "p", "q", *self.counters[-2:])

    def number(self, depth=2):
        if depth == 0 or self.chance(0.2):
            return self.pick(self.tame, self.pick(*self.numbers))

        def part():
            return self.number(depth - 1)

        def arithmetic():
            operator = self.pick(*_ARITHMETIC)
            return f"({part()} {operator} {self.tame() if operator == '*' else part()})"

        return self.pick(
            *[arithmetic] * 7,
            lambda: (
                f"({self.tame()}) ** {self.pick('2', '2', '3', '0.5', '-1', '1.5', *self.counters)}"
            ),
            lambda: f"({self.tame()} << {self.pick('3', '60', *self.counters)})",
            lambda: f"{self.pick(*_OF_ONE)}({part()})",
            lambda: f"{self.pick(*_OF_ONE)}({part()})",
            lambda: f"{self.pick(*_OF_TWO, *self.functions * 4)}({part()}, {part()})",
            lambda: f"({self.pick('-', '~', 'not ', '+')}{part()})",
            lambda: f"({part()} if {self.test()} else {part()})",
            lambda: f"({part()} {self.pick('and', 'or', *_COMPARISONS)} {part()})",
            lambda: f"({part()}).{self.pick('real', 'imag', 'conjugate()')}",
            lambda: self.pick(*_FOLDS).format(self.array(self.extent(), 1)),
            lambda: f"np.clip({part()}, {self.tame()}, {self.tame()})",
            lambda: self.pick(f"np.interp({part()}, np.arange(n), b)", f"np.max([{part()}, y])"),
            lambda: f"np.trace({self.array('window', 1)})",
            self.hazard,
            self.product,
            self.over_items,
        )

    def hazard(self):
        """A number that fails a guard at some later iteration."""
        i, turn = self.pick(*self.counters), self.pick(3, 4, 5, 6, 7)
        left = f"({turn} - {i})"
        return self.pick(
            f"({self.pick('7', '2.5', i)} {self.pick('/', '//', '%')} {left})",
            f"math.{self.pick('sqrt', 'log', 'acosh')}({left})",
            f"({self.pick('3', '1e45', '-7')} ** ({i} * {40 // turn}))",
            f"({i} {self.pick('*', '+')} (2**63 // {turn} * {self.pick(1, turn)} - {turn}))",
            f"(m[{i}] {self.pick('+', '*', '&')} {i} * {260 // turn})",
            f"{self.pick('np.uint8', 'int')}({i} * {self.pick(260 // turn, 1e19 / turn)})",
            f"(1 << {left})",
            f"{self.pick(*_LINES)}[{self.pick('n - {}', '{} - n - 1').format(left)}]",
            f"(a[:{i}] + b[:min({i}, {turn})]).sum()",
            f"(2**53 + {i} * {i} if {left} < 0 else 0.5)",
        )

    def product(self):
        extent = self.pick("i", "n", "3")
        form = self.pick("np.dot({}, {})", "({} @ {})", "({}).dot({})")
        return form.format(self.view(extent), self.array(extent, 1))

    def over_items(self):
        items = self.view(self.pick("i", "3"))
        generator = f"v {self.pick('*', '>', '-')} {self.tame()} for v in {items}"
        return f"{self.pick('sum', 'max', 'min', 'any', 'all')}({self.pick(items, generator)})"

    def test(self):
        i = self.pick(*self.counters, "n")
        return self.pick(
            lambda: f"{self.number(1)} {self.pick(*_COMPARISONS)} {self.number(0)}",
            lambda: f"{self.number(0)} {self.pick(*_COMPARISONS)} {self.number(0)}",
            f"{i} % {self.pick(2, 3, 5)} == 1",
            f"2 < {i} <= 6",
            f"{i} in (2, 5)",
        )

    def extent(self):
        return self.pick("i", "i", "n", "3", "grid", "window")

    def view(self, extent):
        i, line, grid = self.counters[-1], self.pick(*_LINES), self.pick(*_GRIDS)
        choices = {
            "i": (
                *(f"{line}[:{i}]", f"{line}[1:{i} + 1]", f"{line}[:{i}][::-1]", f"{line}[k[:{i}]]"),
                *(f"{grid}[{i}, :{i}]", f"{grid}[:{i}, {self.index()}]", f"np.flip({line}[:{i}])"),
                f"{line}[n - {i}:]",
            ),
            "n": (
                *(line, f"{line}[:]", f"{line}[::-1]", f"{line}[k]", f"{grid}[{self.index()}]"),
                *(f"{grid}[:, {self.index()}]", f"{grid}[k, k[::-1]]", f"{grid}.T[{i}]"),
            ),
            "3": (
                *(f"{line}[:3]", f"{line}[{i}:{i} + 3]", f"{line}[-3:]", f"{line}[1:7:2]"),
                *(f"{line}[5:2:-1]", f"{line}[[0, {i}, -1]]", f"{grid}[{i}, 2:5]"),
            ),
            "grid": (grid, grid, f"{grid}.T", f"{grid}[::-1]", f"{grid}[k]", f"{grid}[:, k]"),
            "window": (
                f"{grid}[1:4, {i}:{i} + 3]",
                f"{grid}[:3, -3:]",
                f"{grid}[{i}:{i} + 3, :6:2]",
            ),
        }
        return self.pick(*choices[extent])

    def array(self, extent, depth=2):
        if depth == 0 or self.chance(0.25):
            return self.view(extent)

        def part():
            return self.array(extent, depth - 1)

        def other():
            line = {"grid": "n", "window": "3"}.get(extent)
            if line and self.chance(0.4):
                return self.view(line) + self.pick("", "[:, None]", "[None, :]")
            operand = self.pick(part, lambda: self.number(0))
            # Some operands become lines of one element, which are broadcast.
            forms = "np.array([{}])", "({}).sum(keepdims=True)", "c[2:3]"
            return forms[len(operand) % 3].format(operand) if len(operand) % 7 == 4 else operand

        def special():
            if extent == "3":
                items = ", ".join(self.number(0) for _ in range(3))
                window = self.array("window", 1)
                return self.pick(
                    *(f"np.cross({part()}, {part()})", f"({window}).ravel()[2:5]"),
                    *(f"np.cumsum({part()})", f"({window}).flatten()[::3]"),
                    *(f"np.array([{items}])", "np.zeros(3)", f"({window} @ {part()})"),
                    *(f"np.dot({window}, {part()})", f"({window}).sum(axis={self.pick(0, 1)})"),
                )
            if extent == "window":
                return self.pick(
                    "np.eye(3)",
                    "b[:9].reshape(3, -1)",
                    "np.round(g[:3, :3])",
                    f"np.outer({self.view('3')}, {self.view('3')})",
                    f"({part()} @ {part()})",
                )
            return self.pick(
                f"({part()}).copy()", f"np.ones_like({part()})", f"({part()}).astype(float)"
            )

        return self.pick(
            *[lambda: f"({part()} {self.pick(*_ARITHMETIC)} {other()})"] * 3,
            *[lambda: f"({other()} {self.pick(*_ARITHMETIC, '<')} {part()})"] * 2,
            lambda: f"{self.pick(*_UFUNCS)}({part()})",
            lambda: f"({part()}) ** {self.pick('2', '2', '0.5', '3', 'p')}",
            lambda: f"np.{self.pick('maximum', 'minimum', 'arctan2')}({part()}, {other()})",
            lambda: f"np.where({part()} > {self.tame()}, {part()}, {other()})",
            lambda: f"np.clip({part()}, {self.tame()}, {self.tame()})",
            special,
            special,
        )

    def assignment(self):
        if self.has_lists and self.chance(0.15):
            return self.of_lists()
        update = self.pick("=", "=", "=", "+=", "+=", "-=", "/=", "^=", "%=")
        extent, name = self.extent(), self.pick(*_NUMBERS, "u")
        line = self.pick(*_LINES)
        return self.pick(
            *[lambda: f"{name} {update} {self.number()}"] * 5,
            *[lambda: f"{self.element()} {update} {self.number()}"] * 5,
            *[lambda: f"{self.view(extent)}{self.pick('', '[:]')} {update} {self.array(extent)}"]
            * 3,
            lambda: f"{self.view(extent)} {update} {self.number(1)}",
            lambda: f"m[{self.index()}] = {self.counters[-1]} * {self.pick(40, 50, -1)} + 60",
            *[lambda: f"{self.pick(name, self.element(), 'm[2]')} {update} {self.hazard()}"] * 3,
            lambda: f"{name} *= {self.tame()}",
            lambda: f"{self.pick('r', 'e')} = {self.array(self.pick('n', 'n', 'i'), 1)}",
            lambda: f"{line} = {self.array('n', 1)}",
            lambda: f"{line}[{line} > {self.tame()}] {update} {self.tame()}",
            lambda: f"{name}, {self.element()} = {self.number(1)}, {self.number(1)}",
            lambda: "{0}, {1} = {1}, {0}".format(self.element(), self.element()),
            lambda: f"np.add({self.array(extent, 1)}, {self.tame()}, out={self.view(extent)})",
            lambda: f"e = np.where({self.view('n')} > {self.tame()})[0]",
            lambda: f"u, v, y = {self.array('3', 1)}",
            lambda: f"scale({self.view('n')}, {self.index()}, {self.tame()})",
            self.pick("a, b = b, a", "x, y = y, x", "g, h = h, g"),
        )

    def runs(self, text):
        """Try a statement on copies, and note the names that it defines."""
        trial = {
            name: copy.copy(x) if type(x) is np.ndarray else x for name, x in self.scope.items()
        }
        trial |= {name: copy.deepcopy(trial[name]) for name in _LISTS * self.has_lists}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                exec(text, trial)
            except Exception as error:
                return type(error) is not SyntaxError and self.chance(0.002)
        is_plain = [np.ndim(trial[name]) == 0 for name in self.numbers]
        if all(is_plain) and all(np.shape(trial[x]) == self.scope[x].shape for x in _LINES):
            self.scope = trial
            self.numbers = [name for name in (*_NUMBERS, "u") if name in trial]
            self.held = [name for name in ("r", "e") if name in trial]
            return True
        return False

    def runnable(self, write):
        return next(text for text in iter(write, None) if self.runs(text))

    def block(self, depth, count):
        for _ in range(count):
            kind = self.random.random()
            if kind < 0.14 and len(self.counters) < 3:
                self.loop(depth)
            elif kind < 0.3 and depth < 4:
                self.add(depth, f"if {self.runnable(self.test)}:")
                self.block(depth + 1, 1)
                if self.chance(0.4):
                    self.add(depth, "else:")
                    self.block(depth + 1, 1)
            elif kind < 0.36:
                ways = (
                    "break",
                    "continue",
                    "continue",
                    "log.insert(0, x)",
                    "raise KeyError(x)",
                    "return",
                )
                late = f"{self.counters[-1]} > {self.pick(2, 5, 7)} and {self.runnable(self.test)}"
                self.add(depth, f"if {late}: {self.pick(*ways[: 5 + self.is_in_function])}")
            else:
                self.add(depth, text := self.runnable(self.assignment))
                if len(text) % 19 < len(_EFFECTS):
                    self.add(depth, _EFFECTS[len(text) % 19])

    def add(self, depth, text):
        self.lines.append("    " * depth + text)

    def loop(self, depth):
        name, outer = "ijl"[len(self.counters)], self.pick(*self.counters or ["n - 3"])
        self.scope[name] = 2
        if self.chance(0.15):
            self.add(depth, f"{name} = {self.pick('0', 'np.int64(0)', 'np.int32(1)')}")
            self.add(depth, f"while {name} < {outer}:")
            self.add(depth + 1, f"{name} += 1")
        else:
            bounds = self.pick(
                outer, f"1, {outer}", f"{outer}, 0, -1", "1, n - 3", "0, n - 2, 2", "n"
            )
            headers = [f"{name} in range({bounds})"] * 5 + [f"{name} in reversed(range({bounds}))"]
            headers += [f"{name}, v in enumerate(a[:-3])", f"{name}, v in zip(range({bounds}), w)"]
            headers += [f"{name} in places", f"{name}, v in zip(k, items)"] * self.has_lists
            self.add(depth, f"for {self.pick(*headers, f'{name} in k')}:")
        self.counters.append(name)
        self.block(depth + 1, self.random.randint(1, 4 - (len(self.counters) > 1)))
        self.counters.pop()
        if self.chance(0.1):
            self.add(depth, f"else: t = {self.pick(*_CONSTANTS)}")

    def inputs(self):
        """The values come from `seed`, so one text can run on several."""
        made = [
            "values = np.random.default_rng(seed)",
            "n = 11 + seed % 3",
            "log, box, m = [], {'total': 0.0}, np.ones(n, 'u1')",
        ]
        made += ["k = values.permutation(n)" + self.pick("", "", ".astype('i4')", " // 2", " - 4")]
        common = self.pick(*_DTYPES)
        for name in ("a", "b", "c", "g", "h"):
            dtype, shape = (
                self.pick(common, common, *_DTYPES[:9]),
                "(n, n)" if name in _GRIDS else "n",
            )
            values = f"values.uniform({self.pick(-9, 0, 1)}, {self.pick(2, 9, 99)}, {shape})"
            values += f" + 1j * values.random({shape})" * dtype.startswith("c")
            made.append(
                f"{name} = ({values}).astype('i8').astype('{dtype}')"
                if dtype[0] in "ui?"
                else f"{name} = ({values}).astype('{dtype}')"
            )
        made.append("w = " + self.pick("a", "a[::-1]", "g[2]", "g[:, 1]", "b[:]", "c.copy()"))
        if self.chance(0.15):
            made.append("h = " + self.pick("g", "g.T", "h.T", "g[::-1]"))
        for name in (*_NUMBERS, "p", "q"):
            made.append(
                f"{name} = "
                + self.pick(*_CONSTANTS, "a[1]", "b[0]", "seed + 1", self.pick(*_LARGE))
            )
        if self.has_lists:
            made += [
                "items = " + self.pick("a.tolist()", "list(b)", "[0] * n", "[0.5, 1] * 7"),
                "rows = " + self.pick("g.tolist()", "[[0] * n for _ in k]", "[list(c)] * n"),
                "others = " + self.pick("items", "rows[2]", "items[::-1]", "b.tolist()"),
                "places = k.tolist()",
            ]
        return made

    def helpers(self):
        self.counters, self.numbers, self.functions = ["2"], ["x", "y"], []
        body = [self.runnable(write) for write in (self.test, self.number, self.number)]
        self.counters, self.numbers, self.functions = [], list(_NUMBERS), ["choose"]
        return [
            *("def choose(x, y, p=2):", f"    if {body[0]}:", f"        return {body[1]}"),
            f"    return {body[2]}",
            *("def scale(line, place, factor):", "    line[place] += factor"),
            "    line[place:] = line[place:] - line[0]",
        ]

    def program(self):
        start = [
            "import cmath, math, random",
            "np.random.seed(1), random.seed(1)",
        ]
        start += self.inputs()
        exec("\n".join(start), self.scope)
        start += self.helpers()
        exec("\n".join(start), self.scope)
        self.is_in_function = self.chance(0.7)
        if not self.is_in_function:
            self.loop(0)
            return "\n".join(start + self.lines) + "\n"
        names = ", ".join([*_LINES, *_GRIDS, *_NUMBERS, "k", "n", "q", *_LISTS * self.has_lists])
        self.lines += [f"def run({names}):", "    try:"]
        self.loop(2)
        self.lines += ["    finally:", "        keep({'its ' + n: x for n, x in locals().items()})"]
        return "\n".join([*start, *self.lines, f"run({names})"]) + "\n"


def write(seed):
    return Writer(seed).program()
