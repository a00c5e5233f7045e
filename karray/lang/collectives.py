"""Reductions and scans across a workgroup. Every item of the group must reach the call.

The operator need only be associative: both keep the order of the local linear index. Values
may be aggregates, and are converted to the types of `neutral`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang.builder import current
from karray.lang.convert import cast
from karray.lang.frontend import function
from karray.lang.items import as_index, group_size, local_linear_index, unravel
from karray.lang.memory import barrier, local_array
from karray.lang.symbol import Symbol, common_dtype
from karray.lang.trees import map_leaves


def _in_type_of(neutral: Any, value: Any) -> Any:
    """`value` in the type of `neutral`, unless that is a Python number, which is weak."""
    strong = isinstance(neutral, Symbol | np.generic)
    return cast(value, neutral.dtype if strong else common_dtype(neutral, value))


def group_reduce(op: Callable[[Any, Any], Any], value: Any, neutral: Any) -> Any:
    """Combine the values of the whole workgroup; every item gets the result."""
    return team_reduce(op, map_leaves(_in_type_of, neutral, value), group_size())


@function
def team_reduce(op: Callable[[Any, Any], Any], value: Any, team: Any) -> Any:
    """Combine the values of each run of `team` items: the whole group, or a power of two."""
    shared = local_array(current().kernel.workgroup_bound, value)
    item, size = local_linear_index(), group_size()
    shared[item] = value
    barrier()
    distance = as_index(1)
    while distance < team:
        # The first items do the work, so that whole sub-groups fall idle together.
        left = 2 * distance * item
        if left + distance < size:
            shared[left] = op(shared[left], shared[left + distance])
        barrier()
        distance *= 2
    result = shared[item - unravel(item, (None, team))[1]]
    barrier()  # In a loop, the next call overwrites the array.
    return result


@function
def group_scan(
    op: Callable[[Any, Any], Any], value: Any, neutral: Any, inclusive: bool = True
) -> Any:
    """Combine the values of the items before this one, and its own if `inclusive`."""
    value = map_leaves(_in_type_of, neutral, value)
    bound = current().kernel.workgroup_bound
    # Each round reads one half and writes the other, which saves it a barrier.
    shared = local_array(2 * bound, value)
    item, size = local_linear_index(), group_size()
    half = as_index(0)
    shared[item] = value
    barrier()
    distance = as_index(1)
    while distance < size:
        if item >= distance:
            value = map_leaves(_in_type_of, value, op(shared[half + item - distance], value))
        half = bound - half
        shared[half + item] = value
        barrier()
        distance *= 2
    if not inclusive:
        value = shared[half + item - 1] if item > 0 else map_leaves(_in_type_of, value, neutral)
    barrier()  # In a loop, the next call overwrites the array.
    return value
