"""Runs a stage on `cpu` before its fused kernel exists, with the bits that the kernel would give.

An interpreter takes the stage's expression through one ready-made loop for each operation, a tile
at a time. Reductions, scans and the like run as prebuilt kernels that read plain arrays. The fused
kernel is compiled in the background once the expression has proved hot.
"""
