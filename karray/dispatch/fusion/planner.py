"""Fusion: divides a pending graph into stages, each of which is one algorithm's launches.

The planner visits consumers before their sources. Each storage is either inlined into the stages
that read it, which then read its sources instead, or is written to memory by a stage. Afterwards
`reduction_fusion` merges reductions with the stages around them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from karray.dispatch.fusion.reduction_fusion import joined
from karray.dispatch.fusion.stages import Stage, Work
from karray.dispatch.graph.layout import Shape, Strides, as_positions, dot
from karray.dispatch.graph.storage import Node, Read, Source, Storage, storages_of
from karray.kernels.common.problem import CHEAP, Fold
from karray.kernels.reduce.splitting import MOST_ACCUMULATORS

_READ_COST = 2
# A launch takes about as long as computing this many elements.
_LAUNCH_ELEMENTS = 65536
# At most this many reads below a fold are examined to decide which of its axes can merge.
_MOST_WALKS = 200
# An outer value (see `_outer`) is at least this many times as large as each of its inputs.
_OUTER_GROWTH = 16


def pending_below(roots: Iterable[Storage]) -> dict[Storage, Node]:
    """Every pending storage that `roots` need, each after its sources."""
    ordered: dict[Storage, Node] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        storage, expanded = stack.pop()
        node = storage.node
        if node is None or storage in ordered:
            continue
        if expanded:
            ordered[storage] = node
        else:
            stack.append((storage, True))
            stack += [(source, False) for source in reversed(storages_of(node))]
    return ordered


def _costs(graph: dict[Storage, Node]) -> dict[Storage | None, int]:
    """The cost of computing each elementwise storage, including everything below it."""
    costs: dict[Storage | None, int] = {}
    for storage, node in graph.items():
        if not isinstance(node.operation, Fold):
            reads = {source for source in node.sources if type(source) is Read}
            below = sum([costs.get(read.storage, _READ_COST) for read in reads])
            costs[storage] = min(node.operation.cost(node.signature) + below, 2 * CHEAP)
    return costs


def _after_folds(graph: dict[Storage, Node]) -> set[Storage]:
    """The reductions with several results, and the values of the same size computed from them."""
    sizes: dict[Storage, int] = {}
    for storage, node in graph.items():
        if not (sizes or isinstance(node.operation, Fold)):
            continue
        size = math.prod(node.shape)
        if isinstance(node.operation, Fold):
            follows = size > 1 and not node.operation.cumulative
        else:
            follows = bool(sizes) and any(sizes.get(below) == size for below in storages_of(node))
        if follows:
            sizes[storage] = size
    return set(sizes)


def _outer(graph: dict[Storage, Node]) -> set[Storage]:
    """The elementwise values that only broadcast far smaller arrays, as `x[:, None] - x` does."""
    outer: set[Storage] = set()
    for storage, node in graph.items():
        most = storage.nbytes // _OUTER_GROWTH
        made_of = storages_of(node)
        if type(node.operation) is not Fold and all(
            x in outer or x.nbytes <= most for x in made_of
        ):
            outer.add(storage)
    return outer


def _is_shared_by_neighbours(node: Node, asked: list[tuple[Stage, Read]]) -> bool:
    """Whether a value's only reader is a reduction that broadcasts it along a short last axis.

    On a GPU one work-item computes all the outputs along that axis, so it computes the value once.
    """
    if len({stage for stage, _ in asked}) != 1:
        return False
    stage = asked[0][0]
    fold, last = stage.fold, len(stage.shape) - 1
    if fold is None or fold.cumulative or last in fold.axes or last < 0:
        return False
    repeats = not any(read.strides[last] for _, read in asked)
    once = len(asked) * stage.size <= math.prod(node.shape) * stage.shape[last]
    return repeats and once and stage.shape[last] <= MOST_ACCUMULATORS


def _through(node: Node, shape: Shape, read: Read) -> Sequence[Source] | None:
    """The node's sources, re-indexed through `read`, or None if strides cannot express that."""
    strides, offset = read.strides, read.offset
    if strides == node.strides and shape == node.shape and not offset:
        return node.sources
    positions = None
    sources: list[Source] = []
    for source in node.sources:
        if not isinstance(source, Read):
            sources.append(source)
            continue
        storage, dtype, own, start = source.storage, source.dtype, source.strides, source.offset
        if own == node.strides:
            sources.append(Read(storage, dtype, strides, start + offset))
        elif not any(own):
            sources.append(Read(storage, dtype, (0,) * len(shape), start))
        else:
            positions = positions or as_positions(node.shape, node.strides, shape, strides, offset)
            if positions is None:
                return None
            first, steps = positions
            walked = tuple([dot(step, own) for step in steps])
            sources.append(Read(storage, dtype, walked, start + dot(first, own)))
    return sources


