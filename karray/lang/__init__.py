"""What a kernel can call: index queries, local memory, barriers, atomics and collectives."""

from karray.lang.config import Config
from karray.lang.errors import KernelError
from karray.lang.frontend import function as function
from karray.lang.intrinsics.atomics import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
)
from karray.lang.intrinsics.items import (
    group_index,
    group_shape,
    group_size,
    index,
    local_index,
    local_linear_index,
)
from karray.lang.intrinsics.user_collectives import (
    barrier,
    group_reduce,
    group_scan,
    subgroup_reduce,
    subgroup_scan,
)
from karray.lang.intrinsics.user_subgroups import (
    shuffle,
    shuffle_down,
    shuffle_up,
    shuffle_xor,
    subgroup_count,
    subgroup_index,
    subgroup_lane,
    subgroup_size,
    subgroup_width,
)
from karray.lang.values.arrays import local_array, private_array
from karray.lang.values.control import simd as simd
from karray.lang.values.control import unrolled

__all__ = [
    "Config",
    "KernelError",
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "barrier",
    "group_index",
    "group_reduce",
    "group_scan",
    "group_shape",
    "group_size",
    "index",
    "local_array",
    "local_index",
    "local_linear_index",
    "private_array",
    "shuffle",
    "shuffle_down",
    "shuffle_up",
    "shuffle_xor",
    "subgroup_count",
    "subgroup_index",
    "subgroup_lane",
    "subgroup_reduce",
    "subgroup_scan",
    "subgroup_size",
    "subgroup_width",
    "unrolled",
]
