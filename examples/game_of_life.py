"""Conway's Game of Life on a torus, from a random soup.

Usage: python game_of_life.py [cells per side] [generations]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
generations = int(sys.argv[2]) if len(sys.argv) > 2 else 100


def step(board):
    neighbours = sum(
        np.roll(np.roll(board, i, axis=0), j, axis=1)
        for i in (-1, 0, 1)
        for j in (-1, 0, 1)
        if (i, j) != (0, 0)
    )
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)


np.random.seed(42)
board = (np.random.rand(n, n) < 0.3).astype(np.uint8)

population = []
for _ in range(generations):
    board = step(board)
    population.append(int(board.sum()))

print(f"population     {population[0]} at first, {population[-1]} at last")
print(f"steepest fall  {-np.diff(population).min()}")
