"""Arrays of random numbers, beside NumPy's from the same seed: `python -m bench.draws`."""

import argparse

import numpy as np

import karray as ka
from bench.measure import Table, keep_freed_temporaries, median_times, positive, statement

SIZES = (40_000, 1_000_000, 10_000_000)
DRAWS = [
    "rng.random(n)",
    "rng.uniform(-1, 1, n)",
    "rng.standard_normal(n)",
    "rng.exponential(2.0, n)",
    "legacy.rand(n)",
    "legacy.randn(n)",
    "legacy.randint(0, 100, n)",
]


def ratio(draw, n, rounds):
    sides = [
        {"rng": xp.random.default_rng(0), "legacy": xp.random.RandomState(0), "n": n}
        for xp in (np, ka)
    ]
    expected, drawn = (eval(draw, names) for names in sides)
    if not np.array_equal(ka.asnumpy(drawn), expected):
        raise SystemExit(f"{draw} differs from NumPy's at n = {n}")
    theirs, ours = median_times([statement(f"{draw}[-1]", **names) for names in sides], rounds)
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.draws", description=__doc__)
    parser.add_argument("--sizes", type=positive, nargs="+", default=SIZES)
    parser.add_argument("--rounds", type=positive, default=5)
    options = parser.parse_args()
    keep_freed_temporaries()
    table = Table("Speed against NumPy, by `n`", *(f"{n:,}" for n in options.sizes))
    for draw in DRAWS:
        table.row(f"`{draw}`", *(ratio(draw, n, options.rounds) for n in options.sizes))


if __name__ == "__main__":
    main()
