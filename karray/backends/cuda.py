"""NVIDIA and AMD GPUs, through CuPy's CUDA and ROCm builds, on its memory pool and current stream.

Kernels are compiled here and not by `cupy.RawKernel`, which always flushes float32 subnormals.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import cupyx
import numpy as np
from cupy.cuda import driver, nvrtc, runtime

from karray.backends.base import (
    ALIGNMENT,
    Backend,
    Bytes,
    DeviceUnavailableError,
    LibraryCall,
    Limits,
    Program,
    Strided,
    Then,
    Triple,
)
from karray.backends.queued import ForkGuard, issue
from karray.codegen import c
from karray.codegen.dialects import CUDA, HIP
from karray.lang import ir

_NVRTC_OPTIONS = ("--ftz=false", "--fmad=false", "--prec-div=true", "--prec-sqrt=true")
_HIPRTC_OPTIONS = (
    "-O3",
    "-fno-gpu-flush-denormals-to-zero",
    "-ffp-contract=off",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
)
_OUT_OF_MEMORY = 2
_DLPACK_CUDA, _DLPACK_ROCM, _DLPACK_MANAGED = 2, 10, 13
_DLPACK_TYPES = (_DLPACK_ROCM,) if runtime.is_hip else (_DLPACK_CUDA, _DLPACK_MANAGED)
_DLPACK_READ_ONLY = 1
_RUNTIME = "ROCm" if runtime.is_hip else "CUDA"
_fork_guard = ForkGuard(f"a {_RUNTIME}")


class _Stream(NamedTuple):
    """The per-thread default stream has one handle, but is another stream in each `thread`."""

    handle: Any
    thread: threading.Thread | None


class _Queue:
    """Keeps a device's work in program order, whichever streams and devices the user selects.

    Inside `with queue.lock, queue as stream` the device is current, and its current stream follows
    all the work queued before. If Python code released the lock, Ctrl-C could leave it held.
    """

    def __init__(self, index: int) -> None:
        self._index = index
        self._last: _Stream | None = None
        self.lock = threading.RLock()
        self._devices_before: list[int] = []

    def __enter__(self) -> _Stream:
        _fork_guard.enter()
        before = runtime.getDevice()
        self._devices_before.append(before)
        try:
            if before != self._index:
                runtime.setDevice(self._index)
            handle = cupy.cuda.get_current_stream(self._index)
            per_thread = handle.ptr == runtime.streamPerThread
            thread = threading.current_thread() if per_thread else None
            if (last := self._last) is None or last != (handle, thread):
                stream = _Stream(handle, thread)
                if last is not None:
                    _order(last, stream)
                self._last = last = stream
        except BaseException:
            self.__exit__()
            raise
        return last

    def __exit__(self, *_: object) -> None:
        before = self._devices_before.pop()
        if before != self._index:
            runtime.setDevice(before)


def _order(first: _Stream, then: _Stream) -> None:
    """Make later work on `then` wait for what `first` has been given so far."""
    if {first.thread, then.thread} <= {None, threading.current_thread()}:
        then.handle.wait_event(first.handle.record(cupy.cuda.Event(disable_timing=True)))
    else:
        runtime.deviceSynchronize()


_queues: dict[int, _Queue] = {}


def _queue(index: int) -> _Queue:
    return _queues.setdefault(index, _Queue(index))


class _Buffer:
    """Once it is dropped, CuPy's pool reuses the memory on the `home` stream without waiting."""

    __slots__ = ("__weakref__", "home", "nbytes", "pointer")

    def __init__(self, pointer: Any, nbytes: int, home: _Stream) -> None:
        self.pointer = pointer
        self.nbytes = nbytes
        self.home = home


