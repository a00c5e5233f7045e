"""Buffers of USM memory: karray's own, and other libraries'."""

from typing import Any

import numpy as np
from dpctl.memory import as_usm_memory

from karray.backends.base import ALIGNMENT, Strided
from karray.backends.sycl.devices import devices_found, guard, load_dpnp


class Span:
    """Bytes of USM memory, described for dpctl. What dpctl makes of it keeps `owner` alive."""

    def __init__(self, address: int, nbytes: int, queue: Any, owner: Any) -> None:
        self.owner = owner
        self.__sycl_usm_array_interface__ = {
            "version": 1,
            "data": (address, False),
            "shape": (max(nbytes, 1),),
            "typestr": "|u1",
            "syclobj": queue,
        }


class Buffer:
    __slots__ = ("allocation", "memory", "queue", "spares")

    def __init__(self, memory: Any, spares: list[Any] | None, queue: Any = None) -> None:
        self.memory = memory
        self.allocation = memory
        """What owns the memory, if dpnp tells."""
        self.spares = spares
        """The list of the pool that the memory goes back to; None if it is borrowed."""
        self.queue = queue
        """Where dpnp works on this memory, if it is shared."""

    def __del__(self) -> None:
        # Its next user's commands come after those that are still queued. dpnp holds on to a
        # lent buffer until its own are over, and drops it from another thread.
        # Ctrl-C may have cut `__init__` short.
        if (spares := getattr(self, "spares", None)) is not None:
            spares.append(self.memory)


def borrow(array: Any) -> tuple[int, Strided]:
    """As `Backend.borrow`."""
    devices = devices_found()
    guard.enter()
    dpnp = load_dpnp()
    if not hasattr(array, "__sycl_usm_array_interface__"):
        array = dpnp.tensor.from_dlpack(array)
    try:
        interface, memory = array.__sycl_usm_array_interface__, as_usm_memory(array)
    except (ValueError, TypeError) as error:
        raise BufferError(f"karray cannot use this SYCL memory: {error}") from error
    queue = memory.sycl_queue
    device = queue.sycl_device
    if device not in devices or queue.sycl_context != device.sycl_platform.default_context:
        usable = ", ".join(repr(device.filter_string) for device in devices)
        raise BufferError(
            f"karray cannot share memory in this context of {device.name} "
            f"({device.backend.name}); move the array to one of dpnp's devices {usable}"
        )
    if not isinstance(array, dpnp.ndarray | dpnp.tensor.usm_ndarray):
        queue.wait()  # Other producers' work is not in dpnp's chain of events.
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    steps = interface.get("strides")
    if steps is None:
        steps = [np.prod(shape[axis + 1 :], dtype=np.int64) for axis in range(len(shape))]
    address, read_only = interface["data"]
    first = address + interface.get("offset", 0) * dtype.itemsize
    start = memory._pointer // ALIGNMENT * ALIGNMENT
    span = Span(start, memory._pointer + memory.nbytes - start, queue, array)
    buffer = Buffer(as_usm_memory(span), None, queue)
    if dpnp.is_supported_array_type(array):
        buffer.allocation = dpnp.get_usm_ndarray(array).usm_data
    strides = tuple(int(step) * dtype.itemsize for step in steps)
    # dpctl's own memory objects set the flag to mean the opposite.
    writable = not read_only or isinstance(array, type(memory))
    return devices.index(device), Strided(buffer, dtype, shape, strides, first - start, writable)
