"""Computes pending storages, or only describes what that would take."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from karray.dispatch.fusion import plan_cache, planner, reduction_fusion
from karray.dispatch.graph.storage import Node, Read, Storage, lock, storages_of
from karray.kernels.common.problem import Fold
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import Device
from karray.launch.engine import Target
from karray.launch.events import Launches

# Reading this much again costs more than looking for other reductions of it.
_SHARED_PASS_BYTES = 4 * 2**20
_MOST_SIBLINGS = 3
_UNTOUCHED_BYTES = 16 * 2**20
_ASTYPE = OPERATIONS["astype"]


def _with_siblings(roots: Sequence[Storage]) -> Sequence[Storage]:
    """Add other reductions of the operands of large ones, which the same pass can compute."""
    for root in roots:
        node = root.node
        if node and type(node.operation) is Fold and node.pinned >= _SHARED_PASS_BYTES:
            others = [each for each in _siblings(node, node.operation) if each not in roots]
            roots = [*roots, *others[:_MOST_SIBLINGS]]
    return roots


def _siblings(node: Node, fold: Fold) -> Iterator[Storage]:
    for source in storages_of(node):
        for reader in source.pending_readers():
            other = reader.node
            if other and isinstance(other.operation, Fold) and other.domain == node.domain:
                shares = reduction_fusion.can_share([fold, other.operation])
                if shares and other.sources == node.sources:
                    yield reader


def _left_untouched(storage: Storage, node: Node) -> bool:
    """Give a large array of zeros fresh pages, as NumPy does: a program may use few of them."""
    value = node.sources[0]
    if storage.nbytes < _UNTOUCHED_BYTES or node.operation is not _ASTYPE or type(value) is Read:
        return False
    if any(np.asarray(value).tobytes()):
        return False
    buffer = storage.device.engine.allocate(storage.nbytes, zeros=True)
    if buffer is not None and storage.buffer is None:
        storage.buffer, storage.node = buffer, None
    return storage.node is None


def _batches(storages: Iterable[Storage], allocates: bool = True) -> list[Sequence[Storage]]:
    """For each device, the roots of the plan that computes those of the storages that need one."""
    groups: dict[Device, list[Storage]] = {}
    for storage in dict.fromkeys(storages):
        if (node := storage.node) and not (allocates and _left_untouched(storage, node)):
            groups.setdefault(storage.device, []).append(storage)
    return [*map(_with_siblings, groups.values())]


def evaluate(*storages: Storage) -> None:
    """Compute those of the storages that are pending. The device may still be working after."""
    with lock:
        if len(storages) != 1:
            for roots in _batches(storages):
                plan_cache.Plan(roots).run()
        elif (node := storages[0].node) and (node.pinned or not _left_untouched(storages[0], node)):
            plan_cache.Plan(
                _with_siblings(storages) if type(node.operation) is Fold else storages
            ).run()


def explain(storages: Iterable[Storage], target: Target | None) -> Launches:
    launches = Launches()
    with lock:
        for roots in _batches(storages, allocates=target is None):
            chosen = target or roots[0].device.engine
            for stage in planner.plan(roots, chosen.limits.argument_bytes):
                launches += chosen.explain(plan_cache.algorithm_of(stage), stage.problem())
    return launches
