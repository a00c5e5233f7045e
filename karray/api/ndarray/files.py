"""Files, which NumPy reads and writes itself."""

from typing import Any

import numpy as np

from karray.api.host import lending, mirroring
from karray.launch.device import Device, resolve

__all__ = ["load"]

_load = mirroring.hosted(np.load)


class _Archive(np.lib.npyio.NpzFile):
    device: Device

    def __getitem__(self, key: str) -> Any:
        return lending.HostCall([], [], self.device).run(super().__getitem__, (key,), {})


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """Read a `.npy` or `.npz` file. With `mmap_mode` the result is NumPy's own `memmap`."""
    loaded = _load(file, *args, **kwargs)
    if type(loaded) is np.lib.npyio.NpzFile:
        archive: Any = loaded
        archive.__class__, archive.device = _Archive, resolve(None)
    return loaded
