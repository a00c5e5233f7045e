"""`numpy.testing`, with assertions that read karray's arrays on any device."""

import functools as _functools
from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy.testing as _original

from karray.api.base.nested import map_nested as _map_nested
from karray.api.base.values import for_numpy as _for_numpy
from karray.api.namespace.lazy_names import complete as _complete

_COMPARISONS = ("_equal", "_allclose", "_array_compare", "_array_less", "_ulp", "_nulp")


def _comparing(assertion: _Callable[..., _Any]) -> _Callable[..., _Any]:
    @_functools.wraps(assertion)
    def compare(*args: _Any, **kwargs: _Any) -> _Any:
        __tracebackhide__ = True
        return assertion(*_map_nested(_for_numpy, args), **_map_nested(_for_numpy, kwargs))

    compare.__module__ = __name__
    return compare


__all__ = list(_original.__all__)
__path__: list[str] = []

for _name in __all__:
    _value = getattr(_original, _name)
    _compares = _name.startswith("assert") and _name.endswith(_COMPARISONS)
    globals()[_name] = _comparing(_value) if _compares else _value
_complete(globals(), _original)
