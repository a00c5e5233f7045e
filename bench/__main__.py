"""Times karray beside its peers, interleaved in one process, and checks every result."""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import karray as ka
from bench import overheads
from bench.cases import Case, chains, singles
from bench.peers import Karray, Numpy, peers_of

# Room for the drift of a running sum over millions of elements.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}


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


def check(case: Case, inputs: list[np.ndarray], result: np.ndarray, shown: np.ndarray) -> None:
    """Against NumPy in float64, since its own float32 running sums drift further than ours."""
    expected = case.function(np, *(x.astype(np.float64) for x in inputs))
    if (result.shape, result.dtype) != (shown.shape, shown.dtype):
        raise SystemExit(f"{case.name}: karray's result is {result.dtype}{result.shape}")
    error = np.max(np.abs(result.astype(np.float64) - expected)) / np.max(np.abs(expected))
    if not error <= _TOLERANCES.get(result.dtype.name, 0):
        raise SystemExit(f"{case.name}: karray's result is wrong, by {error:.1e} of the largest")


def compare(
    title: str, cases: list[Case], ours: Karray, peers: list[Numpy], roofline: float, options: Any
) -> None:
    columns = "".join(f"{peer.name + ' ms':>14}{'ratio':>7}" for peer in peers)
    print(f"\n{title:<20}{'karray ms':>10}{'GB/s':>7}{'of roof':>9}{columns}")
    rng, ratios = np.random.default_rng(0), {peer.name: [] for peer in peers}
    for case in cases:
        inputs = [rng.random(shape, options.dtype) + 0.5 for shape in case.shapes]
        runs = {peer.name: runner(peer, case, inputs) for peer in (ours, *peers)}
        with ka.profile() as profile:
            result = ours.download(runs[ours.name]())
        if profile.fallbacks or not profile.launches:
            raise SystemExit(f"{case.name}: NumPy computed this, not karray's kernels")
        check(case, inputs, result, np.asarray(runs["numpy"]()))
        speed = result.nbytes + sum(x.nbytes for x in inputs)
        del result
        own, *others = median_times(list(runs.values()), options.rounds)
        speed /= own
        row = f"{case.name:<20}{1000 * own:>10.2f}{speed / 1e9:>7.1f}{speed / roofline:>9.0%}"
        for peer, seconds in zip(peers, others, strict=True):
            ratios[peer.name].append(seconds / own)
            row += f"{1000 * seconds:>14.2f}{seconds / own:>7.2f}"
        print(row, flush=True)
    for name, each in ratios.items():
        if each:
            mean = statistics.geometric_mean(each)
            print(f"against {name}: geometric mean {mean:.2f}x, least {min(each):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--device", default="cpu", type=ka.Device)
    parser.add_argument("--megabytes", type=int, default=128, help="of each large array")
    parser.add_argument("--dtype", default="float64", choices=("float32", "float64"))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", help="run just the rows whose names contain this")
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
    for title, cases in (("single operations", singles), ("chains", chains)):
        chosen = [case for case in cases(elements) if (options.only or "") in case.name]
        compare(title, chosen, ours, peers, roofline, options)
    if not options.only:
        overheads.small_arrays()


if __name__ == "__main__":
    main()
