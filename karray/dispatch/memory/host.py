"""NumPy arrays in and out: copied, or on the CPU sharing memory."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from karray import caches
from karray.backends.cpu.memory import HostBuffer, address_of
from karray.dispatch import recording
from karray.dispatch.fusion.evaluation import evaluate
from karray.dispatch.graph import layout, structures
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Storage, View, allocate, form_of, lock
from karray.dispatch.memory.sharing import Loan
from karray.lang.ir import DType
from karray.launch import events
from karray.launch.device import CPU, Device

HostArray: TypeAlias = npt.NDArray[Any]

# A strided view that spans no more than this is downloaded with its gaps, to spare a kernel.
_GAPPY_DOWNLOAD_BYTES = 65536
_NOTHING = np.dtype("V0")
_ORIGIN = 1 << 62
# Bits of `flags.num`. The last marks the results of `broadcast_arrays`.
_DENSE, _WRITABLE, _WARNS_ON_WRITE = 0x3, 0x400, 1 << 31


class _Window:
    """Shows memory to NumPy, and keeps `owner` alive for as long as any view of it."""

    def __init__(
        self, owner: Any, address: int, dtype: DType, shape: Shape, strides: Strides, writable: bool
    ) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "typestr": (typestr := dtype.str),
            # This is the default, but without it NumPy 2.1.0 crashes on a void type.
            "descr": [("", typestr)],
            "shape": shape,
            "strides": strides,
        }


def _byte_strides(view: View) -> Strides:
    return tuple([stride * view.dtype.itemsize for stride in view.strides])


@caches.memoized(4096)
def _layout(
    dtype: DType, shape: Shape, byte_strides: Strides, flags: int
) -> tuple[Strides, bool, int]:
    """A NumPy array's strides in elements, whether kernels may write it, and its view's form."""
    strides = tuple([stride // dtype.itemsize for stride in byte_strides])
    # Threads would race to write the elements of an array that overlaps itself.
    writable = flags & (_WRITABLE | _WARNS_ON_WRITE) == _WRITABLE
    writable = writable and (bool(flags & _DENSE) or layout.is_one_to_one(shape, strides))
    return strides, writable, form_of((CPU.engine, dtype, shape, strides))


def is_addressable(array: HostArray) -> bool:
    """Whether kernels can walk an array where it lies."""
    strides = [s for n, s in zip(array.shape, array.strides, strict=True) if n > 1]
    whole_steps = not any(stride % array.itemsize for stride in strides)
    if array.dtype.names is not None:
        # NumPy takes a packed structure to be aligned anywhere.
        return whole_steps and not address_of(array) % structures.word_of(array.dtype).itemsize
    return array.dtype.isnative and array.flags.aligned and whole_steps


def adopt(array: HostArray, *, shared: bool = False) -> View:
    """A CPU view of an addressable array's own memory; `shared` if others can still reach it."""
    dtype, shape, flags = array.dtype, array.shape, array.flags.num
    strides, writable, form = _layout(dtype, shape, array.strides, flags)
    low, high = (0, array.size) if flags & _DENSE else layout.reach(shape, strides, 0)
    address, nbytes = address_of(array) + low * dtype.itemsize, (high - low) * dtype.itemsize
    storage = Storage(CPU, nbytes, HostBuffer(array, address, nbytes, writable), None)
    if shared:
        storage.outsiders.append("lender")
    view = View(storage, dtype, shape, strides, -low, None, writable)
    view.form = form
    return view


def view_within(base: View, array: HostArray) -> View:
    """The view that `array`, a NumPy view of the memory of `base`, is."""
    storage, dtype, shape = base.storage, array.dtype, array.shape
    start = address_of(array) - storage.buffer.address
    if 0 in shape:
        start = 0
    elif not 0 <= start < storage.nbytes:
        # `base` has been resized since, and left this memory to its earlier views.
        return adopt(array, shared=True)
    strides, writable, form = _layout(dtype, shape, array.strides, array.flags.num)
    # `base` itself may have been made read-only since, which does not affect earlier views.
    whole, offset = base.base or base, start // dtype.itemsize
    view = View(storage, dtype, shape, strides, offset, whole, writable and whole.writable)
    view.form = form
    return view


def lender(view: View) -> HostArray:
    """The NumPy array whose memory a view was adopted from."""
    array: HostArray = view.storage.buffer.owner
    return array


def _over(data: HostArray, view: View, offset: int) -> HostArray:
    start = offset * view.dtype.itemsize if 0 not in view.shape else 0
    return np.ndarray(view.shape, view.dtype, data, start, _byte_strides(view))


