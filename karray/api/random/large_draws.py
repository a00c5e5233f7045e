"""Chooses who makes a large draw with plain parameters: a GPU, threads, our loops or NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from karray.api.random import parallel_pcg64, sampling
from karray.launch.device import resolve

_UNIFORM, _NORMAL = ("uniform", "low", "high"), ("normal", "loc", "scale")
_BOTH = {"random": _UNIFORM[:1], "uniform": _UNIFORM}
_BOTH |= {"standard_normal": _NORMAL[:1], "normal": _NORMAL}
METHODS: dict[Any, dict[str, tuple[str, ...]]] = {
    np.random.Generator: _BOTH
    | {"standard_exponential": ("exponential",), "exponential": ("exponential", "scale")},
    np.random.RandomState: _BOTH
    | {"random_sample": _UNIFORM[:1], "rand": _UNIFORM[:1], "randn": _NORMAL[:1]}
    | {"randint": ("integers", "low", "high")},
}
"""For each method that has a quicker way: its distribution, and its parameters before `size`."""
MOST_LEFT = 2**15
"""Up to this many samples are left to NumPy."""

_REALS = frozenset({int, float, np.float64})


def position_of_size(name: str) -> int | None:
    """Where `size` is among a method's arguments, or None if they are all its extents."""
    row = METHODS[np.random.Generator].get(name) or METHODS[np.random.RandomState][name]
    return None if name in ("rand", "randn") else len(row) - 1


def _count_of(size: Any) -> int:
    """The number of samples for a size that is plainly valid, and otherwise 0."""
    count = 1
    for extent in size if type(size) is tuple else (size,):
        count *= extent if type(extent) is int and extent > 0 else 0
    return count


def _start_and_scale(distribution: str, given: dict[str, Any]) -> tuple[Any, Any] | None:
    """The form in which our loops take the parameters, or None if they cannot."""
    if distribution == "integers":
        low, high = (given["low"], given["high"]) if "high" in given else (0, given["low"])
        fits = type(low) is type(high) is int and 1 < high - low <= 2**32 and -(2**62) < low < 2**62
        return (low, high - 1 - low) if fits else None
    if distribution == "uniform":
        low = float(given.get("low", 0))
        return low, float(given.get("high", 1)) - low
    # Adding a negative zero changes no sample. `normal` itself adds a positive one by default.
    return float(given.get("loc", -0.0)), float(given.get("scale", 1))


def _from_twister(generator: Any, distribution: str, given: dict[str, Any], size: Any) -> Any:
    bits = generator._bit_generator
    # NumPy's methods call each other, so they would see a subclass's or an instance's own.
    is_usual = type(generator).__module__ in ("numpy.random.mtrand", "karray.random")
    if not (is_usual and isinstance(bits, np.random.MT19937)) or getattr(
        generator, "__dict__", None
    ):
        return None
    fill = sampling.own_fill(distribution, np.random.MT19937)
    if fill is None or (parameters := _start_and_scale(distribution, given)) is None:
        return None
    result = np.empty(size, np.long if distribution == "integers" else float)
    with bits.lock:
        fill(generator, result.reshape(-1), *parameters)
    return result


def _from_pcg(
    generator: Any, method: Any, distribution: str, given: dict[str, Any], size: Any
) -> Any:
    bits, device = generator.bit_generator, resolve(None)
    if (kind := parallel_pcg64.kind_of(bits)) is None:
        return None
    if device.tuning.cooperative:
        # Imported late, since few processes draw on a GPU.
        from karray.api.random import device_pcg64

        shape = size if type(size) is tuple else (size,)
        if (found := device_pcg64.drawn(bits, method.__name__, given, shape, device)) is not None:
            return found
    own, threads = (
        sampling.own_fill(distribution, kind),
        parallel_pcg64.threads_for(_count_of(size)),
    )
    if "dtype" in given or (own is None and threads == 1):
        return None
    parameters: Any = _start_and_scale(distribution, given)

    def fill(part: Any, line: Any) -> None:
        if own is None:
            sampling.in_blocks(method, given, part, line)
        else:
            own(part, line, *parameters)

    result = np.empty(size)
    parallel_pcg64.draw(generator, fill, result.reshape(-1), threads)
    return result


def quickened(family: Any, name: str) -> Callable[..., Any]:
    """A version of one of the `METHODS` of NumPy's class `family`, with the same results."""
    method, (distribution, *names) = getattr(family, name), METHODS[family][name]
    is_modern = family is np.random.Generator
    parameters = (*names, "size", *["dtype"] * (is_modern and name == "random"))
    defaults = {"loc": 0.0} if name == "normal" else {}

    def large(generator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if position_of_size(name) is None:
            args, kwargs = (args,) * (not kwargs), {}
        given = dict(zip(parameters, args, strict=False)) | kwargs
        if len(given) < len(args) + len(kwargs) or not given.keys() <= {*parameters}:
            return None
        size, given = given.pop("size", None), defaults | given
        numbers = [type(given[n]) for n in given if n != "dtype"]
        if _count_of(size) <= MOST_LEFT or not _REALS.issuperset(numbers):
            return None
        if names:
            # NumPy checks the parameters even for no samples, except those of integers.
            method(generator, **given, size=0)
        if is_modern:
            return _from_pcg(generator, method, distribution, given, size)
        return _from_twister(generator, distribution, given, size)

    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = large(self, args, kwargs)
        return method(self, *args, **kwargs) if result is None else result

    return call
