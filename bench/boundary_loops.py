"""Prints the times of some loops, which `bench.boundary` compares with and without the runner."""

import collections
import json
import math
import sys
import time
from operator import add as imported_add

import numpy as np
from scipy import linalg, special

STEPS = 20_000
WORDS = [str(i) for i in range(STEPS)]


def step(total, i):
    return total + i


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class Counter:
    def __init__(self):
        self.total = 0

    def add(self, amount):
        self.total += amount
        return self.total


def calls_of_a_function(total=0):
    for i in range(STEPS):
        total = step(total, i)


def recursion():
    fibonacci(20)


def calls_of_the_standard_library(total=0.0):
    for i in range(STEPS):
        total = imported_add(total, math.sqrt(abs(i)))


def calls_of_a_function_in_a_variable(function=step, total=0):
    for i in range(STEPS):
        total = function(total, i)


def calls_of_a_method():
    counter = Counter()
    for i in range(STEPS):
        counter.add(i)


def lists_and_dicts(words=WORDS):
    counts, seen = {}, []
    for word in words:
        counts[word[0]] = counts.get(word[0], 0) + 1
        seen.append(word.upper())


def library_calls_on_numbers():
    for i in range(STEPS // 10):
        special.comb(i, 2, exact=True)


def library_calls_on_tiny_arrays():
    a, b = np.eye(4), np.ones(4)
    for _ in range(STEPS // 100):
        linalg.solve_triangular(a, b)


def short_inner_loops(words=WORDS):
    lengths = []
    for word in words:
        for _ in range(3):
            lengths.append(len(word))


def a_tight_while_loop():
    rest = list(range(STEPS))
    while rest:
        rest.pop()


def elements_and_random_draws():
    a, generator = np.zeros(100), np.random.default_rng(0)
    for i in range(STEPS // 10):
        a[i % 100] = a[i % 100 - 1] + generator.random()


def elements_and_a_dict():
    a, latest = np.zeros(100), {}
    for i in range(STEPS // 10):
        a[i % 100] = latest[i % 7] = a[i % 100 - 1] + 1


def integers_beyond_64_bits(state=1):
    for i in range(STEPS):
        state = (state * 2862933555777941757 + i) % 2**80


def attributes_of_objects():
    counters = [Counter() for _ in range(100)]
    for i in range(STEPS // 100):
        for counter in counters:
            counter.total = counter.total + i
            counter.add(1)


def a_search_with_a_queue(side=60):
    is_seen, queue = np.zeros((side, side), bool), collections.deque([(0, 0)])
    while queue:
        i, j = queue.popleft()
        for place in ((i + 1) % side, j), (i, (j + 1) % side):
            if not is_seen[place]:
                is_seen[place] = True
                queue.append(place)


def a_kalman_filter():
    step, sensor = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0]])
    state, spread = np.zeros((2, 1)), np.eye(2)
    for reading in range(STEPS // 100):
        state, spread = step @ state, step @ spread @ step.T + 0.01 * np.eye(2)
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + 1)
        state, spread = state + gain @ (reading - sensor @ state), spread - gain @ sensor @ spread


def tiny_arrays_in_a_dict():
    values = collections.defaultdict(lambda: np.zeros(4))
    for i in range(STEPS // 20):
        weights = np.exp(values[i % 9] - values[i % 9].max())
        values[i % 7] += 0.1 * weights / weights.sum() * [1, 0, -1, 0]


def library_ufuncs_on_tiny_arrays():
    a, found = np.ones(10), {}
    # The store into a dict keeps the loop from being compiled.
    for i in range(STEPS // 10):
        found[i & 7] = special.erf(a)


def _seconds(loop):
    start = time.perf_counter()
    loop()
    return time.perf_counter() - start


if __name__ == "__main__":
    loops = (
        *(calls_of_a_function, recursion, calls_of_the_standard_library),
        *(calls_of_a_function_in_a_variable, calls_of_a_method, lists_and_dicts),
        *(library_calls_on_numbers, library_calls_on_tiny_arrays),
        *(short_inner_loops, a_tight_while_loop),
        *(elements_and_random_draws, elements_and_a_dict, integers_beyond_64_bits),
        *(attributes_of_objects, a_search_with_a_queue, a_kalman_filter, tiny_arrays_in_a_dict),
        library_ufuncs_on_tiny_arrays,
    )
    repeats = range(int(sys.argv[1]))
    print(json.dumps({loop.__name__: min(_seconds(loop) for _ in repeats) for loop in loops}))
