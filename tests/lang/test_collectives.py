"""Collectives against a plain Python fold, with an operator that does not commute."""

import itertools
import math

import numpy as np
import pytest

from karray import lang
from karray.conformance.launches import launch
from tests.support import sample

IDENTITY = np.int64(1), np.int64(0)


def compose(f, g):
    """Affine maps, f then g."""
    return f[0] * g[0], f[1] * g[0] + g[1]


@lang.function
def fold_groups(out, maps):
    place = lang.group_index()[0] * lang.group_size() + lang.local_linear_index()
    own = maps[2 * place], maps[2 * place + 1]
    total = lang.group_reduce(compose, own, IDENTITY)
    through = lang.group_scan(compose, own, IDENTITY)
    before = lang.group_scan(compose, own, IDENTITY, inclusive=False)
    for which, value in enumerate((*total, *through, *before)):
        out[6 * place + which] = value


@pytest.mark.parametrize(("workgroup", "bound"), [((1, 1), None), ((3, 7), None), ((1, 200), 256)])
def test_collectives_keep_the_order_of_items(device, workgroup, bound):
    size, shape = math.prod(workgroup), (3 * workgroup[0], workgroup[1])
    maps, out = sample((3, size, 2), np.int64) | 1, np.zeros((3, size, 3, 2), np.int64)
    options = {"workgroup": workgroup, "workgroup_bound": bound, "masked": False}
    launch(device, fold_groups, shape, out, maps, **options)
    for results, group in zip(out, maps, strict=True):
        with np.errstate(over="ignore"):
            folds = np.array(list(itertools.accumulate(group, compose, initial=IDENTITY)))
        assert (results[:, 0] == folds[-1]).all()
        assert (results[:, 1] == folds[1:]).all()
        assert (results[:, 2] == folds[:-1]).all()
