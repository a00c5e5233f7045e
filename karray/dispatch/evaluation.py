"""Computes pending storages, or only describes what that would take."""

import itertools
import weakref
from collections.abc import Iterable

from karray.dispatch import planner, plans
from karray.dispatch.storage import Node, Storage, lock
from karray.launch.device import Device
from karray.launch.engine import Target
from karray.launch.events import Launches

_fixed: "weakref.WeakKeyDictionary[Node, int]" = weakref.WeakKeyDictionary()
_record_numbers = itertools.count()


def fix_grouping(fold: Node) -> None:
    """Have a fold run on its expression as it is now.

    The grouping of a sum follows the layouts of the arrays that it reads. So it runs, alone,
    before anything can store a part of that expression and so change its last bits.
    """
    _fixed[fold] = next(_record_numbers)


def _folds_to_run_first(roots: Iterable[Storage]) -> list[Storage]:
    """The fixed folds that share pending work with `roots` or each other, oldest first."""
    if not _fixed:
        return []
    folds: dict[int, Storage] = {}
    seen: set[Storage] = set()
    expanded: set[Storage] = set()
    stack = list(planner.pending_below(roots))
    while stack:
        storage = stack.pop()
        if storage not in seen:
            seen.add(storage)
            stack += storage.pending_readers()
            if storage.node is not None and storage.node in _fixed:
                folds[_fixed[storage.node]] = storage
                below = planner.pending_below([storage], expanded)
                expanded.update(below)
                stack += below
    return [folds[number] for number in sorted(folds)]


def run_fixed_folds(*roots: Storage) -> None:
    """Call before planning `roots`."""
    for fold in _folds_to_run_first(roots):
        if fold.node is not None:
            plans.Plan([fold]).run()


def _by_device(storages: Iterable[Storage]) -> dict[Device, list[Storage]]:
    groups: dict[Device, list[Storage]] = {}
    for storage in dict.fromkeys(storages):
        if storage.node is not None:
            groups.setdefault(storage.device, []).append(storage)
    return groups


def evaluate(*storages: Storage) -> None:
    """Compute those of the storages that are pending. The device may still be working after."""
    with lock:
        run_fixed_folds(*storages)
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
            done: set[Storage | None] = set()
            for batch in [*([fold] for fold in _folds_to_run_first(roots)), roots]:
                for stage in planner.plan(batch, chosen.limits.argument_bytes, done):
                    launches += chosen.explain(plans.algorithm_of(stage), stage.problem())
                    done.update(output.storage for output in stage.outputs)
    return launches
