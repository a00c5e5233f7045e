"""Ufunc objects: their arguments, their dtypes and casts, and the recording of their calls."""
