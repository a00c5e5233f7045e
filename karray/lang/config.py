"""How a user's kernel is launched."""

import operator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np


def _extents(value: Any, name: str, least: int) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, value if np.iterable(value) else (value,)))
    except TypeError:
        raise TypeError(f"{name} is an integer or a tuple of them, not {value!r}") from None
    if any(extent < least for extent in extents):
        raise ValueError(f"every extent of {name} must be at least {least}, not {extents}")
    return extents


@dataclass(frozen=True)
class Config:
    """`kernel[Config(shape, workgroup=...)](...)` runs one work-item for each position of `shape`.

    `workgroup` is in the shape's axis order, and a shorter one covers the last axes. It is static,
    so the kernel is compiled for it, unless `workgroup_bound` states the most items that it may
    have. `local` is the `(shape, dtype)` of an array in local memory whose size is dynamic.

    A kernel whose first parameter is annotated `Config` receives one. There `local` is the array
    itself, and `workgroup` has an entry for each axis: Python integers if it is static.
    """

    shape: Any = None
    workgroup: Any = None
    workgroup_bound: int | None = None
    local: Any = None

    __module__ = "karray.launch"

    def __post_init__(self) -> None:
        checked = vars(self)
        if self.shape is not None:
            checked["shape"] = _extents(self.shape, "a launch's shape", 0)
        if self.workgroup is not None:
            checked["workgroup"] = _extents(self.workgroup, "a workgroup", 1)
        if self.workgroup_bound is not None:
            (checked["workgroup_bound"],) = _extents(self.workgroup_bound, "workgroup_bound", 1)
        if self.local is not None:
            if not isinstance(self.local, tuple) or len(self.local) != 2:
                raise TypeError(f"local is a pair of a shape and a dtype, not {self.local!r}")
            shape, dtype = self.local
            checked["local"] = _extents(shape, "local memory", 0), np.dtype(dtype)


def completed(config: Config, default: Config) -> Config:
    """`config`, with what it leaves out taken from `default`."""
    missing = [field.name for field in fields(Config) if getattr(config, field.name) is None]
    return replace(config, **{name: getattr(default, name) for name in missing})


def as_seen_inside(**values: Any) -> Config:
    """A config of kernel values, which cannot be checked as numbers are."""
    config = object.__new__(Config)
    vars(config).update(values)
    return config
