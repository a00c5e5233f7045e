"""Stream compaction, `x[x > limit]`, by exclusive scan. It teaches collectives and padding.

The number of kept elements before an element is its place in the result. Workgroups cannot wait
for each other, so one launch counts, `cumsum` adds up the counts, and another launch scatters.
"""

import operator

import numpy as np

import karray as ka
from karray import lang

GROUP = 128


@ka.kernel(workgroup=GROUP)
def count_kept(counts, x, limit):
    (i,) = lang.index()
    # The items past the end of `x` read nothing, and contribute the neutral element.
    count = lang.group_reduce(operator.add, x[i] > limit, np.int32(0))
    if lang.local_linear_index() == 0:
        counts[lang.group_index()] = count


@ka.kernel(workgroup=GROUP)
def scatter_kept(out, starts, x, limit):
    (i,) = lang.index()
    keep = x[i] > limit
    before = lang.group_scan(operator.add, keep, np.int32(0), inclusive=False)
    if keep:
        out[starts[lang.group_index()] + before] = x[i]


def above(x, limit):
    counts = ka.empty(-(-len(x) // GROUP), np.int32, device=x.device)
    count_kept[x.shape](counts, x, limit)
    starts = ka.cumulative_sum(counts, include_initial=True)
    out = ka.empty(int(starts[-1]), x.dtype, device=x.device)
    scatter_kept[x.shape](out, starts, x, limit)
    return out


a = np.random.default_rng(0).random(1000, np.float32)
kept = above(ka.array(a), 0.7)

np.testing.assert_array_equal(np.asarray(kept), a[a > 0.7])
print(f"{kept.size} of {a.size} elements kept on {kept.device} match NumPy")