class CudaBackend(Backend):
    library = cupy

    @classmethod
    def count(cls) -> int:
        _fork_guard.enter()
        try:
            count: int = runtime.getDeviceCount()
            reason = "the driver reports none"
        except runtime.CUDARuntimeError as error:
            count, reason = 0, str(error)
        if not count:
            remedy = (
                "an AMD GPU that ROCm supports, the amdgpu driver, and access to /dev/kfd"
                if runtime.is_hip
                else "an NVIDIA GPU, and a driver as new as CuPy's CUDA (see nvidia-smi); "
                "for drivers before release 580: pip install 'cupy-cuda12x[ctk]'"
            )
            raise DeviceUnavailableError(f"{_RUNTIME} has no device ({reason}). It needs {remedy}")
        try:
            nvrtc.getVersion()
        except (ImportError, OSError, RuntimeError) as error:
            remedy = (
                "ROCm's HIP runtime"
                if runtime.is_hip
                else "it with: pip install 'cupy-cuda13x[ctk]' (or 'cupy-cuda12x[ctk]')"
            )
            raise DeviceUnavailableError(
                f"{_RUNTIME}'s run-time compiler cannot be loaded ({error}). Install {remedy}"
            ) from error
        return count

    def __init__(self, index: int) -> None:
        try:
            device = runtime.getDeviceProperties(index)
        except runtime.CUDARuntimeError as error:
            raise DeviceUnavailableError(f"cuda:{index} does not answer ({error})") from error
        self._index, self._queue = index, _queue(index)
        self.name = device["name"].decode()
        self.memory_bytes = device["totalGlobalMem"]
        workgroup, grid = device["maxThreadsDim"], device["maxGridSize"]
        if runtime.is_hip:
            self.family, self.dlpack_device = "amd", (_DLPACK_ROCM, index)
            target = [f"--offload-arch={device['gcnArchName'].decode()}", *_HIPRTC_OPTIONS]
            # AMD's hardware counts a grid in work-items, with 32 bits.
            grid = tuple(min(n, (2**32 - 1) // m) for n, m in zip(grid, workgroup, strict=True))
        else:
            self.family, self.dlpack_device = "nvidia", (_DLPACK_CUDA, index)
            architecture = self._architecture(10 * device["major"] + device["minor"])
            target = [f"--gpu-architecture={architecture}", *_NVRTC_OPTIONS]
        self._options = (*target, f"-DSUBGROUP_WIDTH={device['warpSize']}")
        self.limits = Limits(
            device["maxThreadsPerBlock"],
            workgroup,
            grid,
            device["sharedMemPerBlock"],
            subgroups=True,
            float_atomics=True,
        )

    def _architecture(self, capability: int) -> str:
        """Machine code where NVRTC knows the GPU, as a driver refuses PTX newer than itself."""
        known = [arch for arch in nvrtc.getSupportedArchs() if arch <= capability]
        if not known:
            raise DeviceUnavailableError(
                f"{self.name} (compute capability {capability / 10}) is too old for CUDA "
                f"{nvrtc.getVersion()[0]}. Use an older CuPy build, such as 'cupy-cuda12x[ctk]'"
            )
        return f"sm_{capability}" if capability in known else f"compute_{max(known)}"

    def allocate(self, nbytes: int) -> _Buffer:
        with self._queue.lock, self._queue as stream:
            try:
                return _Buffer(cupy.cuda.alloc(max(nbytes, 1)), nbytes, stream)
            except runtime.CUDARuntimeError as error:
                # The pool raises a MemoryError itself, but users can replace it.
                if error.status != _OUT_OF_MEMORY:
                    raise
                raise MemoryError(str(error)) from error

    def free_idle(self) -> None:
        with self._queue.lock, self._queue:
            cupy.get_default_memory_pool().free_all_blocks()

    def upload(self, buffer: _Buffer, data: Bytes) -> None:
        self._copy(buffer.pointer.ptr, data.ctypes.data, data.nbytes, runtime.memcpyHostToDevice)

    def download(self, buffer: _Buffer, offset: int, data: Bytes) -> None:
        source = buffer.pointer.ptr + offset
        self._copy(data.ctypes.data, source, data.nbytes, runtime.memcpyDeviceToHost)

    def _copy(self, target: int, source: int, nbytes: int, direction: int) -> None:
        with self._queue.lock, self._queue as stream:
            if nbytes:
                runtime.memcpyAsync(target, source, nbytes, direction, stream.handle.ptr)
                # If the host's memory is pinned, the copy has not even begun.
                stream.handle.synchronize()

    @classmethod
    def borrow(cls, array: Any) -> tuple[int, Strided]:
        _fork_guard.enter()
        shared, writable = (array, True) if isinstance(array, cupy.ndarray) else _as_cupy(array)
        index, first = shared.data.device_id, shared.data.ptr
        spans = [(n - 1) * stride for n, stride in zip(shared.shape, shared.strides, strict=True)]
        start = end = first = first if shared.size else 0
        if shared.size:
            start = (first + sum(span for span in spans if span < 0)) // ALIGNMENT * ALIGNMENT
            end = first + sum(span for span in spans if span > 0) + shared.dtype.itemsize
        memory = cupy.cuda.UnownedMemory(start, end - start, shared, index)
        with _queue(index).lock, _queue(index) as stream:
            buffer = _Buffer(cupy.cuda.MemoryPointer(memory, 0), end - start, stream)
        if shared is not array:
            weakref.finalize(buffer, _give_back, memory).atexit = False
        offset = first - start
        return index, Strided(buffer, shared.dtype, shared.shape, shared.strides, offset, writable)

    def lend(self, view: Strided, owner: Any) -> Any:
        buffer = view.buffer
        elsewhere = runtime.getDevice() != self._index
        with self._queue.lock, self._queue as stream:
            # CuPy orders an export after the stream of the current device, not of the array's.
            if elsewhere:
                stream.handle.synchronize()
        start = buffer.pointer.ptr
        memory = cupy.cuda.UnownedMemory(start, buffer.nbytes, (buffer, owner), self._index)
        first = cupy.cuda.MemoryPointer(memory, view.offset if start else 0)
        kind = cupy.ndarray if view.writable else _ReadOnlyArray
        return kind(view.shape, view.dtype, first, view.strides)

    def call(self, routine: LibraryCall, operands: Sequence[Strided]) -> list[Strided]:
        # By default CuPy does not look at the status of a factorisation, and returns garbage.
        with self._queue.lock, self._queue as stream, cupyx.errstate(linalg="raise"):
            try:
                results = routine(*(self.lend(x._replace(writable=True), None) for x in operands))
            except RuntimeError as error:
                # This is how CuPy says that the installed cuSOLVER is too old for a routine.
                if str(error).endswith("is not available"):
                    raise NotImplementedError(str(error)) from error
                raise
            finally:
                for operand in operands:
                    if operand.buffer.home != stream:
                        _order(stream, operand.buffer.home)
            return [self.borrow(result)[1] for result in results]

    def address(self, buffer: _Buffer) -> int:
        return int(buffer.pointer.ptr)

    def render(self, kernel: ir.Kernel) -> str:
        return c.render(kernel, HIP if runtime.is_hip else CUDA)

    def compiler_identity(self) -> str:
        # hipRTC's own version number stays the same from one ROCm release to the next.
        return f"{_RUNTIME} {runtime.runtimeGetVersion()} {nvrtc.getVersion()} {self._options}"

    def compile(self, source: str) -> bytes:
        program = nvrtc.createProgram(source, "karray.cu", (), ())
        try:
            nvrtc.compileProgram(program, self._options)
            # In a ROCm build, `getPTX` returns the code object.
            read = nvrtc.getCUBIN if "=sm_" in self._options[0] else nvrtc.getPTX
            # CuPy drops the last byte, a zero, of either.
            return bytes(read(program)) + b"\0"
        except nvrtc.NVRTCError as error:
            log = nvrtc.getProgramLog(program)
            raise RuntimeError(f"a kernel does not compile for {self.name}:\n{log}") from error
        finally:
            nvrtc.destroyProgram(program)

    def load(self, binary: bytes, kernel: ir.Kernel) -> Program:
        with self._queue.lock, self._queue:
            module = cupy.cuda.Module()
            module.load(binary)
            return _CudaProgram(self._queue, module.get_function(c.ENTRY), binary, kernel)

    def synchronize(self) -> None:
        with self._queue.lock, self._queue as stream:
            stream.handle.synchronize()


class _CudaProgram:
    def __init__(self, queue: _Queue, function: Any, binary: bytes, kernel: ir.Kernel) -> None:
        self._queue = queue
        self._function = function
        # ROCm can read a module's image after loading it.
        self._binary = binary
        self._types = [p.dtype.type if isinstance(p, ir.Value) else None for p in kernel.parameters]
        self._buffers = [position for position, scalar in enumerate(self._types) if not scalar]
        self.max_workgroup_size: int = driver.funcGetAttribute(
            driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr
        )

    def launch(
        self, grid: Triple, workgroup: Triple, arguments: Sequence[Any], work: int, then: Then
    ) -> None:
        pairs = zip(self._types, arguments, strict=False)
        local_bytes = sum(arguments[len(self._types) :])
        values = [scalar(argument) if scalar else argument.pointer for scalar, argument in pairs]
        with self._queue.lock, self._queue as stream:
            command = functools.partial(
                self._function, shared_mem=local_bytes, stream=stream.handle
            )
            issue(command, (grid, workgroup, values), then)
            for position in self._buffers:
                if arguments[position].home != stream:
                    _order(stream, arguments[position].home)


def _give_back(memory: Any) -> None:
    """Wait for the kernels on memory that is not CuPy's: its owner may reuse it on any stream."""
    if not _fork_guard.forked:
        cupy.cuda.Device(memory.device_id).synchronize()


def _as_cupy(array: Any) -> tuple[Any, bool]:
    """A CuPy view of another library's array, and whether it may be written."""
    interface = getattr(array, "__cuda_array_interface__", None)
    writable = interface is None or not interface["data"][1]
    # DLPack comes first: PyTorch's array interface names no stream to wait for.
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in _DLPACK_TYPES:
        producer = _Producer(array)
        shared = cupy.from_dlpack(producer)
        # Managed memory claims to be on device 0, so the wait was queued there.
        if (claimed := array.__dlpack_device__()[1]) != shared.data.device_id:
            cupy.cuda.Device(claimed).synchronize()
        return shared, writable and producer.writable
    if interface is None:
        raise BufferError(f"this {type(array).__name__} is not in a {_RUNTIME} device's memory")
    return _from_interface(interface, array), writable


def _from_interface(interface: dict[str, Any], owner: Any) -> Any:
    """Unlike `cupy.asarray`, this does not copy an array that is on another device."""
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise BufferError("karray cannot use a masked or byte-swapped device array")
    # An empty array has no address to look its device up by.
    index = -1 if all(shape) else runtime.getDevice()
    memory = cupy.cuda.UnownedMemory(interface["data"][0], 0, owner, index)
    if memory.device_id < 0:
        raise BufferError(f"this {type(owner).__name__} is not in a {_RUNTIME} device's memory")
    if interface.get("stream") is not None:
        with _queue(memory.device_id).lock, _queue(memory.device_id):
            runtime.streamSynchronize(interface["stream"])
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), interface.get("strides"))


_QUERY = ctypes.py_object, ctypes.c_char_p
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *_QUERY)(("PyCapsule_IsValid", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_QUERY)(("PyCapsule_GetPointer", ctypes.pythonapi))


def _flags(capsule: Any) -> ctypes.c_uint64:
    """The flags of a DLPack capsule, which CuPy neither sets nor reads. Old capsules have none."""
    if not _is_named(capsule, b"dltensor_versioned"):
        return ctypes.c_uint64()
    return ctypes.c_uint64.from_address(_contents(capsule, b"dltensor_versioned") + 24)


class _ReadOnlyArray(cupy.ndarray):  # type: ignore[misc]
    def __dlpack__(self, **options: Any) -> Any:
        capsule = super().__dlpack__(**options)
        _flags(capsule).value |= _DLPACK_READ_ONLY
        return capsule


class _Producer:
    """Passes a DLPack export on to CuPy, and notes whether it may be written."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.writable = True

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._array.__dlpack__(**options)
        self.writable = not _flags(capsule).value & _DLPACK_READ_ONLY
        return capsule


BACKEND = CudaBackend
