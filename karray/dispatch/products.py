"""Sums of products: by the device's library, by the tiled kernel, or as a fused reduction."""

import math

from karray.dispatch import graph, layout, vendor
from karray.dispatch.evaluation import evaluate
from karray.dispatch.layout import Shape
from karray.dispatch.storage import View, allocate, lock
from karray.kernels import matmul
from karray.kernels.problem import LARGE_OFFSET, Access, Fold
from karray.lang import ir
from karray.lang.convert import stored_dtypes
from karray.lang.table import OPERATIONS
from karray.launch.arguments import BufferSlot
from karray.launch.device import CPU


def _as(view: View, dtype: ir.DType) -> View:
    if view.dtype == dtype:
        return view
    return graph.convert(view, dtype, view.shape, view.storage.device)


def _summed(terms: View, axis: int, dtype: ir.DType) -> View:
    how = Fold("maximum" if dtype.kind == "b" else "add", terms.dtype, (axis,))
    return _as(graph.fold(how, terms, terms.dtype), dtype)


def inner(a: View, b: View, shape: Shape, dtype: ir.DType) -> View:
    """The pending sums along the last axis of `a * b`, which has the non-empty `shape`."""
    signature = (matmul.accumulator(dtype),) * 3
    device, strides = a.storage.device, layout.dense_strides(shape)
    # No array shows the products, so they are never stored, even where nothing else is deferred.
    products = graph.apply(OPERATIONS["multiply"], signature, [a, b], shape, device, strides)
    return _summed(products, len(shape) - 1, dtype)


def matrix_product(a: View, b: View, batch: Shape, dtype: ir.DType) -> View:
    """Of non-empty stacks of matrices, which broadcast to `batch`."""
    device = a.storage.device
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    # With a vector, memory is the limit, and a reduction takes in what computes the operands.
    if (device is CPU or min(rows, columns) > 1) and vendor.offers("matmul", device, dtype):
        graph.check_float64(device, dtype)
        return vendor.call("matmul", [_as(a, dtype), _as(b, dtype)])[0]
    if matmul.suits_tiles(rows, depth, columns):
        return tiled(_as(a, dtype), _as(b, dtype), batch)
    left = a.derive((*a.shape[:-1], 1, depth), (*a.strides[:-1], 0, a.strides[-1]), a.offset)
    turned = (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])
    right = b.derive((*b.shape[:-2], 1, columns, depth), turned, b.offset)
    return inner(left, right, (*batch, rows, columns, depth), dtype)


def tiled(a: View, b: View, batch: Shape) -> View:
    """The product by karray's own kernel, of operands of one dtype."""
    device, dtype = a.storage.device, a.dtype
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    shape = (*batch, rows, columns)
    parts = matmul.part_count(shape, depth, dtype, device.tuning)
    if parts > 1:
        shape, dtype = (parts, *shape), matmul.accumulator(dtype)
    left, right = (
        Access(slot, x.dtype, slot + 1, x.read_over((*batch, *x.shape[-2:])).strides)
        for slot, x in ((0, a), (2, b))
    )
    elements = max(math.prod(shape), depth, *(x.storage.nbytes // x.dtype.itemsize for x in (a, b)))
    large = elements * len(stored_dtypes(dtype)) >= LARGE_OFFSET
    target = BufferSlot(4, dtype, writable=True)
    product = matmul.Product(batch, rows, depth, columns, parts, left, right, target, large)
    with lock:
        launch = device._engine.prepare(matmul.schedule_matmul, product)
        evaluate(a.storage, b.storage)
        result = allocate(device, dtype, shape, layout.dense_strides(shape))
        launch([a.storage.buffer, a.offset, b.storage.buffer, b.offset, result.storage.buffer])
    return _summed(result, 0, a.dtype) if parts > 1 else result
