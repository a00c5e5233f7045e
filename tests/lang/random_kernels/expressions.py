"""Random expressions that mean the same in a kernel as in Python.

NumPy decides each one's type, on examples. A Python `int` always lies from 0 to 100, so that it
fits any dtype that it meets, and no operator has only Python numbers unless it cannot raise.
"""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.lang.random_kernels.trees import Code, spelled
from tests.support import DTYPES, INTEGERS

SCALARS = [dtype.type for dtype in DTYPES]
PYTHON = (bool, int, float)

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_INFIX = ("+", "+", "-", "-", "*", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", *COMPARISONS)
_ON_REALS = (
    *(f"({{}} {operator} {{}})" for operator in _INFIX),
    *(f"np.{name}({{}}, {{}})" for name in ("minimum", "maximum", "fmod", "logical_xor", "gcd")),
    *(f"np.{name}({{}}, {{}})" for name in ("lcm", "logical_and", "heaviside", "floor_divide")),
    *(f"np.{name}({{}})" for name in ("ceil", "trunc", "isfinite", "logical_not")),
    *(f"np.{name}({{}})" for name in ("sqrt", "floor", "rint", "square", "isnan", "sign")),
    *("(-{})", "(~{})", "abs({})", "({} >> 3)", "({} // 7)", "({} % 5)", "divmod({}, {})[1]"),
)
# NumPy's scalars and arrays round complex products differently.
_ON_COMPLEXES = ("({} + {})", "({} - {})", "({} == {})", "(-{})", "{}.imag", "{}.conjugate()")
_CALLS = (
    *("F({}, {})", "F({}, {})", "F(*({}, {}))", "F(v_second={1}, v_first={0})"),
    *("functools.partial(F, {})({})", "(lambda a, b={1}: F(a, b))({0})"),
)
_FAR = (-1, -129, 256, 70_000, 2**31, -(2**40), 2**63)
_FLOATS = ("0.0", "(-0.0)", "0.1", "1.5", "(-2.75)", "1e-40", "3e38", "math.inf", "math.nan")


def category(kind):
    """NumPy's letter for a scalar type's kind, and `t` for a tuple."""
    return "t" if isinstance(kind, tuple) else np.dtype(kind).kind


class Scope(NamedTuple):
    """What code may use. If `uniform`, it must compute the same on all items of a workgroup."""

    names: dict
    """The kind of each variable. Those that start with `u` are uniform."""
    uniform: bool = False
    element: Callable | None = None
    """Makes an expression that reads an array. Only a kernel's own body has one."""


class Expressions:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        reals = [kind for kind in SCALARS if category(kind) != "c"]
        self.reals = self.random.sample(reals, 3)
        self.pair = self.pick(self.reals), self.pick(reals)
        self.storable = [*self.reals, *self.reals, self.pick(SCALARS), self.pair]
        self.functions = {}
        """The kinds of each helper's parameters and of its result."""

    def chance(self, probability):
        return self.random.random() < probability

    def any_kind(self):
        return self.pick([*self.storable, *PYTHON])

    def literal(self, kind):
        if isinstance(kind, tuple):
            return Code("({}, {})", tuple(map(self.literal, kind)), kind)
        if kind is int:
            text = self.pick([0, 1, 2, 3, 7, 31, 64, 100, "LIMIT"])
        elif category(kind) in "iu":
            low, high = np.iinfo(kind).min, np.iinfo(kind).max
            text = self.pick([low, low + 2, high, high - 5, high // 3, 0, 1, 2, 9, max(low, -1)])
        else:
            text = self.pick(("True", "False") if category(kind) == "b" else (*_FLOATS, "GAIN"))
        return Code(str(text) if kind in PYTHON else f"{spelled(kind)}({text})", (), kind)

    def leaf(self, scope):
        names = [name for name in scope.names if name[0] == "u" or not scope.uniform]
        if not names or self.chance(0.1):
            return self.literal(self.any_kind())
        name = self.pick(names)
        return Code(name, (), scope.names[name])

    def any(self, scope, depth):
        if depth <= 0:
            return self.leaf(scope)
        forms = [self.operation] * 5 + [self.choice, self.call, self.templated, self.templated]
        return self.pick(forms + [scope.element] * 3 * bool(scope.element))(scope, depth - 1)

    def scalar(self, scope, depth):
        value = self.any(scope, depth - self.chance(0.3))
        if category(value.kind) != "t":
            return value
        place = self.pick([0, 1, -1])
        return Code(f"{{}}[{place}]", (value,), value.kind[place])

    def real(self, scope, depth):
        value = self.scalar(scope, depth)
        if category(value.kind) != "c":
            return value
        return Code("{}.real", (value,), type(value.kind().real))

    def of(self, kind, scope, depth):
        """An expression of exactly this kind, since a name has one type on all paths."""
        if isinstance(kind, tuple):
            value = self.any(scope, depth)
            if value.kind == kind:
                return value
            parts = tuple(self.of(each, scope, depth - 1) for each in kind)
            return Code(self.pick(["({}, {})", "Pair({}, {})"]), parts, kind)
        value = (self.scalar if category(kind) == "c" else self.real)(scope, depth)
        return self.converted(value, kind)

    def converted(self, value, kind):
        if value.kind is kind:
            return value
        if kind is int:
            modulus = self.pick([2, 5, 16, 101])
            return Code(f"(int({{}}) % {modulus})", (self.converted(value, np.int64),), int)
        if category(value.kind) == "f" and category(kind) in "iu":
            # NumPy leaves what does not fit to the processor.
            return Code(f"{spelled(kind)}(bounded({{}}))", (value,), kind)
        return Code(f"{spelled(kind)}({{}})", (value,), kind)

    def operation(self, scope, depth):
        operands = [self.scalar(scope, depth), self.scalar(scope, depth)]
        if operands[0].kind in PYTHON:
            operands[0] = self.converted(operands[0], self.pick(self.reals))
        complexes = any(category(operand.kind) == "c" for operand in operands)
        while True:
            template = self.pick(_ON_COMPLEXES if complexes else _ON_REALS)
            parts = tuple(operands[: template.count("{}")])[:: self.pick([1, -1])]
            try:
                example = eval(template.format(*(f"{spelled(x.kind)}(1)" for x in parts)))
            except TypeError:
                continue
            return Code(template, parts, type(example))

    def templated(self, scope, depth):
        """Python's numbers and builtins, and what `GLOBALS` holds."""
        real, whole = self.pick(self.reals), self.pick(INTEGERS).type
        kind, template, *operands = self.pick(
            [
                (int, "(({} * {} - 50) % 101)", int, int),
                (int, "(({} - 50) // ({} + 1) & 63)", int, int),
                (int, "({} + {})", bool, bool),
                (int, "PRIMES[{} % 7 - 2]", int),
                (int, "sum(n < {} for n in PRIMES)", int),
                (float, "({} * {} + {})", float, float, int),
                (float, "({} / ({} + 1))", int, int),
                (float, "math.sqrt(abs({}))", float),
                (int, "math.gcd({}, np.int8(96))", np.uint8),
                (bool, "({} in (1, 2, -1, 300))", real),
                (bool, "any(({}, {}))", real, real),
                (bool, "math.isnan({})", real),
                (bool, "(not {})", real),
                (np.bool_, f"({{}} {self.pick(COMPARISONS)} {self.pick(_FAR)})", whole),
                (np.bool_, "({} > {} - 50)", real, int),
                (int, "(round(bounded({})) % 101)", float),
                (int, "(math.floor(bounded({})) % 101)", float),
                (int, "({} ** 3 % 101)", int),
                (float, "(2.0 * 2 ** -{})", int),
                (whole, "({} ** ({} % 4))", whole, int),
                (whole, "np.clip({}, {}, 100)", whole, whole),
                (real, f"{spelled(real)}(np.where({{}}, {{}}, {{}}))", whole, real, real),
                (real, "[{}, {}, {}][{} % 3]", real, real, real, int),
                (real, "max([x for _, x in enumerate(({}, {}))])", real, real),
                (real, "functools.reduce(min, ({}, {}))", real, real),
                (whole, "horner({}, 3)", whole),
                (real, "WINDOW({}, {})", real, real),
                (bool, "WINDOW.holds({})", real),
                (float, '({} * OPTIONS["gain"])', float),
                (np.int16, "GRID[{} % 2, {} % 5 - 3]", int, int),
                (np.int16, 'NESTED[{} % 3]["inner"]["a"]', int),
                (np.float32, 'NESTED[{} % 3]["v"][{} % 2]', int, int),
            ]
        )
        return Code(template, tuple(self.of(each, scope, depth) for each in operands), kind)

    def choice(self, scope, depth):
        first = self.any(scope, depth)
        second = self.of(first.kind, scope, depth)
        if category(first.kind) not in "tc" and self.chance(0.5):
            template = self.pick(["({} and {})", "({} or {})", "min({}, {})", "max({}, {})"])
            return Code(template, (first, second), first.kind)
        template, kind = "({} if {} else {})", first.kind
        if first.kind in SCALARS and self.chance(0.3):
            # Python converts after choosing, and a kernel before.
            second = self.of(self.pick([x for x in SCALARS if np.can_cast(x, kind)]), scope, depth)
            template = f"{spelled(kind)}{template}"
        return Code(template, (first, self.condition(scope, depth), second), kind)

    def call(self, scope, depth):
        if not self.functions:
            return self.operation(scope, depth)
        name = self.pick(list(self.functions))
        parameters, result = self.functions[name]
        arguments = tuple(self.of(kind, scope, depth) for kind in parameters)
        return Code(self.pick(_CALLS).replace("F", name), arguments, result)

    def condition(self, scope, depth):
        """Only its truth counts, so its kind is `object`."""
        one, other = self.pick(COMPARISONS), self.pick(COMPARISONS)
        if depth > 0 and self.chance(0.3):
            template = self.pick(["({} and {})", "({} or {})", "(not {} or {})"])
            parts = [self.condition(scope, depth - 1) for _ in range(2)]
        elif scope.element and not scope.uniform and self.chance(0.3):
            # The CPU back end has a path of its own for what looks like a test of bounds.
            template = self.pick([f"(i {one} {{}})", f"({{}} - i {one} 20)", f"(i % 3 {one} {{}})"])
            parts = [self.of(self.pick([int, int, np.int64]), scope._replace(uniform=True), 0)]
        else:
            template = self.pick([f"({{}} {one} {{}})"] * 3 + [f"({{}} {one} {{}} {other} {{}})"])
            template = self.pick([template] * 4 + ["{}", "({} or {})", "({} and {})"])
            parts = [self.real(scope, depth) for _ in range(template.count("{}"))]
        return Code(template, tuple(parts), object)
