"""Random programs of views, writes and reads, as lines of Python that run on either library."""

import random

import numpy as np

import karray as ka
from tests.support import assert_same, sample

SIDE = 20


class Writer:
    """Writes a program one line at a time, running it on NumPy to know what is valid next."""

    def __init__(self, seed, shares_memory):
        self.random = random.Random(seed)
        self.names = namespace(np)
        self.lines = []
        self.arrays = []
        self.exports = []
        self.steps = {
            self.create: 2,
            self.view: 3,
            self.compute: 8,
            self.fold: 2,
            self.assign: 3,
            self.update: 3,
            self.store_back: 2,
            self.element: 1,
            self.gather: 1,
            self.roll: 1,
            self.scatter: 1,
            self.masked_update: 1,
            self.forget: 3,
            self.read: 1,
        }
        if shares_memory:
            self.steps |= {self.export: 1, self.write_export: 2, self.share: 1}

    def program(self, length):
        self.create()
        self.create()
        while len(self.lines) < length:
            self.random.choices(list(self.steps), list(self.steps.values()))[0]()
        return self.lines + [f"read({name})" for name in self.arrays + self.exports]

    def emit(self, line):
        exec(line, self.names)
        self.lines.append(line)

    def define(self, expression, among=None):
        name = f"v{len(self.lines)}"
        self.emit(f"{name} = {expression}")
        (self.arrays if among is None else among).append(name)
        return name

    def value(self, expression):
        return eval(expression, self.names)

    def pick(self, writable=False):
        """Mostly a recent array, so that chains of pending work build up."""
        names = [n for n in self.arrays if not writable or self.names[n].flags.writeable]
        return self.random.choice(names[-self.random.choice((2, 4, 99)) :]) if names else None

    def window(self, extent, length):
        step = self.random.choice([s for s in (1, 1, 1, -1, 2) if (length - 1) * abs(s) < extent])
        span = (length - 1) * abs(step) + 1
        start = self.random.randint(0, extent - span)
        if step < 0:
            return f"{start + span - 1}:{start - 1 if start else ''}:-1"
        return f"{start}:{start + span}:{step}"

    def part(self, name):
        shape = self.names[name].shape
        if self.random.random() < 0.5:
            return name
        lengths = [self.random.choice((n, max(n - 1, 1), max(n // 2, 1), 1)) for n in shape]
        return f"{name}[{', '.join(map(self.window, shape, lengths))}]"

    def fitting(self, shape, name=None):
        """An operand that broadcasts to `shape`."""
        name = name or self.pick()
        if self.names[name].ndim == 2 and self.random.random() < 0.2:
            name += ".T"
        own = self.value(name).shape
        if own == shape and self.random.random() < 0.7:
            return name
        wanted = (1,) * (len(own) - len(shape)) + shape
        lengths = [m if m <= n else 1 for n, m in zip(own, wanted[-len(own) :], strict=True)]
        dropped = len(own) - len(shape)
        keys = ["0"] * dropped + list(map(self.window, own, lengths))[max(dropped, 0) :]
        return f"{name}[{', '.join(keys)}]"

    def expression(self, first, other=None):
        second = self.fitting(self.value(first).shape, other)
        number = self.random.randint(2, 9)
        forms = (f"{first} + {second}", f"{first} * {number}", f"({first} + {second}) % 1009")
        return self.random.choice((*forms, f"{first}.copy()", f"{first} * {number} + {second}"))

    def create(self):
        self.define(
            self.random.choice(
                [f"xp.asarray(data({len(self.lines)}))"] * 3
                + [f"xp.full(({SIDE}, {SIDE}), 7)", f"xp.arange({SIDE**2}).reshape({SIDE}, -1)"]
            )
        )

    def view(self):
        name = self.pick()
        forms = [self.part(name)] * 3 + [f"{name}.T", f"{name}.reshape(-1)"]
        if self.names[name].ndim == 1:
            forms += [f"xp.broadcast_to({name}, (3, len({name})))", f"{name}[None]"]
        else:
            forms += [f"{name}[0]", f"{name}[:, -1]"]
        self.define(self.random.choice(forms))

    def compute(self):
        self.define(self.expression(self.part(self.pick())))

    def fold(self):
        name = self.pick()
        axis = self.random.randrange(self.names[name].ndim)
        forms = (f"{name}.sum({axis}, keepdims=True)", f"{name}.cumsum({axis})")
        self.define(self.random.choice((*forms, f"{name} + {name}.sum()")))

    def write(self, line):
        if name := self.pick(writable=True):
            target = self.part(name)
            # Half of the sources overlap the target.
            source = self.fitting(self.value(target).shape, self.random.choice((name, None)))
            self.emit(line(target, source))

    def assign(self):
        def line(target, source):
            return f"{target}[...] = {self.random.choice((source, source + ' * 3', '5'))}"

        self.write(line)

    def update(self):
        def line(target, source):
            if self.random.random() < 0.4:
                source = self.define(self.expression(target))
            return f"xp.add({target}, {source}, out={target})"

        self.write(line)

    def store_back(self):
        """`a[s] = f(a[s])`, keeping the right-hand side."""
        if name := self.pick(writable=True):
            target = self.part(name)
            self.emit(f"{target}[...] = {self.define(self.expression(target))}")

    def element(self):
        if name := self.pick(writable=True):
            one, other = (
                f"{name}{[self.random.randrange(n) for n in self.names[name].shape]}" for _ in "ab"
            )
            self.emit(f"{one}, {other} = {other}, {one}")

    def indices(self, name):
        """Rows of `name`, with repeats, computed from any array, `name` itself included."""
        return f"{self.fitting((self.random.randint(1, SIDE),))} % {len(self.names[name])}"

    def mask(self, name):
        return f"xp.broadcast_to({self.fitting(self.names[name].shape)}, {name}.shape) % 3 > 0"

    def gather(self):
        name = self.pick()
        forms = (
            f"{name}[{self.indices(name)}]",
            f"xp.concat([{name}[{self.mask(name)}], {name}.ravel()])[:{SIDE}]",
            f"xp.roll({name}, 3, 0)",
        )
        self.define(self.random.choice(forms))

    def roll(self):
        name = self.pick()
        shift, axis = self.random.choice((-1, 1)), self.random.randrange(self.names[name].ndim)
        self.define(f"xp.roll({name}, {shift}, {axis})")

    def scatter(self):
        if name := self.pick(writable=True):
            if self.random.random() < 0.5:
                mask = self.mask(name)
                self.emit(f"{name}[{mask}] {self.random.choice(('=', '+='))} 13")
                return
            target = f"{name}[{self.indices(name)}]"
            source = self.fitting(self.value(target).shape, self.random.choice((name, None)))
            # NumPy's last write follows the memory order of its operands, and karray's C order.
            self.emit(f"{target} = {source}.copy()")

    def masked_update(self):
        """`a[m] = f(a[m], b[m])`, with the parts named, and perhaps overwritten, on the way."""
        if not (name := self.pick(writable=True)):
            return
        target = self.part(name)
        shape = self.value(target).shape
        other = self.fitting(shape, self.random.choice((name, None)))
        other = f"xp.broadcast_to({other}, {shape})"
        leading = shape[: self.random.randint(1, len(shape))]
        mask = f"(xp.broadcast_to({self.fitting(leading)}, {leading}) % 3 > 0)"
        if named := self.random.random() < 0.7:
            mask = self.define(mask, [])
        if not self.value(mask).any():
            return
        new = self.random.choice((f"{other}[{mask}]", f"{target}[{mask}] * 3 + {other}[{mask}]"))
        if self.random.random() < 0.5:
            new = self.define(new)
            if named and self.random.random() < 0.3:
                self.emit(f"{mask}[...] = {mask}[::-1]")
            elif named and self.random.random() < 0.4:
                self.update()
        self.emit(f"{target}[{mask}] {self.random.choice(('=', '=', '+='))} {new}")

    def forget(self):
        names = self.exports if self.exports and self.random.random() < 0.4 else self.arrays
        if names is self.exports or len(names) > 2:
            self.emit(f"del {names.pop(-self.random.randint(1, min(len(names), 4)))}")

    def read(self):
        self.emit(f"read({self.part(self.pick())})")

    def export(self):
        if name := self.pick(writable=True):
            self.define(f"np.asarray({name})", self.exports)
            if self.random.random() < 0.5:
                self.write_export()

    def write_export(self):
        if self.exports:
            self.emit(f"{self.part(self.random.choice(self.exports))}[...] += 11")

    def share(self):
        outside = self.define(f"data({len(self.lines)})", self.exports)
        one, other = (self.define(f"xp.asarray({outside}, copy=False)") for _ in "ab")
        if self.random.random() < 0.3:
            self.emit(f"{one}[1:] += {other}[:-1]")


def namespace(xp):
    reads = []
    return {
        "np": np,
        "xp": xp,
        "data": lambda seed: sample((SIDE, SIDE), np.int64, seed),
        "read": lambda x: reads.append(np.array(x)),
        "reads": reads,
    }


def check(lines):
    """Run a program on both libraries and compare what it read; returns karray's profile."""
    source = "\n".join(lines)
    expected, actual = namespace(np), namespace(ka)
    exec(source, expected)
    with ka.profile() as profile:
        exec(source, actual)
    reads = [line for line in lines if line.startswith("read(")]
    for line, ours, theirs in zip(reads, actual["reads"], expected["reads"], strict=True):
        assert_same(ours, theirs, label=f"{source}\n\n{line}:")
    return profile
