"""Python's control flow means in a kernel what it means in Python."""

import numpy as np
import pytest

from karray import lang
from karray.conformance.launches import launch
from karray.lang.errors import KernelError


def collatz(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def least_factor(n):
    for divisor in range(2, n):
        if divisor * divisor > n:
            break
        if n % divisor:
            continue
        return divisor
    return n


def short_circuits(n):
    if 3 < n <= 40 and not (n % 5 == 0 or n % 7 == 0):
        return 1
    elif n > 90:  # noqa: RET505
        return max(n, 95, 2)
    return n and 100 // n


def widening(n):
    total, pair = 0, (n, 1)
    for step in range(n, 0, -3):
        total += step / 4
        pair = pair[1], pair[0] + 1
    return total * 4 + pair[0]


def unrolled_search(n):
    for power in (1, 4, 16):
        for _ in range(2):
            n -= power
        if n < 10:
            break
    return n


FUNCTIONS = (collatz, least_factor, short_circuits, widening, unrolled_search, lambda n: n * n - 1)


@lang.function
def per_item(out, numbers):
    (i,) = lang.index()
    for which, function in enumerate(FUNCTIONS):
        out[6 * i + which] = function(numbers[i])


@lang.function
def per_lane(out, numbers):
    for i, _ in lang.simd(101, 8):
        for which, function in enumerate(FUNCTIONS):
            out[6 * i + which] = function(numbers[i])


@pytest.mark.parametrize(("kernel", "items"), [(per_item, 101), (per_lane, 1)])
def test_control_flow(device, kernel, items):
    numbers, out = np.random.default_rng(0).permutation(101), np.zeros((101, 6), np.int64)
    launch(device, kernel, (items,), out, numbers)
    assert out.tolist() == [[function(int(n)) for function in FUNCTIONS] for n in numbers]


def test_a_branch_in_a_function_without_source_is_refused():
    with pytest.raises(KernelError, match="truth of a kernel value"):
        launch("cpu", eval("lambda out: 1 if out[0] else 2"), (1,), np.zeros(1))


def test_an_unsupported_statement_is_reported_with_its_line():
    @lang.function
    def kernel(out):
        del out

    with pytest.raises(KernelError, match="cannot contain `del out`") as caught:
        launch("cpu", kernel, (1,), np.zeros(1))
    line = kernel.__wrapped__.__code__.co_firstlineno + 2
    assert f'File "{__file__}", line {line}' in str(caught.value)
