"""Fills a line with a generator's next samples, by karray's own loops where they give NumPy's bits.

NumPy may change a distribution's algorithm, and its compiler may fuse a product with a sum. So each
loop is compared with NumPy's method before its first use.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from karray.native import IS_COMPILED

if IS_COMPILED:
    from karray.api.random import samplers

Fill: TypeAlias = Callable[[Any, Any, Any, Any], None]
"""Takes a generator, a line, and the start and scale of the samples. The caller has the lock."""

_COMPARED = 2049
# A method of NumPy's draws blocks of this size, which are copied while still in the cache.
_BLOCK = 2**15
# For each distribution: the start and scale of its trial, and NumPy's call for the same.
_TRIALS: dict[str, tuple[Any, Any, str, tuple[Any, ...]]] = {
    "uniform": (0.1, 0.8 - 0.1, "uniform", (0.1, 0.8)),
    "normal": (0.1, 0.7, "normal", (0.1, 0.7)),
    "exponential": (-0.0, 0.7, "exponential", (0.7,)),
    "integers": (-3, 9, "randint", (-3, 7)),
}


def routine_address(name: str) -> int:
    """The address of a distribution's C function, which NumPy documents as exported."""
    library = ctypes.CDLL(np.random._generator.__file__)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def _from_pcg(sampler: Any, generator: Any, line: Any, start: float, scale: float) -> None:
    bits = generator.bit_generator
    state = bits.state
    sampler.fill(state["state"], isinstance(bits, np.random.PCG64DXSM), line, start, scale)
    bits.state = state


def _from_twister(distribution: str, generator: Any, line: Any, start: Any, scale: Any) -> None:
    state: Any = np.random.RandomState.get_state(generator, legacy=False)
    fill = functools.partial(samplers.fill_from_twister, distribution, state["state"])
    if distribution == "normal" and state["has_gauss"]:
        line[0], line = start + scale * state["gauss"], line[1:]
        state.update(has_gauss=0, gauss=0.0)
    fill(line, start, scale)
    if distribution == "normal" and line.size % 2:
        fill(pair := np.empty(2), -0.0, 1.0)
        last, spare = pair.tolist()
        line[-1] = start + scale * last
        state.update(has_gauss=1, gauss=spare)
    # NumPy reads the key an item at a time, which is quicker from a list.
    state["state"]["key"] = state["state"]["key"].tolist()
    np.random.RandomState.set_state(generator, state)


def _agrees(fill: Fill, distribution: str, ours: Any, numpys: Any) -> bool:
    start, scale, method, parameters = _TRIALS[distribution]
    expected = getattr(numpys, method)(*parameters, _COMPARED)
    if expected.itemsize != 8:
        return False
    fill(ours, line := np.empty_like(expected), start, scale)
    return line.tobytes() == expected.tobytes() and bool(ours.normal() == numpys.normal())


@functools.cache
def own_fill(distribution: str, bits: Any) -> Fill | None:
    """Our loop for NumPy's usual generator over this class of bits, if it gives NumPy's samples."""
    if not IS_COMPILED:
        return None
    family: Any
    if bits is np.random.MT19937:
        family, fill = np.random.RandomState, functools.partial(_from_twister, distribution)
    else:
        name = f"random_standard_{distribution}"
        sampler = samplers.PcgSampler(distribution, routine_address(name))
        family, fill = np.random.Generator, functools.partial(_from_pcg, sampler)
    return fill if _agrees(fill, distribution, family(bits(0)), family(bits(0))) else None


def in_blocks(method: Callable[..., Any], given: dict[str, Any], generator: Any, line: Any) -> None:
    """Fill a line by NumPy's own method."""
    for start in range(0, line.size, _BLOCK):
        block = line[start : start + _BLOCK]
        block[...] = method(generator, **given, size=block.size)
