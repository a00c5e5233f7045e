"""NumPy's random functions, made to take and return karray's arrays.

Their streams are sequential, so the host draws them. That may need a transfer to the device, but it
never counts as a fallback.
"""

import functools
import math
import threading
from typing import Any

import numpy as np

from karray import native
from karray.api.base import handles
from karray.api.random import device_draws, large_draws
from karray.launch.device import CPU
from karray.native import Arguments, Forwarder

_ndarray = np.ndarray
# These methods may write to an argument.
_WRITERS = frozenset(
    {"shuffle", "permuted", "random", "standard_normal", "standard_exponential", "standard_gamma"}
)
# These methods call other methods on `self`, and need NumPy's arrays back from them.
_COMPOSED = frozenset({"bytes", "choice", "permutation"})
_MOST_LEFT = large_draws.MOST_LEFT


class _Caller:
    """Whether a thread is inside a draw.

    NumPy's methods call each other, and need their own arrays.
    """

    __slots__ = ("is_drawing",)

    def __init__(self) -> None:
        self.is_drawing = False


class _Thread(threading.local):
    def __init__(self) -> None:
        self.caller = _Caller()


_thread = _Thread()


def _is_large(size: Any) -> bool:
    if type(size) is not tuple:
        return type(size) is int and bool(size > _MOST_LEFT)
    count = 1
    for extent in size:
        count *= extent if type(extent) is int else 1
    return bool(count > _MOST_LEFT)


def _has_arrays(args: Arguments) -> bool:
    for position in range(args.total):
        x = args.at(position)
        if type(x) is _ndarray or handles.is_array(x) or handles.is_scalar(x):
            return True
    return False


def _new(result: Any, device: Any) -> Any:
    if device is CPU and native.has_plain_dtype(result):
        return handles.wrap(result)
    return device_draws.placed(result, device)


def _lent(x: Any, writes: bool) -> Any:
    if handles.is_array(x):
        return handles.writable_host(x) if writes else handles.whole_host(x)
    return handles.host_of(x) if handles.is_scalar(x) else x


def _with_arrays(function: Any, writes: bool, args: Arguments) -> Any:
    has_ours = False
    for position in range(args.total):
        # A scalar is a number like any other, and does not choose the device.
        if handles.is_array(x := args.at(position)):
            has_ours = True
            if native.host_array_of(x) is None and x.device is not CPU:
                return device_draws.with_arrays(function, args.positional(), args.named() or {})
    for position in range(args.total):
        if not args.lend(_lent(args.at(position), writes)):
            # NumPy refuses so many arguments.
            return args.passed_to(function)
    result = args.lent_to(function)
    if type(result) is not _ndarray:
        return result
    # The caller's `out`, or an element of the caller's object array, is returned as it is.
    for position in range(args.total):
        x = args.at(position)
        if result is x or result is native.host_array_of(x):
            return x
        if type(x) is _ndarray and x.dtype.hasobject:
            return result
    return _new(result, CPU if has_ours else handles.default_device())


class Draw(Forwarder):
    """Our version of a function of `numpy.random`, or of a method of its generators.

    If given, `quickened` is a version of it that gets the large draws.
    """

    def __init__(self, original: Any, quickened: Any = None) -> None:
        is_method = original.__name__ != original.__qualname__ and not hasattr(original, "__self__")
        self.direct, self.leading = original, int(is_method)
        self._quickened, self._writes = quickened, original.__name__ in _WRITERS
        self._most = math.inf
        if quickened is not None:
            position = large_draws.position_of_size(original.__name__)
            self._size_position = -1 if position is None else self.leading + position
            self._most = math.cbrt(_MOST_LEFT) if position is None else _MOST_LEFT
        self._is_composed = original.__name__ in _COMPOSED
        functools.update_wrapper(self, original, updated=())
        self.__module__ = "karray.random"

    def __get__(self, instance: Any, owner: Any) -> Any:
        return self if instance is None else native.bound(self, instance)

    def __reduce__(self) -> Any:
        return self.__qualname__  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"<function {self.__qualname__}>"  # type: ignore[attr-defined]

    def forwards(self, count: Any, has_names: Any, greatest: Any) -> bool:
        return not self._is_composed and bool(greatest <= self._most)

    def received(self, array: Any) -> Any:
        if self.leading:
            caller: _Caller = _thread.caller
            if caller.is_drawing:
                return array
        return _new(array, handles.default_device())

    def called(self, args: Arguments) -> Any:
        if not self.leading:
            return self._drawn(args)
        caller: _Caller = _thread.caller
        if caller.is_drawing:
            return args.passed_to(self.direct)
        try:
            caller.is_drawing = True
            return self._drawn(args)
        finally:
            caller.is_drawing = False

    def _size_in(self, args: Arguments) -> Any:
        if self._size_position < 0:
            return args.positional()
        if self._size_position < args.count:
            return args.at(self._size_position)
        return args.option("size", None)

    def _drawn(self, args: Arguments) -> Any:
        if self._quickened is not None and _is_large(self._size_in(args)):
            return _with_arrays(self._quickened, self._writes, args)
        if _has_arrays(args):
            return _with_arrays(self.direct, self._writes, args)
        result = args.passed_to(self.direct)
        return _new(result, handles.default_device()) if type(result) is _ndarray else result


native.forward_calls(Draw, binds=True)
