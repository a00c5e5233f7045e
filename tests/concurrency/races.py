"""Threads that start at the same moment, and that Python switches between as often as it can."""

import functools
import sys
import threading

from tests.concurrency.points import Other

THREADS = 8


def together(work):
    """Call `work` with each thread's number, starting all at the same moment."""
    start, results, interval = threading.Barrier(THREADS), {}, sys.getswitchinterval()

    def run(number):
        start.wait()
        results[number] = work(number)

    threads = [Other(functools.partial(run, number)) for number in range(THREADS)]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.finish()
    finally:
        sys.setswitchinterval(interval)
    return [results[number] for number in range(THREADS)]