def walks_below(
    read: Read, shape: Shape, axes: Sequence[int], least: int
) -> tuple[Strides, ...] | None:
    """The strides of `read`, then of everything that a stage may read for it along `axes`.

    Values with fewer than `least` elements count as stored. Returns None if there are too many
    reads.
    """
    reads = _reads_below(read, shape, axes, least)
    return None if reads is None else tuple({each.strides: None for each in reads})


def streams_rows(read: Read, shape: Shape, axis: int) -> bool:
    """Whether `read` needs an array in memory that is not broadcast and is contiguous on `axis`."""
    for each in _reads_below(read, shape, (axis,), 0) or ():
        node = each.storage and each.storage.node
        in_memory = each.storage is not None and (not node or type(node.operation) is Fold)
        everywhere = all(s or n == 1 for s, n in zip(each.strides, shape, strict=True))
        if in_memory and everywhere and abs(each.strides[axis]) == 1:
            return True
    return False


def _reads_below(read: Read, shape: Shape, axes: Sequence[int], least: int) -> list[Read] | None:
    reads, seen = [read], {read}
    for each in reads:
        node = each.storage and each.storage.node
        if not node or type(node.operation) is Fold or math.prod(node.shape) < least:
            continue
        if any(each.strides[axis] for axis in axes):
            for source in _through(node, shape, each) or ():
                if type(source) is Read and source not in seen:
                    seen.add(source)
                    reads.append(source)
            if len(reads) > _MOST_WALKS:
                return None
    return reads


def history(storage: Storage, node: Node) -> tuple[bool, bool]:
    """Whether recomputing an unstored value has already cost as much as storing it would.

    The first answer counts launches, which matters when each reads only a few elements. The second
    counts the elements computed.
    """
    size = node.size if node.shape is node.domain else math.prod(node.shape)
    # A value that no array views can gain no new readers, so it gets one more round.
    rounds = 1 if storage.is_live else 2
    return float(node.visits) * _LAUNCH_ELEMENTS >= size, node.spent >= size * rounds


