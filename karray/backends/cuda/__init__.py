"""NVIDIA and AMD GPUs, on the memory pool and current stream of CuPy's CUDA or ROCm build.

Kernels are compiled here and not by `cupy.RawKernel`, which always flushes float32 subnormals. They
are launched directly through the driver, since CuPy converts each argument again on every call.
"""

import functools
import shutil
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import cupy
import cupyx
from cupy.cuda import driver, nvrtc, runtime

from karray.backends.base import (
    Backend,
    Bytes,
    DeviceUnavailableError,
    LibraryCall,
    Limits,
    Program,
    Strided,
    grid_of_32_bit_items,
)
from karray.backends.cuda.exchange import DLPACK_CUDA, DLPACK_ROCM, ReadOnlyArray, borrow
from karray.backends.cuda.program import CudaLaunch, CudaProgram
from karray.backends.cuda.queues import RUNTIME, fork_guard, queue_of
from karray.backends.cuda.staging import Staging
from karray.backends.cuda.streams import Buffer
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


class CudaBackend(Backend):
    launch_type = CudaLaunch

    @classmethod
    def count(cls) -> int:
        fork_guard.enter()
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
            raise DeviceUnavailableError(f"{RUNTIME} has no device ({reason}). It needs {remedy}")
        try:
            nvrtc.getVersion()
        except (ImportError, OSError, RuntimeError) as error:
            remedy = (
                "ROCm's HIP runtime"
                if runtime.is_hip
                else "it with: pip install 'cupy-cuda13x[ctk]' (or 'cupy-cuda12x[ctk]')"
            )
            raise DeviceUnavailableError(
                f"{RUNTIME}'s run-time compiler cannot be loaded ({error}). Install {remedy}"
            ) from error
        return count

    def __init__(self, index: int) -> None:
        try:
            device = runtime.getDeviceProperties(index)
        except runtime.CUDARuntimeError as error:
            raise DeviceUnavailableError(f"cuda:{index} does not answer ({error})") from error
        self._index, self._queue, self._staging = index, queue_of(index), Staging()
        self.name = device["name"].decode()
        self.memory_bytes = device["totalGlobalMem"]
        workgroup, grid = device["maxThreadsDim"], device["maxGridSize"]
        if runtime.is_hip:
            self.family, self.dlpack_device = "amd", (DLPACK_ROCM, index)
            target = [f"--offload-arch={device['gcnArchName'].decode()}", *_HIPRTC_OPTIONS]
            grid = tuple(map(min, grid, grid_of_32_bit_items(workgroup)))
            # CuPy asks hipcc for its include paths before it compiles any kernel of its own.
            if not shutil.which("hipcc"):
                self.library_advice = "CuPy's routines need ROCm's hipcc on the PATH"
        else:
            self.family, self.dlpack_device = "nvidia", (DLPACK_CUDA, index)
            architecture = self._architecture(10 * device["major"] + device["minor"])
            target = [f"--gpu-architecture={architecture}", *_NVRTC_OPTIONS]
            # This leaves out declarations that no kernel uses, and a tenth of the time to compile.
            target += ["--minimal"] * (nvrtc.getVersion() >= (12, 4))
        self._options = (*target, f"-DSUBGROUP_WIDTH={device['warpSize']}")
        self.limits = Limits(
            device["maxThreadsPerBlock"],
            workgroup,
            grid,
            device["sharedMemPerBlock"],
            subgroups=True,
            float_atomics=True,
        )

    @property
    def library(self) -> ModuleType | None:
        return None if self.library_advice else cupy

    def _architecture(self, capability: int) -> str:
        """NVRTC's target. Machine code is preferred, as a driver refuses PTX newer than itself."""
        known = [arch for arch in nvrtc.getSupportedArchs() if arch <= capability]
        if not known:
            raise DeviceUnavailableError(
                f"{self.name} (compute capability {capability / 10}) is too old for CUDA "
                f"{nvrtc.getVersion()[0]}. Use an older CuPy build, such as 'cupy-cuda12x[ctk]'"
            )
        return f"sm_{capability}" if capability in known else f"compute_{max(known)}"

    @functools.cached_property
    def allocate(self) -> Callable[[int], Buffer]:
        """The queue's compiled method itself, so that a cached statement runs no Python."""
        return self._queue.allocate

    def free_idle(self) -> None:
        with self._queue.lock, self._queue:
            self._queue.recent.clear()
            cupy.get_default_memory_pool().free_all_blocks()

    def upload(self, buffer: Buffer, data: Bytes, offset: int = 0) -> None:
        with self._queue.lock, self._queue as stream:
            try:
                self._staging.upload(buffer.address + offset, data, stream)
            finally:
                self._queue.before_reuse([buffer], stream)

    def download(self, buffer: Buffer, offset: int, data: Bytes) -> None:
        with self._queue.lock, self._queue as stream:
            self._staging.download(buffer.address + offset, data, stream)

    @classmethod
    def borrow(cls, array: Any) -> tuple[int, Strided]:
        return borrow(array)

    def lend(self, view: Strided, owner: Any) -> Any:
        buffer = view.buffer
        elsewhere = runtime.getDevice() != self._index
        with self._queue.lock, self._queue as stream:
            # CuPy orders an export after the current device's stream, not after the array's.
            if elsewhere:
                stream.handle.synchronize()
        start = buffer.address
        memory = cupy.cuda.UnownedMemory(start, buffer.nbytes, (buffer, owner), self._index)
        first = cupy.cuda.MemoryPointer(memory, view.offset if start else 0)
        kind = cupy.ndarray if view.writable else ReadOnlyArray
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
                self._queue.before_reuse([operand.buffer for operand in operands], stream)
            return [self.borrow(result)[1] for result in results]

    def address(self, buffer: Buffer) -> int:
        return buffer.address

    def render(self, kernel: ir.Kernel) -> str:
        return c.render(kernel, HIP if runtime.is_hip else CUDA)

    def compiler_identity(self) -> str:
        # hipRTC's own version number stays the same from one ROCm release to the next.
        return f"{RUNTIME} {runtime.runtimeGetVersion()} {nvrtc.getVersion()} {self._options}"

    def compile(self, source: str) -> bytes:
        program = nvrtc.createProgram(source, "karray.cu", (), ())
        try:
            nvrtc.compileProgram(program, self._options)
            # In a ROCm build, `getPTX` returns the code object.
            read = nvrtc.getCUBIN if "=sm_" in self._options[0] else nvrtc.getPTX
            # CuPy drops the final zero byte of both kinds of output.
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
            function = module.get_function(c.ENTRY)
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
            most_items = driver.funcGetAttribute(attribute, function.ptr)
            return CudaProgram(self._queue, function, binary, kernel, most_items)

    @functools.cached_property
    def synchronize(self) -> Callable[[], None]:
        """The queue's compiled method itself, for the same reason as `allocate`."""
        return self._queue.synchronize


BACKEND = CudaBackend
