"""Learns which values a loop computes twice, so that its plan stores them the first time.

In `u = step(u); print(u.sum())`, the sum computes `u` without storing it, and the next step then
computes it again. Nothing in the sum's graph shows that `u` will be needed. Its earlier runs do.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

from karray.dispatch.fusion import planner
from karray.dispatch.graph.storage import Storage
from karray.kernels.common.problem import CHEAP

LEAST_SIZE = 2**18
"""On fewer elements, the second computation costs little more than keeping count."""
_LEAST_REPEATS = 2
# Once a value is stored, nothing shows whether it is still needed. So the counts are cleared after
# this many stores, and after twice as many each later time.
_FIRST_TERM = 32


class Reuse:
    """The record of one cached plan. It refers to the plan's storages by index."""

    def __init__(self, watched: list[int]) -> None:
        self._watched, self._runs = watched, 0
        self._repeats: collections.Counter[int] = collections.Counter()
        self._term = self._stores_left = _FIRST_TERM

    def watch(self, storages: Sequence[Any]) -> None:
        """After a run, have each unstored value that the program keeps report a second use."""
        self._runs += 1
        for number in self._watched:
            storage = storages[number]
            if (node := storage.node) is not None and storage.is_live:
                node.on_repeat = functools.partial(self._repeats.update, (number,))

    def expected(self, storages: Sequence[Any]) -> Any:
        """The storage nearest the roots that most runs have computed again, or None."""
        if self._stores_left <= 0:
            self._repeats.clear()
            self._runs, self._term = 0, 2 * self._term
            self._stores_left = self._term
        least = max(_LEAST_REPEATS, self._runs / 2)
        for number in self._watched:
            if self._repeats[number] >= least and storages[number].is_live:
                self._stores_left -= 1
                return storages[number]
        return None


def _is_worth_watching(storage: Storage, size: float) -> bool:
    node = storage.node
    if node is None or not (LEAST_SIZE <= node.size <= size and planner.has_room_for(storage)):
        return False
    # A value far larger than its inputs is quicker to compute again than to read.
    return node.weight > 2 * CHEAP and storage.nbytes <= 2 * node.pinned


def of_step(inlined: list[int], size: float, storages: list[Storage]) -> Reuse | None:
    """A record for a step on `size` elements, or None if it inlines no large and costly value."""
    watched = [n for n in sorted(set(inlined)) if _is_worth_watching(storages[n], size)]
    return Reuse(watched) if watched else None
