"""Caches and runs plans, so that a loop that records the same graph repeatedly plans it once.

A graph's key holds everything that the planner looks at. It leaves out what only becomes a kernel
argument: which buffers and scalars are read, and the offset of the first read in each buffer.
"""

from itertools import chain
from typing import Any

from karray import native
from karray.backends.cpu import flights
from karray.backends.cpu.flights import running
from karray.dispatch.fusion import payoff, planner, steps
from karray.dispatch.fusion.steps import Slot, Step
from karray.dispatch.graph import layout
from karray.dispatch.graph import storage as graph
from karray.dispatch.graph.storage import Change, Node, Read, Storage
from karray.kernels.common.problem import Scatter
from karray.lang.values.convert import stored_numbers
from karray.launch.device import CPU
from karray.launch.launcher import Launcher

# A plan takes about a kilobyte for each of its storages, and a long graph has a hundred.
_STORAGES_PER_ENTRY = 40
_NO_STORAGE = -1


def _note_repeat(node: Node | None, step: Step) -> None:
    if node is not None and (report := node.on_repeat) is not None and 2 * step.size >= node.size:
        node.on_repeat = None
        report()


class Plan:
    """The steps that compute pending storages of one device, with their storages and scalars.

    If there is an `output`, which must be in memory, the first root is computed last and written
    directly into it. That root's node must have been prepared by `aim`.

    The caller holds the device's lock.
    """

    __slots__ = (
        "_device",
        "_engine",
        "_origins",
        "_output",
        "_roots",
        "_scalars",
        "_scatter",
        "_steps",
        "_storages",
    )

    def __init__(
        self, roots: list[Storage], output: Read | None = None, scatter: Scatter | None = None
    ) -> None:
        self._roots, self._output, self._scatter = roots, output, scatter
        first: Storage = roots[0]
        self._device = first.device
        self._engine = self._device.engine
        key = self._survey()
        while self._waited_for_flights():
            key = self._survey()
        known: dict[Any, Any] = self._engine.plans.entries
        found = known.get(key)
        self._steps: list[Step] = self._planned(key) if found is None else found

    def _waited_for_flights(self) -> bool:
        if not running:
            return False
        written = None if self._output is None else self._output.storage
        return flights.wait_for(self._storages, written)

    def _planned(self, key: Any) -> list[Step]:
        """Make and cache the steps, starting again if the graph changed during planning.

        A signal handler can change the graph, and so can another thread's launch that finishes.
        """
        while True:
            planned = key
            origins = [self._origins.at(number) for number in range(len(self._storages))]
            given = self._storages, origins, self._scalars
            try:
                made = steps.planned(self._roots, self._output, self._scatter, *given)
            except Exception:
                if (key := self._survey()) == planned:
                    raise
            else:
                if (key := self._survey()) == planned:
                    self._engine.plans.keep(
                        key, made, 1 + len(self._storages) // _STORAGES_PER_ENTRY
                    )
                    if made and self._device is CPU:
                        nodes = sum([len(step.inlined) + 1 for step in made])
                        payoff.book_planning(max([step.size for step in made]), nodes)
                    return made

    def _survey(self) -> Any:
        """List the graph's storages and scalars, which steps refer to by index. Return its key."""
        self._storages: list[Any] = []
        self._origins: native.Key = native.Key()
        self._scalars: list[Any] = []
        key: native.Key = native.Key()
        key.add(len(self._roots))
        storage: Storage
        for storage in self._roots:
            self._list(storage, 0)
        output, has_history = self._output, False
        for storage in self._storages:
            node = storage.node
            if node is None:
                key.add(~storage.nbytes)
                continue
            if not node.form:
                node.classify()
            # The form fixes how many entries follow, so the key is unambiguous.
            key.add(node.form)
            has_history = has_history or node.visits > 0
            for source in node.sources:
                self._note(source, key)
            if output is not None:
                self._note(output, key)
                output = None
        if has_history:
            self._note_history(key)
        return key.frozen()

    def _list(self, storage: Storage, origin: Any) -> None:
        storage.number = len(self._storages)
        self._storages.append(storage)
        self._origins.add(origin)

    def _number_of(self, storage: Storage) -> int:
        """The storage's index in this plan, or a negative number if it is not listed yet."""
        hint, count = storage.number, len(self._storages)
        if hint < 0 or (hint < count and self._storages[hint] is storage):
            return hint
        for number in range(count):
            if self._storages[number] is storage:
                return number
        return -1

    def _note(self, source: Any, key: native.Key) -> None:
        if type(source) is not Read:
            number = 0
            while number < len(self._scalars) and self._scalars[number] is not source:
                number += 1
            if number == len(self._scalars):
                self._scalars.append(source)
            key.add(number)
            return
        read: Read = source
        below = read.storage
        number, origin = _NO_STORAGE, 0
        if below is not None:
            number = self._number_of(below)
            if number < 0:
                number = len(self._storages)
                self._list(below, read.offset if below.node is None else 0)
            origin = self._origins.at(number)
        key.add(number)
        key.add(read.offset - origin)

    def _note_history(self, key: native.Key) -> None:
        """Add to the key what earlier plans spent on unstored values, which the planner uses."""
        storage: Storage
        for storage in self._storages:
            if (node := storage.node) is not None:
                launched, computed = planner.history(storage, node)
                is_live = storage.is_live
                key.add(is_live + 2 * (node.visits > 0) + 4 * launched + 8 * computed)

    def last_reads(self, target: Storage) -> list[Read]:
        """The last step's reads of `target`, and if that is shared, of other shared storages."""
        step: Step = self._steps[-1]
        storage: Storage
        read: Read
        reads = []
        for number, read in step.inputs:
            storage = self._storages[number]
            if storage is target or (storage.outsiders and target.outsiders):
                offset = read.offset + self._origins.at(number)
                reads.append(graph.new_read(storage, read.dtype, read.strides, offset))
        return reads

    def last_tables(self) -> list[Storage]:
        """The storages that the last step reads at arbitrary indices, as a gather does."""
        step: Step = self._steps[-1]
        return [self._storages[number] for number in step.tables]

    def soon_needed(self) -> Any:
        """A storage that this plan would not store, but probably should (see `reuse`), or None."""
        if not self._steps:
            return None
        step: Step = self._steps[-1]
        return None if step.reuse is None else step.reuse.expected(self._storages)

    def run(self, then: Change | None = None) -> None:
        """Run the steps. A storage stays pending until computed, so a failure can be retried.

        The change `then` is committed atomically with the last launch.
        """
        step: Step
        largest = gain = 0.0
        for step in self._steps:
            if not self._run_step(step, then):
                Plan(self._roots, self._output, self._scatter).run(then)
                return
            largest, gain = max(largest, step.size), gain + step.gain - step.toll
            # Drop the storages that no later step reads, so that their memory can be reused.
            for number in step.last_uses:
                self._storages[number] = None
            if step.reuse is not None:
                step.reuse.watch(self._storages)
        if self._device is CPU and (calls := payoff.book(largest, gain)):
            for step in self._steps:
                step.forgo(calls / len(self._steps))

    def _bindings(self, step: Step) -> list[Any]:
        storages, bindings = self._storages, step.template[:]
        storage: Storage
        slot: Slot
        for number in step.fresh:
            storage = storages[number]
            _note_repeat(storage.node, step)
            buffer = step.allocator.allocate(storage.nbytes)
            # An array may already view the buffer, if a signal handler has computed the storage.
            if storage.buffer is None:
                storage.buffer = buffer
        for slot in step.buffers:
            storage = storages[slot.number]
            bindings[slot.place] = storage.buffer
        for slot in step.offsets:
            bindings[slot.place] = slot.offset + self._origins.at(slot.number)
        for slot in step.numbers:
            bindings[slot.place] = self._scalars[slot.number]
        for slot in step.encoded:
            parts = stored_numbers(self._scalars[slot.number])
            bindings[slot.place : slot.place + len(parts)] = parts
        for number in step.inlined:
            storage = storages[number]
            if (node := storage.node) is not None:
                _note_repeat(node, step)
                node.visits += 1
                node.spent += step.size
        return bindings

    def _run_step(self, step: Step, then: Change | None) -> bool:
        """Run a step, and return False if the graph changed so that the later steps are stale."""
        launcher: Launcher = step.launcher or step.launcher_for_now(self._engine)
        bindings = self._bindings(step)
        is_last = step is self._steps[-1]
        then = then if is_last else None
        if launcher.runner is None and then is None and not (step.overwrites and step.fresh):
            launcher.run(bindings, ())
            for number in step.fresh:
                storage: Storage = self._storages[number]
                storage.node = None
            return True
        fresh = [self._storages[number] for number in step.fresh]
        # Mark the results done with the launch, since it may overwrite the inputs they came from.
        done: Any = graph.set_nodes(fresh, None) if fresh else ()
        if not is_last:
            return self._run_before_others(launcher, bindings, done, fresh)
        if then is not None:
            done = chain(done, then)
        if self._output is not None:
            fresh.append(self._output.storage)
        launcher.run_aside(bindings, done, self._storages, fresh)
        return True

    def _run_before_others(
        self, launcher: Launcher, bindings: list[Any], done: Any, fresh: list[Storage]
    ) -> bool:
        pending = [(x, x.node.sources) for x in self._storages if x and x.node and x not in fresh]
        target = None if self._output is None else self._output.storage
        if target is None:
            launcher.run_aside(bindings, done, self._storages, fresh)
        else:
            # The write's hazards are already resolved, so other threads must not add new readers.
            with self._device.lock:
                readers = target.pending_readers()
                launcher.run_aside(bindings, done, self._storages, fresh)
                # What a signal handler has recorded meanwhile must not see the write.
                if late := [x for x in target.pending_readers() if x not in readers]:
                    Plan(late).run()
        unchanged = all(x.node and x.node.sources is sources for x, sources in pending)
        return unchanged and not self._waited_for_flights()


native.recycle_instances(Plan)


def aim(node: Node, output: Read, scatter: Scatter | None = None) -> Node:
    """Adapt a node to the `output` that it is computed into, which becomes part of its form."""
    # Values with these strides may join the stage as outputs. A scatter's strides match none.
    shape = node.shape
    chosen = layout.strides_like(shape, [output.strides]) if scatter is None else (-1,) * len(shape)
    node.strides = layout.broadcast_strides(shape, chosen, shape)
    node.form = graph.form_of((node.classify(), output.dtype, output.strides, scatter))
    return node


def write(node: Node, output: Read, scatter: Scatter | None = None) -> Plan:
    """Plan to compute a node straight into `output`, whose storage is in memory."""
    assert output.storage is not None
    root = Storage(output.storage.device, 0, None, aim(node, output, scatter))
    return Plan([root], output, scatter)
