"""Records an elementwise operation on operands of known layouts, in the fewest steps."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import ref

from karray.dispatch import recording
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import (
    FEWEST_READERS_PRUNED,
    Node,
    Read,
    Storage,
    View,
    form_of,
    lock,
)
from karray.dispatch.recording import retention
from karray.lang.ops.operation import Operation, Signature
from karray.launch.device import Device

_new, _new_tuple = object.__new__, tuple.__new__


class Recipe:
    """What `recording.apply` works out from its operands' layouts, kept for others like them."""

    __slots__ = ("_device", "_form", "_model", "_nbytes", "_operation", "_strides", "_walks")

    def __init__(
        self,
        operation: Operation,
        signature: Signature,
        operands: Sequence[recording.Operand],
        shape: Shape,
        device: Device,
        strides: Strides | None = None,
    ) -> None:
        self._walks = [
            layout.broadcast_strides(x.shape, x.strides, shape) if type(x) is View else None
            for x in operands
        ]
        models = [walk for walk in self._walks if walk is not None]
        self._strides = layout.strides_like(shape, models) if strides is None else strides
        self._device, self._nbytes = device, math.prod(shape) * signature[-1].itemsize
        self._form = form_of((device.engine, signature[-1], shape, self._strides))
        self._operation = operation
        self._model = Node(operation, signature, (), shape, shape, self._strides)
        self._model.weight = retention.own_weight(self._model)

    @property
    def shape(self) -> Shape:
        return self._model.shape

    def record(self, operands: Sequence[Any]) -> View:
        """As `recording.apply`. Calling the constructors and `measure` would double the time."""
        model, node, storage, view = self._model, _new(Node), _new(Storage), _new(View)
        node.operation, node.strides = self._operation, model.strides
        node.signature = signature = model.signature
        node.domain = node.shape = view.shape = shape = model.shape
        node.visits = node.spent = view.offset = pinned = 0
        storage.device, storage.nbytes, storage.buffer = self._device, self._nbytes, None
        storage.readers, storage.outsiders, storage.prune_at = [], [], FEWEST_READERS_PRUNED
        storage.node, storage.owner, storage.twins = node, None, ()
        view.storage, view.dtype, view.strides = storage, signature[-1], self._strides
        view.base, view.writable, view.form = None, True, self._form
        weight, urgent, reader = model.weight, False, ref(storage)
        sources: tuple[Any, ...] = ()
        with lock:
            for walk in self._walks:
                x = operands[len(sources)]
                if walk is None:
                    sources += (x,)
                    continue
                source = x.storage
                below = source.node
                if below is None:
                    pinned += source.nbytes
                    if source.outsiders and source.is_shared():
                        urgent = True
                elif below.signature[-1] is x.dtype:
                    weight += below.weight
                    pinned += below.pinned
                    urgent |= below.urgent
                else:
                    given = operands[: len(self._walks)]
                    return recording.apply(
                        self._operation, signature, given, shape, self._device, self._strides
                    )
                sources += (_new_tuple(Read, (source, x.dtype, walk, x.offset)),)
                # Pruning would drop a reader that does not read yet.
                node.sources = sources
                if len(source.readers) > source.prune_at:
                    source.prune_readers()
                source.readers.append(reader)
            node.sources, node.weight, node.pinned, node.urgent = sources, weight, pinned, urgent
            node.form, storage.owner = model.form, ref(view)
            if not model.form:
                model.form = node.classify()
        return view
