"""Maps, reductions and scans of random views, whose alignment and strides vary freely."""

import random

import numpy as np
import pytest

import karray as ka
from tests.support import compare, sample

EXTENTS = (1, 2, 3, 4, 8, 17, 32, 33, 64, 100, 260, 1028, 4100, 40_000)


def random_view(rng, shape, dtype):
    """An array, and a function that takes a view of `shape` from it."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.4 else range(len(shape))
    keys, extents = [], []
    for n in (shape[axis] for axis in order):
        start, step, spare = rng.choice([(0, 1, 0)] * 4 + [(0, 1, -n % 4), (1, 1, 3), (0, 2, 0)])
        keys.append(slice(start, start + n * step, step))
        extents.append(start + n * step + spare)
    flips = tuple(slice(None, None, rng.choice((1, 1, 1, 1, -1))) for _ in shape)
    inverse = np.argsort(order).tolist()
    data = sample(extents, dtype, rng.randrange(99))
    return data, lambda x: x[tuple(keys)].transpose(inverse)[flips]


def check_layout(seed):
    rng = random.Random(seed)
    shape = [rng.choice(EXTENTS) for _ in range(rng.randint(1, 4))]
    while np.prod(shape, dtype=float) > 400_000:
        shape[rng.randrange(len(shape))] = rng.choice(EXTENTS[:8])
    dtype = rng.choice((np.int32, np.int32, np.int64, np.uint8))
    (a, view_a), (b, view_b) = (random_view(rng, shape, dtype) for _ in "ab")
    axis, initial = rng.randrange(len(shape)), rng.random() < 0.3
    searched = rng.choice((axis, None))
    axes = tuple(rng.sample(range(len(shape)), rng.randint(1, len(shape))))

    def everything(xp, a, b):
        a, b = view_a(a), view_b(b)
        running = xp.cumulative_sum(a, axis=axis, dtype=dtype, include_initial=initial)
        return a - b, xp.sum(a - b, axes), xp.argmax(a, searched), running

    compare(everything, a, b)


@pytest.mark.parametrize("spec", ["cpu", "cpu@nvidia"])
def test_many_layouts(spec):
    with ka.default_device(spec):
        for seed in range(40):
            check_layout(seed)


@pytest.mark.parametrize("seed", range(100, 103))
def test_some_layouts_on_every_device(device, seed):
    check_layout(seed)
