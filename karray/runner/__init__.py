"""Runs programs that were written for NumPy on karray, with no edit."""
