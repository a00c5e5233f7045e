"""Times every function that runs on the device beside NumPy, on `cpu`, and checks each result.

A ratio is NumPy's time over karray's. Kernels are warm, and deferred work is finished inside the
timed region. The statements and their inputs are in bench/sweep_calls.py.
"""

import argparse
import ast
import functools
import importlib
import importlib.util
import re
import statistics
import timeit
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import karray as ka
from bench.measure import (
    Table,
    compile_at_once,
    keep_freed_temporaries,
    least_times,
    median_times,
    positive,
    statement,
)
from bench.sweep_calls import GROUPS, NUMPYS_OWN, WRITTEN, inputs
from karray.settings import settings
from tools.numpy_table import places

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}
# A row below this ratio is measured again, in case noise was to blame. The second time, each turn
# waits until the other library's idle threads have stopped spinning.
_DOUBTFUL = 0.8


class Row(NamedTuple):
    ratio: float
    text: str
    size: int
    numpys: float
    ours: float


def _called(text: str) -> list[str]:
    return re.findall(r"\bxp\.([\w.]+)", text)


def without_a_call() -> list[str]:
    """The device's functions that no statement calls, under any of their names."""

    def function(path: str) -> int:
        return id(functools.reduce(getattr, path.split("."), np))

    called = {function(f) for texts in GROUPS.values() for text in texts for f in _called(text)}
    listed = places()
    paths = listed["On the device"] + listed["Ufuncs on the device"]
    return [path for path in paths if function(path) not in called]


def chosen(only: list[str] | None) -> list[str]:
    """The statements of these groups, and those that name one of these functions or methods."""
    has_scipy = importlib.util.find_spec("scipy") is not None
    return [
        text
        for group, texts in GROUPS.items()
        for text in texts
        if has_scipy or group != "special"
        if not only or {group, *re.findall(r"\.(\w+)", text)} & set(only)
    ]


@functools.lru_cache(8)
def _input(name: str, size: int) -> Any:
    return inputs(size)[name](np.random.default_rng(zlib.crc32(name.encode())))


def _copy(xp: Any, name: str, x: Any) -> Any:
    return x if type(x) is int else (np if name in NUMPYS_OWN else xp).array(x)


def _namespaces(text: str, size: int) -> list[dict[str, Any]]:
    """NumPy's and karray's, each with its own copy of the inputs."""
    names = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    given = {name: _input(name, size) for name in sorted(names & inputs(size).keys())}
    spaces = [
        {"xp": xp} | {name: _copy(xp, name, x) for name, x in given.items()} for xp in (np, ka)
    ]
    if "special" in names:
        spaces[0]["special"] = importlib.import_module("scipy.special")
        spaces[1]["special"] = ka.special
    return spaces


def _result(text: str, names: dict[str, Any]) -> Any:
    for name in names.keys() & WRITTEN:
        exec(text, dict(names))
        return names[name]
    return eval(text, dict(names))


def _parts(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list) and result and type(result[0]) is not float:
        for item in result:
            yield from _parts(item)
    else:
        yield result


def _agree(ours: Any, theirs: Any) -> bool:
    if not isinstance(theirs, np.ndarray | np.generic):
        return bool(ours == theirs)
    ours = np.asarray(ours)
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind not in "fc":
        return np.array_equal(ours, theirs)
    tolerance = _TOLERANCES[np.finfo(theirs.dtype).dtype.itemsize]
    scale = np.max(abs(theirs), initial=1e-30, where=np.isfinite(theirs))
    return np.allclose(ours, theirs, 0, tolerance * scale, equal_nan=True)


def _finishing(text: str, expected: Any, theirs: dict[str, Any]) -> str:
    """The statement, with `evaluate` where work could be left pending. Programs never call it."""
    for name in theirs.keys() & WRITTEN:
        return f"{text}; evaluate({name})"
    arrays = [x for x in theirs.values() if isinstance(x, np.ndarray)]
    first = next(_parts(expected))
    if not isinstance(first, np.ndarray) or any(np.may_share_memory(first, x) for x in arrays):
        return text
    if first is expected:
        return f"evaluate({text})"
    if any(isinstance(item, list) for item in expected):
        return f"evaluate(*parts({text}))"
    return f"evaluate(*{text})"


def checked_timers(text: str, size: int) -> list[timeit.Timer]:
    theirs, ours = _namespaces(text, size)
    expected = _result(text, theirs)
    with ka.profile() as profile:
        got, wanted = list(_parts(_result(text, ours))), list(_parts(expected))
        if len(got) != len(wanted) or not all(map(_agree, got, wanted)):
            raise SystemExit(f"{text} is wrong on {size:,} elements")
    if profile.fallbacks:
        raise SystemExit(f"{text} fell back to NumPy on {size:,} elements")
    may_defer = size >= min(settings.small, settings.small_when_hot)
    finished = _finishing(text, expected, theirs) if may_defer else text
    return [_timer(text, **theirs), _timer(finished, **ours, evaluate=ka.evaluate, parts=_parts)]


def _timer(text: str, **names: Any) -> timeit.Timer:
    # `w += a` would otherwise make `w` a local variable.
    return statement(f"global {', '.join(WRITTEN)}; {text}", **names)


def measure(text: str, size: int, rounds: int) -> Row:
    timers = checked_timers(text, size)
    numpys, ours = least_times(timers, rounds)
    if numpys / ours < _DOUBTFUL and rounds > 1:
        numpys, ours = map(min, (numpys, ours), median_times(timers, rounds))
    return Row(numpys / ours, text, size, numpys, ours)


def report(rows: list[Row], slowest: int) -> None:
    shown = sorted(rows)[:slowest]
    width = max(len(row.text) for row in shown) + 2
    title = f"The slowest on {rows[0].size:,} elements"
    table = Table(title, "  NumPy, µs", " karray, µs", "Ratio", width=width)
    for row in shown:
        table.row(f"`{row.text}`", 1e6 * row.numpys, 1e6 * row.ours, row.ratio)


def summarise(by_size: list[list[Row]]) -> None:
    table = Table("Elements", "Calls", "Geometric mean", "Under 0.7", "Least", width=9)
    for rows in by_size:
        ratios = [row.ratio for row in rows]
        mean, slow = statistics.geometric_mean(ratios), sum(ratio < 0.7 for ratio in ratios)
        table.row(f"{rows[0].size:,}", str(len(rows)), mean, str(slow), min(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help=f"functions, methods, or {', '.join(GROUPS)}"
    )
    parser.add_argument("--sizes", nargs="+", type=positive, default=[10, 30_000, 10**6])
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--slowest", type=positive, default=20, help="rows shown for each size")
    options = parser.parse_args()
    if min(options.sizes) < 10:
        parser.error("each size must be at least 10")
    if not (texts := chosen(options.only)):
        parser.error("no statement has any of these names")
    compile_at_once()
    keep_freed_temporaries()
    missing = without_a_call()
    print(f"NumPy {np.__version__}, best of {options.rounds} rounds")
    print(f"Functions on the device with no call here: {', '.join(missing) or 'none'}")
    by_size = []
    with ka.default_device("cpu"):
        for size in options.sizes:
            by_size.append([measure(text, size, options.rounds) for text in texts])
            report(by_size[-1], options.slowest)
    summarise(by_size)
    if missing:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
