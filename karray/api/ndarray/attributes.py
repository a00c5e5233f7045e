"""The attributes and methods of `ndarray` that concern its memory, such as `flags` and `base`."""

import inspect
import math
import weakref
from typing import Any

import numpy as np

from karray.api.base import nested, values
from karray.api.base.arrays import Array, Ours, Scalar, can_export
from karray.api.creation import filled
from karray.api.host import lending
from karray.api.manipulation import reshaping
from karray.api.math import elementwise
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host, retyping, sharing
from karray.lang.values.records import is_structure
from karray.launch.device import CPU, resolve


def construct(
    shape: Any,
    dtype: Any = None,
    buffer: Any = None,
    offset: int = 0,
    strides: Any = None,
    order: Any = None,
) -> Any:
    """`ndarray(...)`."""
    if buffer is None and strides is None and values.is_supported(np.dtype(dtype)):
        return filled.empty(shape, dtype, order or "C")
    given = shape, dtype, buffer, offset, strides, order
    arrays = nested.arrays_in(given)
    device = buffer.device if isinstance(buffer, Ours) else resolve(None)
    return lending.HostCall(arrays, [], device).run(np.ndarray, given, {})


def _show(x: Array, view: View) -> None:
    """Point an array at another view."""
    x.host_array, x.graph_view = None, view
    values.resident(x)


def base(x: Array) -> Any:
    """The array or object that owns this array's memory, or None if the array itself does."""
    if x.view_base is not None or type(x) is Scalar:
        return x.view_base
    if x.graph_view is None or x.device is not CPU or not x.graph_view.storage.is_shared():
        return None
    return host.lender(x.graph_view) if "lender" in x.graph_view.storage.outsiders else None


def _as_writable(view: View) -> View | None:
    """A writable view of a read-only NumPy array, such as pandas gives, if NumPy allows one."""
    if view.storage.device is not CPU or view.storage.node is not None:
        return None
    lender = host.lender(view)
    if type(lender) is not np.ndarray or (lender.shape, lender.dtype) != (view.shape, view.dtype):
        return None
    (array := lender.view()).flags.writeable = True
    sharing.expose(view)
    return host.adopt(array, shared=True)


def setflags(x: Array, write: Any = None, align: Any = None, uic: Any = None) -> None:
    """Make the array read-only or writable. Its other flags cannot change."""
    if uic:
        raise ValueError("cannot set WRITEBACKIFCOPY flag to True")
    if write is None or type(x) is Scalar:
        return
    view = values.view_of(x)
    whole = view.base or view
    allowed = whole.writable and (x.view_base is None or values.view_of(x.view_base).writable)
    if write and not allowed and x.view_base is None and (lent := _as_writable(view)):
        view = whole = lent
        allowed = lent.writable
    if write and not (allowed and layout.is_one_to_one(view.shape, view.strides)):
        raise ValueError("cannot set WRITEABLE flag to True of this array")
    _show(x, whole.derive(view.shape, view.strides, view.offset, view.dtype, bool(write)))


def _refuse_scalar(x: Array, attribute: str) -> None:
    if type(x) is Scalar:
        raise AttributeError(f"the {attribute} of a scalar is not writable")


def set_shape(x: Array, shape: Any) -> None:
    _refuse_scalar(x, "shape")
    # From version 2.5 on, NumPy warns about setting a shape or a dtype. This gives that warning.
    np.empty(0).shape = (0,)
    values.stand_in(x).reshape(shape)
    try:
        reshaped = reshaping.reshape(x, shape, copy=False)
    except ValueError:
        raise AttributeError(
            "Incompatible shape for in-place modification. Use `.reshape()` to make a copy."
        ) from None
    values.view_of(x)
    _show(x, values.view_of(reshaped))


def set_dtype(x: Array, dtype: Any) -> None:
    _refuse_scalar(x, "dtype")
    np.empty(0).dtype = np.dtype(np.float64)  # type: ignore[misc]
    retyped = _retyped(values.view_of(x), np.dtype(dtype))
    if retyped is None:
        raise TypeError(f"an array of {x.dtype} cannot become one of {dtype}; use its view method")
    _show(x, retyped)


def real(x: Array) -> Any:
    return x if x.dtype.kind in "biuf" else elementwise.real(x)


def set_real(x: Array, value: Any) -> None:
    elementwise.real(x)[...] = value