def has_room_for(storage: Storage) -> bool:
    """Whether a value may be stored only to save computing it again."""
    return bool(storage.nbytes <= storage.device.engine.backend.memory_bytes // 2)


def _worth_storing(
    storage: Storage, node: Node, cost: int, asked: list[tuple[Stage, Read]], is_carried: bool
) -> bool:
    if not has_room_for(storage):
        return False
    size, work = math.prod(node.shape), sum([stage.size for stage, _ in asked])
    often_launched, often_computed = history(storage, node)
    if 2 * work <= size:
        # Reading a few elements computes only those, until the launches have cost as much as
        # computing the whole array.
        return often_launched
    return is_carried or (cost > CHEAP and (2 * work > 3 * size or often_computed))


def _carried(graph: dict[Storage, Node]) -> set[Storage]:
    """Live arrays that depend on a dropped array that an earlier plan used without storing.

    They are a loop's state. Unless they are stored, their expression grows in every iteration and
    needs a new kernel each time.
    """
    stale: set[Storage] = set()
    carried = set()
    for storage, node in graph.items():
        follows = bool(stale) and not stale.isdisjoint(storages_of(node))
        if follows and storage.is_live:
            carried.add(storage)
        elif follows or (node.visits and not storage.is_live):
            stale.add(storage)
    return carried


def _result_of(storage: Storage, node: Node) -> Read:
    """The read that maps each position of the node's domain to its element of the result."""
    strides, fold = node.strides, node.operation
    if isinstance(fold, Fold) and len(node.shape) < len(node.domain):
        kept = iter(strides)
        strides = tuple(0 if axis in fold.axes else next(kept) for axis in range(len(node.domain)))
    return Read(storage, node.signature[-1], strides, 0)


def plan(roots: Sequence[Storage], argument_bytes: int, writes: bool = False) -> list[Stage]:
    """The stages that compute `roots`, all on one device, in the order they must run.

    With `writes`, the last root goes into a view that the caller chooses.
    """
    graph = pending_below(roots)
    costs = _costs(graph)
    for storage in _after_folds(graph):
        # Storing this value takes no extra launch, since the reduction's kernel can write it.
        costs[storage] = 2 * CHEAP
    wanted, carried = set(roots), _carried(graph)
    outer = _outer(graph) if roots and roots[0].device.tuning.cooperative else set()
    stages: list[Stage] = []
    demands: dict[Storage, dict[tuple[Stage, Read], Any]] = {storage: {} for storage in graph}

    def place(
        stage: Stage, node: Node, sources: Sequence[Source], value: Read, stored: bool
    ) -> None:
        stage.add(Work(node, sources, value, stored))
        for source in sources:
            if type(source) is Read and source.storage in demands:
                demands[source.storage][stage, source] = None

    for storage, node in reversed(graph.items()):
        asked = list(demands[storage])
        fold = node.operation if isinstance(node.operation, Fold) else None
        if storage in outer and _is_shared_by_neighbours(node, asked):
            costs[storage] = costs[storage] if history(storage, node)[1] else CHEAP
        if not (
            fold
            or storage in wanted
            or _worth_storing(storage, node, costs[storage], asked, storage in carried)
        ):
            inlined = _inline(node, asked)
            if inlined is not None:
                for (stage, read), sources in zip(asked, inlined, strict=True):
                    place(stage, node, sources, read, stored=False)
                continue
        result = _result_of(storage, node)
        shared = None if fold else _stage_to_join(node, result, asked, stages)
        if shared is None:
            shared = Stage(node, fold, argument_bytes)
            stages.append(shared)
        place(shared, node, node.sources, result, stored=True)

    stages[0].writes = writes
    stages.reverse()
    if len(stages) > 1:
        reused = {s for s, node in graph.items() if node.visits and history(s, node)[1]}
        stages = joined(stages, wanted | reused | carried)
    for stage in stages:
        stage.finish()
    return stages


def _inline(node: Node, asked: list[tuple[Stage, Read]]) -> list[Sequence[Source]] | None:
    """The node's sources for each (stage, read) pair, or None if some stage cannot inline it."""
    inlined = []
    added: dict[Stage, list[Source]] = {}
    for stage, read in asked:
        sources = _through(node, stage.shape, read)
        if sources is None or not stage.accepts(sources):
            return None
        added.setdefault(stage, []).extend(sources)
        if not stage.has_room(added[stage], stored=False):
            return None
        inlined.append(sources)
    return inlined


def _stage_to_join(
    node: Node, result: Read, asked: list[tuple[Stage, Read]], stages: list[Stage]
) -> Stage | None:
    """A stage of the same shape and layout that can store the node as one more output.

    If any stages read the node, only the first of them to run qualifies, and only if it reads the
    node in place. The order of the stages then need not change.
    """
    readers = {stage for stage, _ in asked}
    for stage in [stage for stage in stages if stage in readers][-1:] or stages:
        if (
            stage.fold is None
            and (stage.shape, stage.layout) == (node.shape, node.strides)
            and all(read == result for reader, read in asked if reader is stage)
            and stage.has_room(node.sources, stored=True)
        ):
            return stage
    return None
