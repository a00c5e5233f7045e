"""Finds edges in a noisy photograph at several scales: equalise, blur, Sobel, thin, dilate.

Usage: python edge_detection.py [pixels per side] [scales]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1600
scales = int(sys.argv[2]) if len(sys.argv) > 2 else 6


def make_photograph():
    y, x = np.mgrid[0:n, 0:n] / n
    rings = np.sin(40 * np.hypot(x - 0.4, y - 0.55)) > 0
    tiles = (np.floor(8 * x) + np.floor(8 * y)) % 2
    rgb = np.stack([150 * rings + 40 * x, 120 * tiles + 60 * y, 200 * x * y], axis=-1)
    rgb += np.random.default_rng(5).normal(20, 10, rgb.shape)
    return np.clip(rgb, 0, 255).astype(np.uint8)


def equalise(grey):
    cdf = np.cumsum(np.bincount(grey.ravel(), minlength=256))
    return (cdf / cdf[-1])[grey]


def blur(image, sigma):
    radius = int(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    weights /= weights.sum()
    padded = np.pad(image, radius, mode="reflect")
    rows = sum(w * padded[i : i + n, :] for i, w in enumerate(weights))
    return sum(w * rows[:, i : i + n] for i, w in enumerate(weights))


def sobel(image):
    p = np.pad(image, 1, mode="edge")
    gx = p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:] - p[:-2, :-2] - 2 * p[1:-1, :-2] - p[2:, :-2]
    gy = p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:] - p[:-2, :-2] - 2 * p[:-2, 1:-1] - p[:-2, 2:]
    return np.hypot(gx, gy), np.arctan2(gy, gx)


def thin(strength, angle):
    sector = np.round(angle / (np.pi / 4)).astype(int) % 4
    peak = np.zeros(strength.shape, dtype=bool)
    for s, (dy, dx) in enumerate([(0, 1), (1, 1), (1, 0), (1, -1)]):
        ahead = np.roll(strength, (-dy, -dx), axis=(0, 1))
        behind = np.roll(strength, (dy, dx), axis=(0, 1))
        peak |= (sector == s) & (strength >= ahead) & (strength >= behind)
    return peak


def dilate(mask):
    grown = mask.copy()
    grown[1:] |= mask[:-1]
    grown[:-1] |= mask[1:]
    grown[:, 1:] |= mask[:, :-1]
    grown[:, :-1] |= mask[:, 1:]
    return grown


photograph = make_photograph()
grey = (photograph.astype(int) @ np.array([299, 587, 114]) // 1000).astype(np.uint8)
image = equalise(grey)

votes = np.zeros((n, n), dtype=np.uint8)
for sigma in np.linspace(1, 2.5, scales):
    strength, angle = sobel(blur(image, sigma))
    edges = thin(strength, angle) & (strength > strength.mean() + strength.std())
    votes += dilate(edges)
    print(f"sigma {sigma:.2f}: {np.count_nonzero(edges)} edge pixels")

photograph[votes == scales] = (255, 0, 0)
print(f"found at every scale: {np.mean(votes == scales):.4%} of the picture")
print("mean colour:", photograph.mean(axis=(0, 1)).round(4))
