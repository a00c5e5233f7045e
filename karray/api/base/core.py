"""The base class of arrays and its helpers: compiled, if the installation could do that."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from karray.api.base import portable as _chosen
    from karray.api.base.stub_methods import Base as Base
else:
    try:
        from karray.api.base import _native as _chosen
    except ImportError:
        from karray.api.base import portable as _chosen
    Base = _chosen.Base

IS_COMPILED = _chosen.__name__.endswith("_native")

wrap, answer, showing = _chosen.wrap, _chosen.answer, _chosen.showing
holds_arrays, intercept = _chosen.holds_arrays, _chosen.intercept
for_ufunc, install = _chosen.for_ufunc, _chosen.install
