"""The barrier and the four collectives, as users' kernels call them.

Values may be tuples or structures, and are converted to the types of `neutral`, which padding
items contribute instead. Operators need only be associative.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.lang import ir
from karray.lang.frontend import COLLECTIVES, callee, function
from karray.lang.intrinsics import collectives, user_subgroups
from karray.lang.intrinsics.collectives import Operator
from karray.lang.ir.builder import current
from karray.lang.ir.trees import map_leaves
from karray.lang.values import memory, records
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import common_dtype, is_weak, select


def barrier() -> None:
    """Wait until the whole workgroup is here, and its writes to any array are visible to it."""
    with current().jointly("a barrier"):
        current().append(ir.Barrier(global_memory=True))


def _converted(value: Any, neutral: Any) -> Any:
    weak = is_weak(neutral)
    return cast(value, common_dtype(neutral, value) if weak else common_dtype(neutral))


def _like(model: Any, value: Any) -> Any:
    return map_leaves(lambda leaf, other: cast(other, leaf.dtype), model, value)


def _collective(
    name: str, algorithm: Callable[..., Any], op: Operator, value: Any, neutral: Any, *options: Any
) -> Any:
    builder, combine = current(), callee(op)
    if isinstance(neutral, np.void):
        neutral, value = records.from_numpy(neutral), cast(value, neutral.dtype)
    value = map_leaves(_converted, value, neutral)
    neutral = _like(value, neutral)
    if builder.active is not None:
        value = map_leaves(functools.partial(select, builder.active), value, neutral)
    with builder.jointly(name):
        return algorithm(lambda a, b: _like(value, combine(a, b)), value, neutral, *options)


def group_reduce(op: Operator, value: Any, neutral: Any, subgroups: bool = False) -> Any:
    """Combine the values of the whole workgroup; every item gets the result.

    With `subgroups` it takes a constant number of barriers, and `op` must also commute.
    """
    native = subgroups and current().features.subgroups
    algorithm = _reduce_by_subgroups if native else collectives.group_reduce
    return _collective("group_reduce", algorithm, op, value, neutral)


def group_scan(op: Operator, value: Any, neutral: Any, inclusive: bool = True) -> Any:
    """Combine the values up to this item, in order of the local linear index."""
    return _collective("group_scan", collectives.group_scan, op, value, neutral, inclusive)


def subgroup_reduce(op: Operator, value: Any, neutral: Any) -> Any:
    """Combine the values of this sub-group, in lane order; every lane gets the result."""
    return _collective("subgroup_reduce", _reduce_lanes, op, value, neutral)


def subgroup_scan(op: Operator, value: Any, neutral: Any, inclusive: bool = True) -> Any:
    """Combine the values up to this lane, in lane order."""
    return _collective("subgroup_scan", _scan_lanes, op, value, neutral, inclusive)


COLLECTIVES.update((group_reduce, group_scan, subgroup_reduce, subgroup_scan))


@function
def _scan_lanes(op: Operator, value: Any, neutral: Any, inclusive: bool) -> Any:
    lane, distance = user_subgroups.subgroup_lane(), as_index(1)
    while distance < user_subgroups.subgroup_width():
        other = user_subgroups.read_lane(value, (lane & -distance) - 1)
        if lane & distance:
            value = op(other, value)
        distance *= 2
    if inclusive:
        return value
    previous = user_subgroups.read_lane(value, lane - 1)
    return previous if lane > 0 else neutral


def _reduce_lanes(op: Operator, value: Any, neutral: Any) -> Any:
    return user_subgroups.read_lane(
        _scan_lanes(op, value, neutral, True), user_subgroups.subgroup_size() - 1
    )


@function
def _reduce_by_subgroups(op: Operator, value: Any, neutral: Any) -> Any:
    shared = memory.local_array(current().kernel.workgroup_bound, value)
    running = _scan_lanes(op, value, neutral, True)
    if user_subgroups.subgroup_lane() == user_subgroups.subgroup_size() - 1:
        shared[user_subgroups.subgroup_index()] = running
    memory.barrier()
    total = shared[0]
    for subgroup in range(1, user_subgroups.subgroup_count()):
        total = op(total, shared[subgroup])
    memory.barrier()  # In a loop, the next call overwrites the array.
    return total
