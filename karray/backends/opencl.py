"""Any OpenCL 1.2 device, through PyOpenCL, with one in-order queue."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache
from pyopencl.tools import ImmediateAllocator, MemoryPool

from karray.backends.base import Backend, Bytes, DeviceUnavailableError, Limits, Program, Triple
from karray.codegen import c
from karray.codegen.dialects import OPENCL
from karray.lang import ir

_VENDORS = {0x10DE: "nvidia", 0x1002: "amd", 0x1022: "amd", 0x8086: "intel"}


@functools.cache
def _devices() -> list[Any]:
    """Every device of every working platform, GPUs first."""
    found, problems = [], []
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        platforms, problems = [], [str(error)]
    for platform in platforms:
        try:
            found += [d for d in platform.get_devices() if d.available and d.compiler_available]
        except cl.Error as error:
            problems.append(f"{platform.name}: {error}")
    if not found:
        raise DeviceUnavailableError(
            f"OpenCL has no device ({'; '.join(problems) or 'no driver offers one'}). Install "
            "your GPU's OpenCL driver, or for a CPU device: pip install 'pyopencl[pocl]'"
        )
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def family_of(is_cpu: bool, vendor_id: int, vendor: str) -> str:
    if is_cpu:
        return "cpu"
    return "apple" if "Apple" in vendor else _VENDORS.get(vendor_id, "unknown")


class OpenclBackend(Backend):
    @classmethod
    def count(cls) -> int:
        return len(_devices())

    def __init__(self, index: int) -> None:
        device = self._device = _devices()[index]
        self.name = f"{device.name.strip()} ({device.platform.name})"
        is_cpu = bool(device.type & cl.device_type.CPU)
        self.family = family_of(is_cpu, device.vendor_id, device.vendor)
        x, y, z = device.max_work_item_sizes[:3]
        # OpenCL reports no limit on the grid, but NVIDIA's driver keeps CUDA's.
        grid = (2**31 - 1, 65535, 65535) if self.family == "nvidia" else (2**31 - 1,) * 3
        self.limits = Limits(
            device.max_work_group_size,
            (x, y, z),
            grid,
            device.local_mem_size,
            device.max_parameter_size,
        )
        self.memory_bytes = device.max_mem_alloc_size
        self.has_float64 = "cl_khr_fp64" in device.extensions
        float32 = device.single_fp_config
        exact_division = bool(float32 & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT)
        self._options = ["-w"] + ["-cl-fp32-correctly-rounded-divide-sqrt"] * exact_division
        caveats = {
            "float32 subnormals are flushed to zero": not float32 & cl.device_fp_config.DENORM,
            "float32 division and sqrt are not correctly rounded": not exact_division,
        }
        self.caveats = tuple(caveat for caveat, applies in caveats.items() if applies)
        # Asking PoCL for a binary makes it compile a second, slower version of the kernel.
        self._caches_builds = bool(has_src_build_cache(device))
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._pool = MemoryPool(ImmediateAllocator(self._queue))
        self._pool_bytes = device.global_mem_size // 8
        self._process = os.getpid()

    @property
    def queue(self) -> Any:
        if os.getpid() != self._process:
            raise DeviceUnavailableError(
                "an OpenCL device does not survive fork; start the process with the 'spawn' method"
            )
        return self._queue

    def allocate(self, nbytes: int) -> Any:
        self.queue  # noqa: B018  The allocator uses it.
        pool = self._pool
        if pool.managed_bytes - pool.active_bytes > self._pool_bytes:
            pool.free_held()
        try:
            return pool.allocate(max(nbytes, 1))
        except cl.Error as error:
            raise MemoryError(str(error)) from error

    def upload(self, buffer: Any, data: Bytes) -> None:
        cl.enqueue_copy(self.queue, buffer, data)

    def download(self, buffer: Any, offset: int, data: Bytes) -> None:
        cl.enqueue_copy(self.queue, data, buffer, src_offset=offset)

    def render(self, kernel: ir.Kernel) -> str:
        return c.render(kernel, OPENCL)

    def compiler_identity(self) -> str:
        device = self._device
        options = [*self._options, os.environ.get("PYOPENCL_BUILD_OPTIONS", "")]
        return f"{self.name} {device.platform.version} {device.driver_version} {options}"

    def compile(self, source: str) -> bytes:
        if self._caches_builds:
            return source.encode()
        program = cl.Program(self.queue.context, source).build(self._options, cache_dir=False)
        return bytes(program.binaries[0])

    def load(self, binary: bytes, kernel: ir.Kernel) -> Program:
        given = (binary.decode(),) if self._caches_builds else ([self._device], [binary])
        program = cl.Program(self.queue.context, *given).build(self._options, cache_dir=False)
        return _OpenclProgram(self, cl.Kernel(program, c.ENTRY), kernel)

    def synchronize(self) -> None:
        self.queue.finish()


class _OpenclProgram:
    def __init__(self, backend: OpenclBackend, compiled: Any, kernel: ir.Kernel) -> None:
        self._backend = backend
        self._compiled = compiled
        self._types = [p.dtype.type if isinstance(p, ir.Value) else None for p in kernel.parameters]
        self.max_workgroup_size: int = compiled.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, backend.queue.device
        )

    def launch(self, grid: Triple, workgroup: Triple, arguments: Sequence[Any], work: int) -> None:
        queue, compiled = self._backend.queue, self._compiled
        for position, (scalar, argument) in enumerate(zip(self._types, arguments, strict=True)):
            compiled.set_arg(position, scalar(argument) if scalar else argument)
        items = tuple(groups * size for groups, size in zip(grid, workgroup, strict=True))
        cl.enqueue_nd_range_kernel(queue, compiled, items, workgroup)
        queue.flush()


BACKEND = OpenclBackend