def set_imag(x: Array, value: Any) -> None:
    if x.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    elementwise.imag(x)[...] = value


def _retyped(view: View, dtype: Any) -> View | None:
    """The same bytes as another numeric dtype, or None if kernels could not address them."""
    if dtype == view.dtype:
        return view.derive(view.shape, view.strides, view.offset)
    if view.dtype.names or not values.is_supported(dtype):
        return None
    shown, size = host.outline(view).view(dtype), dtype.itemsize
    start = view.offset * view.dtype.itemsize
    if start % size or not host.is_addressable(shown):
        return None
    # The graph can read a pending storage only as its own dtype, so compute it first.
    evaluate(view.storage)
    return view.derive(shown.shape, tuple(s // size for s in shown.strides), start // size, dtype)


def view(x: Array, dtype: Any = ..., type: Any = None) -> Any:
    """The same memory as another dtype or class."""
    if inspect.isclass(dtype) and issubclass(dtype, Array):
        dtype, type = ..., dtype
    dtype, array = np.dtype(x.dtype if dtype is ... else dtype), values.mutable(x)
    if type not in (None, Array):
        return values.to_numpy(array, None, None).view(dtype, type)
    if (retyped := _retyped(values.view_of(array), dtype)) is not None:
        result = values.showing(array, retyped)
    elif x.device is not CPU and (values.is_supported(dtype.base) or is_structure(dtype.base)):
        result = values.showing(array, retyping.viewed_as(values.view_of(array), dtype))
    else:
        result = lending.HostCall([array], [], x.device).run(np.ndarray.view, (array, dtype), {})
    return result if array is x else values.as_array(result[()], x.device)


def _is_lent(x: Array) -> bool:
    return x.graph_view is not None and any(
        held != "pointer" for held in x.graph_view.storage.outsiders
    )


def resize(x: Array, new_shape: tuple[Any, ...], refcheck: bool, is_referenced: bool) -> None:
    """The general form of `resizing.resize`, which moves the array to other memory."""
    if new_shape in ((), (None,)):
        return
    if type(x) is not Scalar and not x.flags.writeable:
        # From version 2.6 on, NumPy refuses a read-only array. This gives that error.
        (probe := np.empty(0)).flags.writeable = False
        probe.resize(0, refcheck=False)
    shape = filled.checked_shape(new_shape[0] if len(new_shape) == 1 else new_shape)
    if type(x) is Scalar:
        # NumPy resizes a temporary copy.
        return
    if not x.flags.forc:
        raise ValueError("resize only works on single-segment arrays")
    order: Any = "F" if x.flags.fnc else "C"
    size = math.prod(shape)
    if size == x.size:
        values.view_of(x)
        _show(x, values.view_of(x.reshape(shape, order=order)))
        return
    if base(x) is not None:
        raise ValueError("cannot resize this array: it does not own its data")
    if weakref.getweakrefcount(x) or (refcheck and (is_referenced or _is_lent(x))):
        raise ValueError(
            "cannot resize an array that references or is referenced by another array in this "
            "way. Use the np.resize function or refcheck=False"
        )
    writable, kept = x.flags.writeable, min(size, x.size)
    by_numpy = values.calls_numpy(x.device) and writable
    if by_numpy:
        # Use memory that NumPy owns, so that a loop's next `resize` can take the fast path.
        memory = np.zeros(shape, x.dtype, order)
        memory.ravel(order)[:kept] = values.whole_host(x).ravel(order)[:kept]
    else:
        line = filled.zeros(size, x.dtype, device=x.device)
        line[:kept] = x.ravel(order)[:kept]
    if x.device is CPU:
        # Earlier views find their pending readers through `x`. It is moving, so mark the memory
        # shared.
        sharing.expose(values.view_of(x))
    if by_numpy:
        x.host_array, x.graph_view = memory, None
    else:
        _show(x, values.view_of(line.reshape(shape, order=order)))
        setflags(x, write=writable)


def ctypes(x: Array) -> Any:
    """The memory for `ctypes`. Work on the array is never deferred again."""
    if not can_export(array := values.mutable(x)):
        raise BufferError(f"an array on {x.device} has no address on the host; move it to cpu")
    return host.export_for_good(values.view_of(array)).ctypes


def data(x: Array) -> memoryview:
    """A `memoryview` of the elements, or of a read-only copy if they cannot be exported."""
    return values.to_numpy(x, None, None).data
