"""A star cluster under its own gravity: direct summation with a leapfrog integrator.

Usage: python nbody.py [stars] [time steps]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 40

dt, softening = 0.01, 0.1


def accelerations(pos, mass):
    separation = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
    inv_r3 = (np.sum(separation**2, axis=-1) + softening**2) ** -1.5
    return np.sum(separation * (mass * inv_r3)[:, :, np.newaxis], axis=1)


def energy(pos, vel, mass):
    kinetic = 0.5 * np.sum(mass * np.sum(vel**2, axis=1))
    r = np.linalg.norm(pos[:, None] - pos[None, :], axis=2)
    pairs = np.outer(mass, mass) / np.sqrt(r**2 + softening**2)
    return kinetic - np.sum(np.triu(pairs, 1))


np.random.seed(17)
mass = np.random.uniform(0.5, 1.5, n) / n
pos = np.random.randn(n, 3)
vel = 0.3 * np.random.randn(n, 3)
vel -= np.average(vel, axis=0, weights=mass)

energy_before = energy(pos, vel, mass)
acc = accelerations(pos, mass)
for _ in range(steps):
    vel += 0.5 * dt * acc
    pos += dt * vel
    acc = accelerations(pos, mass)
    vel += 0.5 * dt * acc

print(f"energy         {energy_before:.8f} before, {energy(pos, vel, mass):.8f} after")
print(f"median radius  {np.median(np.linalg.norm(pos, axis=1)):.8f}")
