"""Clusters points by Lloyd's algorithm.

Usage: python kmeans.py [points] [most iterations]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
iterations = int(sys.argv[2]) if len(sys.argv) > 2 else 25

k, dimensions = 12, 8

rng = np.random.default_rng(0)
true_centres = rng.uniform(-2, 2, (k, dimensions))
points = true_centres[rng.integers(k, size=n)] + rng.normal(size=(n, dimensions))
points = (points - points.mean(axis=0)) / points.std(axis=0)

centres = points[rng.choice(n, k, replace=False)]
for iteration in range(1, iterations + 1):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    labels = distances.argmin(axis=1)
    updated = np.array([points[labels == j].mean(axis=0) for j in range(k)])
    shift = np.linalg.norm(updated - centres)
    centres = updated
    if iteration % 5 == 0:
        print(f"iteration {iteration:2d}: centres moved by {shift:.6f}")
    if shift < 1e-6:
        break

print(f"inertia  {distances.min(axis=1).sum():.4f}")
print("sizes   ", np.sort(np.bincount(labels, minlength=k)))
