"""Times karray beside its peers, interleaved in one process, and checks every result."""

import argparse
import contextlib
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import karray as ka
from bench import overheads
from bench.cases import Case, Indices, chains, routines, singles, through_scipy
from bench.peers import Karray, Numpy, peers_of

# Room for the drift of a running sum over millions of elements.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
_GROUPS = {
    "single operations": singles,
    "chains": chains,
    "routines": routines,
    "SciPy": through_scipy,
}


def median_times(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each round runs every contender once, so that a noisy moment affects them alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for run, own in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def runner(peer: Numpy, case: Case, inputs: list[np.ndarray]) -> Callable[[], Any]:
    function, arrays = peer.prepare(case.function), [peer.upload(x) for x in inputs]

    def run() -> Any:
        result = function(*arrays)
        peer.wait(result)
        return result

    return run


def agrees(result: np.ndarray, expected: np.ndarray, dtype: str) -> bool:
    """`expected` is NumPy's result in float64, since its own float32 sums drift the most."""
    if result.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(result, expected)
    error = np.max(np.abs(result - expected)) / np.max(np.abs(expected))
    return result.dtype == dtype and bool(error <= _TOLERANCES[dtype])


def checked_runs(
    case: Case, ours: Karray, peers: list[Numpy], dtype: str
) -> tuple[dict[str, Callable[[], Any]], int]:
    """The warm runs of all who get the right answer, and the least traffic that it takes."""
    rng = np.random.default_rng(0)
    inputs = [
        rng.integers(x.extent, size=x.count) if type(x) is Indices else rng.random(x, dtype) + 0.5
        for x in case.shapes
    ]
    wide = [x.astype(np.float64) if x.dtype == dtype else x for x in inputs]
    expected = np.asarray(case.function(np, *wide))
    runs = {ours.name: runner(ours, case, inputs)}
    with ka.profile() as profile:
        result = ours.download(runs[ours.name]())
    if profile.fallbacks or not (profile.launches or case.by_library):
        raise SystemExit(f"{case.name}: NumPy computed this, not karray's kernels")
    if not agrees(result, expected, dtype):
        raise SystemExit(f"{case.name}: karray's result is wrong")
    for peer in peers:
        # Not every library can express every case, and each refuses in its own way.
        with contextlib.suppress(Exception):
            run = runner(peer, case, inputs)
            theirs = peer.download(run())
            if type(peer) is Numpy or agrees(theirs, expected, dtype):
                runs[peer.name] = run
    return runs, result.nbytes + sum(x.nbytes for x in inputs)


def compare(
    title: str, cases: list[Case], ours: Karray, peers: list[Numpy], roofline: float, options: Any
) -> None:
    columns = "".join(f"{peer.name + ' ms':>14}{'ratio':>7}" for peer in peers)
    print(f"\n{title:<20}{'karray ms':>10}{'GB/s':>8}{'of roof':>9}{columns}")
    ratios: dict[str, list[float]] = {peer.name: [] for peer in peers}
    for case in cases:
        runs, nbytes = checked_runs(case, ours, peers, options.dtype)
        times = dict(zip(runs, median_times(list(runs.values()), options.rounds), strict=True))
        own = times[ours.name]
        speed = nbytes / own
        row = f"{case.name:<20}{1000 * own:>10.2f}{speed / 1e9:>8.1f}{speed / roofline:>9.0%}"
        for name, each in ratios.items():
            if name in times:
                each.append(times[name] / own)
                row += f"{1000 * times[name]:>14.2f}{each[-1]:>7.2f}"
            else:
                row += f"{'-':>14}{'':>7}"
        print(row.rstrip(), flush=True)
    for name, each in ratios.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"against {name}: geometric mean {mean:.2f}x, least {min(each):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--device", default="cpu", type=ka.Device)
    parser.add_argument("--megabytes", type=int, default=128, help="of each large array")
    parser.add_argument("--dtype", default="float64", choices=("float32", "float64"))
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", help="run just this group, or the rows whose names contain this")
    parser.add_argument(
        "--skip-numpy", action="store_true", help="check against it, but do not time it"
    )
    options = parser.parse_args()
    ours, peers = Karray(options.device), peers_of(options.device)
    elements = options.megabytes * 2**20 // np.dtype(options.dtype).itemsize
    print(f"{options.device}: {options.device.name}; NumPy {np.__version__}")
    print(f"{options.megabytes} MiB arrays of {options.dtype}, median of {options.rounds} rounds")
    if not options.only:
        overheads.first_calls(options.device)
    roofline = max(
        nbytes / min(timeit.repeat(run, number=1, repeat=3 * options.rounds))
        for run, nbytes in peers[-1].streams(np.ones(elements, options.dtype))
    )
    print(f"roofline: {roofline / 1e9:.1f} GB/s, the best plain pass by {peers[-1].name}")
    peers = peers[options.skip_numpy :]
    for title, cases in _GROUPS.items():
        wanted = "" if options.only in (None, title) else options.only
        if chosen := [case for case in cases(elements) if wanted in case.name]:
            compare(title, chosen, ours, peers, roofline, options)
    if not options.only:
        overheads.small_arrays()
        overheads.deferral(options.device)


if __name__ == "__main__":
    main()
