"""A lambda as a kernel, with the arrays that it captures as its arguments.

A lambda cannot assign and its value is dropped, so it acts through an atomic or a helper.
"""

import numpy as np

import karray as ka
from karray import lang

rng = np.random.default_rng(0)
owners, amounts = rng.integers(0, 10, 1000), rng.integers(1, 100, 1000, np.int32)


def scatter_add(totals, places, values):
    add = ka.kernel(lambda: lang.atomic_add(totals, places[lang.index()], values[lang.index()]))
    add[values.shape]()


totals = ka.zeros(10, np.int32)
scatter_add(totals, ka.array(owners), ka.array(amounts))

np.testing.assert_array_equal(np.asarray(totals), np.bincount(owners, amounts))
print(f"{amounts.size} amounts added to {totals.size} totals on {totals.device} match NumPy")
