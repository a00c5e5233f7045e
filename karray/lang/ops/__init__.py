"""The table of elementwise operations, which arrays and kernels share."""
