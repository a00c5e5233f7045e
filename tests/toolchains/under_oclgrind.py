"""Runs the cases named on the command line; `test_oclgrind.py` starts it under Oclgrind."""

import functools
import sys
from unittest import mock

import numpy as np
import pyopencl as cl

import karray as ka
from karray import lang
from karray.conformance.launches import launch
from karray.kernels import matmul
from karray.kernels.scan import look_back
from karray.settings import settings
from tests.kernels import operators
from tests.support import assert_same, compare, sample, whole_numbers
from tests.toolchains import test_large_maps

DEVICE = "opencl@nvidia"
# Two parts of a split row, and a ragged end.
LONG = 2 * 16384 + 77


def _case(function, *shapes, kernels, dtype=np.int32, mode=None, ulps=0):
    def run():
        inputs = [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
        launches = compare(function, *inputs, ulps=ulps).launches
        assert [launch.name for launch in launches] == kernels.split(), launches
        assert mode in (None, launches[0].mode), launches

    return run


def _map(function, *shapes, kernels="map_packs", **options):
    return _case(lambda xp, *arrays: function(*arrays), *shapes, kernels=kernels, **options)


def _turn(function, *shapes, **options):
    return _map(function, *shapes, kernels="map_squares", **options)


def _fold(name, shape, key, axis, kernels, **options):
    """Sums keep their input's type, so that they take the longest packs."""
    same = {"dtype": options.get("dtype", np.int32)} if name in ("sum", "cumsum") else {}

    def function(xp, a):
        return getattr(xp, name)(a[key], axis, **same)

    return _case(function, shape, kernels=kernels, **options)


def _with_initial(shape, kernels):
    def function(xp, a):
        return xp.cumulative_sum(a, axis=0, dtype=np.int32, include_initial=True)

    return _case(function, shape, kernels=kernels)


def _ordered(fold, shape, axis, kernels, **options):
    def run():
        a, b = sample(shape, np.uint32) | 1, sample(shape, np.uint32, 1)
        axes = tuple(range(a.ndim)) if axis is None else (axis,)
        folds = operators.running(operators.plain_compose, np.stack((a, b), -1), axes)
        # The second lies the other way round, so that several axes do not merge.
        given = ka.array(a), ka.array(b, order="F" if axis is None else "C")
        with ka.profile() as profile:
            result = fold(operators.compose, given, axis, **options)
            ka.evaluate(*result)
        assert [launch.name for launch in profile.launches] == kernels.split(), profile.launches
        expected = folds[..., -1, :] if fold is ka.reduce else np.moveaxis(folds, -2, axis)
        assert_same(np.stack([*map(np.array, result)], -1), expected)

    return run


def _duals(fold, length):
    def run():
        x = operators.duals((length,), 80)
        expected = operators.dual_products(x, 0, fold is ka.scan)
        assert_same(fold(operators.dual_product, x), expected)

    return run


def _assign(a, b):
    a[1:, 3:-2] += b
    return a


def _centred(xp, a):
    below = a - a.max(1, keepdims=True)
    return below - below.sum(1, a.dtype, keepdims=True)


def _in_two_passes(case):
    """Run a case as on a GPU whose workgroups may not wait for each other."""

    def run():
        with ka.default_device("opencl@apple"):
            case()

    return run


def _minus(a, b):
    return a - b


ALONG, ACROSS, FINAL = "reduce_along_group", "reduce_across_packs", " reduce_final"
SCAN, SCAN_ACROSS = "scan_along_group ", "scan_across_packs "
COLUMNS, SCAN_COLUMNS = "reduce_columns", "scan_columns"
S = np.s_

MAPS = {
    "whole packs": _map(_minus, 2048, 2048, mode="nd"),
    "a partial pack": _map(_minus, 1031, 1031),
    "packs of bytes": _map(_minus, 4099, 4099, dtype=np.int8),
    "complex": _map(_minus, 259, 259, dtype=np.complex64),
    "misaligned": _map(lambda a, b: a[1:-2] - b[3:], 1031, 1031),
    "rows of every alignment": _map(_minus, (9, 67), 67),
    "reversed": _map(lambda a, b: a[::-1] - b, 1031, 1031),
    "stepped": _map(lambda a, b: a[::3] - b, 1030, 344),
    "in place": _map(_assign, (9, 67), (8, 62)),
    "no axes": _map(_minus, (), ()),
    "three axes": _map(_minus, (5, 1, 70), (7, 1), mode="nd"),
    "folded": _map(_minus, (3, 1, 5, 1, 35), (2, 1, 3, 1), mode="folded"),
    "linear": _map(_minus, (11, 1, 2, 1, 2), (7, 1, 3, 1), mode="linear"),
    "whole squares": _turn(lambda a, b: a - b.T, (64, 32), (32, 64)),
    "partial squares": _turn(lambda a, b: a - b.T, (45, 71), (71, 45)),
    "two turned": _turn(lambda a, b: a - b.T * b[::-1].T, (33, 17), (17, 33), dtype=np.float64),
    "permuted": _turn(lambda a, b: a - b.transpose(0, 2, 1), (3, 19, 35), (3, 35, 19)),
}
REDUCTIONS = {
    "full": _fold("sum", 5003, ..., None, ALONG),
    "full, tiny": _fold("sum", 3, ..., None, ALONG),
    "full, misaligned": _fold("sum", 5003, S[1:], None, ALONG),
    "full, split": _fold("sum", LONG, ..., None, ALONG),
    "full, split and misaligned": _in_two_passes(_fold("sum", LONG, S[3:], None, ALONG + FINAL)),
    "window, split": _fold("sum", (131, 260), S[1:, 2:], None, ALONG),
    "rows": _fold("sum", (37, 131), ..., 1, ALONG),
    "rows, split": _fold("sum", (2, LONG), ..., 1, ALONG),
    "few columns": _fold("sum", (1001, 3), ..., 0, COLUMNS),
    "few columns, split": _fold("sum", (11_001, 3), ..., 0, COLUMNS),
    "several strips in a group": _fold("sum", (50, 41, 3), ..., 1, COLUMNS),
    "variance": _fold("var", (131, 35), ..., 0, COLUMNS, dtype=np.float64, ulps=16),
    "outer and inner axes": _fold("sum", (5, 7, 70), ..., (0, 2), ALONG),
    "short rows": _fold("sum", (1001, 3), ..., 1, "reduce_short_rows"),
    "columns": _fold("sum", (13, 132), ..., 0, ACROSS),
    "columns, a partial pack": _fold("sum", (13, 132), S[:, :-1], 0, ACROSS),
    "columns, misaligned": _fold("sum", (13, 131), ..., 0, ACROSS),
    "columns, split": _fold("sum", (131, 36), ..., 0, ACROSS + FINAL, dtype=np.int16),
    "columns, split and misaligned": _fold(
        "sum", (131, 35), ..., 0, ACROSS + FINAL, dtype=np.int16
    ),
    "middle axis, backwards": _fold("sum", (3, 21, 35), S[::-1, ::-2, ::-1], 1, ACROSS),
    "argmax, split": _fold("argmax", LONG, ..., None, ALONG, dtype=np.float32),
    "argmin of columns": _fold("argmin", (131, 36), ..., 0, ACROSS + FINAL, dtype=np.int8),
    "siblings, split": _case(lambda xp, a: a.max() - a.min(), LONG, kernels=ALONG),
    "passes over rows": _case(_centred, (37, 131), kernels="rows_in_teams"),
}
SCANS = {
    "a partial tile": _fold("cumsum", 77, ..., 0, SCAN),
    "several tiles": _fold("cumsum", 5003, ..., 0, SCAN),
    "misaligned": _fold("cumsum", 5003, S[1:], 0, SCAN),
    "bytes": _fold("cumsum", 9001, ..., 0, SCAN, dtype=np.int8),
    # Small batches let these few tiles reach every level of the look-back.
    "split": mock.patch.object(look_back, "_LARGEST_BATCH", 2)(_fold("cumsum", LONG, ..., 0, SCAN)),
    "split, with the initial value": _in_two_passes(_with_initial(LONG, SCAN * 2)),
    "rows": _fold("cumsum", (5, 515), ..., 1, SCAN),
    "few columns": _fold("cumsum", (301, 3), ..., 0, SCAN),
    "columns in two passes": _in_two_passes(_with_initial((131, 35), SCAN_ACROSS * 2)),
    "short rows": _fold("cumsum", (301, 3), ..., 1, "scan_short_rows"),
    "columns": _fold("cumsum", (13, 132), ..., 0, SCAN_ACROSS),
    "columns, misaligned": _fold("cumsum", (13, 131), ..., 0, SCAN_ACROSS),
    "columns, split": _fold("cumsum", (131, 36), ..., 0, SCAN_COLUMNS),
    "columns, with the initial value": _with_initial((131, 35), SCAN_COLUMNS),
    "middle axis, backwards": _fold("cumsum", (3, 21, 35), S[::-1, ::-2, ::-1], 1, SCAN_ACROSS),
}

RUNS = "scan_along_runs "
OPERATORS = {
    "tiny": _ordered(ka.reduce, 3, 0, ALONG),
    "split": _ordered(ka.reduce, LONG, 0, ALONG),
    "rows": _ordered(ka.reduce, (37, 131), 1, ALONG, neutral=(1, 0)),
    "two axes": _ordered(ka.reduce, (37, 131), None, ALONG),
    "groups of 24": _ordered(ka.reduce, LONG, 0, ALONG, workgroup=24),
    "columns, split": _ordered(ka.reduce, (131, 35), 0, ACROSS + FINAL),
    "scan of rows": _ordered(ka.scan, (2, 515), 1, SCAN),
    "scan in groups of 24": _ordered(ka.scan, LONG, 0, RUNS * 2, workgroup=24),
    "scan of fewer than a group": _ordered(ka.scan, 7, 0, RUNS, workgroup=24),
    "scan of columns, split": _ordered(ka.scan, (131, 35), 0, SCAN_COLUMNS),
    "dual numbers": _duals(ka.reduce, 77),
    "scan of dual numbers": _duals(ka.scan, 77),
}


@lang.function
def _no_barrier(out):
    shared, item = lang.local_array(32, np.int32), lang.local_linear_index()
    shared[item] = out[item]
    lang.barrier()
    shared[item] = shared[31 - item]


@lang.function
def _one_past_the_end(out):
    out[lang.local_linear_index() + 1] = 1


@lang.function
def _half_filled(out):
    shared, item = lang.local_array(64, np.int32), lang.local_linear_index()
    shared[item] = out[item]
    lang.barrier()
    out[item] = shared[item + 1]


def _plant(kernel, length=32):
    return lambda: launch(
        DEVICE, kernel, (length,), np.zeros(length, np.int32), workgroup=(length,)
    )


def _read_unwritten():
    # A pool would hand this block out again, and it would count as written.
    ka.evaluate(ka.arange(32) + 1)
    ka.evaluate(ka.empty(32, dtype=np.int64) + 1)


PLANTED = {
    "race": _plant(_no_barrier),
    # A pool would round these 33 elements up.
    "bounds": _plant(_one_past_the_end, 33),
    "uninitialised local": _plant(_half_filled),
    "uninitialised global": _read_unwritten,
}


def _product(left, right, dtype, kernels="matmul_groups", turned=False):
    """Small whole numbers make every order of summation exact."""

    def run():
        a, b = (whole_numbers(shape, dtype, seed) for seed, shape in enumerate((left, right)))
        profile = compare(lambda xp, a, b: a.mT @ b.mT[::-1] if turned else a @ b, a, b)
        assert [launch.name for launch in profile.launches] == kernels.split(), profile.launches

    return run


PRODUCTS = {
    "ragged on every side": _product((67, 19), (19, 70), np.float32),
    "turned and reversed": _product((17, 9), (66, 17), np.float64, turned=True),
    "broadcast stacks": _product((2, 1, 8, 9), (2, 9, 8), np.complex128),
    "halves": _product((9, 33), (33, 8), np.float16),
    "booleans": _product((9, 8), (8, 10), bool),
    # Parts of the real length would take Oclgrind minutes.
    "split sums": mock.patch.object(matmul, "_SHORTEST_PART", 16)(
        _product((8, 35), (35, 8), np.int8, "matmul_groups reduce_across_packs")
    ),
}
LARGE_MAPS = {
    **{name: functools.partial(test_large_maps.check, name) for name in test_large_maps.CASES},
    "rolls": _case(
        lambda xp, a: xp.roll(a, 1, 0) + xp.roll(a[::-1], -9, 1), (9, 67), kernels="map_packs"
    ),
    "convolution": _case(
        lambda xp, a, v: xp.convolve(a, v, "same"), 2300, 131, kernels="slide_staged"
    ),
}


def _weighted_counts():
    """Bins of nine bits take two passes of the tile's sort."""
    bins, weights = sample(2300, np.uint16) % 300, whole_numbers((2300,), np.float64)
    profile = compare(lambda xp, i, w: xp.bincount(i, w), bins.astype(int), weights)
    assert "tally_weights" in [launch.name for launch in profile.launches]


SORTS = {
    "a ragged second tile": _case(
        lambda xp, a: xp.argsort(a, stable=True),
        4200,
        dtype=np.int16,
        kernels="sort_count_bytes" + " sort_move_onesweep" * 2,
    ),
    "weighted counts": _weighted_counts,
}
GROUPS = {
    "sorts": SORTS,
    "maps": MAPS | LARGE_MAPS,
    "reductions": REDUCTIONS,
    "scans": SCANS,
    "operators": OPERATORS,
    "products": PRODUCTS,
    "planted": PLANTED,
}


_buffers = []


def _exact_buffer(context, nbytes):
    """The pool's buffers are rounded up and reused, which hides faults.

    None is ever freed: Oclgrind would give the next one its record of what is initialised.
    """
    _buffers.append(cl.Buffer(context, cl.mem_flags.READ_WRITE, max(nbytes, 1)))
    return _buffers[-1]


def main(log, group, *names):
    # Full reductions then stay on the device, where they can share a launch.
    settings.array_scalars = True
    with ka.default_device(DEVICE) as device:
        assert "Oclgrind" in device.name, device.name
        backend = device.engine.backend
        backend.allocate = functools.partial(_exact_buffer, backend.queue.context)
        for name in names or GROUPS[group]:
            print(f"{group}: {name}", flush=True)
            GROUPS[group][name]()
            backend.synchronize()
            with open(log) as file:
                if file.read(1):
                    return
    print("all done")


if __name__ == "__main__":
    main(*sys.argv[1:])
