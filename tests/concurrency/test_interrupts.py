"""Ctrl-C, a signal handler or another thread breaks into a statement, at each point in turn."""

import contextlib
import os

import pytest

import karray as ka
from karray.dispatch.storage import lock
from tests.concurrency import points
from tests.concurrency.statements import CASES, ON_CPU_ONLY, Expected, Other, Run

DEFAULT_DEVICES = ("cpu",)
# A statement has some hundreds of points, and some thousands when it is planned.
MOST_POINTS = int(os.environ.get("KARRAY_TEST_POINTS", 8))


@pytest.fixture(params=CASES)
def case(request, device, configure):
    if device != "cpu" and request.param in ON_CPU_ONLY:
        pytest.skip("only cpu shares memory with NumPy")
    configure(small=CASES[request.param].small)
    return CASES[request.param]


def each_point(case, device):
    """Fresh arrays and a point: first with the plans known, and then with them to be made."""
    for _ in range(2):
        with ka.profile() as profile:
            (run := Run(case)).execute()
            Expected(case).check_end(run)
    assert profile.launches
    for forget in (int, device._engine.plans.entries.clear):
        run = Run(case)
        forget()
        total = points.count(run.execute)
        # The launch and its consequences come last.
        for point in sorted({*range(0, total, -(-total // MOST_POINTS)), *range(total)[-8:]}):
            run = Run(case)
            forget()
            yield run, point


def test_an_interrupted_statement_happens_wholly_or_not_at_all(case, device):
    expected, interrupted = Expected(case), 0
    for run, point in each_point(case, device):
        try:
            points.break_in(run.execute, point, points.interrupt)
        except KeyboardInterrupt:
            interrupted += 1
            # A prompt keeps the traceback, and all that its frames hold, in the same way.
            expected.check_recovery(run)
        else:
            expected.check_end(run)
    assert interrupted > 2


def test_a_signal_handler_can_read_every_array(case, device):
    expected = Expected(case)
    for run, point in each_point(case, device):
        seen, copies = [], {}

        def save(run=run, seen=seen, copies=copies):
            seen.append(run.read())
            copies.update(y=run.arrays["y"].copy(), x=ka.asarray(run.arrays["x"]).copy())

        points.break_in(run.execute, point, save)
        expected.check_end(run)
        for found in seen:
            expected.tell(found)
        for name, copy in copies.items():
            expected.tell({name: copy.tolist()})


def test_another_thread_can_read_the_inputs_and_write_beside_the_target(case, device):
    expected = Expected(case)
    for run, point in each_point(case, device):

        def work(run=run):
            rest = run.arrays["rest"]
            kept = rest + 0
            rest[0] = rest[1:] = 6
            assert kept.tolist() == expected.before["rest"]
            assert (rest == 6).all()
            others = run.read(expected.before.keys() - {"rest", *run.targets})
            assert others == {name: expected.before[name] for name in others}

        other = Other(work)

        def switch(other=other):
            # It runs until it ends, or waits for the lock.
            other.start()
            if not lock._is_owned():
                other.join()

        points.break_in(run.execute, point, switch)
        with contextlib.suppress(RuntimeError):
            other.start()
        other.finish()
        expected.check_end(run, but=["rest"])
