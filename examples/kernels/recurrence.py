"""The linear recurrence `y[i] = a[i] * y[i - 1] + b[i]`. It teaches `ka.scan`: no kernel needed.

Each step is an affine map. Composing maps is associative, so the loop runs in parallel, and the
expressions that give `a` and `b` fuse into the scan. Here it smooths irregularly spaced samples.
"""

import numpy as np

import karray as ka


def compose(f, g):
    """The map `y -> f[0] * y + f[1]`, and then `g`."""
    return f[0] * g[0], f[1] * g[0] + g[1]


gaps, samples = np.random.default_rng(0).random((2, 2000), np.float32)
decay = 1 / (1 + ka.array(gaps))
_, smooth = ka.scan(compose, (decay, (1 - decay) * ka.array(samples)), neutral=(1, 0))

y, expected = 0.0, np.empty(gaps.size)
for i, a in enumerate(1 / (1 + gaps)):
    y = expected[i] = float(a) * y + float((1 - a) * samples[i])
np.testing.assert_allclose(np.asarray(smooth), expected, rtol=1e-5)
print(f"a recurrence of {smooth.size} steps on {smooth.device} matches a loop in NumPy")
