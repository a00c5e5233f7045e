"""A callable object as a kernel: its fields become arguments.

They are read at each launch, so a new array or number in a field compiles nothing.
"""

from dataclasses import dataclass

import numpy as np

import karray as ka
from karray import lang


@ka.kernel
@dataclass
class Polynomial:
    coefficients: ka.Array
    shift: float

    def __call__(self, out, x):
        (i,) = lang.index()
        total = np.float32(0)
        for k in range(len(self.coefficients)):
            total = total * (x[i] - self.shift) + self.coefficients[k]
        out[i] = total


a, coefficients = np.linspace(-1, 1, 1000, dtype=np.float32), np.float32([2, -3, 0, 1])
x, out = ka.array(a), ka.empty(1000, np.float32)
polynomial = Polynomial(ka.array(coefficients), 0.0)
for shift in (0.25, 0.5):
    polynomial.shift = shift
    polynomial[x.shape](out, x)
    np.testing.assert_array_equal(np.asarray(out), np.polyval(coefficients, a - shift))
print(f"a cubic at two shifts on {out.device} matches NumPy")
