"""Traces, compiles, caches and launches the kernels of one device."""

import functools
import math
import operator
import re
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from karray.backends.base import Backend, Limits, Program, Triple
from karray.lang import ir
from karray.lang.builder import Builder, Features
from karray.launch import arguments, diskcache, events
from karray.launch.indexing import Geometry, geometry_of, run_item
from karray.launch.planning import plan_launch
from karray.launch.tuning import Tuning

_KERNELS_KEPT = 1024
_SCHEDULES_KEPT = 4096
_UNKNOWN_COST = 1 << 20


@dataclass(frozen=True)
class Request:
    """One launch of a function of the kernel language.

    With a `workgroup_bound`, the kernel serves every workgroup size up to it. Without one, an
    explicit `workgroup` is a compile-time constant. An unmasked kernel checks its own bounds.
    `local_bytes` sizes the kernel's dynamic local buffer. With no `work`, its code is the guide.
    """

    kernel: Callable[..., None]
    arguments: tuple[Any, ...]
    shape: tuple[int, ...]
    largest_offset: int
    work: int | None
    workgroup: tuple[int, ...] | None = None
    workgroup_bound: int | None = None
    masked: bool = True
    name: str | None = None
    local_bytes: int = 0


class Schedule(NamedTuple):
    """The launches that compute one stage.

    Buffers of `scratch_bytes` are added to the end of the bindings. The kernel of a request with
    an empty shape is compiled, as other sizes will need it, but not launched.
    """

    requests: tuple[Request, ...]
    scratch_bytes: tuple[int, ...] = ()


Algorithm = Callable[[Any, Limits, Tuning], Schedule]


class _Kernel:
    def __init__(self, code: ir.Kernel, source: str) -> None:
        self.name = code.name
        self.local_bytes = code.local_bytes
        self.uses_float64 = _uses_float64(code)
        self.source = source
        statements = list(ir.walk(code.body))
        loops = any(isinstance(statement, ir.Loop) for statement in statements)
        self.cost = _UNKNOWN_COST if loops else len(statements)
        self.interface = replace(code, body=[])
        self.program: Program | None = None


def _uses_float64(kernel: ir.Kernel) -> bool:
    values = (v for s in ir.walk(kernel.body) for v in (*ir.defined(s), *ir.used(s)))
    return any(value.dtype == ir.FLOAT64 for value in values)


class _Step(NamedTuple):
    kernel: _Kernel
    launch: events.Launch
    sizes: list[int]
    pick_arguments: Callable[[list[Any]], tuple[Any, ...]]
    work: int


class Target:
    """Enough of a device to plan launches and generate source for it."""

    def __init__(
        self, name: str, limits: Limits, tuning: Tuning, render: Callable[[ir.Kernel], str]
    ) -> None:
        self.name = name
        self.limits = limits
        self.tuning = tuning
        self._render = render
        self.features = Features(
            tuning.vendor_math,
            limits.subgroups,
            tuning.subgroup_width,
            limits.float_atomics,
            serial_groups=not tuning.cooperative,
        )
        self._kernel = functools.lru_cache(_KERNELS_KEPT)(self._trace)

    def explain(self, algorithm: Algorithm, problem: Hashable) -> list[events.Launch]:
        requests = algorithm(problem, self.limits, self.tuning).requests
        return [
            self._step(request, self.limits).launch for request in requests if all(request.shape)
        ]

    def _step(self, request: Request, limits: Limits) -> _Step:
        shape, bound = request.shape, request.workgroup_bound
        plan = plan_launch(
            shape, limits, self.tuning, request.workgroup, largest_offset=request.largest_offset
        )
        static = request.workgroup is not None and bound is None
        x, y, z = plan.workgroup
        if bound is None:
            bound = x * y * z if static else self.tuning.workgroup_size
        geometry = geometry_of(plan, shape, request.masked, static)
        kernel = self._kernel(
            request.kernel,
            request.name or request.kernel.__name__,
            geometry,
            request.arguments,
            plan.index_dtype,
            plan.workgroup if static else None,
            bound,
        )
        dynamic = kernel.interface.dynamic_local is not None
        local_bytes = kernel.local_bytes + request.local_bytes * dynamic
        if local_bytes > limits.local_memory_bytes:
            raise ValueError(
                f"kernel {kernel.name} needs {local_bytes} bytes of local memory, "
                f"but {self.name} has {limits.local_memory_bytes}"
            )
        if (argument_bytes := 8 * len(kernel.interface.parameters)) > limits.argument_bytes:
            raise ValueError(
                f"kernel {kernel.name} needs {argument_bytes} bytes of arguments, "
                f"but {self.name} takes {limits.argument_bytes}"
            )
        dynamic_size = [arguments.Size(max(request.local_bytes, 1))] * dynamic
        sizes, positions = arguments.layout((geometry, request.arguments, dynamic_size))
        launch = events.Launch(
            kernel.name,
            self.name,
            plan.mode,
            plan.workgroup,
            plan.grid,
            local_bytes,
            plan.index_dtype,
            kernel.source,
        )
        work = math.prod(shape) * kernel.cost if request.work is None else request.work
        return _Step(kernel, launch, sizes, _picker(positions), work)

    def _trace(
        self,
        function: Callable[..., None],
        name: str,
        geometry: Geometry,
        given: tuple[Any, ...],
        index_dtype: ir.DType,
        workgroup: Triple | None,
        workgroup_bound: int,
    ) -> _Kernel:
        builder = Builder(
            re.sub(r"\W", "_", name, flags=re.ASCII),
            index_dtype=index_dtype,
            workgroup=workgroup,
            workgroup_bound=workgroup_bound,
            features=self.features,
        )
        with builder.tracing():
            geometry, given = arguments.declare((geometry, given))
            run_item(geometry, function, given)
        # A loop's body is traced again until its types settle, and asks for its arrays each time.
        kernel = builder.kernel
        used = {getattr(statement, "buffer", None) for statement in ir.walk(kernel.body)}
        kernel.scratch = [buffer for buffer in kernel.scratch if buffer in used]
        return _Kernel(kernel, self._render(kernel))


