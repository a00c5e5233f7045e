"""Keeps a user's kernel within its arrays, and drops the checks that a launch's numbers prove.

The kernel is traced without checks, and each access is noted. `flow` finds where its integers come
from. `prover` turns "this index is in bounds" into a condition on the launch's sizes and arguments,
which the host tests before each launch. `checks` guards the accesses that have no such condition.
"""
