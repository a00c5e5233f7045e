"""Solves a linear system by LU factorisation with partial pivoting, as in the textbook.

Usage: python lu_factorisation.py [unknowns]
"""

import sys

import numpy as np

n = int(sys.argv[1]) if len(sys.argv) > 1 else 1300


def factorise(A):
    LU = A.copy()
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(LU[k:, k]))
        if pivot != k:
            LU[[k, pivot]] = LU[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        LU[k + 1 :, k] /= LU[k, k]
        LU[k + 1 :, k + 1 :] -= np.outer(LU[k + 1 :, k], LU[k, k + 1 :])
    return LU, order


def solve(LU, order, b):
    x = b[order]
    for i in range(1, n):
        x[i] -= np.dot(LU[i, :i], x[:i])
    for i in reversed(range(n)):
        x[i] = (x[i] - np.dot(LU[i, i + 1 :], x[i + 1 :])) / LU[i, i]
    return x


rng = np.random.default_rng(3)
A = rng.standard_normal((n, n))
b = rng.standard_normal(n)

LU, order = factorise(A)
x = solve(LU, order, b)

L = np.tril(LU, -1) + np.eye(n)
U = np.triu(LU)
print("L U equals P A:", np.allclose(L @ U, A[order]))
print("A x equals b:  ", np.allclose(A @ x, b))
print(f"log |det A|     {np.sum(np.log(np.abs(np.diag(U)))):.6f}")
print(f"norm of x       {np.linalg.norm(x):.6f}")
