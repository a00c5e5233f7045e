"""Dynamic local memory and a dynamic workgroup size: one compiled kernel for every size.

`Config(local=(shape, dtype))` reaches the kernel as the array `config.local`. With a
`workgroup_bound`, the workgroup size is a run-time value too.
"""

import numpy as np

import karray as ka
from karray import lang
from karray.launch import Config


@ka.kernel(masked=False)
def moving_sum(config: Config, out, x, width):
    (i,), (item,), (size,) = lang.index(), lang.local_index(), config.workgroup
    tile, start = config.local, i - item
    for k in range(item, min(len(tile), len(x) - start), size):
        tile[k] = x[start + k]
    lang.barrier()
    if i < len(out):
        total = tile[item]
        for k in range(1, width):
            total += tile[item + k]
        out[i] = total


a = np.random.default_rng(0).integers(0, 100, 500, np.int32)
x = ka.array(a)
for size, width in [(32, 5), (100, 17)]:
    out = ka.empty(a.size - width + 1, np.int32)
    config = Config(out.shape, size, workgroup_bound=128, local=(size + width - 1, x.dtype))
    moving_sum[config](out, x, width)
    np.testing.assert_array_equal(np.asarray(out), np.convolve(a, np.ones(width, int), "valid"))
print(f"moving sums of two widths on {out.device} match NumPy")
