"""The common parts of all reductions: arguments, small calls, masks and `out=`."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from karray.api.base import probes, routing, values
from karray.api.base.arrays import Array, Ours, Scalar, wrap
from karray.api.base.values import NoKernel
from karray.api.host import errstate
from karray.api.host.mirroring import NOT_GIVEN
from karray.api.manipulation import reshaping
from karray.api.math import elementwise
from karray.api.ufunc import dtypes, ufunc_call, ufuncs
from karray.dispatch import recording
from karray.dispatch.recording import folds
from karray.kernels.common.problem import Fold
from karray.kernels.monoids import identity_of
from karray.lang import ir

Axes: TypeAlias = tuple[int, ...]


def if_small(x: Array, function: Callable[..., Any], **options: Any) -> Array | None:
    """NumPy's answer if the array is small, or is empty and so has no values to fetch."""
    if values.is_small(x.device, x.size):
        return wrap(function(values.host_of(x), **options))
    if not x.size:
        return values.from_numpy(function(np.empty(x.shape, x.dtype), **options), x.device)
    return None


def into(out: Any, result: Array) -> Array:
    """The result, or `out` filled with it."""
    if out is None:
        return result
    if type(out) is Scalar:
        raise TypeError("output must be an array, not a scalar")
    if type(out) not in (Array, np.ndarray) or out.dtype != result.dtype:
        raise NoKernel("out= is not an array of the result's dtype")
    if out.shape != result.shape:
        raise ValueError(f"out= has shape {out.shape}, but the result has shape {result.shape}")
    result = values.any_array(result, values.common_device((result, out)))
    if isinstance(out, Ours) and not values.is_small(out.device, out.size):
        ufunc_call.deliver(values.view_of(result), out)
    else:
        out[...] = values.host_of(result)
    filled: Array = out
    return filled


def fold(how: Fold, x: Array, result: ir.DType | None = None) -> Array:
    if how.rounds and how.name != "add":
        # A kernel keeps a product's exponent separately, so its result hides NumPy's overflow.
        errstate.require_quiet()
    elif how.rounds:
        errstate.require_checkable(x.device, x.size)
    view = values.view_of(x)
    # Kernels add small integers in a narrow type first, so they should get them uncast.
    widens = how.name == "add" and how.dtype.kind in "iu" and np.can_cast(x.dtype, how.dtype)
    if x.dtype != how.dtype and not widens:
        dtypes.before_cast(x.dtype, how.dtype)
        view = recording.convert(view, how.dtype, x.shape, x.device)
    folded = folds.record(how, view, how.dtype if result is None else result)
    return values.result_of(errstate.require_finite(folded) if how.rounds else folded)


def nans_replaced(x: Array, value: Any) -> tuple[Array, Array]:
    """A float array with `value` for each NaN, and the mask of its other elements, to be folded.

    They fuse into the fold, so they stay pending even at a size whose calls NumPy is getting.
    """
    if type(x) is Array and not values.is_small(x.device, x.size):
        present = routing.recorded(ufuncs.CACHED[np.equal], (x, x))
        mask = None if present is None else values.result_of(present)
        if mask is not None and (filled := routing.recorded(elementwise.WHERE, (mask, x, value))):
            return values.result_of(filled), mask
    mask = x == x
    return elementwise.where(mask, x, value), mask


def afterwards(name: str, reduced: Array, *others: Any) -> Array:
    """Apply a ufunc to a reduction's results: fused into its kernel, or by NumPy for a scalar."""
    ufunc = ufuncs.UFUNCS[name]
    view = reduced.graph_view if isinstance(reduced, Ours) else None
    if view is None or view.storage.node is None or not values.is_small(reduced.device, view.size):
        result: Array = ufunc(reduced, *others)
        return result
    if type(reduced) is Scalar:
        return wrap(ufunc._numpy(values.host_of(reduced), *map(values.for_numpy, others)))
    recorded = routing.recorded(ufuncs.CACHED[ufunc._numpy], (reduced, *others))
    if recorded is None:
        inputs, operation = [reduced, *others], ufunc._operation
        signature = operation.signature(*map(ufuncs.weak_type, inputs))
        recorded = ufuncs.record(operation, signature, inputs, view.shape, reduced.device)
    return values.result_of(recorded)


