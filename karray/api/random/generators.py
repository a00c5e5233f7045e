"""NumPy's generators and seeds, as subclasses that libraries accept in their place."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from karray.api.base import nested, values
from karray.api.random import large_draws
from karray.api.random.draws import Draw

# These functions take or return a generator's state, which stays in NumPy's own types.
STATE_FUNCTIONS = ("seed", "get_state", "set_state")


def taking_seeds(original: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function to convert karray's arrays, as NumPy checks seeds' and states' types."""

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if nested.arrays_of_call(args, kwargs):
            args, kwargs = nested.map_nested(values.for_numpy, (args, kwargs))
        return original(*args, **kwargs)

    call.__module__ = "karray.random"
    return call


class _StandsForBase(type):
    """A metaclass that makes instances of NumPy's base class count as instances of ours."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return (cls.__base__ if cls in CLASSES else cls) in type(instance).__mro__


def _subclass(base: Any, **body: Any) -> Any:
    names = {"__module__": "karray.random", "__doc__": base.__doc__}
    return _StandsForBase(
        base.__name__, (base,), {**names, "__init__": taking_seeds(base.__init__), **body}
    )


def _generator(base: Any) -> Any:
    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), *base.__reduce__(self)[1:]

    methods = {
        name: (taking_seeds if name in STATE_FUNCTIONS else Draw)(method)
        for name, method in vars(base).items()
        if name[0] != "_" and callable(method)
    }
    for name in large_draws.METHODS[base]:
        methods[name] = Draw(getattr(base, name), large_draws.quickened(base, name))
    return _subclass(base, __reduce__=__reduce__, **methods)


Generator, RandomState = _generator(np.random.Generator), _generator(np.random.RandomState)
SeedSequence, MT19937 = _subclass(np.random.SeedSequence), _subclass(np.random.MT19937)
PCG64, PCG64DXSM = _subclass(np.random.PCG64), _subclass(np.random.PCG64DXSM)
Philox, SFC64 = _subclass(np.random.Philox), _subclass(np.random.SFC64)
CLASSES = {Generator, RandomState, SeedSequence, MT19937, PCG64, PCG64DXSM, Philox, SFC64}


def legacy_function(name: str) -> Any:
    """Our version of a function that uses NumPy's global state, as a program's libraries do."""
    original = getattr(np.random, name)
    if name in STATE_FUNCTIONS:
        return taking_seeds(original)
    if name not in large_draws.METHODS[np.random.RandomState]:
        return Draw(original)
    quickened = large_draws.quickened(np.random.RandomState, name)
    return Draw(original, MethodType(quickened, np.random.mtrand._rand))


def default_rng(seed: Any = None) -> Any:
    """A generator of NumPy's stream for this seed. Given a generator, it continues its stream."""
    made = np.random.default_rng(nested.map_nested(values.for_numpy, seed))
    return Generator(made.bit_generator) if type(made) is np.random.Generator else made
