"""Times karray and its peers, interleaved in one process, and checks every result.

A ratio is the peer's time divided by karray's. "Best" is the quickest other library, NumPy
included, and "with loops" also counts the hand-written Numba loops.

Off `cpu`, many calls are queued before each wait. A time is then the device's own, unless it is
about the same as the time spent in Python, which has its own column.
"""

import argparse
import functools
import os
import statistics
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import karray as ka
from bench import overheads
from bench.cases import Case, Indices, chains, routines, singles, through_scipy
from bench.cpu_peers import CPU_PEERS, NumbaLoops, cpu_peers
from bench.gpu_peers import gpu_peers
from bench.measure import Table, compile_at_once, median_times, positive, queued_times
from bench.peers import Inexpressible, Karray, Numpy, peers_of
from karray.settings import settings

# These allow for the rounding drift of a running sum over millions of elements.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
_GROUPS = {
    "single operations": singles,
    "chains": chains,
    "routines": routines,
    "SciPy": through_scipy,
}


class Run:
    """A case on one library's arrays. Calling it waits for the result."""

    def __init__(self, peer: Numpy, case: Case, inputs: list[np.ndarray], like: np.ndarray) -> None:
        self.peer, self._function = peer, peer.prepare(case, like)
        self._arrays = [peer.upload(x) for x in inputs]

    def __call__(self) -> Any:
        result = self._function(*self._arrays)
        self.peer.wait(result)
        return result

    def start(self) -> Any:
        result = self._function(*self._arrays)
        self.peer.start(result)
        return result


def fault(result: np.ndarray, expected: np.ndarray, dtype: str) -> str | None:
    """What is wrong with a result, or None.

    `expected` is NumPy's result in float64, since its own float32 sums drift the most.
    """
    if result.shape != expected.shape:
        return f"the shape is {result.shape}"
    if expected.flags.c_contiguous and not result.flags.c_contiguous:
        return "the result is not in C order"
    if expected.dtype.kind != "f":
        return None if np.array_equal(result, expected) else "the values differ"
    if result.dtype != dtype:
        return f"the dtype is {result.dtype}"
    difference = result - expected
    error = max(difference.max(), -difference.min()) / max(expected.max(), -expected.min())
    return None if error <= _TOLERANCES[dtype] else f"the relative error is {error:.1e}"


class Problem(NamedTuple):
    case: Case
    inputs: list[np.ndarray]
    expected: np.ndarray


def posed(case: Case, dtype: str) -> Problem:
    rng = np.random.default_rng(0)
    inputs = [
        rng.integers(x.extent, size=x.count) if type(x) is Indices else rng.random(x, dtype) + 0.5
        for x in case.shapes
    ]
    wide = [x.astype(np.float64, copy=False) if x.dtype == dtype else x for x in inputs]
    return Problem(case, inputs, np.asarray(case.function(np, *wide)))


def problems_of(cases: list[Case], options: Any) -> Iterator[Problem]:
    """Compute NumPy's expected results in parallel batches, but never while anything is timed."""
    for first in range(0, len(cases), options.jobs):
        batch = cases[first : first + options.jobs]
        with ThreadPoolExecutor(options.jobs) as pool:
            problems = deque(pool.map(posed, batch, [options.dtype] * len(batch)))
        while problems:
            yield problems.popleft()


def checked_runs(
    problem: Problem, ours: Karray, peers: list[Numpy], options: Any
) -> tuple[dict[str, Run], dict[str, tuple[str, str]], int]:
    """Warm up and check each library on a problem.

    Returns the runs that are right, why each other peer is absent, and the fewest bytes to move.
    """
    case, inputs, expected = problem
    runs, absent = {ours.name: Run(ours, case, inputs, expected)}, {}
    with ka.profile() as profile:
        result = ours.download(runs[ours.name]())
    if profile.fallbacks or not (profile.launches or case.by_library):
        raise SystemExit(f"{case.name}: NumPy computed this, not karray's kernels")
    with ThreadPoolExecutor(options.jobs) as pool:
        check = functools.partial(pool.submit, fault, expected=expected, dtype=options.dtype)
        faults = {ours.name: check(result)}
        for peer in peers:
            try:
                run = Run(peer, case, inputs, result)
                if type(peer) is not Numpy:
                    faults[peer.name] = check(peer.download(run()))
            except Inexpressible:
                absent[peer.name] = "n/a", ""
            except Exception as error:  # Each library refuses in its own way.
                reason = f"{type(error).__name__}: {error}".splitlines()[0]
                absent[peer.name] = "fails", reason[:100]
            else:
                runs[peer.name] = run
    for name, found in faults.items():
        if reason := found.result():
            if name == ours.name:
                raise SystemExit(f"{case.name}: karray's result is wrong: {reason}")
            absent[name] = "wrong", reason
            del runs[name]
    return runs, absent, result.nbytes + sum(x.nbytes for x in inputs)


def timed(runs: dict[str, Run], options: Any) -> tuple[dict[str, float], list[str]]:
    """Each library's seconds and, off `cpu`, a table cell with karray's time in Python."""
    if options.device == "cpu":
        return dict(zip(runs, median_times([*runs.values()], options.rounds), strict=True)), []
    found = queued_times([(run.start, run.peer.wait) for run in runs.values()], options.rounds)
    totals = {name: times.total for name, times in zip(runs, found, strict=True)}
    return totals, [f"{1000 * found[0].host:.3f}"]


