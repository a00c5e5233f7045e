"""Steps of loops that never ask for a value. Each takes and returns a line of 64 floats."""

import numpy as np


def rebinding(xp, x):
    return x + 1


def in_place(xp, x):
    x += 1
    return x


def redefining(xp, x):
    x = -x
    x += 1
    return x


def slices(xp, x):
    x[1:-1] = x[2:] - x[:-2] * 0.25
    return x


def reductions(xp, x):
    return x - x.max() * 0.5


def views(xp, x):
    return x[::-1].reshape(8, 8).reshape(64)


def unused_results(xp, x):
    _ = x * 2, x.sum()
    return x


def exports(xp, x):
    np.asarray(x)[0] += 1
    return x + xp.asarray(np.ones(64), copy=False)


STEPS = [rebinding, in_place, redefining, slices, reductions, views, unused_results, exports]
