"""Completes the array class with the operators, methods and protocols that need the functions."""
