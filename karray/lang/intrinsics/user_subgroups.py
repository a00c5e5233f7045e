"""Sub-groups for users' kernels. Where the device cannot shuffle, local memory stands in."""

from collections.abc import Callable
from typing import Any

from karray.lang.errors import KernelError
from karray.lang.intrinsics import subgroups
from karray.lang.intrinsics.items import group_size, local_linear_index, unravel
from karray.lang.ir.builder import current
from karray.lang.ir.trees import map_leaves
from karray.lang.values.convert import as_index, cast
from karray.lang.values.memory import barrier, local_array
from karray.lang.values.symbol import OPERATORS, common_dtype, select


def _query(name: str, emulated: Callable[[int], Any]) -> Any:
    features = current().features
    return subgroups.query(name) if features.subgroups else as_index(emulated(features.lanes))


def subgroup_width() -> Any:
    """The number of items in a full sub-group."""
    return _query("subgroup_width", lambda width: width)


def subgroup_index() -> Any:
    """This item's sub-group within its workgroup."""
    return _query("subgroup_id", lambda width: unravel(local_linear_index(), (None, width))[0])


def subgroup_lane() -> Any:
    """This item's position within its sub-group."""
    return _query("subgroup_lane", lambda width: unravel(local_linear_index(), (None, width))[1])


def subgroup_count() -> Any:
    """The number of sub-groups in the workgroup."""
    return _query("subgroup_count", lambda width: (group_size() + width - 1) // width)


def subgroup_size() -> Any:
    """The number of items in this sub-group, which may not be full."""
    least = OPERATORS["minimum"]
    return _query("subgroup_size", lambda n: least(n, group_size() - subgroup_index() * n))


def read_lane(value: Any, lane: Any) -> Any:
    """`value` as it is on another lane, or on this one if there is no such lane."""
    value = map_leaves(lambda leaf: cast(leaf, common_dtype(leaf)), value)
    own, lane = subgroup_lane(), as_index(lane)
    lane = select((lane >= 0) & (lane < subgroup_size()), lane, own)
    if current().features.subgroups:
        return subgroups.shuffle(value, lane)
    shared, item = local_array(current().kernel.workgroup_bound, value), local_linear_index()
    shared[item] = value
    barrier()
    result = shared[item - own + lane]
    barrier()  # In a loop, the next call overwrites the array.
    return result


def shuffle(value: Any, lane: Any) -> Any:
    """`value` as it is on another lane, or on this one if there is no such lane."""
    builder = current()
    if builder.active is not None:
        raise KernelError(
            "a shuffle could read a padding item, which computes nothing; "
            "use @karray.kernel(masked=False), or a collective such as lang.subgroup_reduce"
        )
    with builder.jointly("a shuffle"):
        return read_lane(value, lane)


def shuffle_down(value: Any, distance: Any) -> Any:
    """`value` as it is on this lane plus `distance`, or on this one if there is no such lane."""
    return shuffle(value, subgroup_lane() + distance)


def shuffle_up(value: Any, distance: Any) -> Any:
    """`value` as it is on this lane minus `distance`, or on this one if there is no such lane."""
    return shuffle(value, subgroup_lane() - distance)


def shuffle_xor(value: Any, mask: Any) -> Any:
    """`value` as it is on this lane xor `mask`, or on this one if there is no such lane."""
    return shuffle(value, subgroup_lane() ^ mask)
