"""Dataclasses that share all methods but `__init__`.

`dataclass` compiles up to six for each class, which was a sixth of the time of importing karray.
"""

import dataclasses
import operator
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


def _shown(self: Any) -> str:
    names = [field.name for field in dataclasses.fields(self) if field.repr]
    return f"{type(self).__qualname__}({', '.join(f'{n}={getattr(self, n)!r}' for n in names)})"


def _set_once(self: Any, name: str, value: Any) -> None:
    if name in vars(self):
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    vars(self)[name] = value


def _with_fields(kind: Any, slots: bool) -> Any:
    # Without a docstring, `dataclass` would make one from the signature.
    kind.__doc__, kind.__repr__ = kind.__doc__ or kind.__name__, _shown
    return dataclasses.dataclass(kind, repr=False, eq=False, slots=slots)


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def struct(kind: type[_T]) -> type[_T]:
    """Like `dataclass(eq=False, slots=True)`."""
    made: type[_T] = _with_fields(kind, slots=True)
    return made


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def frozen(kind: type[_T]) -> type[_T]:
    """Like `dataclass(frozen=True)`."""
    made = _with_fields(kind, slots=False)
    key = operator.attrgetter("__class__", *(field.name for field in dataclasses.fields(made)))
    made.__eq__ = lambda a, b: key(a) == key(b) if type(a) is type(b) else NotImplemented
    made.__hash__ = lambda self: hash(key(self))
    made.__setattr__ = _set_once
    return kind