def checked_axes(x: Array, function: Callable[..., Any], axis: Any) -> Axes:
    """The axes that NumPy's `function` would work along. A trial call applies its own rules."""
    axis = int(axis) if type(axis) is Scalar and axis.dtype.kind in "iu" else axis
    if not (axis is None or (type(axis) is int and x.shape)):
        function(probes.one_element(x), axis=axis)
    if axis is None or not x.shape:
        return tuple(range(x.ndim))
    return tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


class Slices(NamedTuple):
    """The elements of `x` along `axes`. A `mask`, of the shape of `x`, selects only some."""

    x: Array
    axes: Axes
    mask: Array | None

    def fold(self, name: str, dtype: ir.DType) -> Array:
        x = self.x
        if self.mask is not None:
            x = elementwise.where(self.mask, x.astype(dtype, copy=False), identity_of(name, dtype))
        return fold(Fold(name, dtype, self.axes), x)

    def sizes(self) -> Any:
        """How many elements each result has: a Python integer unless there is a mask."""
        if self.mask is None:
            return math.prod(self.x.shape[axis] for axis in self.axes)
        return fold(Fold("add", ir.INT64, self.axes), self.mask)

    def with_axes(self, reduced: Array) -> Array:
        return reduced.reshape([1 if a in self.axes else n for a, n in enumerate(self.x.shape)])


def reduction(
    function: Callable[..., Any],
    kernel: Callable[[Slices], Array],
    a: Any,
    axis: Any,
    out: Any,
    keepdims: Any,
    where: Any = True,
    *,
    by_kernel: bool = True,
    **options: Any,
) -> Array:
    """Run a reduction by `kernel`, or by NumPy's `function`, which takes `options`.

    NumPy gets small and empty arrays, and all those on the CPU if `by_kernel` is false.
    """
    mask = None if where is NOT_GIVEN else ufunc_call.mask_of(where)
    device = values.common_device((a, out, mask))
    x = values.moved(values.as_array(a, device), device)
    if options.get("dtype") is not None:
        values.supported(options["dtype"])
    keepdims = keepdims is not NOT_GIVEN and keepdims
    if out is not None:
        ufunc_call.checked_out(out)
    if (
        values.is_small(device, x.size)
        or not x.size
        or (not by_kernel and values.calls_numpy(device))
    ):
        options = {k: values.for_numpy(v) for k, v in options.items() if v is not NOT_GIVEN}
        if mask is not None:
            options["where"] = values.for_numpy(mask) if x.size else values.stand_in(mask)
        if out is not None:
            options["out"] = np.empty(out.shape, out.dtype)
        answer = function(values.host_of(x), axis=axis, keepdims=keepdims, **options)
        result = values.from_numpy(answer, device)
    else:
        if mask is not None:
            mask = reshaping.broadcast_to(values.together(x, mask)[1], x.shape)
        if options.get("dtype") is not None:
            function = functools.partial(function, dtype=options["dtype"])
        slices = Slices(x, checked_axes(x, function, axis), mask)
        if not x.shape:
            # Arithmetic on a 0-d array would give `kernel` NumPy's scalars.
            slices = Slices(x.reshape(1), (0,), None if mask is None else mask.reshape(1))
        result = values.as_array(kernel(slices), device)
        if keepdims and x.shape:
            result = slices.with_axes(result)
    return into(out, result)


def as_dtype_of(out: Any, result: Array) -> Array:
    """Cast to the dtype of `out`. NumPy's reductions and scans do so even if it loses values."""
    return result if out is None else result.astype(out.dtype, copy=False)


def cast_into(out: Any, result: Array) -> Array:
    """Like `into`, for an `out` of any dtype."""
    return into(out, as_dtype_of(out, result))
