"""Threads that use karray at the same instant, as they can on free-threaded Python.

With a GIL these tests take few rounds, since threads then meet only where Python switches them.
"""

import functools
import os
import sys
import sysconfig
import threading

import numpy as np
import pytest

import karray as ka
from karray import native
from karray.backends.cpu import flights, memory
from karray.launch import background
from tests.concurrency.points import Other
from tests.concurrency.processes import python
from tests.concurrency.races import THREADS, together
from tests.support import assert_same, compiled_only

IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
TIMES = int(os.environ.get("KARRAY_TEST_ROUNDS", 40 if IS_FREE_THREADED else 1))
USUAL_SMALL = 24576


def in_step(work, items):
    """For each thread, the list of `work(number, item)`.

    All take the items in one order. Whoever gets to a new one first has the most to do, so the
    others catch up with it.
    """
    batch, barrier = 50, threading.Barrier(THREADS)

    def run(number):
        results = []
        try:
            for start in range(0, len(items), batch):
                barrier.wait()
                results += [work(number, item) for item in items[start : start + batch]]
        except threading.BrokenBarrierError:
            # The thread that broke it has the error to report.
            pass
        except BaseException:
            barrier.abort()
            raise
        return results

    return together(run)


def test_small_calls_keep_their_own_arguments_and_results(configure):
    configure(small=USUAL_SMALL)

    def statements(xp, x, number):
        y = xp.add(x * (number + 0.5), number) - 2.0 * number
        y[number] = number
        y += number
        z = xp.where(y > 9, y, -1.0).reshape(4, 4).T[1:]
        return xp.concatenate([z.sum(axis=0), xp.clip(y, number, 50), xp.sort(y)[::-2]]).tobytes()

    a = np.arange(16.0)
    x = ka.array(a)
    with ka.profile() as profile:
        found = together(lambda number: {statements(ka, x, number) for _ in range(50 * TIMES)})
    assert not profile.launches
    assert found == [{statements(np, a, number)} for number in range(THREADS)]


