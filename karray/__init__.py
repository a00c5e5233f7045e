"""NumPy code as fused, generated kernels, on every CPU core or any vendor's GPU."""

from typing import TYPE_CHECKING, Any

import numpy as _numpy

from karray import fft as fft
from karray import linalg as linalg
from karray import special as special
from karray.api.arrays import *
from karray.api.averages import *
from karray.api.binning import *
from karray.api.calculus import *
from karray.api.choosing import *
from karray.api.classification import *
from karray.api.contractions import *
from karray.api.coordinates import *
from karray.api.creation import *
from karray.api.cumulative import *
from karray.api.dtypes import *
from karray.api.editing import *
from karray.api.elementwise import *
from karray.api.elementwise import BY_NUMPY_NAME as _UFUNCS
from karray.api.exchange import *
from karray.api.files import *
from karray.api.flat import *
from karray.api.floats import *
from karray.api.folds import *
from karray.api.functional import *
from karray.api.gathering import *
from karray.api.generalized import OURS as _GENERALIZED
from karray.api.grids import *
from karray.api.histograms import *
from karray.api.inspection import *
from karray.api.joining import *
from karray.api.kernels import *
from karray.api.logic import *
from karray.api.manipulation import *
from karray.api.matrices import *
from karray.api.namespace import complete as _complete
from karray.api.namespace_info import *
from karray.api.nanfunctions import *
from karray.api.numerics import *
from karray.api.padding import *
from karray.api.products import *
from karray.api.putting import *
from karray.api.quantiles import *
from karray.api.rearranging import *
from karray.api.requirements import *
from karray.api.searching import *
from karray.api.sets import *
from karray.api.shorthand import *
from karray.api.sorting import *
from karray.api.statistics import *
from karray.api.ufuncs import *
from karray.api.vectorize import *
from karray.api.windows import *
from karray.interop.hooks import install as _install_hooks

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

globals().update(_UFUNCS | {each.__name__: each for each in _GENERALIZED.values()})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

else:
    del TYPE_CHECKING, Any
    # Importing binds the layers' packages here too, but they are not part of the namespace.
    __all__ = ["special"] + [
        name
        for name, value in globals().items()
        if name[0] != "_" and not hasattr(value, "__spec__")
    ]
    _complete(globals(), _numpy)

_install_hooks()
