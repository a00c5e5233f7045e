"""Memory that karray and another library both use. No read or write of it is deferred."""

import functools
from typing import Any

from karray import backends, native
from karray.backends.base import Strided
from karray.backends.cpu.flights import running
from karray.dispatch.fusion import evaluation
from karray.dispatch.graph import layout
from karray.dispatch.graph.storage import Storage, View
from karray.dispatch.graph.twins import Twin
from karray.dispatch.memory import writes
from karray.launch import shadows
from karray.launch.device import CPU, Device, opened, with_locks
from karray.native import IS_COMPILED, Lock

# DLPack's device types: CUDA, ROCm, CUDA's managed memory, oneAPI.
_RUNTIMES = {2: "cuda", 10: "cuda", 13: "cuda", 14: "sycl"}


def _secure_readers(storage: Storage) -> None:
    writes.before_write(storage)


class Loan:
    """Marks a view's storage as shared for as long as this object lives."""

    __slots__ = ("__weakref__", "_listing", "graph_view", "memory", "outer")

    def __init__(self, view: View) -> None:
        self._start(view)

    def _start(self, view: View) -> None:
        storage: Storage = view.storage
        self.graph_view = view
        # Only off `cpu`: the host memory that the export views and, for a twin, the loan of its
        # original.
        self.memory: Any = None
        self.outer: Any = None
        evaluation.evaluate_one(storage)
        lock: Lock = storage.device.lock
        if not IS_COMPILED:
            with lock:
                self._begin(storage)
            return
        # Explicit calls are quicker than `with`. `Recipe.record` says why they are safe here.
        lock.acquire()
        try:
            self._begin(storage)
        finally:
            lock.release()

    def _begin(self, storage: Storage) -> None:
        if storage.readers or storage.outsiders or running:
            _secure_readers(storage)
        if storage.device is not CPU:
            storage.device.engine.faults.raise_any()
        self._listing = native.listed_while_alive(storage.outsider_list())


def new_loan(view: View) -> Loan:
    """A new `Loan`. Compiled code calls this in half the time of the constructor."""
    loan: Loan = Loan.__new__(Loan)
    loan._start(view)
    return loan


def runtime_of(array: Any) -> str | None:
    """The back end whose memory holds another library's array, or None for host memory."""
    if type(array).__module__.startswith("pyopencl."):
        return "opencl"
    if hasattr(array, "__cuda_array_interface__"):
        return "cuda"
    if hasattr(array, "__sycl_usm_array_interface__"):
        return "sycl"
    if hasattr(array, "__dlpack_device__"):
        return _RUNTIMES.get(int(array.__dlpack_device__()[0]))
    return None


def borrow(array: Any, runtime: str, preferred: Device) -> View:
    """A view of the array's own memory, on `preferred` if that is the same hardware."""
    devices = [each for each in opened() if str(each).startswith(runtime)]
    index, shown = with_locks(devices, functools.partial(backends.load(runtime).borrow, array))
    device = Device(f"{runtime}:{index}")
    if preferred.engine.backend is device.engine.backend:
        device = preferred
    view = in_elements(shown, device)
    view.storage.outsider_list().append("lender")
    return view


def expose(view: View) -> None:
    """Mark a storage as shared for good, since nothing tells when a raw pointer is dropped."""
    with view.storage.device.lock:
        writes.before_write(view.storage)
        if "pointer" not in view.storage.outsiders:
            view.storage.outsider_list().append("pointer")


def lend(view: View, *, forever: bool = False) -> Any:
    """A view as the runtime's own array type. Set `forever` if a raw pointer will be taken."""
    storage = view.storage
    if type(view.base) is Twin:
        raise BufferError(f"this {view.dtype} array is not aligned to its elements; copy it first")
    with storage.device.lock:
        loan = Loan(view)
        if forever:
            expose(view)
        return storage.device.engine.backend.lend(in_bytes(view), loan)


def in_elements(array: Strided, device: Device) -> View:
    """A view, with a new storage, of the memory that a back end's `Strided` record describes."""
    buffer, dtype, shape, strides, offset, writable = array
    if dtype.kind not in "biufc" or not dtype.isnative:
        raise BufferError(f"kernels do not compute in {dtype}")
    size = dtype.itemsize
    if offset % size or any(s % size for n, s in zip(shape, strides, strict=True) if n > 1):
        raise BufferError(f"this {dtype} array is not aligned to its elements; copy it first")
    strides, offset = tuple(stride // size for stride in strides), offset // size
    end = 0 if 0 in shape else layout.reach(shape, strides, offset)[1]
    storage = Storage(device, end * size, buffer, None)
    writable = writable and layout.is_one_to_one(shape, strides)
    return View(storage, dtype, shape, strides, offset, writable=writable)


def in_bytes(view: View) -> Strided:
    """Describe a view in memory as a back end's `Strided` record, which counts in bytes."""
    shadows.reconcile(view.storage.buffer)
    size = view.dtype.itemsize
    strides = tuple(stride * size for stride in view.strides)
    return Strided(
        view.storage.buffer, view.dtype, view.shape, strides, view.offset * size, view.writable
    )


native.recycle_instances(Loan)
