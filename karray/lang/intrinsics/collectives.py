"""Reductions and scans across a workgroup. Every item of the workgroup must reach the call.

The operator need only be associative, and values may be aggregates of one type. `group_reduce` and
`group_scan` keep the order of the local linear index. The others keep the order of `rank`, use
shuffles where the device has them, and need a workgroup whose size is a power of two.

The scans follow Sklansky's scheme: each round merges two neighbouring runs of items, by combining
the left run's last value with each value of the right run. So neighbouring items' results differ by
one application of the operator, and are rounded alike after that. A running sum of non-negative
floats therefore never decreases.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from karray.lang.frontend import function
from karray.lang.intrinsics.items import group_size, local_linear_index, unravel
from karray.lang.intrinsics.subgroups import shuffle, subgroup_index, subgroup_lane, subgroup_width
from karray.lang.ir.builder import current
from karray.lang.values.convert import as_index
from karray.lang.values.memory import barrier, local_array

Operator: TypeAlias = Callable[[Any, Any], Any]


def group_reduce(op: Operator, value: Any, neutral: Any) -> Any:
    """Combine the values of the whole workgroup; every item gets the result."""
    if current().features.serial_groups:
        return _serial_scan(op, value, neutral)[2]
    return _tree_reduce(op, value, None)


def group_scan(op: Operator, value: Any, neutral: Any, inclusive: bool = True) -> Any:
    """Combine the values of the items before this one, and its own if `inclusive`."""
    if current().features.serial_groups:
        before, through, _ = _serial_scan(op, value, neutral)
    else:
        before, (through,), _ = _doubling_scan(op, [value], neutral)
    return through if inclusive else before


@function
def _serial_scan(op: Operator, value: Any, neutral: Any) -> tuple[Any, Any, Any]:
    """A scan for devices whose items run in turn anyway, so that one item does all the work."""
    shared = local_array(current().kernel.workgroup_bound + 1, value)
    item, size = local_linear_index(), group_size()
    shared[item + 1] = value
    barrier()
    if item == 0:
        _accumulate(op, shared, size, neutral)
    barrier()
    results = shared[item], shared[item + 1], shared[size]
    barrier()  # In a loop, the next call overwrites the array.
    return results


@function
def _accumulate(op: Operator, shared: Any, count: Any, neutral: Any) -> None:
    shared[0], total = neutral, shared[1]
    for place in range(2, count + 1):
        total = shared[place] = op(total, shared[place])


@function
def _tree_reduce(op: Operator, value: Any, team: Any) -> Any:
    shared = local_array(current().kernel.workgroup_bound, value)
    item, size = local_linear_index(), group_size()
    shared[item] = value
    barrier()
    distance = as_index(1)
    while distance < (size if team is None else team):
        # The lowest items do the work, so that whole sub-groups become idle together.
        left = 2 * distance * item
        if left + distance < size:
            shared[left] = op(shared[left], shared[left + distance])
        barrier()
        distance *= 2
    result = shared[0 if team is None else item - unravel(item, (None, team))[1]]
    barrier()  # In a loop, the next call overwrites the array.
    return result


@function
def _doubling_scan(op: Operator, values: list[Any], neutral: Any) -> tuple[Any, list[Any], Any]:
    """This item's exclusive prefix, its running `values` with that applied, and the total."""
    shared = local_array(current().kernel.workgroup_bound, values[-1])
    item, size = local_linear_index(), group_size()
    shared[item] = values[-1]
    barrier()
    distance = as_index(1)
    while distance < size:
        # The values that a round reads are not those that it writes, so one barrier is enough.
        if item & distance:
            values = preceded(op, shared[(item & -distance) - 1], values)
            shared[item] = values[-1]
        barrier()
        distance *= 2
    before, total = shared[item - 1] if item > 0 else neutral, shared[size - 1]
    barrier()  # In a loop, the next call overwrites the array.
    return before, values, total


@function
def preceded(op: Operator, before: Any, values: list[Any]) -> list[Any]:
    return [op(before, value) for value in values]


@function
def team_reduce(op: Operator, value: Any, team: Any) -> Any:
    """Reduce each run of `team` items, a power of two. Every item of a run gets its result."""
    if not current().features.subgroups:
        return _tree_reduce(op, value, team)
    width, lane, own = subgroup_width(), subgroup_lane(), subgroup_index()
    distance = as_index(1)
    while distance < width and distance < team:
        other = shuffle(value, lane ^ distance)
        value = op(*((other, value) if lane & distance else (value, other)))
        distance *= 2
    shared = local_array(current().kernel.workgroup_bound, value)
    count = unravel(team, (None, width))[0]
    if count > 1:
        if lane == 0:
            shared[own] = value
        barrier()
        first = own & -count
        value = shared[first]
        for subgroup in range(first + 1, first + count):
            value = op(value, shared[subgroup])
        barrier()  # In a loop, the next call overwrites the array.
    return value


@function
def scan_lanes(op: Operator, values: list[Any]) -> tuple[list[Any], Any]:
    """A lane's running `values` with the earlier lanes' prefix, and the sub-group's total."""
    if not current().features.subgroups:
        return values, values[-1]
    width, lane = subgroup_width(), subgroup_lane()
    distance = as_index(1)
    while distance < width:
        other = shuffle(values[-1], (lane ^ distance) | (distance - 1))
        if lane & distance:
            values = preceded(op, other, values)
        distance *= 2
    return values, shuffle(values[-1], width - 1)


@function
def scan_subgroups(
    op: Operator, values: list[Any], own_total: Any, neutral: Any
) -> tuple[list[Any], Any]:
    """Extend the results of `scan_lanes` to the whole workgroup."""
    if not current().features.subgroups:
        return _doubling_scan(op, values, neutral)[1:]
    shared, own = local_array(current().kernel.workgroup_bound, own_total), subgroup_index()
    if subgroup_lane() == 0:
        shared[own] = own_total
    barrier()
    before = total = neutral
    for subgroup in range(unravel(group_size(), (None, subgroup_width()))[0]):
        if subgroup == own:
            before = total
        total = op(total, shared[subgroup])
    barrier()  # In a loop, the next call overwrites the array.
    return preceded(op, before, values), total
