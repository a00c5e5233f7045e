"""Runs the stages that the planner makes, or only describes them."""

import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from karray.dispatch import planner
from karray.dispatch.planner import Stage
from karray.dispatch.storage import Node, Storage, lock
from karray.kernels.map import schedule_map
from karray.kernels.reduce import schedule_reduce
from karray.kernels.scan import schedule_scan
from karray.launch.device import Device
from karray.launch.engine import Algorithm, Target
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
        run_stages(planner.plan([fold], fold.device.limits.argument_bytes), fold.device)


def _algorithm(stage: Stage) -> Algorithm:
    if stage.fold is None:
        return schedule_map
    return schedule_scan if stage.fold.cumulative else schedule_reduce


def _by_device(storages: Iterable[Storage]) -> dict[Device, list[Storage]]:
    groups: dict[Device, list[Storage]] = {}
    for storage in storages:
        if storage.node is not None:
            groups.setdefault(storage.device, []).append(storage)
    return groups


def prepare(stage: Stage, device: Device) -> Callable[[], None]:
    """Compile and allocate for a stage. The result launches it, and is unlikely to fail."""
    engine = device._engine
    launch = engine.prepare(_algorithm(stage), stage.problem())
    fresh: dict[Storage, Any] = {
        storage: engine.allocate(storage.nbytes)
        for storage, *_ in stage.outputs
        if storage is not None and storage.node is not None
    }

    def run() -> None:
        launch(stage.bindings(fresh))
        # A storage stays pending until its values exist, so a failure can be tried again.
        for storage, buffer in fresh.items():
            storage.buffer, storage.node = buffer, None
        for node in stage.inlined:
            node.visits += 1
            node.spent += stage.size

    return run


def run_stages(stages: list[Stage], device: Device) -> None:
    """Run and empty a list of stages, so that each frees its inputs for the next to reuse."""
    stages.reverse()
    while stages:
        prepare(stages.pop(), device)()


def evaluate(*storages: Storage) -> None:
    """Compute those of the storages that are pending. The device may still be working after."""
    with lock:
        for device, roots in _by_device(storages).items():
            run_fixed_folds(*roots)
            run_stages(planner.plan(roots, device.limits.argument_bytes), device)


def explain(storages: Iterable[Storage], target: Target | None) -> Launches:
    launches = Launches()
    with lock:
        for device, roots in _by_device(storages).items():
            chosen = target or device._engine
            done: set[Storage | None] = set()
            for batch in [*([fold] for fold in _folds_to_run_first(roots)), roots]:
                for stage in planner.plan(batch, chosen.limits.argument_bytes, done):
                    launches += chosen.explain(_algorithm(stage), stage.problem())
                    done.update(output.storage for output in stage.outputs)
    return launches
