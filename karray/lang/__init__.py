"""The kernel language: Python functions traced into a small typed IR."""

from karray.lang import callees as callees
from karray.lang.collectives import group_reduce, group_scan
from karray.lang.control import simd, unrolled
from karray.lang.frontend import function
from karray.lang.items import group_index, group_size, index, local_linear_index
from karray.lang.memory import barrier, local_array, private_array

__all__ = [
    "barrier",
    "function",
    "group_index",
    "group_reduce",
    "group_scan",
    "group_size",
    "index",
    "local_array",
    "local_linear_index",
    "private_array",
    "simd",
    "unrolled",
]
