"""Times the programs in examples/ as whole processes, under NumPy and `python -m karray run`.

Each prints results that need all of its work, so nothing stays deferred. Starting Python and
importing count too. "cold" starts with empty kernel caches, and "warm" with those that it left.
"""

import argparse
import compileall
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import karray


class Program(NamedTuple):
    path: Path
    quick: list[str]
    """Arguments for a run that takes a moment."""


PROGRAMS = {
    name: Program(Path(__file__).parents[1] / "examples" / f"{name}.py", quick.split())
    for name, quick in {
        "cavity_flow": "40 3",
        "edge_detection": "96 1",
        "game_of_life": "70 4",
        "kmeans": "1500 3",
        "lu_factorisation": "24",
        "mandelbrot": "60 12",
        "monte_carlo": "1500 4",
        "nbody": "50 3",
        "neural_network": "1024 1",
    }.items()
}
_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?(?:e([-+]\d+))?")


def prints_the_same(ours: str, theirs: str) -> bool:
    """The same text, but that a fraction's last digit may have been rounded the other way."""
    if _NUMBER.sub("#", ours).split() != _NUMBER.sub("#", theirs).split():
        return False
    for a, b in zip(_NUMBER.finditer(ours), _NUMBER.finditer(theirs), strict=True):
        unit = 10.0 ** (int(b[2] or 0) - len(b[1])) if b[1] else 0
        if not math.isclose(float(a[0]), float(b[0]), rel_tol=0, abs_tol=1.5 * unit):
            return False
    return True


def timed(arguments: Sequence[str | Path], cache: str) -> tuple[float, str]:
    """A process's seconds, and what it printed."""
    caches = dict.fromkeys(("KARRAY_CACHE_DIR", "POCL_CACHE_DIR", "CUPY_CACHE_DIR"), cache)
    environment = os.environ | caches | {"KARRAY_FALLBACK": "error"}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def compare(script: Sequence[str | Path], device: str, rounds: int) -> list[float]:
    """The median seconds of NumPy, a cold karray and a warm one, which take turns."""
    on_karray = ["-m", "karray", "run", "--device", device, *script]
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as cache:
            runs = [timed(arguments, cache) for arguments in (script, on_karray, on_karray)]
        seconds, (expected, *printed) = zip(*runs, strict=True)
        for text in printed:
            if not prints_the_same(text, expected):
                raise SystemExit(f"{script[0]}: karray printed\n{text}and NumPy\n{expected}")
        times.append(seconds)
    return [statistics.median(each) for each in zip(*times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.programs", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=PROGRAMS, action="append", help="may be repeated")
    parser.add_argument("--quick", action="store_true", help="one round at tiny sizes, as a check")
    options = parser.parse_args()
    rounds = 1 if options.quick else options.rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    # Installing leaves bytecode, which NumPy has and a checkout may not.
    compileall.compile_dir(karray.__path__[0], quiet=2)
    print(f"{options.device}, median of {rounds} rounds")
    print(f"{'program':<18}{'NumPy s':>9}{'cold s':>9}{'ratio':>7}{'warm s':>9}{'ratio':>7}")
    ratios = []
    for name in options.only or PROGRAMS:
        script = [PROGRAMS[name].path, *(PROGRAMS[name].quick if options.quick else ())]
        numpy, *ours = compare(script, options.device, rounds)
        ratios.append([numpy / own for own in ours])
        cells = "".join(f"{own:>9.2f}{numpy / own:>7.2f}" for own in ours)
        print(f"{name:<18}{numpy:>9.2f}{cells}", flush=True)
    means = (statistics.geometric_mean(each) for each in zip(*ratios, strict=True))
    print(f"{'geometric mean':<27}" + "".join(f"{mean:>16.2f}" for mean in means))


if __name__ == "__main__":
    main()
