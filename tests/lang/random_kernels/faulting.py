"""Random functions of Python's own numbers, which may overflow, raise, and change type."""

import random

from tests.lang.random_kernels.trees import Block, Code, Module

_CONSTANTS = ("0", "1", "2", "(-1)", "(-3)", "7", "1000003", "(2**31)", "0.5", "(-2.0)", "True")
_BINARY = (
    *(f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "+", "-", "*", "/", "//", "%")),
    *(f"({{}} {operator} {{}})" for operator in ("<", "==", ">=", "and", "or")),
    *("max({}, {})", "min({}, {})", "divmod({}, {})[0]", "(int({}) & int({}))"),
    *("(int({}) ^ int({}))", "(int({}) << int({}) % 67)", "(int({}) >> int({}) % 9 - 1)"),
    *("math.gcd(int({}), int({}))", "math.lcm(int({}), int({}))", "math.fmod({}, {})"),
)
_UNARY = (
    *("(-{})", "abs({})", "int({})", "round({})", "math.floor({})", "float({})", "(~int({}))"),
    *("math.sqrt({})", "math.sqrt(abs({}))", "PRIMES[int({})]", "PRIMES[int({}) % 4]", "(not {})"),
    *("np.sqrt(abs(float({})))", "({} % 5)", "({} // 3)", "({} / 2)"),
)


class Faulting:
    """Each variable is read once in an update, so that Python's integers grow slowly."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def value(self, depth):
        if depth <= 0:
            return Code(self.pick(["a", "b", "a", "b", self.pick(_CONSTANTS)]), (), object)
        forms = [self.pick(_BINARY)] * 3 + [self.pick(_UNARY), "({} if {} else {})"]
        template = self.pick([*forms, self.pick(["(int({}) ** 3)", "(3 ** (int({}) % 43))"])])
        parts = tuple(self.value(depth - 1) for _ in range(template.count("{}")))
        return Code(template, parts, object)

    def update(self):
        name, other = Code(self.pick("xy")), Code(self.pick("xy"))
        pair = (other, self.value(self.pick([0, 0, 1])))[:: self.pick([1, -1])]
        value = self.pick(
            [Code(self.pick(_BINARY), pair)] * 3 + [Code(self.pick(_UNARY), (other,))]
        )
        return Code(f"{name} = {{}}", (value,))

    def statement(self, depth):
        if depth <= 0 or self.random.random() < 0.4:
            return self.update()
        first, second = (Block((self.statement(depth - 1),)) for _ in range(2))
        test = Code(self.pick(["x > {}", "y != {}", "{}"]), (self.value(0),))
        return self.pick(
            [
                Code("if {}:\n{}\nelse:\n{}", (test, first, second)),
                Code("if {}:\n{}", (test, first)),
                Code("if {}:\n    return {}, y", (test, self.value(1))),
                Code("for k in range(int({}) % 4):\n{}\n    y += k", (self.value(0), first)),
            ]
        )

    def module(self):
        body = Block(tuple(self.statement(2) for _ in range(self.pick([1, 2, 3]))))
        template = "def function(a, b):\n    x, y = {}, {}\n{}\n    return x, y"
        return Module((Code(template, (self.value(self.pick([1, 2])), self.value(0), body)),))
