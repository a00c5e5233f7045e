"""Converts between NumPy arrays and views, by copying or, on the CPU, by sharing memory."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from karray import caches, native
from karray.backends.cpu import memory
from karray.backends.cpu.memory import HostBuffer
from karray.dispatch import recording
from karray.dispatch.fusion import evaluation
from karray.dispatch.graph import layout, structures
from karray.dispatch.graph import storage as graph
from karray.dispatch.graph.layout import Shape, Strides
from karray.dispatch.graph.storage import Storage, View, allocate
from karray.dispatch.graph.twins import Twin
from karray.dispatch.memory import elements, shadowing, sharing
from karray.dispatch.memory.sharing import Loan
from karray.lang.ir import DType
from karray.launch import shadows, transfers
from karray.launch.device import CPU, Device

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

# A strided view that spans at most this many bytes is downloaded with its gaps, to save a kernel.
_GAPPY_DOWNLOAD_BYTES = 65536
_NOTHING = np.dtype("V0")
_ORIGIN = 1 << 62
# Bits of `flags.num`. The last marks the results of `broadcast_arrays`.
_DENSE, _ALIGNED, _WRITABLE, _WARNS_ON_WRITE = 0x3, 0x100, 0x400, 1 << 31


class _Window:
    """Exposes memory to NumPy, and keeps `owner` alive for as long as any view of that memory."""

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


class _Layout:
    """A NumPy array's layout, with strides and offsets counted in elements."""

    __slots__ = ("dtype", "form", "itemsize", "low", "nbytes", "shape", "strides", "writable")

    def __init__(self, array: HostArray) -> None:
        self.dtype, self.shape, self.itemsize = array.dtype, array.shape, array.itemsize
        self.strides = tuple([stride // array.itemsize for stride in array.strides])
        flags = array.flags.num
        # Threads would race to write the elements of an array that overlaps itself.
        is_apart = bool(flags & _DENSE) or layout.is_one_to_one(self.shape, self.strides)
        self.writable = flags & (_WRITABLE | _WARNS_ON_WRITE) == _WRITABLE and is_apart
        low, high = (0, array.size) if flags & _DENSE else layout.reach(self.shape, self.strides, 0)
        self.low, self.nbytes = low, (high - low) * array.itemsize
        self.form = graph.form_of_view(CPU, self.dtype, self.shape, self.strides)


_layouts: caches.Table[Any, _Layout] = caches.Table(4096)
_known_layouts = _layouts.entries


def _layout_of(array: HostArray) -> _Layout:
    key = native.layout_key(array)
    found: _Layout | None = _known_layouts.get(key)
    return _layouts.keep(key, _Layout(array)) if found is None else found


def is_addressable(array: HostArray) -> bool:
    """Whether kernels can access an array in place, without a copy."""
    flags = array.flags.num
    if flags & _DENSE and flags & _ALIGNED and array.dtype.names is None:
        return bool(array.dtype.isnative)
    strides = [s for n, s in zip(array.shape, array.strides, strict=True) if n > 1]
    whole_steps = not any(stride % array.itemsize for stride in strides)
    if array.dtype.names is not None:
        # NumPy calls a packed structure aligned at any address, so its flag is of no use here.
        return (
            whole_steps and not native.address_of(array) % structures.word_of(array.dtype).itemsize
        )
    return array.dtype.isnative and array.flags.aligned and whole_steps


def adopt(array: HostArray, shared: Any = False) -> View:
    """A CPU view of an addressable array's own memory.

    Set `shared` if others can still reach it.
    """
    lying = _layout_of(array)
    address = native.address_of(array) + lying.low * lying.itemsize
    buffer = memory.new_buffer(array, address, lying.nbytes, lying.writable)
    storage = graph.new_storage(CPU, lying.nbytes, buffer, None)
    if shared:
        storage.outsider_list().append("lender")
    view = graph.new_view(storage, lying.dtype, lying.shape, lying.strides, lying.form)
    return view.place(-lying.low, None, lying.writable)


def view_within(base: View, array: HostArray) -> View:
    """The `View` equivalent to `array`, which is a NumPy view of the memory of `base`."""
    storage, lying = base.storage, _layout_of(array)
    buffer: HostBuffer = storage.buffer
    start = native.address_of(array) - buffer.address if lying.nbytes else 0
    if lying.nbytes and not 0 <= start < storage.nbytes:
        # `base` has been resized since, and left this memory to its earlier views.
        return adopt(array, True)
    # `base` itself may have been made read-only since, which does not affect earlier views.
    whole = base if base.base is None else base.base
    view = graph.new_view(storage, lying.dtype, lying.shape, lying.strides, lying.form)
    return view.place(start // lying.itemsize, whole, lying.writable and whole.writable)


def lender(view: View) -> HostArray:
    """The NumPy array whose memory a view was adopted from."""
    array: HostArray = view.storage.buffer.owner
    return array


def _over(data: HostArray, view: View, offset: int) -> HostArray:
    start = offset * view.dtype.itemsize if 0 not in view.shape else 0
    return np.ndarray(view.shape, view.dtype, data, start, _byte_strides(view))


def _address(view: View) -> int:
    buffer: HostBuffer = view.storage.buffer
    return buffer.address + (view.offset * view.dtype.itemsize if view.offset else 0)


def numpy_view(view: View) -> HostArray:
    """A NumPy array over a CPU view in memory, for karray's own use: it is not an export."""
    buffer: HostBuffer = view.storage.buffer
    address, writable = _address(view), view.writable and buffer.writable
    array: HostArray = native.array_at(
        buffer, address, view.dtype, view.shape, view.strides, writable
    )
    return array


def number(view: View) -> Any:
    """NumPy's scalar for a CPU view in memory that has no axes."""
    if native.has_fields(view.dtype):
        return numpy_view(view)[()]
    return native.number_at(_address(view), view.dtype)


def export(view: View) -> HostArray:
    """A NumPy array over a view or its shadow. No use of the view is deferred while it lives."""
    loan = sharing.new_loan(view)
    array: HostArray = (
        native.array_at(loan, _address(view), view.dtype, view.shape, view.strides, view.writable)
        if view.storage.device is CPU
        else shadowing.export(loan)
    )
    # Libraries set the flag that allows writes, which NumPy permits on a view of a writable array.
    viewing: HostArray | None = native.part_of(array, ())
    return array.view() if viewing is None else viewing


def export_for_good(view: View) -> HostArray:
    """Like `export`, for a raw pointer.

    The storage stays shared, as a pointer's life is unknown.
    """
    array = export(view)
    sharing.expose(view)
    if view.storage.device is not CPU:
        shadowing.keep(view)
    return array


def loan_of(array: HostArray) -> Loan | None:
    """The `Loan` behind an array, if the array is an export or a NumPy view of an export."""
    base: Any = array.base
    while isinstance(base, np.ndarray | memoryview):
        base = base.obj if type(base) is memoryview else base.base
    # Without C, `native.array_at` needs an object between an array and its owner.
    owner = getattr(base, "owner", None) if type(base) is SimpleNamespace else base
    return owner if type(owner) is Loan else None


def view_on_loan(loan: Loan, array: HostArray) -> View | None:
    """The `View` for an addressable array in an export, or None if it reinterprets the bytes."""
    lent: View = loan.graph_view
    storage, lying = lent.storage, _layout_of(array)
    origin = storage.buffer.address if storage.device is CPU else native.address_of(loan.memory)
    start = native.address_of(array) - origin
    if array.dtype != lent.dtype or start % lying.itemsize or type(lent.base) is Twin:
        return None
    return lent.derive(lying.shape, lying.strides, start // lying.itemsize, None, lying.writable)


def upload(array: HostArray, device: Device, strides: Strides | None = None) -> View:
    """A dense copy on `device`, in native byte order; by default it keeps the order of axes."""
    # Some of NumPy's fast paths, such as that of `add.at`, compare dtypes by identity.
    is_special = array.dtype.names or (array.dtype.metadata and array.dtype.isnative)
    dtype = array.dtype if is_special else np.dtype(array.dtype.type)
    recording.check_float64(device, dtype)
    if strides is None:
        strides = layout.strides_like(array.shape, [array.strides])
    with device.lock:
        view = allocate(device, dtype, array.shape, strides)
    if device is CPU:
        np.copyto(numpy_view(view), array)
    elif array.size:
        slowest_first = sorted(range(array.ndim), key=lambda axis: -strides[axis])
        dense = np.ascontiguousarray(array.transpose(slowest_first), dtype)
        data = dense.reshape(-1).view(np.uint8)
        with device.lock:
            transfers.upload(str(device), device.engine.backend, view.storage.buffer, data)
    return view


def computed(view: View) -> View:
    """A view with these values in memory.

    A small part of a pending storage is computed as a copy.
    """
    storage = view.storage
    if storage.node is not None and 2 * view.size * view.dtype.itemsize <= storage.nbytes:
        part = recording.copy(view)
        evaluation.evaluate_one(part.storage)
        return view if storage.node is None else part
    evaluation.evaluate_one(storage)
    return view


def _bytes_of(storage: Storage, low: Any, high: Any) -> Any:
    device, nbytes = storage.device, high - low
    data: Any
    is_element = nbytes <= elements.FEW_BYTES and nbytes < storage.nbytes
    if is_element and (data := elements.fetched(storage, low, high)) is not None:
        return data
    data = device.engine.retrying(np.empty, nbytes, np.uint8)
    shadows.reconcile(storage.buffer)
    transfers.download(str(device), device.engine.backend, storage.buffer, data, low)
    return data


def _fetched(view: View) -> HostArray:
    """The values of a view on another device, in its own layout or in a dense one."""
    if not view.size:
        return np.empty(view.shape, view.dtype)
    view = computed(view)
    with view.storage.device.lock:
        itemsize, device = view.dtype.itemsize, view.storage.device
        low, high = layout.reach(view.shape, view.strides, view.offset)
        if high - low > max(view.size, _GAPPY_DOWNLOAD_BYTES // itemsize):
            return _fetched(recording.copy(view))
        data = _bytes_of(view.storage, low * itemsize, high * itemsize)
        device.engine.faults.raise_any()
    return _over(data, view, view.offset - low)


def download(view: View) -> HostArray:
    """A new, dense NumPy array with the values of a view on a device other than the CPU."""
    array = _fetched(view)
    return array if array.flags.forc else array.copy("K")


def download_in_layout(view: View) -> HostArray:
    """Like `download`, but with the view's strides.

    Wide gaps are not fetched and take no memory.
    """
    array = _fetched(view)
    if array.strides == _byte_strides(view):
        return array
    low, high = layout.reach(view.shape, view.strides, 0) if view.size else (0, 0)
    spread = _over(np.zeros((high - low) * view.dtype.itemsize, np.uint8), view, -low)
    spread[...] = array
    return spread


def read_only(view: View) -> View:
    """Make a new storage's first view read-only, so that no view of it can be made writable."""
    view.writable = False
    return view


def read(view: View) -> HostArray:
    """A view's current values as a NumPy array, on any device, for immediate use within karray."""
    return numpy_view(computed(view)) if view.storage.device is CPU else download(view)


def outline(view: View) -> HostArray:
    """A NumPy array with the view's layout at a fake address. Never access its elements."""
    address = _ORIGIN + view.offset * view.dtype.itemsize
    window = _Window(None, address, view.dtype, view.shape, _byte_strides(view), view.writable)
    return np.asarray(window)


class _Part:
    """The layout of a sub-view, relative to any parent view of one form."""

    __slots__ = ("distance", "form", "is_empty", "shape", "strides", "writable")

    def __init__(self, lying: tuple[Shape, Strides, bool, int], distance: Any) -> None:
        self.shape, self.strides, self.writable, self.form = lying
        self.distance, self.is_empty = distance, 0 in self.shape

    def within(self, view: View) -> View:
        offset = 0 if self.is_empty else view.offset + self.distance
        part = view.derive(self.shape, self.strides, offset, None, self.writable)
        part.form = self.form
        return part


_phantoms: caches.Table[Any, HostArray] = caches.Table(1024)
_parts: caches.Table[Any, tuple[Shape, Strides, bool, int]] = caches.Table(4096)
_subscripts: caches.Table[Any, _Part] = caches.Table(4096)
_known_subscripts = _subscripts.entries


def rearranged(view: View, rearrange: Callable[[HostArray], HostArray]) -> View:
    """Apply one of NumPy's view-making functions, with its rules and errors, to any view.

    NumPy gets an array of the same geometry whose elements have no size, so nothing is read.
    """
    return _part_of(view, rearrange(_phantom(view))).within(view)


def sliced(view: View, key: Any) -> View:
    """Like `rearranged`, for a basic subscript, which gives a view.

    The resulting layout is cached.
    """
    spelling = native.subscript_key(view.classify(), key)
    known: _Part | None = _known_subscripts.get(spelling)
    if known is None:
        known = _part_of(view, _phantom(view)[key])
        if spelling is not None:
            _subscripts.keep(spelling, known)
    return known.within(view)


def _phantom(view: View) -> HostArray:
    phantom = _phantoms.entries.get(view.classify())
    if phantom is None:
        window = _Window(None, _ORIGIN, _NOTHING, view.shape, view.strides, True)
        phantom = _phantoms.keep(view.form, np.asarray(window))
    return phantom


def _part_of(view: View, phantom: HostArray) -> _Part:
    key = view.form, native.layout_key(phantom)
    known = _parts.entries.get(key)
    if known is None:
        shape, strides = phantom.shape, phantom.strides
        form = graph.form_of_view(view.storage.device, view.dtype, shape, strides)
        known = _parts.keep(key, (shape, strides, phantom.flags.writeable, form))
    return _Part(known, native.address_of(phantom) - _ORIGIN)
