"""Installs the array methods that are other modules' functions, or that NumPy answers."""

import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

from karray.api.base import call_cache, core, entries, values, viewing
from karray.api.base.arrays import Array, Scalar
from karray.api.host import mirroring, small_table
from karray.api.indexing import gathering, subscripts
from karray.api.linalg import products
from karray.api.manipulation import reshaping
from karray.api.math import elementwise
from karray.api.ndarray import attributes, exchange, flags, members, operators, protocols, resizing
from karray.api.sorting import searching, sorting
from karray.api.statistics import cumulative, plain_reductions, reductions
from karray.api.ufunc import dtypes, ufuncs

_Method: TypeAlias = Callable[..., Any]

_VIEWING = "reshape ravel transpose swapaxes squeeze diagonal view item tolist tobytes"


def _named(module: ModuleType, names: str) -> dict[str, _Method]:
    return {name: getattr(module, name) for name in names.split()}


def _described(method: _Method, name: str, doc: str) -> _Method:
    method.__name__, method.__doc__ = name, doc
    method.__module__, method.__qualname__ = "karray", f"Array.{name}"
    return method


def _behind(method: _Method, name: str, general: _Method, doc: str | None = None) -> _Method:
    """Give a fast path the name, signature and docstring of the `general` method behind it."""
    vars(method)["__wrapped__"] = general
    return _described(method, name, doc or general.__doc__ or "")


def _cached(call: call_cache.Call, name: str, general: _Method, doc: str | None = None) -> _Method:
    doc = doc or f"`karray.{name}` of this array."
    return _behind(entries.Cached(call, general), name, general, doc)


def _of_value(convert: _Method) -> _Method:
    """A method that NumPy answers from the array's values."""
    return lambda self, *args, **kwargs: convert(values.host_of(self), *args, **kwargs)


def _same_of_value(name: str) -> _Method:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        a = self.host_array
        return getattr(values.host_of(self) if a is None else a, name)(*args, **kwargs)

    return _described(method, name, f"NumPy's `{name}` method, on the values as they are now.")


def _as_number(x: Array) -> Any:
    """The value for a conversion to a number. NumPy refuses any size but 1 without the values."""
    return values.host_of(x) if x.size == 1 else values.stand_in(x)


def _on_host(name: str) -> _Method:
    def method(self: Array, *args: Any, **kwargs: Any) -> Any:
        return mirroring.method(name, self, args, kwargs)

    return _described(method, name, f"NumPy's `{name}` method, as a fallback on the host.")


def _written_in(holder: type, owner: str) -> dict[str, Any]:
    """The members of a class in `members.py`, renamed as `owner`'s for errors and `help`."""
    automatic = vars(type("Empty", (), {}))
    found = {name: member for name, member in vars(holder).items() if name not in automatic}
    for member in found.values():
        if isinstance(member, FunctionType) and member.__module__ == holder.__module__:
            member.__qualname__ = f"{owner}.{member.__name__}"
    return found


def _install() -> None:
    folds = _named(reductions, "sum prod min max any all argmin argmax mean var std")
    folds |= _named(cumulative, "cumsum cumprod")
    of_arrays: dict[str, Any] = {
        **(written := _written_in(members.OfArrays, "Array")),
        **{
            name: _cached(call, name, written[name], written[name].__doc__)
            for name, call in dtypes.CASTS.items()
        },
        **{name: _cached(plain_reductions.of_function(name), name, f) for name, f in folds.items()},
        **{name: _on_host(name) for name in ("byteswap", "getfield", "setfield")},
        **{name: _same_of_value(name) for name in ("tofile", "dump", "dumps")},
        **{name: property(read) for name, read in _named(attributes, "base ctypes data").items()},
        **{
            name: _described(method, name, method.__doc__ or "")
            for name, method in _named(viewing, _VIEWING).items()
        },
        "setflags": attributes.setflags,
        "resize": resizing.resize,
        **_named(gathering, "take repeat"),
        **_named(searching, "nonzero searchsorted"),
        **_named(products, "dot trace"),
        **_named(elementwise, "clip round"),
        "fill": subscripts.fill,
        "sort": sorting.sort_in_place,
        "argsort": sorting.argsort,
        "flags": property(flags.flags_of),
        "__complex__": lambda self: complex(_as_number(self)),
        "__str__": _of_value(str),
        "__format__": _of_value(format),
        "__divmod__": operators.divmod,
        "__rdivmod__": operators.reflected_divmod,
        "__imatmul__": operators.matmul_in_place,
        "__array_function__": mirroring.array_function,
        "__array_interface__": property(protocols.array_interface),
        "__bytes__": _of_value(bytes),
        "__dlpack_device__": exchange.dlpack_device,
    }
    for name, path in small_table.MEMBERS.items():
        of_arrays[name] = _behind(path.before(of_arrays[name]), name, of_arrays[name])
    of_scalars = {
        **_written_in(members.OfScalars, "Scalar"),
        **{name: _same_of_value(name) for name in ("is_integer", "as_integer_ratio")},
        **{name: _same_of_value(name) for name in ("bit_count", "hex")},
        "__repr__": _of_value(repr),
        "__trunc__": _of_value(math.trunc),
        "__floor__": _of_value(math.floor),
        "__ceil__": _of_value(math.ceil),
    }
    for kind, methods in ((Array, of_arrays), (Scalar, of_scalars)):
        for name, method in methods.items():
            setattr(kind, name, method)
    operators.connect()
    vars(core.general).update(
        in_place=operators.in_place,
        matmul=operators.matmul,
        get=subscripts.subscript,
        set=subscripts.assign,
        **_named(reshaping, "reshape ravel transpose swapaxes squeeze diagonal"),
        view=attributes.view,
        set_shape=attributes.set_shape,
        set_dtype=attributes.set_dtype,
        real=attributes.real,
        set_real=attributes.set_real,
        imag=elementwise.imag,
        set_imag=attributes.set_imag,
        value=_as_number,
        buffer=protocols.buffer,
        struct=protocols.array_struct,
        ufuncs=ufuncs.CACHED,
        ufunc=operators.array_ufunc,
    )


_install()
