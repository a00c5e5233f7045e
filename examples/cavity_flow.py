"""Flow in a square cavity with a moving lid: Navier-Stokes by finite differences.

Usage: python cavity_flow.py [grid points per side] [time steps]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 400
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 80

density, viscosity = 1.0, 0.01
h = 1 / (n - 1)
dt = min(0.2 * h**2 / viscosity, 0.2 * h)


def ddx(f):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def laplacian(f):
    return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[1:-1, 1:-1]) / h**2


def solve_pressure(p, u, v, sweeps=30):
    source = density * ((ddx(u) + ddy(v)) / dt - ddx(u) ** 2 - 2 * ddy(u) * ddx(v) - ddy(v) ** 2)
    for _ in range(sweeps):
        p[1:-1, 1:-1] = 0.25 * (
            p[1:-1, 2:] + p[1:-1, :-2] + p[2:, 1:-1] + p[:-2, 1:-1] - h**2 * source
        )
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0


u = np.zeros((n, n))
v = np.zeros((n, n))
p = np.zeros((n, n))

for _ in range(steps):
    solve_pressure(p, u, v)
    un, vn = u.copy(), v.copy()
    uc, vc = un[1:-1, 1:-1], vn[1:-1, 1:-1]
    u[1:-1, 1:-1] += dt * (
        viscosity * laplacian(un) - uc * ddx(un) - vc * ddy(un) - ddx(p) / density
    )
    v[1:-1, 1:-1] += dt * (
        viscosity * laplacian(vn) - uc * ddx(vn) - vc * ddy(vn) - ddy(p) / density
    )
    u[0, :] = u[:, 0] = u[:, -1] = 0
    u[-1, :] = 1
    v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0

vorticity = ddx(v) - ddy(u)
print(f"kinetic energy  {0.5 * np.sum(u**2 + v**2) * h**2:.8e}")
print(f"peak vorticity  {np.abs(vorticity).max():.8e}")
print(f"pressure range  {p.min():.8e} to {p.max():.8e}")
