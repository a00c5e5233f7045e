"""The host processor: kernels compiled by LLVM, run on a pool of threads."""

import functools
import math
import platform
import struct
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from karray.backends.base import (
    Backend,
    Bytes,
    Launch,
    LibraryCall,
    Limits,
    Program,
    Strided,
    Then,
    Triple,
)
from karray.backends.cpu import errands, memory, threads
from karray.lang import ir

# NumPy has asked the processor already, under one name or the other; LLVM is not loaded yet.
_SIMD: Any = np.show_config(mode="dicts").get("SIMD Extensions", {})
_HAS_AVX512 = not {"X86_V4", "AVX512_SKX"}.isdisjoint(_SIMD.get("found", ()))
_NEVER_STOP = threads.lasting_zeros(1)


class CpuBackend(Backend):
    """Imports LLVM on first use, so that programs with small arrays only never pay for it."""

    family = "cpu"
    limits = Limits(
        1024,
        (1024, 1024, 1024),
        (2**62, 2**62, 2**62),
        256 * 1024,
        float_atomics=True,
        wide_integers=_HAS_AVX512,
    )
    library = np

    @classmethod
    def count(cls) -> int:
        return 1

    def __init__(self, index: int) -> None:
        self.name = f"{platform.machine()}, {threads.thread_count()} threads"
        self.memory_bytes = memory.PHYSICAL_BYTES

    def allocate(self, nbytes: int) -> memory.HostBuffer:
        return memory.allocate(nbytes)

    def untouched_zeros(self, nbytes: int) -> memory.HostBuffer | None:
        return memory.untouched_zeros(nbytes)

    def trim(self) -> None:
        memory.pool.trim()

    def free_idle(self) -> None:
        memory.pool.idle.clear()

    def upload(self, buffer: memory.HostBuffer, data: Bytes) -> None:
        np.copyto(buffer.bytes[: data.size], data)

    def download(self, buffer: memory.HostBuffer, offset: int, data: Bytes) -> None:
        np.copyto(data, buffer.bytes[offset : offset + data.size])

    def call(self, routine: LibraryCall, operands: Sequence[Strided]) -> list[Strided]:
        arrays = [
            np.ndarray(x.shape, x.dtype, x.buffer.bytes, x.offset, x.strides) for x in operands
        ]
        return [_taken_over(np.asarray(result)) for result in routine(*arrays)]

    def address(self, buffer: memory.HostBuffer) -> int:
        return buffer.address

    def render(self, kernel: ir.Kernel) -> str:
        from karray.codegen import llvm

        return llvm.render(kernel)

    def compiler_identity(self) -> str:
        from karray.backends.cpu import jit

        return jit.identity()

    def compile(self, source: str) -> bytes:
        from karray.backends.cpu import jit

        return jit.compile_object(source)

    def load(self, binary: bytes, kernel: ir.Kernel) -> Program:
        return _CpuProgram(binary, kernel)

    def is_worth_stopping(self, grid: Triple, work: int) -> bool:
        return errands.is_long(math.prod(grid), work)

    def run_stoppably(self, launches: Sequence[Launch], then: Then) -> None:
        jobs = [functools.partial(_run_until_stopped, launch) for launch in launches]
        if any(math.prod(launch.grid) > 1 for launch in launches):
            # That may compile, which the errand must not do while a signal handler can.
            threads.start_workers()
        if not errands.run(jobs, [x for launch in launches for x in launch.arguments], then):
            super().run_stoppably(launches, then)

    def synchronize(self) -> None:
        """A launch is over when it returns."""


def _taken_over(array: Any) -> Strided:
    if not np.may_share_memory(array, array.ravel("K")):
        # It has gaps, or runs backwards.
        array = array.copy()
    buffer = memory.HostBuffer(array, memory.address_of(array), array.nbytes)
    return Strided(buffer, array.dtype, array.shape, array.strides, 0, writable=True)


class _CpuProgram:
    max_workgroup_size = CpuBackend.limits.max_workgroup_size

    def __init__(self, binary: bytes, kernel: ir.Kernel) -> None:
        from karray.backends.cpu import jit
        from karray.codegen import llvm

        self._library = jit.link(binary, llvm.ENTRY)
        self.entry = threads.Entry(self._library[llvm.ENTRY])
        self.pack = struct.Struct(llvm.argument_format(kernel)).pack

    def launch(
        self, grid: Triple, workgroup: Triple, arguments: Sequence[Any], work: int, then: Then
    ) -> None:
        # A buffer packs as its address, through `__index__`.
        block = self.pack(_NEVER_STOP, *grid, *workgroup, *arguments)
        # A signal handler does not wait for the workers while an errand has them.
        self.entry.run(block, grid[0] * grid[1] * grid[2], 0 if errands.running else work, then)


def _run_until_stopped(launch: Launch, flag: int) -> None:
    program = cast(_CpuProgram, launch.program)
    block = program.pack(flag, *launch.grid, *launch.workgroup, *launch.arguments)
    program.entry.run(block, math.prod(launch.grid), launch.work)


BACKEND = CpuBackend
