"""Users' own code as operations on arrays: kernels, operators and scalar functions."""
