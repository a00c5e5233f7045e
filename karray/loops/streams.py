"""Recognises the random generators that a compiled loop can draw from, and their methods.

A draw changes its generator's state, so native code logs that state as it does an array's elements.
It must therefore know where the state lies, which it does for MT19937 and PCG64.
"""

import ctypes
import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

MODERN, LEGACY, PYTHON = "Generator", "RandomState", "Random"
"""The families: NumPy's two classes of generator, and the class of Python's `random` module."""

PARAMETERS: dict[str, dict[str, float | None]] = {
    **{name: {} for name in ("standard_normal", "standard_exponential", "standard_cauchy")},
    **{name: {"loc": 0.0, "scale": 1.0} for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: {"scale": 1.0} for name in ("exponential", "rayleigh")},
    "random": {},
    "uniform": {"low": 0.0, "high": 1.0},
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "gamma": {"shape": None, "scale": 1.0},
    "beta": {"a": None, "b": None},
    "chisquare": {"df": None},
    "poisson": {"lam": 1.0},
    "binomial": {"n": None, "p": None},
    "geometric": {"p": None},
}
"""The distributions of both of NumPy's families, with the defaults of their parameters."""
_METHODS = {
    MODERN: {*PARAMETERS, "integers", "choice"},
    LEGACY: {*PARAMETERS, "randint", "choice", "rand", "randn", "random_sample"},
    PYTHON: {"random", "uniform", "expovariate", "randint", "randrange", "choice"},
}
METHOD_NAMES = frozenset().union(*_METHODS.values())
_TWISTER_WORDS = 624


class Stream(NamedTuple):
    family: str
    method: str
    generator: Any
    bit_generator: Any
    """NumPy's bit generator, or None for the `random` module's generators."""


def _is_draw(x: Any) -> bool:
    """Whether `x` is karray's version of a random function. Importing that class takes 12 ms."""
    return type(x) is getattr(sys.modules.get("karray.api.random.draws"), "Draw", None)


def _words_at(address: int, kind: Any, count: int) -> list[int]:
    return list((kind * count).from_address(address))


def _state_address(bit_generator: Any) -> int:
    address: int = bit_generator.ctypes.state_address
    return address


@functools.cache
def _legacy_offset() -> int:
    """The offset of a `RandomState`'s spare normal sample, or 0 if NumPy's layout is unexpected.

    No header declares these structures, so they are compared with what `state` tells.
    """
    twister, congruential = np.random.MT19937(1), np.random.PCG64(1)
    legacy = np.random.RandomState(twister)
    legacy.standard_normal()
    np.random.Generator(congruential).integers(9)
    told = twister.state["state"]
    spare = int(np.float64(legacy.get_state(legacy=False)["gauss"]).view(np.uint64))
    found = _words_at(_state_address(twister), ctypes.c_uint32, _TWISTER_WORDS + 1)
    inner, buffered = _words_at(_state_address(congruential), ctypes.c_uint64, 2)
    whole = congruential.state
    halves = sorted(divmod(whole["state"]["state"], 2**64))
    if found != [*told["key"], told["pos"]] or buffered != 1 + (whole["uinteger"] << 32):
        return 0
    own = _words_at(id(legacy), ctypes.c_uint64, type(legacy).__basicsize__ // 8)
    if sorted(_words_at(inner, ctypes.c_uint64, 2)) != halves or spare not in own:
        return 0
    flag = own.index(spare) - 1
    return 8 * flag if own[flag] % 2**32 == 1 else 0


@functools.cache
def _python_offset() -> int:
    """Like `_legacy_offset`, for the position field of a `random.Random`, which the key follows."""
    probe = sys.modules["random"].Random(1)
    probe.random()
    *key, position = probe.getstate()[1]
    found = _words_at(id(probe) + object.__basicsize__, ctypes.c_uint32, _TWISTER_WORDS + 1)
    return object.__basicsize__ if found == [position, *key] else 0


def offset_of(family: str) -> int:
    """Where the family's own state lies in a generator. With 0, no loop may draw from it."""
    return _python_offset() if family == PYTHON else _legacy_offset()


def _is_among(x: Any, names: tuple[str, ...]) -> bool:
    """Whether `x` is of exactly one of NumPy's classes with these names, or of karray's version."""
    kind = type(x)
    for module in ("numpy.random", "karray.api.random.generators"):
        for name in names if module in sys.modules else ():
            if getattr(sys.modules[module], name, None) is kind:
                return True
    return False


def _is_pythons_own(generator: Any, name: str) -> bool:
    """Whether the program has replaced neither the method nor the methods that it calls."""
    kind = type(generator)
    if len(vars(generator)) != 1 or "random" in vars(kind) or "getrandbits" in vars(kind):
        return False
    module = vars(sys.modules["random"])
    used = (kind._randbelow,) if name == "random" else (kind._randbelow, getattr(kind, name))
    return all(type(x) is FunctionType and x.__globals__ is module for x in (*used, kind.randrange))


def of_method(generator: Any, name: str) -> Stream | None:
    """The stream of `generator.name`, or None. This runs none of the program's code."""
    if type(generator) is getattr(sys.modules.get("random"), "Random", None):
        is_known = name in _METHODS[PYTHON] and _is_pythons_own(generator, name)
        return Stream(PYTHON, name, generator, None) if is_known else None
    if not _is_among(generator, (MODERN, LEGACY)):
        return None
    family, bits = type(generator).__name__, generator._bit_generator
    if name not in _METHODS[family] or name in getattr(generator, "__dict__", ()):
        return None
    method, original = getattr(type(generator), name), getattr(getattr(np.random, family), name)
    if (method.direct if _is_draw(method) else method) is not original:
        return None
    is_known = _is_among(bits, ("PCG64", "MT19937", "PCG64DXSM"))
    return Stream(family, name, generator, bits) if is_known else None


def of_function(function: Any) -> Stream | None:
    """The stream of a bound method, such as a function of `numpy.random` or `random`, or None."""
    if _is_draw(function):
        function = function.direct
    if type(function) is BuiltinFunctionType:
        return of_method(function.__self__, function.__name__)
    if type(function) is not MethodType:
        return None
    unbound = function.__func__
    is_function = type(unbound) is FunctionType or "cython" in type(unbound).__name__
    if not (is_function or _is_draw(unbound)):
        return None
    stream = of_method(function.__self__, unbound.__name__)
    return stream if stream and getattr(type(stream.generator), stream.method) is unbound else None
