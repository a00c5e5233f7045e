"""The object that an array's `flags` attribute gives."""

from typing import Any

from karray import native
from karray.api.base import handles
from karray.api.ndarray import attributes
from karray.dispatch.graph.storage import View
from karray.dispatch.memory import host
from karray.native import Handle

# Bits of `flags.num`.
_C_CONTIGUOUS, _F_CONTIGUOUS = 0x1, 0x2
_ATTRIBUTES = {
    **dict.fromkeys(("C", "C_CONTIGUOUS"), "c_contiguous"),
    **dict.fromkeys(("F", "F_CONTIGUOUS"), "f_contiguous"),
    **dict.fromkeys(("O", "OWNDATA"), "owndata"),
    **dict.fromkeys(("W", "WRITEABLE"), "writeable"),
}


def _of_outline(x: Any) -> Any:
    return host.outline(handles.view_of(x)).flags


def _has_layout(x: Handle, bit: Any) -> bool:
    a = x.host_array
    bits = native.flags_of(a) if native.rank_of(a) else _of_outline(x).num
    return bool(bits & bit)


class Flags:
    """An array's memory layout, and whether it can be written."""

    __slots__ = ("_array",)

    _array: Any

    def __init__(self, array: Any) -> None:
        self._array = array
        self._owner()

    def _owner(self) -> Any:
        # Compiled code would read the fields of a missing array without a check.
        if not isinstance(self._array, Handle):
            raise TypeError("only an array has flags")
        return self._array

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle or copy an array's flags")

    @property
    def c_contiguous(self) -> bool:
        return _has_layout(self._owner(), _C_CONTIGUOUS)

    @property
    def f_contiguous(self) -> bool:
        return _has_layout(self._owner(), _F_CONTIGUOUS)

    @property
    def owndata(self) -> bool:
        return attributes.base(self._owner()) is None

    @property
    def writeable(self) -> bool:
        view: View = handles.view_of(self._owner())
        return view.writable

    @writeable.setter
    def writeable(self, value: Any) -> None:
        attributes.setflags(self._owner(), write=bool(value))

    def __getattr__(self, name: Any) -> Any:
        return getattr(_of_outline(self._owner()), name)

    def __getitem__(self, key: Any) -> Any:
        name = _ATTRIBUTES.get(key) if type(key) is str else None
        return _of_outline(self._owner())[key] if name is None else getattr(self, name)

    def __setitem__(self, key: Any, value: Any) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"only the flag WRITEABLE can be set, not {key!r}")
        self.writeable = value

    def __eq__(self, other: object) -> bool:
        is_flags = isinstance(other, (Flags, type(_of_outline(self._owner()))))
        return is_flags and repr(self) == repr(other)

    def __repr__(self) -> str:
        text = repr(_of_outline(self._owner()))
        return text.replace("OWNDATA : False", f"OWNDATA : {self.owndata}")


def flags_of(x: Any) -> Flags:
    """The array's memory layout, and whether it can be written."""
    made: Flags = Flags.__new__(Flags)
    made._array = x
    return made
