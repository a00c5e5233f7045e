"""Computes pending storages, or only describes what that would take."""

from collections.abc import Iterable

from karray.dispatch import planner, plans
from karray.dispatch.storage import Storage, lock
from karray.launch.device import Device
from karray.launch.engine import Target
from karray.launch.events import Launches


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
        elif storages[0].node is not None:
            plans.Plan(storages).run()


def explain(storages: Iterable[Storage], target: Target | None) -> Launches:
    launches = Launches()
    with lock:
        for device, roots in _by_device(storages).items():
            chosen = target or device._engine
            for stage in planner.plan(roots, chosen.limits.argument_bytes):
                launches += chosen.explain(plans.algorithm_of(stage), stage.problem())
    return launches
