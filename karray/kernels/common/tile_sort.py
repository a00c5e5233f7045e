"""A stable sort of a tile by one byte, in a GPU's registers and local memory.

Each *team* of 16 work-items takes a run of the tile, 16 neighbouring elements in each round, and
has a counter for every digit. The low half of a counter has a bit for each item of the team. In a
round, the items set their bits in their digits' counters, and so learn which of them share a digit.
This needs no sub-group operations, which OpenCL does not promise.
"""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from karray import lang
from karray.backends.base import Limits
from karray.lang import ir
from karray.lang.intrinsics.collectives import scan_lanes, scan_subgroups
from karray.lang.intrinsics.subgroups import rank
from karray.lang.values import memory
from karray.lang.values.arrays import atomic
from karray.lang.values.convert import as_index, cast
from karray.lang.values.symbol import Symbol, primitive
from karray.launch.geometry import fit_workgroup
from karray.launch.tuning import Tuning

DIGITS = 256

_TEAM = 16
# An item's counters, and its part of a scan.
_BYTES_PER_ITEM = 4 * DIGITS // _TEAM + 8


def workgroup_for(more_bytes: int, limits: Limits, tuning: Tuning) -> int:
    """The size of a workgroup whose items each keep `more_bytes` in local memory beside a tile."""
    return min(DIGITS, fit_workgroup(_BYTES_PER_ITEM + more_bytes, limits, tuning))


class Tile:
    """A tile with `per_item` elements for each work-item. Every item must make each call.

    An item enters the elements at its `positions`, receives those at its `places` in the sorted
    order, and is told about the runs of its `digits`.
    """

    def __init__(self, per_item: int) -> None:
        item, size = rank(), lang.group_size()
        width = min(_TEAM, size)
        team, self._lane = item >> width.bit_length() - 1, item & (width - 1)
        self.length = per_item * size
        self.positions = [(team * per_item + n) * width + self._lane for n in range(per_item)]
        self.places = [first + item for first in range(0, self.length, size)]
        self.digits = [item * (DIGITS // size) + n for n in range(DIGITS // size)]
        self._teams, self._own_counters = size // width, team * DIGITS
        # The counters and the elements that are being moved take turns in this array.
        words = max(self._teams * DIGITS, self.length)
        self.words = memory.scratch_pointer("local", words, ir.UINT32)

    def sort(self, digits: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Find the sorted order of the elements, given the digit of each of this item's.

        Returns each element's sorted place, and where the run of each of `self.digits` begins and
        how long it is. It overwrites `words`, which the caller may use again afterwards.
        """
        teams = range(0, self._teams * DIGITS, DIGITS)
        cells = [first + digit for digit in self.digits for first in teams]
        for cell in cells:
            self.words[cell] = 0
        counters = [self._own_counters + digit for digit in digits]
        memory.barrier()
        ranks = [self._count(counter) for counter in counters]
        memory.barrier()
        counts = [as_index(self.words[cell] >> _TEAM) for cell in cells]
        total = sum(counts)
        in_subgroup, of_subgroup = scan_lanes(operator.add, [total])
        (end,), _ = scan_subgroups(operator.add, in_subgroup, of_subgroup, as_index(0))
        starts = list(itertools.accumulate(counts, initial=end - total))
        for cell, start in zip(cells, starts, strict=False):
            self.words[cell] = start
        memory.barrier()
        places = [as_index(self.words[c]) + n for c, n in zip(counters, ranks, strict=True)]
        memory.barrier()
        bounds = starts[:: self._teams]
        return places, bounds[:-1], [stop - start for start, stop in itertools.pairwise(bounds)]

    @lang.function
    def _count(self, counter: Any) -> Any:
        """Count an element, and return how many earlier elements of the team have its digit."""
        bit = primitive("shl", cast(1, ir.UINT32), cast(self._lane, ir.UINT32))
        atomic("add", self.words, counter, bit)
        memory.barrier()
        word = self.words[counter]
        memory.barrier()
        peers = word & (2**_TEAM - 1)
        earlier = primitive("ctpop", peers & (bit - 1))
        # The last of the peers turns their bits into a count. The next round may already be adding
        # its bits, but additions commute.
        if peers < bit + bit:
            atomic("add", self.words, counter, ((earlier + 1) << _TEAM) - peers)
        return as_index((word >> _TEAM) + earlier)

    def permute(self, values: Sequence[Symbol], places: Any) -> list[Symbol]:
        """Move each integer to its place, and return those that arrive at `self.places`."""
        dtype = values[0].dtype
        if dtype.itemsize == 8:
            low, high = (
                self.permute([cast(x >> by, ir.UINT32) for x in values], places) for by in (0, 32)
            )
            return [cast(b, dtype) << 32 | cast(a, dtype) for a, b in zip(low, high, strict=True)]
        for place, value in zip(places, values, strict=True):
            self.words[place] = cast(value, ir.UINT32)
        memory.barrier()
        arrived = [cast(self.words[place], dtype) for place in self.places]
        memory.barrier()
        return arrived
