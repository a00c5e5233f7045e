"""The libraries that are timed, behind one interface."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import karray as ka
from karray.backends.cpu.threads import thread_count


class Numpy:
    name = "numpy"
    namespace: Any = np

    def upload(self, array: np.ndarray) -> Any:
        return array

    def download(self, result: Any) -> np.ndarray:
        return np.asarray(result)

    def wait(self, result: Any) -> None:
        """Return once the result's values exist."""

    def prepare(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arrays: function(self.namespace, *arrays)

    def copier(self, array: np.ndarray) -> Callable[[], object]:
        """The runtime's own copy between existing buffers, which is the memory roofline."""
        threads = thread_count()
        pool = ThreadPoolExecutor(threads)
        halves = [np.array_split(x, threads) for x in (array.copy(), array)]
        return lambda: list(pool.map(np.copyto, *halves))


class Karray(Numpy):
    name = "karray"
    namespace = ka

    def __init__(self, device: ka.Device) -> None:
        self.device = device

    def upload(self, array: np.ndarray) -> Any:
        return ka.asarray(array, device=self.device)

    def wait(self, result: Any) -> None:
        ka.evaluate(result)


def peers_of(device: ka.Device) -> list[Numpy]:
    """NumPy, then the other libraries that run on this device."""
    return [Numpy()]
