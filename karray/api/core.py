"""The base class of arrays and its helpers: compiled, if the installation could do that."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from karray.api import portable as _chosen
else:
    try:
        from karray.api import _native as _chosen
    except ImportError:
        from karray.api import portable as _chosen

IS_COMPILED = _chosen.__name__.endswith("_native")

Base = _chosen.Base
wrap, showing = _chosen.wrap, _chosen.showing
for_ufunc, install = _chosen.for_ufunc, _chosen.install