def _picker(positions: list[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda values: tuple(values[position] for position in positions)


class Engine(Target):
    """A target with a back end to run on."""

    def __init__(self, name: str, backend: Backend, limits: Limits, tuning: Tuning) -> None:
        super().__init__(name, limits, tuning, backend.render)
        self.backend = backend
        self.prepare = functools.lru_cache(_SCHEDULES_KEPT)(self._prepare)
        self.plans: dict[Hashable, Any] = {}
        """Whole plans, which the layer above keeps here since they hold what `prepare` made."""

    def allocate(self, nbytes: int) -> Any:
        if events.active:
            events.report(events.Allocation(self.name, nbytes))
        try:
            return self.backend.allocate(nbytes)
        except MemoryError as error:
            raise MemoryError(f"unable to allocate {nbytes:,} bytes on {self.name}") from error

    def _launch(
        self,
        steps: list[tuple[Program, _Step]],
        scratch_bytes: tuple[int, ...],
        bindings: list[Any],
    ) -> None:
        if scratch_bytes:
            bindings = bindings + [self.allocate(n) if n else self._unused for n in scratch_bytes]
        for program, (_, launch, sizes, pick_arguments, work) in steps:
            program.launch(launch.grid, launch.workgroup, pick_arguments(bindings + sizes), work)
            if events.active:
                events.report(launch)

    @functools.cached_property
    def _unused(self) -> Any:
        """A buffer for parameters that a launch does not touch."""
        return self.backend.allocate(1)

    def _prepare(self, algorithm: Algorithm, problem: Hashable) -> Callable[[list[Any]], None]:
        """Compile the schedule for `problem`; the result launches it on a list of bindings."""
        limits = self.limits
        while True:
            schedule = algorithm(problem, limits, self.tuning)
            steps = [self._step(request, limits) for request in schedule.requests]
            ready = [(self._program(step.kernel), step) for step in steps]
            # A compiled kernel can allow fewer items than the device does. Plan again within that.
            allowed = [
                program.max_workgroup_size
                for program, step in ready
                if math.prod(step.launch.workgroup) > program.max_workgroup_size
            ]
            if not allowed:
                launched = [(program, step) for program, step in ready if all(step.launch.grid)]
                return functools.partial(self._launch, launched, schedule.scratch_bytes)
            limits = replace(limits, max_workgroup_size=min(allowed))

    def _program(self, kernel: _Kernel) -> Program:
        if kernel.program is not None:
            return kernel.program
        backend = self.backend
        if kernel.uses_float64 and not backend.has_float64:
            raise TypeError(f"this computation needs float64, which {self.name} does not have")
        key = diskcache.key_of(backend.compiler_identity(), kernel.source)
        cached, start = diskcache.read(key), time.perf_counter()
        binary = cached or backend.compile(kernel.source)
        kernel.program = backend.load(binary, kernel.interface)
        if not cached:
            seconds = time.perf_counter() - start
            events.report(events.Compile(kernel.name, self.name, seconds, kernel.source))
            diskcache.write(key, binary)
        return kernel.program
