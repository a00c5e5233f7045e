"""Stores through a mask into arrays that are in memory: `python -m bench.masks`."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import karray as ka
from bench.measure import compile_at_once

SIDE = 2000
# A statement, the dtype of its arrays, and the length of the rows that each flag covers.
STORES = [
    ("a[m] = a[m] * 0.5 + b[m]", "f8", ()),
    ("a.T[m] = 7", "f8", ()),
    ("xp.add(a, 1, out=a, where=m)", "f8", ()),
    ("a[m] += 1", "u1", ()),
    ("a[m] = b[0, 0]", "u1", (3,)),
    ("a[m] = b[0, 0]", "f4", (3,)),
]


def _milliseconds(xp: Any, statement: str, data: Any, mask: Any) -> float:
    names = {"xp": xp, "a": xp.array(data), "b": xp.array(data), "m": xp.array(mask)}
    run: Callable[[], None] = functools.partial(exec, compile(statement, "", "exec"), names)
    return 1000 * min(timeit.repeat(run, number=1, repeat=7))


def main() -> None:
    compile_at_once()
    rng = np.random.default_rng(0)
    print("| Store | Elements | True flags | karray, ms | NumPy, ms |\n|---|---|--:|--:|--:|")
    for statement, dtype, row in STORES:
        data = np.ones((SIDE, SIDE, *row), dtype)
        for share in (0.5, 0.01):
            mask = rng.random((SIDE, SIDE)) < share
            with ka.default_device("cpu"):
                ours, theirs = (_milliseconds(xp, statement, data, mask) for xp in (ka, np))
            elements = np.dtype(dtype).name + " x 3" * bool(row)
            print(f"| `{statement}` | {elements} | {share:.0%} | {ours:.2f} | {theirs:.2f} |")


if __name__ == "__main__":
    main()
