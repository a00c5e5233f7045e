"""The Mandelbrot set by escape time, with smooth colouring.

Usage: python mandelbrot.py [pixels per side] [iterations]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1200
iterations = int(sys.argv[2]) if len(sys.argv) > 2 else 100

x = np.linspace(-2.0, 0.6, n)
y = np.linspace(-1.3, 1.3, n)
real, imaginary = np.meshgrid(x, y)
c = real + 1j * imaginary

z = np.zeros_like(c)
escape_time = np.zeros(c.shape, dtype=int)
inside = np.ones(c.shape, dtype=bool)

for i in range(1, iterations + 1):
    z[inside] = z[inside] ** 2 + c[inside]
    escaped = inside & (np.abs(z) > 2)
    escape_time[escaped] = i
    inside &= ~escaped

shade = np.zeros(c.shape)
shade[~inside] = escape_time[~inside] + 1 - np.log2(np.log(np.abs(z[~inside])))

print(f"area              {inside.mean() * (x[-1] - x[0]) * (y[-1] - y[0]):.5f}")
print(f"mean escape time  {escape_time[~inside].mean():.5f}")
print(f"mean shade        {shade.mean():.5f}")
