"""What small arrays and first calls cost."""

import statistics
import tempfile
import time
import timeit

import numpy as np

import karray as ka
from bench.cases import chains
from karray.settings import settings

_STATEMENTS = ("a + b", "a * 2.0", "xp.exp(a)", "a[3]", "a[2:5]", "a.sum()")


def small_arrays() -> None:
    print(f"\n{'10 elements':<20}{'numpy ns':>10}{'karray ns':>11}{'time ratio':>12}")
    for statement in _STATEMENTS:
        timers = [
            timeit.Timer(statement, globals={"xp": xp, "a": xp.ones(10), "b": xp.ones(10)})
            for xp in (np, ka)
        ]
        rounds = [[timer.timeit(20_000) / 20_000 for timer in timers] for _ in range(9)]
        theirs, ours = np.min(rounds, axis=0) * 1e9
        print(f"{statement:<20}{theirs:>10.0f}{ours:>11.0f}{ours / theirs:>12.2f}")


def first_calls(device: ka.Device) -> None:
    """Call before anything else is compiled. Times cover tracing, compiling and one small run."""
    rng, times = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as empty:
        kept, settings.cache_dir = settings.cache_dir, empty
        ka.evaluate(ka.asarray(np.ones(1 << 20), device=device) + 1)
        for case in chains(1 << 17):
            arrays = [ka.asarray(rng.random(shape) + 0.5, device=device) for shape in case.shapes]
            start = time.perf_counter()
            ka.evaluate(case.function(ka, *arrays))
            times[case.name] = 1000 * (time.perf_counter() - start)
        settings.cache_dir = kept
    print("first call of each chain, ms:", ", ".join(f"{k} {v:.0f}" for k, v in times.items()))
    print(f"median {statistics.median(times.values()):.0f} ms")


def deferral(device: ka.Device) -> None:
    """On arrays so small that the kernels' own time does not count."""
    kept, settings.small = settings.small, 0
    scope = {"ka": ka, **{name: ka.asarray(np.ones(16), device=device) for name in "ab"}}
    for title, statement in (
        ("record a + b", "a + b"),
        ("record and run it", "ka.evaluate(a + b)"),
        ("the same for five operations", "ka.evaluate(ka.sqrt(a * b + 2.0) * a - b)"),
        ("store a sum of slices", "a[1:-1] = b[2:] + b[:-2]"),
    ):
        seconds = min(timeit.repeat(statement, number=1000, repeat=9, globals=scope))
        print(f"{title:<30}{1000 * seconds:>6.1f} µs")
    settings.small = kept