def rivals_among(peers: list[Numpy]) -> dict[str, list[str]]:
    """For each ratio column's heading, the peers whose quickest time it compares with."""
    names = [peer.name for peer in peers]
    libraries = [name for name in names if name != NumbaLoops.name]
    rivals = {f"Ratio to {name}": [name] for name in names[:1]}
    if len(libraries) > 1:
        rivals["To best"] = libraries
    if 0 < len(libraries) < len(names):
        rivals["To best, with loops"] = names
    return rivals


def compare(
    title: str, cases: list[Case], ours: Karray, peers: list[Numpy], roofline: float, options: Any
) -> None:
    rivals = rivals_among(peers)
    headings = ["karray, ms", *["Python, ms"] * (ours.device != "cpu"), "GB/s", "Of roofline"]
    headings += [f"{peer.name}, ms" for peer in peers]
    digits = 2 if ours.device == "cpu" else 3
    table = Table(title[0].upper() + title[1:], *headings, *(f"{h:>19}" for h in rivals))
    ratios: dict[str, dict[str, float]] = defaultdict(dict)
    notes: dict[str, list[str]] = defaultdict(list)
    for problem in problems_of(cases, options):
        runs, absent, nbytes = checked_runs(problem, ours, peers, options)
        case, (times, in_python) = problem.case, timed(runs, options)
        del problem, runs
        shown = {name: f"{1000 * seconds:.{digits}f}" for name, seconds in times.items()}
        own = times.pop(ours.name)
        cells: list[str | float] = [shown[ours.name], *in_python]
        cells += f"{nbytes / own / 1e9:.1f}", f"{nbytes / own / roofline:.0%}"
        cells += [shown.get(peer.name) or absent[peer.name][0] for peer in peers]
        for heading, names in rivals.items():
            if best := min(times.keys() & names, key=times.__getitem__, default=None):
                ratio = ratios[heading][case.name] = times[best] / own
                cells.append(f"{best} {ratio:.2f}" if len(names) > 1 else ratio)
            else:
                cells.append("")
        table.row(case.name, *cells)
        for name, (verdict, reason) in absent.items():
            if reason:
                notes[f"{name} {verdict} ({reason})"].append(case.name)
        for name in times:
            ratios[name][case.name] = times[name] / own
    for label, summary in (("**Geometric mean**", statistics.geometric_mean), ("**Least**", min)):
        cells = [f"**{summary(ratios[h].values()):.2f}**" if ratios[h] else "" for h in rivals]
        table.row(label, *[""] * len(headings), *cells)
    print()
    for peer in peers:
        if each := ratios[peer.name]:
            mean, least = statistics.geometric_mean(each.values()), min(each, key=each.__getitem__)
            print(
                f"- Against {peer.name}, on {len(each)} of {len(cases)} rows: "
                f"geometric mean {mean:.2f}, least {each[least]:.2f} ({least})."
            )
    for note, names in notes.items():
        print(f"- {note}: {', '.join(names)}.")


def main() -> None:
    # SciPy reads this as it is imported, which opening a device or a peer may do.
    os.environ["SCIPY_ARRAY_API"] = "1"
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--device", default="cpu", type=ka.Device)
    parser.add_argument("--megabytes", type=positive, default=128, help="of each large array")
    parser.add_argument("--dtype", default="float64", choices=("float32", "float64"))
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--only", help="run just this group, or the rows whose names contain this")
    parser.add_argument(
        "--skip-numpy", action="store_true", help="check against it, but do not time it"
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=CPU_PEERS,
        help="for single operations and chains (default: all that are installed, on cpu or cuda)",
    )
    parser.add_argument(
        "--jobs", type=positive, default=1, help="threads that compute and compare NumPy's answers"
    )
    options = parser.parse_args()
    compile_at_once()
    # Off `cpu`, a full reduction would otherwise wait for the device to deliver its number.
    kept_scalars, settings.array_scalars = settings.array_scalars, options.device != "cpu"
    ours, peers = Karray(options.device), peers_of(options.device)
    elements = options.megabytes * 2**20 // np.dtype(options.dtype).itemsize
    print(f"{options.device}: {options.device.name}; NumPy {np.__version__}")
    print(f"{options.megabytes} MiB arrays of {options.dtype}, median of {options.rounds} rounds")
    streams, sizes = zip(*peers[-1].streams(np.ones(elements, options.dtype)), strict=True)
    roofline = max(max(np.divide(sizes, median_times(streams, 1))) for _ in range(options.rounds))
    print(f"roofline: {roofline / 1e9:.1f} GB/s, the best plain pass by {peers[-1].name}")
    if not options.only:
        overheads.first_calls(options.device)
    optional = (
        cpu_peers(options.peers) if len(peers) == 1 else gpu_peers(options.device, options.peers)
    )
    for title, cases in _GROUPS.items():
        wanted = "" if options.only in (None, title) else options.only
        if chosen := [case for case in cases(elements) if wanted in case.name]:
            others = peers[options.skip_numpy :] + optional * (cases in (singles, chains))
            compare(title, chosen, ours, others, roofline, options)
    settings.array_scalars = kept_scalars
    if not options.only:
        overheads.small_arrays(options.rounds)
        overheads.deferral(options.device, options.rounds)


if __name__ == "__main__":
    main()
