"""Bounds what pending work holds: the size of one graph, and the memory of them all."""

import contextlib
import weakref
from collections.abc import Iterable

from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.fusion.planner import pending_below
from karray.dispatch.graph.storage import Node, Storage, lock, storages_of
from karray.kernels.common.problem import Fold

MOST_WEIGHT = 400
"""About 100 cheap operations or 15 costly ones, which keeps kernels quick to compile."""
PINNED_BYTES = 64 * 2**20
"""Memory that only pending work keeps alive, unless twice its results take more."""

_NODE_WEIGHT = 3
_MOST_HOLDERS = 64


def own_weight(node: Node) -> int:
    operation = node.operation
    return _NODE_WEIGHT + (0 if isinstance(operation, Fold) else operation.cost(node.signature))


def _inputs(nodes: Iterable[Node]) -> set[Storage]:
    return {s for node in nodes for s in storages_of(node) if s.node is None}


def _too_much(inputs: set[Storage], result_bytes: int) -> bool:
    return sum(s.nbytes for s in inputs if not s.is_live) > max(PINNED_BYTES, 2 * result_bytes)


def enforce(storage: Storage, node: Node) -> None:
    """Compute a new result, or earlier ones, if they hold too much."""
    if node.weight > MOST_WEIGHT or PINNED_BYTES < node.pinned > 2 * storage.nbytes:
        with lock:
            if storage.node is node:
                _count_properly(storage, node)
    if storage.node is node and node.pinned > 2 * storage.nbytes:
        _holders.add(storage, node)


def _count_properly(storage: Storage, node: Node) -> None:
    """The bounds count what is shared once for each use."""
    graph = pending_below([storage])
    inputs = _inputs(graph.values())
    node.weight = sum(map(own_weight, graph.values()))
    node.pinned = sum(s.nbytes for s in inputs)
    if node.weight > MOST_WEIGHT or _too_much(inputs, storage.nbytes):
        # A loop's other variables would keep the same chain, and compute it again.
        evaluate(*(s for s in graph if s.is_live and s.nbytes <= storage.nbytes), storage)


class _Holders:
    """Pending results that are much smaller than their inputs, which may yet be dropped."""

    def __init__(self) -> None:
        self._references: list[weakref.ref[Storage]] = []
        self._bytes_since_sweep = 0

    def add(self, storage: Storage, node: Node) -> None:
        self._bytes_since_sweep += node.pinned
        if self._bytes_since_sweep > PINNED_BYTES or len(self._references) >= 2 * _MOST_HOLDERS:
            with lock:
                self._sweep()
        self._references.append(weakref.ref(storage))

    def _sweep(self) -> None:
        known = (reference() for reference in self._references)
        holders = [s for s in known if s is not None and s.node is not None and s.is_live]
        self._references, self._bytes_since_sweep = list(map(weakref.ref, holders)), 0
        inputs = _inputs(pending_below(holders).values())
        due = _too_much(inputs, sum(s.nbytes for s in holders))
        for holder in holders if due else holders[:-_MOST_HOLDERS]:
            # This call has nothing to do with it. Whoever needs its value gets the error.
            with contextlib.suppress(Exception):
                evaluate(holder)


_holders = _Holders()
