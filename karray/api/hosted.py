"""Calls that NumPy computes on the host because no kernel does, and NumPy's way in to ours."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

import numpy as np

from karray.api import values
from karray.api.arrays import Array, Scalar
from karray.api.values import NoKernel
from karray.dispatch import fallback, host, writes
from karray.dispatch.host import HostArray
from karray.lang.records import is_structure
from karray.launch.device import CPU, Device

_P = ParamSpec("_P")
_R = TypeVar("_R")

NOT_GIVEN: Any = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's default where None has a meaning. Wrappers of its functions pass it on."""

_MIRRORS: dict[Callable[..., Any], Callable[..., Any]] = {}
_DEFAULTS = {"where": True, "order": "K", "subok": True, "casting": "same_kind", "dtype": None}
_EXTENSIONS = {"numpy.fft": ".fft", "numpy.linalg": ".linalg"}
_WRITE_FIRST_ARGUMENT = {
    np.copyto,
    np.fill_diagonal,
    np.place,
    np.put,
    np.put_along_axis,
    np.putmask,
}


def mirrors(*originals: Callable[..., Any]) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Mark karray's version of a NumPy function, which takes over if it raises `NoKernel`."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def mirror(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            try:
                return function(*args, **kwargs)
            except NoKernel as missing:
                reason = str(missing)
            if any(map(_overrides_functions, args)):
                foreign: _R = originals[0](*args, **kwargs)
                return foreign
            out = _by_name(function, args, kwargs).get("out")
            result: _R = fall_back(originals[0], reason, args, kwargs, written=out)
            return result

        home = _EXTENSIONS.get(getattr(originals[0], "__module__", ""), "")
        mirror.__module__ = f"karray{home}"
        # Python names the inner function when a call's arguments do not fit.
        mirror.__name__ = mirror.__qualname__ = function.__qualname__ = originals[0].__name__
        mirror.__doc__ = function.__doc__ or f"As `numpy{home}.{originals[0].__name__}`."
        _MIRRORS.update(dict.fromkeys(originals, mirror))
        return mirror

    return decorate


def _overrides_functions(value: Any) -> bool:
    return hasattr(value, "__array_function__") and not isinstance(value, Array | np.ndarray)


def refuse_options(options: dict[str, Any]) -> None:
    """Leave a call to NumPy if it gives these options any but their default values."""
    for name, value in options.items():
        default = _DEFAULTS.get(name, NoKernel)
        if type(value) is not type(default) or value != default:
            raise NoKernel(f"kernels do not take {name}=")


def array_function(
    _: Array, function: Callable[..., Any], types: Collection[type], args: Any, kwargs: Any
) -> Any:
    if not all(issubclass(kind, Array | np.ndarray) for kind in types):
        return NotImplemented
    if mirror := _MIRRORS.get(function):
        return mirror(*args, **kwargs)
    # Dispatching again would never end if an array sat in a container that is not searched.
    bare = getattr(function, "_implementation", function)
    named = _by_name(function, args, kwargs)
    mutates = (
        function in _WRITE_FIRST_ARGUMENT
        or named.get("copy") is False
        or named.get("overwrite_input")
    )
    first = named.get(next(iter(_parameters(function)), ""), args[:1])
    written = (first if mutates else None, named.get("out"))
    return fall_back(bare, "no kernel", args, kwargs, written=written, name=function.__name__)


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that can be given by position, where NumPy tells."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _by_name(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    return dict(zip(_parameters(function), args, strict=False), **kwargs)


def map_nested(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_nested(convert, item) for key, item in value.items()}
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [map_nested(convert, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    return convert(value)


def _arrays_in(value: Any) -> list[Any]:
    found: list[Any] = []
    map_nested(found.append, value)
    return [x for x in found if isinstance(x, Array | np.ndarray)]


def fall_back(
    function: Callable[..., Any],
    reason: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    *,
    written: Any = None,
    name: str | None = None,
) -> Any:
    """Let NumPy compute a call. It may write to `written` and to `out=`."""
    kwargs = dict(kwargs)
    asked = kwargs.pop("device", None)
    arrays = _arrays_in((args, kwargs))
    device = values.common_device(arrays) if asked is None else Device(asked)
    size = max((array.size for array in arrays), default=0)
    fallback.announce(name or function.__name__, reason, size)
    call = _HostCall(arrays, _arrays_in((written, kwargs.get("out"))), device)
    try:
        result = function(*map_nested(call.lend, args), **map_nested(call.lend, kwargs))
    except FloatingPointError:
        # NumPy raises this after it has written its output.
        call.write_back()
        raise
    call.write_back()
    return map_nested(call.receive, result)


def _is_writable_elsewhere(x: Any) -> bool:
    return type(x) is Array and x.device is not CPU and values.view_of(x).writable


class _HostCall:
    """Lends arrays to NumPy, and makes karray's of what comes back."""

    def __init__(self, arrays: list[Any], written: list[Any], device: Device) -> None:
        self.device = device
        self.written = {id(x): x for x in written if _is_writable_elsewhere(x)}
        self.pairs = {id(x): (x, self._shown(x)) for x in arrays}

    def _shown(self, x: Any) -> Any:
        if type(x) is not Array:
            return values.for_numpy(x)
        if id(x) in self.written:
            return values.host_of(x)
        return values.to_numpy(x, None, None)

    def lend(self, value: Any) -> Any:
        return self.pairs[id(value)][1] if isinstance(value, Array) else value

    def write_back(self) -> None:
        for key, x in self.written.items():
            writes.store(values.view_of(x), host.upload(self.pairs[key][1], x.device))

    def receive(self, result: Any) -> Any:
        if type(result) is not np.ndarray and not isinstance(result, np.generic):
            return result
        for x, shown in self.pairs.values():
            if result is shown and type(x) is not Scalar:
                return x
        if not (values.is_supported(result.dtype) or is_structure(result.dtype)):
            return result
        for x, shown in self.pairs.values():
            if np.may_share_memory(result, shown):
                return self._view_into(x, np.asarray(result))
        # Memory that the result does not own may be a cache's or a file's.
        return values.from_numpy(result if result.base is None else result.copy("K"), self.device)

    def _view_into(self, x: Any, result: HostArray) -> Array:
        # Kernels write a structure's padding, where the array under it may have other values.
        retyped = result.dtype.names is not None and result.dtype != x.dtype
        if self.device is not CPU or retyped or not host.is_addressable(result):
            # NumPy's result is a view and this is a copy, so a write to it would be lost.
            copy = host.upload(result, self.device)
            return values.from_view(copy.derive(copy.shape, copy.strides, 0, writable=False))
        if isinstance(x, Array) and x.itemsize % result.itemsize == 0 and not x.dtype.names:
            return values.from_view(host.view_within(values.view_of(x), result))
        return values.from_view(host.adopt(result, shared=True))
