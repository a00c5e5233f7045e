"""Computes pending storages, or describes the launches that computing them would take."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from karray.dispatch.fusion import planner, reduction_fusion, steps
from karray.dispatch.fusion.plan_cache import Plan
from karray.dispatch.graph.storage import Node, Read, Storage, storages_of
from karray.kernels.common.problem import Fold
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import Device
from karray.launch.engine import Target
from karray.launch.events import Launches
from karray.native import IS_COMPILED, Lock

# From this size on, reading an operand again costs more than looking for its other reductions.
_SHARED_PASS_BYTES = 4 * 2**20
_MOST_SIBLINGS = 3
_UNTOUCHED_BYTES = 16 * 2**20
_ASTYPE = OPERATIONS["astype"]


def _with_siblings(roots: list[Storage]) -> list[Storage]:
    """Add to large reductions the other pending reductions that can share their pass."""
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
            if other is None or other is node:
                continue
            if isinstance(other.operation, Fold) and other.domain == node.domain:
                shares = reduction_fusion.can_share([fold, other.operation])
                if shares and other.sources == node.sources:
                    yield reader


def _left_untouched(storage: Storage, node: Node) -> bool:
    """Try to give a large array of zeros untouched pages, as NumPy does. Few may ever be used."""
    value = node.sources[0]
    if storage.nbytes < _UNTOUCHED_BYTES or node.operation is not _ASTYPE or type(value) is Read:
        return False
    if any(np.asarray(value).tobytes()):
        return False
    buffer = storage.device.engine.allocate(storage.nbytes, zeros=True)
    if buffer is not None and storage.buffer is None:
        storage.buffer, storage.node = buffer, None
    return storage.node is None


def _by_device(storages: Iterable[Storage]) -> dict[Device, list[Storage]]:
    groups: dict[Device, list[Storage]] = {}
    for storage in dict.fromkeys(storages):
        if storage.node is not None:
            groups.setdefault(storage.device, []).append(storage)
    return groups


def _roots(storages: list[Storage], allocates: Any = True) -> list[Storage]:
    """The storages that still need a plan, plus the reductions that can share a pass with them."""
    return _with_siblings(
        [x for x in storages if (node := x.node) and not (allocates and _left_untouched(x, node))]
    )


def _run(roots: list[Any]) -> None:
    plan: Plan = Plan(roots)
    while (storage := plan.soon_needed()) is not None:
        roots = [*roots, storage]
        plan = Plan(roots)
    plan.run()


def evaluate(*storages: Storage) -> None:
    """Compute the storages that are pending. The device may still be working on return."""
    if len(storages) == 1:
        evaluate_one(storages[0])
        return
    for device, group in _by_device(storages).items():
        with device.lock:
            if roots := _roots(group):
                _run(roots)


def _compute(storage: Storage) -> None:
    node = storage.node
    if node is not None and (node.pinned or not _left_untouched(storage, node)):
        least_shared = _SHARED_PASS_BYTES
        _run(_with_siblings([storage]) if node.pinned >= least_shared else [storage])


def evaluate_one(storage: Storage) -> None:
    if storage.node is None:
        return
    lock: Lock = storage.device.lock
    if not IS_COMPILED:
        with lock:
            _compute(storage)
        return
    # Explicit calls are quicker than `with`. `Recipe.record` says why they are safe here.
    lock.acquire()
    try:
        _compute(storage)
    finally:
        lock.release()


def explain(storages: Iterable[Storage], target: Target | None) -> Launches:
    launches = Launches()
    for device, group in _by_device(storages).items():
        chosen = target or device.engine
        with device.lock:
            roots = _roots(group, allocates=target is None)
            for stage in planner.plan(roots, chosen.limits.argument_bytes) if roots else ():
                launches += chosen.explain(steps.algorithm_of(stage), stage.problem())
    return launches
