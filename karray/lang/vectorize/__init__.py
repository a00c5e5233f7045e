"""Compiles a user's scalar function with Python's meaning, for `karray.vectorize`."""
