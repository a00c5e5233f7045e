"""Corners of Python that a kernel must compute as Python does, or else refuse."""

import collections
import math

import numpy as np
import pytest

import karray as ka
from karray import lang
from karray.launch import Config
from tests.support import assert_same

Pair = collections.namedtuple("Pair", "a b")


def applied(functions, x):
    """A row of float64 for each function."""

    def kernel(out, x):
        (i,) = lang.index("i8")
        for row, function in enumerate(functions):
            out[row, i] = function(x[i])

    out = ka.zeros((len(functions), len(x)))
    ka.kernel(kernel)[Config(len(x), workgroup=16)](out, ka.array(x))
    return out


def counts_from_below_zero(x):
    total = 0
    for _ in range(-2, x):
        total += 1
    return total


def halvings(x):
    count, wide = 0, int(x) + 256
    while x or wide:
        x, wide, count = x // 2, wide // 2 & 128, count + 1
    return count


CORNERS = {
    "tests whose operands have no common type": (
        np.array([0, 1, 128, 255], "u1"),
        halvings,
        lambda x: 1 if x or int(x) + 256 else 2,
        lambda x: not (np.uint64(x) and np.int8(x) + 1),
        lambda x: 1 if (np.float16(x) if x > 1 else 1e-30) else 2,
        lambda x: 1 if (x > 1 and (x,)) or None else 2,
    ),
    "code that Python's compiler drops": (
        np.arange(4),
        lambda x: math.pi if x and False else 1,  # noqa: SIM223
        lambda x: 1 if x or True else math.pi,  # noqa: SIM222
    ),
    "ufuncs with two results": (
        np.array([-7.5, 0.25, 3, 96], "f4"),
        lambda x: divmod(np.float32(50), x)[1],
        lambda x: np.modf(x)[0] + np.frexp(x)[1],
    ),
    "integers that the other type cannot hold": (
        np.array([0, 1, 254, 255], "u1"),
        lambda x: x == -1,
        lambda x: -1 < x < 256,
        lambda x: np.greater_equal(2**70, x),
        lambda x: x in (254, -1, 300),
        lambda x: counts_from_below_zero(np.uint64(x)),
    ),
    "functions that give Python's numbers": (
        np.array([0, 2, 100, 127], "i1"),
        lambda x: any((x > 1, x > 2)) + all((x, 1)),
        lambda x: (x in (2, 100)) + (x in range(50)),
        lambda x: math.isfinite(np.float32(x)) + np.float32(x).is_integer(),
        lambda x: math.lcm(x, np.int8(3)) + math.gcd(x, x) * 2,
        lambda x: math.ldexp(0.1, int(x) % 4) * np.float32(3),
    ),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_the_result_is_pythons(device, corner):
    x, *functions = CORNERS[corner]
    assert_same(applied(functions, x), np.array([[f(v) for v in x] for f in functions], float))


def test_a_test_of_bounds_that_overflows_within_a_vector():
    def kernel(out, start):
        (i,) = lang.index()
        if i + start <= 2**63 - 3:
            out[i] = True

    out, start = ka.zeros(16, bool), np.int64(2**63 - 8)
    ka.kernel(kernel)[Config(16, workgroup=16)](out, start)
    assert_same(out, np.arange(16) + start <= 2**63 - 3)


class Box:
    def __init__(self):
        self.items = [0]


def list_in_an_object(x):
    box = Box()
    if x:
        box.items[0] = 5
    return box.items[0]


def list_in_a_named_tuple(x):
    pair = Pair([0], 1)
    if x:
        pair.a[0] = 5
    return pair.a[0]


def list_in_a_closure(x):
    def counter():
        count = [0]

        def bump():
            count[0] += 1
            return count[0]

        return bump

    bump = counter()
    if x:
        bump()
    return bump()


def list_with_a_private_name(x):
    __items = [0]
    if x:
        __items[0] = 5
    return __items[0]


def list_in_the_test_of_a_loop(x):
    items = [3, 2, 1, 0]
    while items.pop() < x:
        x -= 1
    return x


def key_of_a_dict(x):
    table = {"a": 1}
    if x:
        table["b"] = table.pop("a")
    return table.get("a", 7)


def copy_of_a_table(x):
    table = np.arange(3).copy()
    if x:
        table[0] = 5
    return table[0]


def generator_in_a_branch(x):
    numbers = (x + n for n in range(3))
    return sum(numbers) if x else -sum(numbers)


def iterator_in_a_loop(x):
    pairs, total = zip((1, 2), (3, 4), strict=True), 0
    for _ in range(x):
        for a, b in pairs:
            total += a * b
    return total


def iterator_after_a_break(x):
    numbers = (n for n in range(3))
    for n in numbers:
        if n == x:
            break
    return sum(numbers)


def list_in_the_next_round(x):
    box, total = Box(), 0
    for n in (0, 1):
        total += box.items[0]
        if x > n:
            box.items[0] = 5
    return total


def list_of_the_caller(x):
    def change(boxes):
        box = boxes.pop()
        if x:
            box.items[0] = 5

    box = Box()
    change([box])
    return box.items[0]


def list_under_a_new_name(x):
    box, items = Box(), [0]
    if x:
        box.items[0] = 5
        items = box.items
    return items[0]


def list_behind_an_iterator(x):
    items = [0]
    pairs = enumerate(items)
    if x:
        items[0] = 5
    return sum(item for _, item in pairs)


def dict_behind_a_view(x):
    table = {"a": 0}
    items = table.values()
    if x:
        table["a"] = 5
    return sum(items)


@pytest.mark.parametrize(
    "function",
    [
        *(list_in_an_object, list_in_a_named_tuple, list_in_a_closure, list_with_a_private_name),
        *(list_in_the_test_of_a_loop, key_of_a_dict, generator_in_a_branch, iterator_in_a_loop),
        *(iterator_after_a_break, list_in_the_next_round, list_of_the_caller),
        *(list_under_a_new_name, list_behind_an_iterator, dict_behind_a_view),
        copy_of_a_table,
    ],
)
def test_changing_an_object_depending_on_a_kernel_value_is_refused(function):
    with pytest.raises(lang.KernelError, match=r"in a loop,? or depending on a kernel value"):
        applied([function], np.arange(4))


def changes_after_a_return(x):
    box, pairs = Box(), zip((1, 2), (3, 4), strict=True)
    if x < 1:
        return box.items[0]
    for a, b in pairs:
        box.items.append(a * b * x)
    return sum(box.items)


def changes_on_each_path(x):
    box, numbers = Box(), (x + n for n in range(3))
    if x > 1:
        box.items.append(sum(numbers))
        total = sum(box.items)
    else:
        box.items.append(7)
        total = sum(box.items)
    return total


class Stream:
    def __next__(self):
        return 1

    def at(self, position):
        return 2 * position


def test_a_change_that_nothing_reads_after_its_branch_is_allowed():
    functions = changes_after_a_return, changes_on_each_path, lambda x: Stream().at(x)
    x = np.arange(4)
    assert_same(applied(functions, x), np.array([[f(v) for v in x] for f in functions], float))