def test_threads_keep_their_own_floating_point_errors(configure):
    configure(fallback="allow")
    x = ka.array(np.zeros(4))

    def work(number):
        raised = 0
        with np.errstate(divide="raise" if number % 2 else "ignore"):
            for _ in range(5 * TIMES):
                try:
                    assert (1.0 / x).tolist() == [np.inf] * 4
                except FloatingPointError:
                    raised += 1
        return raised

    with ka.profile() as profile:
        assert together(work) == [0, 5 * TIMES] * (THREADS // 2)
    assert profile.launches


def test_an_array_that_threads_first_record_together_has_one_storage(configure):
    """A reader of any second storage would not be computed before the write."""
    configure(small=USUAL_SMALL)
    arrays = [ka.array(np.ones(8)) + 1 for _ in range(50 * TIMES)]
    assert arrays[0].graph_view is None
    configure(small=0)
    found = in_step(lambda number, x: x * float(number), arrays)
    with ka.profile() as profile:
        for x in arrays:
            x[...] = -1
    assert profile.launches
    for number, results in enumerate(found):
        assert {y.tobytes() for y in results} == {np.full(8, 2.0 * number).tobytes()}


def test_an_array_that_threads_first_give_to_numpy_together_is_updated_once(configure):
    arrays = [ka.zeros((THREADS, 4)) + 1 for _ in range(25 * TIMES)]
    for x in arrays:
        ka.evaluate(x)
    configure(small=USUAL_SMALL)
    masks = [ka.array(np.arange(THREADS)[:, None] == number) for number in range(THREADS)]
    found = in_step(lambda n, x: ka.add(x, 1, out=x, where=masks[n]) is x, arrays)
    assert all(map(all, found))
    assert {x.tobytes() for x in arrays} == {np.full((THREADS, 4), 2.0).tobytes()}


@pytest.mark.parametrize("small", [0, USUAL_SMALL])
def test_threads_look_at_pending_arrays_that_others_compute(small, configure):
    def look(number, y):
        if number % 4 == 0:
            return y.sum()
        if number % 4 == 1:
            return y[number]
        return y[number:].shape if number % 4 == 2 else (y[::2] + number).max()

    a = np.arange(16.0)
    x = ka.array(a)
    pending = [(x + 1) * 2 for _ in range(25 * TIMES)]
    configure(small=small)
    with ka.profile() as profile:
        found = in_step(look, pending)
    assert len(profile.launches) >= len(pending)
    assert [*map(set, found)] == [{look(number, (a + 1) * 2)} for number in range(THREADS)]


def test_a_field_can_be_read_while_other_threads_replace_it():
    """Compiled code must not hold a pointer to the old value, which is freed at once."""
    x = ka.array(np.zeros(3))

    def work(number):
        shapes = set()
        for _ in range(2500 * TIMES):
            if number % 2:
                x.host_array = np.empty((1, 1, 3))
            else:
                shapes.add((native.host_array_of(x).size, len(x)))
        return shapes

    x.host_array, x.graph_view = np.empty((1, 1, 3)), None
    assert together(work) == [{(3, 1)}, set()] * (THREADS // 2)


def test_every_export_of_a_shared_array_keeps_its_reads_from_being_deferred():
    arrays = [ka.zeros(4) + 1 for _ in range(25 * TIMES)]
    for x in arrays:
        ka.evaluate(x)
    found = in_step(lambda _, x: np.asarray(x), arrays)
    for x in arrays:
        assert len(x.graph_view.storage.outsiders) == THREADS
    kept = [exports[place % THREADS] for place, exports in enumerate(zip(*found, strict=True))]
    del found
    for x, export in zip(arrays, kept, strict=True):
        doubled = x * 2
        export[...] = 7
        assert doubled.tolist() == [2] * 4


@compiled_only
def test_a_kernel_that_ends_leaves_the_graph_alone_while_another_thread_has_the_lock():
    """That thread may have surveyed the graph already, and be about to run its plan."""
    x = ka.array(np.ones(2**21))
    for _ in range(200):
        y = x * 2
        (other := Other(functools.partial(ka.evaluate, y))).start()
        while not flights.running and other.is_alive():
            pass
        with x.device.lock:
            met = flights.running[:]
            for flight in met:
                flight.wait()
                assert y.graph_view.storage.node is not None
                with ka.profile() as profile:
                    ka.evaluate(y)
                assert not (flights.running or profile.launches) and y[-1] == 2
        other.finish()
        if met:
            return
    raise AssertionError("the threads never met")


@pytest.mark.usefixtures("no_brief_launches")
def test_threads_store_and_record_while_their_kernels_overlap():
    """After each store its right-hand side reads the target, as the flight's landing records."""

    def work(x, number):
        row, history = x[number], []
        for _ in range(5 * TIMES):
            new = row * 0.5 + number
            row[...] = new
            history += [new, row[1:] + 1]
            for _ in range(8):
                row - 1
        return history

    a = np.arange(THREADS * 64.0).reshape(THREADS, -1)
    x = ka.array(a)
    with ka.profile() as profile:
        found = together(lambda number: work(x, number))
    assert len(profile.launches) >= THREADS * 5 * TIMES
    for number, history in enumerate(found):
        assert [y.tobytes() for y in history] == [y.tobytes() for y in work(a, number)]
    assert_same(x, a)


@pytest.mark.parametrize("compile", ["always", "hot"])
def test_large_arrays_share_the_workers_the_pool_and_the_compiler(compile, configure):
    configure(small=USUAL_SMALL, compile=compile, pool_bytes=4 * 2**20)
    ka.clear_caches()

    def statements(x, number):
        y = x[number : number - THREADS] * 3 + number
        y[1:] = y[1:] - y[:-1]
        return int(y.sum()), int((y * x[THREADS:]).max())

    a = np.arange(320_000) % 1001
    x = ka.array(a)
    with ka.profile() as profile:
        found = together(lambda number: {statements(x, number) for _ in range(TIMES // 4 + 1)})
    background.wait()
    assert profile.launches
    assert found == [{statements(a, number)} for number in range(THREADS)]


def test_no_two_threads_get_one_block_of_the_pool(configure):
    configure(pool_bytes=2**15)

    def work(number):
        for _ in range(25 * TIMES):
            block = memory.allocate(2**14 << number % 2).bytes
            block[:64] = number
            memory.pool.trim()
            assert block[:64].tolist() == [number] * 64

    together(work)


def test_a_lock_admits_one_thread_at_a_time():
    lock, count, rounds = native.Lock(), [0], 500 * TIMES

    def work(_):
        for _ in range(rounds):
            with lock:
                count[0] += 1

    together(work)
    assert count == [THREADS * rounds]


def test_trimming_the_pool_survives_another_thread_that_empties_it():
    class TakenMeanwhile:
        @property
        def capacity(self):
            memory.pool.idle.clear()
            return 2**62

    memory.pool.idle.append(TakenMeanwhile())
    memory.pool.trim()
    assert not memory.pool.idle


def test_only_the_thread_that_made_an_array_trusts_its_count_if_there_is_no_gil():
    made_here = np.ones(3)
    assert native.references_to(made_here) > 0
    found = together(lambda _: native.references_to(made_here) > 0)
    assert found == [not IS_FREE_THREADED] * THREADS


@compiled_only
def test_threads_run_one_compiled_loop(configure):
    from tests.loops.running import Program

    configure(small=USUAL_SMALL, compile="always")
    program = Program("""
        def relax(row, number):
            total = 0.0
            for i in range(1, len(row)):
                row[i] = 0.5 * row[i - 1] + number
                total += row[i]
            return total

        x = np.zeros((threads, 300))
        totals = together(lambda n: [relax(x[n], n) for _ in range(rounds)])
    """)
    assert not program.differences(together=together, threads=THREADS, rounds=5 * TIMES)
    assert program.native_turns[0] > 0


def test_the_runners_gates_are_shared_while_they_forget():
    from karray.runner import boundary

    x = ka.array(np.arange(4.0))
    library = {"__name__": "a_library", "__file__": np.__file__.replace("numpy", "a_library")}
    exec("def kind(a): return type(a)", library)

    def work(number):
        kinds = set()
        for _ in range(50 * TIMES):
            if not number:
                boundary.before_collection("start", {"generation": 2})
            kinds.add((boundary.call(library["kind"], x), boundary.call(type, x)))
        return kinds

    assert together(work) == [{(np.ndarray, type(x))}] * THREADS


def test_first_calls_are_right_and_leave_the_gil_as_it_was(tmp_path):
    """Python warns of an extension module that needs the GIL, and turns it on."""
    program = """
        from karray import native
        from tests.concurrency.races import together

        calls = [
            lambda xp, x: (x * 2 + 1).sum(),
            lambda xp, x: xp.median(x),
            lambda xp, x: xp.cumsum(x)[-1],
            lambda xp, x: xp.sort(-x)[7],
            lambda xp, x: x[x > 5].size,
            lambda xp, x: xp.random.default_rng(1).integers(9, size=5).sum(),
            lambda xp, x: xp.roll(x, 1)[:9].sum(),
            lambda xp, x: xp.linalg.norm(x[:50], 1),
        ]
        a = np.arange(320_000.0) % 11
        x = ka.array(a)
        with ka.profile() as profile:
            found = together(lambda number: calls[number](ka, x))
        print(found == [call(np, a) for call in calls], bool(profile.launches))
        print(getattr(sys, "_is_gil_enabled", lambda: True)(), native.IS_COMPILED)
    """
    has_gil = not IS_FREE_THREADED or bool(sys.flags.gil)
    assert python(program, tmp_path) == ["True True", f"{has_gil} {native.IS_COMPILED}"]
