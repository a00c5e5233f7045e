"""Records operations as pending storages. Arguments have been checked by now."""

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout, structures
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Node, Read, Source, Storage, View, allocate, lock
from karray.dispatch.recording import retention
from karray.kernels.common.problem import Fold
from karray.lang import ir
from karray.lang.ops.operation import Operation, Signature
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import Device
from karray.settings import settings

Operand: TypeAlias = View | np.generic

MOST_PENDING_BYTES = 2**47
"""A value larger than memory can still be reduced, but one larger than this would take for ever."""
ASTYPE = OPERATIONS["astype"]
_ZIP = Operation("zip", 0, lambda *signature: signature, biufec=cast(Any, lambda *fields: fields))


def check_float64(device: Device, *dtypes: ir.DType) -> None:
    if not device.engine.backend.has_float64:
        for dtype in dtypes:
            if dtype.char in "dD":
                raise TypeError(f"{device} cannot compute in {dtype}; use float32 or complex64")


def source_of(operand: Operand | Read, domain: Shape) -> Source:
    return readable(operand).read_over(domain) if isinstance(operand, View) else operand


def readable(view: View) -> View:
    """The same values, in a view that has its storage's dtype if that is to be inlined."""
    node = view.storage.node
    # A fold's bytes are in memory before any other dtype reads them.
    if node and node.signature[-1] != view.dtype and not isinstance(node.operation, Fold):
        return _reinterpreted(view, node.signature[-1])
    return view


def _reinterpreted(view: View, stored: ir.DType) -> View:
    """Only the parts of a complex number can be read without its bytes in memory."""
    strides = layout.broadcast_strides(view.shape, view.strides, view.shape)
    part = OPERATIONS["imag" if view.offset % 2 else "real"]
    signature = part.signature(stored)
    if stored.kind != "c" or signature[-1] != view.dtype or any(s % 2 for s in strides):
        evaluate(view.storage)
        return view
    whole = view.derive(view.shape, tuple(s // 2 for s in strides), view.offset // 2, stored)
    return apply(part, signature, [whole], view.shape, view.storage.device)


def measure(node: Node) -> Node:
    """Fill in the node's bounds from its own weight and those of its sources."""
    weight, pinned, urgent = retention.own_weight(node), 0, False
    for source in node.sources:
        if type(source) is Read and (storage := source[0]) is not None:
            below = storage.node
            if below is None:
                pinned += storage.nbytes
                urgent = urgent or (bool(storage.outsiders) and storage.is_shared())
            else:
                weight += below.weight
                pinned += below.pinned
                urgent = urgent or below.urgent
    node.weight, node.pinned, node.urgent = weight, pinned, urgent
    return node


def check_size(shape: Shape, dtype: ir.DType, device: Device, stored: bool = False) -> None:
    """Refuse now a value that could never be computed, or if it is to be `stored`, never fit."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes > sys.maxsize:
        raise ValueError(f"an array of shape {shape} and dtype {dtype} is too big")
    if nbytes > (device.engine.backend.memory_bytes if stored else MOST_PENDING_BYTES):
        raise MemoryError(
            f"unable to allocate {nbytes:,} bytes on {device} for an array with shape {shape} "
            f"and data type {dtype}"
        )


def pending(node: Node, device: Device, strides: Strides) -> View:
    dtype = node.signature[-1]
    check_float64(device, *node.signature)
    nbytes = math.prod(node.shape) * dtype.itemsize
    check_size(node.shape, dtype, device)
    if not nbytes:
        return allocate(device, dtype, node.shape, strides)
    storage = Storage(device, nbytes, None, None)
    storage.define(measure(node))
    return View(storage, dtype, node.shape, strides)


def apply(
    operation: Operation,
    signature: Signature,
    operands: Sequence[Operand],
    shape: Shape,
    device: Device,
    strides: Strides | None = None,
) -> View:
    """An elementwise operation on operands that broadcast to `shape`."""
    with lock:
        sources = tuple([source_of(operand, shape) for operand in operands])
        if strides is None:
            models = [source.strides for source in sources if type(source) is Read]
            strides = layout.strides_like(shape, models)
        return pending(Node(operation, signature, sources, shape, shape, strides), device, strides)


def convert(
    operand: Operand, dtype: ir.DType, shape: Shape, device: Device, strides: Strides | None = None
) -> View:
    """A copy of `operand`, broadcast to `shape` and cast to `dtype`, which structures keep."""
    if dtype.names is None:
        return apply(ASTYPE, (dtype, dtype), [operand], shape, device, strides)
    assert isinstance(operand, View)
    if strides is None:
        strides = layout.strides_like(shape, [operand.read_over(shape).strides])
    words = structures.words(operand)
    count = words.shape[-1]
    spread = (*(stride * count for stride in strides), 1)
    return convert(words, words.dtype, (*shape, count), device, spread).derive(
        shape, strides, 0, dtype
    )


def zipped(fields: Sequence[Operand], dtype: ir.DType, shape: Shape, device: Device) -> View:
    """The structures whose fields are these operands."""
    return apply(_ZIP, (*(field.dtype for field in fields), dtype), fields, shape, device)


def copy(view: View, strides: Strides | None = None) -> View:
    return convert(view, view.dtype, view.shape, view.storage.device, strides)


def copy_node(operand: Operand | Read, dtype: ir.DType, shape: Shape, strides: Strides) -> Node:
    """The node of `convert`, for a storage that exists already."""
    return measure(
        Node(ASTYPE, (dtype, dtype), (source_of(operand, shape),), shape, shape, strides)
    )


def positions(shape: Shape, weights: Strides, device: Device, start: int = 0) -> View:
    """The int64 array of `start` plus each position's dot product with `weights`."""
    source = Read(None, ir.INT64, layout.broadcast_strides(shape, weights, shape), start)
    strides = layout.dense_strides(shape)
    node = Node(ASTYPE, (ir.INT64, ir.INT64), (source,), shape, shape, strides)
    with lock:
        return pending(node, device, strides)


def release(view: View) -> View:
    """Make a result safe to hand to the user: compute it now unless it may stay pending."""
    storage = view.storage
    node = storage.node
    if node is not None and (node.urgent or not settings.lazy):
        evaluate(storage)
    elif node and (node.weight > retention.MOST_WEIGHT or node.pinned > 2 * storage.nbytes):
        retention.enforce(storage, node)
    return view
