"""The device runtimes. Each reports limits, allocates, copies, compiles and launches."""

import importlib

from karray.backends.base import Backend, DeviceUnavailableError

NAMES = ("cpu", "opencl", "cuda", "sycl")


def load(name: str) -> type[Backend]:
    """Import a back end and its runtime; raises `DeviceUnavailableError` if that fails."""
    try:
        backend: type[Backend] = importlib.import_module(f"karray.backends.{name}").BACKEND
    except ImportError as error:
        raise DeviceUnavailableError(
            f"the {name} back end cannot start: {error}. {_REMEDIES[name]}"
        ) from error
    return backend


_REMEDIES = {
    "cpu": "Reinstall karray with its dependencies.",
    "opencl": "Install it with: pip install pyopencl (or 'pyopencl[pocl]' to get a CPU device too)",
    "cuda": "This release does not have it yet; use the GPU through the opencl device.",
    "sycl": "This release does not have it yet; use the GPU through the opencl device.",
}