def numpy_view(view: View) -> HostArray:
    """A NumPy array over a CPU view in memory, for karray's own use: it is not an export."""
    array = _over(view.storage.buffer.bytes, view, view.offset)
    if not view.writable:
        array.flags.writeable = False
    return array


def export(view: View) -> HostArray:
    """A NumPy array over a CPU view. Until it dies, no use of that memory is deferred."""
    loan = Loan(view)
    address = view.storage.buffer.address + view.offset * view.dtype.itemsize
    window = _Window(loan, address, view.dtype, view.shape, _byte_strides(view), view.writable)
    return np.asarray(window) if view.dtype.names is None else np.asarray(window).view(view.dtype)


def upload(array: HostArray, device: Device, strides: Strides | None = None) -> View:
    """A dense copy on `device`, in native byte order; by default it keeps the order of axes."""
    # Some of NumPy's fast paths, such as that of `add.at`, know a dtype by its identity.
    dtype = array.dtype if array.dtype.names else np.dtype(array.dtype.type)
    recording.check_float64(device, dtype)
    if strides is None:
        strides = layout.strides_like(array.shape, [array.strides])
    with lock:
        view = allocate(device, dtype, array.shape, strides)
    if device is CPU:
        np.copyto(numpy_view(view), array)
    elif array.size:
        slowest_first = sorted(range(array.ndim), key=lambda axis: -strides[axis])
        dense = np.ascontiguousarray(array.transpose(slowest_first), dtype)
        with lock:
            device.engine.backend.upload(view.storage.buffer, dense.reshape(-1).view(np.uint8))
        events.report(events.Transfer("host", str(device), array.nbytes))
    return view


def computed(view: View) -> View:
    """The view's values in memory: itself, or a copy if it is a small part of a pending storage."""
    storage = view.storage
    if storage.node is not None and 2 * view.size * view.dtype.itemsize <= storage.nbytes:
        part = recording.copy(view)
        evaluate(part.storage)
        return view if storage.node is None else part
    evaluate(storage)
    return view


def _fetched(view: View) -> HostArray:
    """The values of a view on another device, in its own layout or in a dense one."""
    if not view.size:
        return np.empty(view.shape, view.dtype)
    with lock:
        view = computed(view)
        itemsize, device = view.dtype.itemsize, view.storage.device
        low, high = layout.reach(view.shape, view.strides, view.offset)
        if high - low > max(view.size, _GAPPY_DOWNLOAD_BYTES // itemsize):
            return _fetched(recording.copy(view))
        data: Any = device.engine.retrying(np.empty, (high - low) * itemsize, np.uint8)
        device.engine.backend.download(view.storage.buffer, low * itemsize, data)
        device.engine.faults.raise_any()
    events.report(events.Transfer(str(device), "host", data.nbytes))
    return _over(data, view, view.offset - low)


def download(view: View) -> HostArray:
    """A new, dense NumPy array with the values of a view on a device other than the CPU."""
    array = _fetched(view)
    return array if array.flags.forc else array.copy("K")


def download_in_layout(view: View) -> HostArray:
    """As `download`, with the view's strides. Wide gaps are not fetched, and take no memory."""
    array = _fetched(view)
    if array.strides == _byte_strides(view):
        return array
    low, high = layout.reach(view.shape, view.strides, 0) if view.size else (0, 0)
    spread = _over(np.zeros((high - low) * view.dtype.itemsize, np.uint8), view, -low)
    spread[...] = array
    return spread


def read_only(view: View) -> View:
    """Marks a new storage's first view, so that no view of it can be made writable."""
    view.writable = False
    return view


def read(view: View) -> HostArray:
    """A view's present values, on any device, for karray's own use at once."""
    return numpy_view(computed(view)) if view.storage.device is CPU else download(view)


def outline(view: View) -> HostArray:
    """An array that lies in an imaginary storage as the view does in its own. Never touch it."""
    address = _ORIGIN + view.offset * view.dtype.itemsize
    window = _Window(None, address, view.dtype, view.shape, _byte_strides(view), view.writable)
    return np.asarray(window)


@caches.memoized(256)
def _phantom(shape: Shape, strides: Strides) -> HostArray:
    return np.asarray(_Window(None, _ORIGIN, _NOTHING, shape, strides, True))


def rearranged(view: View, rearrange: Callable[[HostArray], HostArray]) -> View:
    """Apply one of NumPy's view-making functions, with its rules and errors, to any view.

    NumPy gets an array of the same geometry whose elements have no size, so nothing is read.
    """
    result = rearrange(_phantom(view.shape, view.strides))
    offset = view.offset + address_of(result) - _ORIGIN if 0 not in result.shape else 0
    return view.derive(result.shape, result.strides, offset, writable=result.flags.writeable)
