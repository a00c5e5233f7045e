"""Copies the rows and columns that a store's source broadcasts from its target.

In `a -= a[:, :1] * a[0]`, only a row and a column can be overwritten too early. Once they are
copied, the store is one pass in place, and needs no temporary of the target's size.
"""

import itertools
from typing import Any

from karray import native
from karray.dispatch import recording
from karray.dispatch.fusion import evaluation
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import Node, Read, Storage, View, commit, storage_of
from karray.lang.ops.operation import Operation
from karray.launch.device import CPU
from karray.settings import settings

_LEAST_REPEATS, _MOST_READERS = 4, 8
# The copies take launches of their own, which a target of this many times the small size repays.
_TIMES_ON_CPU, _TIMES_ELSEWHERE = 2, 64


def _distinct(read: Read, shape: Shape) -> Shape:
    return tuple([shape[axis] if read.strides[axis] else 1 for axis in range(len(shape))])


def is_slight(read: Read, domain: Shape, target: View) -> bool:
    """Whether a read has so few distinct elements that a store to `target` must broadcast it."""
    return _LEAST_REPEATS * layout.size_of(_distinct(read, domain)) <= layout.size_of(target.shape)


def may_repay(target: View) -> bool:
    times = _TIMES_ON_CPU if target.storage.device is CPU else _TIMES_ELSEWHERE
    return layout.size_of(target.shape) >= times * settings.small


def _apart(source: Any, domain: Shape, target: View) -> Any:
    """A read of a copy in place of a broadcast from the target's storage, or else the source."""
    if type(source) is not Read:
        return source
    read: Read = source
    if read.storage is not target.storage or not is_slight(read, domain, target):
        return read
    part = target.derive(_distinct(read, domain), read.strides, read.offset, read.dtype)
    copy: View = recording.copy(part)
    evaluation.evaluate_one(copy.storage)
    return copy.read_over(domain)


def detach(target: View) -> None:
    """Make pending elementwise work read copies of what it broadcasts from the target's storage.

    The caller holds the device's lock.
    """
    reader: Storage
    node: Node | None
    for reader in target.storage.pending_readers()[-_MOST_READERS:]:
        node = reader.node
        if node is None or type(node.operation) is not Operation:
            continue
        old = node.sources
        sources = tuple([_apart(source, node.domain, target) for source in old])
        for source in sources:
            if (storage := storage_of(source)) is not None and not reader.reads(storage):
                storage.add_reader(native.weak(reader))
        # A signal handler may have changed the node meanwhile.
        if node.sources is old:
            commit(itertools.starmap(setattr, [(node, "form", 0), (node, "sources", sources)]))
