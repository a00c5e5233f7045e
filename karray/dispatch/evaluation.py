"""Computes pending storages, or only describes what that would take."""

from collections.abc import Iterable

from karray.dispatch import joining, planner, plans
from karray.dispatch.storage import Node, Read, Storage, lock
from karray.kernels.problem import Fold
from karray.launch.device import Device
from karray.launch.engine import Target
from karray.launch.events import Launches

# Reading this much again costs more than looking for other reductions of it.
_SHARED_PASS_BYTES = 4 * 2**20
_MOST_SIBLINGS = 3


def _siblings(node: Node) -> list[Storage]:
    """Other reductions of the same operand, which arrays show and one pass can compute too."""
    fold, (source,) = node.operation, node.sources
    assert isinstance(fold, Fold) and isinstance(source, Read) and source.storage is not None
    found = []
    for reader in source.storage.pending_readers():
        other = reader.node
        if other is not node and other and isinstance(other.operation, Fold) and reader.is_live:
            alike = (other.sources, other.domain) == (node.sources, node.domain)
            if alike and joining.can_share([fold, other.operation]):
                found.append(reader)
    return found[:_MOST_SIBLINGS]


def _by_device(storages: Iterable[Storage]) -> dict[Device, list[Storage]]:
    groups: dict[Device, list[Storage]] = {}
    for storage in dict.fromkeys(storages):
        if storage.node is not None:
            groups.setdefault(storage.device, []).append(storage)
    return groups


def evaluate(*storages: Storage) -> None:
    """Compute those of the storages that are pending. The device may still be working after."""
    with lock:
        if len(storages) != 1:
            for roots in _by_device(storages).values():
                plans.Plan(roots).run()
        elif (node := storages[0].node) is not None:
            reduces = type(node.operation) is Fold and not node.operation.cumulative
            may_share = reduces and node.pinned >= _SHARED_PASS_BYTES
            plans.Plan([*storages, *_siblings(node)] if may_share else storages).run()


def explain(storages: Iterable[Storage], target: Target | None) -> Launches:
    launches = Launches()
    with lock:
        for device, roots in _by_device(storages).items():
            chosen = target or device._engine
            for stage in planner.plan(roots, chosen.limits.argument_bytes):
                launches += chosen.explain(plans.algorithm_of(stage), stage.problem())
    return launches
