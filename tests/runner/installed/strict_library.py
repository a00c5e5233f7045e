"""Tests install a copy of this. Like compiled code, it takes nothing but NumPy's own arrays."""

import collections
import functools
import pickle
import sys
import types
import warnings

import numpy as np

Pair = collections.namedtuple("Pair", "first second")
kept = []


def strict(x):
    if type(x) is not np.ndarray:
        raise TypeError(f"not an array: {type(x)}")
    return x


def _closure():
    data = np.ones(2)
    return lambda: data.size


def _with_default():
    data = np.ones(2)
    return functools.wraps(strict)(lambda x=data: x.size)


def _copy():
    return types.FunctionType(strict.__code__, globals(), "strict", (np.ones(2),))


FUNCTION_MAKERS = _closure, _with_default, _copy


def total(*arrays, **named):
    """The sum of arrays, and of containers of them."""
    items = [*arrays, *named.values()]
    items = [list(x.values()) if isinstance(x, dict) else x for x in items]
    return sum(
        total(*x) if isinstance(x, list | tuple | collections.deque) else strict(x).sum()
        for x in items
    )


def fill(x, value, then_fail=False):
    strict(x)[...] = value
    if then_fail:
        raise KeyError(value)
    return x


def part(x, key):
    return strict(x)[key]


def made(kind=None):
    arrays = np.arange(4.0), np.ones(3)
    return arrays[0] if kind is None else kind(*arrays)


def reshaped(keeps):
    owner = np.ones(4)
    kept[:] = [owner] * keeps
    return owner.reshape(2, 2)


def as_list(*items):
    return list(items)


def as_dict(first, second):
    return {"first": first, "nested": [second]}


def keep(x, *others):
    kept[:] = [x]


def total_kept():
    return total(*kept)


def the_kept():
    return kept[0]


def reverse_and_extend(items):
    items.reverse()
    items.append(total(items))


def is_same(a, b):
    return a is b


def call(function, *args):
    return total(function(*args))


def drain(generate):
    return total(*generate())


def relayed(function):
    return function()


def fail(*args):
    raise KeyError


def total_after(wait, items):
    wait()
    return total(items)


def stored(value):
    return pickle.dumps(value)


def draw(generator):
    return strict(generator.normal(size=3))


def callers(name):
    frame = sys._getframe(1)
    return frame.f_locals[name], frame.f_lineno, frame.f_code.co_name


def warn(x):
    warnings.warn("from the library", stacklevel=2)


def checked(function):
    return lambda *args: strict(function(*map(strict, args)))


class Base:
    pass


class Store:
    def __init__(self, data):
        self.data = data

    def __setattr__(self, name, value):
        vars(self)[name] = strict(value)

    def __getitem__(self, key):
        return self.data[key if isinstance(key, slice) else strict(key)]

    def __setitem__(self, key, value):
        self.data[key] = strict(value)

    def __delitem__(self, key):
        self.data = np.delete(self.data, strict(key))

    def __mul__(self, other):
        return self.data * strict(other)

    def __matmul__(self, other):
        return self.data @ strict(other)

    def __lt__(self, other):
        return self.data < strict(other)

    def dot(self, other):
        return self.data.dot(strict(other))

    def apply(self):
        return strict(self.step(self.data))


def apply_subclass():
    return Store.__subclasses__()[0](np.ones(2)).apply()


class Totals:
    def __getitem__(self, key):
        return 0.0

    def __setitem__(self, key, x):
        self.last = total(x)

    def total(self, x):
        return total(x)

    @staticmethod
    def result_of(function):
        return function()
