"""A GPU's elementwise kernel for interleaved operands, such as `p[:, 0]` and `p[:, 1]`.

Read directly, each operand would use a small part of every memory sector that it touches. So a
workgroup first copies the contiguous range that holds all of them into local memory.
"""

import functools
import math
from typing import Any, NamedTuple

from karray import lang
from karray.backends.base import Limits
from karray.kernels.common.axes import Axis
from karray.kernels.common.fused import Fused, Operand, bind, scale_of, store
from karray.kernels.common.packs import PACKED_COST
from karray.kernels.common.predicated import skipping_flag
from karray.kernels.common.problem import Problem
from karray.kernels.map.items import fills_device
from karray.lang.math.integer import maximum, minimum
from karray.lang.values import memory
from karray.lang.values.control import choose
from karray.lang.values.symbol import select
from karray.launch.arguments import Size
from karray.launch.engine import Request
from karray.launch.geometry import ceil_div, fit_workgroup, local_room
from karray.launch.tuning import Tuning

# The most elements of a range that one item copies. This is also the longest stride allowed.
_COPIED = 16
_MOST_RESULTS, _MOST_ROWS = 4, 16


class _Family(NamedTuple):
    """Reads of one buffer that differ only in their offsets."""

    numbers: tuple[int, ...]
    stride: int

    def padded(self, index: Any) -> Any:
        """Pad after every 32 elements if the stride is even, to avoid bank conflicts."""
        return index if self.stride % 2 else index + (index >> 5)

    def stage(self, reads: list[Operand], corner: Any, width: Any, tile: int) -> dict[int, Any]:
        """Copy `width` columns to local memory, and return a reading function for each member.

        The offsets are known only at launch. A member that turns out to lie too far from the others
        reads global memory instead.
        """
        starts = {n: reads[n].locate(corner) for n in self.numbers}
        lowest = functools.reduce(minimum, starts.values())
        near = {n: start - lowest < self.stride for n, start in starts.items()}
        reach = functools.reduce(maximum, [select(near[n], starts[n], lowest) for n in near])
        last, pointer = reach + (width - 1) * self.stride, reads[self.numbers[0]].pointer
        run = memory.local_array(self.padded(tile * self.stride), pointer.dtype.type(0))
        firsts = range(0, tile * self.stride, lang.group_size())
        indices = [first + lang.local_linear_index() for first in firsts]
        values = [pointer[minimum(lowest + index, last)] for index in indices]
        for index, value in zip(indices, values, strict=True):
            run[self.padded(index)] = value

        def read(number: int, column: Any) -> Any:
            place = starts[number] + column * self.stride
            index = self.padded(place - lowest)
            return choose(near[number], lambda: run[index], lambda: pointer[place])

        return {number: functools.partial(read, number) for number in self.numbers}


class _Rows(NamedTuple):
    """Each workgroup takes `together` of the `number` rows along the last axis but one."""

    number: Any
    together: Any


@lang.function
def map_interleaved(
    fused: Fused, outputs: Any, length: Any, families: Any, count: int, rows: _Rows | None
) -> None:
    """Each item computes `count` results in a row, which lie one workgroup's size apart.

    If `rows` is given, all rows read the same interleaved elements, as in a table of distances.
    """
    (*outer, group), size, reads = lang.group_index(), lang.group_size(), fused.reads
    left, staged = group * size * count, {}
    width = min(size * count, length - left)
    for family in families:
        staged.update(family.stage(reads, (*outer, left), width, size * count))
    memory.barrier()
    own = lang.local_linear_index()
    if own < width:
        columns = [own + ahead for ahead in range(0, size * count, size)]
        # Past the end, an item reads its first column again, so that no load waits on a branch.
        sources = [select(column < width, column, own) for column in columns]
        held = [{n: read(source) for n, read in staged.items()} for source in sources]

        def write_row(row: Any) -> None:
            loaded = [
                [kept[n] if n in kept else x.read((*row, left + at)) for n, x in enumerate(reads)]
                for at, kept in zip(sources, held, strict=True)
            ]
            for column, results in zip(columns, [*map(fused.compute, loaded)], strict=True):
                write = functools.partial(store, outputs, (*row, left + column), results)
                choose(column < width, write, lambda: None)

        if rows is None:
            write_row(outer)
        else:
            first = outer[-1] * rows.together
            for number in range(first, min(first + rows.together, rows.number)):
                write_row((*outer[:-1], number))


def _families(problem: Problem, axes: list[Axis]) -> list[_Family]:
    found: dict[Any, list[int]] = {}
    written = {output.buffer_slot for output in problem.outputs}
    for number, read in enumerate(problem.reads):
        strides = tuple(axis.strides[number] for axis in axes)
        is_plain = read.buffer_slot not in (None, *written) and read.dtype.names is None
        if is_plain and 1 < strides[-1] <= _COPIED:
            found.setdefault((read.buffer_slot, strides[-1], strides), []).append(number)
    # A single read gains nothing, since the copy would touch the same sectors.
    return [_Family(tuple(numbers), key[1]) for key, numbers in found.items() if numbers[1:]]


def interleaved(
    problem: Problem, axes: list[Axis], limits: Limits, tuning: Tuning
) -> Request | None:
    families = _families(problem, axes) if fills_device(problem, tuning) else []
    if not families or skipping_flag(problem) is not None:
        return None
    *outer, length = (axis.extent for axis in axes)
    widest = max(family.stride for family in families)
    count = max(1, min(_MOST_RESULTS, _COPIED // widest, PACKED_COST // 2 // problem.cost))
    row_bytes = sum(x.stride * problem.reads[x.numbers[0]].dtype.itemsize for x in families)
    # The padding adds one element in 32.
    item_bytes = ceil_div(33 * count * row_bytes, 32)
    if 32 * item_bytes > local_room(limits, tuning):
        return None
    size = fit_workgroup(item_bytes, limits, tuning)
    if length < size * count:
        return None
    rows = None
    if outer and not any(axes[-2].strides[family.numbers[0]] for family in families):
        groups = math.prod(outer) * ceil_div(length, size * count)
        together = max(1, min(_MOST_ROWS, groups // tuning.saturating_groups))
        rows, outer[-1] = _Rows(Size(outer[-1]), Size(together)), ceil_div(outer[-1], together)
    arguments = *bind(problem, axes), Size(length), tuple(families), count, rows
    shape = (*outer, ceil_div(length, size * count) * size)
    options: dict[str, Any] = {"workgroup": (size,), "masked": False}
    return Request(map_interleaved, arguments, shape, **scale_of(problem), **options)
