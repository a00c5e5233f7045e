"""Launches a function of the kernel language directly."""

import numpy as np

import karray as ka
from karray.launch.arguments import BufferSlot
from karray.launch.engine import Request, Schedule


def launch(device, kernel, shape, *arguments, **options):
    """NumPy arrays among the arguments become flat buffers, and are updated. Returns the launch."""
    engine = ka.Device(device)._engine
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    slots = iter(BufferSlot(slot, x.dtype, writable=True) for slot, x in enumerate(arrays))
    given = tuple(next(slots) if isinstance(x, np.ndarray) else x for x in arguments)
    request = Request(kernel, given, shape, largest_offset=0, work=2**30, **options)
    buffers = [engine.allocate(x.nbytes) for x in arrays]
    for buffer, x in zip(buffers, arrays, strict=True):
        engine.backend.upload(buffer, x.reshape(-1).view(np.uint8))
    with ka.profile() as profile:
        engine.prepare(lambda *_: Schedule((request,)), None)(buffers)
    for buffer, x in zip(buffers, arrays, strict=True):
        engine.backend.download(buffer, 0, x.reshape(-1).view(np.uint8))
    return profile.launches[0]
