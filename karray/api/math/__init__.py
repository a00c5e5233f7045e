"""Elementwise mathematics, and the numerical routines that are composed of it."""
