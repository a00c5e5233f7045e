"""Checks a ufunc call's arguments, and works out its device, its shape and where results go."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from karray.api.base import values
from karray.api.base.arrays import NUMBERS, Array, Ours, Scalar
from karray.api.base.values import NoKernel
from karray.api.ufunc import dtypes
from karray.dispatch import recording
from karray.dispatch.graph import layout
from karray.dispatch.graph.layout import Shape
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, writes
from karray.dispatch.ops import fallback
from karray.lang import ir
from karray.lang.ops.table import OPERATIONS
from karray.launch.device import CPU

_TYPING = frozenset({"dtype", "casting", "signature"})


def broadcast_shape(operands: Sequence[Any]) -> Shape:
    shapes = [x.shape for x in operands if type(x) not in NUMBERS]
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return layout.broadcast_shapes(*distinct)
    except ValueError:
        shown = " ".join(map(spell_shape, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {shown}") from None


def spell_shape(shape: Shape) -> str:
    return str(shape).replace(" ", "")


def deliver(result: View, out: Any, where: recording.Operand | None = None) -> Any:
    """Store a result that no array views into `out`, of the same shape, under the mask `where`."""
    if isinstance(out, Ours):
        with out.device.lock:
            flags = None if where is None else recording.source_of(where, out.shape)
            writes.store(values.writable_view(out), result, where=flags, disposable=True)
    elif where is None:
        np.copyto(out, host.read(result), casting="unsafe")
    else:
        cast = recording.convert(result, out.dtype, out.shape, result.storage.device)
        # Copy the mask, since NumPy does not check whether it overlaps what is written.
        mask = np.array(host.read(where) if isinstance(where, View) else where)
        np.copyto(out, host.read(cast), where=mask)
    return out


def mask_of(where: Any) -> Any:
    """A `where=` argument as a boolean array, ours or NumPy's, or None if it is simply True."""
    if where is True:
        return None
    if type(where) is not Array and not isinstance(where, np.ndarray):
        return where.astype(bool) if type(where) is Scalar else np.asarray(where, bool)
    if where.dtype != ir.BOOL:
        raise TypeError(f"cannot cast where= from {where.dtype} to bool safely")
    return values.numeric(where)


def checked_out(out: Any) -> Any:
    """Check one `out=` argument, which is an array or None."""
    if isinstance(out, Scalar | np.generic | list | tuple) or type(out) in NUMBERS:
        raise TypeError("return arrays must be of ArrayType")
    plain = type(out) in (Array, np.ndarray) and values.is_supported(out.dtype)
    if out is not None and not plain:
        raise NoKernel(f"out= is a {type(out).__name__} that kernels cannot fill")
    return out


def _outs(out: Any, count: int) -> tuple[Any, ...]:
    if out is None or out is ...:
        return (None,) * count
    if type(out) is not tuple and count > 1:
        raise TypeError("'out' must be a tuple of arrays")
    if type(out) is tuple and len(out) != count:
        raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    return tuple(map(checked_out, out if type(out) is tuple else (out,)))


class Call:
    """A ufunc call whose operands have been checked.

    `typing` has the options that choose dtypes.
    """

    def __init__(self, name: str, args: Sequence[Any], count: int, options: dict[str, Any]) -> None:
        self.inputs = values.numerics(args)
        if len(args) == 1 and type(args[0]) is int:
            self.inputs = [values.numeric(np.asarray(args[0]))]
        self.typing = typing = dict(options)
        out = typing.pop("out", None)
        self.outs, self.wants_arrays = _outs(out, count), out is ...
        self.mask, self.order = mask_of(typing.pop("where", True)), typing.pop("order", "K")
        if type(typing.pop("subok", True)) is not bool:
            raise TypeError("'subok' must be a boolean")
        for unknown in typing.keys() - _TYPING:
            raise TypeError(f"{name}() got an unexpected keyword argument {unknown!r}")
        if (dtype := typing.get("dtype")) is not None:
            is_class = isinstance(dtype, type) and issubclass(dtype, np.dtype)
            values.supported(typing["dtype"].type if is_class else dtype)
        everything = [*self.inputs, *(x for x in (*self.outs, self.mask) if x is not None)]
        self.device, self.shape = values.common_device(everything), broadcast_shape(everything)
        for out in self.outs:
            if out is not None and out.shape != self.shape:
                raise ValueError(
                    f"non-broadcastable output operand with shape {spell_shape(out.shape)} "
                    f"doesn't match the broadcast shape {spell_shape(self.shape)}"
                )
        self._targets = [self._target(out) for out in self.outs]

    def _target(self, out: Any) -> Any:
        """The array that gets the results for `out`: ours, if kernels can write NumPy's memory."""
        if type(out) is not np.ndarray or self.device is not CPU or not host.is_addressable(out):
            return out
        shared = values.sharing(out)
        if not values.view_of(shared).writable:
            return out
        # An update needs no temporary if it reads and writes through one array.
        self.inputs = [shared if x is out else x for x in self.inputs]
        return shared

    def select(self, chosen: recording.Operand, other: Any, dtype: ir.DType) -> View:
        """`chosen` where the mask is true, and elsewhere `other`, a result of `values.numeric`."""
        operand = functools.partial(values.operand_of, shape=self.shape, device=self.device)
        operands = [operand(self.mask, ir.BOOL), chosen, operand(other, dtype)]
        signature = ir.BOOL, dtype, dtype, dtype
        return recording.apply(OPERATIONS["where"], signature, operands, self.shape, self.device)

    def finish(self, results: list[View]) -> Any:
        """What the call returns, given its results before any mask is applied."""
        where = None
        if self.mask is not None:
            results = [
                self.select(view, 0, view.dtype) if out is None else view
                for view, out in zip(results, self.outs, strict=True)
            ]
            where = values.operand_of(self.mask, ir.BOOL, self.shape, self.device)
        if len(results) > 1:
            for view in results:
                recording.release(view)
            if isinstance(where, View):
                # Copy the mask, since it may also be the first output.
                where = recording.release(recording.copy(where))
        finished = list(self.outs)
        for place, (view, target) in enumerate(zip(results, self._targets, strict=True)):
            if target is None:
                finished[place] = self._fresh(view)
            else:
                deliver(view, target, where)
        return finished[0] if len(finished) == 1 else tuple(finished)

    def _fresh(self, view: View) -> Array:
        order = "K" if self.order is None else dtypes.order_letter(self.order, "CFAK")
        if order == "A":
            arrays = [x for x in self.inputs if type(x) not in NUMBERS]
            order = "F" if all(dtypes.has_order(x, "F") for x in arrays) else "C"
        if order != "K":
            view = recording.copy(view, dtypes.ordered_strides(view.shape, order))
        return (
            values.from_view(recording.release(view))
            if self.wants_arrays
            else values.result_of(view)
        )


def warn_of_unset_results(options: dict[str, Any]) -> None:
    if options.get("where", True) is not True and "out" not in options:
        message = "'where' used without 'out' leaves results unset; give out=None if that is meant"
        fallback.warn(UserWarning(message))
