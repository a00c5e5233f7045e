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

    def streams(self, array: np.ndarray) -> list[tuple[Callable[[], object], int]]:
        """The runtime's plainest passes over memory, each with the bytes that it moves."""
        threads = thread_count()
        pool = ThreadPoolExecutor(threads)
        targets, sources = (np.array_split(x, threads) for x in (array.copy(), array))
        return [
            (lambda: list(pool.map(np.copyto, targets, sources)), 2 * array.nbytes),
            (lambda: list(pool.map(np.max, sources)), array.nbytes),
        ]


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
