"""Wrappers that make a small array at once, where NumPy would mostly be parsing the arguments.

Each takes only the usual forms of its call, and passes any other on.
"""

from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles, values
from karray.api.base.entries import Converter
from karray.backends.cpu.memory import pool
from karray.dispatch.memory import host
from karray.launch import timing
from karray.launch.device import CPU
from karray.native import Arguments
from karray.settings import settings

_ZERO, _float64 = 0, np.float64


def _has_at_most_dtype(args: Arguments) -> bool:
    """Whether a call has one positional argument, and then at most a dtype."""
    if args.count == 1 and args.total == 2:
        return bool(args.names[0] == "dtype")
    return 0 < args.count == args.total <= 2


def _dtype_in(args: Arguments) -> Any:
    return args.at(1) if args.total == 2 else None


class Maker(Converter):
    """Tries `made` first, unless a profile wants to time NumPy."""

    def __get__(self, instance: Any, owner: Any) -> Any:
        binds = self.general.__get__(instance, owner) is not self.general
        return native.bound(self, instance) if binds else self

    def made(self, args: Arguments) -> Any:
        """The result, or None."""
        raise NotImplementedError

    def called(self, args: Arguments) -> Any:
        result = self.made(args) if timing.in_numpy(self) is self else None
        return args.passed_to(self.general) if result is None else result


def _new(made: Any) -> Any:
    return handles.wrap(made) if made is not None and handles.default_device() is CPU else None


class Filler(Maker):
    """`empty`, `zeros` or `ones`, of under `times` the small size. See `native.filled`."""

    def __init__(self, general: Any, value: Any, times: Any) -> None:
        self.general, self._value, self._times = general, value, times

    def made(self, args: Arguments) -> Any:
        if not (_has_at_most_dtype(args) and handles.default_device() is CPU):
            return None
        made = native.filled(args.at(0), _dtype_in(args), self._value, settings.small * self._times)
        return None if made is None else handles.wrap(made)


class Ranger(Maker):
    """`arange`."""

    def made(self, args: Arguments) -> Any:
        if not 0 < args.count == args.total <= 2:
            return None
        start = args.at(0) if args.count == 2 else _ZERO
        return _new(native.integers(start, args.at(args.count - 1), settings.small))


class Copier(Maker):
    """`array`, or with `keeps` a function that returns a suitable array as it is."""

    def __init__(self, general: Any, kept_type: Any, keeps: Any, shape_of_number: Any) -> None:
        self.general, self.kept_type, self._keeps = general, kept_type, keeps
        self._shape_of_number = shape_of_number

    def made(self, args: Arguments) -> Any:
        if not _has_at_most_dtype(args):
            return None
        x, dtype = args.at(0), _dtype_in(args)
        if type(x) is float or type(x) is int or type(x) is _float64:
            dtype = type(x) if dtype is None else dtype
            return _new(native.filled(self._shape_of_number, dtype, x, settings.small))
        if not handles.is_array(x):
            made = native.array_of_numbers(x, dtype)
            return _new(made) if native.size_of(made) < settings.small else None
        a = native.host_array_of(x)
        if not (native.rank_of(a) and native.is_c_contiguous(a)):
            return None
        own = native.dtype_of(a)
        wanted = own if dtype is None else native.usual_dtype(dtype)
        if wanted is own:
            if self._keeps:
                return x
        elif wanted is None or wanted == own:
            # NumPy does not cast between equal dtypes, such as `long` and `longlong`.
            return None
        made = native.converted(a, dtype) if native.size_of(a) < settings.small else None
        return None if made is None else handles.wrap(made)


class Reader(Maker):
    """`frombuffer` or `fromiter`, given a dtype of numbers and a source that is not an array."""

    def __init__(self, general: Any, numpys: Any) -> None:
        self.general, self._numpys = general, numpys

    def made(self, args: Arguments) -> Any:
        if not (args.count and handles.default_device() is CPU):
            return None
        source, dtype = args.at(0), args.at(1) if args.count > 1 else args.option("dtype", float)
        if handles.is_either_array(source) or type(source) is tuple or "like" in args.names:
            return None
        if native.usual_dtype(dtype) is None:
            return None
        pool.make_way()
        made = args.passed_to(self._numpys)
        if native.base_of(made) is None:
            return handles.wrap(made)
        # Unlike reading an iterator, viewing a buffer can be repeated.
        return values.sharing(made) if native.size_of(made) and host.is_addressable(made) else None


native.forward_calls(Reader)
native.forward_calls(Filler)
native.forward_calls(Ranger)
native.forward_calls(Copier)
