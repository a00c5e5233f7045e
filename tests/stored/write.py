"""Writes what users might store: `python -m tests.stored.write DIRECTORY [DEVICE]`.

Run it at each release that changes a format. The files of earlier releases never change.
"""

import pickle
import sys
from operator import attrgetter
from pathlib import Path

import numpy as np

import karray as ka

POINT = np.dtype([("x", "f4"), ("count", "i8")], align=True)
FUNCTIONS = ("add", "matmul", "sum", "hanning", "linalg.norm", "special.erf", "random.rand")


def arrays(xp):
    """The same values under karray or NumPy. Earlier files must still match them."""
    grid = xp.arange(6, dtype=np.float32).reshape(2, 3)
    return {
        "pending": grid * 0.5 - 1,
        "transposed": (grid + 1).T,
        "reversed": grid[::-1, ::2],
        "broadcast": xp.broadcast_to(grid[0], (2, 3)),
        "empty": xp.zeros((0, 2), np.int8),
        "no axes": xp.asarray(2.5),
        "scalar": grid.sum(),
        "flags": grid > 2,
        "special": xp.asarray([-0.0, np.inf, np.nan, 6e-8], np.float16),
        "complex": grid.astype(np.complex128) * 1j,
        "wide": xp.asarray([2**64 - 1], np.uint64),
        "structured": xp.asarray(np.array([(1.5, 2), (-3, 4)], POINT)),
    }


def generators(random):
    """Each has drawn three numbers."""
    made = [random.default_rng(1), random.RandomState(2), random.Generator(random.Philox(3))]
    made += [random.DeviceGenerator(4)] if random is ka.random else []
    for each in made:
        each.random(3)
    return made


def everything():
    return {
        "arrays": arrays(ka),
        "generators": generators(ka.random),
        "functions": [attrgetter(name)(ka) for name in FUNCTIONS],
        "device": ka.zeros(0).device,
    }


def write(directory, device="cpu"):
    Path(directory).mkdir(exist_ok=True)
    with ka.default_device(device):
        Path(directory, f"{device}.pickle").write_bytes(pickle.dumps(everything(), 4))
        ka.save(Path(directory, f"{device}.npy"), arrays(ka)["transposed"])
        ka.savez_compressed(Path(directory, f"{device}.npz"), **arrays(ka))


if __name__ == "__main__":
    write(*sys.argv[1:])
