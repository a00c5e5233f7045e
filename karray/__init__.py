"""NumPy code as fused, generated kernels, on every CPU core or any vendor's GPU."""

from typing import TYPE_CHECKING

from karray.api.arrays import *
from karray.api.constants import *
from karray.api.creation import *
from karray.api.cumulative import *
from karray.api.dtypes import *
from karray.api.elementwise import *
from karray.api.elementwise import BY_NUMPY_NAME as _UFUNCS
from karray.api.inspection import *
from karray.api.manipulation import *
from karray.api.statistics import *

__version__ = "0.1.0"

globals().update(_UFUNCS)

if TYPE_CHECKING:
    from karray.api.ufuncs import Ufunc

    def __getattr__(name: str) -> Ufunc: ...


del TYPE_CHECKING
