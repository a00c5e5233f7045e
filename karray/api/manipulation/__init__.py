"""Functions that reshape, join, split, pad and rearrange arrays."""
