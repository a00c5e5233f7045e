"""Prices path-dependent options by Monte Carlo, under Heston's stochastic volatility.

Usage: python monte_carlo.py [paths] [time steps]
"""

import sys

import numpy as np

paths = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 64

strike, barrier, rate, maturity = 100.0, 130.0, 0.03, 1.0
reversion, long_variance, vol_of_vol, correlation = 2.0, 0.04, 0.3, -0.7
dt = maturity / steps


def simulate(spot, z1, z2):
    price = np.full(paths, spot)
    variance = np.full(paths, long_variance)
    total = np.zeros(paths)
    highest = price.copy()
    for t in range(steps):
        w = correlation * z1[t] + np.sqrt(1 - correlation**2) * z2[t]
        v = np.maximum(variance, 0)
        price *= np.exp((rate - 0.5 * v) * dt + np.sqrt(v * dt) * z1[t])
        variance += reversion * (long_variance - v) * dt + vol_of_vol * np.sqrt(v * dt) * w
        total += price
        highest = np.maximum(highest, price)
    call = np.maximum(price - strike, 0)
    return {
        "European": call,
        "Asian": np.maximum(total / steps - strike, 0),
        "knock-out": np.where(highest < barrier, call, 0.0),
    }


# Every spot price sees the same shocks, so that differences between them are not noise.
rng = np.random.default_rng(2024)
z1 = rng.standard_normal((steps, paths))
z2 = rng.standard_normal((steps, paths))

discount = np.exp(-rate * maturity)
for spot in np.linspace(90, 110, 5):
    for name, payoff in simulate(spot, z1, z2).items():
        error = discount * payoff.std(ddof=1) / np.sqrt(paths)
        print(f"spot {spot:5.1f}  {name:<10} {discount * payoff.mean():10.6f} +/- {error:.6f}")
